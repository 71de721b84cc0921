//! A cancelled job can't be brought back. These are the jobs that must never be cancelled.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Intervention, Spared};

use crate::idle::{LONG_NOTICE, POLICY, THREAT, cancelled, outlast_an_idle_job, survivor};

#[scenario(slow)]
fn with_cgroups_a_job_that_works_on_any_node_lives_and_one_that_works_here_asks_nobody() {
    let lab = Lab::of(3).config(POLICY).start();
    let far = lab.submit("-N3 --gres=gpu:1", "srun -N1 -n1 -w n3 gpuload --secs 900");
    let without_gpus = lab.submit("-N2", "sleep 900");
    until("its work", || lab.driver("n3").contexts == 1);
    let warnings = far.output().matches("WARNING").count();
    outlast_an_idle_job(&lab, "n1");
    assert_eq!(survivor(&lab, &far).warnings, warnings as u64);
    let near = lab.submit(
        "-N2 --gres=gpu:1",
        "gpuload --secs 900 & sampled; sampled; pause; sleep 12; pause",
    );
    near.await_pause();
    lab.root("sdiag -r");
    near.resume().await_pause();
    assert_eq!(lab.slurmctld_questions(), 0);
    assert_eq!(survivor(&lab, &without_gpus), Intervention::default());
}

#[scenario(slow)]
fn with_cgroups_work_after_the_warning_saves_the_job_until_it_is_warned_anew() {
    let lab = Lab::of(2).config(LONG_NOTICE).start();
    let job =
        lab.submit("-N2 --gres=gpu:1", "pause; srun -N1 -n1 -w n2 gpuload --secs 6; sleep 900");
    job.await_output(THREAT);
    let resumed: i64 = lab.root("date +%s").parse().unwrap();
    job.resume();
    let idle = cancelled(&job);
    assert!(idle.warnings == 2 && idle.cancelled >= Some(resumed + 6 + 23), "{idle:?}");
}

#[scenario(slow)]
fn with_cgroups_figures_that_are_missing_stale_or_shared_cancel_nothing() {
    let lab = Lab::of(5).config(POLICY).start();
    let submit = |options: &str| lab.submit(options, "pause");
    lab.set_config(&format!("{POLICY}exempt_users = ['alice']"));
    let dead_watcher = submit("-w n1,n2 --gres=gpu:1");
    let hung_driver = submit("-w n3 --gres=gpu:1");
    let shared = [submit("-w n4 --gres=shard:1"), submit("-w n4 --gres=shard:1")];
    let all = [&dead_watcher, &hung_driver, &shared[0], &shared[1]];
    all.iter().for_each(|job| _ = job.await_pause());
    crate::kill(&lab, "n2", "gpuacct-watch");
    lab.on("n3", "gpusim hang nvmlDeviceGetUtilizationRates");
    lab.await_log("job 2: the driver doesn't answer");
    lab.set_config(POLICY);
    lab.await_log("job 1: it is left alone, idle or not");
    (0..2).for_each(|_| outlast_an_idle_job(&lab, "n5"));
    assert!(all.iter().all(|job| job.state() == "RUNNING" && !job.output().contains("WARNING")));
    lab.on("n3", "gpusim heal");
    assert_eq!(cancelled(&hung_driver).warnings, 1);
}

#[scenario(slow)]
fn with_cgroups_a_job_whose_node_dies_after_the_warning_lives() {
    let lab = Lab::of(3).config(LONG_NOTICE).start();
    let job = lab.submit("-w n1,n2 --gres=gpu:1 --no-kill", "sleep 900");
    job.await_output(THREAT);
    lab.root("lab-node power_off n2");
    lab.await_log("job 1: it is left alone, idle or not");
    outlast_an_idle_job(&lab, "n3");
    assert_eq!(job.state(), "RUNNING");
}

#[scenario(slow)]
fn with_cgroups_a_fault_or_a_thread_that_is_stuck_in_the_kernel_spares_the_job() {
    let lab = Lab::of(3).config(LONG_NOTICE).start();
    let faulty = lab.submit("-w n1,n2 --gres=gpu:1", "sleep 900");
    faulty.await_output(THREAT);
    lab.on("n2", "gpusim xid 0 48");
    // A parent is in uninterruptible sleep for as long as the child that it has vforked runs.
    let blocked = lab.submit(
        "-w n3 --gres=gpu:1",
        "perl -e 'sleep 900 unless syscall(56, 0x4000 | 17, 0, 0, 0, 0)'",
    );
    blocked.await_output("held up in the kernel");
    outlast_an_idle_job(&lab, "n3");
    assert_eq!(survivor(&lab, &faulty).spared, Some(Spared::Fault));
    assert_eq!(survivor(&lab, &blocked).spared, Some(Spared::Blocked));
}

