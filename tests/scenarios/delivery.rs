//! No record is lost, and each goes to its own row.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::comment;

use crate::{IMPATIENT, LOAD_BY_NODE, TITLE};

fn await_watcher(lab: &Lab) {
    until("the watcher to end", || lab.processes("n1").is_empty());
}

#[scenario(each_release)]
fn with_slurmdbd_down_the_record_waits_through_a_reboot_for_flush_or_a_later_job() {
    let lab = Lab::of(2).config(IMPATIENT).start();
    lab.root("lab-head stop slurmdbd");
    let jobs = [("n1", 1), ("n2", 2)].map(|(node, secs)| {
        lab.submit(&format!("-w {node} --gres=gpu:1"), &format!("gpuload --secs {secs}"))
    });
    for (job, node) in jobs.iter().zip(["n1", "n2"]) {
        assert!(job.await_end().report().contains("The job used its 1 GPU"));
        until("the watcher to give up", || lab.processes(node).is_empty());
    }
    lab.root("lab-node power_off n1; lab-node power_on n1");
    lab.await_slurmd("n1");
    let refused = lab.try_run("n1", "root", "gpuacct flush");
    assert!(
        String::from_utf8_lossy(&refused.stdout).contains("0 delivered, 1 waiting")
            && !refused.status.success()
    );

    lab.root("lab-head start slurmdbd");
    until("Slurm's own backlog to arrive", || {
        lab.root("sacct -j 1,2 -XnP -o End | grep -c '^[0-9]' || true") == "2"
    });
    assert_eq!(lab.on("n1", "gpuacct flush"), "job 1: delivered\n1 delivered, 0 waiting");
    assert_eq!(lab.on("n1", "gpuacct flush"), "0 delivered, 0 waiting");
    lab.set_config("");
    lab.submit("-w n2", "true");
    jobs[0].completed().assert_exact([1, 1, 100, 100]);
    jobs[1].completed().assert_exact([2, 2, 100, 100]);
    lab.assert_unharmed();
}

#[scenario(each_release)]
fn with_slurmdbd_slow_the_report_is_written_and_the_node_released() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1", "gpuload; pause");
    job.await_pause();
    lab.root("kill -STOP $(cat /run/head/slurmdbd.pid)");
    job.resume().await_end().report();
    lab.on("n1", "grep gpusecs /var/lib/gpuacct/spool/*.json");
    lab.root("kill -CONT $(cat /run/head/slurmdbd.pid)");
    job.completed().assert_exact([1, 1, 100, 100]);
    lab.assert_unharmed();
}

#[scenario(each_release)]
fn with_slurmdbd_frozen_only_a_few_processes_wait_and_all_records_follow_the_thaw() {
    let lab = Lab::of(1).config("deadlines.retry_secs = 600").start();
    lab.root("kill -STOP $(cat /run/head/slurmdbd.pid)");
    let jobs: Vec<_> = (0..12).map(|_| lab.submit("--gres=gpu:1", "gpuload")).collect();
    jobs.iter().for_each(|job| _ = job.await_end().report());
    until("all but four watchers to end", || {
        lab.processes("n1").matches("gpuacct-watch").count() <= 4
    });
    assert_eq!(lab.spool("n1").len(), 12);
    lab.root("kill -CONT $(cat /run/head/slurmdbd.pid)");
    await_watcher(&lab);
    // A record whose row slurmctld has not completed yet waits for the timer, which runs this.
    until("the spool to empty", || lab.try_run("n1", "root", "gpuacct flush").status.success());
    jobs.iter().for_each(|job| job.completed().assert_exact([1, 1, 100, 100]));
    lab.assert_unharmed();
}

#[scenario(each_release)]
fn a_requeued_job_has_a_record_for_each_attempt() {
    let lab = Lab::of(2).start();
    let script = format!(
        "if ((SLURM_RESTART_COUNT)); then gpuload --secs 4 --mib 900; else {LOAD_BY_NODE}; pause; fi"
    );
    let job = lab.submit("-N2 --gres=gpu:1 --open-mode=append", &script);
    lab.root(&format!("scontrol requeue {}", job.await_pause().id));
    let outcomes = job.outcomes(2);
    outcomes[0].assert_exact([3, 2, 200, 300]);
    outcomes[1].assert_exact([4, 4, 900, 900]);
    lab.assert_unharmed();
    assert_eq!(job.output().matches(TITLE).count(), 2);
}

#[scenario(each_release)]
fn a_preempted_attempts_record_reaches_its_row_after_the_next_attempts() {
    let preemption = "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\nPartitionName=urgent Nodes=ALL PriorityTier=9";
    let lab = Lab::of(1).slurm_conf(preemption).start();
    let script =
        "if ((SLURM_RESTART_COUNT)); then gpuload --secs 2; else gpuload --secs 1; pause; fi";
    let job = lab.submit("--gres=gpu:4", script);
    job.await_pause();
    lab.set_config("enabled = false");
    let urgent = lab.submit("-p urgent --gres=gpu:4", "pause");
    urgent.await_pause();
    await_watcher(&lab);
    lab.on("n1", "mv /var/lib/gpuacct/spool /tmp/held");
    lab.set_config("");
    urgent.resume();
    job.completed().assert_exact([2, 2, 100, 100]);
    lab.on("n1", "mv /tmp/held/* /var/lib/gpuacct/spool");
    until("the spool to empty", || lab.try_run("n1", "root", "gpuacct flush").status.success());
    let outcomes = job.outcomes(2);
    outcomes[0].assert_exact([1, 1, 100, 100]);
    outcomes[1].assert_exact([2, 2, 100, 100]);
}

