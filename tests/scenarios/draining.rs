//! Nodes are drained and jobs requeued after a GPU's failure, and in no other case.

use gpuacct_lab::{Job, Lab, layout, until};
use gpuacct_marks::scenario;

use crate::TITLE;

pub const DRAIN: &str = "[faults]\ndrain = true\n";
pub const REQUEUE: &str = "[faults]\ndrain = true\nrequeue = true\nmax_drained = 9\n";
/// The job's first GPU on that node falls off the bus.
pub const FALL: &str = "gpusim xid 0 79; gpusim lose 0";
const REASON: &str = "gpuacct: GPU 0: Xid 79, the GPU fell off the bus";

/// Gives a line of name and reason for each node that is drained.
pub fn drained(lab: &Lab) -> String {
    lab.root("sinfo -h -N -t drain -o '%N %E'")
}

/// Waits until the log says why the job stays as it is.
#[track_caller]
fn assert_left(lab: &Lab, job: &Job, why: &str) {
    lab.await_log(&format!("job {}: it is not requeued: {why}", job.id));
    job.await_end();
    assert_eq!(job.rows().len(), 1);
}

#[scenario(each_release)]
fn a_node_is_drained_before_the_next_job_can_get_its_failed_gpu() {
    let lab = Lab::of(1).gpus(1).config(DRAIN).start();
    // Slurm would start the second job long before this drain is done.
    lab.root("mv /usr/bin/sinfo /usr/local/bin/; printf '#!/bin/sh\nsleep 3; exec /usr/local/bin/sinfo \"$@\"' >/usr/bin/sinfo; chmod +x /usr/bin/sinfo");
    let first = lab.submit("--gres=gpu:1", &format!("gpuload; pause; {FALL}; exit 1"));
    first.await_pause();
    let next = lab.submit("--gres=gpu:1", "true");
    assert_eq!(first.resume().outcome().state, "FAILED 1:0");
    assert_eq!((drained(&lab), next.state()), (format!("n1 {REASON}"), "PENDING".to_owned()));
    assert_eq!(lab.root("scontrol show reservation"), "No reservations in the system");

    lab.on("n1", "gpusim reset 0; gpuacct check --drain");
    assert_eq!(drained(&lab), format!("n1 {REASON}"), "only staff resume a node");
}

