//! sacct's habits and the reports for staff, where they rest on what a real Slurm does.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use serde_json::{Value, json};

use crate::{gpuacct, refusal};

fn ids(lab: &Lab, user: &str, words: &str) -> String {
    lab.run("head", user, &format!("gpuacct {words} -nP -o JobID")).replace('\n', " ")
}

#[scenario(each_release)]
fn jobs_are_chosen_as_with_sacct() {
    let lab = Lab::of(2).start();
    assert!(refusal(&lab, "head", "alice", "gpuacct show").contains("no job of alice"));
    lab.submit("-w n1 --gres=gpu:1", "gpuload").completed();
    lab.submit("-w n2 --gres=gpu:1", "gpuload").completed();
    let running = lab.submit_as("bob", "-w n2 --gres=gpu:1", "pause");
    running.await_pause();
    lab.submit("--hold", "true");
    until("slurmdbd to hear of both", || {
        lab.root("sacct -j 3,4 -XnP -o State") == "RUNNING\nPENDING"
    });
    // sacct leaves a job out of a period that ends in the second in which it became eligible.
    until("all three on the nodes", || ids(&lab, "root", "jobs -a -N 'n[1-2]'") == "1 2 3");

    // With a period, sacct's own answer has the jobs that have ended.
    assert_eq!(lab.root("sacct -aXnP -s R -S now-1hours -E now+60 -o JobID"), "1\n2\n3");
    assert_eq!(ids(&lab, "root", "jobs -a -s R"), "3");
    assert_eq!(ids(&lab, "root", "jobs -a -s R -S now-1hours"), "3");

    assert_eq!(lab.alice("gpuacct show"), lab.alice("gpuacct show 2"));
    assert_eq!(ids(&lab, "bob", "show"), "3");
    assert_eq!(ids(&lab, "alice", "show -X 2,1"), "2 1");
    assert_eq!(ids(&lab, "root", "jobs -a -N n2"), "2 3");
    let ranked = |words: &str| lab.alice(&format!("gpuacct top {words} --sort user -nP -o user"));
    assert_eq!([ranked(""), ranked("--me")], ["alice\nbob", "alice"]);

    let columns = "-j 1,2 -X -P -o JobID,User,Partition,State,Start,End,Elapsed,NodeList";
    let printed = |program| lab.alice(&format!("env -u SLURM_TIME_FORMAT {program} {columns}"));
    assert_eq!(printed("gpuacct jobs"), printed("sacct"));
    running.resume().completed();
}

#[test]
fn a_typed_time_is_in_the_users_zone_or_else_in_the_hosts() {
    let lab = Lab::of(1).on_head("ln -sf /usr/share/zoneinfo/Asia/Tokyo /etc/localtime").start();
    lab.submit("--gres=gpu:1", "gpuload").completed();
    let around_now = "-S $(date -d -20min +%FT%T) -E $(date -d +20min +%FT%T)";
    for zone in ["unset TZ", "export TZ=America/Lima"] {
        let listed = lab.alice(&format!("{zone}; gpuacct jobs {around_now} -nP -o JobID"));
        assert_eq!(listed, "1", "{zone}");
    }
}

#[test]
fn a_job_is_split_where_sacct_splits_it_and_the_parts_add_up() {
    let lab = Lab::of(1).start();
    lab.submit("--gres=gpu:2", "gpuload; sleep 4").completed();
    let whole = &gpuacct(&lab, "alice", "jobs")[0];
    let (start, end) = (whole["start"].as_i64().unwrap(), whole["end"].as_i64().unwrap());
    let period =
        |from: i64, to: i64| format!("-T -S $(date -d @{from} +%FT%T) -E $(date -d @{to} +%FT%T)");
    let periods = [period(start - 60, start + 2), period(start + 2, end + 60)];
    for period in &periods {
        let columns = format!("{period} -XnP -o Start,End,ElapsedRaw");
        let printed = |program| lab.alice(&format!("env -u SLURM_TIME_FORMAT {program} {columns}"));
        assert_eq!(printed("gpuacct jobs"), printed("sacct"));
    }

    let gpu_secs = |row: &Value, key: &str| (row[key].as_f64().unwrap() * 3600.0).round() as i64;
    let [first, second] =
        periods.map(|period| gpuacct(&lab, "alice", &format!("top {period}"))[0].clone());
    assert_eq!(gpu_secs(&first, "allocated_gpu_hours"), 2 * 2);
    assert_eq!(gpu_secs(&second, "allocated_gpu_hours"), 2 * (end - start - 2));
    assert_eq!(gpu_secs(&second, "previous_allocated_gpu_hours"), 2 * 2);
}

#[test]
fn the_capacity_counts_each_gpu_once_even_on_a_node_that_is_down() {
    let lab = Lab::of(2).gpus(3).start();
    lab.root("scontrol create PartitionName=extra Nodes=n1 Hidden=YES");
    lab.root("scontrol update NodeName=n2 State=DOWN Reason=repair");
    let capacity = |words: &str| {
        let total = &gpuacct(&lab, "alice", &format!("summary -S now-2hours {words}"))["total"][0];
        json!([total["capacity_gpus"], total["capacity_gpu_hours"]])
    };
    assert_eq!([capacity(""), capacity("-M lab")], [json!([6, 12.0]), json!([6, 12.0])]);
    lab.set_config("capacity.gpus = 10");
    assert_eq!(capacity(""), json!([10, 20.0]));
}

#[test]
fn a_note_is_copied_to_the_coordinators_of_its_account_and_of_those_above() {
    let lab = Lab::of(1).start();
    lab.root(
        "sacctmgr -i add account science,arts
         sacctmgr -i add account physics parent=science
         sacctmgr -i add user alice account=physics
         sacctmgr -i add user bob account=arts
         sacctmgr -i add coordinator account=science names=bob",
    );
    lab.submit("-A physics --gres=gpu:2", "sleep 2").completed();
    lab.submit_as("bob", "-A arts --gres=gpu:1", "sleep 2").completed();
    let addressed = |words: &str| {
        let digest = "gpuacct digest --min-hours 0 --domain example.org --copy-coordinators";
        lab.root(&format!("{digest} {words} 2>&1 | grep -E '^(To|Cc|gpuacct):'"))
    };
    assert_eq!(addressed("-u alice"), "To: alice@example.org\nCc: bob@example.org");
    assert_eq!(addressed("--exclude-accounts physics"), "To: bob@example.org");

    lab.root("lab-head stop slurmdbd");
    let said = refusal(&lab, "head", "root", "gpuacct digest --copy-coordinators");
    assert!(said.contains("can't list the accounts' coordinators"), "{said}");
}

#[test]
fn flush_and_selftest_answer_in_json() {
    let lab = Lab::of(1).start();
    let answer = |words: &str| {
        let output = lab.try_run("n1", "root", &format!("gpuacct {words} --json"));
        (serde_json::from_slice::<Value>(&output.stdout).unwrap(), output.status.success())
    };
    let (tested, succeeded) = answer("selftest --seconds 3 --mib 2000");
    assert_eq!((&tested["ok"], succeeded), (&json!(true), true));
    assert_eq!(tested["peak_bytes"]["measured"], 2300_u64 << 20);

    assert_eq!(answer("flush"), (json!({"delivered": 0, "waiting": 0, "records": []}), true));
    lab.root("lab-head stop slurmdbd");
    lab.submit("--gres=gpu:1", "gpuload").report();
    let (flushed, succeeded) = answer("flush");
    assert_eq!((&flushed["waiting"], succeeded), (&json!(1), false));
    assert_eq!(flushed["records"][0]["delivered"], false);
}
