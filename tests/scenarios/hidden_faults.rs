//! Faults that NVML's usual sources don't tell. A plain file stands in for /dev/kmsg.

use gpuacct_lab::{Lab, Outcome, Setup};
use gpuacct_record::{FaultKind, Harm};

use crate::gpuacct;
use crate::mapping::{mig_uuid, with_uuids_from_the_comment};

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

const REGISTERS: &str = "XC0 i0 Link 03 (0x0409a0c2 0x00000008 0x00000001 0x00000000)";
const RUN_AGAIN: &str = "Run the job again";

/// A watcher opens the log as its job begins.
fn one_node() -> Setup {
    Lab::of(1).on_each_node(": >/dev/kmsg")
}

fn log(lab: &Lab, text: &str) {
    lab.on("n1", &format!("printf '%s\\n' '4,1,2,-;{text}' >>/dev/kmsg"));
}

fn harms(outcome: &Outcome) -> Vec<(FaultKind, Harm)> {
    outcome.record.gpuacct.faults.iter().map(|fault| (fault.kind, fault.harm())).collect()
}

#[test]
fn an_nvlink_xid_fails_a_job_only_if_the_kernel_calls_it_fatal() {
    let lab = one_node().start();
    for (words, harm) in [
        ("pid=7, name=a, B Fatal XC0, RLW_RXPIPE Nonfatal", Harm::Corrected),
        ("RLW_REMAP Fatal", Harm::Hardware),
    ] {
        let job = lab.submit("--gres=gpu:1", "gpuload --secs 1; pause; gpusim xid 0 145; sampled");
        job.await_pause();
        log(&lab, &format!("NVRM: Xid (PCI:0000:c0:00): 145, {words} {REGISTERS}"));
        assert_eq!(harms(&job.resume().completed()), [(FaultKind::Xid, harm)]);
        assert_eq!(job.report().contains(RUN_AGAIN), harm == Harm::Hardware, "{}", job.report());
    }
}

#[test]
fn a_gpu_that_falls_off_the_bus_without_an_xid_is_lost() {
    let lab = one_node().start();
    for text in [
        "NVRM: GPU 0000:c0:00.0: GPU has fallen off the bus.",
        r"NVRM: The NVIDIA GPU 0000:c0:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus and is not responding to commands.",
    ] {
        let job = lab.submit("--gres=gpu:1", "gpuload --secs 1; pause");
        job.await_pause();
        log(&lab, text);
        assert_eq!(harms(&job.resume().completed()), [(FaultKind::GpuLost, Harm::Hardware)]);
    }
}

#[test]
fn a_failed_switch_is_the_nodes_fault_and_hits_only_the_job_that_broke_down_with_it() {
    let lab = one_node().start();
    let both = "gpuload --secs 2 & gpuload --gpu 1 --secs 2; wait";
    let hit = lab.submit("--gres=gpu:2", &format!("{both}; pause; exit 1"));
    let completed = lab.submit("--gres=gpu:1", "gpuload --secs 2; pause");
    let failed_alone = lab.submit("--gres=gpu:1", "gpuload --secs 2; pause; exit 1");
    let jobs = [(&hit, true), (&completed, false), (&failed_alone, false)];
    jobs.iter().for_each(|(job, _)| _ = job.await_pause());
    log(&lab, "nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48 LTSSM Fault Up");
    for (job, is_hit) in jobs {
        assert_eq!(harms(&job.resume().outcome()), [(FaultKind::Nvswitch, Harm::Hardware)]);
        let report = job.report();
        assert!(report.contains("an NVSwitch failed with SXid 20034"), "{report}");
        assert_eq!(report.contains(RUN_AGAIN), is_hit, "{report}");
    }
    let listed = &gpuacct(&lab, "root", "faults")[0];
    assert_eq!((listed["xid"].as_u64(), listed["job_count"].as_u64()), (Some(20034), Some(1)));
}

#[test]
fn a_contained_error_hits_one_mig_instance_and_an_uncontained_one_hits_all() {
    let setup = one_node().without_cgroups().hardware(|_, gpus| gpus[0].split(2));
    let lab = with_uuids_from_the_comment(setup);
    let submit = |instance| {
        let uuid = mig_uuid(0, instance);
        let script = format!("CUDA_VISIBLE_DEVICES={uuid} gpuload --secs 1; pause; sampled");
        let job = lab.submit(&format!("--gres=gpu:1 --comment={uuid}"), &script);
        job.await_pause();
        job
    };
    let failure = (FaultKind::Xid, Harm::Hardware);
    // The simulated driver numbers its instances from 1.
    for (xid, words, is_heard, of_neighbour) in [
        (94, "Contained", false, vec![]),
        (94, "Contained", true, vec![]),
        (95, "Uncontained", true, vec![failure]),
    ] {
        let (neighbour, named) = (submit(0), submit(1));
        log(&lab, &format!("NVRM: Xid (PCI:0000:c0:00 GPU-I:02): {xid}, pid=7, {words}"));
        if is_heard {
            lab.on("n1", &format!("gpusim xid 0 {xid} --instance 2"));
        }
        assert_eq!(harms(&neighbour.resume().completed()), of_neighbour);
        assert_eq!(harms(&named.resume().completed()), [failure]);
    }
}
