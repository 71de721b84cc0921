//! Lets work begin only while the host has CPU time to spare.
//!
//! gpuacct gives up on Slurm and on its own helpers after a second or two. On a starved host it
//! then does what it should do on a sick node, which is not what most scenarios are about.

use std::sync::Mutex;
use std::time::Duration;
use std::{fs, thread};

const LOOK: Duration = Duration::from_millis(300);
const ENOUGH_IDLE_CORES: f64 = 0.7;
/// Other programs may keep the host busy for good.
const MOST_LOOKS: usize = 30;

/// Callers take turns, so that each sees the load that the one before has added.
pub fn await_spare_cpu() {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap();
    for _ in 0..MOST_LOOKS {
        let before = idle_core_secs();
        thread::sleep(LOOK);
        if idle_core_secs() - before >= ENOUGH_IDLE_CORES * LOOK.as_secs_f64() {
            return;
        }
    }
}

fn idle_core_secs() -> f64 {
    let uptime = fs::read_to_string("/proc/uptime").unwrap();
    uptime.split_whitespace().nth(1).unwrap().parse().unwrap()
}
