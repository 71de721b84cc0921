//! Real Python processes, read by the real reader.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use gpuacct_os::processes;
use gpuacct_stacks::{Process, look};

const READER: &str = env!("CARGO_BIN_EXE_python-stack");
/// It says that it is ready from another thread, once its main thread waits for its input.
const PROGRAM: &str = "\
import sys, threading
def load_batch():
    sys.stdin.readline()
def announce(main):
    while sys._current_frames()[main].f_lineno != 3: pass
    print('ready', flush=True)
    threading.Event().wait()
threading.Thread(target=announce, args=[threading.get_ident()], daemon=True).start()
load_batch()
";

fn start(folder: &Path) -> Child {
    let file = folder.join("data.py");
    std::fs::write(&file, PROGRAM).unwrap();
    let mut python = Command::new("python3");
    python.arg(file).env("RANK", "17");
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

/// The process must end by itself afterwards.
fn seen_with(reader: &str) -> Process {
    let folder = tempfile::tempdir().unwrap();
    let mut python = start(folder.path());
    let mut seen = look(vec![processes::Process::read(python.id()).unwrap()], reader.as_ref());
    writeln!(python.stdin.take().unwrap()).unwrap();
    assert!(python.wait().unwrap().success());
    seen.remove(0)
}

#[test]
fn the_main_threads_stack_is_read_and_the_process_goes_on() {
    let Process { frames, rank, threads, .. } = seen_with(READER);
    let frames: Vec<_> = frames.iter().map(|frame| (frame.function.as_str(), frame.line)).collect();
    assert_eq!(frames, [("load_batch", 3), ("<module>", 9)]);
    assert_eq!((rank, threads.len()), (Some(17), 2));
}

#[test]
fn a_reader_that_is_missing_fails_or_hangs_costs_only_the_stack() {
    for reader in ["/nowhere", "/bin/false", "/bin/sleep"] {
        let Process { frames, rank, threads, is_python, .. } = seen_with(reader);
        assert_eq!(
            (frames.len(), rank, threads.len(), is_python),
            (0, Some(17), 2, true),
            "{reader}"
        );
    }
}
