//! `gpuacct now`, and `show` and `html` for a running job, on a relay's host.

use gpuacct_lab::{Lab, eventually, until};
use gpuacct_marks::scenario;
use serde_json::Value;

use crate::refusal;

pub const CONFIG: &str =
    "[relay]\nhosts = ['n1']\nreport_secs = 2\n[advice]\nmin_secs = 1\nhung_secs = 6\n";

/// Those columns of each row, as one line.
fn now(lab: &Lab, user: &str, words: &str, columns: &str) -> String {
    lab.run("n1", user, &format!("gpuacct now {words} -nP -o {columns}")).replace('\n', " ")
}

#[track_caller]
fn await_now(lab: &Lab, words: &str, columns: &str, expected: &str) {
    until(&format!("`now {words}` to give {expected}"), || {
        let given = now(lab, "root", words, columns);
        eprintln!("{given}");
        given == expected
    });
}

#[test]
fn a_job_whose_waiting_cannot_be_told_is_only_busy() {
    let lab =
        Lab::of(1).gpus(1).config(CONFIG).each_gpu(|gpu| gpu.model = "NVIDIA X9".into()).start();
    lab.start_relay("n1");
    lab.submit("--gres=gpu:1", "gpuload --profile waiting --secs 900");
    await_now(&lab, "", "job,activity,hung_secs", "1|busy|");
    await_now(&lab, "--nodes", "gpu,state", "0|busy");
}

#[scenario(each_release)]
fn staff_see_each_running_job_and_gpu_with_the_most_wasteful_first() {
    let lab = Lab::of(3).config(CONFIG).start();
    lab.start_relay("n1");
    let progress = "echo 'iteration 7/ 100 | elapsed time per iteration (ms): 1000.0 |'";
    lab.submit(
        "-w n2,n3 --gres=gpu:1 -A physics",
        &format!("{progress}; srun gpuload --secs 900 --mib 300"),
    );
    until("it to have each node's first GPU", || lab.job(1).state() == "RUNNING");
    let idle = lab.submit_as(
        "bob",
        "-w n2 --gres=gpu:3 -J \"$(printf 'a|b\\n\\033[2J')\" --comment=gpuacct:labels=x",
        "sleep 900",
    );
    let hung =
        lab.submit("-w n3 --gres=gpu:1", "gpuload --secs 6; gpuload --profile waiting --secs 900");
    lab.submit("-w n1", "sleep 900");
    await_now(
        &lab,
        "--sort job",
        "job,gpus,activity,progress",
        "1|2|working|7 of 100 2|3|idle| 3|1|hung|",
    );
    lab.root("sdiag -r");
    let jobs: Value = serde_json::from_str(&lab.on("n1", "gpuacct now --json")).unwrap();
    let (first, last) = (&jobs[0], &jobs[2]);
    assert_eq!(
        (&first["job"], first["wasting_gpus"].as_f64()),
        (&Value::from("2"), Some(3.0)),
        "{jobs}"
    );
    assert!(
        first["idle_secs"].as_u64() >= Some(5) && first["age_secs"].as_u64().unwrap() < 60,
        "{jobs}"
    );
    assert!(
        last["recent_working_pct"].as_u64() > Some(50) && last["gpu_memory_bytes"] == 600 << 20,
        "{jobs}"
    );
    assert!(last["power_watts"].as_u64() > Some(400), "{jobs}");
    let requests = lab.root("sdiag | grep -oE '^\\s+REQUEST_[A-Z_]+' | tr -d ' \\t'");
    assert!(
        requests.lines().all(|name| name.ends_with("_INFO") || name == "REQUEST_PING"),
        "{requests}"
    );
    assert!(!lab.on("n1", "gpuacct now").contains('\x1b'));

    assert_eq!(
        now(&lab, "root", "--by user --sort user", "user,jobs,gpus,idle_gpus"),
        "alice|2|3|0 bob|1|3|3"
    );
    assert_eq!(now(&lab, "root", "--by node --sort node", "node,jobs,gpus"), "n2|2|4 n3|2|2");
    for (words, ids) in [
        ("-u bob", "2"),
        ("-A physics", "1"),
        ("-N n3 --sort job", "1 3"),
        ("--label x", "2"),
        ("--finding hung", "3"),
        ("-j 3", "3"),
    ] {
        assert_eq!(now(&lab, "root", words, "job"), ids, "{words}");
    }
    let watched = lab.on("n1", "gpuacct now --watch 2 -j 1 | grep -m2 '^At '");
    assert_eq!(watched.lines().count(), 2);

    lab.root("scontrol update NodeName=n1 State=DRAIN Reason=repair");
    await_now(
        &lab,
        "--nodes -N n1,n2",
        "gpu,state",
        "0|down 1|down 2|down 3|down 0|working 1|idle 2|idle 3|idle",
    );
    await_now(&lab, "--nodes -N n3", "gpu,state,jobs", "0|working|1 1|waiting|3 2|free| 3|free|");
    lab.on("n3", "gpusim xid 1 79");
    await_now(&lab, "-j 3", "activity,wasting_gpus", "faulty|");
    lab.root(&format!("scancel {} {}", hung.id, idle.id));
    [hung, idle].iter().for_each(|job| _ = job.outcome());
    assert_eq!(now(&lab, "root", "", "job"), "1");
    await_now(&lab, "--nodes -N n3", "state", "working faulty free free");

    assert!(refusal(&lab, "head", "root", "gpuacct now").contains("run this on n1"));
    lab.kill_relay("n1");
    assert!(refusal(&lab, "n1", "root", "gpuacct now").contains("systemctl start gpuacct-relay"));
    lab.start_relay("n1");
    await_now(&lab, "", "job,activity", "1|working");
}

