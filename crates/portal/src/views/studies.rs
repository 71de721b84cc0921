//! Four questions of staff: what ran, what jobs waited for, what would fit a MIG instance, and what the policy did.

use gpuacct_views::table::DATA_ONLY;
use maud::html;

use super::{gpu_time, job_rows};
use crate::error::Refusal;
use crate::feed::STUDIED_DAYS;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, forms};
use crate::store::choice::Key;
use crate::store::words;
use crate::visit::Visit;

const JOBS_SHOWN: usize = 25;
const HEADINGS: [&str; gpuacct_views::groups::SOFTWARE.len()] =
    ["Software", "Framework", "Module", "Container", "CUDA", "NCCL"];

pub fn software(visit: &Visit) -> Result<Reply, Refusal> {
    let dates = visit.dates(30)?;
    let mut parts = vec![forms::period(visit, dates)];
    for (kind, heading) in gpuacct_views::groups::SOFTWARE.into_iter().zip(HEADINGS) {
        let mut table = gpu_time::ranking(
            (kind, heading),
            visit.sums(kind, dates).by(&visit.db.index, &[Key::Name])?,
        );
        table.set_rank(&["cpu_hours"], 3);
        table.set_rank(&["co2_kg"], DATA_ONLY);
        let grid = Grid::of(table, "No job of this period names any.")
            .within(&forms::scope(dates, &[]))
            .showing(20);
        parts.push(Part::grid(kind, heading, grid));
    }
    Page::reply("Software used", parts)
}

/// A study that has not been made yet must not pass for one that found nothing.
pub fn if_none(visit: &Visit, words: &'static str) -> &'static str {
    if visit.studies().age().as_of.is_some() { words } else { "The portal is still looking." }
}

fn all_that_have(visit: &Visit, flag: &str, sort: &str) -> maud::Markup {
    html! { p { a href=(visit.link(&["jobs"], &[("has", flag), ("sort", sort)])) { "All such jobs" } } }
}

pub fn demand(visit: &Visit) -> Result<Reply, Refusal> {
    let grid =
        Grid::of(visit.studies().get().demand.clone(), if_none(visit, "No GPU job ran or waited."));
    let hint = format!(
        "From the last {STUDIED_DAYS} days. \"Then\" is while every GPU was taken. The GPUs are those of today."
    );
    Page::reply("Demand", [Part::grid("demand", "By partition and GPU model", grid).hint(hint)])
}

pub fn mig(visit: &Visit) -> Result<Reply, Refusal> {
    let studies = visit.studies().get();
    let none = if_none(visit, "No job is known to fit a MIG instance.");
    let period = format!("From the last {STUDIED_DAYS} days");
    let candidates = Grid {
        footer: all_that_have(visit, "mig", "-wasted_gpu_hours"),
        ..Grid::of(job_rows::ended(visit, &studies.mig_candidates)?, none)
    };
    Page::reply(
        "MIG candidates",
        [
            Part::lines("advice", "How many GPUs to split", &studies.mig_advice, none).hint(period),
            Part::for_scripts("plans", &studies.mig_plans),
            Part::grid(
                "profiles",
                "By the smallest profile that would have held them",
                Grid::of(studies.mig_profiles.clone(), none),
            ),
            Part::grid("candidates", "The most wasteful candidates", candidates),
        ],
    )
}

pub fn warnings(visit: &Visit) -> Result<Reply, Refusal> {
    let warned = visit.jobs().with(&words::HAS, "warning");
    let queued = job_rows::queued(visit, &warned.latest(&visit.db.queue, JOBS_SHOWN)?)?;
    let mut ended = job_rows::ended(visit, &warned.latest(&visit.db.index, JOBS_SHOWN)?)?;
    ended.set_rank(&["policy"], 0);
    ended.set_rank(&["verdict"], DATA_ONLY);
    let ended = Grid {
        footer: all_that_have(visit, "warning", ""),
        ..Grid::of(ended, "No job has been warned.")
    };
    Page::live_if(
        true,
        "Warnings and cancellations",
        [
            Part::lines(
                "summary",
                &format!("The last {STUDIED_DAYS} days"),
                &visit.studies().get().interventions,
                if_none(visit, "No job that has ended was warned."),
            ),
            Part::grid(
                "queued",
                "Running",
                Grid::of(queued, "No running job is known to have been warned."),
            ),
            Part::grid("ended", "Ended", ended),
        ],
    )
}
