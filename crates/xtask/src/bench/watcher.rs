//! What the watcher and its sampler cost a node, the driver's own share aside.

use std::thread::sleep;
use std::time::{Duration, Instant};

use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::{Lab, print_figure, until};

use super::spending::{Processes, Spending};
use crate::shell::announce;

/// Readings come more often until a job is this old.
const WARM_UP: Duration = Duration::from_secs(330);

/// A job on 8 GPUs. Other parts of the benchmark can run while it grows old.
pub struct SteadyJob {
    lab: Lab,
    began: Instant,
}

pub fn start() -> SteadyJob {
    let config = "[host]\nperf_counters = true\napplications.load = 'gpuload'";
    let lab =
        Lab::of(1).release(USUAL_RELEASE).gpus(8).with_made_up_hosts("").config(config).start();
    let script = "for gpu in {0..7}; do gpuload --gpu $gpu --util 80 --secs 7200 & done; wait";
    lab.submit("--gres=gpu:8", script);
    until("the job to start", || lab.driver("n1").contexts == 8);
    SteadyJob { lab, began: Instant::now() }
}

pub fn measure(SteadyJob { lab, began }: SteadyJob) {
    announce("Watching a steady job, for up to 7 minutes");
    sleep(WARM_UP.saturating_sub(began.elapsed()));
    let processes = Processes { lab: &lab, pgrep: "^gpuacct-" };
    let Spending { cpu_pct, wake_ups, calls } = processes.spending();
    print_figure(
        "Watcher's CPU, 8 GPUs",
        format!("{cpu_pct:.3} % of a core"),
        "under 0.1 %",
        cpu_pct < 0.1,
    );
    print_figure(
        "Watcher's wake-ups",
        format!("{wake_ups:.2} a second"),
        "at most 1",
        wake_ups <= 1.0,
    );
    print_figure(
        "Watcher's driver calls",
        format!("{calls:.0} a second"),
        "at most 30",
        calls <= 30.0,
    );
    let mib = processes.sum("smaps_rollup", "/^Private_Dirty/ { print $2 }") as f64 / 1024.0;
    print_figure("Watcher's private memory", format!("{mib:.1} MiB"), "under 2 MiB", mib < 2.0);
}
