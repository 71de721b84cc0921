//! The main stories again, with a driver that samples once a second as NVIDIA's does.
//!
//! Such a driver misses up to a second of each process, so these check the errors that
//! docs/record.md states, where the other scenarios check exact figures.

use gpuacct_lab::{Lab, Outcome, Setup};
use gpuacct_marks::scenario;
use gpuacct_record::{Method, Reason, Status};
use gpusim::spec::{Accounting, GpuSpec};

use crate::{ADVISE_ALL, assert_near, kill};

fn coarse(nodes: usize, change: fn(&mut GpuSpec)) -> Setup {
    Lab::of(nodes).each_gpu(move |gpu| {
        gpu.sample_ms = 1000;
        change(gpu);
    })
}

/// Accounting may be too low by a second for each process, and is never too high.
#[track_caller]
fn assert_accounted(outcome: &Outcome, true_secs: u64, processes: u64) {
    let (secs, details) = (outcome.record.gpusecs.unwrap(), &outcome.record.gpuacct);
    assert!((true_secs - processes..=true_secs).contains(&secs), "{}", outcome.comment);
    assert!(secs + details.marginsecs.unwrap_or(1) >= true_secs, "{}", outcome.comment);
    assert!(
        details.complete && details.methods == [Method::Accounting].into(),
        "{}",
        outcome.comment
    );
}

#[scenario(slow)]
fn several_nodes_and_gpus_with_their_verdict_and_advice() {
    let lab = coarse(2, |_| {}).config(ADVISE_ALL).start();
    let busy = lab.submit("-N2 --gres=gpu:1", "srun gpuload --secs 12 --mib 500");
    let wasteful = lab.submit("--gres=gpu:3", "gpuload --secs 10 --util 50 --mib 200");
    assert_accounted(&busy.completed(), 24, 2);
    assert_eq!(busy.completed().figures()[2..], [Some(500), Some(1000)]);
    assert!(busy.report().contains("Efficient: "), "{}", busy.report());
    assert_accounted(&wasteful.completed(), 5, 1);
    assert!(
        wasteful.report().contains("The job used only 1 of its 3 GPUs"),
        "{}",
        wasteful.report()
    );
}

#[scenario(slow)]
fn the_last_jobs_lagging_utilisation_is_not_the_next_ones() {
    let lab = coarse(1, |gpu| gpu.persistence = true).gpus(1).start();
    let first = lab.submit("--gres=gpu:1", "gpuload --secs 3");
    let second = lab.submit("--gres=gpu:1", "sleep 3");
    assert_accounted(&first.completed(), 3, 1);
    second.completed().assert_exact([0; 4]);
    assert_eq!(second.completed().record.gpuacct.status, Status::Unused);
}

#[scenario(slow)]
fn two_jobs_on_one_gpu_each_get_their_own_work() {
    let lab = coarse(1, |_| {}).gpus(1).start();
    let alices = lab.submit("--gres=shard:1", "pause; gpuload --secs 10 --util 60 --mib 200");
    let bobs =
        lab.submit_as("bob", "--gres=shard:1", "pause; gpuload --secs 10 --util 30 --mib 900");
    bobs.await_pause();
    alices.resume();
    bobs.resume();
    assert_accounted(&alices.completed(), 6, 1);
    assert_accounted(&bobs.completed(), 3, 1);
}

#[scenario(slow)]
fn without_accounting_the_samples_are_within_a_second_at_each_change_of_load() {
    let lab = coarse(1, |gpu| gpu.accounting = Accounting::Unsupported).start();
    let outcome = lab.submit("--gres=gpu:1", "gpuload --secs 10 --util 80 --mib 300").completed();
    assert_near(outcome.record.gpusecs, 8, 2, &outcome);
    assert_eq!(outcome.record.maxmem, Some(300 << 20));
    outcome.assert_lacks(Reason::AccountingUnsupported);
}

#[scenario(slow)]
fn a_killed_watcher_loses_no_process() {
    let lab = coarse(1, |gpu| gpu.persistence = true).start();
    let job = lab.submit("--gres=gpu:1", "gpuload --secs 4; pause; gpuload --secs 4");
    job.await_pause();
    kill(&lab, "n1", "gpuacct-watch");
    assert_accounted(&job.resume().completed(), 8, 2);
}

#[scenario(slow)]
fn the_selftest_passes() {
    let printed =
        coarse(1, |_| {}).start().on("n1", "gpuacct selftest --seconds 8 --enable-accounting");
    assert!(printed.contains("accounting"), "{printed}");
}
