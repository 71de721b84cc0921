//! The `gpuacct` command on a real slurmdbd.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use serde_json::{Value, json};

use crate::{TITLE, gpuacct, refusal};

fn column(table: &Value, key: &str) -> Value {
    table.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn users_see_what_sacct_lets_them_and_staff_find_the_waste() {
    let lab = Lab::of(2).on_head("echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf");
    let lab = lab.config("record.names = true").start();
    lab.root("sacctmgr -i add account all; sacctmgr -i add user alice,bob account=all");
    let labels = "--comment='note gpuacct:labels=exp=a,run=2'";
    lab.submit(&format!("--gres=gpu:1 {labels}"), "gpuload --secs 3").completed();
    lab.submit_as("bob", "-w n2 --gres=gpu:4", "gpuload --secs 3; gpusim xid 2 79; sampled")
        .completed();
    lab.submit("", "exit 1").outcome();

    assert_eq!(column(&gpuacct(&lab, "root", "top"), "user"), json!(["alice", "bob"]));
    // A fault hit bob's job, so its idle time is not his waste.
    assert_eq!(gpuacct(&lab, "root", "top")[1]["wasted_gpu_hours"], Value::Null);
    assert_eq!(column(&gpuacct(&lab, "alice", "top"), "user"), json!(["alice"]));
    assert!(refusal(&lab, "head", "alice", "gpuacct show 2").contains("sacct shows you no job 2"));
    assert_eq!(
        column(&gpuacct(&lab, "root", "top --by label"), "label"),
        json!(["exp=a", "run=2", "(none)"])
    );
    assert_eq!(column(&gpuacct(&lab, "root", "top --by program"), "program"), json!(["gpuload"]));
    let faults = gpuacct(&lab, "root", "faults");
    assert_eq!(
        ["node", "gpu", "xid", "jobs"].map(|key| faults[0][key].clone()),
        [json!("n2"), json!(2), json!(79), json!(["2"])]
    );
    assert_eq!(column(&gpuacct(&lab, "root", "summary")["by_status"], "jobs"), json!([2, 1]));

    let ids = |user, words: &str| column(&gpuacct(&lab, user, &format!("jobs {words}")), "job");
    assert_eq!(ids("alice", ""), json!(["1", "3"]));
    assert_eq!(ids("root", "-a -s F"), json!(["3"]));
    assert_eq!(ids("root", "-u bob -r normal -M lab -S now-1hours -E now"), json!(["2"]));
    assert_eq!(ids("root", "-j 1,3 --label exp=a"), json!(["1"]));
    assert_eq!(ids("root", "-A nobody"), json!([]));
    assert_eq!(ids("root", "-E 2020-01-01"), json!([]));

    for (words, cure) in [("-S monday", "write a time as"), ("-u nobody-here", "check the names")] {
        let said = refusal(&lab, "head", "alice", &format!("gpuacct jobs {words}"));
        assert!(said.contains(cure), "{words}: {said}");
    }
    lab.root("lab-head stop slurmdbd");
    assert!(refusal(&lab, "head", "alice", "gpuacct top").contains("sacct failed: "));
}

#[test]
fn odd_names_lose_no_row_live_or_in_a_dump() {
    // A dump doesn't tell the usage factor.
    let lab = Lab::of(1).config("cost.usage_factors.normal = 1").start();
    let names = [r"$'a|b'", r"$'two\nlines|'", r"$'caf\xc3\xa9\n\n7|x'", "'=1+1'"];
    let jobs = names.map(|name| lab.submit(&format!("--gres=gpu:1 -J {name}"), "gpuload"));
    until("all records", || {
        column(&gpuacct(&lab, "alice", "jobs"), "gpusecs") == json!(vec![1; jobs.len()])
    });
    let live = gpuacct(&lab, "alice", "jobs");
    assert_eq!(column(&live, "name"), json!(["a|b", "two\nlines|", "café\n\n7|x", "=1+1"]));
    lab.alice("env -u SLURM_TIME_FORMAT sacct -P -o ALL >all.txt");
    assert_eq!(gpuacct(&lab, "alice", "jobs --from all.txt"), live);
}

#[scenario(slow, each_release)]
fn arrays_components_and_attempts() {
    let lab =
        Lab::of(2).slurm_conf("SchedulerParameters=bf_interval=1,batch_sched_delay=0").start();
    lab.submit("-w n1 --gres=gpu:1 : -w n2 --gres=gpu:1", "srun gpuload : gpuload --secs 2");
    let requeued =
        lab.submit("--gres=gpu:1 --requeue", "gpuload; [[ -n $SLURM_RESTART_COUNT ]] || pause");
    lab.submit("--array=1-3 --gres=gpu:1", "gpuload --secs $SLURM_ARRAY_TASK_ID");
    lab.root(&format!("scontrol requeue {}", requeued.await_pause().id));
    lab.root(&format!(
        "until scontrol update JobId={} StartTime=now; do sleep 0.2; done",
        requeued.id
    ));
    requeued.outcomes(2);
    for id in ["1+0", "1+1", "4_1", "4_2", "4_3"] {
        lab.job(id).completed();
    }
    let gpusecs = |id: &str| column(&gpuacct(&lab, "alice", &format!("show {id}")), "gpusecs");
    assert_eq!(
        ["1", "1+1", "4_2", "4_3"].map(gpusecs),
        [json!([1, 2]), json!([2]), json!([2]), json!([3])]
    );
    let attempts = lab.alice("gpuacct show 3");
    assert!(
        attempts.starts_with("== Attempt 1 of 2: REQUEUED\n")
            && attempts.matches(TITLE).count() == 2,
        "{attempts}"
    );
    let array = lab.alice("gpuacct show 4");
    assert!(
        array.starts_with("Summary of array 4") && array.contains("3 jobs had GPUs"),
        "{array}"
    );
}

#[test]
fn a_bundle_has_all_that_a_ticket_needs_and_the_script_only_on_request() {
    let lab = Lab::of(1).start();
    lab.submit("--gres=gpu:2", "gpuload # my own words").completed();
    assert_eq!(
        lab.alice("gpuacct bundle 1 >/dev/null; stat -c %a gpuacct-1.tar.gz; tar xf gpuacct-1.tar.gz; echo $(ls gpuacct-1)"),
        "600\njob.html job.json report.txt sacct.txt versions.txt"
    );
    assert_eq!(
        lab.alice("gpuacct show 1 --all --from gpuacct-1/sacct.txt"),
        lab.alice("cat gpuacct-1/report.txt")
    );
    assert_eq!(lab.alice("jq .[0].record.gpusecs gpuacct-1/job.json"), "1");
    assert!(
        lab.alice(
            "gpuacct bundle 1 --with-script -o b.tgz >/dev/null; tar xOf b.tgz gpuacct-1/script.sh"
        )
        .contains("my own words")
    );
}

#[test]
fn without_a_terminal_a_command_gives_up_on_a_frozen_slurmdbd() {
    let lab = Lab::of(1).config("deadlines.listing_secs = 1").start();
    lab.root("kill -STOP $(cat /run/head/slurmdbd.pid)");
    let said = crate::refusal(&lab, "head", "root", "gpuacct digest");
    lab.root("kill -CONT $(cat /run/head/slurmdbd.pid)");
    assert!(said.contains("sacct") && said.contains("did not finish in 1.0 s"), "{said}");
}
