//! Prints the stack of a Python process's main thread as JSON. It runs as that process's user.
//!
//! py-spy parses the process's own programs and memory, and may crash or hang on them. So this is a
//! program of its own, which is run once for each process, and which no daemon has to load.
#![forbid(unsafe_code)]

use std::error::Error;

use gpuacct_stacks::{Frame, PROCESS_LIMIT};
use nix::sys::resource::{Resource, setrlimit};
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy};

const MAX_HEAP_BYTES: u64 = 512 << 20;
/// A process that runs may change its stack while that is read.
const TRIES: usize = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let pid = std::env::args().nth(1).ok_or("give the id of a process")?.parse()?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // This fails only where the limit is lower already.
    let _ = setrlimit(Resource::RLIMIT_DATA, MAX_HEAP_BYTES, MAX_HEAP_BYTES);
    // This ends it even if its parent was killed.
    nix::unistd::alarm::set(PROCESS_LIMIT.as_secs() as u32 + 1);

    let blocking = LockingStrategy::NonBlocking;
    let config =
        Config { blocking, collect_thread_names: false, full_filenames: true, ..Config::default() };
    let mut spy = PythonSpy::new(pid, &config)?;
    let mut threads = (1..TRIES)
        .fold(spy.get_stack_traces(), |read, _| read.or_else(|_| spy.get_stack_traces()))?;
    // Python lists its threads from the newest to the oldest.
    let main = threads.pop().ok_or("it has no thread")?;
    let frames = main.frames.into_iter().map(|frame| Frame {
        function: frame.name,
        file: frame.filename,
        line: frame.line.try_into().unwrap_or(0),
    });
    Ok(serde_json::to_writer(std::io::stdout(), &frames.collect::<Vec<_>>())?)
}
