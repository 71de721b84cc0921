//! Gives the job's figures so far to its owner and to root, for `show --live` and for the relay.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use gpuacct_gpu::Meter;
use gpuacct_os::{files, log};
use gpuacct_protocol::live::{self, SoFar};
use gpuacct_protocol::running::{self, Figures, Vitals};
use gpuacct_scan::comment;
use gpuacct_slurm::HookEnv;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::watch::host::Ticket;
use crate::watch::observer::{Observer, WatchContext};

/// The socket is left alone for this long after each round of answers.
const REST: Duration = Duration::from_secs(1);
const MAX_ANSWERS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct LiveSocket {
    listener: Option<UnixListener>,
    rests_until: Option<Instant>,
    /// These callers are answered once the host has been sampled for them.
    waiting: Option<(Vec<UnixStream>, Ticket)>,
}

impl Observer for LiveSocket {
    fn on_start(&mut self, context: &mut WatchContext) {
        let env = &context.state.job.env;
        self.listener = log::or_log(env.job, "listen for `show --live`", listen(env));
    }

    fn attend(&mut self, context: &mut WatchContext) {
        if let Some((callers, _)) =
            self.waiting.take_if(|(_, ticket)| context.host.has_served(*ticket))
        {
            answer(callers, context);
        }
        self.rests_until.take_if(|until| *until <= Instant::now());
        let incoming = self.open_listener().into_iter().flat_map(UnixListener::incoming);
        let mut callers: Vec<_> =
            incoming.map_while(Result::ok).take(MAX_ANSWERS_AT_ONCE).collect();
        if callers.is_empty() {
            return;
        }
        self.rests_until = Some(Instant::now() + REST);
        let owner = context.state.job.env.uid;
        callers.retain(|caller| {
            getsockopt(caller, PeerCredentials).is_ok_and(|peer| [0, owner].contains(&peer.uid()))
        });
        if !callers.is_empty() {
            self.waiting = Some((callers, context.host.ask_for_sample()));
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.waiting.as_ref().map(|(_, ticket)| ticket.expires).or(self.rests_until)
    }

    fn poll_fd(&self) -> Option<PollFd<'_>> {
        Some(PollFd::new(self.open_listener()?.as_fd(), PollFlags::POLLIN))
    }

    /// This also removes the socket of a watcher that died.
    fn on_end(&mut self, context: &mut WatchContext, _: Instant) {
        if let Some((callers, _)) = self.waiting.take() {
            answer(callers, context);
        }
        self.listener = None;
        let _ = fs::remove_file(live::socket(context.state.job.id()));
    }
}

impl LiveSocket {
    fn open_listener(&self) -> Option<&UnixListener> {
        self.listener.as_ref().filter(|_| self.rests_until.is_none() && self.waiting.is_none())
    }
}

fn listen(env: &HookEnv) -> io::Result<UnixListener> {
    let path = live::socket(env.job);
    files::make_public_folder(live::FOLDER.as_ref())?;
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
    chown(&path, Some(env.uid), None)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Never waits for a caller who doesn't read.
fn answer(callers: Vec<UnixStream>, context: &WatchContext) {
    let (env, meter) = (&context.state.job.env, context.sampler.meter());
    let usage = context.usage_so_far(meter.as_ref());
    let vitals = Vitals {
        uid: env.uid,
        marks: context.state.marks(),
        age_ms: meter.as_ref().map_or(0, |meter| context.age_of(meter).as_millis() as u64),
        stall: meter.as_ref().and_then(Meter::open_stall),
        gpus: meter.as_ref().map(Meter::gpus_now).unwrap_or_default(),
        labels: comment::labels(&env.comment),
    };
    let so_far = SoFar {
        job: context.job(),
        node: env.node.clone(),
        node_list: env.node_list.clone(),
        tally: context.state.tally(usage),
    };
    let json = running::answer(&Figures { so_far, vitals });
    for mut caller in callers {
        let _ = caller.set_nonblocking(true).and_then(|()| caller.write_all(&json));
    }
}
