//! Jobs on AMD's GPUs, whose /sys is made up. `amd_faults` has their failures, and `amd_library`
//! compares our figures with AMD's own.

use std::fs::File;

use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER};
use gpuacct_lab::{Install, Lab, nvidias_words, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Reason, Spared, Status, Vendor};
use gpusim::amd::{mi210, mi250x, mi300};
use gpusim::card::Card;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::Value;

use crate::idle::{POLICY, cancelled, survivor};
use crate::now::CONFIG;
use crate::{ADVISE_ALL, assert_near, gpuacct, refusal};

/// Gives the lines of doctor's findings on a node, whatever its exit status.
fn doctor(lab: &Lab, node: &str) -> String {
    String::from_utf8(lab.try_run(node, "root", "gpuacct doctor").stdout).unwrap()
}

#[scenario(each_release)]
fn one_cluster_measures_both_vendors_and_an_amd_jobs_report_has_amds_words() {
    let lab = Lab::of(2)
        .amd(|node| if node == 2 { mi250x(2, 2) } else { Vec::new() })
        .config(ADVISE_ALL)
        .start();
    let load = "gpuload --secs 10 --util 20 --mib 2048";
    let both = format!("{load} & {load} --gpu 1; wait");
    let [nvidia, amd] =
        ["n1", "n2"].map(|node| lab.submit(&format!("-w {node} --gres=gpu:2"), &both));
    nvidia.completed().assert_exact([4, 4, 4096, 4096]);
    assert_eq!(nvidia.outcome().record.gpuacct.vendors, [Vendor::Nvidia].into());
    let outcome = amd.completed();
    assert_near(outcome.record.gpusecs, 4, 1, &outcome);
    assert_eq!(outcome.figures()[2..], [Some(4096); 2]);
    assert_eq!(outcome.record.gpuacct.vendors, [Vendor::Amd].into());
    let report = amd.report();
    for words in [
        "Wasteful",
        "Waiting is unknown",
        "(GPUs only, one sensor for 2)",
        "Try fewer GPUs",
        "keeps no busy time",
    ] {
        assert!(report.contains(words), "{report}");
    }
    let in_full = lab.alice(&format!("gpuacct show {} --all", amd.id));
    assert!(in_full.contains("AMD Instinct MI250X"), "{in_full}");
    assert_eq!(nvidias_words(&(report + &in_full)), [""; 0], "{in_full}");

    let mixed = lab.submit("-N2 --gres=gpu:1", "srun gpuload --secs 4").completed();
    assert_near(mixed.record.gpusecs, 8, 1, &mixed);
    assert_eq!(mixed.record.gpuacct.vendors, [Vendor::Nvidia, Vendor::Amd].into());
    let on_amd = doctor(&lab, "n2");
    assert!(
        on_amd.contains("amdgpu 6.12.12, with 4 GPUs") && on_amd.contains("all can be read"),
        "{on_amd}"
    );
    assert!(!on_amd.contains("persistence") && !on_amd.contains("nvidia"), "{on_amd}");
    assert_eq!(lab.driver("n2").calls, 0, "NVML was asked on AMD's node");
    lab.assert_unharmed();
}

/// Slurm asks AMD's real library here. Debian has no such plugin for Slurm 22.05.
#[test]
fn with_cgroups_each_job_gets_the_gpu_that_autodetect_gave_it() {
    for release in ["24.11", "26.05"] {
        let lab = Lab::of(1)
            .release(release)
            .amd(|node| mi210(node, 4))
            .gres("gpu:4", "AutoDetect=rsmi\n")
            .start();
        let jobs = [1, 2, 3, 4].map(|nth| {
            let job = lab.submit("--gres=gpu:1", &format!("gpuload --secs 3 --mib {nth}00; pause"));
            job.await_pause();
            job
        });
        let found = jobs.map(|job| {
            let outcome = job.resume().completed();
            (outcome.gpu().index, outcome.gpu().minor.unwrap(), outcome.figures()[2].unwrap())
        });
        assert_eq!(found, [(0, 130, 100), (1, 131, 200), (2, 129, 300), (3, 128, 400)]);
        assert!(doctor(&lab, "n1").contains("are the driver's 0, 1, 2, 3"));
    }
}

#[test]
fn a_job_that_rocm_sends_to_another_gpu_than_slurms_is_neither_accused_nor_cancelled() {
    let lab =
        Lab::of(1).amd(|node| mi210(node, 4)).gres("gpu:4", "AutoDetect=rsmi\n").without_cgroups();
    let lab = lab.config("[idle]\nwarn_secs = 4\n").start();
    let outcome = lab.submit("--gres=gpu:1", "gpuload --secs 12").completed();
    outcome.assert_lacks(Reason::MappingAmbiguous);
    let details = &outcome.record.gpuacct;
    assert_eq!(
        (details.status, outcome.record.gpusecs, &details.idle),
        (Status::Unknown, None, &None)
    );
    assert!(doctor(&lab, "n1").contains("set ConstrainDevices=yes"));
}

