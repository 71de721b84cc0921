//! A real job's attempts as one run.

use gpuacct_lab::portal::{BEHIND_PROXY, columns};
use gpuacct_lab::{Lab, requeued_run};

use crate::gpuacct;

#[test]
fn a_requeued_job_is_one_run_whose_goodput_leaves_out_what_it_did_again() {
    let lab = Lab::of(1).config(BEHIND_PROXY).start();
    lab.submit("-J pretrain --gres=gpu:2", requeued_run::SCRIPT).await_end().outcomes(2);
    let runs = gpuacct(&lab, "alice", "runs");
    assert_eq!(
        columns(&runs, &["run", "job_count", "last_iteration", "redone_iterations"]),
        "pretrain|2|1600|400"
    );
    let hours = |part: &str| runs[0][format!("{part}_gpu_hours")].as_f64().unwrap();
    let parts: f64 =
        ["forward", "start_up", "hung", "fault", "redone", "other"].map(hours).iter().sum();
    assert!((parts - hours("allocated")).abs() < 1e-5 && hours("start_up") > 0.0, "{runs}");
    assert!((hours("redone") / hours("forward") - 0.25).abs() < 0.05, "{runs}");
    assert_eq!(lab.alice("gpuacct jobs -nP -o iterations,last_iteration"), "1000|1000\n1000|1600");

    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_api("alice", "/runs", |answer| answer["runs"].to_string(), &runs.to_string());
    assert_eq!(portal.api("bob", "/runs?user=alice")["runs"].to_string(), "[]");
}