#[scenario(each_release)]
fn a_reused_job_id_never_overwrites_the_older_job() {
    let lab = Lab::of(1).start();
    let older = lab.submit("--gres=gpu:1", "gpuload --secs 1");
    let comment = older.completed().comment;
    lab.assert_unharmed();
    lab.root("lab-node power_off n1; lab-head stop slurmctld; rm /run/head/job_state* /srv/disks/n1/slurmd/cred_state*");
    lab.root("lab-head start slurmctld; lab-node power_on n1");
    let newer = lab.submit("--gres=gpu:1", "gpuload --secs 2");
    assert_eq!(newer.id, older.id);
    let outcomes = newer.outcomes(2);
    assert_eq!(outcomes[0].comment, comment);
    outcomes[1].assert_exact([2, 2, 100, 100]);
}

#[scenario(each_release)]
fn another_writers_comment_is_kept() {
    let lab = Lab::of(1).start();
    let js1 = lab
        .root(r#"printf JS1:; printf '{"nodes":{},"total_time":9,"gpus":1}' | gzip | base64 -w0"#);
    let object =
        r#"{"qos":"regular_1","argv":["\/u\/it's \"x\".sh"],"arrayTaskId":4294967294,"é":1.50}"#;
    let texts = [object, &js1, "ticket 12 | it's\nurgent"];
    let comments = texts.map(|text| {
        let job = lab.submit("--gres=gpu:1", "gpuload; pause");
        let quoted = text.replace('\'', r"'\''");
        lab.root(&format!(
            "scontrol update JobId={} AdminComment='{quoted}'",
            job.await_pause().id
        ));
        let outcome = job.resume().completed();
        outcome.assert_exact([1, 1, 100, 100]);
        outcome.comment
    });
    assert!(comments[0].starts_with(&object.replace('}', ",")), "{}", comments[0]);
    let unpack = format!(
        "echo {} | base64 -d | gunzip | jq -c '[.total_time, .gpus, .gpusecs]'",
        &comments[1][4..]
    );
    assert_eq!((&comments[1][..4], lab.root(&unpack).as_str()), ("JS1:", "[9,1,1]"));
    assert_eq!(
        comment::read(&comments[2]).unwrap().unwrap().gpuacct.prior_comment.unwrap(),
        texts[2]
    );
}

#[scenario(each_release)]
fn a_stray_library_of_another_release_is_not_loaded() {
    let lab = Lab::of(2).file("/usr/lib/libslurm.so.99", "").file("/usr/lib/libslurm.so.45", "");
    let lab = lab.start();
    lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE).completed().assert_exact([3, 2, 200, 300]);
    lab.assert_unharmed();
}

#[scenario(each_release)]
fn flush_counts_a_record_that_a_watcher_is_still_trying_and_not_a_running_job() {
    let lab = Lab::of(1).start();
    let running = lab.submit("", "pause");
    running.await_pause();
    assert_eq!(lab.on("n1", "gpuacct flush"), "0 delivered, 0 waiting");
    lab.root("lab-head stop slurmdbd");
    lab.submit("--gres=gpu:1", "gpuload").report();
    let flushed = lab.try_run("n1", "root", "gpuacct flush");
    let said = String::from_utf8_lossy(&flushed.stdout);
    assert!(said.ends_with("a watcher is still working on it\n0 delivered, 1 waiting\n"), "{said}");
    assert!(!flushed.status.success());
}

#[scenario(each_release)]
fn a_record_whose_row_never_comes_is_set_aside_and_listed() {
    let lab = Lab::of(1).start();
    lab.submit("--gres=gpu:1", "gpuload").completed();
    await_watcher(&lab);
    let of_no_job =
        "jq -c '.attempt.job = 77' stored/*.json >spool/1-77.json; echo '{' >spool/2-78.json";
    lab.on("n1", &format!("cd /var/lib/gpuacct; {of_no_job}"));
    let flushed = lab.on("n1", "gpuacct flush || true");
    assert!(flushed.ends_with("0 delivered, 1 waiting"), "{flushed}");

    lab.set_config("deadlines.row_secs = 1");
    until("it to be set aside", || lab.try_run("n1", "root", "gpuacct flush").status.success());
    assert_eq!(lab.on("n1", "ls /var/lib/gpuacct/set-aside"), "1-77.json\n2-78.json");
    let doctor = lab.on("n1", "gpuacct doctor --json || true");
    assert!(
        doctor.contains("has 2 records that could not be stored, of these jobs: 7"),
        "{doctor}"
    );
}

#[scenario(each_release)]
fn a_collector_that_is_killed_with_its_standby_while_it_waits_has_spooled_what_it_had() {
    let lab = Lab::of(3)
        .on_each_node("[[ $NODE != n3 ]] || mount -t tmpfs tmpfs /usr/libexec/gpuacct")
        .start();
    let job = lab.submit("-N3 --gres=gpu:1", LOAD_BY_NODE);
    job.await_end();
    lab.on(
        "n1",
        "until grep -qs '\"reported\":2' /var/lib/gpuacct/spool/*.json; do sleep 0.1; done",
    );
    crate::kill(&lab, "n1", "gpuacct-standby");
    crate::kill(&lab, "n1", "gpuacct-watch");
    until("the spool to empty", || lab.try_run("n1", "root", "gpuacct flush").status.success());
    assert_eq!(job.completed().figures(), [3, 2, 200, 300].map(Some));
}
