//! What a job waits for, and what its nodes draw. `lab-host` stands in for the hardware.

use gpuacct_lab::{Lab, Outcome, until};
use gpuacct_record::{FaultKind, Host, PowerMeter};

use crate::{ADVISE_ALL, assert_near, gpuacct};

const NODE_WATTS: u64 = 2000;
const FAR_GPUS: &str = "cd /sys/bus/pci; mount -t tmpfs tmpfs devices
    for gpu in $(printf 'devices/0000:%02x:00.0 ' {0..255}); do mkdir $gpu; echo 4000 >$gpu/local_cpulist; done";

fn host(outcome: &Outcome) -> &Host {
    outcome.node("n1").host.as_ref().unwrap_or_else(|| panic!("{}", outcome.comment))
}

#[test]
fn with_cgroups_small_files_and_ethernet_are_named_and_each_figure_is_exact() {
    let lab = Lab::of(2).with_made_up_hosts(FAR_GPUS).config(ADVISE_ALL).start();
    let count = "lab-host count opens=90000 lustre=$((900 << 20)) gpfs=4096 words=25 ethernet=$((5 << 30)) flaps=1";
    let job = lab
        .submit("-N2 --gres=gpu:1", &format!("srun bash -c '{count}; gpuload --util 30 --secs 8'"));
    let outcome = job.completed();
    let details = &outcome.record.gpuacct;
    let own = details.own_host();
    assert_eq!(
        [own.fs_read_bytes, own.fs_written_bytes, own.rdma_tx_bytes, own.ethernet_rx_bytes],
        [1800 << 20, 8192, 200, 10 << 30].map(Some),
        "{}",
        outcome.comment
    );
    assert_eq!(own.far_tasks, Some(2));
    assert_eq!(Vec::from_iter(details.file_systems.keys()), ["scratch", "work"]);
    assert!(details.faults.iter().all(|fault| fault.kind == FaultKind::LinkDown));
    let energy = details.energy.unwrap();
    assert_eq!((energy.meter, energy.split), (Some(PowerMeter::Hwmon), false));
    assert_near(
        Some(energy.joules),
        details.allocsecs.unwrap() * NODE_WATTS,
        4 * NODE_WATTS,
        &outcome,
    );
    assert!(details.timeline.as_ref().unwrap().more.contains_key("files_mib_s"));

    let report = job.report();
    for words in [
        "opened 180000 files on scratch",
        "over Ethernet",
        "a link went down 1 time on n2",
        "(whole nodes, by power sensors)",
    ] {
        assert!(report.contains(words), "{words} is not in\n{report}");
    }
    let in_full = lab.alice(&format!("gpuacct show {} --all", job.id));
    for words in ["scratch (lustre)", "work (gpfs)", "Fast network sent"] {
        assert!(in_full.contains(words), "{words} is not in\n{in_full}");
    }
    let busiest = &gpuacct(&lab, "alice", "top --by filesystem")[0];
    assert!(
        busiest["filesystem"] == "scratch" && busiest["fs_read_bytes"] == 1800_u64 << 20,
        "{busiest}"
    );
    let doctor =
        String::from_utf8(lab.try_run("n1", "root", "gpuacct doctor --csv").stdout).unwrap();
    for source in [
        "Lustre (scratch)",
        "GPFS (work)",
        "network (Ethernet, InfiniBand)",
        "node power (power sensors)",
    ] {
        assert!(doctor.contains(source), "{source} is not in\n{doctor}");
    }
}

#[test]
fn with_cgroups_two_jobs_split_the_nodes_energy_and_its_counters_feed_no_finding() {
    let lab = Lab::of(1).with_made_up_hosts("").config(ADVISE_ALL).start();
    let idle = lab.submit_as("bob", "--gres=gpu:1", "pause");
    idle.await_pause();
    let script = "lab-host count opens=90000 lustre=4096; gpuload --util 30 --secs 10";
    let job = lab.submit("--gres=gpu:1", script);
    let busy = job.completed();
    idle.resume();
    let idle = idle.completed();

    let [busy_joules, idle_joules] =
        [&busy, &idle].map(|outcome| host(outcome).node_joules.unwrap());
    let [busy_secs, idle_secs] =
        [&busy, &idle].map(|outcome| outcome.record.gpuacct.allocsecs.unwrap());
    assert_near(Some(busy_joules + idle_joules), idle_secs * NODE_WATTS, 2 * NODE_WATTS, &idle);
    // The jobs have as many cores, so the busy one gets half, and half of what its GPU drew more.
    let more = busy.gpu().joules.unwrap() - idle.gpu().joules.unwrap() * busy_secs / idle_secs;
    assert_near(Some(busy_joules), (busy_secs * NODE_WATTS + more) / 2, NODE_WATTS, &busy);
    assert!(
        busy.record.gpuacct.file_systems["scratch"].shared && host(&busy).shared_nodes == Some(1)
    );
    let report = job.report();
    assert!(report.contains("its share of the nodes") && !report.contains("files"), "{report}");
}

