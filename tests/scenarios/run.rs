//! `gpuacct run`, as a user on a node that has no hooks. The command's own tests have its signals.

use gpuacct_lab::{Install, Lab, Setup, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Gpu, Method, Reason, Record};
use gpusim::card::Card;
use gpusim::spec::{Accounting, Pids};

const LOAD: &str = "gpuload --util 60 --secs 10 --mib 900";

pub fn workstation(gpus: u32) -> Setup {
    Lab::of(1).gpus(gpus).install(Install::None)
}

#[derive(Debug)]
struct Ran {
    report: String,
    record: Record,
}

impl Ran {
    /// Runs the script as alice, with `run` for `gpuacct run --json FILE --`.
    #[track_caller]
    fn of(lab: &Lab, node: &str, script: &str) -> Self {
        let script = format!("run() {{ gpuacct run --json {node}.json -- \"$@\"; }}\n{script}");
        let output = lab.try_run(node, "alice", &script);
        let report = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{report}");
        let saved = lab.read(&format!("/home/alice/{node}.json")).unwrap();
        Self { report, record: serde_json::from_str(&saved).unwrap() }
    }

    fn gpus(&self) -> Vec<&Gpu> {
        self.record.gpuacct.each_gpu().map(|(_, gpu)| gpu).collect()
    }

    #[track_caller]
    fn assert_has_the_load(&self) {
        assert!(matches!(self.record.gpusecs, Some(5..=7)), "{self:?}");
        assert_eq!(self.record.maxmem, Some(900 << 20), "{self:?}");
    }
}

/// Has bob's program on GPU 0 until the lab ends.
fn start_bobs(lab: &Lab, node: &str, load: &str) {
    lab.run(node, "bob", &format!("setsid -f gpuload --secs 900 --mib 3000 {load} >&- 2>&-"));
    until("bob's program to start", || lab.driver(node).contexts == 1);
}

