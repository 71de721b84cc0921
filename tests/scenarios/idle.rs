//! Idle jobs are warned and cancelled. `idle_refusals` has the jobs that must be left alone.

use gpuacct_lab::{Install, Job, Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Intervention, Spared};

use crate::{gpuacct, refusal};

pub const POLICY: &str = "[idle]\nwarn_secs = 4\ncancel_secs = 10\n";
/// This leaves a scenario the time to act between a job's warning and its end.
pub const LONG_NOTICE: &str = "[idle]\nwarn_secs = 4\ncancel_secs = 24\n";
pub const THREAT: &str = "the job will be cancelled at";
const MAIL: &str = "[mail]\nsendmail = '/usr/sbin/sendmail'\ndomain = 'example.org'\n";

/// Waits for gpuacct to cancel the job, which it must have warned first.
#[track_caller]
pub fn cancelled(job: &Job) -> Intervention {
    let outcome = job.outcome();
    let idle = outcome.record.gpuacct.idle.clone().unwrap_or_else(|| panic!("{}", outcome.comment));
    assert!(outcome.state.starts_with("CANCELLED by 0"), "{}", outcome.state);
    assert!(idle.warned.is_some() && idle.cancelled >= idle.due && !idle.dry_run, "{idle:?}");
    idle
}

/// Ends a job that must still be running, and gives what its record says of the policy.
#[track_caller]
pub fn survivor(lab: &Lab, job: &Job) -> Intervention {
    assert_eq!(job.state(), "RUNNING", "job {}: {}", job.id, job.output());
    lab.root(&format!("scancel {}", job.id));
    job.outcome().record.gpuacct.idle.unwrap_or_default()
}

/// Lets so much time pass that an idle job on that node is warned and cancelled.
#[track_caller]
pub fn outlast_an_idle_job(lab: &Lab, node: &str) {
    cancelled(&lab.submit(&format!("-w {node} --gres=gpu:1"), "sleep 900"));
}

#[scenario(each_release)]
fn with_cgroups_an_idle_job_is_warned_once_and_cancelled_and_its_record_says_why() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(3).install(install).config(POLICY).start();
        lab.root("scontrol update NodeName=n2 AvailableFeatures=script ActiveFeatures=script");
        let script = "gpuload --secs 2; until grep -q WARNING slurm-1.out; do sleep 1; done; echo on $(hostname); sleep 900";
        let job =
            lab.submit("-N3 --gres=gpu:2 -t 60 --constraint='[script*1]' --batch=script", script);
        let idle = cancelled(&job);
        assert!(idle.warnings == 1 && idle.idle_secs >= Some(10) && !idle.hung, "{idle:?}");
        let output = job.report();
        assert_eq!(output.matches("WARNING").count(), 1, "{output}");
        for text in [
            "every GPU of job 1 has been idle for 00:00:",
            THREAT,
            "run: gpuacct snooze 1 2h",
            "\non n2\n",
        ] {
            assert!(output.contains(text), "{output}");
        }
        for report in [output, lab.alice("gpuacct show 1")] {
            assert!(
                report.contains("Cancelled by gpuacct: every GPU had been idle for 00:00:")
                    && report.contains("It was warned at"),
                "{report}"
            );
        }
        assert_eq!(job.outcome().record.gpuacct.output, None, "the warning was read as an error");
        let said = lab.root("gpuacct summary");
        assert!(
            said.contains("warned 1 idle job and cancelled 1.") && said.contains("estimate"),
            "{said}"
        );
        let saved = gpuacct(&lab, "root", "summary")["total"][0]["saved_gpu_hours"].as_f64();
        let for_as_long_again = 6.0 * idle.idle_secs.unwrap() as f64;
        assert!((saved.unwrap() * 3600.0 - for_as_long_again).abs() < 1.0, "{saved:?}");
        lab.assert_unharmed();
    }
}

#[scenario(each_release)]
fn with_cgroups_a_job_on_a_terminal_is_warned_there_and_one_that_cannot_be_warned_lives() {
    let lab = Lab::of(1).config(POLICY).start();
    lab.alice("salloc --gres=gpu:1 --no-shell");
    let unreachable = [lab.job(1), lab.submit("--gres=gpu:1 -o /dev/null", "sleep 900")];
    let said = lab.alice("SHELL=/bin/bash script -qc 'srun --gres=gpu:1 sleep 900' /dev/null");
    assert!(
        said.contains(THREAT) && said.contains("Cancelling job 3, since every GPU has been idle"),
        "{said}"
    );
    cancelled(&lab.job(3));
    let beside_data = lab.submit("--gres=gpu:1 -o table.csv", "echo a,b; sleep 900");
    cancelled(&beside_data);
    assert!(lab.read("/home/alice/table.csv.gpuacct.txt").unwrap().contains(THREAT));
    assert!(!lab.read("/home/alice/table.csv").unwrap().contains("gpuacct"));
    for job in &unreachable {
        let idle = survivor(&lab, job);
        assert_eq!((idle.warnings, idle.spared), (0, Some(Spared::Undelivered)));
    }
}

