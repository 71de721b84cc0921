//! Each GPU-second goes to the right part of the account, and a user is blamed only for their own.

use gpuacct_lab::{Job, Lab, until};
use gpuacct_marks::scenario;
use gpusim::spec::Accounting;
use serde_json::Value;

use crate::idle::{POLICY, cancelled};
use crate::{IMPATIENT, gpuacct};

const PARTS: [&str; 6] = ["working", "waiting", "idle", "site", "fault", "unmeasured"];
const CONFIG: &str = "[advice]\nmin_secs = 1\nhung_secs = 8\n";
const WORK: &str = "gpuload --profile training --secs";

/// A job's row in `gpuacct jobs`.
struct Row(Value);

impl Row {
    /// Waits for the job's record, and checks that its parts add up.
    #[track_caller]
    fn of(lab: &Lab, job: &Job) -> Self {
        job.outcome();
        let row = Self(gpuacct(lab, "alice", &format!("jobs -j {}", job.id))[0].take());
        let parts: f64 = PARTS.iter().filter_map(|part| row.secs(part)).sum();
        row.assert_near("allocated", parts, 1.5);
        row
    }

    fn secs(&self, part: &str) -> Option<f64> {
        Some(self.0[format!("{part}_gpu_hours")].as_f64()? * 3600.0)
    }

    #[track_caller]
    fn assert_near(&self, part: &str, secs: f64, error: f64) {
        let is_near = self.secs(part).is_some_and(|found| (found - secs).abs() <= error);
        assert!(is_near, "{part} is not {secs} ± {error} s in {}", self.0);
    }

    #[track_caller]
    fn assert_is(&self, verdict: &str) {
        assert_eq!(self.0["verdict"], verdict, "{}", self.0);
        let findings = self.0["findings"].to_string();
        let blames =
            ["slow_start", "idle_tail", "hung", "low_gpu_use"].map(|name| findings.contains(name));
        assert!(verdict == "wasteful" || blames == [false; 4], "{findings}");
    }
}

fn by_slurm(lab: &Lab, job: &Job, field: &str) -> f64 {
    lab.root(&format!("sacct -nXP -j {} -o {field}", job.id)).parse().unwrap()
}

#[test]
fn time_in_which_the_driver_gave_errors_is_unmeasured() {
    let lab = Lab::of(1).config(CONFIG).start();
    let script = format!("{WORK} 24 & sleep 5; gpusim fail all 999; sleep 14; gpusim heal; wait");
    let job = lab.submit("--gres=gpu:1", &script);
    let row = Row::of(&lab, &job);
    assert!(row.0["verdict"] != "wasteful" && row.secs("wasted").unwrap_or(0.0) < 4.0, "{}", row.0);
    // The driver's accounting may tell afterwards what the process did.
    let not_idle = row.secs("working").unwrap() + row.secs("unmeasured").unwrap();
    assert!(not_idle > 21.0, "{}", row.0);

    let lab =
        Lab::of(1).config(CONFIG).each_gpu(|gpu| gpu.accounting = Accounting::Unsupported).start();
    let row = Row::of(&lab, &lab.submit("--gres=gpu:1", &script));
    row.assert_near("unmeasured", 14.0, 3.0);
    row.assert_near("working", 10.0, 3.0);
    assert!(row.0["verdict"] != "wasteful" && row.0["wasted_gpu_hours"].is_null(), "{}", row.0);
}

#[scenario(each_release)]
fn a_slow_prolog_is_the_sites_time() {
    let lab = Lab::of(1).config(CONFIG).file("/etc/slurm/slow", "#!/bin/sh\n/bin/sleep 16\n");
    let lab = lab.slurm_conf("Prolog=/etc/slurm/slow\nBatchStartTimeout=60").start();
    let job = lab.submit("--gres=gpu:1", &format!("{WORK} 10"));
    let row = Row::of(&lab, &job);
    row.assert_near("site", 17.0, 3.0);
    row.assert_near("working", 10.0, 1.5);
    row.assert_is("efficient");
    assert!(job.report().contains("Efficient: "), "{}", job.output());
}

#[scenario(slow)]
fn the_wait_for_an_absent_slurmctld_is_the_sites_time() {
    let lab = Lab::of(1).config(CONFIG).start();
    let job = lab.submit("--gres=gpu:1", &format!("{WORK} 10 & pause; wait; touch ~/done"));
    job.await_pause();
    lab.root("lab-head stop slurmctld");
    job.resume();
    until("the script to end", || lab.read("/home/alice/done").is_some());
    let ended = lab.now();
    until("twenty seconds to pass", || lab.now() >= ended + 20);
    lab.root("lab-head start slurmctld");
    let row = Row::of(&lab, &job);
    assert!(row.secs("site") >= Some(19.0), "{}", row.0);
    row.assert_near("allocated", by_slurm(&lab, &job, "elapsedraw"), 1.5);
    row.assert_is("efficient");
}

#[scenario(slow, each_release)]
fn nothing_counts_after_the_end_of_a_job_that_ignores_its_signal() {
    let lab = Lab::of(1).config(CONFIG).slurm_conf("KillWait=20").start();
    let script = format!(
        "trap '' TERM; {WORK} 900 & sleep 10; pause; kill -KILL $!; gpuload --profile waiting --secs 900"
    );
    let job = lab.submit("--gres=gpu:1", &script);
    job.await_pause();
    lab.root("scancel 1");
    let row = Row::of(&lab, job.resume());
    let details = job.outcome().record.gpuacct;
    let elapsed = by_slurm(&lab, &job, "elapsedraw");
    assert!(
        details.end.unwrap() - details.start.unwrap() > elapsed as i64 + 15,
        "it did not live on"
    );
    row.assert_near("allocated", elapsed, 1.5);
    row.assert_near("waiting", 0.0, 1.5);
    row.assert_is("efficient");
    assert!(!job.report().contains("No GPU worked"), "{}", job.output());
}

