//! The last minutes of an idle job: snoozes that come late, and what a signal leads to.

use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER};
use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

use crate::idle::{POLICY, THREAT, cancelled};
use crate::refusal;

#[scenario(slow, each_release)]
fn with_cgroups_a_snooze_names_the_time_that_holds_or_is_refused() {
    let policy = "[idle]\nwarn_secs = 4\ncancel_secs = 34\nmax_snooze_secs = 25\n";
    let lab = Lab::of(1).config(&format!("{policy}{BEHIND_PROXY}")).start();
    lab.root(OWN_USER);
    let portal = lab.start_portal("head", "gpuacct", "");
    lab.enter_network();
    let job = lab.submit("--hold --gres=gpu:1", "sleep 900");
    lab.root("scontrol update JobId=1 AdminComment='the site was here'; scontrol release 1");
    job.await_output(THREAT);
    let warned = lab.now();
    until("some of the cap to be used", || lab.now() > warned + 3);
    let said = lab.alice("gpuacct snooze 1 25s");
    let until_time = said.strip_prefix("Job 1 is snoozed until ").unwrap();
    let until_time = until_time.strip_suffix(", when it reaches this site's cap.").unwrap();
    let promised: i64 = lab.root(&format!("date +%s -d {until_time}")).parse().unwrap();
    assert!(promised <= warned + 26, "{said}");

    job.await_output("It has had all the snoozes");
    assert!(lab.now() >= promised);
    assert!(refusal(&lab, "head", "alice", "gpuacct snooze 1 25s").contains("all the snoozes"));
    let answer =
        portal.post("alice", "/api/jobs/1/snooze", "application/json", r#"{"time":"25s"}"#);
    assert!(answer.status == 409 && answer.text().contains("all the snoozes"), "{}", answer.text());
    cancelled(&job);
    assert_eq!(job.outcome().record.gpuacct.prior_comment.unwrap(), "the site was here");
}

#[scenario(slow)]
fn with_cgroups_a_snooze_that_comes_as_the_job_is_cancelled_is_no_success() {
    let slow_scancel = "#!/bin/bash\ntouch /srv/cancelling\n\
        until [[ -e /srv/go-on ]]; do sleep 0.1; done\nexec /srv/scancel \"$@\"\n";
    let lab = Lab::of(1).config(POLICY).file("/srv/slow-scancel", slow_scancel).start();
    lab.on("n1", "cp /usr/bin/scancel /srv; mount --bind /srv/slow-scancel /usr/bin/scancel");
    let job = lab.submit("--gres=gpu:1", "sleep 900");
    until("its cancellation to begin", || lab.read("/srv/cancelling").is_some());
    let said = refusal(&lab, "head", "alice", "gpuacct snooze 1 1h");
    assert!(said.contains("may have come too late"), "{said}");
    lab.root("touch /srv/go-on");
    cancelled(&job);
}

#[scenario(slow)]
fn with_cgroups_a_job_that_survives_its_signal_and_completes_was_not_cancelled() {
    let lab = Lab::of(1).config(POLICY).start();
    let script = "trap 'kill $!' USR1; sleep 900 & wait || true; gpuload --secs 4";
    let job = lab.submit("--gres=gpu:1 -t 60 --comment=gpuacct:signal=B:USR1@300", script);
    assert!(job.completed().record.gpuacct.idle.unwrap().signalled.is_some());
    assert!(!job.report().contains("Ended after"), "{}", job.report());
    let summary = lab.root("gpuacct summary");
    assert!(summary.contains("warned 1 idle job and cancelled 0.\n"), "{summary}");
}

#[scenario(slow, each_release)]
fn with_cgroups_a_job_that_requeues_itself_to_escape_is_cancelled_in_its_next_attempt() {
    let lab = Lab::of(1).config(POLICY).start();
    let script = "trap 'scontrol requeue $SLURM_JOB_ID' USR1 TERM; sleep 900 & wait; sleep 5";
    let job = lab.submit("--gres=gpu:1 --comment=gpuacct:signal=B:USR1@300", script);
    let outcomes = job.outcomes(2);
    let [first, second] = [0, 1].map(|nth| outcomes[nth].record.gpuacct.idle.clone().unwrap());
    assert!(first.signalled.is_some() && first.cancelled.is_none(), "{first:?}");
    assert!(second.signalled.is_none() && second.cancelled.is_some(), "{second:?}");
    job.await_end();
    assert!(lab.root("gpuacct summary").contains("warned 2 idle jobs and cancelled 1."));
    assert_eq!(lab.root("squeue -h"), "");
}