#[scenario(slow)]
fn without_cgroups_nobody_can_tell_loading_from_idling_so_the_job_is_only_warned() {
    let lab = Lab::of(1).without_cgroups().config("[idle]\nwarn_secs = 2\ncancel_secs = 3").start();
    let job = lab.submit("--gres=gpu:1", "sleep 12");
    let idle = job.completed().record.gpuacct.idle.unwrap();
    assert_eq!((idle.warnings, idle.spared), (1, Some(Spared::HostUnmeasured)));
    assert!(job.output().contains("can't tell whether it is loading data"));
    assert!(lab.on("n1", "gpuacct doctor || true").contains("so jobs are only warned"));
    // This job has no step, and its owner may be working on the node through ssh.
    assert!(
        lab.alice("salloc --gres=gpu:1 sleep 12 2>&1")
            .contains("can't tell whether it is loading data")
    );
}

#[scenario(slow, each_release)]
fn with_cgroups_time_in_suspension_never_counts() {
    let lab = Lab::of(2).config(LONG_NOTICE).start();
    let jobs = [(); 2].map(|()| lab.submit("-w n1 --gres=gpu:1", "sleep 900"));
    jobs.iter().for_each(|job| _ = job.await_output(THREAT));
    let [long, short] = &jobs;
    lab.root(&format!("scontrol suspend {},{}", long.id, short.id));
    // This one is running again before its end is due, so only Slurm's times tell of the pause.
    lab.root(&format!("sleep 5; scontrol resume {}", short.id));
    outlast_an_idle_job(&lab, "n2");
    assert_eq!(long.state(), "SUSPENDED");
    let resumed: i64 = lab.root(&format!("date +%s; scontrol resume {}", long.id)).parse().unwrap();
    assert_eq!(cancelled(short).warnings, 2);
    let idle = cancelled(long);
    assert!(idle.warnings == 2 && idle.cancelled >= Some(resumed + 23), "{idle:?}");
}

#[scenario(slow)]
fn with_cgroups_nothing_is_cancelled_while_slurmctld_is_away_and_a_snooze_afterwards_is_in_time() {
    let lab = Lab::of(1).config("[idle]\nwarn_secs = 4\ncancel_secs = 34").start();
    let jobs = [(); 2].map(|()| lab.submit("--gres=gpu:1", "sleep 900"));
    jobs.iter().for_each(|job| _ = job.await_output(THREAT));
    lab.root("lab-head stop slurmctld");
    jobs.iter().for_each(|job| {
        lab.await_log(&format!("job {}: it is left alone, idle or not: squeue", job.id))
    });
    assert_eq!(lab.on("n1", "pgrep -cx sleep -u alice"), "2");
    lab.root("lab-head start slurmctld");
    lab.alice("gpuacct snooze 1 1h");
    assert_eq!(cancelled(&jobs[1]).warnings, 1);
    assert_eq!(survivor(&lab, &jobs[0]).cancelled, None);
}

#[scenario(slow, each_release)]
fn with_cgroups_no_other_task_of_an_array_is_touched_and_no_name_can_forge_an_id() {
    let lab = Lab::of(2).config(POLICY).start();
    let victim = lab.submit_as("bob", "-w n2 --gres=gpu:1", "gpuload --secs 900");
    // The last task has the array's own id.
    let name = r"$'x\n\nJobId=2 ArrayJobId=1 ArrayTaskId=1 JobName=y\n   UserId='";
    lab.submit(
        &format!("-w n1 --array=1-3 --gres=gpu:1 -J {name}"),
        "if ((SLURM_ARRAY_TASK_ID == 3)); then sleep 900; else gpuload --secs 900; fi",
    );
    let last = lab.job("2_3");
    until("it to run", || last.state() == "RUNNING");
    assert_eq!(lab.root("squeue -h -j 2_3 -o %A"), "2");
    cancelled(&last);
    assert!(last.output().contains("gpuacct snooze 2_3 "));
    for job in [lab.job("2_1"), lab.job("2_2"), victim] {
        assert_eq!(survivor(&lab, &job).cancelled, None);
    }
}

