//! `gpuacct show --live`

use gpuacct_lab::{Lab, eventually};
use gpuacct_marks::scenario;
use serde_json::{Value, json};

use crate::{TITLE, gpuacct, refusal};

const STEADY: &str =
    "srun sh -c 'gpuload --secs 900 --util 80 --mib ${SLURMD_NODENAME#n}00' & pause";

#[scenario(each_release)]
fn the_owner_sees_all_nodes_so_far_and_the_job_ends_as_it_would_have() {
    let lab = Lab::of(3).start();
    // It has every CPU and all memory, and leaves a step nothing of its own.
    let job = lab.submit("-N3 --gres=gpu:4 --exclusive --mem=0", STEADY);
    job.await_pause();
    lab.await_running_rows(1);
    let so_far = eventually("some seconds of work", || {
        let record = gpuacct(&lab, "alice", "show 1 --live")[0]["record"].take();
        (record["gpusecs"].as_u64() >= Some(6) && record["summem"] == 600 << 20).then_some(record)
    });
    assert_eq!(
        ["reported", "used_gpus", "complete"].map(|key| so_far["gpuacct"][key].clone()),
        [json!(3), json!(3), json!(true)]
    );
    let report = lab.alice("gpuacct show 1 --live");
    assert!(report.starts_with(TITLE) && report.contains("its figures so far"), "{report}");
    assert!(!lab.on("n1", "ss -Hlntup").contains("gpuacct"));

    // Nor does a node where the command fails change anything.
    lab.on("n2", "mount --bind /bin/false /usr/bin/gpuacct");
    assert!(lab.alice("gpuacct show 1 --live").contains("a node did not report in time (n2)"));
    let codes = lab.root("sacct -j 1 -nP -o JobName,ExitCode | grep ^gpuacct | sort -u");
    assert_eq!(codes, "gpuacct|0:0");
    assert!(lab.root("scontrol show job -d 1").contains("DerivedExitCode=0:0"));
    job.resume().completed();
    assert!(refusal(&lab, "head", "alice", "gpuacct show 1 --live").contains("is not running"));
    lab.assert_unharmed();
}

#[scenario(each_release)]
fn on_a_node_root_sees_every_job_and_a_user_only_their_own() {
    let lab = Lab::of(2).start();
    let jobs = [
        lab.submit("-N2 --gres=gpu:1", STEADY),
        lab.submit_as("bob", "-w n2 --gres=gpu:1", STEADY),
    ];
    jobs.iter().for_each(|job| _ = job.await_pause());
    lab.await_running_rows(2);
    let seen = |user| {
        let jobs: Value =
            serde_json::from_str(&lab.run("n2", user, "gpuacct show --live --json")).unwrap();
        jobs.as_array()
            .unwrap()
            .iter()
            .map(|job| format!("{} {}", job["user"], job["maxmem"]))
            .collect::<Vec<_>>()
    };
    let both = [r#""alice" 209715200"#, r#""bob" 209715200"#];
    eventually("both jobs' memory", || (seen("root") == both).then_some(()));
    assert_eq!(seen("bob"), both[1..]);
    assert!(lab.on("n2", "gpuacct show 1 --live 2>&1").contains("the figures of n2 alone"));
    for (host, user) in [("n2", "bob"), ("head", "root")] {
        assert!(refusal(&lab, host, user, "gpuacct show 1 --live").contains("job 1 is alice's"));
    }
    // An owner may open their socket to others, and the watcher still won't answer them.
    lab.run("n2", "alice", "chmod 777 /run/gpuacct-live/1.sock");
    assert_eq!(seen("bob"), both[1..]);
    assert!(!lab.root("sacct -anP -o JobName").contains("gpuacct"));
    jobs.iter().for_each(|job| _ = job.resume().completed());
    lab.assert_unharmed();
}
