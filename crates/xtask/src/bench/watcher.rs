//! What the watcher and its sampler cost a node, the driver's own share aside.

use std::thread::sleep;
use std::time::{Duration, Instant};

use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::{Lab, Setup, print_figure, until};
use gpusim::amd::mi300;
use gpusim::card::Card;

use super::spending::{Processes, Spending};
use crate::shell::announce;

/// Readings come more often until a job is this old.
const WARM_UP: Duration = Duration::from_secs(330);

/// A job on 8 GPUs of each vendor. Other parts of the benchmark can run while they grow old.
pub struct SteadyJobs {
    nvidia: Lab,
    amd: Lab,
    began: Instant,
}

pub fn start() -> SteadyJobs {
    let start = |setup: Setup| {
        let config = "[host]\nperf_counters = true\napplications.load = 'gpuload'";
        let lab = setup.release(USUAL_RELEASE).with_made_up_hosts("").config(config).start();
        let script = "for gpu in {0..7}; do gpuload --gpu $gpu --util 80 --secs 7200 & done; wait";
        lab.submit("--gres=gpu:8", script);
        until("the job to start", || lab.driver("n1").contexts == 8);
        lab
    };
    let amd = Lab::of(1).gpus(8).amd(|node| mi300(node, Card::Mi300x, 8, 1, 8));
    SteadyJobs { nvidia: start(Lab::of(1).gpus(8)), amd: start(amd), began: Instant::now() }
}

pub fn measure(SteadyJobs { nvidia, amd, began }: SteadyJobs) {
    announce("Watching steady jobs, for up to 8 minutes");
    sleep(WARM_UP.saturating_sub(began.elapsed()));
    watch(&nvidia, "8 GPUs", |spending| spending.calls);
    // A read of sysfs is what a call of the library is for NVIDIA. The sampler reads little else.
    let sampler = Processes { lab: &amd, pgrep: "^gpuacct-sample" };
    let reads = || (sampler.sum("io", "/^syscr/ { print $2 }"), Instant::now());
    let (before, then) = reads();
    watch(&amd, "8 AMD GPUs", |_| {
        let (after, now) = reads();
        (after - before) as f64 / (now - then).as_secs_f64()
    });
}

fn watch(lab: &Lab, gpus: &str, calls: impl FnOnce(&Spending) -> f64) {
    let processes = Processes { lab, pgrep: "^gpuacct-" };
    let spending = processes.spending();
    let (calls, Spending { cpu_pct, wake_ups, .. }) = (calls(&spending), spending);
    let mib = processes.sum("smaps_rollup", "/^Private_Dirty/ { print $2 }") as f64 / 1024.0;
    for (figure, measured, target, is_met) in [
        ("CPU", format!("{cpu_pct:.3} % of a core"), "under 0.1 %", cpu_pct < 0.1),
        ("wake-ups", format!("{wake_ups:.2} a second"), "at most 1", wake_ups <= 1.0),
        ("driver calls", format!("{calls:.0} a second"), "at most 30", calls <= 30.0),
        ("private memory", format!("{mib:.1} MiB"), "under 2 MiB", mib < 2.0),
    ] {
        print_figure(&format!("Watcher's {figure}, {gpus}"), measured, target, is_met);
    }
}