#[test]
fn with_cgroups_mail_goes_through_the_nodes_mailer_or_the_relays_and_only_a_mail_that_is_taken_counts()
 {
    let config = format!("relay.hosts = ['n1']\n{POLICY}{MAIL}");
    let no_mailer = "[[ $NODE == n1 ]] || mount -t tmpfs tmpfs /opt/mail";
    let lab = Lab::of(2)
        .config(&config.replace("/usr/sbin", "/opt/mail"))
        .file("/opt/mail/sendmail", "#!/bin/sh\nexec /usr/sbin/sendmail \"$@\"\n")
        .on_each_node(no_mailer)
        .start();
    lab.start_relay("n1");
    let jobs = ["n1", "n2"].map(|node| {
        lab.submit(&format!("-w {node} --gres=gpu:1 -o /dev/null -J $'x\\nBcc: bob'"), "sleep 900")
    });
    for job in &jobs {
        lab.await_log(&format!("job {}: can't mail its warning", job.id));
    }
    outlast_an_idle_job(&lab, "n1");
    assert!(jobs.iter().all(|job| job.state() == "RUNNING"));
    lab.start_mail_server();
    jobs.iter().for_each(|job| _ = cancelled(job));
    let mails = lab.mails();
    for job in &jobs {
        let mail = mails
            .iter()
            .find(|mail| mail.contains(&format!("Subject: Job {} will be cancelled at", job.id)))
            .unwrap();
        assert!(
            mail.contains("X-RcptTo: alice@example.org\n")
                && mail.contains("gpuacct snooze")
                && !mail.contains("bob"),
            "{mail}"
        );
    }
}

#[scenario(each_release)]
fn with_cgroups_a_snooze_keeps_a_job_within_the_sites_cap() {
    let rule = "max_snooze_secs = 3600\n[[idle.rules]]\nusers = ['bob']\nmax_snooze_secs = 8\ncancel_secs = 8";
    let lab = Lab::of(2).config(&format!("{LONG_NOTICE}{rule}")).start();
    let by_command = lab.submit("-w n1 --gres=gpu:1 --comment='my  words'", "sleep 900");
    let by_word = lab.submit("-w n1 --gres=gpu:1 --comment=gpuacct:snooze=30m", "sleep 900");
    let capped =
        lab.submit_as("bob", "-w n1 --gres=gpu:1 --comment=gpuacct:snooze=9h", "sleep 900");
    by_command.await_output(THREAT);
    assert!(lab.alice("gpuacct snooze 1 1h").starts_with("Job 1 is snoozed until "));
    assert!(lab.root("squeue -h -j 1 -o %k").starts_with("my  words gpuacct:snooze=20"));
    assert!(
        refusal(&lab, "head", "alice", "gpuacct snooze 1 2h")
            .contains("a snooze of 01:00:00 at most")
    );
    assert!(refusal(&lab, "head", "alice", "gpuacct snooze 1 soon").contains("write it as 2h"));
    assert!(refusal(&lab, "head", "alice", "gpuacct snooze 99 1h").contains("no running job 99"));
    refusal(&lab, "head", "bob", "gpuacct snooze 1 off");
    assert!(cancelled(&capped).idle_secs >= Some(4 + 8 + 4));
    outlast_an_idle_job(&lab, "n2");
    let idle = survivor(&lab, &by_word);
    assert_eq!((idle.warnings, idle.spared), (0, Some(Spared::Snoozed)));

    assert_eq!(by_command.state(), "RUNNING");
    lab.alice("gpuacct snooze 1 off");
    assert_eq!(lab.root("squeue -h -j 1 -o %k"), "my  words");
    assert_eq!(cancelled(&by_command).warnings, 2, "its first warning had lapsed");
}

#[scenario(each_release)]
fn with_cgroups_a_job_that_asks_for_a_signal_gets_it_first() {
    let lab = Lab::of(1).config(POLICY).start();
    let trap = "trap 'echo saving; EXIT' USR1; while :; do sleep 900 & wait || true; done";
    let exits = lab.submit(
        "--gres=gpu:1 --comment=gpuacct:signal=B:USR1@300",
        &trap.replace("EXIT", "exit 0"),
    );
    let stays = lab.submit(
        "--gres=gpu:1 --comment=gpuacct:signal=usr1@5",
        &format!("srun bash -c \"{}\"", trap.replace("EXIT", "true")),
    );
    let idle = cancelled(&stays);
    assert!(idle.cancelled.unwrap() - idle.signalled.unwrap() >= 5, "{idle:?}");
    assert!(
        stays.output().contains("gets SIGUSR1 at") && stays.output().contains("saving"),
        "{}",
        stays.output()
    );
    assert_eq!(exits.completed().record.gpuacct.idle.unwrap().cancelled, None);
    assert!(
        exits.report().contains("saving")
            && exits.output().contains("Ended after gpuacct's signal"),
        "{}",
        exits.output()
    );
}

