//! Two jobs side by side.

use gpuacct_advice::{Counsel, Report};
use gpuacct_views::table::Cell;
use gpuacct_views::{Judged, in_full};
use maud::html;
use serde_json::json;

use super::one_job::OneJob;
use crate::error::Refusal;
use crate::page::grid::in_words;
use crate::page::{Page, Part, Reply};
use crate::visit::Visit;

type Figure = (&'static str, fn(&Judged) -> Cell);

const FIGURES: [Figure; 17] = [
    ("Name", |job| Cell::text(job.run.job.name.as_ref())),
    ("State", |job| Cell::text(job.run.booking.state.as_ref())),
    ("Start", |job| Cell::of(Cell::Time, job.run.job.start)),
    ("Elapsed", |job| Cell::of(Cell::Seconds, job.run.elapsed_secs())),
    ("Nodes", |job| Cell::text(job.run.booking.node_list.as_ref())),
    ("GPUs", |job| Cell::of(Cell::Count, job.gpus())),
    ("GPU model", |job| Cell::text(job.model())),
    ("Software", |job| Cell::text(job.software())),
    ("Working", |job| Cell::of(Cell::Percent, job.time.working_pct())),
    ("GPU-hours allocated", |job| Cell::hours(job.time.allocated.map(|secs| secs as f64))),
    ("GPU-hours wasted", |job| Cell::hours(job.time.wasted.map(|secs| secs as f64))),
    ("GPU memory, fullest node", |job| Cell::of(Cell::Bytes, job.run.record.maxmem)),
    ("CPU busy", |job| Cell::of(Cell::Percent, job.run.record.gpuacct.cpu_pct())),
    ("Main memory", |job| Cell::of(Cell::Bytes, job.run.record.gpuacct.hostmem)),
    ("Seconds an iteration", |job| {
        let progress =
            job.run.record.gpuacct.output.as_ref().and_then(|output| output.progress.as_ref());
        Cell::of(
            Cell::Figure,
            progress.and_then(|progress| Some(progress.iteration_us?.median as f64 / 1e6)),
        )
    }),
    ("kWh", |job| Cell::of(Cell::Figure, job.cost.kwh)),
    ("Cost", |job| Cell::of(Cell::Money, job.cost.total())),
];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let find = |id, start| {
        let id = visit.param(id).ok_or_else(|| Refusal::bad("Name two jobs, as `a` and `b`."))?;
        OneJob::find(visit, id, visit.number(start)?)
    };
    let (both, zone) = ([find("a", "a_start")?, find("b", "b_start")?], &visit.portal.site.zone);
    let jobs = both.each_ref().map(|job| job.judged.clone());
    let figures = FIGURES.iter().map(|(name, figure)| (name, jobs.each_ref().map(figure)));
    let table = html! { table.pair {
        thead { tr { th scope="col" { "Figure" } @for job in &both { th scope="col" { a href=(job.link(visit, None)) { "Job " (job.id()) } } } } }
        tbody { @for (name, cells) in figures.filter(|(_, cells)| cells.iter().any(|cell| *cell != Cell::Unknown)) {
            tr.differs[cells[0] != cells[1]] { th scope="row" { (name) } @for cell in &cells { td { bdi { (in_words(visit, cell)) } } } }
        } }
    } };
    let verdict = |Judged { run, verdict, .. }: &Judged| {
        let findings = Counsel::of(run, &visit.config.advice).findings;
        Part::for_people(&format!("Job {}", run.id()), html! {
            div.verdict.(verdict.name()) { @for line in (Report { run, config: &visit.config, zone }).verdict_lines() { p { (line) } } }
            @if !findings.is_empty() { ol { @for finding in findings { li { (finding.text) "." @if let Some(caveat) = finding.caveat { " " (caveat) "." } } } } }
        })
        .half()
    };
    let course = |Judged { run, .. }: &Judged| {
        let details = &run.record.gpuacct;
        json!({"id": run.id(), "start": details.start, "end": details.end, "timeline": details.timeline})
    };
    let chart =
        html! { div data-chart="pair" data-figures=(json!(jobs.each_ref().map(course))) {} };
    let parts = [
        Part::both("jobs", "Side by side", table, in_full::to_json(&jobs, &visit.config, zone))
            .hint("Figures that differ are in bold."),
        Part::for_people("Utilisation", chart)
            .hint("In %, the mean for one GPU, from each job's start"),
    ];
    Page::reply(
        format!("Jobs {} and {}", both[0].id(), both[1].id()),
        jobs.iter().map(verdict).chain(parts),
    )
}