/// Does the same on each node at once.
fn on_each<T: Send>(nodes: &[&str], task: impl Fn(&str) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let task = &task;
        let threads: Vec<_> = nodes.iter().map(|node| scope.spawn(move || task(node))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_command_gets_its_report_by_sampling_and_its_record_can_be_read_again() {
    let lab = workstation(1).start();
    let ran = Ran::of(&lab, "n1", &format!("run {LOAD} >out; test ! -s out"));
    ran.assert_has_the_load();
    assert_eq!(ran.gpus()[0].method, Some(Method::Sampling));
    let title = "\nSummary Report for Command \"gpuload\" on n1\nEfficient: ";
    assert!(ran.report.starts_with(title) && ran.report.contains("\nGPU timeline ["), "{ran:?}");
    for word in ["Incomplete", "unknown", "sbatch", "Slurm"] {
        assert!(!ran.report.contains(word), "{}", ran.report);
    }
    assert_eq!(lab.alice("gpuacct show --from n1.json"), ran.report.trim());
    assert!(
        lab.alice("gpuacct html --from n1.json -o job.html; cat job.html").contains("Efficient")
    );
    until("the driver to be closed", || lab.driver("n1").monitors == 0);
    assert_eq!(lab.driver("n1").settings_changed, 0);
}

#[scenario(slow)]
fn root_changes_no_setting_either_and_accounting_is_used_where_it_is_on() {
    let lab = workstation(2)
        .hardware(|_, gpus| (gpus[1].accounting, gpus[1].persistence) = (Accounting::On, true))
        .start();
    lab.on("n1", "gpuacct run gpuload 2>&1");
    assert_eq!(lab.driver("n1").settings_changed, 0);
    let ran = Ran::of(&lab, "n1", "CUDA_VISIBLE_DEVICES=1 run gpuload --secs 2 --processes 2");
    let [gpu] = ran.gpus()[..] else { panic!("{ran:?}") };
    assert_eq!((gpu.index, gpu.method), (1, Some(Method::Accounting)));
    assert_eq!((ran.record.gpusecs, ran.record.gpuacct.complete), (Some(4), true));
}

#[scenario(slow)]
fn its_findings_need_no_slurm() {
    let lab = workstation(2).each_gpu(|gpu| gpu.turn_into(Card::T4)).config("advice.hung_secs = 8");
    let lab = lab.start();
    let unused = Ran::of(&lab, "n1", "run gpuload --secs 11").report;
    assert!(unused.contains("\n1. Serious: The job used only 1 of its 2 GPUs."), "{unused}");
    assert!(unused.contains("CUDA_VISIBLE_DEVICES") && !unused.contains("--gres"), "{unused}");
    let script = "gpuload --secs 3; gpuload --profile waiting --secs 14";
    let hung = Ran::of(&lab, "n1", &format!("CUDA_VISIBLE_DEVICES=0 run sh -c '{script}'")).report;
    assert!(hung.contains("\nHung: "), "{hung}");
}

#[test]
fn another_users_work_is_not_the_commands() {
    let accounting = |node, gpus: &mut Vec<gpusim::spec::GpuSpec>| {
        gpus.truncate(1);
        gpus[0].persistence = true;
        gpus[0].accounting = if node == 1 { Accounting::On } else { Accounting::Off };
    };
    let lab = Lab::of(2).install(Install::None).hardware(accounting).start();
    on_each(&["n1", "n2"], |node| {
        start_bobs(&lab, node, "--util 30");
        let idle = Ran::of(&lab, node, "run sleep 4");
        assert_eq!((idle.record.gpusecs, idle.record.maxmem), (Some(0), Some(0)), "{idle:?}");
        // The command may have had a service do its work, so it is not blamed.
        assert!(idle.report.contains("\nNot measurable"), "{}", idle.report);
        let beside = Ran::of(&lab, node, &format!("run {LOAD}"));
        beside.assert_has_the_load();
        assert!(beside.report.contains("Other programs worked on GPU 0"), "{}", beside.report);
        assert!(!beside.report.contains("Wasteful"), "{}", beside.report);
    });
}

#[scenario(slow)]
fn a_gpu_that_another_has_taken_is_left_out() {
    let lab = workstation(2).start();
    start_bobs(&lab, "n1", "");
    let ran = Ran::of(&lab, "n1", &format!("run {LOAD} --gpu 1"));
    ran.assert_has_the_load();
    assert_eq!(ran.gpus().iter().map(|gpu| gpu.index).collect::<Vec<_>>(), [1]);
    assert!(ran.report.contains("\nEfficient: "), "{}", ran.report);
}

#[scenario(slow)]
fn work_that_cannot_be_told_from_anothers_is_unknown() {
    let lab = workstation(1).start();
    start_bobs(&lab, "n1", "--util 30");
    lab.on("n1", "gpusim fail nvmlDeviceGetProcessUtilization 3");
    let ran = Ran::of(&lab, "n1", &format!("run {LOAD}"));
    assert_eq!((ran.record.gpusecs, ran.record.maxmem), (None, Some(900 << 20)), "{ran:?}");
    assert!(ran.report.contains("\nNot measurable"), "{}", ran.report);
}

#[scenario(slow)]
fn a_desktop_that_only_holds_the_gpu_spoils_nothing() {
    let lab = workstation(1).start();
    start_bobs(&lab, "n1", "--util 0");
    let ran = Ran::of(&lab, "n1", &format!("run {LOAD}"));
    ran.assert_has_the_load();
    assert!(ran.report.contains("\nEfficient: ") && !ran.report.contains("Other"), "{ran:?}");
}

#[scenario(slow)]
fn the_users_own_other_work_is_not_the_commands_but_its_daemons_is() {
    let lab = workstation(1).start();
    let other = "(sleep 1; gpuload --secs 4 --mib 5000) & run sleep 12; wait";
    let ran = Ran::of(&lab, "n1", other);
    assert_eq!((ran.record.gpusecs, ran.record.maxmem), (Some(0), Some(0)), "{ran:?}");
    assert!(!ran.report.contains("never used"), "{}", ran.report);
    let daemon = format!("run sh -c 'setsid -f {LOAD} | cat'");
    Ran::of(&lab, "n1", &daemon).assert_has_the_load();
}

#[scenario(slow)]
fn it_works_in_a_container_whatever_the_driver_calls_its_processes() {
    let modes = [Pids::Hidden, Pids::Foreign, Pids::Fixed(1)];
    let hardware = move |node: usize, gpus: &mut Vec<gpusim::spec::GpuSpec>| {
        gpus.truncate(1);
        gpus[0].pids = modes[node - 1];
    };
    let lab = Lab::of(3).install(Install::None).hardware(hardware).start();
    on_each(&["n1", "n2", "n3"], |node| {
        // The container's processes are all one user's, so each can be looked into.
        let script = format!(
            "unshare --user --map-current-user --pid --fork --mount-proc \
            gpuacct run --json {node}.json -- sh -c \"$LOAD\""
        );
        Ran::of(&lab, node, &format!("LOAD='{LOAD}'; {script}")).assert_has_the_load();
        start_bobs(&lab, node, "--util 90");
        let idle = Ran::of(&lab, node, &format!("LOAD='sleep 4'; {script}"));
        assert!(idle.record.gpusecs.is_none_or(|secs| secs == 0), "{idle:?}");
        assert!(idle.record.maxmem.is_none_or(|bytes| bytes == 0), "{idle:?}");
    });
}

#[scenario(each_release)]
fn in_a_job_it_takes_the_jobs_gpus_and_name() {
    for setup in [workstation(4), workstation(4).without_cgroups()] {
        let lab = setup.start();
        let neighbour = lab.submit_as("bob", "--gres=gpu:1", "gpuload --secs 900");
        until("bob's job to start", || lab.driver("n1").contexts == 1);
        let script = "gpuacct run --json n1.json -- srun gpuload --gpu 1 --secs 4 --mib 900";
        let job = lab.submit("--gres=gpu:2 -J train", script);
        let title = format!("\nBatch Job Summary Report for Job \"train\" ({}) on lab\n", job.id);
        assert!(job.await_end().report().starts_with(&title), "{}", job.output());
        let ran = Ran::of(&lab, "n1", "");
        // In a device cgroup, NVML counts the job's GPUs from 0. A simulated UUID ends with its place.
        let places: String = ran.gpus().iter().filter_map(|gpu| gpu.uuid.chars().last()).collect();
        assert_eq!(places, "12", "{ran:?}");
        assert!(matches!(ran.record.gpusecs, Some(3..=5)), "{ran:?}");
        assert_eq!(ran.record.maxmem, Some(900 << 20));

        let without_gpus = lab.submit("", "gpuacct run echo ran").await_end().output();
        assert!(without_gpus.contains("found no GPU") && without_gpus.ends_with("ran\n"));
        assert_eq!(neighbour.state(), "RUNNING");
    }
}

#[scenario(slow)]
fn its_report_hides_neither_progress_nor_an_error_from_the_jobs_own() {
    let lab = Lab::of(1).start();
    let script = r#"gpuacct run -- sh -c 'gpuload --secs 3
        for n in 1 2 3 4 5 6 7 8 9; do echo "iter $n: loss 3.1000, time 300.00ms, mfu 30.50%"; done
        echo "Traceback (most recent call last):"
        echo "  File \"train.py\", line 40, in <module>"
        echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1'"#;
    let job = lab.submit("--gres=gpu:1", script);
    let output = job.outcome().record.gpuacct.output.unwrap();
    assert!(job.output().contains("\nBy gpuacct run."), "{}", job.output());
    assert_eq!(output.cause.map(|cause| cause.line), Some(Some(12)), "{}", job.output());
    assert!(output.progress.is_some());
}

#[test]
fn without_a_driver_it_says_so_and_runs_the_command() {
    let lab = workstation(1).start();
    let output =
        lab.try_run("head", "alice", "gpuacct run --json run.json sh -c 'echo ran; exit 3'");
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"ran\n"[..]));
    assert!(said.contains("no NVIDIA driver") && said.lines().count() == 1, "{said}");
    assert_eq!(lab.alice("jq -c '[.gpusecs, .gpuacct.status]' run.json"), r#"[null,"unknown"]"#);
}

#[scenario(slow)]
fn a_driver_that_hangs_or_crashes_leaves_the_command_alone() {
    let lab = Lab::of(4).gpus(1).install(Install::None).start();
    on_each(&["n1", "n2", "n3", "n4"], |node| {
        let (before, during, reason) = match node {
            "n1" => ("hang", "status", Reason::DriverHung),
            "n2" => ("crash", "status", Reason::DriverCrashed),
            "n3" => ("status", "hang", Reason::DriverHung),
            _ => ("status", "crash", Reason::DriverCrashed),
        };
        let order = |how| if how == "status" { "true".into() } else { format!("gpusim {how} all") };
        let (before, during) = (order(before), order(during));
        let script = format!(
            "{before}; status=0; run sh -c '{during}; sleep 3; exit 7' || status=$?; test $status = 7"
        );
        let ran = Ran::of(&lab, node, &script);
        assert!(ran.record.gpuacct.reasons.contains_key(&reason), "{node}: {ran:?}");
        assert_eq!((ran.record.gpusecs, ran.record.gpuacct.complete), (None, false), "{ran:?}");
        until("its reader to end", || {
            lab.try_run(node, "root", "pgrep -f run-mete[r]").stdout.is_empty()
        });
    });
}
