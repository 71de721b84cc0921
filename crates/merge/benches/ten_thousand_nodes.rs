//! One process does the work of all the nodes, which a cluster would share out.

#[path = "../tests/large_job/mod.rs"]
mod large_job;

use std::process::ExitCode;
use std::time::Instant;

use gpuacct_advice::{Extras, Report, TimeZone};
use gpuacct_config::Config;
use gpuacct_lab::{missed_targets, own_memory_kib, print_figure};
use gpuacct_record::{Job, Run};

fn main() -> ExitCode {
    let started = Instant::now();
    let record = large_job::record();
    let (bytes, lines) = (
        record.to_json().len(),
        Report {
            run: &Run::of_record(Job::default(), record.clone()),
            config: &Config::default(),
            zone: &TimeZone::UTC,
        }
        .text(&Extras::default())
        .lines()
        .count(),
    );
    let (secs, mib) = (started.elapsed().as_secs_f64(), own_memory_kib("VmHWM") / 1024);
    print_figure(
        "Merging 10,000 nodes of 8 GPUs",
        format!("{:.1} KiB, {lines} lines, {secs:.2} s, {mib} MiB", bytes as f64 / 1024.0),
        "16 KiB, 50 lines, 0.5 s, 100 MiB",
        bytes <= 16 << 10 && lines <= 50 && secs <= 0.5 && mib <= 100,
    );
    missed_targets().into()
}
