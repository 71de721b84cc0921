//! What other users can learn of a job.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

use crate::ADVISE_ALL;

const PRIVATE: &str = "echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf";

fn record_with(lab: &Lab, label: &str) -> String {
    let options = format!("--gres=gpu:1 --comment=gpuacct:labels=topic={label}");
    lab.submit(&options, "gpuload --secs 3").completed().comment
}

#[scenario(each_release)]
fn where_slurmdbd_alone_hides_jobs_records_name_nothing_unless_the_site_says_so() {
    let lab =
        Lab::of(1).on_head(&format!("{PRIVATE}; sed -i /PurgeTXN/d /etc/slurm/slurmdbd.conf"));
    let lab = lab.config(ADVISE_ALL).start();
    let job = lab.submit("--gres=gpu:1 -c2", "gmx() { gpuload --secs 5; }\ngmx mdrun -nt 1");
    assert!(job.report().contains("gmx mdrun"), "{}", job.report());
    assert!(!job.completed().comment.contains("gromacs"));
    let comment = record_with(&lab, "secret");
    assert!(!comment.contains("secret") && !comment.contains("gpuload"), "{comment}");
    let doctor = || lab.root("gpuacct doctor --json || true");
    let said = doctor();
    assert!(said.contains("jobs are private here") && said.contains("set PurgeTXNAfter"), "{said}");

    lab.set_config("record.names = true");
    let comment = record_with(&lab, "known");
    assert!(comment.contains("known") && comment.contains("gpuload"), "{comment}");
    assert!(doctor().contains("any user can read each job's programs"));
    assert_eq!(lab.run("head", "bob", "sacct -a -XnP -o AdminComment"), "");
    let leaked = lab.run("head", "bob", "sacctmgr -P show transaction format=Info");
    assert!(leaked.contains("known") && !leaked.contains("secret"), "{leaked}");
}

#[scenario(each_release)]
fn where_jobs_are_public_records_have_names_and_one_question_serves_many_jobs() {
    let counted = "mv /usr/bin/sacct /usr/bin/sacct.real; install -m 666 /dev/null /lab/askers
        printf '#!/bin/sh\\nid -u >>/lab/askers; exec /usr/bin/sacct.real \"$@\"' >/usr/bin/sacct
        chmod +x /usr/bin/sacct";
    let lab = Lab::of(1).on_head(counted).start();
    for label in ["first", "second"] {
        let comment = record_with(&lab, label);
        assert!(comment.contains(label) && comment.contains("gpuload"), "{comment}");
    }
    assert_eq!(lab.root("grep -c 65534 /lab/askers"), "1");
    assert!(lab.root("gpuacct doctor --json || true").contains("jobs are not private here"));
}

#[test]
fn where_it_cannot_be_told_records_name_nothing() {
    let lab = Lab::of(1).on_head("chmod 750 /usr/bin/sacct").start();
    assert!(!record_with(&lab, "secret").contains("secret"));
    lab.await_log("can't tell whether jobs are private");
    assert!(lab.root("gpuacct doctor --json || true").contains("let the user nobody run sacct"));
}

#[scenario(each_release)]
fn where_slurmdbd_alone_hides_jobs_now_shows_no_stranger_their_figures() {
    let lab = Lab::of(1).config(crate::now::CONFIG).on_head(PRIVATE).start();
    lab.start_relay("n1");
    lab.submit("--gres=gpu:1", "gpuload --secs 900");
    // With no row to test with, the relay would hide the job whatever PrivateData says.
    lab.await_running_rows(1);
    let seen = |user| {
        let now = lab.run("n1", user, "gpuacct now -a --json");
        now.contains("working")
    };
    until("the job's figures", || seen("root") && seen("alice"));
    assert!(!seen("bob"));
}
