//! slurmctld overwrites the records of ended jobs that it still remembers. They come back by themselves.

use gpuacct_lab::{Job, Lab, until};
use gpuacct_marks::scenario;

fn lab() -> Lab {
    Lab::of(1).slurm_conf("MinJobAge=10").start()
}

/// Runs a job that is given those comments in turn, until its record is stored.
fn commented<'a>(lab: &'a Lab, comments: &[&str]) -> Job<'a> {
    let job = lab.submit("--gres=gpu:1", "((SLURM_RESTART_COUNT)) || { gpuload; pause; }");
    for comment in comments {
        lab.root(&format!("scontrol update JobId={} AdminComment={comment}", job.await_pause().id));
    }
    job.resume().completed();
    job
}

fn comes_back(lab: &Lab, job: &Job) -> Option<String> {
    lab.await_log(&format!("job {}: Slurm had overwritten its record", job.id));
    until("the first row's record", || job.rows()[0].1.contains("gpusecs"));
    let outcome = job.outcomes(1).remove(0);
    outcome.assert_exact([1, 1, 100, 100]);
    outcome.record.gpuacct.prior_comment
}

fn await_last_check(lab: &Lab) {
    until("the check to end", || {
        lab.on(
            "n1",
            "ls /var/lib/gpuacct/stored; ps -eo stat=,comm= | grep -v ^Z | grep recheck || true",
        )
        .is_empty()
    });
    lab.assert_unharmed();
}

#[scenario(slow, each_release)]
fn by_a_reconfigure() {
    // Slurm 22.05 loads its state only when it starts.
    let lab = Lab::of(1).release("24.11").slurm_conf("MinJobAge=10").start();
    let job = commented(&lab, &["ticket"]);
    lab.root("scontrol reconfigure");
    assert_eq!(comes_back(&lab, &job).as_deref(), Some("ticket"));
    await_last_check(&lab);
}

#[scenario(slow, each_release)]
fn by_a_restart_after_the_comment_was_cleared() {
    let lab = lab();
    let job = commented(&lab, &["ticket", ""]);
    lab.root("lab-head stop slurmctld");
    lab.await_log("can't check stored records");
    lab.root("lab-head start slurmctld");
    until("the record to be overwritten", || job.rows()[0].1.is_empty());
    // The next check would come only after a minute.
    lab.on("n1", "touch /var/lib/gpuacct/stored/*; gpuacct flush");
    assert_eq!(comes_back(&lab, &job), None);
}

#[scenario(slow, each_release)]
fn by_a_requeue_of_the_ended_job() {
    let lab = lab();
    let job = commented(&lab, &["ticket"]);
    lab.root(&format!("scontrol requeue {}", job.id));
    if lab.release == "26.05" {
        // This release leaves the ended attempt's row alone.
        job.outcomes(2);
        await_last_check(&lab);
        return job.outcomes(1).remove(0).assert_exact([1, 1, 100, 100]);
    }
    assert_eq!(comes_back(&lab, &job).as_deref(), Some("ticket"));
}

#[scenario(slow, each_release)]
fn one_process_checks_all_of_a_nodes_records_and_asks_slurmctld_about_none_that_is_plain() {
    let lab = lab();
    let jobs = [(); 4].map(|()| lab.submit("--gres=gpu:1", "gpuload"));
    jobs.iter().for_each(|job| _ = job.completed());
    lab.assert_unharmed();
    until("one process to be left", || {
        lab.on("n1", "ps -eo stat=,comm= | grep -c '^[^Z].*gpuacct-recheck' || true") == "1"
    });
    lab.root("sdiag -r");
    until("the records to go", || lab.on("n1", "ls /var/lib/gpuacct/stored").is_empty());
    assert_eq!(lab.slurmctld_questions(), 0);
    await_last_check(&lab);
}
