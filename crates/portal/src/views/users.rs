//! One user's efficiency, and all users for staff.

use gpuacct_slurm::sshare::Share;
use gpuacct_views::table::{Cell, Field, Table};
use maud::html;

use super::{changes, gpu_time, job_rows, notes, per_cluster, waiting};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source, forms, links};
use crate::store::choice::{Choice, Key, Names};
use crate::store::notes::Topic;
use crate::store::search::{FEW_JOBS, Order, Search};
use crate::store::{sums, words};
use crate::visit::Visit;

const QUEUED_JOBS: usize = 10;
const WORST_JOBS: usize = 5;

pub fn ranking(visit: &Visit) -> Result<Reply, Refusal> {
    let dates = visit.dates(30)?;
    let table = gpu_time::table(
        &[("user", "User")],
        visit.sums(sums::USER, dates).by(&visit.db.index, &[Key::Name])?,
    );
    let grid = gpu_time::grid(table).sortable(visit, "-wasted_gpu_hours")?.showing(100);
    Page::reply(
        "Users",
        [
            forms::period(visit, Some(dates)),
            Part::grid("users", "GPU time by user", grid).during(dates),
        ],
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
    let theirs = visit.on_chosen_clusters(theirs);
    let choice = Choice { names: Names::One(user), ..visit.sums(sums::USER, dates) };
    let over_time =
        gpu_time::grid(gpu_time::by_time(visit, choice, false)?).within(&[("user", user)]);
    let wasteful = theirs.clone().with(&words::VERDICT, "wasteful").during(
        Some(dates.first),
        Some(dates.last),
        &visit.portal.site.zone,
    );
    let keys = wasteful.recent_worst(&visit.db.index)?;
    let mut worst = job_rows::ended(visit, &keys[..keys.len().min(WORST_JOBS)])?;
    worst.notes.extend((keys.len() == FEW_JOBS).then(|| format!("These are from the latest {FEW_JOBS} wasteful jobs. The list of all jobs goes further back.")));
    let worst = Grid::of(worst, Source::Ended.none("No job of this period was wasteful."));
    let [(_, from), (_, to)] = links::period(dates);
    let worst = worst.first_of(
        visit,
        "ended",
        &[
            ("user", user),
            ("verdict", "wasteful"),
            ("sort", "-wasted_gpu_hours"),
            ("from", &from),
            ("to", &to),
        ],
    );
    let footer = html! { p {
        a href=(visit.link(&["jobs"], &[("user", user), ("sort", "-wasted_gpu_hours")])) { "All jobs of " bdi { (user) } } " · "
        a href=(visit.link(&["runs"], &[("user", user)])) { "Training runs" }
    } };
    let parts = [
        forms::period(visit, Some(dates)),
        gpu_time::tiles(visit, choice)?,
        running_jobs(visit, &theirs)?,
        changes::of(visit, user, dates)?,
        Part::grid("worst", "The jobs that wasted most", Grid { footer, ..worst }).during(dates),
        gpu_time::chart("over_time", "Efficiency over time", over_time).during(dates),
        fair_share(visit, user)?.half(),
        waiting_jobs(visit, &theirs)?.half(),
    ];
    let topic = Topic { user: Some(user.to_owned()), ..Topic::default() };
    let notes = notes::part(visit, &topic, Some(visit.link(&["users", user, "notes"], &[])))?;
    Page::live_if(
        true,
        if visit.is(user) { "My efficiency".to_owned() } else { format!("User {user}") },
        parts.into_iter().chain(notes),
    )
}

fn running_jobs(visit: &Visit, theirs: &Search) -> Result<Part, Refusal> {
    let order = Order { column: Some("wasting_gpus"), is_falling: true };
    let keys = theirs.clone().with(&words::STATE, "RUNNING").run(&visit.db.queue, order)?.keys;
    Ok(Part::grid(
        "running",
        "Running now",
        Grid::of(
            job_rows::first_queued(visit, &keys, QUEUED_JOBS)?,
            Source::Queue.none("No job is running."),
        )
        .first_of(visit, "queued", &[("user", visit.subject), ("state", "RUNNING")]),
    ))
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
    Ok(Part::grid(
        "fair_share",
        "Fair share",
        Grid::of(table, Source::Shares.none("Slurm shows none for this user.")),
    )
    .hint(hint))
}

fn waiting_jobs(visit: &Visit, theirs: &Search) -> Result<Part, Refusal> {
    let keys =
        theirs.clone().with(&words::STATE, "PENDING").latest(&visit.db.queue, QUEUED_JOBS + 1)?;
    let rows = job_rows::read(visit, &visit.db.queue, &keys[..keys.len().min(QUEUED_JOBS)])?;
    let markup = html! {
        @if rows.is_empty() { p { (Source::Queue.none("No job is waiting to start.").words(visit)) } }
        @for (job, queue) in &rows { p {
            a href=(links::to_job(visit, Some(&job.run.job.cluster), &job.run.id(), None)) { (job.run.id()) } ": " (waiting::why_with_links(visit, &job.run.job, queue))
        } }
        @if keys.len() > QUEUED_JOBS { p.soft { "These are the latest " (QUEUED_JOBS) "." } }
    };
    let data = rows.iter().map(|(job, queue)| serde_json::json!({"job": job.run.id(), "why": waiting::why(visit, queue).unwrap_or_default(), "cluster": job.run.job.cluster}));
    Ok(Part::both("waiting", "Why jobs wait", markup, Vec::from_iter(data)))
}
