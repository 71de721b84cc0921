//! What a job was given is Slurm's word, and only time that was the user's can be waste.

use gpuacct_lab::{Install, Job, Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::{EnergySource, Reason};

use crate::{ADVISE_ALL, assert_near, gpuacct, kill};

const WITHOUT_ALLOC: &str =
    "Prolog=/usr/libexec/gpuacct/prolog\nEpilog=/usr/libexec/gpuacct/epilog";

/// Adds up the GPU-seconds of the job's rows, for a job with one GPU on each node.
fn slurms_gpu_secs(lab: &Lab, job: &Job) -> u64 {
    let rows = format!("sacct -j {} -DXnP -o NNodes,ElapsedRaw", job.id);
    lab.root(&format!("{rows} | awk -F'|' '{{ sum += $1 * $2 }} END {{ print sum }}'"))
        .parse()
        .unwrap()
}

#[scenario(slow, each_release)]
fn without_alloc_the_time_before_a_nodes_first_step_is_allocated_and_unmeasured() {
    let lab = Lab::of(3).install(Install::None).slurm_conf(WITHOUT_ALLOC).start();
    let job = lab.submit("-N3 --gres=gpu:1", "sleep 12; srun gpuload --secs 6 --util 100");
    let outcome = job.completed();
    let (details, allocated) = (&outcome.record.gpuacct, slurms_gpu_secs(&lab, &job));
    assert_eq!((outcome.record.gpusecs, details.allocsecs), (Some(18), Some(allocated)));
    assert_near(details.measuredsecs, allocated - 24, 6, &outcome);
    outcome.assert_lacks(Reason::LateStart);
    let report = job.report();
    assert!(
        report.contains(&format!("of {allocated} GPU-seconds")) && !report.contains("Efficient"),
        "{report}"
    );

    let job = lab.submit("-N3 --gres=gpu:1", "gpuload --secs 3");
    let details = job.completed().record.gpuacct;
    assert_eq!((details.gpus, details.allocsecs), (Some(3), Some(slurms_gpu_secs(&lab, &job))));
}

#[scenario(slow, each_release)]
fn a_suspension_is_named_and_is_not_waste() {
    let lab = Lab::of(1).config(ADVISE_ALL).start();
    let job = lab.submit("--gres=gpu:1", "gpuload --secs 6; pause; gpuload --secs 6");
    lab.root(&format!("scontrol suspend {0}; sleep 20; scontrol resume {0}", job.await_pause().id));
    let outcome = job.resume().completed();
    let details = &outcome.record.gpuacct;
    assert_near(details.suspendedsecs, 21, 2, &outcome);
    assert_eq!(details.allocsecs, Some(slurms_gpu_secs(&lab, &job)));
    let report = job.report();
    assert!(
        report.contains("Efficient") && report.contains("Slurm suspended the job for"),
        "{report}"
    );
    assert_eq!(gpuacct(&lab, "alice", "show 1")[0]["verdict"], "efficient");
}

#[scenario(slow, each_release)]
fn a_shrunk_job_is_judged_by_what_it_had_at_each_moment() {
    let lab = Lab::of(3).config(ADVISE_ALL).start();
    let shrink = "scontrol update JobId=$SLURM_JOB_ID NumNodes=1 >/dev/null";
    let job = lab
        .submit("-N3 --gres=gpu:1", &format!("srun gpuload --secs 4; {shrink}; gpuload --secs 20"));
    let outcome = job.completed();
    outcome.assert_exact([32, 24, 100, 300]);
    assert_near(outcome.record.gpuacct.allocsecs, 40, 10, &outcome);
    let report = job.report();
    assert!(
        report.contains("Efficient")
            && report.contains("gave back")
            && !report.contains("--exclude"),
        "{report}"
    );
    let listed = gpuacct(&lab, "alice", "top");
    let allocated_secs = listed[0]["allocated_gpu_hours"].as_f64().unwrap() * 3600.0;
    assert_near(outcome.record.gpuacct.allocsecs, allocated_secs.round() as u64, 2, &outcome);
    assert_eq!(listed[0]["jobs"], 1);
}

#[scenario(slow, each_release)]
fn four_processes_on_one_gpu_make_only_that_one_busy() {
    let lab = Lab::of(1).start();
    let load = "for i in 1 2 3 4; do gpuload --gpu 0 --secs 5 --util 95 & done; wait";
    let outcome = lab.submit("--gres=gpu:4", load).completed();
    assert_near(outcome.record.gpusecs, 5, 1, &outcome);
    assert!(outcome.record.gpusecs <= outcome.record.gpuacct.heldsecs);
}

#[scenario(slow, each_release)]
fn a_shard_has_its_share_of_the_gpus_price() {
    let lab = Lab::of(1).config("cost.hardware_per_gpu_hour = 3600").start();
    let details = lab.submit("--gres=shard:2", "gpuload --secs 4").completed().record.gpuacct;
    assert_eq!(details.gpu_share_permille, Some(500));
    let cost = gpuacct(&lab, "alice", "show 1")[0]["costs"]["hardware"].as_f64();
    assert_eq!(cost, details.allocsecs.map(|secs| secs as f64 / 2.0));
}

#[scenario(slow, each_release)]
fn a_dead_jobs_claim_expires() {
    let lab = Lab::of(1).gpus(1).install(Install::None);
    let lab = lab.slurm_conf(
        "PrologFlags=Alloc\nProlog=/usr/libexec/gpuacct/prolog\nEpilog=/etc/slurm/epilog",
    );
    let lab = lab
        .file(
            "/etc/slurm/epilog",
            "#!/bin/sh\n[ $SLURM_JOB_ID = 1 ] || exec /usr/libexec/gpuacct/epilog\n",
        )
        .start();
    let dead = lab.submit("--gres=gpu:1", "pause");
    dead.await_pause();
    kill(&lab, "n1", "gpuacct-watch");
    dead.resume().await_end();
    until("its sampler to end", || lab.processes("n1").is_empty());
    let outcome = lab.submit("--gres=gpu:1", "gpuload").completed();
    assert!(!outcome.gpu().shared, "{}", outcome.comment);
    assert_eq!(
        outcome.record.gpuacct.energy.map(|energy| (energy.source, energy.shared)),
        Some((EnergySource::Gpus, false))
    );
    lab.await_log("job 1: it ended without an epilog; releasing its claims");
}

#[scenario(slow, each_release)]
fn only_the_jobs_own_gpus_are_held_where_persistence_mode_is_on() {
    for (persistence, held) in [(true, vec![0, 1]), (false, vec![0, 1, 2, 3])] {
        let lab = Lab::of(1).each_gpu(move |gpu| gpu.persistence = persistence).start();
        let job = lab.submit("--gres=gpu:2", "gpuload; pause");
        job.await_pause();
        assert_eq!(Vec::from_iter(lab.driver("n1").held_gpus), held);
        job.resume().completed().assert_exact([1, 1, 100, 100]);
    }
}
