//! Lets work begin only while the host has CPU time to spare.
//!
//! gpuacct gives up on Slurm and on its own helpers after a second or two. On a starved host it
//! then does what it should do on a sick node, which is not what most scenarios are about.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use crate::layout;

const LOOK: Duration = Duration::from_millis(300);
const ENOUGH_SPARE_CORES: f64 = 0.7;
/// Other programs may keep the host busy for good.
const MOST_LOOKS: usize = 30;
/// Linux counts CPU time in hundredths of a second.
const TICKS_PER_SEC: f64 = 100.0;

/// Callers take turns, so that each sees the load that the one before has added. The runs on
/// different releases are processes of their own, so the turn is a lock on a file.
pub fn await_spare_cpu() {
    let turn = File::create(layout::target().join("lab/turn.lock")).unwrap();
    turn.lock().unwrap();
    for _ in 0..MOST_LOOKS {
        let before = spare_core_secs();
        thread::sleep(LOOK);
        if spare_core_secs() - before >= ENOUGH_SPARE_CORES * LOOK.as_secs_f64() {
            return;
        }
    }
}

/// The time of niced programs, such as a compiler in the background, is as good as idle time.
fn spare_core_secs() -> f64 {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks = |column| stat.split_whitespace().nth(column).unwrap().parse::<f64>().unwrap();
    let (niced, idle) = (ticks(2), ticks(4));
    (niced + idle) / TICKS_PER_SEC
}
