//! Adds up the drawings of one progress bar, over its epochs and over the ranks that all draw it.
//!
//! A bar's rate is smoothed, so times come from its counts and its clock, which has whole seconds.

use gpuacct_record::Progress;
use serde::{Deserialize, Serialize};

use super::draw::Draw;
use super::times::Times;
use super::writing::{Advance, Writing, Written};

/// Iterations are timed together until they have taken this long.
const WINDOW_SECS: u64 = 20;
/// A shorter time than this needs drawings that come several times a second.
const LEAST_SECS: u64 = 5;
/// Clocks differ by this much, and round.
const SLACK_SECS: i64 = 3;
/// A first count that is this many times the next step is that of a resumed run.
const RESUMED_STEPS: u64 = 10;
/// In a job of this length, a bar that ran once and took under a fiftieth of it only set things up.
const LONG_JOB_SECS: u64 = 600;
const SET_UP_SHARE: u64 = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Mark {
    count: u64,
    secs: u64,
}

/// One run of the bar from its start, such as an epoch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Pass {
    epoch: Option<u64>,
    /// The iterations and the seconds of the passes before it.
    before: Mark,
    /// It began no earlier than this, in epoch seconds.
    began: i64,
    /// It began no later than this.
    began_by: Option<i64>,
    /// Its last drawing was made no earlier than this.
    drawn: i64,
    /// A resumed run did not do this many.
    resumed_at: u64,
    last: Mark,
    draws: u64,
    longest_step: u64,
    /// The iterations from `from` to `tick` are yet to be timed. The clock last turned at `tick`.
    from: Mark,
    tick: Mark,
    draws_since: u64,
}

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bar {
    name: u32,
    is_plain: bool,
    total: Option<u64>,
    pass: Pass,
    /// The pass before, for as long as this one may prove to be another rank's copy of it.
    earlier: Option<Pass>,
    times: Times,
    span: Option<(i64, i64)>,
    /// Since the last drawing that counted, the job has printed something else, or lines were skipped.
    pub is_interrupted: bool,
    has_gap: bool,
    at_least: bool,
}

impl Bar {
    pub fn new(draw: &Draw, writing: Writing) -> Self {
        let pass = Pass { epoch: draw.epoch, began: writing.job_start, ..Pass::default() };
        Self {
            name: draw.name,
            is_plain: draw.is_plain,
            total: draw.total,
            pass,
            ..Self::default()
        }
    }

    pub fn follows(&self, draw: &Draw) -> bool {
        draw.is_of_iterations && (self.name, self.total) == (draw.name, draw.total)
    }

    pub fn skip_lines(&mut self) {
        (self.has_gap, self.at_least) = (true, true);
    }

    pub fn add(&mut self, draw: &Draw, writing: Writing) -> Option<Advance> {
        let now = Mark { count: draw.count, secs: draw.secs };
        let is_next_epoch = draw.epoch > self.pass.epoch
            && (self.has_gap
                || now.count < self.pass.last.count
                || now.secs < self.pass.last.secs
                || self.is_complete());
        if now.count == 0 {
            return None;
        } else if is_next_epoch {
            self.begin_pass(draw);
            self.earlier = None;
        } else if now.count > self.pass.last.count && draw.epoch >= self.pass.epoch {
            if self.is_late_copy(now) {
                return None;
            }
        } else if self.starts_anew(draw, writing) {
            self.begin_pass(draw);
        } else {
            return None;
        }
        // The job had no time for another pass, so this is the last one as another rank drew it.
        let outruns =
            |pass: &Pass, secs| pass.began.saturating_add_unsigned(secs) > writing.by + SLACK_SECS;
        let is_copy = |earlier: &mut Pass| {
            outruns(&self.pass, now.secs) && !outruns(earlier, earlier.last.secs)
        };
        if let Some(earlier) = self.earlier.take_if(is_copy) {
            self.pass = earlier;
            return None;
        }
        let advance = self.pass.date(now, writing);
        self.pass.advance(now, &mut self.times);
        // A finished bar ends its line, so srun has not held that drawing back.
        let written = if Some(now.count) == self.total { writing.after } else { 0 };
        self.pass.drawn = self.pass.began.saturating_add_unsigned(now.secs).max(written);
        self.pass.epoch = draw.epoch;
        self.span = Some((self.span.map_or(writing.by, |(first, _)| first), writing.by));
        (self.is_interrupted, self.has_gap) = (false, false);
        Some(advance)
    }

    /// A bar that clears itself doesn't draw its last count.
    fn is_complete(&self) -> bool {
        let reach = self.pass.last.count.saturating_add(self.pass.longest_step);
        self.total.is_some_and(|total| reach >= total)
    }

    /// Whether a slower rank is still drawing the end of the pass before.
    fn is_late_copy(&self, now: Mark) -> bool {
        let step = now.count - self.pass.last.count;
        let is_leap = |earlier: Pass| step > 3 * earlier.longest_step.max(self.pass.longest_step);
        !self.has_gap && self.earlier.is_some_and(is_leap)
    }

    /// Judges a count that has not risen, where no epoch's number tells.
    fn starts_anew(&mut self, draw: &Draw, writing: Writing) -> bool {
        let last = self.pass.last;
        let is_single_drawing =
            self.pass.draws == 1 && self.is_interrupted && draw.secs <= 2 * last.secs;
        let has_fallen = draw.count <= last.count / 2
            || (draw.count < last.count && self.has_gap)
            || is_single_drawing;
        let may_have_ended =
            self.is_complete() || self.has_gap || (self.total.is_none() && draw.secs < last.secs);
        if !has_fallen
            || (draw.epoch.is_some() && draw.epoch == self.pass.epoch && !self.is_interrupted)
        {
            return false;
        }
        let has_time =
            self.pass.drawn.saturating_add_unsigned(draw.secs) <= writing.by + SLACK_SECS;
        let is_new = may_have_ended
            && (self.is_interrupted || self.has_gap || (has_time && writing.nodes == 1));
        // It may be a pass of its own after all, if there was time for it.
        self.at_least |= !is_new
            && has_time
            && (may_have_ended || self.is_interrupted)
            && self.pass.drawn.saturating_add_unsigned(last.secs) <= writing.by;
        is_new
    }

