//! A node remembers its failed GPUs, and shows them. `draining` has what is done about them.

use gpuacct_lab::portal::{BEHIND_PROXY, columns};
use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

use crate::now::CONFIG;
use crate::refusal;

/// Gives the exit status of `gpuacct check` on that node, and its lines.
pub fn check(lab: &Lab, node: &str) -> (i32, Vec<String>) {
    let output = lab.try_run(node, "root", "gpuacct check");
    let lines = String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect();
    (output.status.code().unwrap(), lines)
}

const SOUND: (i32, Vec<String>) = (0, Vec::new());

fn reboot(lab: &Lab, node: &str) {
    lab.root(&format!("lab-node power_off {node}; lab-node power_on {node}"));
    lab.await_slurmd(node);
}

#[scenario(each_release)]
fn each_failed_gpu_shows_while_its_job_runs_and_outlasts_the_relay_and_slurmdbd() {
    let lab = Lab::of(2).config(CONFIG).start();
    lab.start_relay("n1");
    let job = lab.submit("-w n2 --gres=gpu:3", "gpuload --secs 1; pause; exit 1");
    job.await_pause();
    lab.on("n2", "gpusim xid 0 79; gpusim lose 0; gpusim xid 2 48");
    let await_states = |states: &str| {
        until(&format!("n2's GPUs to be {states}"), || {
            lab.on("n1", "gpuacct now --nodes -N n2 -nP -o state").replace('\n', " ") == states
        })
    };
    let listed = || {
        let output = lab.try_run("n1", "root", "gpuacct faults -nP -o gpu,xid,now,serial,pci,jobs");
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        text.lines().filter(|line| line.contains("failed")).collect::<Vec<_>>().join(" ")
    };
    let both = "0|79|failed|1650000000000|0000:c0:00.0|1 2|48|failed|1650000000002|0000:c2:00.0|1";
    await_states("faulty idle faulty free");
    until("both to be listed", || listed() == both);
    for command in ["gpuacct faults", "gpuacct now --nodes"] {
        let text = lab.on("n1", &format!("COLUMNS=200 {command}"));
        assert!(
            text.contains("the GPU fell off the bus") && text.contains("could not correct"),
            "{text}"
        );
    }
    assert_eq!(job.state(), "RUNNING");

    job.resume().outcome();
    assert!(job.report().contains("Run the job again with --exclude=n2,"), "{}", job.report());
    assert_eq!(listed(), both, "the record adds nothing to what is listed");
    lab.kill_relay("n1");
    lab.start_relay("n1");
    lab.root("lab-head stop slurmdbd");
    await_states("faulty free faulty free");
    assert_eq!(listed(), both);
    lab.root("lab-head start slurmdbd");

    let (status, lines) = check(&lab, "n2");
    assert!(status == 1 && lines.len() == 2, "{lines:?}");
    assert!(lines.iter().any(|line| line.starts_with("Xid 48 on n2 GPU 2 at ")), "{lines:?}");
    let doctor = String::from_utf8(lab.try_run("n2", "root", "gpuacct doctor").stdout).unwrap();
    assert!(doctor.contains("GPU 0 doesn't answer") && !doctor.contains("gres.conf"), "{doctor}");
    let logged = lab.syslog().iter().filter(|line| line.contains("a GPU of n2 has failed")).count();
    assert_eq!(logged, 2);

    lab.on("n2", "gpusim reset 2");
    assert_eq!(check(&lab, "n2").1.len(), 1);
    await_states("faulty free free free");
    lab.assert_unharmed();
}