#[scenario(each_release)]
fn figures_that_are_missing_or_of_an_earlier_attempt_are_unknown_and_not_0() {
    let lab = Lab::of(3).config(CONFIG).start();
    lab.start_relay("n1");
    lab.submit("-w n2,n3 --gres=gpu:2", "sleep 900");
    await_now(&lab, "", "job,gpus,activity", "1|4|idle");
    lab.set_config("relay.hosts = []");
    lab.root("scontrol requeue 1");
    until("its next attempt", || {
        lab.root("squeue -h -O State:,,RestartCnt:").starts_with("RUNNING1")
    });
    assert_eq!(
        now(
            &lab,
            "root",
            "",
            "job,gpus,activity,idle_secs,recent_working_pct,wasting_gpus,power_watts"
        ),
        "1|4|unknown||||"
    );
    assert_eq!(now(&lab, "root", "--nodes -N n2", "state"), "unknown unknown free free");

    lab.set_config(CONFIG);
    lab.root("scancel 1");
    lab.job(1).await_end();
    lab.submit("-w n2,n3 --gres=gpu:2", "sleep 900");
    await_now(&lab, "", "job,activity", "2|idle");
    crate::kill(&lab, "n3", "gpuacct-watch");
    lab.kill_relay("n1");
    lab.start_relay("n1");
    await_now(&lab, "--nodes -N n2,n3", "state", "idle idle free free unknown unknown free free");
    assert_eq!(
        now(&lab, "root", "", "job,gpus,activity,wasting_gpus,wasted_gpu_hours"),
        "2|4|unknown||"
    );

    lab.root("lab-head stop slurmctld");
    let printed = lab.on("n1", "gpuacct now -nP -o job,user 2>&1");
    assert!(
        printed.contains("may have jobs that have ended") && printed.contains("2|alice"),
        "{printed}"
    );
}

#[scenario(each_release)]
fn users_see_what_slurms_roles_and_private_data_allow() {
    let users = "useradd -m carol; useradd -m dave; useradd -m erin";
    let lab = Lab::of(2).config(CONFIG).on_head(users).start();
    lab.root(
        "sacctmgr -i add account physics,arts
         sacctmgr -i add user alice,carol account=physics
         sacctmgr -i add user bob,dave,erin account=arts
         sacctmgr -i add coordinator account=physics names=carol
         sacctmgr -i modify user dave set adminlevel=operator",
    );
    lab.start_relay("n1");
    let job = lab.submit("-w n2 --gres=gpu:2 -A physics", "gpuload --secs 900");
    lab.submit_as("bob", "-w n2 --gres=gpu:1 -A arts", "sleep 900");
    lab.await_running_rows(2);
    await_now(&lab, "--sort job", "job,activity", "1|working 2|idle");
    let seen = |user, words: &str| now(&lab, user, &format!("{words} --sort job"), "job,activity");
    assert_eq!([seen("bob", ""), seen("bob", "-a")], ["2|idle", "1|working 2|idle"]);

    for user in ["alice", "carol", "dave", "root"] {
        let report = eventually("its findings so far", || {
            Some(lab.run("n1", user, "gpuacct show 1"))
                .filter(|report| report.contains("used only 1 of its 2 GPUs"))
        });
        assert!(report.contains("its figures so far"), "{report}");
    }
    assert!(lab.run("n1", "alice", "gpuacct html 1").contains("used only 1 of its 2 GPUs"));
    let strangers = lab.run("n1", "bob", "gpuacct show 1 2>&1");
    assert!(
        strangers.contains("owner and to staff") && !strangers.contains("1 of its 2"),
        "{strangers}"
    );
    assert!(lab.alice("gpuacct show 1 2>&1").contains("run this on n1"));
    assert_eq!(lab.root(&format!("sacct -j {} -nP -o JobID", job.id)).matches("1.0").count(), 0);

    lab.root("echo PrivateData=jobs >>/etc/slurm/scenario.conf; lab-head stop slurmctld; lab-head start slurmctld");
    lab.kill_relay("n1");
    lab.start_relay("n1");
    await_now(&lab, "--sort job", "job,activity", "1|working 2|idle");
    let all = ["alice", "bob", "carol", "dave", "erin"].map(|user| seen(user, "-a"));
    assert_eq!(all, ["1|working", "2|idle", "1|working", "1|working 2|idle", ""]);
    assert_eq!(
        now(&lab, "bob", "--nodes -N n2 --sort users --reverse", "state,users"),
        "idle|bob unknown| unknown| free|"
    );

    // The relay itself decides, and not the command.
    let ask = |line: &str| {
        let client = r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("/run/gpuacct-live/relay.sock"); print $s $ARGV[0], "\n"; print <$s>'"#;
        lab.run("n1", "erin", &format!("{client} '{line}'"))
    };
    let answer = ask(r#"{"everyones":true,"jobs":[1,2]}"#);
    assert!(answer.contains(r#""jobs":0"#) && answer.lines().count() == 1, "{answer}");
    assert!(ask("GET /").contains("one line of JSON"));
}