#[test]
fn with_cgroups_hung_jobs_and_unused_gpus_are_only_warned_unless_the_site_asks() {
    let more = "warn_unused_gpus = true\n[[idle.rules]]\nusers = ['bob']\ncancel_hung = true";
    let lab = Lab::of(2).config(&format!("{POLICY}{more}")).start();
    let hangs = "gpuload --secs 2; gpuload --profile waiting --secs 900";
    let hung = lab.submit("-w n1 --gres=gpu:1 --comment=gpuacct:stacks=off", hangs);
    let partly_used = lab.submit("-N2 --gres=gpu:2", "gpuload --secs 900");
    hung.await_output("The job seems to hang.\ngpuacct: The job is left running, because this site only warns jobs that hang.");
    partly_used.await_output("has left 3 of its 4 GPUs idle");
    let bobs = lab.submit_as("bob", "-w n2 --gres=gpu:1", hangs);
    assert!(
        cancelled(&bobs).hung
            && bobs.report().contains("Cancelled by gpuacct: every GPU had only waited")
    );
    assert_eq!(survivor(&lab, &hung).spared, Some(Spared::Hung));
    // On a busy host the job may also be warned as idle, before its work has begun.
    let noted = survivor(&lab, &partly_used);
    assert_eq!((noted.unused_gpus, noted.cancelled), (Some(3), None));
    assert_eq!(partly_used.output().matches("of its 4 GPUs idle").count(), 1);
    lab.await_log("warned it that it leaves 3 of its 4 GPUs idle");
}

#[test]
fn with_cgroups_a_site_may_cancel_a_keep_alive_and_loading_data_earns_a_grace() {
    let lab = Lab::of(2)
        .config("[idle]\nwarn_secs = 10\ncancel_secs = 25\nloading_grace_secs = 30\nblip_pct = 20\ncancel_blips = true")
        .start();
    let keep_alive = lab.submit("-w n1 --gres=gpu:1", "while sleep 7; do gpuload --secs 0.2; done");
    let reads = lab
        .submit("-w n2 --gres=gpu:1", "while sleep 0.1; do head -c 20M /dev/zero >/dev/null; done");
    let works_lightly = lab.submit("-w n2 --gres=gpu:1", "gpuload --util 2 --secs 900");
    assert!(
        cancelled(&keep_alive).idle_secs >= Some(25)
            && keep_alive.outcome().record.gpuacct.used_gpus == Some(1)
    );
    assert!(keep_alive.report().contains("every GPU had been idle but for short bursts for"));
    assert!(cancelled(&reads).idle_secs >= Some(25 + 20));
    assert_eq!(survivor(&lab, &works_lightly), Intervention::default());
}

#[test]
fn with_cgroups_rules_exemptions_and_a_dry_run_go_by_what_slurm_says_of_the_job() {
    let rules = "exempt_accounts = ['Teaching']\nexempt_qos = ['long']\n\
                 [[idle.rules]]\npartitions = ['debug']\nusers = ['alice']\nwarn_only = true\n\
                 [[idle.rules]]\nusers = ['bob']\ndry_run = true";
    let lab = Lab::of(2)
        .config(&format!("{POLICY}{rules}"))
        .slurm_conf("PartitionName=debug Nodes=ALL")
        .start();
    lab.root("sacctmgr -i add qos long");
    let idle =
        |user, options: &str| lab.submit_as(user, &format!("--gres=gpu:1 {options}"), "sleep 900");
    until("slurmctld to know the QOS", || {
        lab.try_run("head", "alice", "sbatch --test-only -q long --wrap true").status.success()
    });
    let exempt = [idle("alice", "-A teaching"), idle("alice", "-q long")];
    let (warned, dry) = (idle("alice", "-p debug"), idle("bob", ""));
    warned.await_output("because this site only warns such jobs");
    lab.await_log(&format!("job {}: dry run: would have cancelled it", dry.id));
    outlast_an_idle_job(&lab, "n2");
    exempt.iter().for_each(|job| assert_eq!(survivor(&lab, job), Intervention::default()));
    assert_eq!(survivor(&lab, &warned).warnings, 1);
    let recorded = survivor(&lab, &dry);
    assert!(recorded.dry_run && recorded.cancelled.is_some(), "{recorded:?}");
    let report = dry.report();
    assert!(
        !report.contains("WARNING")
            && !report.contains("Cancelled by")
            && report.contains("would have cancelled the job at"),
        "{report}"
    );
    assert!(
        lab.root("gpuacct summary")
            .contains("In a dry run, gpuacct would have warned 1 idle job, cancelled 1")
    );
    assert!(
        lab.on("n1", "gpuacct doctor || true").contains("cancelled after 00:00:10 at the soonest")
    );

    let replayed = lab.root("gpuacct policy --sort job -nP -o job,action");
    assert!(replayed.starts_with(&format!("{}|warn\n{}|cancel", warned.id, dry.id)), "{replayed}");
}
