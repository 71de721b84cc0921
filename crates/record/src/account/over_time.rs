//! The account of GPU time along a job's course.
//!
//! The timeline has only means over long steps. Stalls, faults and the site's time have exact ends,
//! so each step is cut there, and its work goes to the pieces in which the job could work.

use super::GpuTime;
use crate::{Run, Series, Status};

/// A stretch of a job, in epoch seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeSlice {
    pub from: i64,
    pub to: i64,
    /// The share of the job's GPUs in each part, in the order of [`super::Part::ALL`]. They add up to 1.
    pub shares: [f64; 6],
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Running,
    Hung,
    Stalled,
    Site,
    Fault,
}

struct Piece {
    from: i64,
    to: i64,
    kind: Kind,
}

const UNMEASURED: [f64; 6] = [0.0, 0.0, 0.0, 0.0, 0.0, 1.0];

impl Run {
    /// The slices come in order, and leave no gap. A job that has not run has none.
    pub fn time_slices(&self) -> Vec<TimeSlice> {
        let (details, time) = (&self.record.gpuacct, GpuTime::of(self));
        let start = details.start.or(self.job.start).filter(|_| self.has_started());
        let end = details
            .end
            .or(self.job.end)
            .or_else(|| start?.checked_add_unsigned(self.elapsed_secs()?));
        let Some((start, end)) = start.zip(end).filter(|(start, end)| start < end) else {
            return Vec::new();
        };
        let step_of = |piece: &Piece| {
            details.timeline.as_ref().and_then(|series| {
                piece
                    .from
                    .checked_sub(series.start)?
                    .checked_div_euclid(i64::try_from(series.step_secs).ok()?)
            })
        };
        let pieces = self.pieces(start, end);
        let steps = pieces.chunk_by(|a, b| step_of(a) == step_of(b));
        steps.flat_map(|pieces| self.slices_of_a_step(pieces, &time)).collect()
    }

    fn pieces(&self, start: i64, end: i64) -> Vec<Piece> {
        let own = self.own_time().map_or(start..end, |own| own.start..own.end);
        let (faults, stalls) = (self.fault_stretches(), Vec::from_iter(self.all_stalls()));
        let steps = self.record.gpuacct.timeline.iter().flat_map(|series| {
            (0..=series.util_pct.len() as u64).map(|nth| {
                series.start.saturating_add_unsigned(nth.saturating_mul(series.step_secs))
            })
        });
        let mut cuts: Vec<_> = steps
            .chain([start, own.start, own.end, end])
            .chain(faults.iter().flat_map(|&(from, to)| [from, to]))
            .chain(stalls.iter().flat_map(|stall| [stall.start, stall.end()]))
            .map(|time| time.clamp(start, end))
            .collect();
        cuts.sort_unstable();
        cuts.dedup();
        let kind_at = |time: i64| match stalls
            .iter()
            .find(|stall| (stall.start..stall.end()).contains(&time))
        {
            _ if !own.contains(&time) => Kind::Site,
            _ if faults.iter().any(|&(from, to)| (from..to).contains(&time)) => Kind::Fault,
            Some(stall) if stall.waiting => Kind::Hung,
            Some(_) => Kind::Stalled,
            None => Kind::Running,
        };
        cuts.windows(2)
            .map(|ends| Piece { from: ends[0], to: ends[1], kind: kind_at(ends[0]) })
            .collect()
    }

    fn slices_of_a_step(&self, pieces: &[Piece], time: &GpuTime) -> Vec<TimeSlice> {
        let (details, at) = (&self.record.gpuacct, pieces[0].from);
        let secs = |kinds: &[Kind]| -> f64 {
            pieces
                .iter()
                .filter(|piece| kinds.contains(&piece.kind))
                .map(|piece| piece.to.abs_diff(piece.from) as f64)
                .sum()
        };
        let mean = |pick: &dyn Fn(&Series) -> Option<u64>| {
            details.timeline.as_ref().and_then(pick).map(|pct| pct.min(100) as f64 / 100.0)
        };
        // A job that never opened a GPU may have no timeline.
        let busy = mean(&|series| series.util_pct_at(at))
            .or((details.status == Status::Unused).then_some(0.0));
        let (running, stuck) = (secs(&[Kind::Running]), secs(&[Kind::Hung, Kind::Fault]));
        let whole = running + stuck + secs(&[Kind::Stalled, Kind::Site]);
        let rates = busy.filter(|_| time.working.is_some()).map(|busy| {
            let working = mean(&|series| series.at("working_pct", at))
                .map_or(busy * (whole - secs(&[Kind::Hung])), |mean| mean.min(busy) * whole);
            let waiting = busy * whole - working;
            let share = |amount: f64, secs: f64| {
                if secs > 0.0 { (amount / secs).clamp(0.0, 1.0) } else { 0.0 }
            };
            let working = share(working, running);
            (working, share(waiting - stuck, running).min(1.0 - working), share(waiting, stuck))
        });
        let reported = details.reported.min(details.nodes) as f64 / details.nodes.max(1) as f64;
        let measured = |working: f64, waiting: f64| {
            let idle = if time.idle.is_some() { (1.0 - working - waiting).max(0.0) } else { 0.0 };
            let [working, waiting, idle] = [working, waiting, idle].map(|share| share * reported);
            [working, waiting, idle, 0.0, 0.0, (1.0 - working - waiting - idle).max(0.0)]
        };
        let shares = |kind| match (kind, rates) {
            (Kind::Site, _) => [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
            (Kind::Fault, _) => [0.0, 0.0, 0.0, 0.0, 1.0, 0.0],
            (_, None) => UNMEASURED,
            (Kind::Running, Some((working, waiting, _))) => measured(working, waiting),
            (Kind::Hung, Some((.., waiting))) => measured(0.0, waiting),
            (Kind::Stalled, Some(_)) => measured(0.0, 0.0),
        };
        pieces
            .iter()
            .map(|piece| TimeSlice { from: piece.from, to: piece.to, shares: shares(piece.kind) })
            .collect()
    }
}
