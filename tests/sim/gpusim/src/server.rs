//! The node's driver. One thread serves all clients, so events have one order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use crate::amd::Sysfs;
use crate::model::{Gpu, Time};
use crate::protocol::{Control, Reply, Request, SOCKET, Status};
use crate::spec::GpuSpec;

pub(crate) struct Board {
    pub gpu: Gpu,
    pub lost: bool,
    pub clock_pct: u64,
    /// What was added to NVML's field values.
    pub counts: BTreeMap<u64, u64>,
    /// The energy counter's offset, so that it has a past and can be set back.
    pub energy_offset_mj: i64,
}

/// These are NVML's errors.
const IN_USE: u32 = 19;
const DRIVER_NOT_LOADED: u32 = 9;
/// AMD's files are written anew this often.
const REFRESH_MS: u8 = 100;

#[derive(Default)]
pub(crate) struct Peer {
    pub pid: u32,
    pub uid: u32,
    pub is_monitor: bool,
    /// NVML opens a GPU when it is first asked about, and keeps it open until it shuts down.
    pub holds: BTreeSet<usize>,
    pub listens_to: BTreeSet<usize>,
    pub xids: VecDeque<(usize, u64, Option<u32>)>,
    attached: Option<usize>,
}

pub(crate) struct Server {
    pub boards: Vec<Board>,
    pub peers: BTreeMap<u64, Peer>,
    pub status: Status,
    pub faults: BTreeMap<String, Control>,
    loaded: Instant,
    sysfs: Option<Sysfs>,
}

pub fn serve(specs: Vec<GpuSpec>) -> Result<()> {
    let mut server = Server::new(specs);
    server.refresh();
    let draft = format!("{SOCKET}.new");
    let listener = UnixListener::bind(&draft)?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o666))?;
    fs::rename(draft, SOCKET)?;
    let timeout = PollTimeout::from(server.sysfs.as_ref().map(|_| REFRESH_MS));
    let mut streams = BTreeMap::<u64, BufReader<UnixStream>>::new();
    for next_id in 0.. {
        let fds = streams.values().map(|stream| stream.get_ref().as_fd()).chain([listener.as_fd()]);
        let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut fds, timeout)?;
        let has_newcomer = fds.pop().and_then(|fd| fd.any()) == Some(true);
        let events = fds.iter().map(|fd| fd.revents().unwrap_or(PollFlags::POLLHUP));
        let mut ready: Vec<_> =
            events.zip(streams.keys().copied()).filter(|event| !event.0.is_empty()).collect();
        // A process that has ended is gone before the next question about it is answered.
        ready.sort_by_key(|(events, _)| !events.contains(PollFlags::POLLHUP));
        for (_, id) in ready {
            let stream = streams.get_mut(&id).expect("it was polled");
            if answer(&mut server, id, stream).is_err() {
                streams.remove(&id);
                server.hang_up(id);
            }
        }
        server.refresh();
        if has_newcomer {
            let (stream, _) = listener.accept()?;
            let credentials = getsockopt(&stream, PeerCredentials)?;
            let (pid, uid) = (credentials.pid() as u32, credentials.uid());
            server.peers.insert(next_id, Peer { pid, uid, ..Peer::default() });
            streams.insert(next_id, BufReader::new(stream));
        }
    }
    Ok(())
}

fn answer(server: &mut Server, id: u64, stream: &mut BufReader<UnixStream>) -> Result<()> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let reply = server.handle(id, serde_json::from_str(&line)?);
    server.refresh();
    Ok(stream.get_mut().write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?)
}

impl Server {
    fn new(specs: Vec<GpuSpec>) -> Self {
        let board = |spec| Board {
            gpu: Gpu::new(spec),
            lost: false,
            clock_pct: 100,
            counts: BTreeMap::new(),
            energy_offset_mj: 7_000_000_000,
        };
        let is_amd = specs.iter().any(|gpu| gpu.amd.is_some());
        Self {
            sysfs: is_amd.then(|| Sysfs::create("/sys".as_ref(), &specs)),
            boards: specs.into_iter().map(board).collect(),
            peers: BTreeMap::new(),
            status: Status::default(),
            faults: BTreeMap::new(),
            loaded: Instant::now(),
        }
    }

    fn refresh(&mut self) {
        let now = self.now();
        if let Some(sysfs) = &mut self.sysfs {
            sysfs.refresh(&self.boards.iter().map(|board| &board.gpu).collect::<Vec<_>>(), now);
        }
    }

    /// Gives the files, and the bus of that GPU's board.
    fn amd(&mut self, gpu: usize) -> (&mut Sysfs, u32) {
        let bus = self.boards[gpu].gpu.spec.amd.map(|slot| slot.bus);
        self.sysfs.as_mut().zip(bus).expect("the node's GPUs are AMD's")
    }