#[test]
fn with_cgroups_sources_that_hang_hold_up_neither_the_job_nor_the_others() {
    let hang = "for file in /sys/kernel/debug/lustre/llite/*/stats /sys/class/gpfs/answer /sys/class/hwmon/*/device/power1_average; do rm $file; mkfifo $file; done";
    let lab = Lab::of(1).with_made_up_hosts(hang).start();
    let script =
        "echo 25 >/sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data; gpuload --secs 3";
    let job = lab.submit("--gres=gpu:1", script);
    let outcome = job.completed();
    outcome.assert_exact([3, 3, 100, 100]);
    let host = host(&outcome);
    assert_eq!([host.fs_read_bytes, host.node_joules, host.rdma_rx_bytes], [None, None, Some(100)]);
    assert!(host.cpu_ms.is_some() && job.report().contains("GPUs only"), "{}", outcome.comment);
    until("the watcher to end", || !lab.processes("n1").contains("gpuacct-watch"));
    until("mmpmon to be ended", || !lab.on("n1", "ps -eo args").contains("gpfs/answer"));
    assert!(!lab.syslog().concat().contains("not ready"), "{:?}", lab.syslog());
}

#[test]
fn with_cgroups_a_meters_unknown_is_not_billed_and_mapped_files_are_counted() {
    let unknown = "echo 4294967295000 >/sys/class/hwmon/hwmon0/device/power1_average";
    let lab = Lab::of(1).with_made_up_hosts(unknown).start();
    let job = lab.submit("--gres=gpu:1", "lab-host count faults=1000; gpuload --secs 3");
    let outcome = job.completed();
    let page: u64 = lab.on("n1", "getconf PAGESIZE").parse().unwrap();
    let host = host(&outcome);
    assert_eq!([host.fs_read_bytes, host.node_joules], [Some(1000 * page), None]);
    assert!(job.report().contains("GPUs only"), "{}", outcome.comment);
}

#[test]
fn with_cgroups_real_processes_give_their_software_threads_and_stalls() {
    let config = format!("{ADVISE_ALL}[host.applications]\nfold = 'run_fold'\nother = 'nothing'");
    let lab = Lab::of(1).config(&config).start();
    let script = r#"cp /usr/lib/*/libm.so.6 libtorch_cuda.so; cp libtorch_cuda.so libcudart.so.12.4.127
        export LOADEDMODULES=gcc/13:cuda/12.4 APPTAINER_CONTAINER=/home/alice/secret/ml.sif
        export LD_PRELOAD="$PWD/libtorch_cuda.so $PWD/libcudart.so.12.4.127"
        for n in {1..12}; do nice -n 19 perl -e '1 while time < $^T + 7' run_fold & done; wait"#;
    let job = lab.submit("--gres=gpu:1", script);
    let outcome = job.completed();
    let software = serde_json::to_value(&outcome.record.gpuacct.software).unwrap();
    let expected = serde_json::json!({
        "applications": ["fold"], "frameworks": ["PyTorch"], "modules": ["cuda/12.4", "gcc/13"],
        "containers": ["ml.sif"], "cuda": ["12.4"], "loaded_cuda": true,
    });
    assert_eq!(software, expected);
    assert_near(host(&outcome).running_threads, 9, 3, &outcome);
    let has_stalls = std::fs::read("/proc/pressure/cpu").is_ok();
    assert_eq!(host(&outcome).cpu_stall_ms > Some(1000), has_stalls, "{}", outcome.comment);
    assert!(job.report().contains("though it loaded CUDA"), "{}", job.report());
    assert_eq!(gpuacct(&lab, "alice", "top --by software")[0]["software"], "fold");

    lab.set_config(&format!("record.names = false\n{config}"));
    let nameless = lab.submit("--gres=gpu:1", &script.replace("+ 7", "+ 3")).completed();
    assert!(nameless.record.gpuacct.software.kinds().iter().all(|(_, names)| names.is_empty()));
}

#[test]
fn with_cgroups_now_and_the_series_have_a_running_jobs_files() {
    let config = "prometheus.textfile_dir = '/tmp'\n[relay]\nhosts = ['n1']\nreport_secs = 2";
    let lab = Lab::of(1).with_made_up_hosts("").config(config).start();
    lab.on("n1", "setsid -f gpuacct relay </dev/null >/dev/null 2>&1");
    lab.submit(
        "--gres=gpu:1",
        "lab-host count opens=900000 lustre=4096; gpuload --util 20 --secs 900",
    );
    until("now to name the cause", || {
        let now = lab.try_run("n1", "alice", "gpuacct now --json").stdout;
        let now: serde_json::Value = serde_json::from_slice(&now).unwrap_or_default();
        now[0]["waits_for"] == "small files" && now[0]["fs_read_bytes"] == 4096
    });
    let series = r#"lustre_job_read_bytes_total{user="alice",jobid="1",fs="scratch",component="ost",target="scratch-OST-all"} 4096"#;
    until("the series", || lab.on("n1", "cat /tmp/gpuacct-job-1.prom").contains(series));
    lab.on("n1", "promtool check metrics </tmp/gpuacct-job-1.prom || test $? = 3");
}
