//! Reads processes from /proc, and has their Python stacks read. Call it only as their user.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpuacct_os::processes::file_of;
use gpuacct_os::{child, files, processes};
use procfs::FromRead;
use procfs::process::Stat;

use crate::{Frame, Process, Thread};

/// The program that reads one Python stack. It lies beside the watcher.
pub const PYTHON_READER: &str = "python-stack";
pub const PROCESS_LIMIT: Duration = Duration::from_secs(4);
pub const LOOK_LIMIT: Duration = Duration::from_secs(12);
const AT_ONCE: usize = 8;
const MAX_PROCESSES: usize = 512;
const MAX_THREADS: usize = 1024;
/// Of a deeper stack, half of these are kept at each end.
const MAX_FRAMES: usize = 128;
/// The first of these that is set gives the rank. Slurm's own counts only in a step of srun's.
const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];

/// Returns within [`LOOK_LIMIT`]. A process whose memory can't be read by then has only its
/// threads' states. A thread that is still held up by it is left behind.
pub fn look(processes: Vec<processes::Process>, python_reader: &Path) -> Vec<Process> {
    let deadline = Instant::now() + LOOK_LIMIT;
    let mut alive: Vec<_> = processes.into_iter().filter(|process| !process.ended).collect();
    // Ranks start before their helpers, so the oldest come first.
    alive.sort_by_key(|process| process.started);
    let mut seen: Vec<_> = alive.into_iter().take(MAX_PROCESSES).map(with_threads).collect();
    let waiting = Arc::new(Mutex::new(seen.clone().into_iter().enumerate()));
    let (done, results) = mpsc::channel();
    for _ in 0..AT_ONCE.min(seen.len()) {
        let (waiting, done, reader) = (waiting.clone(), done.clone(), python_reader.to_owned());
        let next = move || waiting.lock().ok()?.next();
        let _ = thread::Builder::new().spawn(move || {
            for (nth, process) in std::iter::from_fn(next) {
                let _ = done.send((nth, with_memory(process, &reader)));
            }
        });
    }
    drop(done);
    while let Ok((nth, process)) =
        results.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        seen[nth] = process;
    }
    seen.retain(|process| !process.threads.is_empty());
    seen
}

/// These files are read without `gpuacct_os::read`, which would log a refusal.
fn with_threads(processes::Process { pid, parent, name, .. }: processes::Process) -> Process {
    let main = file_of(pid, &format!("task/{pid}"));
    let others = files::list(&file_of(pid, "task")).filter(|folder| *folder != main);
    let thread = |folder: std::path::PathBuf| {
        let wchan = fs::read_to_string(folder.join("wchan")).ok();
        Some(Thread {
            state: Stat::from_file(folder.join("stat")).ok()?.state,
            wchan: wchan.filter(|name| !matches!(name.as_str(), "" | "0")),
        })
    };
    let threads = [main.clone()].into_iter().chain(others).take(MAX_THREADS).filter_map(thread);
    let threads = threads.filter(|thread| !matches!(thread.state, 'Z' | 'X')).collect();
    Process {
        pid,
        parent,
        is_python: name.starts_with("python"),
        name,
        threads,
        ..Process::default()
    }
}

/// All of this waits while the process holds the lock on its memory map.
fn with_memory(mut process: Process, reader: &Path) -> Process {
    let read = |name| {
        String::from_utf8_lossy(&fs::read(file_of(process.pid, name)).unwrap_or_default())
            .into_owned()
    };
    let environment = read("environ");
    process.rank = rank(&environment);
    process.is_under_torchrun =
        environment.split('\0').any(|entry| entry.starts_with("TORCHELASTIC_RUN_ID="));
    let is_python = |line: &str| {
        line.rsplit_once('/')
            .is_some_and(|(_, file)| file.trim_start_matches("lib").starts_with("python"))
    };
    process.is_python |= read("maps").lines().any(is_python);
    if process.is_python {
        process.frames = frames(process.pid, reader).unwrap_or_default();
    }
    process
}

fn rank(environment: &str) -> Option<u32> {
    let value = |name: &str| {
        environment
            .split('\0')
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    };
    RANK_VARIABLES
        .into_iter()
        .find_map(value)
        .or_else(|| value("SLURM_STEP_ID").and(value("SLURM_PROCID")))
        // Lightning gives no other to the processes that it starts.
        .or_else(|| value("LOCAL_RANK"))
}

fn frames(pid: u32, reader: &Path) -> Option<Vec<Frame>> {
    let json =
        child::run(Command::new(reader).arg(pid.to_string()).env_clear(), &[], PROCESS_LIMIT);
    let mut frames: Vec<Frame> = serde_json::from_slice(&json.ok()?).ok()?;
    if frames.len() > MAX_FRAMES {
        frames.drain(MAX_FRAMES / 2..frames.len() - MAX_FRAMES / 2);
    }
    Some(frames)
}