    pub fn now(&self) -> Time {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Time { us: self.loaded.elapsed().as_micros() as i64, wall_us: wall.as_micros() as i64 }
    }

    fn handle(&mut self, id: u64, request: Request) -> Reply {
        let now = self.now();
        let peer = self.peers.get_mut(&id).expect("it is connected");
        let own_gpu = peer.attached.map(|gpu| &mut self.boards[gpu].gpu);
        match (request, own_gpu) {
            (Request::Allocate { bytes }, Some(gpu)) => {
                gpu.live.entry(id).and_modify(|process| process.bytes += bytes);
            }
            (Request::Run { profile, pct, us }, Some(gpu)) => gpu.run(id, profile, pct, us, now),
            (Request::Allocate { .. } | Request::Run { .. }, None) => return Reply::Error(1),
            (Request::Attach { unit, mps_client }, _) => {
                peer.attached = Some(unit.gpu);
                self.boards[unit.gpu].gpu.attach(id, peer.pid, unit.instance, mps_client, now);
            }
            (Request::Hardware, _) => {
                return Reply::Hardware(
                    self.boards.iter().map(|board| board.gpu.spec.clone()).collect(),
                );
            }
            (Request::Nvml { .. }, _) if self.sysfs.is_some() => {
                return Reply::Error(DRIVER_NOT_LOADED);
            }
            (Request::Nvml { function, unit, arguments, spent }, _) => {
                self.status.last_spent = spent;
                return self.nvml(id, &function, unit, &arguments);
            }
            (Request::Control(control), _) => return self.control(control),
        }
        Reply::Values(Vec::new())
    }

    fn control(&mut self, control: Control) -> Reply {
        match &control {
            Control::Status => {
                return Reply::Status(Status {
                    monitors: self.peers.values().filter(|peer| peer.is_monitor).count(),
                    held_gpus: self.peers.values().flat_map(|peer| &peer.holds).copied().collect(),
                    contexts: self.boards.iter().map(|board| board.gpu.live.len()).sum(),
                    accounting_on: self
                        .boards
                        .iter()
                        .map(|board| board.gpu.accounting_is_on())
                        .collect(),
                    functions_called: self.status.functions_called.clone(),
                    ..self.status
                });
            }
            Control::Fail { function, .. }
            | Control::Sentinel { function }
            | Control::Hang { function }
            | Control::Stick { function }
            | Control::Crash { function } => drop(self.faults.insert(function.clone(), control)),
            Control::Heal => self.faults.clear(),
            Control::Lose { gpu } => self.boards[*gpu].lost = true,
            Control::Slow { gpu, pct } => self.boards[*gpu].clock_pct = *pct,
            Control::Xid { gpu, code, instance } => {
                let listeners =
                    self.peers.values_mut().filter(|peer| peer.listens_to.contains(gpu));
                listeners.for_each(|peer| peer.xids.push_back((*gpu, *code, *instance)));
            }
            Control::Count { gpu, field, amount } => {
                *self.boards[*gpu].counts.entry(*field).or_default() += amount;
            }
            Control::ResetCounters { gpu } => {
                self.boards[*gpu].counts.clear();
                self.boards[*gpu].energy_offset_mj = 0;
            }
            Control::Reset { gpu } => {
                let board = &mut self.boards[*gpu];
                let is_held = self.peers.values().any(|peer| peer.holds.contains(gpu));
                if is_held || !board.gpu.live.is_empty() {
                    return Reply::Error(IN_USE);
                }
                board.counts.clear();
                (board.lost, board.energy_offset_mj) = (false, 0);
                board.gpu.set_accounting(false);
            }
            Control::Clear { gpu } => self.boards[*gpu].gpu.clear(),
            Control::AccountingOff { gpu } => self.boards[*gpu].gpu.set_accounting(false),
            Control::Spoil { gpu, damage } => {
                let (sysfs, bus) = self.amd(*gpu);
                sysfs.damage.remove(&bus);
                sysfs.damage.extend(damage.map(|damage| (bus, damage)));
            }
            Control::Errors { gpu, corrected, uncorrected } => {
                let (sysfs, bus) = self.amd(*gpu);
                sysfs.errors.insert(bus, [*corrected, *uncorrected]);
            }
            Control::Pids { pids } => {
                self.boards.iter_mut().for_each(|board| board.gpu.spec.pids = *pids);
            }
        }
        Reply::Values(Vec::new())
    }

    fn hang_up(&mut self, id: u64) {
        let now = self.now();
        if let Some(gpu) = self.peers.remove(&id).and_then(|peer| peer.attached) {
            self.boards[gpu].gpu.detach(id, now);
        }
        let monitored = self.peers.values().any(|peer| peer.is_monitor);
        for Board { gpu, .. } in &mut self.boards {
            if gpu.accounting_is_on() && !(gpu.spec.persistence || monitored) && gpu.live.is_empty()
            {
                gpu.set_accounting(false);
            }
        }
    }
}
