//! AMD's GPUs fail. A plain file stands in for /dev/kmsg.

use gpuacct_lab::{Lab, nvidias_words, until};
use gpuacct_record::FaultKind;
use gpusim::amd::{mi210, mi300};
use gpusim::card::Card;

use crate::draining::{DRAIN, REQUEUE, drained};
use crate::failed_gpus::check;

/// Logs for the GPU that is first in gres.conf, and the second on the bus.
fn log(lab: &Lab, node: &str, number: u32, message: &str) {
    lab.on(
        node,
        &format!("echo '3,{number},2,-;amdgpu 0000:65:00.0: amdgpu: {message}' >>/dev/kmsg"),
    );
}

fn cluster(nodes: usize) -> Lab {
    let own_log = "touch /run/kmsg /dev/kmsg; mount --bind /run/kmsg /dev/kmsg";
    Lab::of(nodes).gpus(2).amd(|node| mi210(node, 2)).on_each_node(own_log).config(REQUEUE).start()
}

#[test]
fn a_lost_device_a_failed_reset_and_an_uncorrectable_error_each_drain_and_requeue() {
    let lab = cluster(4);
    let cases = [
        ("n1", "device lost from bus!", FaultKind::GpuLost, "the GPU no longer answers"),
        ("n2", "GPU reset(1) failed", FaultKind::ResetFailed, "the driver could not reset the GPU"),
        (
            "n3",
            "GPU reset(1) succeeded!",
            FaultKind::EccUncorrected,
            "an error that it could not correct",
        ),
    ];
    for (node, message, kind, meaning) in cases {
        let script = "gpuload --secs 2; [[ -z $SLURM_RESTART_COUNT ]] || exit 0; pause; exit 1";
        let job = lab.submit("--gres=gpu:1", script);
        job.await_pause();
        lab.on(
            node,
            if kind == FaultKind::EccUncorrected {
                "gpusim errors 0 0 1"
            } else {
                "gpusim spoil 0 silent"
            },
        );
        log(&lab, node, 1, message);
        let first = job.resume().await_end().outcomes(2).remove(0);
        let details = &first.record.gpuacct;
        let fault = details.hardware_failure().unwrap_or_else(|| panic!("{}", first.comment));
        assert_eq!((fault.kind, fault.gpu, fault.count), (kind, Some(1), 1));
        assert_eq!(details.tickets[0].serial.as_deref(), Some("692200000101"));
        let report = job.report_in(&format!("slurm-{0}.out.attempt1-of-{0}", job.id));
        assert!(
            report.contains("Hit by a hardware fault") && nvidias_words(&report).is_empty(),
            "{report}"
        );
        let reason = drained(&lab).lines().last().unwrap().to_owned();
        assert!(
            reason.starts_with(&format!("{node} gpuacct: GPU 1: ")) && reason.ends_with(meaning),
            "{reason}"
        );

        // That the files answer again proves no repair, since the driver resets GPUs by itself.
        lab.on(node, "gpusim spoil 0");
        assert_eq!(check(&lab, node).0, 1);
        lab.on(node, "gpuacct check --clear 1");
        assert_eq!(check(&lab, node), (0, Vec::new()));
    }
}

#[test]
fn a_reset_that_succeeded_and_what_the_job_itself_says_lead_to_no_action() {
    let lab = cluster(1);
    lab.on("n1", "gpusim errors 0 5 2");
    let says = "echo 'HW Exception by GPU node-1 (Agent handle: 0x5b) reason :ECC'";
    let job = lab.submit(
        "--gres=gpu:1",
        &format!("gpuload --secs 2; pause; sleep 2; pause; {says}; exit 1"),
    );
    job.await_pause();
    lab.on("n1", "gpusim spoil 0 silent");
    log(&lab, "n1", 1, "GPU reset begin!");
    assert_eq!(check(&lab, "n1"), (0, Vec::new()));
    job.resume().await_pause();
    lab.on("n1", "gpusim spoil 0");
    log(&lab, "n1", 2, "VRAM is lost due to GPU reset!");
    log(&lab, "n1", 3, "GPU reset(1) succeeded!");
    lab.on("n1", "echo '11,4,2,-;amdgpu 0000:65:00.0: amdgpu: device lost from bus!' >>/dev/kmsg");
    let outcome = job.resume().outcome();
    let kinds: Vec<_> = outcome.record.gpuacct.faults.iter().map(|fault| fault.kind).collect();
    assert_eq!((&*outcome.state, kinds), ("FAILED 1:0", vec![FaultKind::GpuReset]));
    let report = job.report();
    assert!(report.contains("which a program can cause: 1 reset on n1 GPU 1"), "{report}");
    assert_eq!((check(&lab, "n1"), job.rows().len()), ((0, Vec::new()), 1));
    lab.assert_unharmed();
}

#[test]
fn check_finds_an_error_between_jobs_and_lists_a_partitioned_gpu_once() {
    let lab = Lab::of(1).amd(|node| mi300(node, Card::Mi300x, 2, 2, 9)).config(DRAIN).start();
    assert_eq!(check(&lab, "n1"), (0, Vec::new()));
    lab.on("n1", "gpusim errors 3 0 1; gpuacct check --drain || true");
    let (status, lines) = check(&lab, "n1");
    assert!(status == 1 && lines.len() == 1 && lines[0].contains("0000:26:00.0"), "{lines:?}");
    until("the node to be drained", || drained(&lab).starts_with("n1 gpuacct: GPU "));
}

#[test]
fn amds_graphics_beside_nvidias_gpus_drain_no_node() {
    let lab = Lab::of(1).on_each_node(": >/dev/kmsg").config(DRAIN).start();
    // Without an earlier look, the line would be too old to count anyway.
    assert_eq!(check(&lab, "n1"), (0, Vec::new()));
    log(&lab, "n1", 1, "GPU reset(1) failed");
    assert_eq!(lab.on("n1", "gpuacct check --drain"), "");
    lab.assert_unharmed();
}