#[test]
fn the_portal_shows_a_failed_gpu_with_its_ticket() {
    let lab = Lab::of(1).config(&format!("{CONFIG}{BEHIND_PROXY}")).start();
    lab.start_relay("n1");
    lab.enter_network();
    let portal = lab.start_portal("n1", "root", "");
    portal.await_index();
    lab.submit("--gres=gpu:1", "gpuload --secs 1; gpusim xid 0 79; sleep 900");
    for path in ["/nodes", "/nodes/n1"] {
        let failed =
            |page: &serde_json::Value| columns(&page["failed_gpus"], &["gpu", "meaning", "serial"]);
        portal.await_api("root", path, failed, "0|the GPU fell off the bus|1650000000000");
    }
}

#[test]
fn a_gpu_that_is_lost_between_jobs_is_remembered_until_it_is_sound_again() {
    let lab = Lab::of(1).start();
    lab.submit("--gres=gpu:1", "true").completed();
    lab.on("n1", "gpusim lose 3");
    lab.submit("--gres=gpu:1", "gpuload").completed().assert_exact([1, 1, 100, 100]);
    lab.await_log("a GPU of n1 has failed: GPU 3: the GPU no longer answers");
    let failed = || {
        let output = lab.try_run("n1", "root", "gpuacct check --json").stdout;
        columns(
            &serde_json::from_slice(&output).unwrap(),
            &["gpu", "kind", "serial", "pci", "vbios"],
        )
    };
    let ticket = "3|gpu_lost|1650000000003|0000:c3:00.0|96.00.74.00.01";
    assert_eq!(failed(), ticket);
    assert!(refusal(&lab, "n1", "root", "gpuacct check --clear 3").contains("can't be cleared"));

    // NVML's field 230 is the recovery action, and 2 is a reboot.
    reboot(&lab, "n1");
    lab.on("n1", "gpusim count 3 230 2");
    assert_eq!(failed(), ticket);
    reboot(&lab, "n1");
    assert_eq!(check(&lab, "n1"), SOUND);
    lab.await_log("no longer counts as failed");
}

#[test]
fn check_fails_for_a_failed_gpu_and_for_nothing_else() {
    let lab = Lab::of(1).on_each_node(": >/dev/kmsg").hardware(|_, gpus| gpus[3].split(2)).start();
    let log = |number: u32, place: &str, xid: u32| {
        lab.on(
            "n1",
            &format!(
                "echo '4,{number},2,-;NVRM: Xid (PCI:0000:{place}): {xid}, pid=7' >>/dev/kmsg"
            ),
        );
    };
    for config in ["[faults]\ndrian = true", "[[[", ""] {
        lab.set_config(config);
        assert_eq!(check(&lab, "n1"), SOUND, "{config}");
    }
    for trouble in ["fail all 999", "crash all", "hang all"] {
        lab.on("n1", &format!("gpusim {trouble}"));
        assert_eq!(check(&lab, "n1"), SOUND, "{trouble}");
        lab.on("n1", "gpusim heal");
    }
    let harmless =
        [("c0:00", 13), ("c0:00", 63), ("c1:00", 94), ("c3:00 GPU-I:01", 94), ("c3:00", 48)];
    (1..).zip(harmless).for_each(|(number, (place, xid))| log(number, place, xid));
    lab.on(
        "n1",
        "echo '12,6,2,-;NVRM: Xid (PCI:0000:c0:00): 79, written by a program' >>/dev/kmsg",
    );
    assert_eq!(check(&lab, "n1"), SOUND);
    assert_eq!(check(&lab, "head"), SOUND);

    log(7, "c1:00", 48);
    let (status, lines) = check(&lab, "n1");
    assert!(
        status == 1 && lines.len() == 1 && lines[0].contains("serial 1650000000001"),
        "{lines:?}"
    );
    assert!(refusal(&lab, "n1", "alice", "gpuacct check --clear all").contains("only root"));
    assert_eq!(check(&lab, "n1").0, 1);
    assert!(refusal(&lab, "n1", "root", "gpuacct check --clear 2").contains("no failed GPU here"));
    lab.on("n1", "gpuacct check --clear 1");
    assert_eq!(check(&lab, "n1"), SOUND);
    lab.assert_unharmed();
}
