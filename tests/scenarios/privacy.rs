//! What other users can learn of a job.

use gpuacct_lab::Lab;

#[test]
fn the_transaction_table_shows_records_to_all_so_doctor_warns_and_names_can_be_kept_out() {
    let private = "sed -i /PurgeTXN/d /etc/slurm/slurmdbd.conf; echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf";
    let lab = Lab::of(1).slurm_conf("PrivateData=jobs").on_head(private).start();
    let run = |label: &str| {
        let job = lab.submit(
            &format!("--gres=gpu:1 --comment=gpuacct:labels=topic={label}"),
            "gpuload --secs 3",
        );
        job.completed().comment
    };
    let comment = run("known");
    assert!(comment.contains("known") && comment.contains("gpuload"), "{comment}");
    let doctor = lab.root("gpuacct doctor --json || true");
    assert!(
        doctor.contains("in spite of PrivateData") && doctor.contains("set PurgeTXNAfter"),
        "{doctor}"
    );

    lab.set_config("record.names = false");
    let comment = run("secret");
    assert!(!comment.contains("secret") && !comment.contains("gpuload"), "{comment}");
    assert_eq!(lab.run("head", "bob", "sacct -a -XnP -o AdminComment"), "");
    let leaked = lab.run("head", "bob", "sacctmgr -P show transaction format=Info");
    assert!(leaked.contains("known") && !leaked.contains("secret"), "{leaked}");
}
