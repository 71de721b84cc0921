//! The trait for all that a watcher does on the side.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use gpuacct_config::Config;
use gpuacct_gpu::Meter;
use gpuacct_os::background::Waker;
use gpuacct_os::clock::Now;
use gpuacct_protocol::idle::Note;
use gpuacct_record::{Job, NodeUsage};
use nix::poll::PollFd;

use super::host::HostWatch;
use crate::sampler::SamplerLink;
use crate::state::State;

/// The methods are called in the order in which they stand here.
///
/// Only the last two may wait. Until then, whatever could block goes to a background task, which wakes the
/// watcher when it is done.
pub trait Observer {
    /// The prolog is waiting. A watcher that only replaces a dead one at the epilog skips this
    /// and all else before [`Self::on_end`].
    fn on_start(&mut self, _: &mut WatchContext) {}

    /// The watcher has woken up, for whatever reason.
    fn attend(&mut self, context: &mut WatchContext);

    /// A node of the job, which may be this one, has sent a note about its idle GPUs.
    fn on_note(&mut self, _: &Note, _: &mut WatchContext) {}

    /// Whether the job must not start yet.
    fn holds_prolog(&self) -> bool {
        false
    }

    /// When the job ended, if this observer has found that out and no epilog will come.
    fn saw_end(&self) -> Option<Now> {
        None
    }

    /// When the watcher must wake up at the latest.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// What the watcher must wake up for.
    fn poll_fd(&self) -> Option<PollFd<'_>> {
        None
    }

    /// The job has ended, and the last reading is about to be taken.
    fn on_end(&mut self, _: &mut WatchContext, _deadline: Instant) {}

    /// The last reading is taken. The epilog still holds the node, until the deadline at most.
    fn before_release(&mut self, _: &mut WatchContext, _: &mut NodeUsage, _deadline: Instant) {}

    /// The job's folder is gone, and the node's figures are about to be merged.
    fn before_merge(&mut self, _: &mut WatchContext, _: &NodeUsage) {}
}

/// What an observer may look at and change.
pub struct WatchContext<'a> {
    pub config: &'a Config,
    pub state: &'a mut State,
    pub sampler: &'a SamplerLink,
    pub host: &'a mut HostWatch,
    pub waker: &'a Waker,
    /// The batch script's output, if the plugin has passed it.
    pub stdout: &'a Option<OwnedFd>,
}

impl WatchContext<'_> {
    /// Gives as much of the job's description as this node has.
    pub fn job(&self) -> Job {
        let State { job, description, .. } = &*self.state;
        description.as_ref().map_or_else(|| job.env.to_job(), |known| known.job.clone())
    }

    /// Says how old the meter's last reading is.
    pub fn age_of(&self, meter: &Meter) -> Duration {
        self.state.age().unwrap_or_default().saturating_sub(meter.age())
    }

    /// The running job's usage on this node. `meter` is the sampler's last checkpoint.
    pub fn usage_so_far(&self, meter: Option<&Meter>) -> NodeUsage {
        let mut usage = self.sampler.so_far(meter, self.state);
        self.state.complete(&mut usage, self.state.clock.now());
        usage
    }
}
