//! A job's own output gives its progress, and the error that ended it.

use gpuacct_lab::{Install, Lab};

const TRAINS: &str = r#"gpuload --secs 1; for n in 1 2 3; do echo "iter $n: loss 3.1, time 250.00ms, mfu 30.50% hunter2"; done"#;
const FAILS: &str = "echo >&2; echo 'torch.OutOfMemoryError: CUDA out of memory. hunter2' >&2";

#[test]
fn numbers_and_the_class_are_kept_and_no_text() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(2).install(install).start();
        let failed =
            lab.submit("-N2 --gres=gpu:1 -e errors-%j", &format!("{TRAINS}; {FAILS}; exit 1"));
        let caught = lab.submit("--gres=gpu:1", &format!("{TRAINS}; {FAILS}"));
        let outcome = failed.outcome();
        assert!(!outcome.comment.contains("hunter2"));
        let progress = outcome.record.gpuacct.output.unwrap().progress.unwrap();
        assert_eq!(
            (progress.iterations, progress.iteration_us.unwrap().slowest),
            (Some(3), 250_000)
        );
        let report = failed.report();
        for line in [
            "A GPU ran out of memory, as it says on line 2 of the error file.",
            "Next: Use smaller batches",
            "Last progress: iteration 3",
        ] {
            assert!(report.contains(line), "{report}");
        }
        assert_eq!(caught.completed().record.gpuacct.output.unwrap().cause, None);
        assert!(lab.root("gpuacct faults --all").contains("cuda_out_of_memory"));
        lab.assert_unharmed();
        assert_eq!(lab.syslog(), [""; 0]);
    }
}

#[test]
fn the_user_and_the_site_can_switch_it_off() {
    let lab = Lab::of(1).start();
    let read = |options: &str| {
        let job =
            lab.submit(&format!("--gres=gpu:1 {options}"), &format!("{TRAINS}; {FAILS}; exit 1"));
        job.outcome()
            .record
            .gpuacct
            .output
            .map(|output| (output.progress.is_some(), output.cause.is_some()))
    };
    assert_eq!(read("--comment=gpuacct:output=off"), None);
    for (config, expected) in
        [("progress = false", Some((false, true))), ("causes = false", Some((true, false)))]
    {
        lab.root(&format!(
            "mkdir -p /etc/gpuacct; echo 'output.{config}' >/etc/gpuacct/gpuacct.toml"
        ));
        assert_eq!(read(""), expected);
    }
}

#[test]
fn a_jobs_own_file_is_read_only_as_its_user_and_a_pipe_holds_nothing_up() {
    let lab = Lab::of(1).on_head("echo iteration=99 >/srv/roots; chmod 600 /srv/roots").start();
    let submit = |script| lab.submit("--gres=gpu:1 --comment=gpuacct:progress=log-%j", script);
    let own = submit("echo 'iteration=7 secs=0.5' >log-$SLURM_JOB_ID");
    let refused = ["ln -s /srv/roots log-$SLURM_JOB_ID", "mkfifo log-$SLURM_JOB_ID"].map(submit);
    assert_eq!(
        own.completed().record.gpuacct.output.unwrap().progress.unwrap().last_iteration,
        Some(7)
    );
    for job in refused {
        assert_eq!(job.completed().record.gpuacct.output.unwrap().progress, None);
        assert!(job.report().contains("gpuacct:progress= names was missing"), "{}", job.report());
    }
    lab.assert_unharmed();
}

#[test]
fn the_files_of_srun_are_read_or_the_report_says_where_to_look() {
    let fails = r#"#!/bin/bash
gpuload --secs 8 --mib 100 &
wait
[ $SLURM_PROCID = 0 ] || { echo; echo 'RuntimeError: CUDA error: invalid device ordinal'; exit 1; }
"#;
    let lab = Lab::of(3).file("/srv/fails", fails).start();
    let submit = |name: &str| {
        let script = format!("mkdir -p logs\nLOGS=logs\nsrun -o {name} /srv/fails");
        lab.submit("-N1 -n2 -O --gres=gpu:1", &script)
    };
    let [known, unknown, secret] =
        ["$LOGS/$SLURM_JOB_ID-%s-%N-%2t.txt", "$(date +%s).txt", "/dev/null"].map(submit);
    let report = known.report();
    assert!(
        report.contains("doesn't have, as it says on line 2 of task 1's file from script line "),
        "{report}"
    );
    assert!(!known.outcome().comment.contains("logs/"));
    let report = unknown.report();
    assert!(
        report.contains("look for the error in those files") && !report.contains("as it says"),
        "{report}"
    );
    assert!(!secret.report().contains("those files"), "{}", secret.report());
    lab.assert_unharmed();
    assert_eq!(lab.syslog(), [""; 0]);
}

#[test]
fn a_job_that_was_cancelled_has_outlived_its_errors() {
    let lab = Lab::of(1).start();
    let job =
        lab.submit("--gres=gpu:1 -e errors", &format!("{FAILS}; scancel $SLURM_JOB_ID; sleep 100"));
    assert_eq!(job.outcome().record.gpuacct.output, None);
    assert!(lab.alice("cat errors").contains("CUDA out of memory"));
    assert!(!job.report().contains("as it says"), "{}", job.report());
}
