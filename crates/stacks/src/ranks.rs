//! Picks the processes that do a job's work from among its launchers, shells and helpers.

use std::collections::BTreeMap;

use crate::Process;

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

/// `all` are the job's processes on one node.
pub fn pick(all: &[Process]) -> Vec<&Process> {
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
    let is_topmost =
        |process: &&Process| !ancestors(process).any(|above| candidates.contains_key(&above.pid));
    let mut picked: Vec<_> = candidates.values().copied().filter(is_topmost).collect();
    // A rank's output may go through `tee`.
    let mut best = BTreeMap::new();
    for process in &picked {
        let best = best.entry(process.rank).or_insert(Kind::Other);
        *best = kind(process).max(*best);
    }
    picked.retain(|process| best[&process.rank] == kind(process));
    picked
}

fn launches(above: &Process, below: &Process) -> bool {
    let gives_ranks = below.name == "srun" || (below.rank.is_some() && below.rank != above.rank);
    match kind(above) {
        _ if gives_ranks => true,
        Kind::Other => true,
        Kind::Threaded => below.is_python,
        Kind::Python => below.is_python && waits_for_children(above),
    }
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
