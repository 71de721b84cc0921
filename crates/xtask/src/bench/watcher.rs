//! What the watcher and its sampler cost a node, the driver's own share aside.

use std::thread::sleep;
use std::time::{Duration, Instant};

use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::{Lab, print_figure, until};

use crate::shell::announce;

/// Readings come more often until a job is this old.
const WARM_UP: Duration = Duration::from_secs(330);
/// This span covers five checkpoints.
const SPAN: Duration = Duration::from_secs(77);

/// What the watcher and the sampler have cost together.
struct Cost {
    at: Instant,
    cpu_ns: u64,
    wake_ups: u64,
    calls: u64,
}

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
    let before = cost(&lab);
    sleep(SPAN);
    let after = cost(&lab);
    let secs = (after.at - before.at).as_secs_f64();
    let per_sec = |figure: fn(&Cost) -> u64| (figure(&after) - figure(&before)) as f64 / secs;
    let (cpu_pct, wake_ups) =
        (per_sec(|reading| reading.cpu_ns) / 1e7, per_sec(|reading| reading.wake_ups));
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
    let calls = per_sec(|reading| reading.calls);
    print_figure(
        "Watcher's driver calls",
        format!("{calls:.0} a second"),
        "at most 30",
        calls <= 30.0,
    );
    let mib = sum(&lab, "smaps_rollup", "/^Private_Dirty/ { print $2 }") as f64 / 1024.0;
    print_figure("Watcher's private memory", format!("{mib:.1} MiB"), "under 2 MiB", mib < 2.0);
}

/// The simulated library counts what is spent inside it. The readings are repeated until the
/// sampler has slept through them.
fn cost(lab: &Lab) -> Cost {
    let mut cost = None;
    until("a quiet moment", || {
        let driver = lab.driver("n1");
        cost = Some(Cost {
            at: Instant::now(),
            cpu_ns: cpu_ns(lab) - driver.last_spent.cpu_ns,
            wake_ups: sum(lab, "status", "/^voluntary_ctxt/ { print $2 }")
                .saturating_sub(driver.last_spent.wake_ups),
            calls: driver.calls,
        });
        lab.driver("n1").calls == driver.calls
    });
    cost.expect("the wait has set it")
}

/// A process's CPU clock covers its threads that have ended. Its children's time comes in ticks.
fn cpu_ns(lab: &Lab) -> u64 {
    let script = format!(
        r#"perl -e 'for (@ARGV) {{ $time = "\0" x 16; syscall({}, (-$_ - 1) * 8 + 2, $time) == 0 or die $!;
            ($secs, $ns) = unpack("qq", $time); $all += $secs * 1000000000 + $ns }} print $all' $(pgrep ^gpuacct-)"#,
        nix::libc::SYS_clock_gettime
    );
    let own: u64 = lab.on("n1", &script).parse().expect("it is a number");
    own + sum(lab, "stat", "{ print $16 + $17 }") * 10_000_000
}

fn sum(lab: &Lab, file: &str, awk: &str) -> u64 {
    let numbers = lab.on(
        "n1",
        &format!("for pid in $(pgrep ^gpuacct-); do awk '{awk}' /proc/$pid/{file}; done"),
    );
    numbers.lines().map(|number| number.parse::<u64>().expect("it is a number")).sum()
}
