//! Picks the processes that do a job's work from among its launchers, shells and helpers.

use std::collections::BTreeMap;

use crate::{Frame, Process};

const MAX_DEPTH: usize = 64;

/// How likely a process is to be the one that works, the least likely first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Kind {
    Other,
    /// Every process that uses a GPU has several threads.
    Threaded,
    Python,
}

pub fn kind(process: &Process) -> Kind {
    match (process.is_python, process.threads.len()) {
        (true, _) => Kind::Python,
        (false, 2..) => Kind::Threaded,
        (false, _) => Kind::Other,
    }
}

/// `all` are the job's processes on one node. Each comes with its rank.
pub fn pick(all: &[Process]) -> Vec<(&Process, Option<u32>)> {
    let by_pid: BTreeMap<_, _> = all.iter().map(|process| (process.pid, process)).collect();
    let ancestors = |process: &Process| {
        let parent = |process: &Process| by_pid.get(&process.parent).copied();
        std::iter::successors(parent(process), move |above| parent(above)).take(MAX_DEPTH)
    };
    let mut candidates = by_pid.clone();
    candidates.retain(|_, process| process.name != "srun");
    for process in all {
        for above in ancestors(process).filter(|above| launches(above, process)) {
            candidates.remove(&above.pid);
        }
    }
    // What a rank starts itself, such as a data loader's workers, only helps it.
    let helps = |process: &Process| {
        let is_helped = |above: &Process| !is_fellow_rank(above, process);
        ancestors(process).any(|above| candidates.contains_key(&above.pid) && is_helped(above))
    };
    let rank = |process: &Process| {
        let has_fellows = || {
            all.iter().any(|below| below.parent == process.pid && is_fellow_rank(process, below))
        };
        process.rank.or_else(|| has_fellows().then_some(0))
    };
    let picked = candidates.values().copied().filter(|process| !helps(process));
    let mut picked: Vec<_> = picked.map(|process| (process, rank(process))).collect();
    // A rank's output may go through `tee`.
    let mut best = BTreeMap::new();
    for &(process, rank) in &picked {
        let best = best.entry(rank).or_insert(Kind::Other);
        *best = kind(process).max(*best);
    }
    picked.retain(|(process, rank)| best[rank] == kind(process));
    picked
}

fn launches(above: &Process, below: &Process) -> bool {
    let is_of_torchrun = below.is_under_torchrun && !above.is_under_torchrun;
    let gives_ranks = below.rank.is_some() && below.rank != above.rank && !trains(above);
    match kind(above) {
        _ if below.name == "srun" || is_of_torchrun || gives_ranks => true,
        Kind::Other => true,
        Kind::Threaded => below.is_python,
        Kind::Python => below.is_python && waits_for_children(above),
    }
}

/// Under Lightning, rank 0 starts the others, and has no rank that can be seen from outside.
fn is_fellow_rank(above: &Process, below: &Process) -> bool {
    let is_first = runs_in(above, "lightning/") && !runs_in(above, "/multiprocessing/spawn.py");
    below.rank.is_some_and(|rank| rank != above.rank.unwrap_or(0)) && is_first && trains(above)
}

/// A process can give itself a rank, which then shows only in its children.
fn trains(process: &Process) -> bool {
    (runs_in(process, "/torch/") || runs_in(process, "lightning/"))
        && !runs_in(process, "/elastic/")
        && !waits_for_children(process)
}

fn runs_in(process: &Process, library: &str) -> bool {
    let is_of_library = |frame: &Frame| frame.is_of_package() || frame.is_of_python_itself();
    process.frames.iter().any(|frame| is_of_library(frame) && frame.file.contains(library))
}

/// `torch.multiprocessing.spawn` gives its children no rank that can be seen from outside.
fn waits_for_children(process: &Process) -> bool {
    let of_libraries = process
        .frames
        .iter()
        .take_while(|frame| frame.is_of_python_itself() || frame.is_of_package());
    of_libraries.into_iter().any(|frame| {
        frame.file.ends_with("/subprocess.py")
            || (frame.function == "join" && frame.file.contains("/multiprocessing/"))
    })
}
