//! Faults that NVML's usual sources don't tell. A plain file stands in for /dev/kmsg.

use gpuacct_lab::Lab;
use gpuacct_record::FaultKind;

use crate::gpuacct;

#[test]
fn an_xid_counts_once_however_it_came_and_the_ticket_has_what_a_repair_needs() {
    let line = |bus: &str, xid: u32| {
        format!("echo '4,1,2,-;NVRM: Xid (PCI:0000:{bus}:00): {xid}, pid=7' >>/dev/kmsg\n")
    };
    let lab = Lab::of(1).on_each_node(&line("c0", 48)).start();
    let job = lab.submit(
        "--gres=gpu:2",
        "gpuload --secs 1; pause; gpusim count 1 230 2; gpusim xid 1 79; sampled",
    );
    job.await_pause();
    // The last is of a GPU that the job doesn't have.
    lab.on("n1", &[line("c0", 119), line("c0", 119), line("c1", 79), line("c3", 120)].concat());
    let details = job.resume().completed().record.gpuacct;
    let faults: Vec<_> = details
        .faults
        .iter()
        .map(|fault| (fault.gpu.unwrap(), fault.xid.unwrap(), fault.count))
        .collect();
    assert_eq!(faults, [(1, 79, 1), (0, 119, 1)]);
    let suspect = &gpuacct(&lab, "root", "faults --suspects")[0];
    let ticket = ["node", "serial", "pci", "vbios", "recovery"]
        .map(|key| suspect[key].as_str().unwrap_or_default());
    assert_eq!(ticket, ["n1", "1650000000001", "0000:c1:00.0", "96.00.74.00.01", "reboot"]);
    lab.assert_unharmed();
}

#[test]
fn a_gpu_that_needs_a_reset_has_failed() {
    let lab = Lab::of(1).start();
    // NVML's code 16 is RESET_REQUIRED.
    let job = lab
        .submit("--gres=gpu:1", "gpuload --secs 1; gpusim fail nvmlDeviceGetUtilizationRates 16");
    assert_eq!(job.completed().record.gpuacct.faults[0].kind, FaultKind::ResetRequired);
    assert!(job.report().contains("Hit by a hardware fault"), "{}", job.report());
}

#[test]
fn hoppers_link_errors_and_the_hardwares_own_slowdowns_are_counted() {
    let lab = Lab::of(1).start();
    let script = "gpuload --secs 1; gpusim count 0 163 5; gpusim count 0 270 2000000000; gpusim count 0 271 3000000000";
    let outcome = lab.submit("--gres=gpu:1", script).completed();
    let (errors, throttle) =
        (outcome.gpu().errors.as_ref().unwrap(), outcome.gpu().throttle_ms.as_ref().unwrap());
    assert_eq!(
        (errors.nvlink, throttle.hardware_thermal, throttle.power_brake),
        (Some(5), Some(2000), Some(3000))
    );
}
