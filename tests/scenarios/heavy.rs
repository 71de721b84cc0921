//! Scale, and the virtual machine. Each has the machine to itself.

use gpuacct_lab::{Lab, Outcome, layout, manual, until};
use gpuacct_marks::scenario;
use gpuacct_record::{FaultKind, MAX_RECORD_BYTES, Reason, comment};

use crate::assert_near;

#[scenario(alone)]
fn thousands_of_processes_at_100_exits_a_second() {
    let lab = Lab::of(1).start();
    // Two at a time make up for the time that starting a process takes.
    let short = "gpuload --processes 1000 --secs 0.018 --util 50 --mib 100";
    let job =
        lab.submit("--gres=gpu:1", &format!("gpuload --util 0 --secs 23; {short} & {short}; wait"));
    let outcome = job.completed();
    assert!(outcome.record.gpuacct.complete, "{}", outcome.comment);
    assert_near(outcome.gpu().busy_ms, 18_000, 1180, &outcome);
    assert_eq!(outcome.record.maxmem, Some(200 << 20));
}

#[scenario(alone)]
fn one_job_on_128_nodes() {
    let lab = Lab::of(128)
        .slurm_conf("MessageTimeout=60\nBatchStartTimeout=120\nAuthInfo=cred_expire=120")
        .config("deadlines.prolog_secs = 60")
        .start();
    let job = lab.submit(
        "-N128 --gres=gpu:2",
        "srun sh -c 'gpuload --secs 0.25 --mib ${SLURMD_NODENAME#n}'",
    );
    let outcome = job.completed();
    let details = &outcome.record.gpuacct;
    assert_eq!((details.reported, details.gpus, details.used_gpus), (128, Some(256), Some(128)));
    assert_eq!(outcome.figures()[1..], [Some(0), Some(128), Some(128 * 129 / 2)]);
    // The driver rounds each process down by up to 1 % of its lifetime.
    assert_near(outcome.record.gpusecs, 32, 1, &outcome);
    assert!(details.complete && details.truncated && outcome.comment.len() <= MAX_RECORD_BYTES);
    let report = job.report();
    assert!(report.lines().count() <= 50 && report.contains("of 128 nodes"), "{report}");
    lab.assert_unharmed();
}

#[scenario(alone)]
fn a_burst_of_2000_short_jobs() {
    const JOBS: usize = 2000;
    let lab = Lab::of(4).slurm_conf("MaxArraySize=1001").start();
    let wrap = "--gres=gpu:1 -o /dev/null --wrap 'gpuload --secs 0.05 --mib $SLURM_JOB_ID'";
    lab.alice(&format!(
        "sbatch -Q --array=1-1000 {wrap}; for i in $(seq 1000); do sbatch -Q {wrap}; done"
    ));
    for left in (0..JOBS).step_by(100).rev() {
        until("the queue to shrink", || lab.root("squeue -h -r").lines().count() <= left);
    }
    lab.assert_unharmed();
    let rows = lab.root("sacct -aXnP -S now-1days -o JobIDRaw,State,AdminComment");
    assert_eq!(rows.lines().count(), JOBS);
    for row in rows.lines() {
        let [id, "COMPLETED", text] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let record = comment::read(text).unwrap().unwrap_or_else(|| panic!("no record: {row}"));
        assert_eq!(
            (record.maxmem, record.gpuacct.complete),
            (Some(id.parse::<u64>().unwrap() << 20), true),
            "{row}"
        );
    }
}

