//! Whatever the driver does, the job ends well, the node stays up and the record says what it lacks.

use std::fs;

use gpuacct_lab::{Lab, Outcome, layout, until};
use gpuacct_marks::scenario;
use gpuacct_record::{FaultKind, Reason, Status};

use crate::{IMPATIENT, LOAD_BY_NODE, refusal};

fn assert_unknown(outcome: &Outcome, reason: Reason) {
    assert_eq!((outcome.record.gpuacct.status, outcome.figures()), (Status::Unknown, [None; 4]));
    outcome.assert_lacks(reason);
}

#[scenario(slow)]
fn no_driver() {
    let lab = Lab::of(1).hardware(|_, gpus| gpus.clear()).start();
    let not_loaded = lab.submit("--gres=gpu:2", "true");
    assert_unknown(&not_loaded.completed(), Reason::NoDriver);
    assert!(not_loaded.report().contains("Its 2 GPUs could not be measured."));
    lab.root("rm /usr/lib/libnvidia-ml.so.1");
    assert_unknown(&lab.submit("--gres=gpu:1", "true").completed(), Reason::NoDriver);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn nvidias_real_libraries_without_their_kernel_module() {
    // On a host with GPUs, the libraries would make the device file that leads to its module.
    let lab = Lab::of(1).on_each_node("mount -o remount,bind,ro /dev").start();
    for (release, ..) in layout::DRIVERS {
        for name in ["libnvidia-ml.so.1", "libcuda.so.1"] {
            fs::copy(layout::driver(release).join(name), lab.path("/usr/lib").join(name)).unwrap();
        }
        assert_unknown(&lab.submit("--gres=gpu:1", "true").completed(), Reason::NoDriver);
        // A library that can't be loaded counts as no driver too, but with other words.
        let said = refusal(&lab, "n1", "alice", "gpuacct selftest");
        assert!(said.contains("driver is not loaded"), "with {release}: {said}");
        let said = refusal(&lab, "n1", "alice", "gpuacct selftest-load");
        assert!(said.contains("no CUDA-capable device is detected"), "with {release}: {said}");
    }
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_hang_at_the_start_on_the_collectors_node() {
    let lab = Lab::of(2).config(IMPATIENT).start();
    lab.on("n1", "gpusim hang nvmlInit_v2");
    let job = lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE);
    let outcome = job.completed();
    assert_eq!(outcome.figures(), [2, 2, 200, 200].map(Some));
    assert_eq!((outcome.node("n1").busy_ms, outcome.record.gpuacct.reported), (None, 2));
    outcome.assert_lacks(Reason::DriverHung);
    assert!(job.report().contains("the NVIDIA driver stopped answering (n1)"));
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_slow_start_goes_on_behind_the_job() {
    let lab = Lab::of(1).config(IMPATIENT).start();
    lab.on("n1", "gpusim hang nvmlInit_v2");
    let outcome = lab.submit("--gres=gpu:1", "gpusim heal; sampled; gpuload --secs 2").completed();
    assert_eq!(outcome.figures(), [2, 2, 100, 100].map(Some));
    outcome.assert_lacks(Reason::LateStart);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_hang_in_mid_job_or_at_the_end_keeps_what_was_measured() {
    let lab = Lab::of(1).config(IMPATIENT).start();
    let saved =
        "until grep -q '\"finished\":\\[\\[' /run/gpuacct/job-*/gpus.json; do sleep 0.1; done";
    for waits in [true, false] {
        let job = lab.submit("--gres=gpu:1", "gpuload --secs 2; pause");
        job.await_pause();
        lab.on("n1", &format!("{saved}; gpusim hang all"));
        if waits {
            lab.await_log("the driver doesn't answer");
        }
        let outcome = job.resume().completed();
        assert_eq!(outcome.figures(), [2, 2, 100, 100].map(Some));
        outcome.assert_lacks(Reason::DriverHung);
        lab.assert_unharmed();
        lab.on("n1", "gpusim heal");
    }
    lab.on("n1", "gpusim hang nvmlShutdown");
    lab.submit("--gres=gpu:1", "gpuload").completed().assert_exact([1, 1, 100, 100]);
    assert_eq!(lab.driver("n1").monitors, 0);
}

#[scenario(slow)]
fn a_process_stuck_in_the_driver_is_neither_waited_for_nor_multiplied_with_cgroups() {
    let lab = Lab::of(1).config(IMPATIENT).start();
    lab.on("n1", "gpusim stick nvmlInit_v2");
    assert_unknown(&lab.submit("--gres=gpu:1", "gpuload").completed(), Reason::DriverHung);
    let calls = lab.driver("n1").calls;
    for _ in 0..2 {
        assert_unknown(&lab.submit("--gres=gpu:1", "gpuload").completed(), Reason::DriverStuck);
    }
    assert_eq!(lab.driver("n1").calls, calls);
    until("one process to be left", || lab.processes("n1").lines().count() == 1);

    lab.on("n1", "gpusim heal; echo THAWED >/sys/fs/cgroup/freezer/stuck/freezer.state");
    until("it to end", || lab.processes("n1").is_empty());
    lab.submit("--gres=gpu:1", "gpuload").completed().assert_exact([1, 1, 100, 100]);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_driver_that_crashes_its_caller() {
    let lab = Lab::of(1).each_gpu(|gpu| gpu.persistence = true).start();
    let once = lab.submit("--gres=gpu:1", "gpuload --secs 1; pause; gpuload --secs 2");
    once.await_pause();
    crate::kill(&lab, "n1", "gpuacct-sample");
    let outcome = once.resume().completed();
    outcome.assert_exact([3, 3, 100, 100]);
    assert!(outcome.gives(Reason::Interrupted));

    lab.on("n1", "gpusim crash nvmlDeviceGetUtilizationRates");
    assert_unknown(&lab.submit("--gres=gpu:1", "gpuload").completed(), Reason::DriverCrashed);
    lab.await_log("the sampler died: signal: 6");
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_lost_gpu_costs_only_its_own_figures() {
    let lab = Lab::of(1).without_cgroups().start();
    let script =
        "gpuload --secs 1 --mib 100; sampled; gpusim lose 0; gpuload --gpu 1 --secs 2 --mib 200";
    let during = lab.submit("--gres=gpu:2", script).completed();
    assert_eq!(during.figures(), [3, 3, 300, 300].map(Some));
    during.assert_lacks(Reason::GpuLost);
    assert!(during.gpu().joules.is_none() && during.record.gpuacct.energy.unwrap().partial);
    let fault = &during.record.gpuacct.faults[0];
    assert_eq!((fault.kind, fault.gpu), (FaultKind::GpuLost, Some(0)));

    let after = lab.submit("--gres=gpu:2", "gpuload --gpu 1 --secs 2 --mib 200").completed();
    assert_eq!(after.figures(), [2, 2, 200, 200].map(Some));
    after.assert_lacks(Reason::GpuLost);
    lab.assert_unharmed();
}

const NODES: usize = 4;
const OWN_LIBRARY: &str = "cp /usr/lib/libnvidia-ml.so.1 /srv/$NODE.so; mount --bind /srv/$NODE.so /usr/lib/libnvidia-ml.so.1";

/// For each NVML function that a job makes gpuacct call, `sabotage` breaks it on a node, and a job
/// there must then get figures that are right or absent.
fn break_each_function(sabotage: impl Fn(&Lab, &str, &str)) {
    let lab = Lab::of(NODES).hardware(|_, gpus| gpus[3].split(1)).on_each_node(OWN_LIBRARY).start();
    let script = "gpusim xid 0 13; gpuload --secs 2 --mib 300";
    lab.submit("-w n1 --gres=gpu:1", script).completed();
    let functions = lab.driver("n1").functions_called;
    assert!(functions.len() > 30, "{functions:?}");
    for round in functions.chunks(NODES) {
        let submit = |(node, function): (usize, &String)| {
            sabotage(&lab, &format!("n{node}"), function);
            lab.submit(&format!("-w n{node} --gres=gpu:1"), script)
        };
        let jobs: Vec<_> = (1..).zip(round).map(submit).collect();
        for (job, function) in jobs.iter().zip(round) {
            let outcome = job.completed();
            let (details, context) =
                (&outcome.record.gpuacct, format!("{function}: {}", outcome.comment));
            match outcome.figures() {
                [Some(2), Some(2), Some(300), Some(300)] => {}
                [None | Some(1..=3), _, None | Some(300), _] => {
                    assert!(!details.complete, "{context}")
                }
                _ => panic!("{context}"),
            }
            assert!(!outcome.gives(Reason::DriverCrashed), "{context}");
            let numbers = outcome.comment.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            let mut numbers = numbers.filter_map(|word| word.parse::<u64>().ok());
            assert!(
                numbers.all(|number| number < 1 << 40 && number != u64::from(u32::MAX)),
                "{context}"
            );
        }
    }
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_sentinel_from_any_call() {
    break_each_function(|lab, node, function| {
        _ = lab.on(node, &format!("gpusim heal; gpusim sentinel {function}"))
    });
}

#[scenario(slow)]
fn an_error_from_any_call() {
    break_each_function(|lab, node, function| {
        _ = lab.on(node, &format!("gpusim heal; gpusim fail {function} 999"))
    });
}

#[scenario(slow)]
fn any_symbol_missing() {
    break_each_function(|lab, node, function| {
        hide_symbols(lab, node, &[function]);
    });
}

fn hide_symbols(lab: &Lab, node: &str, functions: &[&str]) {
    let mut library = fs::read(lab.path("/usr/lib/libnvidia-ml.so.1")).unwrap();
    for function in functions {
        let name = format!("\0{function}\0");
        let at = library.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
        library[at + 1] = b'X';
    }
    fs::write(lab.path(&format!("/srv/{node}.so")), library).unwrap();
}

#[test]
fn driver_470_gives_processes_and_memory_through_its_earlier_calls() {
    let lab =
        Lab::of(1).each_gpu(|gpu| gpu.peak_reads_zero = true).on_each_node(OWN_LIBRARY).start();
    let listed = include_str!("../lab/driver-470-lacks").lines();
    let lacking: Vec<_> = listed.filter(|line| !line.starts_with('#')).collect();
    hide_symbols(&lab, "n1", &lacking);
    let outcome = lab.submit("--gres=gpu:1", "gpuload --secs 2 --mib 640").completed();
    outcome.assert_exact([2, 2, 640, 640]);
    assert_eq!(outcome.gpu().total_bytes, Some(81_559 << 20));
    let called = lab.driver("n1").functions_called;
    assert!(!called.iter().any(|function| lacking.contains(&function.as_str())), "{called:?}");
    lab.assert_unharmed();
}

#[test]
fn traffic_to_a_grace_cpus_memory_is_work_and_no_waiting() {
    let lab = Lab::of(1).start();
    let outcome = lab.submit("--gres=gpu:1", "gpuload --profile host-memory --secs 6").completed();
    let work = outcome.gpu().work_ms.as_ref().unwrap();
    assert!(work.working > Some(5000), "{work:?}");
}