#[scenario(slow)]
fn with_cgroups_a_requeued_job_starts_with_a_clean_slate() {
    let lab = Lab::of(2).config(LONG_NOTICE).start();
    let job = lab.submit("-N2 --gres=gpu:1 --open-mode=append", "sleep 900");
    job.await_output(THREAT);
    lab.root("scontrol requeue 1");
    let outcomes = job.outcomes(2);
    let [first, second] = [0, 1].map(|nth| outcomes[nth].record.gpuacct.clone());
    assert_eq!(first.idle.map(|idle| (idle.warnings, idle.cancelled)), Some((1, None)));
    let idle = second.idle.unwrap();
    assert!(
        idle.warnings == 1 && idle.cancelled >= second.start.map(|start| start + 23),
        "{idle:?}"
    );
    assert_eq!(job.output().matches(THREAT).count(), 2);
}

#[scenario(slow, each_release)]
fn with_cgroups_a_heterogeneous_job_is_judged_and_cancelled_only_as_a_whole() {
    let lab = Lab::of(3)
        .config(POLICY)
        .slurm_conf("SchedulerParameters=bf_interval=1,batch_sched_delay=0")
        .start();
    let working = "srun --het-group=1 gpuload --secs 900";
    lab.submit("-w n1 --gres=gpu:1 : -w n2 --gres=gpu:1", working);
    lab.submit("-w n1 --gres=gpu:1 : -w n2 --gres=gpu:1", "gpuload --secs 900");
    lab.submit("-w n1 : -w n2 --gres=gpu:1 : -w n3 --gres=gpu:1", "sleep 900");
    until("all to run", || {
        lab.root("squeue -h -t R -o %i").lines().count() >= 4
            && !lab.job("5+0").state().contains("PEND")
    });
    for component in ["5+0", "5+1", "5+2"] {
        cancelled(&lab.job(component));
    }
    assert_eq!(lab.job(5).output().matches(THREAT).count(), 1);
    outlast_an_idle_job(&lab, "n3");
    assert_eq!(lab.root("squeue -h -t R -o %i | sort | xargs"), "1+0 1+1 3+0 3+1");
    assert_eq!(lab.alice("gpuacct snooze 1 1h | grep -c 'is snoozed'"), "2");
}

#[scenario(slow)]
fn with_cgroups_a_policy_that_is_withdrawn_or_mistyped_after_the_warning_cancels_nothing() {
    let lab = Lab::of(1).config(LONG_NOTICE).start();
    let job = lab.submit("--gres=gpu:1", "sleep 900");
    job.await_output(THREAT);
    lab.set_config(&format!("{LONG_NOTICE}exempt_user = ['alice']"));
    let later = lab.submit("--gres=gpu:1", "sleep 900");
    lab.await_log("job 2: dry run: would have cancelled it");
    assert!(
        lab.syslog()
            .iter()
            .any(|line| line.contains("neither warned nor cancelled until this is mended"))
    );
    let idle = survivor(&lab, &job);
    assert_eq!((idle.warnings, idle.due, idle.dry_run), (1, None, false));
    assert!(!later.output().contains("WARNING"));
    lab.set_config(POLICY);
    assert_eq!(cancelled(&later).warnings, 1, "a dry run's warning counts for nothing");
}

#[scenario(slow)]
fn with_cgroups_an_exemption_holds_while_the_node_cannot_look_its_user_up() {
    let lab = Lab::of(2).config(&format!("{POLICY}exempt_users = ['bob']")).start();
    let job = lab.submit_as("bob", "-w n1 --gres=gpu:1", "touch began; sleep 900");
    until("it to begin", || lab.read("/home/bob/began").is_some());
    lab.on("n1", "grep -v ^bob: /etc/passwd >/run/passwd; mount --bind /run/passwd /etc/passwd");
    assert_ne!(lab.on("n1", "squeue -h -o %u"), "bob");
    (0..2).for_each(|_| outlast_an_idle_job(&lab, "n2"));
    assert_eq!(survivor(&lab, &job), Intervention::default());
}