#[scenario(alone, packages)]
fn the_readmes_lines_set_up_a_machine_with_systemd() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("srv")).unwrap();
    let packages = layout::packages().read_dir().expect("use `cargo xtask test`");
    for file in packages.map(Result::unwrap) {
        std::fs::copy(file.path(), folder.path().join("srv").join(file.file_name())).unwrap();
    }
    let [install, relay] = &manual::blocks("README.md", "At a site", "sh")[..] else {
        panic!("the README has two blocks there")
    };
    let console = Lab::of(1)
        .release("26.05")
        .newcomer_with(folder.path())
        .slurm_conf("MessageTimeout=60\nAuthInfo=cred_expire=120")
        .file("/etc/lab/install", &install.replace("24.11", "26.05"))
        .file("/etc/lab/relay", &relay.replace("admin1", "n1"))
        .run_in_vm(include_str!("install-in-vm.sh"));
    let told: Vec<_> = console.lines().filter_map(|line| line.strip_prefix("@ ")).collect();
    let expected = [
        "flags Alloc",
        "timer enabled active",
        "direct 2",
        "reports 1",
        "relay active",
        "relayed 3",
    ];
    assert_eq!(told, expected, "{console}");
}

#[scenario(alone)]
fn a_virtual_machine_with_systemd_cgroup_v2_quotas_and_its_own_clock() {
    let console = Lab::of(1)
        .release("26.05")
        .config("report.quota = ['/scratch']\ndeadlines.quota_secs = 30\nhost.perf_counters = true")
        .slurm_conf("MessageTimeout=60\nAuthInfo=cred_expire=120")
        .run_in_vm(include_str!("in-vm.sh"));
    let told = |name: &str| {
        let line = console.lines().find_map(|line| line.strip_prefix(&format!("@ {name} ")));
        line.unwrap_or_else(|| panic!("no {name} on the console:\n{console}")).trim()
    };
    let outcome = |name| {
        let record = comment::read(told(name)).unwrap().unwrap();
        Outcome { comment: told(name).to_owned(), record, state: String::new() }
    };
    assert!(
        told("cgroup").starts_with("0::/system.slice/") && !told("cgroup").contains("job_"),
        "{console}"
    );
    let busy = outcome("host");
    busy.assert_exact([2, 2, 100, 100]);
    let host = busy.node("n1").host.as_ref().unwrap();
    assert!(host.cpu_ms >= Some(3000) && !host.sampled, "{}", busy.comment);
    assert_near(host.peak_bytes, 100 << 20, 40 << 20, &busy);
    assert_near(host.written_bytes, 100 << 20, 2 << 20, &busy);
    assert_eq!(host.limit_bytes, Some(500 << 20));
    assert_eq!(told("quota").split_whitespace().collect::<Vec<_>>(), ["/scratch", "7", "500"]);
    assert_eq!(outcome("oom").record.gpuacct.faults[0].kind, FaultKind::OomKill);

    let crowded = outcome("crowd");
    let host = crowded.node("n1").host.as_ref().unwrap();
    assert_eq!(host.shared_nodes, Some(1), "{}", crowded.comment);
    assert_near(host.disk_written_bytes, 21 << 20, 1 << 20, &crowded);
    assert!(host.cpu_stall_ms > Some(4000) && host.io_stall_ms > Some(1000), "{}", crowded.comment);
    assert!(host.context_switches > Some(100), "{}", crowded.comment);
    assert_eq!(host.ipc_hundredths, None, "the machine has no hardware counters");

    let idle = outcome("idle").record.gpuacct.idle.unwrap();
    assert!(idle.cancelled.is_some() && idle.idle_secs.unwrap() < 300, "{idle:?}");
    assert!(told("notice").parse::<u64>().unwrap() >= 55, "{console}");
    assert_eq!(told("units"), "active active");
    assert_eq!(told("portal"), r#""state":"CANCELLED""#);

    let restarted = outcome("restart");
    restarted.assert_exact([5, 5, 300, 300]);
    assert!(restarted.record.gpuacct.reasons.is_empty(), "{}", restarted.comment);

    let stepped = outcome("clock");
    stepped.assert_exact([8, 8, 100, 100]);
    assert!(stepped.gives(Reason::ClockStep) && stepped.record.gpuacct.allocsecs.unwrap() < 100);
    assert!(["idle", "comp"].contains(&told("node")), "{console}");
}