#[scenario(each_release)]
fn nodes_that_fail_in_the_same_moment_are_drained_only_up_to_the_limit() {
    let lab = Lab::of(6).config(DRAIN).start();
    lab.root("scontrol update NodeName=n6 State=DRAIN Reason=fan");
    // Each node has counted the drained ones before any of them acts.
    lab.root(
        "mv /usr/bin/sinfo /usr/local/bin/; mkdir /srv/counted
        cat >/usr/bin/sinfo <<'END'
#!/bin/bash
listing=$(/usr/local/bin/sinfo \"$@\")
/usr/bin/touch /srv/counted/$HOSTNAME
until set -- /srv/counted/*; (($# == 5)); do /usr/bin/sleep 0.05; done
echo \"$listing\"
END
        chmod +x /usr/bin/sinfo",
    );
    let checks = "for n in 1 2 3 4 5; do lab-node enter n$n sh -c 'gpusim lose 1; gpuacct check --drain' & done; wait";
    lab.root(checks);
    let ours = drained(&lab).matches("gpuacct: GPU 1: the GPU no longer answers").count();
    let at_limit =
        || lab.syslog().iter().filter(|line| line.contains("its limit of 2 drained")).count();
    assert_eq!(ours, 2, "{}", drained(&lab));
    until("the others to say why not", || at_limit() == 3);
}

#[scenario(each_release)]
fn the_shipped_health_check_drains_a_node_whose_gpu_is_lost_between_jobs() {
    let example =
        std::fs::read_to_string(layout::workspace().join("slurm-conf-examples/health-check.conf"));
    let lab = Lab::of(3)
        .config(DRAIN)
        .slurm_conf(&example.unwrap())
        .slurm_conf("HealthCheckInterval=2")
        .start();
    lab.root("scontrol update NodeName=n3 State=DRAIN Reason='fan, ticket 7'");
    lab.on("n3", "gpusim lose 0");
    lab.await_log("n3 was out of service already");
    lab.on("n2", "gpusim lose 1");
    lab.await_log("gpuacct has drained n2");
    assert_eq!(drained(&lab), "n2 gpuacct: GPU 1: the GPU no longer answers\nn3 fan, ticket 7");
}

#[scenario(each_release)]
fn a_node_that_awaits_its_reboot_keeps_its_reason_and_is_not_said_to_be_out_of_service() {
    let lab = Lab::of(2).config(DRAIN).slurm_conf("RebootProgram=/bin/true").start();
    lab.submit("-w n1", "pause").await_pause();
    lab.root("scontrol reboot n1; scontrol update NodeName=n2 State=DOWN Reason=fan");
    for node in ["n1", "n2"] {
        lab.try_run(node, "root", "gpusim lose 0; gpuacct check --drain");
    }
    lab.await_log("n1 is not drained, and may give that GPU to the next job: it has a reason");
    lab.await_log("n2 was out of service already");
    assert_eq!(lab.root("sinfo -h -N -o %E"), "reboot requested\nfan");
}

#[test]
fn nothing_but_the_failure_of_a_whole_gpu_drains_a_node() {
    let lab = Lab::of(1).config(REQUEUE).start();
    let claims = "echo 'NVRM: Xid (PCI:0000:c0:00): 79, GPU has fallen off the bus.'
        echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'";
    // NVML's field 3 counts corrected memory errors.
    let harmless = "for xid in 13 31 45 63 145; do gpusim xid 0 $xid; done; gpusim count 0 3 9";
    for trouble in [claims, harmless, "gpusim xid 0 94", "gpusim xid 0 109", "gpusim crash all"] {
        let job = lab.submit("--gres=gpu:1", &format!("gpuload; {trouble}; exit 1"));
        assert_eq!(job.outcome().state, "FAILED 1:0", "{trouble}");
        lab.on("n1", "gpusim heal; gpuacct check --drain");
        assert_eq!(job.rows().len(), 1, "{trouble}");
    }
    lab.assert_unharmed();
}

#[test]
fn no_node_is_drained_in_a_dry_run_by_a_switch_in_doubt_or_without_a_count() {
    let lab = Lab::of(1).start();
    let fail = |config: &str, logged: &str| {
        lab.set_config(config);
        let count = || lab.syslog().iter().filter(|line| line.contains(logged)).count();
        let before = count();
        let job = lab.submit("--gres=gpu:1", "gpuload; gpusim xid 0 48; exit 1");
        until(&format!("`{logged}` in the log"), || count() > before);
        job.await_end();
        lab.assert_unharmed();
        lab.on("n1", "gpuacct check --clear all");
        assert_eq!(job.rows().len(), 1, "{config}");
    };
    fail(&format!("{REQUEUE}dry_run = true"), "dry run: would have requeued it");
    fail(&format!("trial = true\n{REQUEUE}"), "dry run: would have drained n1");
    for config in [
        "[faults]\ndrain = 'yes'",
        &format!("{DRAIN}dryrun = true"),
        &format!("{DRAIN}max_drained = -1"),
        "[faults]\nrequeue = true",
    ] {
        fail(config, "faults.drain is off");
    }
    lab.root("mv /usr/bin/sinfo /usr/local/bin/");
    fail(REQUEUE, "can't count the drained nodes");
}

#[scenario(each_release)]
fn a_job_that_failed_with_its_gpu_is_requeued_once_and_its_first_attempt_is_kept() {
    let lab = Lab::of(4).gpus(1).config(REQUEUE).start();
    lab.root("scontrol update NodeName=n4 Weight=9");
    // The first node collects, the second runs the script, and the third has the GPU that fails.
    lab.root("scontrol update NodeName=n2 AvailableFeatures=script ActiveFeatures=script");
    let script = format!(
        "echo attempt ${{SLURM_RESTART_COUNT:-0}}; echo complaint ${{SLURM_RESTART_COUNT:-0}} >&2
        srun -o step-%t.log sh -c 'gpuload; echo step ${{SLURM_RESTART_COUNT:-0}}'
        pause
        srun sh -c 'case $SLURMD_NODENAME in n3 | n4) {FALL} ;; esac'
        exit 1"
    );
    let job = lab
        .submit("-N3 --gres=gpu:1 -e train.err --constraint='[script*1]' --batch=script", &script);
    job.await_pause();
    assert_eq!(lab.root("squeue -h -j 1 -o %N"), "n[1-3]");
    until("its script to be read", || {
        lab.on("n2", "jq '.output.step_files | length' /run/gpuacct/job-1/state.json") != "0"
    });
    let follower = lab.submit("--dependency=afterany:1", "true");
    job.resume();
    lab.await_log("job 1: requeued it");
    job.await_pause();
    assert_eq!(lab.root("squeue -h -j 1 -o %N"), "n[1-2,4]");
    assert_eq!((drained(&lab), follower.state()), (format!("n3 {REASON}"), "PENDING".to_owned()));

    let kept =
        |name: &str| lab.read(&format!("/home/alice/{name}.attempt1-of-1")).unwrap_or_default();
    let output = kept("slurm-1.out");
    assert!(output.starts_with("attempt 0\n") && output.contains(TITLE), "{output}");
    assert!(
        output.contains("Xid 79 on n3") && output.contains("Next: Wait. gpuacct puts the job back"),
        "{output}"
    );
    assert_eq!([kept("train.err"), kept("step-2.log")], ["complaint 0\n", "step 0\n"]);
    assert_eq!(lab.alice("stat -c %U slurm-1.out.attempt1-of-1"), "alice");
    assert_eq!(job.output(), "attempt 1\n");

    job.resume();
    lab.await_log("job 1: it is not requeued: an earlier attempt had a fault too");
    follower.completed();
    let failed_on = |outcome: gpuacct_lab::Outcome| outcome.record.gpuacct.faults[0].node.clone();
    assert_eq!(job.outcomes(2).into_iter().map(failed_on).collect::<Vec<_>>(), ["n3", "n4"]);
    assert!(job.report().contains("--exclude=n4"), "{}", job.report());
}

#[scenario(each_release)]
fn only_the_task_of_an_array_that_failed_is_requeued_even_without_slurmdbd() {
    let lab = Lab::of(2).gpus(1).config(REQUEUE).start();
    // The last task has the array's own id. It ends by a signal, as a program does that aborts.
    let script = format!(
        "gpuload; [[ -z $SLURM_RESTART_COUNT ]] || exit 0; pause
        ((SLURM_ARRAY_TASK_ID == 1)) || {{ {FALL}; kill -ABRT $$; }}"
    );
    lab.submit("--array=1-2 --gres=gpu:1", &script);
    let [hit, other] = [1, 2].map(|raw_id| lab.job(raw_id));
    other.await_pause();
    lab.await_running_rows(2);
    lab.root("lab-head stop slurmdbd");
    hit.resume();
    lab.await_log("job 1: requeued it");
    lab.root("lab-head start slurmdbd");
    other.resume();
    let states = |id: &str, count| -> Vec<_> {
        lab.job(id).await_end().outcomes(count).into_iter().map(|outcome| outcome.state).collect()
    };
    assert_eq!(states("1_1", 1), ["COMPLETED 0:0"]);
    let [first, second] = states("1_2", 2).try_into().unwrap();
    assert!(first.ends_with(" 0:6") && second == "COMPLETED 0:0", "{first}, {second}");
    assert!(lab.read("/home/alice/slurm-1_2.out.attempt1-of-1_2").unwrap().contains(TITLE));
}

#[test]
fn a_job_is_not_requeued_unless_the_fault_made_it_fail_and_slurm_allows_it() {
    let lab = Lab::of(6).config(REQUEUE).start();
    let submit = |node: u32, options: &str, then: &str| {
        lab.submit(
            &format!("-w n{node} --gres=gpu:2 {options}"),
            &format!("gpuload; {FALL}; {then}"),
        )
    };
    lab.alice("mkdir held");
    let cancelled = submit(5, "", "trap 'exit 1' TERM; pause");
    let cases = [
        (submit(1, "--no-requeue", "exit 1"), "its options or the site's forbid that"),
        (submit(2, "", "exit 0"), "it did not end with an error"),
        (
            submit(3, "", "sampled; gpuload --gpu 1 --secs 12; exit 1"),
            "no failure of a whole GPU stopped",
        ),
        (submit(4, "-o held/train.out", "chmod 500 held; exit 1"), "its output could not be kept"),
    ];
    lab.alice(&format!("scancel {}", cancelled.await_pause().id));
    assert_left(&lab, &cancelled, "it did not end with an error");
    cases.iter().for_each(|(job, why)| assert_left(&lab, job, why));
    let output = cases[3].0.report_in("held/train.out");
    assert!(
        output.contains("not requeued after all") && output.contains("--exclude=n4"),
        "{output}"
    );

    lab.try_run(
        "head",
        "alice",
        &format!("srun -w n6 --gres=gpu:1 sh -c 'gpuload; {FALL}; exit 1'"),
    );
    assert_left(&lab, &lab.job(6), "it is no batch job");
    assert_eq!(drained(&lab).lines().count(), 6);
}

#[test]
fn a_job_is_requeued_only_with_all_files_of_its_sruns_even_if_its_output_is_not_read() {
    let config = format!("{REQUEUE}[advice]\nmin_secs = 0\n");
    let lab = Lab::of(3).config(&config).start();
    let fail = |options: &str, steps: &str| {
        let script = format!(
            "[[ -z $SLURM_RESTART_COUNT ]] || exit 0; gpuload; {steps}; pause; {FALL}; exit 1"
        );
        let job = lab.submit(&format!("--gres=gpu:1 {options}"), &script);
        job.await_pause();
        let read = format!("jq '.step_files | length' /run/gpuacct/job-{}/state.json", job.id);
        let node = lab.root(&format!("squeue -h -j {} -o %N", job.id));
        until("its script to be read", || lab.on(&node, &read) != "0");
        job.resume();
        job
    };
    let unknown = fail("", "srun -o \"$(pwd)/train.log\" echo loss");
    assert_left(&lab, &unknown, "its output could not be kept");
    assert!(unknown.output().contains("the files of the srun on line"), "{}", unknown.output());
    assert_eq!(lab.alice("cat train.log"), "loss");

    let many = "srun -o rank-%t.log echo 0; for n in {1..299}; do echo $n >rank-$n.log; done";
    fail("--comment=gpuacct:output=off", many);
    lab.await_log("job 2: requeued it");
    assert_eq!(lab.alice("cat rank-*.log.attempt1-of-2 | sort -u | wc -l"), "300");
}

#[test]
fn a_job_is_not_requeued_onto_a_node_that_is_not_drained() {
    let lab = Lab::of(1).config(&REQUEUE.replace('9', "0")).start();
    let job = lab.submit("--gres=gpu:1", &format!("gpuload; {FALL}; exit 1"));
    assert_left(&lab, &job, "the GPU's node is not drained");
    lab.assert_unharmed();
}
