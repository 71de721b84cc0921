//! The jobs whose epilog has just run here. With both plugin and scripts it runs twice, and the
//! second must not take the job for one whose prolog was missed.

use std::io;

use gpuacct_os::clock::Clock;
use gpuacct_os::{files, paths};
use gpuacct_record::JobId;

const REMEMBERED_SECS: i64 = 600;
const REMEMBERED_JOBS: usize = 1000;

/// Notes that the job's epilog has run. Returns false if that was noted already.
pub fn mark(job: JobId) -> io::Result<bool> {
    update(job, true).map(|was_marked| !was_marked)
}

/// Forgets the job's mark, because a new attempt begins.
pub fn unmark(job: JobId) -> io::Result<()> {
    update(job, false).map(drop)
}

/// The file has a line of id and time for each job, newest first.
fn update(job: JobId, marked: bool) -> io::Result<bool> {
    files::edit(&paths::in_run("finished"), |text| {
        let now = Clock::start().now().secs();
        let recent = text.lines().filter_map(|line| {
            let (id, time) = line.split_once(' ')?;
            let (id, time): (u32, i64) = (id.parse().ok()?, time.parse().ok()?);
            (now.saturating_sub(time) < REMEMBERED_SECS).then_some((id, time))
        });
        let (own, others): (Vec<_>, Vec<_>) = recent.partition(|&(id, _)| id == job.0);
        let entries = marked.then_some((job.0, now)).into_iter().chain(others);
        let lines = entries.take(REMEMBERED_JOBS).map(|(id, time)| format!("{id} {time}\n"));
        ((marked == own.is_empty()).then(|| lines.collect()), !own.is_empty())
    })
}