#[test]
fn with_cgroups_the_policy_cancels_only_a_job_with_no_process_on_its_gpu_and_now_and_the_portal_show_them()
 {
    let config = format!("{CONFIG}{POLICY}{BEHIND_PROXY}");
    let lab = Lab::of(1).amd(|node| mi300(node, Card::Mi300a, 4, 1, 8)).config(&config).start();
    lab.start_relay("n1");
    let spinning = lab.submit("--gres=gpu:1", "gpuload --profile waiting --secs 900");
    let holding = lab.submit("--gres=gpu:1", "gpuload --secs 1 --idle-after 900");
    holding.await_output("WARNING");
    cancelled(&lab.submit("--gres=gpu:1", "sleep 900"));
    until("`now` to show both", || {
        lab.on("n1", "gpuacct now --nodes -nP -o gpu,state,power_watts").replace('\n', " ")
            == "0|busy|180 1|idle|140 2|free| 3|free|"
    });
    assert_eq!(survivor(&lab, &holding).spared, Some(Spared::Sampled));
    assert_eq!(survivor(&lab, &spinning).warned, None);
    let report = spinning.report();
    assert!(!report.contains("Hung") && report.contains("GPUs with their CPUs"), "{report}");

    lab.root(OWN_USER);
    let (portal, browser) = lab.portal_and_browser();
    portal.await_index();
    portal.open(&browser, "alice", &format!("/jobs/{}", spinning.id));
    browser.unfold();
    browser.await_text("main", "AMD Instinct MI300A");
    assert_eq!(nvidias_words(&browser.texts("main").concat()), [""; 0]);
    let waiting = |page: &Value| {
        let busy = page["last_day"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|row| row["working_gpu_hours"].as_f64() > Some(0.0));
        busy.map(|row| row["waiting_gpu_hours"].to_string()).unwrap_or_default()
    };
    portal.await_api("root", "/cluster", waiting, "null");
}

#[test]
fn run_measures_the_gpus_that_rocm_shows_and_its_trace_replays() {
    let lab = Lab::of(1).amd(|node| mi210(node, 4)).install(Install::None).start();
    let run = "ROCR_VISIBLE_DEVICES=1 gpuacct run --json live.json --trace trace.gz -- gpuload --secs 6 --util 50 --mib 700 2>&1";
    let report = lab.run("n1", "alice", run);
    assert_eq!(nvidias_words(&report), [""; 0], "{report}");
    let live: Value = serde_json::from_str(&lab.alice("cat live.json")).unwrap();
    let gpus = &live["gpuacct"]["per_node"][0]["per_gpu"];
    assert_eq!((&live["gpusecs"], &live["maxmem"]), (&3.into(), &(700 << 20).into()), "{live}");
    assert_eq!((gpus.as_array().unwrap().len(), &gpus[0]["minor"]), (1, &129.into()));
    let replayed = gpuacct(&lab, "alice", "replay trace.gz");
    assert_eq!(replayed["gpuacct"]["per_node"][0]["per_gpu"], *gpus);
    assert_eq!(replayed["gpuacct"]["vendors"], live["gpuacct"]["vendors"]);
    let trace = lab.alice("zcat trace.gz");
    assert!(trace.contains("gpu_metrics: ") && !trace.contains("alice"));
    assert!(refusal(&lab, "n1", "alice", "gpuacct selftest").contains("only for NVIDIA's GPUs"));
}

#[test]
fn nothing_opens_the_compute_device_and_a_cpus_graphics_make_no_gpu_node() {
    let hardware = |node| {
        let mut gpus = mi210(node, 1);
        gpus[0].turn_into([Card::Mi210, Card::Radeon][node - 1]);
        gpus
    };
    let lab = Lab::of(2).amd(hardware).gres("", "").start();
    let opens = Inotify::init(InitFlags::IN_NONBLOCK).unwrap();
    opens.add_watch(&lab.path("/dev/kfd"), AddWatchFlags::IN_OPEN).unwrap();
    let status =
        |node| lab.submit(node, "gpuacct run -- sleep 1").completed().record.gpuacct.status;
    assert_eq!(["-w n1", "-w n2"].map(status), [Status::Unused, Status::NoGpu]);
    lab.on("n1", "gpuacct check");
    assert!(doctor(&lab, "n1").contains("with 1 GPU"));
    assert!(opens.read_events().is_err());
    File::open(lab.path("/dev/kfd")).unwrap();
    assert!(opens.read_events().is_ok(), "the watch itself works");
}
