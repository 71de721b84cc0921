//! Two jobs side by side.

use gpuacct_advice::{Counsel, Report};
use gpuacct_views::fields::JobField;
use gpuacct_views::outcome::Outcome;
use gpuacct_views::pages::slice_view;
use gpuacct_views::runs::Runs;
use gpuacct_views::table::Cell;
use gpuacct_views::{Judged, in_full};
use maud::{Markup, html};
use serde_json::json;

use super::job_rows;
use super::one_job::OneJob;
use crate::error::Refusal;
use crate::page::grid::figure_in_words;
use crate::page::{Page, Part, Reply, terms, wording};
use crate::store::words;
use crate::visit::Visit;

/// So many of a job's forerunners are looked at, and so many offered.
const EARLIER_JOBS: [usize; 2] = [20, 5];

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

type Figure = (&'static str, &'static str, fn(&Judged) -> Cell);

const FIGURES: [Figure; 2] = [
    ("Main memory", "hostmem", |job| Cell::of(Cell::Bytes, job.run.record.gpuacct.hostmem)),
    ("Seconds an iteration", "iteration_secs", |job| {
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
    let cell = |job: &Judged, key| match JobField::of(key).cell(job, &visit.config.advice) {
        Cell::Text(code) => Cell::Text(wording::usual(key, &code).unwrap_or(code)),
        other => other,
    };
    let cells = |key| jobs.each_ref().map(|job| cell(job, key));
    let figures = FIGURES.map(|(name, key, figure)| (name, key, jobs.each_ref().map(figure)));
    let figures = FIELDS.map(|(name, key)| (name, key, cells(key))).into_iter().chain(figures);
    let table = html! { table.pair {
        thead { tr { th scope="col" { "Figure" } @for job in &both { th scope="col" { a href=(job.link(visit, None)) { "Job " (job.id()) } } } } }
        tbody { @for (name, key, cells) in figures.filter(|(.., cells)| cells.iter().any(|cell| *cell != Cell::Unknown)) {
            tr.differs[cells[0] != cells[1]] { th scope="row" title=[terms::meaning(key)] { (name) } @for cell in &cells { td { bdi { (figure_in_words(visit, key, cell)) } } } }
        } }
    } };
    let verdict = |job @ Judged { run, .. }: &Judged| {
        let findings = Counsel::of(run, &visit.config.advice).findings;
        Part::for_people(&format!("Job {}", run.id()), html! {
            div.verdict.(Outcome::of(job, &visit.config.advice).tone) { @for line in (Report { run, config: &visit.config, zone }).verdict_lines() { p { (line) } } }
            @if !findings.is_empty() { ol { @for finding in findings { li { (finding.text) "." @if let Some(caveat) = finding.caveat { " " (caveat) "." } } } } }
        })
        .half()
    };
    let course = |Judged { run, .. }: &Judged| {
        let slices = run.time_slices();
        let start = slices.first().map_or(0, |first| first.from);
        json!({"id": run.id(), "slices": Vec::from_iter(slices.iter().map(|slice| slice_view(slice, start)))})
    };
    let chart =
        html! { div data-chart="pair" data-figures=(json!(jobs.each_ref().map(course))) {} };
    let parts = [
        Part::both("jobs", "Side by side", table, in_full::to_json(&jobs, &visit.config, zone))
            .hint("Figures that differ are in bold."),
        Part::for_people("Where the GPU time went", chart).hint("From each job's start"),
    ];
    Page::reply(
        format!("Jobs {} and {}", both[0].id(), both[1].id()),
        jobs.iter().map(verdict).chain(parts),
    )
}

/// Offers the earlier jobs of its run, or else those of its name, and a field for any other.
pub fn offer(visit: &Visit, job: &OneJob) -> Result<Markup, Refusal> {
    let (facts, own) = (&job.stored.job, &job.judged);
    let label = own.labels().find(|label| label.starts_with("run="));
    let (field, value) = label
        .as_deref()
        .map_or((words::NAME, facts.name.as_deref().unwrap_or_default()), |label| {
            (words::LABEL, label)
        });
    let mut search = visit
        .jobs()
        .on_cluster(job.stored.cluster)
        .with(&words::USER, &facts.user)
        .with(&field, value);
    search.keys.end = if job.stored.queue.is_some() { i64::MAX } else { job.stored.key() };
    let rows =
        job_rows::read(visit, &visit.db.index, &search.latest(&visit.db.index, EARLIER_JOBS[0])?)?;
    let earlier: Vec<_> = rows
        .iter()
        .map(|(other, _)| other)
        .filter(|other| other.run.has_started() && other.run.job.start < facts.start)
        .collect();
    let mut runs = Runs::default();
    earlier.iter().chain([&own]).for_each(|job| runs.add(job, &visit.config.advice));
    let ids = runs.ids_beside(&own.run.id());
    let of_its_run: Vec<_> =
        earlier.iter().copied().filter(|other| ids.contains(&other.run.id())).collect();
    let (words, offered) = if of_its_run.is_empty() {
        ("an earlier job of this name", earlier)
    } else {
        ("an earlier job of this run", of_its_run)
    };
    let start =
        |job: &gpuacct_record::Job| job.start.map(|secs| secs.to_string()).unwrap_or_default();
    let cluster = job.other_cluster().unwrap_or_default();
    let link = |other: &Judged| {
        visit.link(
            &["compare"],
            &[
                ("a", &job.id()),
                ("a_start", &start(facts)),
                ("b", &other.run.id()),
                ("b_start", &start(&other.run.job)),
                ("cluster", cluster),
            ],
        )
    };
    Ok(html! { form.controls #compare action=(visit.link(&["compare"], &[])) {
        span { "Compare with " @if !offered.is_empty() { (words) } }
        @for other in offered.into_iter().take(EARLIER_JOBS[1]) {
            @let Outcome { tone, words } = Outcome::of(other, &visit.config.advice);
            a.chip.badge.(tone) href=(link(other)) { (other.run.id()) ", " (words) }
        }
        input type="hidden" name="a" value=(job.id());
        input type="hidden" name="a_start" value=[facts.start];
        @if !cluster.is_empty() { input type="hidden" name="cluster" value=(cluster); }
        input.short name="b" aria-label="Another job's id" placeholder="Job id" required;
        button { "Compare" }
    } })
}
