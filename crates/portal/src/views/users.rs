//! One user's efficiency, and all users for staff.

use gpuacct_advice::format::{self, count};
use gpuacct_advice::{Counsel, Plan};
use gpuacct_record::Period;
use gpuacct_slurm::sshare::Share;
use gpuacct_views::table::{Cell, Field, Table};
use gpuacct_views::totals::Sum;
use maud::html;
use serde::Serialize;

use super::{gpu_time, job_rows, notes, per_cluster, waiting};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, forms, links};
use crate::store::choice::{Choice, Key, Names, Row};
use crate::store::search::Search;
use crate::store::stored::first_key_at;
use crate::store::sums;
use crate::store::words;
use crate::visit::Visit;

const CHANGES: usize = 3;
const WAITING_JOBS: usize = 10;

pub fn ranking(visit: &Visit) -> Result<Reply, Refusal> {
    let dates = visit.dates(30)?;
    let table = gpu_time::table(
        &[("user", "User")],
        visit.sums(sums::USER, dates).by(&visit.db.index, &[Key::Name])?,
    );
    let grid = Grid::of(table, "No GPU job ran in this period.")
        .sortable(visit, "-wasted_gpu_hours")?
        .showing(100);
    Page::reply(
        "Users",
        [forms::period(visit, dates), Part::grid("users", "GPU time by user", grid)],
    )
}

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (user, dates) = (visit.subject, visit.dates(30)?);
    let theirs = Search::among(vec![words::owned_by(user)]);
    let has_jobs = || {
        Ok::<_, Refusal>(
            !theirs.latest(&visit.db.index, 1)?.is_empty()
                || !theirs.latest(&visit.db.queue, 1)?.is_empty(),
        )
    };
    if !(visit.is(user)
        || visit.role.is_staff && (visit.portal.roles.get().contains_key(user) || has_jobs()?))
    {
        return Err(Refusal::no_such("user"));
    }
    let (theirs, scope) =
        (visit.on_chosen_clusters(theirs), forms::scope(dates, &[("user", user)]));
    let choice = Choice { names: Names::One(user), ..visit.sums(sums::USER, dates) };
    let over_time = Grid::of(gpu_time::by_time(visit, choice, false)?, "").within(&scope);
    let parts = [
        forms::period(visit, dates),
        gpu_time::tiles(visit, choice)?,
        changes(visit, &theirs, choice)?,
        gpu_time::chart("over_time", "Efficiency over time", over_time),
        fair_share(visit, user)?.half(),
        waiting_jobs(visit, &theirs)?.half(),
        Part::for_people(
            "",
            html! { p { a href=(visit.link(&["jobs"], &[("user", user)])) { "All jobs of " bdi { (user) } } " · " a href=(visit.link(&["runs"], &[("user", user)])) { "Training runs" } } },
        ),
    ];
    let notes =
        notes::part(visit, Some(user), None, Some(visit.link(&["users", user, "notes"], &[])))?;
    Page::reply(
        if visit.is(user) { "My efficiency".to_owned() } else { format!("User {user}") },
        parts.into_iter().chain(notes),
    )
}

#[derive(Serialize)]
struct Change {
    finding: String,
    /// The wasteful jobs whose costliest finding it was.
    jobs: u64,
    /// The waste of those jobs.
    wasted_gpu_hours: f64,
    /// The rest is from the most wasteful of the latest ones.
    job: String,
    cluster: String,
    start: Option<i64>,
    text: String,
    lines: Vec<String>,
}

