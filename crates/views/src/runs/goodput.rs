//! Where a run's GPU time went.

use gpuacct_record::State;

use super::piece::{Counter, Piece};

/// These may count one epoch, so a count that starts at 0 again need not repeat anything.
const OF_EPOCHS: [&str; 2] = ["tqdm", "keras"];
const SLOWER_BY: f64 = 1.1;
/// A job's pace is set against that of so many before it.
const COMPARED_JOBS: usize = 20;

/// Each part is in GPU-seconds, and together they are the allocation.
#[derive(Clone, Copy, Default)]
pub struct Goodput {
    pub forward: f64,
    pub start_up: f64,
    pub hung: f64,
    pub fault: f64,
    /// Iterations that a later job had to do again.
    pub redone: f64,
    /// The rest, which is mostly the time after the last iteration.
    pub other: f64,
    pub redone_iterations: u64,
}

impl Goodput {
    /// Gives that of each job. It is unknown for one that still runs, and for one that was cut short
    /// just before, since nobody knows yet how much of it was kept. Otherwise it is known for all or none.
    pub fn of_each(run: &[&Piece]) -> Vec<Option<Self>> {
        let ended = &run[..run.iter().position(|piece| piece.still_runs()).unwrap_or(run.len())];
        let is_in_turn = run.windows(2).all(|pair| pair[1].follows(pair[0]));
        let mut each = is_in_turn.then(|| Self::of_ended(ended)).flatten().unwrap_or_default();
        if ended.len() < run.len()
            && ended.last().is_some_and(|last| last.state != Some(State::Completed))
        {
            each.pop();
        }
        (0..run.len()).map(|nth| each.get(nth).copied()).collect()
    }

    /// Goes back from the last job, since a later one tells what was kept of an earlier one.
    fn of_ended(run: &[&Piece]) -> Option<Vec<Self>> {
        let (mut each, mut next) = (Vec::new(), None::<(&Counter, Option<u64>)>);
        for (nth, piece) in run.iter().enumerate().rev() {
            let mut own = Self { hung: piece.hung, fault: piece.fault, ..Self::default() };
            let rest = (piece.allocated? - own.hung - own.fault).max(0.0);
            if let Some(counter) = &piece.counter {
                let kept_until = match next.filter(|(next, _)| next.kind == counter.kind) {
                    // What follows a job that completed and starts anew is another stage.
                    Some((_, Some(0))) if piece.state == Some(State::Completed) => None,
                    Some((_, Some(0))) if OF_EPOCHS.contains(&counter.kind.0.as_str()) => {
                        return None;
                    }
                    Some((_, resumed_at)) => Some(counter.reach.and(resumed_at)?),
                    // Another count after a job that was cut short may or may not build on it.
                    None if next.is_some() && piece.state != Some(State::Completed) => return None,
                    None => None,
                };
                let lost = counter
                    .reach
                    .zip(kept_until)
                    .map(|((from, last), kept)| last.saturating_sub(kept.max(from)));
                own.redone_iterations = lost.unwrap_or(0);
                own.redone = counter.iterating * own.redone_iterations as f64
                    / counter.iterations.max(1) as f64;
                (own.forward, own.start_up) = (counter.iterating - own.redone, counter.start_up);
                own.other = (rest - counter.iterating - counter.start_up).max(0.0);
                next = Some((
                    counter,
                    counter.reach.map(|(from, _)| from.min(kept_until.unwrap_or(from))),
                ));
            } else {
                // It is known to have moved nothing if the next went on from where the last had been.
                let reached = run[..nth]
                    .iter()
                    .rfind(|piece| piece.counter.is_some())
                    .map_or(Some(0), |piece| Some(piece.reach()?.1));
                let has_stood = next?.1? <= reached? && piece.state != Some(State::Completed);
                own.start_up = (piece.is_recorded && has_stood).then_some(rest)?;
            }
            each.push(own);
        }
        each.reverse();
        Some(each)
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            forward: self.forward + other.forward,
            start_up: self.start_up + other.start_up,
            hung: self.hung + other.hung,
            fault: self.fault + other.fault,
            redone: self.redone + other.redone,
            other: self.other + other.other,
            redone_iterations: self.redone_iterations.saturating_add(other.redone_iterations),
        }
    }

    pub fn pct(&self) -> Option<u64> {
        let all = self.forward + self.start_up + self.hung + self.fault + self.redone + self.other;
        (all > 0.0).then(|| (self.forward / all * 100.0).round() as u64)
    }
}

/// Says by how many percent that job's iterations were slower than those of the earlier jobs with
/// the same GPUs. Nine in ten of them must have been slower.
pub fn slower_pct(run: &[&Piece], nth: usize) -> Option<u64> {
    let (piece, counter) = (run[nth], run[nth].counter.as_ref()?);
    let earlier = run[..nth].iter().rev().take(COMPARED_JOBS).filter(|other| {
        (other.gpus, &other.model) == (piece.gpus, &piece.model) && piece.follows(other)
    });
    let earlier = earlier.filter_map(|other| {
        other.counter.as_ref().filter(|other| other.kind == counter.kind)?.times
    });
    let mut medians: Vec<_> = earlier.map(|times| times.median).collect();
    medians.sort_unstable();
    let (usual, own) = (*medians.get(medians.len() / 2).filter(|&&us| us > 0)?, counter.times?);
    let ratio = own.median as f64 / usual as f64;
    (ratio >= SLOWER_BY && own.p10 > usual).then(|| ((ratio - 1.0) * 100.0).round() as u64)
}
