//! The site's settings.

use gpuacct_lab::{Lab, until};
use gpuacct_record::{Method, Reason};

use crate::{LOAD_BY_NODE, assert_near};

#[test]
fn the_kill_switch_leaves_new_jobs_alone_and_holds_a_running_ones_record() {
    let lab = Lab::of(1).start();
    let running = lab.submit("--gres=gpu:1", "gpuload; pause");
    running.await_pause();
    lab.set_config("enabled = false");
    running.resume().await_end();
    let calls = lab.driver("n1").calls;
    let later = lab.submit("--gres=gpu:1", "gpuload");
    later.await_end();
    until("the watcher to end", || lab.processes("n1").is_empty());
    assert_eq!((lab.driver("n1").calls, lab.spool("n1").len()), (calls, 1));
    assert_eq!(lab.alice("cat *; sacct -XnP -o AdminComment"), "");

    lab.set_config("enabled = true");
    lab.on("n1", "gpuacct flush");
    running.completed().assert_exact([1, 1, 100, 100]);
    lab.assert_unharmed();
}

#[test]
fn gpu_jobs_only() {
    let lab = Lab::of(2).config("gpu_jobs_only = true").start();
    let cpu_jobs = [lab.submit("", "true"), lab.submit("-N2", "true")];
    lab.submit("--gres=gpu:1", "gpuload").completed().assert_exact([1, 1, 100, 100]);
    lab.assert_unharmed();
    for job in cpu_jobs {
        assert_eq!((job.output(), &job.rows()[0].1), (String::new(), &String::new()));
    }
}

#[test]
fn a_site_that_forbids_changing_the_mode_gets_samples() {
    let lab = Lab::of(1).config("change_accounting_mode = false").start();
    let outcome = lab.submit("--gres=gpu:1", "gpuload --util 50 --secs 8 --mib 700").completed();
    assert_eq!(lab.driver("n1").settings_changed, 0);
    assert_near(outcome.record.gpusecs, 4, 1, &outcome);
    assert_eq!(outcome.record.maxmem, Some(700 << 20));
    assert_eq!(outcome.record.gpuacct.methods, [Method::Sampling].into());
    outcome.assert_lacks(Reason::AccountingOff);
}

#[test]
fn a_bad_key_is_logged_and_the_others_hold() {
    let lab = Lab::of(1).config("gpu_jobs_only = true\n\nmerge.fan_in = 'no'\n").start();
    let cpu_only = lab.submit("", "true");
    lab.submit("--gres=gpu:1", "gpuload").completed().assert_exact([1, 1, 100, 100]);
    lab.await_log("/etc/gpuacct/gpuacct.toml: line 3: ignored `merge.fan_in`: ");
    lab.assert_unharmed();
    assert_eq!(cpu_only.output(), "");
}

#[test]
fn a_switch_that_cannot_be_read_holds_gpuacct_back_and_says_so() {
    let lab = Lab::of(1).start();
    for (text, effect) in [
        ("enabled = 'no'", "`enabled`: gpuacct is switched off"),
        ("partitions = 'debug'", "`partitions`: gpuacct is switched off"),
        ("[report]\ntrial = true", "`report.trial`: gpuacct is on trial"),
    ] {
        lab.set_config(text);
        lab.submit("--gres=gpu:1", "gpuload").await_end();
        lab.await_log(effect);
        assert!(lab.on("n1", "gpuacct doctor --json || true").contains(effect));
        lab.assert_unharmed();
    }
    assert_eq!(lab.alice("cat *; sacct -XnP -o AdminComment"), "");
}

#[test]
fn with_a_broken_file_nothing_is_changed_or_written_and_the_record_is_kept() {
    let lab = Lab::of(2).config("enabled = true\n[deadlines\n").start();
    let job = lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE);
    job.await_end();
    until("the watchers to end", || ["n1", "n2"].iter().all(|node| lab.processes(node).is_empty()));
    lab.await_log("/etc/gpuacct/gpuacct.toml: line 2: not valid TOML");
    assert_eq!(lab.driver("n1").settings_changed + lab.driver("n2").settings_changed, 0);
    assert_eq!(
        (job.output(), job.rows()),
        (String::new(), vec![("COMPLETED 0:0".into(), String::new())])
    );
    assert_eq!(lab.spool("n1").len(), 1);
    assert!(!lab.try_run("n1", "root", "gpuacct flush").status.success());

    lab.set_config("");
    lab.submit("-w n1", "true");
    assert_eq!(job.completed().record.summem, Some(300 << 20));
    lab.assert_unharmed();
}

#[test]
fn a_trial_keeps_its_records_on_the_node_for_the_usual_commands() {
    let lab = Lab::of(2).config("trial = true").start();
    let job = lab.submit(
        "-N2 --gres=gpu:1 --comment=gpuacct:report=own.txt",
        &format!("{LOAD_BY_NODE}; pause"),
    );
    job.await_pause();
    assert_eq!(lab.spool("n1"), [""; 0]);
    job.resume();
    lab.await_log(r#"job 1: trial: the record would be: {"gpusecs":3,"maxgpusecs":2,"#);
    lab.await_log("It used its 2 GPUs, busy for");
    let from_trial =
        |words| lab.on("n1", &format!("gpuacct {words} --from /var/lib/gpuacct/trial.txt"));
    assert_eq!(from_trial("jobs -a -nP -o JobID,User,State,gpus"), "1|alice|COMPLETED|2");
    assert!(from_trial("top").contains("alice") && from_trial("show 1").contains("300 MiB"));
    lab.assert_unharmed();

    lab.set_config("");
    lab.on("n1", "gpuacct flush");
    assert_eq!(lab.alice("ls; cat *; sacct -XnP -o AdminComment"), "slurm-1.out");
}

#[test]
fn only_the_listed_partitions_are_measured() {
    let lab =
        Lab::of(1).slurm_conf("PartitionName=gpu Nodes=ALL").config("partitions = ['gpu']").start();
    let elsewhere = lab.submit("--gres=gpu:1", "gpuload");
    elsewhere.await_end();
    assert_eq!(lab.driver("n1").settings_changed, 0);
    lab.submit("-p gpu --gres=gpu:1", "gpuload").completed().assert_exact([1, 1, 100, 100]);
    lab.assert_unharmed();
    assert_eq!((elsewhere.output(), &elsewhere.rows()[0].1), (String::new(), &String::new()));
}
