//! Every kind of job gets its own record, in its own row.

use gpuacct_lab::{Install, Lab};
use gpuacct_marks::scenario;

use crate::TITLE;

#[scenario(slow, each_release)]
fn an_array_including_the_task_that_has_the_arrays_id() {
    let lab = Lab::of(1).install(Install::Scripts).start();
    // Tasks 1 and 2 end after task 3, which has the array's id, and before it.
    let script = "n=$SLURM_ARRAY_TASK_ID; gpuload --secs $((n == 1 ? 3 : n - 1)) --mib ${n}00";
    let array = lab.submit("--array=1-3 --gres=gpu:1", script);
    assert_eq!(lab.job("1_3").outcome().state, "COMPLETED 0:0");
    assert_eq!(lab.root("sacct -j 1_3 -XnP -o JobIDRaw"), array.id);
    for (task, secs) in [(1, 3), (2, 1), (3, 2)] {
        let job = lab.job(format!("1_{task}"));
        job.completed().assert_exact([secs, secs, task * 100, task * 100]);
        assert!(job.report().contains(&format!("(1_{task}) on lab")));
    }
    lab.assert_unharmed();
}

#[scenario(slow, each_release)]
fn a_heterogeneous_job_has_a_record_for_each_component() {
    let lab =
        Lab::of(2).slurm_conf("SchedulerParameters=bf_interval=1,batch_sched_delay=0").start();
    let script = "srun gpuload --secs 1 --mib 100 : gpuload --secs 2 --mib 200";
    let leader = lab.submit("-w n1 --gres=gpu:1 : -w n2 --gres=gpu:1", script);
    lab.job("1+0").completed().assert_exact([1, 1, 100, 100]);
    lab.job("1+1").completed().assert_exact([2, 2, 200, 200]);
    lab.assert_unharmed();
    let report = leader.report();
    assert_eq!(report.matches(TITLE).count(), 1);
    assert!(
        report.contains("\n1+0 ") && report.contains("\n1+1 ") && report.contains(" 300 MiB"),
        "{report}"
    );
}

#[scenario(slow, each_release)]
fn a_heterogeneous_job_has_one_report_whose_plan_names_its_component() {
    const SCRIPT: &str = "#!/bin/bash
#SBATCH --mem=200M --time=5
#SBATCH hetjob
#SBATCH --gres=gpu:2 --mem=3000M --time=5
srun --het-group=1 gpuload --secs 6 --mib 30000 &
srun --het-group=0 true
wait
";
    for config in ["", "gpu_jobs_only = true\n"] {
        let lab = Lab::of(2).slurm_conf("SchedulerParameters=bf_interval=1,batch_sched_delay=0");
        let lab =
            lab.file("/srv/job", SCRIPT).config(&format!("{config}{}", crate::ADVISE_ALL)).start();
        let report = lab.job(lab.alice("sbatch --parsable /srv/job")).report();
        lab.job("1+1").completed();
        for text in [report, lab.alice("gpuacct show 1")] {
            assert_eq!(text.matches(TITLE).count(), 1, "{text}");
            assert!(
                text.contains("\nWasteful: ")
                    && text.contains("Component 1. Serious: The job used only 1 of its 2 GPUs")
                    && !text.contains("No GPU:"),
                "{text}"
            );
            let plan = "For component 1, among its own options:\nTake this out of the script: --gres=gpu:2 --mem=3000M\n";
            assert!(text.contains(plan) || !config.is_empty(), "{text}");
        }
        lab.assert_unharmed();
        assert_eq!(lab.syslog(), [""; 0]);
    }
}

#[scenario(slow, each_release)]
fn srun_and_salloc_get_the_record_and_nothing_in_their_output() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(2).install(install).start();
        lab.alice("srun -Q -N2 --gres=gpu:1 -o srun.out gpuload --secs 1 --mib 100 2>srun.err");
        lab.alice("salloc -Q --gres=gpu:1 srun gpuload --secs 2 --mib 300 >salloc.out 2>&1");
        lab.job(1).completed().assert_exact([2, 1, 100, 200]);
        lab.job(2).completed().assert_exact([2, 2, 300, 300]);
        lab.assert_unharmed();
        assert_eq!(lab.alice("cat *; ls"), "salloc.out\nsrun.err\nsrun.out");
    }
}

#[scenario(slow, each_release)]
fn failed_cancelled_and_timed_out_jobs_keep_their_state() {
    let lab = Lab::of(1).start();
    let failed = lab.submit("--gres=gpu:1", "gpuload --secs 1 --mib 100; exit 3");
    let lingering =
        "gpuload --secs 2 --mib 200; gpuload --util 0 --secs 900 --mib 50 & sampled; pause";
    let cancelled = lab.submit("--gres=gpu:1", lingering);
    let timed_out = lab.submit("--gres=gpu:1 -t 5", lingering);
    lab.root(&format!("scancel {}", cancelled.await_pause().id));
    lab.root(&format!("scontrol update JobId={} EndTime=now+1", timed_out.await_pause().id));

    let outcome = failed.outcome();
    outcome.assert_exact([1, 1, 100, 100]);
    assert_eq!(outcome.state, "FAILED 3:0");
    for (job, state) in [(cancelled, "CANCELLED"), (timed_out, "TIMEOUT")] {
        let outcome = job.outcome();
        outcome.assert_exact([2, 2, 200, 200]);
        assert!(outcome.state.starts_with(state), "{}", outcome.state);
        let report = job.report();
        assert!(report.lines().last().unwrap().starts_with("By gpuacct."), "{report}");
    }
    lab.assert_unharmed();
}
