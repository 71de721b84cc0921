//! The changes that would save a user the most GPU time.

use gpuacct_advice::format::count;
use gpuacct_advice::{Counsel, Plan};
use gpuacct_views::calendar::Dates;
use gpuacct_views::totals::Sum;
use gpuacct_views::words::rounded;
use maud::{Markup, html};
use serde::Serialize;

use super::job_rows;
use crate::error::Refusal;
use crate::page::{Part, Source, links};
use crate::store::choice::{Choice, Key, Names, Row};
use crate::store::search::Search;
use crate::store::{sums, words};
use crate::visit::Visit;

const MOST: usize = 3;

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

fn find(visit: &Visit, user: &str, dates: Dates, most: usize) -> Result<Vec<Change>, Refusal> {
    let theirs = visit.on_chosen_clusters(Search::among(vec![words::owned_by(user)])).during(
        Some(dates.first),
        Some(dates.last),
        &visit.portal.site.zone,
    );
    let mut findings = Choice { names: Names::One(user), ..visit.sums(sums::FINDING, dates) }
        .by(&visit.db.index, &[Key::Second])?;
    let wasted = |(_, totals): &Row| totals.get(Sum::Wasted).unwrap_or(0.0);
    findings.retain(|row| wasted(row) > 0.0 && row.1.jobs > 0);
    findings.sort_by(|a, b| wasted(b).total_cmp(&wasted(a)));
    let mut changes = Vec::new();
    for row @ (name, totals) in findings.iter().take(most) {
        let worst =
            theirs.clone().with(&words::MAIN_FINDING, &name[0]).recent_worst(&visit.db.index)?;
        let Some((job, _)) =
            job_rows::read(visit, &visit.db.index, &worst[..worst.len().min(1)])?.pop()
        else {
            continue;
        };
        let Counsel { findings, plan, .. } = Counsel::of(&job.run, &visit.config.advice);
        changes.extend(findings.into_iter().find(|finding| finding.name == name[0]).map(
            |finding| Change {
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
                text: Vec::from_iter([finding.text].into_iter().chain(finding.caveat)).join(". "),
            },
        ));
    }
    Ok(changes)
}

fn in_words(visit: &Visit, user: &str, dates: Dates, change: &Change) -> Markup {
    let scope = [&links::period(dates)[..], &[("user", user.to_owned())]].concat();
    html! {
        p {
            strong { "Up to " (rounded(change.wasted_gpu_hours)) " GPU-hours" } ", in "
            a href=[links::to(visit, "main_finding", &change.finding, &scope)] { (count(change.jobs, "job")) } " such as "
            a href=(links::to_job(visit, Some(&change.cluster), &change.job, change.start)) { (change.job) } ". " (change.text) "."
        }
        @for line in &change.lines {
            @if line.starts_with("#SBATCH") || change.lines.len() == 1 && !line.contains(": ") { code.to-copy { (line) } } @else { p.soft { (line) } }
        }
    }
}

pub fn of(visit: &Visit, user: &str, dates: Dates) -> Result<Part, Refusal> {
    let changes = find(visit, user, dates, MOST)?;
    let markup = html! {
        @if changes.is_empty() { p { (Source::Ended.none("No job of this period has a finding that wasted GPU time.").words(visit)) } }
        @else { ol { @for change in &changes { li { (in_words(visit, user, dates, change)) } } } }
    };
    Ok(Part::both("changes", "The changes that would save most", markup, changes))
}

/// Gives the visitor's own best change, if they have any.
pub fn best(visit: &Visit, dates: Dates) -> Result<Option<Part>, Refusal> {
    let changes = find(visit, visit.name(), dates, 1)?;
    let markup = changes.first().map(|change| html! {
        (in_words(visit, visit.name(), dates, change))
        p.soft { "From your jobs since " (dates.first) ". " a href=(visit.link(&["users", visit.name()], &[])) { "My efficiency" } " has more." }
    });
    Ok(markup.map(|markup| {
        Part::both("changes", "The change that would save you most", markup, changes)
    }))
}
