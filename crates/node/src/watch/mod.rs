//! The watcher: one process for each job on each node, from prolog to delivery. It runs as root.
//!
//! It never calls the driver itself. A sampler does, so that no hang or crash there keeps the
//! watcher from finishing, sending or collecting.

mod description;
mod exporting;
mod host;
mod imex_watch;
mod network;
pub mod sampler;
mod sampler_link;
mod script_watch;
mod so_far;
mod state;
mod stuck;

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use gpuacct_config::RecordFormat;
use gpuacct_gpu::Now;
use gpuacct_record::{MAX_JS1_NODES, Tally};
use gpuacct_slurm::cgroup;
use gpuacct_slurm::child::poll_until;
use nix::poll::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

use self::description::Inquiry;
use self::exporting::Exporter;
use self::host::HostWatch;
use self::imex_watch::ImexWatch;
use self::sampler_link::SamplerLink;
use self::script_watch::ScriptWatch;
use self::state::State;
use crate::collect::{self, Ending};
use crate::inbox::Inbox;
use crate::job::{Gpus, LocalJob};
use crate::live::Window;
use crate::message::{Message, Progress};
use crate::report::Stdout;
use crate::site::Site;
use crate::spool::{Entry, Pending, Spool};
use crate::{Error, claims, export, files, log, sys};

/// Of the epilog's deadline, what is kept for killing a hung sampler and saying so.
const CLOSING_RESERVE: Duration = Duration::from_millis(700);

/// The placeholder's trip to the disk isn't added to a prolog that is quicker than this.
const PLACEHOLDER_AFTER: Duration = Duration::from_secs(1);

/// What a hook gives a new watcher.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub job: LocalJob,
    /// The epilog found no watcher. This one takes up the checkpoint, and finishes at once.
    pub finishing: bool,
}

/// Whether the state in the job's folder is another attempt's, whose epilog never came.
pub fn is_left_over(job: &LocalJob) -> bool {
    let attempt = |job: &LocalJob| (job.env.start, job.env.restarts, job.env.sluid.clone());
    State::read(job).is_ok_and(|state| attempt(&state.job) != attempt(job))
}

/// The hook that waits for this watcher. It goes on when this is dropped.
pub struct Hook(Option<File>);

impl Hook {
    /// Takes standard output, which is a pipe to the hook that started this process.
    fn that_launched_us() -> std::io::Result<Self> {
        let pipe = std::io::stdout().as_fd().try_clone_to_owned()?;
        nix::unistd::dup2_stdout(File::create("/dev/null")?)?;
        Ok(Self(Some(pipe.into())))
    }

    fn tell(&mut self, progress: Progress) {
        let _ = self.0.as_mut().map(|hook| hook.write_all(&[progress as u8]));
    }

    pub fn release(&mut self) {
        self.0 = None;
    }
}

struct Watcher {
    site: Site,
    state: State,
    inbox: Inbox,
    hook: Hook,
    sampler: SamplerLink,
    host: HostWatch,
    inquiry: Inquiry,
    imex: ImexWatch,
    window: Window,
    placeholder: Option<Entry>,
    script: ScriptWatch,
    stdout: Option<OwnedFd>,
    /// The plugin's connection, until the descriptor of stdout has come through it.
    stdout_sender: Option<UnixStream>,
}

pub fn run(Launch { job, finishing }: Launch) -> Result<(), Error> {
    let hook = Hook::that_launched_us()?;
    cgroup::leave_job();
    let site = Site::load();
    let inbox = Inbox::open(job.id(), files::socket(job.id()));
    if !inbox.is_listening() && !finishing {
        // No epilog could ever reach this watcher.
        return Ok(());
    }
    let state = match finishing {
        true => State::recover(job),
        false => State::begin(job),
    };
    let mut watcher = Watcher {
        sampler: SamplerLink::start(&state, &site.config, finishing),
        host: HostWatch::new(&state.job),
        inquiry: Inquiry::default(),
        imex: ImexWatch::default(),
        window: Window::closed(state.job.id(), state.job.env.uid),
        placeholder: None,
        script: ScriptWatch::default(),
        site,
        state,
        inbox,
        hook,
        stdout: None,
        stdout_sender: None,
    };
    let ended = match finishing {
        true => watcher.state.clock.now(),
        false => watcher.watch(),
    };
    collect::finish(watcher.close(ended));
    export::settle();
    Ok(())
}

