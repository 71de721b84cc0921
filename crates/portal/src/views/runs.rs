//! A user's training runs, as `gpuacct runs` has them.

use gpuacct_views::runs::Runs;
use gpuacct_views::table::DATA_ONLY;

use super::job_rows;
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source, forms};

use crate::store::words;
use crate::visit::Visit;

/// Each has to be unpacked and judged.
const MOST_JOBS: usize = 300;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (user, dates) = (visit.param("user").unwrap_or(visit.name()), visit.dates(30)?);
    let (search, mut runs) = (visit.jobs().with(&words::USER, user), Runs::default());
    let is_about_now = dates.last >= visit.portal.site.today();
    let running = search
        .clone()
        .with(&words::STATE, "RUNNING")
        .latest(&visit.db.queue, if is_about_now { MOST_JOBS } else { 0 })?;
    let ended = search
        .ended_between(Some(dates.first), Some(dates.last), &visit.portal.site.zone)
        .with_any(&words::STATUS, &["used", "unused", "unknown", "not_measured"])
        .latest(&visit.db.index, MOST_JOBS)?;
    for (db, keys) in [(&visit.db.index, &ended), (&visit.db.queue, &running)] {
        for &key in keys {
            let job = job_rows::get(visit, db, key)?.map(|stored| stored.judge(&visit.config));
            job.iter().for_each(|job| runs.add(job, &visit.config.advice));
        }
    }
    let [mut whole, mut each_job] = [false, true].map(|each_job| runs.table(each_job));
    whole.notes.extend(
        (ended.len() == MOST_JOBS).then(|| {
            format!("This covers only the latest {MOST_JOBS} jobs. `gpuacct runs` has all.")
        }),
    );
    each_job.notes.clear();
    for table in [&mut whole, &mut each_job] {
        table.set_rank(&["user", "start"], DATA_ONLY);
    }
    let none = Source::Ended
        .none("No GPU job of this period has iterations, the label `run` or several attempts.");
    Page::reply(
        if visit.is(user) { "My runs".to_owned() } else { format!("Runs of {user}") },
        [
            forms::period(visit, Some(dates)),
            Part::grid("runs", "Runs", Grid::of(whole, none).showing(100))
                .hint("Goodput is the share of a run's GPU time that moved it forward.")
                .during(dates),
            Part::grid("jobs", "Their jobs", Grid::of(each_job, none).showing(100)).during(dates),
        ],
    )
}
