//! What `gpuacct run` adds to a command, as a user on a node without accounting mode.

use std::thread::sleep;
use std::time::Duration;

use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::{Install, Lab, print_figure, until};

use super::median::median;
use super::spending::Processes;
use crate::shell::announce;

/// Readings and checkpoints come more often until a command is this old.
const WARM_UP: Duration = Duration::from_secs(65);

pub fn measure(rounds: usize) {
    announce("Timing gpuacct run, for 5 minutes");
    for (gpus, name) in [(1, "1 GPU"), (8, "8 GPUs")] {
        let lab = Lab::of(1).release(USUAL_RELEASE).gpus(gpus).install(Install::None).start();
        let (with, without) = times_ms(&lab, rounds);
        print_figure(
            &format!("`run`'s addition to a command's time, {name}"),
            format!("{:.0} ms ({with:.1} ms, {without:.1} ms)", with - without),
            "under 50 ms",
            with - without < 50.0,
        );
        let cpu_pct = steady_cpu_pct(&lab, gpus);
        print_figure(
            &format!("`run`'s CPU, {name}"),
            format!("{cpu_pct:.3} % of a core"),
            "under 0.1 %",
            cpu_pct < 0.1,
        );
    }
}

/// Times an empty command with and without gpuacct, in turns.
fn times_ms(lab: &Lab, rounds: usize) -> (f64, f64) {
    let timed = "from=${EPOCHREALTIME/.}; $wrapper /bin/true 2>report; echo $((${EPOCHREALTIME/.} - from)); sleep 0.1";
    let script = format!(
        "for _ in $(seq {rounds}); do for wrapper in '' 'gpuacct run'; do {timed}; done; done
        grep -q 'Summary Report' report"
    );
    let lines = lab.run("n1", "alice", &script);
    let ms = |line: &str| line.parse::<f64>().expect("it is a number") / 1000.0;
    let of = |nth| median(lines.lines().skip(nth).step_by(2).map(ms).collect());
    (of(1), of(0))
}

fn steady_cpu_pct(lab: &Lab, gpus: u32) -> f64 {
    let load = format!(
        "for gpu in $(seq 0 {}); do gpuload --gpu $gpu --util 80 --secs 7200 & done; wait",
        gpus - 1
    );
    lab.run("n1", "alice", &format!("setsid -f gpuacct run sh -c '{load}' &>/dev/null"));
    until("the command to start", || lab.driver("n1").contexts == gpus as usize);
    sleep(WARM_UP);
    Processes { lab, pgrep: r"-f '^(\S*gpuacct run|signal-witness)'" }.spending().cpu_pct
}