    fn begin_pass(&mut self, draw: &Draw) {
        let (mut old, total) = (self.pass, self.total.unwrap_or(0));
        old.close_window(&mut self.times);
        let epochs =
            draw.epoch.zip(old.epoch).map_or(1, |(new, old)| new.saturating_sub(old).max(1));
        let undrawn = match self.has_gap {
            true => total.saturating_mul(epochs).saturating_sub(old.last.count),
            false if self.is_complete() => total.saturating_sub(old.last.count),
            false => 0,
        };
        let before = Mark {
            count: old.iterations().saturating_add(undrawn),
            secs: old.before.secs.saturating_add(old.last.secs),
        };
        self.pass = Pass {
            epoch: draw.epoch,
            before,
            began: old.drawn,
            drawn: old.drawn,
            ..Pass::default()
        };
        self.earlier = Some(old);
    }

    /// The seconds of the job that the bar covers.
    pub fn covered_secs(&self) -> u64 {
        self.pass.before.secs.saturating_add(self.pass.last.secs)
    }

    /// Whether it ran once, to its end.
    pub fn ran_once(&self) -> bool {
        self.pass.before.count == 0 && self.is_complete()
    }

    /// Whether it ran once and so briefly that it only set things up, in a job of that length.
    pub fn only_sets_up(&self, job_secs: u64) -> bool {
        let least_secs = match (job_secs >= LONG_JOB_SECS, self.is_plain) {
            (true, _) => job_secs / SET_UP_SHARE,
            (false, true) => 0,
            (false, false) => LEAST_SECS,
        };
        self.ran_once() && self.covered_secs() < least_secs
    }

    pub fn progress(&self) -> Option<Progress> {
        let ((first, last), mut pass, mut times) = (self.span?, self.pass, self.times.clone());
        pass.close_window(&mut times);
        Some(Progress {
            source: "tqdm".to_owned(),
            iterations: Some(pass.iterations()),
            at_least: self.at_least,
            last_iteration: Some(pass.last.count),
            planned_iterations: self.total,
            iteration_us: times.summary(),
            averaged: times.averaged,
            first: Some(first),
            last: Some(last),
            ..Progress::default()
        })
    }
}

impl Pass {
    fn iterations(&self) -> u64 {
        self.before.count.saturating_add(self.last.count - self.resumed_at)
    }

    /// A drawing is read only once the next has begun, which a hang puts off. So the bar's own
    /// clock dates it.
    fn date(&mut self, now: Mark, writing: Writing) -> Advance {
        let began_by = writing.by.saturating_sub_unsigned(now.secs);
        let began_by = *self.began_by.insert(self.began_by.map_or(began_by, |by| by.min(began_by)));
        let done = self.last.count.saturating_sub(self.resumed_at);
        let step = now.count.saturating_sub(self.last.count);
        let usual_secs = match done {
            0 => now.secs as f64,
            _ => self.last.secs as f64 / done as f64 * step as f64,
        };
        let written = Written::At(began_by.saturating_add_unsigned(now.secs));
        Advance { written, usual_secs: Some(usual_secs) }
    }

    fn advance(&mut self, now: Mark, times: &mut Times) {
        let step = now.count - self.last.count;
        // The clock shows whether the bar took the time that its first count needs.
        let (secs, pace) = (
            now.secs.saturating_sub(self.last.secs),
            self.last.secs as f64 / self.last.count as f64,
        );
        let has_earned_it = secs >= LEAST_SECS && pace >= 0.8 * secs as f64 / step as f64;
        let is_leap = self.last.count > step.saturating_mul(RESUMED_STEPS) && !has_earned_it;
        if self.draws == 1 && self.before.count == 0 && is_leap {
            (self.resumed_at, self.from, self.tick) =
                (self.last.count - step, self.last, self.last);
            self.longest_step = 0;
        }
        // A long wait for one drawing is timed apart. The first waits until it is known to be real.
        let is_long = |from: Mark, to: Mark| to.secs >= from.secs + LEAST_SECS;
        if self.draws == 1 && is_long(self.from, self.last) {
            self.close_window(times);
        }
        let is_apart = self.draws > 0 && is_long(self.last, now);
        if is_apart {
            self.close_window(times);
            self.from = self.last;
        }
        if now.secs > self.last.secs {
            self.tick = now;
        }
        (self.last, self.longest_step) = (now, self.longest_step.max(step));
        (self.draws, self.draws_since) = (self.draws + 1, self.draws_since + 1);
        if is_apart || (self.draws > 1 && self.tick.secs >= self.from.secs + WINDOW_SECS) {
            self.close_window(times);
        }
    }

    fn close_window(&mut self, times: &mut Times) {
        let count = self.tick.count.saturating_sub(self.from.count);
        let secs = self.tick.secs.saturating_sub(self.from.secs);
        if count > 0 && secs > 0 && (secs >= LEAST_SECS || self.draws_since >= LEAST_SECS * secs) {
            times.add(secs as f64 / count as f64, count);
        }
        (self.from, self.draws_since) = (self.tick, 0);
    }
}
