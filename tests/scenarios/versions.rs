//! This gpuacct beside the programs of the released one, as during an upgrade or a rollback.

use gpuacct_lab::layout::RELEASED_PREFIX;
use gpuacct_lab::{Lab, Setup, assert_kept, until};
use gpuacct_record::Reason;
use serde_json::Value;

use crate::{IMPATIENT, LOAD_BY_NODE, TITLE, kill};

const TO_RELEASED: &str = "for part in lib/gpuacct libexec/gpuacct bin/gpuacct; do mount --bind /opt/released/$part /usr/$part; done";
const TO_CURRENT: &str = "umount -l /usr/lib/gpuacct /usr/libexec/gpuacct /usr/bin/gpuacct";

/// The nodes whose names match the shell pattern start with the released programs.
fn mixed(nodes: usize, released: &str) -> Setup {
    let lab = Lab::of(nodes).with_released().each_gpu(|gpu| gpu.persistence = true);
    lab.on_each_node(&format!("[[ $NODE != {released} ]] || {{ {TO_RELEASED}; }}"))
}

/// What the released command and the current one print.
fn both_say(lab: &Lab, words: &str) -> [String; 2] {
    [RELEASED_PREFIX, "/usr"].map(|prefix| lab.alice(&format!("{prefix}/bin/gpuacct {words}")))
}

#[test]
fn a_job_whose_nodes_run_both_is_exact_and_each_command_reads_its_record_with_cgroups() {
    // n1 is the root, n2 and n3 are under it, and n4 is under n2.
    for (released, has_totals) in [("n[14]", false), ("n2", true)] {
        let lab = mixed(4, released).config("[merge]\nfan_in = 2").start();
        let read = "srun sh -c 'head -c 100M /dev/zero >/dev/null'";
        let job = lab.submit("-N4 --gres=gpu:1", &format!("{read}; {LOAD_BY_NODE}"));
        let outcome = job.completed();
        outcome.assert_exact([10, 4, 400, 1000]);
        assert_eq!(outcome.record.gpuacct.totals.contains_key("read_bytes"), has_totals);
        assert!(
            outcome.record.gpuacct.timeline.is_some() && outcome.record.gpuacct.energy.is_some()
        );
        assert_eq!(job.report().matches(TITLE).count(), 1);

        let [old, new]: [Value; 2] =
            both_say(&lab, "show 1 --json").map(|json| json.parse().unwrap());
        assert_eq!(old[0]["source"], "gpuacct");
        // The released command counts allocated time from prolog to epilog, so only the rest agrees.
        for key in ["record", "gpusecs", "user"] {
            assert!(!old[0][key].is_null(), "{key}");
            assert_kept(&old[0][key], &new[0][key]);
        }
        let read_mib = new[0]["read_bytes"].as_u64().unwrap() >> 20;
        assert!((400..410).contains(&read_mib), "{read_mib} MiB");
        assert!(!new[0]["incomplete_figures"].to_string().contains("\"read_bytes"), "{new}");
        for words in ["show 1", "show 1 --all", "jobs", "top", "summary", "faults"] {
            let [old, new] = both_say(&lab, &format!("{words} --csv"));
            assert_eq!(old.lines().count(), new.lines().count());
            assert!(new.starts_with(old.lines().next().unwrap()), "{old}\n{new}");
        }
        lab.assert_unharmed();
        assert_eq!(lab.syslog(), [""; 0]);
    }
}

#[test]
fn each_epilog_takes_up_the_checkpoints_of_the_others_killed_watcher_with_cgroups() {
    let lab = mixed(2, "n1").start();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("{LOAD_BY_NODE}; pause; {LOAD_BY_NODE}"));
    job.await_pause();
    for (node, switch) in [("n1", TO_CURRENT), ("n2", TO_RELEASED)] {
        until("a checkpoint with the load", || {
            lab.on(node, "cat /run/gpuacct/job-1/gpus.json").contains("gpuload")
        });
        kill(&lab, node, "gpuacct-watch");
        lab.on(node, switch);
    }
    let outcome = job.resume().completed();
    outcome.assert_exact([6, 4, 200, 300]);
    for node in ["n1", "n2"].map(|name| outcome.node(name)) {
        // Only a meter that was taken up from its checkpoint gives this reason.
        assert!(node.reasons.contains(&Reason::Interrupted), "{}", outcome.comment);
        assert!(node.host.as_ref().unwrap().read_bytes > Some(0), "{}", outcome.comment);
    }
    job.report();
    // The released programs don't know this name of the killed watcher's socket. It does no harm.
    lab.on("n2", "rm /run/gpuacct/1.offer.sock");
    lab.assert_unharmed();
}

#[test]
fn each_hook_and_command_talks_to_the_others_running_watcher() {
    let lab = mixed(2, "n1").start();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("{LOAD_BY_NODE}; pause"));
    job.await_pause();
    for (node, switch, secs) in [("n1", TO_CURRENT, 1), ("n2", TO_RELEASED, 2)] {
        lab.on(node, switch);
        until("the figures so far", || {
            lab.on(node, "gpuacct show --live --json | jq .[0].gpusecs") == secs.to_string()
        });
    }
    job.resume().completed().assert_exact([3, 2, 200, 300]);
    job.report();
    lab.assert_unharmed();
    assert_eq!(lab.syslog(), [""; 0]);
}

#[test]
fn each_flush_delivers_what_the_other_has_spooled() {
    let lab = mixed(3, "n1").config(IMPATIENT).start();
    lab.root("lab-head stop slurmdbd");
    let jobs = ["-w n1", "-w n2,n3"]
        .map(|nodes| lab.submit(&format!("{nodes} --gres=gpu:1"), LOAD_BY_NODE));
    for (job, node, switch) in [(&jobs[0], "n1", TO_CURRENT), (&jobs[1], "n2", TO_RELEASED)] {
        job.report();
        until("the watcher to give up", || lab.processes(node).is_empty());
        assert_eq!(lab.spool(node).len(), 1);
        lab.on(node, switch);
    }
    lab.root("lab-head start slurmdbd");
    for node in ["n1", "n2"] {
        until("the flush to succeed", || {
            lab.try_run(node, "root", "gpuacct flush").status.success()
        });
    }
    jobs[0].completed().assert_exact([1, 1, 100, 100]);
    jobs[1].completed().assert_exact([5, 3, 300, 500]);
    lab.assert_unharmed();
}
