//! Which GPUs to split into MIG instances, what that would free, and for which jobs.

use gpuacct_advice::format::count;
use gpuacct_config::MigProfile;
use gpuacct_views::glossary;
use gpuacct_views::mig::{self, Plan};
use gpuacct_views::table::DATA_ONLY;
use maud::{Markup, html};

use super::{job_rows, studies};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source};
use crate::visit::Visit;

/// A GPU's compute units make so many slices at most.
const SLICES: u64 = 7;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (found, dates, none) = (
        visit.studies().get(),
        studies::dates(visit),
        Source::Studies.none("No job is known to fit a MIG instance."),
    );
    let about = html! { p {
        "A MIG instance is a" (glossary::meaning("MIG instance").trim_start_matches('A'))
        " Small jobs that share a split GPU leave whole ones to the others. This page goes by the jobs since " (dates.first) " that had one whole GPU and used little of it."
    } };
    let mut plans = mig::table(&found.mig_plans);
    plans.show_several_clusters();
    let mut profiles = found.mig_profiles.clone();
    profiles.set_rank(
        &["opened_gpu_hours", "busy_gpu_hours", "waiting_gpu_hours", "measured_pct", "cloud_cost"],
        DATA_ONLY,
    );
    profiles.columns.iter_mut().take(1).for_each(|column| column.heading = "Would fit");
    let from = dates.first.to_string();
    let filters = [("has", "mig"), ("sort", "-wasted_gpu_hours"), ("from", &from)];
    let footer = studies::all_that_have(visit, "mig", &filters[1..]);
    let candidates = Grid {
        footer,
        ..Grid::of(job_rows::ended(visit, &found.mig_candidates)?, none)
            .showing(10)
            .first_of(visit, "ended", &filters)
    };
    let advice = html! { @for plan in &found.mig_plans { (in_pictures(plan)) } @if found.mig_plans.is_empty() { p { (none.words(visit)) } } };
    let parts = [
        Part::for_people("", about),
        Part::both(
            "advice",
            "How many GPUs to split",
            advice,
            Vec::from_iter(found.mig_plans.iter().flat_map(Plan::lines)),
        ),
        Part::grid("plans", "What that would have freed", Grid::of(plans, none)),
        Part::grid(
            "profiles",
            "Jobs on one GPU, by the smallest instance that would have held them",
            Grid::of(profiles, none),
        ),
        Part::grid("candidates", "The small jobs that wasted most", candidates),
    ];
    Page::reply("Splitting GPUs with MIG", parts.map(|part| part.during(dates)))
}

fn in_pictures(plan: &Plan) -> Markup {
    let lines = plan.lines();
    let sentences =
        lines[1..].iter().filter(|line| !line.starts_with("- ") && !line.ends_with(':'));
    html! {
        h3 { (lines[0]) }
        @for (gpus, instances) in plan.splits() { p { strong { "Split " (count(gpus as u64, "GPU")) " like this:" } } (split_gpu(&instances)) }
        p { @for sentence in sentences { (sentence) " " } }
    }
}

fn split_gpu(instances: &[MigProfile]) -> Markup {
    let pct = |slices: u64| format!("{:.2}%", slices as f64 * 100.0 / SLICES as f64);
    let names = Vec::from_iter(instances.iter().map(ToString::to_string));
    html! { svg.split height="36" role="img" aria-label=(names.join(", ")) {
        rect.spare width="100%" height="36" {}
        @for (nth, instance) in instances.iter().enumerate() {
            svg x=(pct(instances[..nth].iter().map(|earlier| earlier.slices).sum())) width=(pct(instance.slices)) {
                rect.working width="100%" height="36" {}
                text x="50%" y="22" text-anchor="middle" { (names[nth]) }
            }
        }
    } }
}
