//! Decides when the host is sampled, and has an errand do it.
//!
//! Slurm removes the job's cgroup before the epilog. So it is sampled while the job runs, and once
//! more each time that the plugin tells of a step's end.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use gpuacct_gpu::Now;
use gpuacct_host::{Census, Probe, Sources};
use gpuacct_os::errand::{Bell, Errand};

use crate::state::State;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// This is longer than the sampler's silence, so a GPU job's watcher never wakes for this alone.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// Whoever asks for a fresh sample makes do with an older one after this long.
const SAMPLE_LIMIT: Duration = Duration::from_secs(1);

pub struct HostWatch {
    born: Instant,
    /// The errand has the probe while a sample is being taken.
    probe: Option<Probe>,
    errand: Option<Errand<Sample>>,
    started_at: Instant,
    started: u64,
    next: Option<Request>,
    has_step: bool,
    last_step_seen: Option<Now>,
    census: Option<Census>,
}

/// What is wanted of one sample.
#[derive(Default)]
struct Request {
    /// The job has not started yet or has ended, so there is no cgroup to look for.
    node_only: bool,
    census: bool,
    /// The plugin holds up each of these steps' ends until its connection is closed.
    ending_steps: Vec<UnixStream>,
}

struct Sample {
    probe: Probe,
    sources: Sources,
    census: Option<Census>,
    taken: Now,
}

/// A claim on the next sample.
#[derive(Clone, Copy)]
pub struct Ticket {
    sample: u64,
    pub expires: Instant,
}

impl HostWatch {
    /// The first sample is the baseline of the node's counters.
    pub fn new() -> Self {
        Self {
            born: Instant::now(),
            probe: None,
            errand: None,
            started_at: Instant::now(),
            started: 0,
            next: Some(Request { node_only: true, ..Request::default() }),
            has_step: false,
            last_step_seen: None,
            census: None,
        }
    }

    pub fn has_baseline(&self) -> bool {
        self.finished() > 0
    }

    pub fn has_step(&self) -> bool {
        self.has_step
    }

    pub fn last_step_seen(&self) -> Option<Now> {
        self.last_step_seen
    }

    pub fn on_step_end(&mut self, plugin: UnixStream) {
        let request = self.next.get_or_insert_default();
        request.node_only = false;
        request.ending_steps.push(plugin);
    }

    pub fn ask_for_sample(&mut self) -> Ticket {
        self.next.get_or_insert_default();
        Ticket { sample: self.started + 1, expires: Instant::now() + SAMPLE_LIMIT }
    }

    /// Asks for a sample that also counts what is in the cgroup now.
    pub fn ask_for_census(&mut self) -> Ticket {
        self.next.get_or_insert_default().census = true;
        self.ask_for_sample()
    }

    pub fn has_served(&self, ticket: Ticket) -> bool {
        self.finished() >= ticket.sample || Instant::now() >= ticket.expires
    }

    pub fn take_census(&mut self) -> Option<Census> {
        self.census.take()
    }

    /// There is none while a sample is being taken, because its errand rings the bell.
    pub fn deadline(&self) -> Option<Instant> {
        self.errand.is_none().then(|| self.started_at + self.pause())
    }

    /// Puts a finished sample into the state, and saves that.
    pub fn collect(&mut self, state: &mut State) {
        if let Some(sample) = Errand::take_result(&mut self.errand) {
            self.keep(sample, state);
            state.save();
        }
    }

    /// Starts a sample if one is wanted. One that is half due is taken early, to save a wake-up.
    pub fn start_if_due(&mut self, state: &State, bell: &Bell) {
        let is_due = self.next.is_some() || self.started_at.elapsed() >= self.pause() / 2;
        if is_due && self.errand.is_none() {
            let request = self.next.take().unwrap_or_default();
            self.start(request, state, bell);
        }
    }

    /// Takes the last sample. A source that hangs is left behind, with the figures that it has given.
    pub fn finish(&mut self, state: &mut State, bell: &Bell, limit: Duration) {
        let deadline = Instant::now() + limit;
        if self.wait(state, deadline) {
            self.start(Request { node_only: true, ..Request::default() }, state, bell);
            self.wait(state, deadline);
        }
        self.next = None;
    }

    /// Returns false if a sample was under way and is still not in.
    fn wait(&mut self, state: &mut State, deadline: Instant) -> bool {
        let Some(errand) = self.errand.take() else { return true };
        errand.wait_until(deadline).map(|sample| self.keep(sample, state)).is_some()
    }

    fn start(&mut self, request: Request, state: &State, bell: &Bell) {
        (self.started_at, self.started) = (Instant::now(), self.started + 1);
        let mut probe = self.probe.take().unwrap_or_else(|| Probe::new(&state.job.env));
        let (mut sources, taken) = (state.host.clone(), state.clock.now());
        self.errand = Some(bell.send(move || {
            let Request { node_only, census, ending_steps } = request;
            if node_only {
                probe.sample_node(&mut sources, taken.secs());
            } else {
                probe.sample(&mut sources, taken.secs(), !ending_steps.is_empty());
            }
            drop(ending_steps);
            let census = census.then(|| probe.census()).flatten();
            Sample { probe, sources, census, taken }
        }));
    }

    fn keep(&mut self, Sample { probe, sources, census, taken }: Sample, state: &mut State) {
        self.has_step = probe.has_step();
        if self.has_step {
            self.last_step_seen = Some(taken);
        }
        (self.probe, self.census, state.host) = (Some(probe), census, sources);
        state.pace.add(taken.ms(), &state.host.host(state.job.env.cpus_at(state.job.position)));
    }

    fn finished(&self) -> u64 {
        self.started - u64::from(self.errand.is_some())
    }

    /// The last sample is never older than a twentieth of a long job.
    fn pause(&self) -> Duration {
        (self.born.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}
