//! Two jobs side by side.

use gpuacct_advice::{Counsel, Report};
use gpuacct_views::fields::JobField;
use gpuacct_views::table::Cell;
use gpuacct_views::{Judged, in_full};
use maud::html;
use serde_json::json;

use super::one_job::OneJob;
use crate::error::Refusal;
use crate::page::grid::in_words;
use crate::page::{Page, Part, Reply};
use crate::visit::Visit;

/// These fields of a job come first, each under its label here.
const FIELDS: [(&str, &str); 21] = [
    ("Name", "name"),
    ("State", "state"),
    ("Start", "start"),
    ("Elapsed", "elapsed_secs"),
    ("Nodes", "node_list"),
    ("GPUs", "gpus"),
    ("GPU model", "model"),
    ("Software", "software"),
    ("Working", "working_pct"),
    ("GPU-hours allocated", "allocated_gpu_hours"),
    ("GPU-hours working", "working_gpu_hours"),
    ("GPU-hours waiting", "waiting_gpu_hours"),
    ("GPU-hours idle", "idle_gpu_hours"),
    ("GPU-hours of the site", "site_gpu_hours"),
    ("GPU-hours of a fault", "fault_gpu_hours"),
    ("GPU-hours unmeasured", "unmeasured_gpu_hours"),
    ("GPU-hours wasted", "wasted_gpu_hours"),
    ("GPU memory, fullest node", "maxmem"),
    ("CPU busy", "cpu_pct"),
    ("kWh", "kwh"),
    ("Cost", "cost"),
];

type Figure = (&'static str, fn(&Judged) -> Cell);

const FIGURES: [Figure; 2] = [
    ("Main memory", |job| Cell::of(Cell::Bytes, job.run.record.gpuacct.hostmem)),
    ("Seconds an iteration", |job| {
        let progress =
            job.run.record.gpuacct.output.as_ref().and_then(|output| output.progress.as_ref());
        Cell::of(
            Cell::Figure,
            progress.and_then(|progress| Some(progress.iteration_us?.median as f64 / 1e6)),
        )
    }),
];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let find = |id, start| {
        let id = visit.param(id).ok_or_else(|| Refusal::bad("Name two jobs, as `a` and `b`."))?;
        OneJob::find(visit, id, visit.number(start)?)
    };
    let (both, zone) = ([find("a", "a_start")?, find("b", "b_start")?], &visit.portal.site.zone);
    let jobs = both.each_ref().map(|job| job.judged.clone());
    let cells = |key| jobs.each_ref().map(|job| JobField::of(key).cell(job, &visit.config.advice));
    let figures = FIGURES.map(|(name, figure)| (name, jobs.each_ref().map(figure)));
    let figures = FIELDS.map(|(name, key)| (name, cells(key))).into_iter().chain(figures);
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
