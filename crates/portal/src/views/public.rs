//! The cluster's totals, for anybody. It has no name, no id and no choice of period.

use gpuacct_views::table::Cell;
use gpuacct_views::totals::Totals;
use maud::html;

use super::gpu_time;
use crate::error::Refusal;
use crate::feed::{FEWEST_USERS, public_dates};
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source};
use crate::scope::Scope;
use crate::visit::Visit;

const PUBLIC: [&str; 16] = [
    "day",
    "jobs",
    "allocated_gpu_hours",
    "measured_gpu_hours",
    "busy_gpu_hours",
    "waiting_gpu_hours",
    "worked_gpu_hours",
    "working_pct",
    "wasted_gpu_hours",
    "kwh",
    "co2_kg",
    "working_gpu_hours",
    "idle_gpu_hours",
    "site_gpu_hours",
    "fault_gpu_hours",
    "unmeasured_gpu_hours",
];

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    if visit.portal.scope() != Scope::AllJobs {
        return Err(Refusal::forbidden(
            "This portal is your own. It has read only your jobs, so it has no totals of the cluster.",
        ));
    }
    let (days, mut all) = (visit.portal.public_days.get().to_vec(), Totals::default());
    days.iter().for_each(|(_, totals)| all.add(totals));
    let mut tables = [gpu_time::total(all), gpu_time::table(&[("day", "Day")], days)];
    tables[0].notes.clear();
    if tables[1].rows.is_empty() {
        tables[0].rows.clear();
    }
    for table in &mut tables {
        table.keep_columns(
            &PUBLIC.iter().filter_map(|key| table.place(key).ok()).collect::<Vec<_>>(),
        );
    }
    tables.iter_mut().flat_map(|table| table.rows.iter_mut().flatten()).for_each(blur);
    let ([total, by_day], dates) = (tables, public_dates(visit.portal));
    let about = html! { p.soft {
        "This view is anonymous. It adds up the GPU jobs from " (dates.first) " to yesterday, and leaves out each day on which fewer than "
        (FEWEST_USERS) " users ran jobs or one of them had most of the time. Its figures are rounded."
    } };
    Page::reply(
        "GPU use of the cluster",
        [
            Part::for_people("", about),
            Part::tiles("total", total, Source::PublicView).during(dates),
            gpu_time::chart(
                "by_day",
                "By day",
                Grid::of(by_day, Source::PublicView.none("No day has enough users to be shown.")),
            )
            .hint("In GPU-hours. A job counts once it has ended.")
            .during(dates),
        ],
    )
}

/// Keeps two digits, so that the difference between two days' views doesn't give a long job away.
fn blur(cell: &mut Cell) {
    let rounded = |figure: f64| format!("{figure:.1e}").parse().unwrap_or(figure);
    match cell {
        Cell::Figure(figure) => *figure = rounded(*figure),
        Cell::Count(count) => *count = rounded(*count as f64) as u64,
        _ => {}
    }
}
