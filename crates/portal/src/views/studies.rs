//! Three questions of staff: what ran, what jobs waited for, and what the policy did.

use gpuacct_views::calendar::Dates;
use gpuacct_views::table::DATA_ONLY;
use maud::{Markup, html};

use super::{gpu_time, job_rows};
use crate::error::Refusal;
use crate::feed::STUDIED_DAYS;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source, forms};
use crate::store::choice::Key;
use crate::store::search::Order;
use crate::store::words;
use crate::visit::Visit;

const JOBS_SHOWN: usize = 25;
const HEADINGS: [&str; gpuacct_views::groups::SOFTWARE.len()] =
    ["Software", "Framework", "Module", "Container", "CUDA", "NCCL"];

pub fn software(visit: &Visit) -> Result<Reply, Refusal> {
    let dates = visit.dates(30)?;
    let mut parts = vec![forms::period(visit, Some(dates))];
    for (kind, heading) in gpuacct_views::groups::SOFTWARE.into_iter().zip(HEADINGS) {
        let mut table = gpu_time::ranking(
            (kind, heading),
            visit.sums(kind, dates).by(&visit.db.index, &[Key::Name])?,
        );
        table.set_rank(&["cpu_hours"], 3);
        table.set_rank(&["co2_kg"], DATA_ONLY);
        let grid =
            Grid::of(table, Source::Ended.none("No job of this period names any.")).showing(20);
        parts.push(Part::grid(kind, heading, grid).during(dates));
    }
    Page::reply("Software used", parts)
}

pub fn dates(visit: &Visit) -> Dates {
    let dates = Dates::up_to(visit.portal.site.today(), STUDIED_DAYS);
    Dates { first: dates.first.max(visit.earliest_day()), ..dates }
}

pub fn all_that_have(visit: &Visit, flag: &str, more: &[(&str, &str)]) -> Markup {
    html! { p { a href=(visit.link(&["jobs"], &[&[("has", flag)], more].concat())) { "All such jobs" } } }
}

pub fn demand(visit: &Visit) -> Result<Reply, Refusal> {
    let grid = Grid::of(
        visit.studies().get().demand.clone(),
        Source::Studies.none("No GPU job ran or waited."),
    );
    let hint = format!(
        "Since {}. \"Then\" is while every GPU was taken. The GPUs are those of today.",
        dates(visit).first
    );
    Page::reply(
        "Demand",
        [Part::grid("demand", "By partition and GPU model", grid).hint(hint).during(dates(visit))],
    )
}

pub fn warnings(visit: &Visit) -> Result<Reply, Refusal> {
    let warned = visit.jobs().with(&words::HAS, "warning");
    let queued = job_rows::first_queued(
        visit,
        &warned.run(&visit.db.queue, Order::LATEST)?.keys,
        JOBS_SHOWN,
    )?;
    let mut ended = job_rows::ended(visit, &warned.latest(&visit.db.index, JOBS_SHOWN)?)?;
    ended.set_rank(&["policy"], 0);
    ended.set_rank(&["verdict"], DATA_ONLY);
    let ended = Grid {
        footer: all_that_have(visit, "warning", &[]),
        ..Grid::of(ended, Source::Ended.none("No job has been warned.")).first_of(
            visit,
            "ended",
            &[("has", "warning")],
        )
    };
    let if_none = Source::Studies.none("No job that has ended was warned.").words(visit);
    let parts = [
        Part::lines(
            "summary",
            &format!("Since {}", dates(visit).first),
            &visit.studies().get().interventions,
            if_none,
        ),
        Part::grid(
            "queued",
            "Running",
            Grid::of(queued, Source::Relay.none("No running job has been warned.")).first_of(
                visit,
                "queued",
                &[("has", "warning")],
            ),
        ),
        Part::grid("ended", &format!("The latest {JOBS_SHOWN} that have ended"), ended),
    ];
    Page::live_if(true, "Warnings and cancellations", parts)
}