fn changes(visit: &Visit, theirs: &Search, choice: Choice) -> Result<Part, Refusal> {
    let Period { start, end } = choice.dates.period(&visit.portal.site.zone);
    let mut findings =
        Choice { kind: sums::FINDING, ..choice }.by(&visit.db.index, &[Key::Second])?;
    let wasted = |(_, totals): &Row| totals.get(Sum::Wasted).unwrap_or(0.0);
    findings.retain(|row| wasted(row) > 0.0 && row.1.jobs > 0);
    findings.sort_by(|a, b| wasted(b).total_cmp(&wasted(a)));
    let mut changes = Vec::new();
    for row @ (name, totals) in findings.iter().take(CHANGES) {
        let mut search = theirs.clone().with(&words::MAIN_FINDING, &name[0]);
        search.keys = first_key_at(start)..first_key_at(end);
        let worst = search.recent_worst(&visit.db.index)?;
        let Some((job, _)) = job_rows::read(visit, &visit.db.index, worst.as_slice())?.pop() else {
            continue;
        };
        let Counsel { findings, plan, .. } = Counsel::of(&job.run, &visit.config.advice);
        changes.extend(findings.into_iter().find(|finding| finding.name == name[0]).map(
            |finding| {
                Change {
                    jobs: totals.jobs,
                    wasted_gpu_hours: wasted(row) / 3600.0,
                    job: job.run.id(),
                    cluster: job.run.job.cluster.clone(),
                    start: job.run.job.start,
                    lines: if finding.in_plan {
                        plan.iter().flat_map(Plan::lines).collect()
                    } else {
                        Vec::from_iter(finding.fix)
                    },
                    finding: finding.name,
                    text: [finding.text]
                        .into_iter()
                        .chain(finding.caveat.clone())
                        .collect::<Vec<_>>()
                        .join(". "),
                }
            },
        ));
    }
    let scope = forms::scope(choice.dates, &[("user", visit.subject)]);
    let markup = html! {
        @if changes.is_empty() { p { "No job of this period has a finding that wasted GPU time." } } @else { ol { @for change in &changes { li {
            p {
                strong { "Up to " (format::figure(change.wasted_gpu_hours)) " GPU-hours" } ", in "
                a href=[links::to(visit, "main_finding", &change.finding, &scope)] { (count(change.jobs, "job")) } " such as "
                a href=(links::to_job(visit, Some(&change.cluster), &change.job, change.start)) { (change.job) } ". " (change.text) "."
            }
            @for line in &change.lines { @if line.starts_with("#SBATCH") || change.lines.len() == 1 && !line.contains(": ") { code { (line) } } @else { p.soft { (line) } } }
        } } } }
    };
    Ok(Part::both("changes", "The changes that would save most", markup, changes))
}

fn fair_share(visit: &Visit, user: &str) -> Result<Part, Refusal> {
    const FIELDS: &[Field<Share>] = &[
        ("account", "Account", 0, |share| Cell::text(Some(&share.account))),
        ("fair_share", "Fair share", 0, |share| Cell::of(Cell::Figure, share.fair_share)),
        ("shares_pct", "Due", 1, |share| {
            Cell::of(Cell::Percent, share.shares.map(|part| (part * 100.0).round() as u64))
        }),
        ("usage_pct", "Used", 1, |share| {
            Cell::of(Cell::Percent, share.usage.map(|part| (part * 100.0).round() as u64))
        }),
    ];
    let table = per_cluster::table(visit, |cluster, _| {
        Ok(Table::of(
            FIELDS,
            cluster.shares.get().iter().filter(|share| share.user.as_deref() == Some(user)),
        ))
    })?;
    let hint = "The nearer to 1, the sooner jobs start. It falls while more is used than is due.";
    Ok(Part::grid("fair_share", "Fair share", Grid::of(table, "Slurm shows none for this user."))
        .hint(hint))
}

fn waiting_jobs(visit: &Visit, theirs: &Search) -> Result<Part, Refusal> {
    let keys =
        theirs.clone().with(&words::STATE, "PENDING").latest(&visit.db.queue, WAITING_JOBS)?;
    let rows = job_rows::read(visit, &visit.db.queue, &keys)?;
    let reasons: Vec<_> = rows
        .iter()
        .map(|(job, queue)| {
            (job.run.id(), waiting::why(visit, queue).unwrap_or_default(), &job.run.job.cluster)
        })
        .collect();
    let markup = html! {
        @if reasons.is_empty() { p { "No job is waiting." } }
        @for (id, why, cluster) in &reasons { p { a href=(links::to_job(visit, Some(cluster), id, None)) { (id) } ": " (why) } }
    };
    let data: Vec<_> = reasons
        .iter()
        .map(|(job, why, cluster)| serde_json::json!({"job": job, "why": why, "cluster": cluster}))
        .collect();
    Ok(Part::both("waiting", "Why jobs wait", markup, data))
}
