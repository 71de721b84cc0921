//! Notices that a job hangs, with or without a policy, and looks once at where its processes are.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use gpuacct_config::{Config, Site};
use gpuacct_os::clock::Clock;
use gpuacct_os::log;
use gpuacct_protocol::idle::{Answer, Pulse, Sighting};
use gpuacct_protocol::running::Marks;
use gpuacct_scan::comment;
use gpuacct_slurm::LocalJob;
use serde_json::json;

use super::events;
use super::messenger::Messenger;
use super::view::View;
use crate::Error;

/// The warning and the report share one look at each hang.
#[derive(Clone, Default)]
pub struct LastLook(Arc<Mutex<Option<Sighting>>>);

impl LastLook {
    /// Says where the processes are in the hang that has lasted for `hung_ms`. It gives nothing if
    /// the site or the user doesn't want that.
    pub(super) fn lines(
        &self,
        messenger: &mut Messenger,
        view: &View,
        config: &Config,
        (now_ms, hung_ms): (i64, u64),
    ) -> Vec<String> {
        if !config.stacks || !view.parts.iter().all(|part| comment::may_read_stacks(&part.comment))
        {
            return Vec::new();
        }
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|last| last.time < now_ms.saturating_sub_unsigned(hung_ms) / 1000);
        let look = || {
            let id = messenger.job.id();
            let seen = log::or_log(id, "look at its processes", messenger.look(&view.parts));
            let sighting =
                Sighting { time: now_ms / 1000, lines: seen.unwrap_or_default().lines(true) };
            log::or_log(
                id,
                "reach the batch host",
                messenger.keep_sighting(view.own(), sighting.clone()),
            );
            sighting
        };
        last.get_or_insert_with(look).lines.clone()
    }
}

pub struct HangWatch {
    messenger: Messenger,
    clock: Clock,
    marks: Marks,
    last_look: LastLook,
    usual_pause: Duration,
    suspended_secs: u64,
    /// When the job was last found suspended. Its kernels went on spinning meanwhile.
    suspended_ms: Option<i64>,
    /// When the site's program was last told of a hang.
    told_ms: Option<i64>,
}

impl HangWatch {
    pub fn new(
        job: LocalJob,
        clock: Clock,
        marks: Marks,
        answers: Receiver<Answer>,
        last_look: LastLook,
        hung_after: Duration,
    ) -> Self {
        let (messenger, (suspended_secs, suspended_ms, told_ms)) =
            (Messenger::new(job, answers), Default::default());
        Self {
            messenger,
            clock,
            marks,
            last_look,
            usual_pause: hung_after,
            suspended_secs,
            suspended_ms,
            told_ms,
        }
    }

    /// Returns the time until the next round, or `None` if no more are needed.
    pub fn make_round(&mut self) -> Option<Duration> {
        self.try_round().unwrap_or_else(|error| {
            let id = self.messenger.job.id();
            log::once("hang", format_args!("job {id}: can't tell whether it hangs: {error}"));
            Some(self.usual_pause)
        })
    }

    fn try_round(&mut self) -> Result<Option<Duration>, Error> {
        let site = Site::load();
        if !site.may_write() {
            return Ok(Some(self.usual_pause));
        }
        let Some(view) = View::ask(&self.messenger.job, self.marks)? else { return Ok(None) };
        if view.shows_suspension(&mut self.suspended_secs) {
            self.suspended_ms = Some(self.clock.now().ms());
            return Ok(Some(self.usual_pause));
        }
        let pulse = self.messenger.pulse(&view.parts, u64::MAX)?;
        let now_ms = self.clock.now().ms();
        let resumed_ms = self.suspended_ms.map_or(u64::MAX, |then| now_ms.abs_diff(then));
        let hung_ms = silent_ms(&pulse).min(resumed_ms);
        let left = self.usual_pause.saturating_sub(Duration::from_millis(hung_ms));
        if !left.is_zero() {
            return Ok(Some(left));
        } else if pulse.has_traffic {
            return Ok(Some(self.usual_pause / 2));
        }
        self.last_look.lines(&mut self.messenger, &view, &site.config, (now_ms, hung_ms));
        if self.told_ms < Some(now_ms.saturating_sub_unsigned(hung_ms)) {
            self.told_ms = Some(now_ms);
            let figures = json!({"hung_secs": hung_ms / 1000});
            events::send("job_hung", figures, &self.messenger.job, &view, &site.config);
        }
        Ok(Some(self.usual_pause))
    }
}

/// Says for how long the GPUs have only waited, while the output showed no progress.
fn silent_ms(pulse: &Pulse) -> u64 {
    let waiting = pulse.stall.filter(|stall| stall.is_waiting() && pulse.gpus > 0);
    waiting.map_or(0, |stall| stall.stopped_ms.min(pulse.progress_ms.unwrap_or(u64::MAX)))
}