impl Watcher {
    /// Returns when the job has ended, and at what time.
    fn watch(&mut self) -> Now {
        self.host.sample_network(&mut self.state.host);
        self.state.save();
        self.inquiry.begin(&self.state.job);
        self.window.open();
        ImexWatch::start_service(&self.site.config, &mut self.state);
        let mut exporter = Exporter::new(&self.site.config);
        let (mut prolog_waits, mut is_spooled) = (true, false);
        loop {
            self.sampler.attend(&self.state);
            if prolog_waits && !self.sampler.prolog_waits() {
                prolog_waits = false;
                self.hook.tell(Progress::Watching);
                self.hook.release();
            }
            if !is_spooled && (!prolog_waits || self.state.age() > Some(PLACEHOLDER_AFTER)) {
                (self.placeholder, is_spooled) = (self.spool_placeholder(), true);
            }
            if self.read_messages() {
                return self.state.clock.now();
            }
            let is_export_due = exporter.is_due(self.sampler.checkpoints());
            if self.host.is_due() || is_export_due {
                self.sample_host(false);
                if self.inquiry.job_ended_unseen(&self.state, &self.host, &self.site.config) {
                    log::job(self.state.job.id(), "the job has ended, and no epilog ran");
                    return self.host.last_step_seen().unwrap_or(self.state.clock.now());
                }
            }
            if is_export_due {
                self.export(&mut exporter);
            }
            self.answer_callers();
            self.sleep(exporter.deadline());
        }
    }

    fn sleep(&self, export_due: Option<Instant>) {
        // Asked before its descriptor, so that a rest that ends in between is not slept through.
        let deadlines = [self.window.deadline(), self.sampler.deadline(), export_due];
        let plugin = self.stdout_sender.as_ref();
        let plugin = plugin.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN));
        let fds = [self.inbox.poll_fd(), self.sampler.poll_fd(), self.window.poll_fd(), plugin];
        let mut fds: Vec<_> = fds.into_iter().flatten().collect();
        let deadline = deadlines.into_iter().flatten().fold(self.host.deadline(), Ord::min);
        let _ = poll_until(&mut fds, deadline);
    }

    /// A crash of the node takes /run with it. This record, which says that no node reported, stays.
    fn spool_placeholder(&self) -> Option<Entry> {
        let State { job, gpus, began, .. } = &self.state;
        let config = &self.site.config;
        if job.position != 0 || config.trial || (config.gpu_jobs_only && *gpus == Gpus::None) {
            return None;
        }
        let began = began.as_ref()?.secs();
        let pending = Pending::new(job, job.attempt(Some(began), began), &Tally::default());
        Spool::of_node(config).put(&pending).ok()
    }

    /// True when the epilog has come.
    fn read_messages(&mut self) -> bool {
        let mut finish = false;
        for (message, connection) in self.inbox.take() {
            match message {
                Message::Finish => {
                    self.hook = Hook(Some(OwnedFd::from(connection).into()));
                    finish = true;
                }
                Message::StepEnded => self.sample_host(true),
                Message::Stdout => self.stdout_sender = Some(connection),
                Message::Part(part) => {
                    self.state.parts.push(*part);
                    self.state.save();
                }
                Message::ExpectReport => self.state.is_batch_host = true,
                Message::Report(_) => {}
            }
        }
        self.receive_stdout();
        finish
    }

    /// The sender is the user by now, so nothing but one descriptor is taken from it.
    fn receive_stdout(&mut self) {
        let Some(sender) = self.stdout_sender.take() else { return };
        match sys::receive_descriptor(sender.as_fd()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.stdout_sender = Some(sender)
            }
            Ok(Some(descriptor)) => {
                self.state.stdout_path = Stdout::path_of(&descriptor);
                self.state.is_batch_host = true;
                self.state.save();
                self.stdout = Some(descriptor);
            }
            Ok(None) | Err(_) => {}
        }
    }

    fn sample_host(&mut self, step_ended: bool) {
        let state = &mut self.state;
        self.host.sample(&mut state.host, &state.job, state.clock.now(), step_ended);
        state.description = state.description.take().or_else(|| self.inquiry.answer_if_in());
        if self.host.has_step() {
            self.imex.on_step(&self.site.config, state);
            self.script.on_step(&self.site.config, state);
        }
        self.state.save();
    }

    /// Takes the last reading and leaves the GPUs free.
    fn close(mut self, ended: Now) -> Ending {
        let limit = self.site.config.deadlines.epilog.saturating_sub(CLOSING_RESERVE);
        let (config, deadline) = (&self.site.config, Instant::now() + limit);
        self.window.close();
        let finish = |state: &State| self.sampler.finish(state, deadline);
        let mut usage = ImexWatch::stop_service(config, &mut self.state, limit, finish);
        self.imex.add_faults(&self.state, &mut usage);
        self.host.sample_network(&mut self.state.host);
        self.state.complete(&mut usage, ended);
        claims::release_all(self.state.job.id());
        self.state.remove();
        self.hook.tell(Progress::Closed);
        exporting::finish(config, &mut self.state, &usage);
        let mut tally = self.state.tally(usage);
        if config.record_format == RecordFormat::Js1 && self.state.job.node_count <= MAX_JS1_NODES {
            tally.add_js1();
        }
        let state = self.state;
        Ending {
            tally,
            prolog: state.began.map(Now::secs),
            epilog: ended.secs(),
            may_report: state.began.is_some() || state.checkpoint_lost,
            description: state.description.or_else(|| self.inquiry.answer()),
            stdout: Stdout::new(self.stdout, state.stdout_path),
            is_batch_host: state.is_batch_host,
            parts: state.parts,
            entry: self.placeholder,
            job: state.job,
            inbox: self.inbox,
            hook: self.hook,
        }
    }
}
