//! When a job's time was its own, and when it was a fault's. Times are epoch seconds.

use crate::{Fault, Run, Source, Stall, State, Status, Ticket};

/// A fault is noticed, and the work that it stopped is last seen, within this time.
const FAULT_LAG_SECS: i64 = 5;
/// Two stalls that are this near follow on each other, since their times are rounded.
const ROUNDING_SECS: i64 = 2;

/// The time in which a job's program could run, and how it began and ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnTime {
    pub start: i64,
    pub end: i64,
    /// The time until any GPU was busy, if one ever was.
    pub first_use_secs: Option<u64>,
    /// The time since any GPU was busy, if one ever was.
    pub idle_tail_secs: Option<u64>,
}

impl Run {
    pub fn own_time(&self) -> Option<OwnTime> {
        let details = &self.record.gpuacct;
        let (first, last) = details.start.zip(details.end)?;
        let start = details.ready.unwrap_or(first);
        let end = details.finished.unwrap_or(last).max(start);
        let (shape, secs) = (details.shape.as_ref(), end.abs_diff(start));
        let first_use_secs =
            shape.map(|shape| shape.first_use_secs.saturating_sub(start.abs_diff(first)).min(secs));
        let idle_tail_secs =
            shape.map(|shape| shape.idle_tail_secs.saturating_sub(last.abs_diff(end)).min(secs));
        Some(OwnTime { start, end, first_use_secs, idle_tail_secs })
    }

    /// Lists the stalls that are worth telling of, as far as they lie in the job's own time and
    /// before a fault.
    pub fn stalls(&self) -> impl Iterator<Item = Stall> {
        let faults = self.fault_stretches();
        self.record.gpuacct.stalls.iter().filter_map(move |stall| {
            let fault = faults.iter().find(|&&(from, to)| from < stall.end() && stall.start < to);
            let end = fault.map_or(stall.end(), |&(from, _)| from.max(stall.start));
            self.in_own_time(&Stall { secs: end.abs_diff(stall.start), ..stall.clone() }, 0)
        })
    }

    /// Cuts a stall down to the job's own time, and to so many seconds on either side of that.
    pub fn in_own_time(&self, stall: &Stall, slack_secs: i64) -> Option<Stall> {
        let details = &self.record.gpuacct;
        let start = stall
            .start
            .max(details.ready.map_or(i64::MIN, |ready| ready.saturating_sub(slack_secs)));
        let end = stall
            .end()
            .min(details.finished.map_or(i64::MAX, |end| end.saturating_add(slack_secs)));
        (end.saturating_sub(start) >= ROUNDING_SECS).then(|| Stall {
            start,
            secs: end.abs_diff(start),
            ..stall.clone()
        })
    }

    /// Gives the seconds that faults took, and whether the GPUs may have waited in them.
    pub(super) fn fault_time(&self) -> Option<(u64, bool)> {
        let (details, stretches) = (&self.record.gpuacct, self.fault_stretches());
        let has_fault = details.hardware_failure().is_some() || self.job.is(State::NodeFail);
        let is_told = if has_fault {
            self.own_time().is_some() && self.fault_starts().next().is_some()
        } else {
            self.record.gpusecs.is_some()
        };
        let in_a_fault = |stall: &&Stall| {
            stretches.iter().any(|&(from, to)| from < stall.end() && stall.start < to)
        };
        let mut stalls = self.all_stalls().filter(in_a_fault).peekable();
        let waited = stalls.peek().is_none() || stalls.any(|stall| stall.waiting);
        let secs = stretches.iter().map(|(from, to)| to.abs_diff(*from)).sum();
        (is_told && self.source == Source::Gpuacct).then_some((secs, waited))
    }

    /// Each stretch runs from a fatal fault until the job works again or ends. They come in order,
    /// and don't overlap.
    pub(super) fn fault_stretches(&self) -> Vec<(i64, i64)> {
        let mut starts: Vec<_> = self.fault_starts().collect();
        let Some(own) = self.own_time().filter(|_| !starts.is_empty()) else { return Vec::new() };
        starts.sort_unstable();
        let mut stretches = Vec::<(i64, i64)>::new();
        for time in starts {
            let from = time.max(stretches.last().map_or(own.start, |&(_, to)| to));
            let to = self.next_work(time).unwrap_or(own.end).min(own.end);
            stretches.extend((from < to).then_some((from, to)));
        }
        stretches
    }

    /// Nobody sees a node fail, but it stops the others' work.
    fn fault_starts(&self) -> impl Iterator<Item = i64> {
        let failures = self.record.gpuacct.hardware_failures();
        let of_node = self.job.is(State::NodeFail).then(|| self.last_work()).flatten();
        failures.map(|fault| fault.time).chain(of_node)
    }

    /// Gives the failures of whole GPUs that hit the job, and after which it never worked again.
    pub fn failures_that_stopped_it(&self) -> impl Iterator<Item = &Fault> {
        let details = &self.record.gpuacct;
        details.faults.iter().filter(move |fault| {
            let is_of_it =
                |ticket: &&Ticket| ticket.node == fault.node && Some(ticket.gpu) == fault.gpu;
            let ticket = details.tickets.iter().find(is_of_it);
            let is_partitioned = ticket.is_none_or(|ticket| ticket.instance.is_some());
            fault.is_hardware_failure()
                && fault.fails_whole_gpu(is_partitioned, ticket)
                && self.next_work(fault.time).is_none()
        })
    }

    /// Says when the job worked again after that time, if it did.
    fn next_work(&self, time: i64) -> Option<i64> {
        self.last_work().filter(|&last| last > time.saturating_add(FAULT_LAG_SECS))?;
        let end_of_stall_at = |time: i64, slack: i64| {
            let holds =
                |stall: &&Stall| stall.start <= time.saturating_add(slack) && time < stall.end();
            self.all_stalls().filter(holds).map(Stall::end).max()
        };
        let ends = std::iter::successors(end_of_stall_at(time, FAULT_LAG_SECS), |&end| {
            end_of_stall_at(end, ROUNDING_SECS)
        });
        Some(ends.last().unwrap_or(time))
    }

    fn last_work(&self) -> Option<i64> {
        let details = &self.record.gpuacct;
        let last_busy =
            || Some(details.end?.saturating_sub_unsigned(details.shape.as_ref()?.idle_tail_secs));
        details.last_work.or_else(last_busy).filter(|_| details.status == Status::Used)
    }

    pub fn all_stalls(&self) -> impl Iterator<Item = &Stall> {
        self.record.gpuacct.stalls.iter().chain(&self.record.gpuacct.other_stalls)
    }
}