#[test]
fn a_hang_that_lasts_to_the_end_lost_no_more_than_was_wasted() {
    let lab = Lab::of(1).config(CONFIG).slurm_conf("KillWait=6").start();
    let script =
        format!("trap '' TERM; {WORK} 4; gpuload --profile waiting --secs 900 & sleep 16; pause");
    let job = lab.submit("--gres=gpu:1", &script);
    job.await_pause();
    lab.root("scancel 1");
    let row = Row::of(&lab, &job);
    row.assert_is("wasteful");
    let shown = gpuacct(&lab, "alice", "show 1");
    let findings = shown[0]["advice"].as_array().unwrap();
    let hang = findings
        .iter()
        .find(|finding| finding["name"] == "hung")
        .unwrap_or_else(|| panic!("{shown}"));
    let lost = hang["lost_gpu_secs"].as_f64().unwrap();
    assert!((10.0..=row.secs("wasted").unwrap().round()).contains(&lost), "{shown}");
}

#[test]
fn with_cgroups_the_replay_lists_the_jobs_that_the_policy_cancelled() {
    let lab = Lab::of(3).config(POLICY).start();
    let scripts = ["sleep 900", "gpuload --secs 3; sleep 900", "gpuload --secs 1 --idle-after 900"];
    let jobs = scripts.map(|script| lab.submit("--gres=gpu:4", script));
    jobs.iter().for_each(|job| _ = cancelled(job));
    let said = lab.root("gpuacct policy -a");
    assert!(said.contains("the policy would have warned 3 and cancelled 3."), "{said}");
}

#[scenario(slow)]
fn with_cgroups_suspended_time_counts_nowhere() {
    let lab = Lab::of(1).config(CONFIG).start();
    let job =
        lab.submit("--gres=gpu:1", "gpuload --secs 4 --idle-after 900 & sleep 5; pause; kill $!");
    job.await_pause();
    lab.root("scontrol suspend 1");
    let since = lab.now();
    until("twelve seconds to pass", || lab.now() >= since + 12);
    lab.root("scontrol resume 1");
    let row = Row::of(&lab, job.resume());
    row.assert_near("allocated", by_slurm(&lab, &job, "elapsedraw"), 1.5);
    let total = Row(gpuacct(&lab, "alice", "summary")["total"][0].take());
    assert!(total.secs("opened").unwrap() <= total.secs("allocated").unwrap(), "{}", total.0);
}

#[test]
fn half_a_gpus_shards_count_and_cost_half() {
    let lab = Lab::of(1).config("cost.hardware_per_gpu_hour = 3600").start();
    let job = lab.submit("--gres=shard:2", "gpuload --secs 8");
    let row = Row::of(&lab, &job);
    let half = by_slurm(&lab, &job, "elapsedraw") / 2.0;
    row.assert_near("allocated", half, 1.0);
    row.assert_near("allocated", row.0["cost"].as_f64().unwrap(), 0.6);
}

#[scenario(slow)]
fn a_job_that_lost_a_node_has_slurms_times_and_says_so() {
    let lab = Lab::of(2).config(IMPATIENT).start();
    let job = lab.submit("-N2 --gres=gpu:1 --no-requeue", "srun gpuload --secs 8; pause");
    job.await_pause();
    lab.root("lab-node power_off n2; scontrol update NodeName=n2 State=DOWN Reason=test");
    let row = Row::of(&lab, &job);
    assert_eq!(row.0["elapsed_secs"].as_f64(), Some(by_slurm(&lab, &job, "elapsedraw")));
    assert!(row.0["verdict"] != "wasteful" && row.0["wasted_gpu_hours"].is_null(), "{}", row.0);

    lab.root("lab-node power_on n2; scontrol update NodeName=n2 State=RESUME");
    let job = lab.submit("-N2 --gres=gpu:1 --no-requeue --no-kill", "srun gpuload --secs 8; pause");
    job.await_pause();
    lab.root("lab-node power_off n2; scontrol update NodeName=n2 State=DOWN Reason=test");
    job.resume().outcome();
    let elapsed = &gpuacct(&lab, "alice", "jobs -j 2")[0]["elapsed_secs"];
    assert!(elapsed.as_u64() >= Some(8), "{elapsed}");
}

#[scenario(slow)]
fn a_failure_leads_a_waiting_job_has_no_verdict_and_a_power_cut_is_a_lost_node() {
    let lab = Lab::of(1).config(IMPATIENT).slurm_conf("BatchStartTimeout=2").start();
    let failed = lab.submit("--gres=gpu:1", &format!("{WORK} 6; exit 3"));
    Row::of(&lab, &failed).assert_is("failed");

    lab.submit("--gres=gpu:1 --hold", "true");
    let verdict = || gpuacct(&lab, "alice", "jobs -j 2")[0]["verdict"].take();
    until("slurmdbd to know the job", || lab.root("sacct -nXP -j 2 -o state") == "PENDING");
    assert_eq!(verdict(), "no_verdict_yet");

    // slurmctld misses a job only if it is older than BatchStartTimeout and a message's timeout.
    let cut = lab.submit("--gres=gpu:1 --no-requeue", "gpuload --secs 16; pause");
    cut.await_pause();
    lab.root("lab-node power_off n1; lab-node power_on n1");
    cut.await_end();
    until("the job's end to be listed", || {
        cut.rows().iter().any(|row| row.0.starts_with("NODE_FAIL"))
    });
    let shown = lab.alice("gpuacct show 3");
    assert!(
        shown.contains("node was lost") && !shown.contains("did not see the job start"),
        "{shown}"
    );
}
