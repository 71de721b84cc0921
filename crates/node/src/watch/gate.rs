//! Holds a job's first steps on this node while the driver is opened.
//!
//! A site's prolog may reset a GPU, which fails while the driver is open. So where such prologs run
//! after gpuacct's, the driver is opened only once they are over.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gpuacct_os::{log, paths};

use crate::sampler::SamplerLink;
use crate::state::State;

/// This is less than the plugin waits.
const LONGEST_HOLD: Duration = Duration::from_secs(8);

pub struct Gate {
    /// The plugin holds steps while this file is there.
    mark: PathBuf,
    /// It lets each of these go on when its connection is closed.
    steps: Vec<UnixStream>,
    limit: Duration,
    opens_by: Option<Instant>,
}

impl Gate {
    pub fn close(state: &State, limit: Duration) -> Option<Self> {
        let mark = paths::hold_steps(state.job.id());
        log::or_log(state.job.id(), "have its steps held", fs::write(&mark, ""))?;
        Some(Self { mark, steps: Vec::new(), limit: limit.min(LONGEST_HOLD), opens_by: None })
    }

    pub fn hold(&mut self, step: UnixStream) {
        self.steps.push(step);
    }

    /// Starts the sampler once the prologs are over. Returns true when the steps may go on.
    pub fn attend(&mut self, state: &State, sampler: &mut SamplerLink) -> bool {
        if state.prologs_ended.is_some() && self.opens_by.is_none() {
            self.opens_by = Some(Instant::now() + self.limit);
            self.start(state, sampler);
        }
        let is_open = self.opens_by.is_some_and(|by| !sampler.job_waits() || by <= Instant::now());
        if is_open {
            let _ = fs::remove_file(&self.mark);
        }
        is_open
    }

    /// The plugin takes the file away if it has given up waiting, and then a step has had a head start.
    pub fn start(&self, state: &State, sampler: &mut SamplerLink) {
        sampler.start(state, self.mark.exists().then_some(self.limit));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.opens_by
    }
}
