//! Work is told from waiting.

use gpuacct_lab::Lab;

use crate::{assert_near, gpuacct};

const CONFIG: &str = "[advice]\nmin_secs = 1\nhung_secs = 8\noff = ['idle_cpu', 'memory_over_asked', 'time_over_asked', 'spread_thin', 'many_cores', 'sleep', 'slow_start', 'idle_tail']";

fn findings(lab: &Lab, job: &str) -> String {
    gpuacct(lab, "alice", &format!("jobs -j {job}"))[0]["findings"].to_string().replace('"', "")
}

#[test]
fn a_job_that_hangs_is_told_so_with_the_gpu_that_stopped_first() {
    let hardware = |node, gpus: &mut Vec<gpusim::spec::GpuSpec>| {
        gpus.iter_mut().for_each(|gpu| gpu.gpm = node == 1)
    };
    let lab = Lab::of(2).config(CONFIG).hardware(hardware).start();
    let script = r#"srun bash -c '
        gpuload --gpu $SLURM_LOCALID --profile training --secs 5
        gpuload --gpu $SLURM_LOCALID --profile waiting --util $((SLURM_PROCID == 3 ? 0 : 100)) --secs 15'"#;
    let job = lab.submit("-N2 --gres=gpu:2 --ntasks-per-node=2", script);
    let outcome = job.completed();
    let details = &outcome.record.gpuacct;
    assert_near(outcome.record.gpusecs, 65, 2, &outcome);
    assert_near(details.waitingsecs, 42, 5, &outcome);
    let stall = &details.stalls[0];
    assert_near(Some(stall.secs), 15, 3, &outcome);
    assert_eq!((stall.waiting, stall.node.as_deref(), stall.gpu), (true, Some("n2"), Some(1)));
    for (_, gpu) in details.each_gpu() {
        let parts = gpu
            .figures()
            .filter(|(figure, _)| figure.path.starts_with("work_ms"))
            .map(|(_, ms)| ms)
            .sum();
        assert_near(
            Some(parts),
            details.end.unwrap().abs_diff(details.start.unwrap()) * 1000,
            3000,
            &outcome,
        );
    }
    let series: Vec<_> = details.timeline.as_ref().unwrap().more.keys().collect();
    assert!(
        ["sm_pct", "tensor_pct", "working_pct"]
            .iter()
            .all(|name| series.iter().any(|key| key == name)),
        "{series:?}"
    );
    let report = job.report();
    let first: Vec<_> = report.lines().skip(1).take(2).collect();
    assert!(
        first[0].starts_with("Hung: ")
            && first[0].contains("which lost")
            && first[1].starts_with("Wasteful: "),
        "{report}"
    );
    assert!(report.contains("n2 GPU 1 stopped first") && !report.contains("#SBATCH"), "{report}");
    assert_eq!(findings(&lab, &job.id), "[hung]");
    lab.assert_unharmed();
}

#[test]
fn every_kind_of_work_is_working_and_a_site_can_move_the_rule() {
    let lab = Lab::of(1).config(CONFIG).start();
    let submit =
        |profile| lab.submit("--gres=gpu:1", &format!("gpuload --profile {profile} --secs 10"));
    let jobs = ["memory", "dense", "training"].map(submit);
    let python = lab
        .submit("--gres=gpu:1", "cp $(which gpuload) python3; ./python3 --profile fp32 --secs 10");
    for job in &jobs {
        assert_eq!(job.completed().record.gpuacct.waitingsecs, Some(0));
        assert_eq!(findings(&lab, &job.id), "[]");
    }
    let dense = jobs[1].completed();
    assert_near(dense.gpu().pipes.as_ref().unwrap().flops_pct, 80, 10, &dense);
    python.completed();
    assert_eq!(findings(&lab, &python.id), "[no_tensor_cores]");

    lab.root("printf '\n[waiting]\nmost_power_pct = 10\n' >>/etc/gpuacct/gpuacct.toml");
    assert_eq!(
        lab.submit("--gres=gpu:1", "gpuload --profile waiting --secs 2")
            .completed()
            .record
            .gpuacct
            .waitingsecs,
        Some(0)
    );
}

#[test]
fn a_slow_gpu_and_a_beat_of_pauses_are_named() {
    let lab = Lab::of(3).config(CONFIG).start();
    for node in ["n1", "n2", "n3"] {
        lab.on(node, "gpusim slow 2 55");
    }
    let slow = lab.submit(
        "--gres=gpu:4",
        "for gpu in 0 1 2 3; do gpuload --gpu $gpu --profile training --secs 15 & done; wait",
    );
    let pauses =
        lab.submit("--gres=gpu:1", "for n in 1 2 3 4 5; do gpuload --secs 5 --idle-after 4; done");
    slow.completed();
    let report = slow.report();
    assert!(
        report.contains(" GPU 2 held the others back") && report.contains("--exclude=n"),
        "{report}"
    );
    let outcome = pauses.completed();
    assert_near(outcome.record.gpuacct.beat.map(|beat| beat.every_secs), 9, 1, &outcome);
    assert_eq!(findings(&lab, &pauses.id), "[regular_pauses]");
}

#[test]
fn the_self_test_in_a_job_is_no_hang() {
    let lab = Lab::of(1).config(CONFIG).start();
    let job = lab.submit("--gres=gpu:1", "gpuacct selftest --seconds 12 --gpu $SLURM_JOB_GPUS");
    assert!(job.completed().record.gpuacct.stalls[0].waiting);
    assert!(
        !job.report().contains("Hung") && job.output().contains("The rule tells work from waiting"),
        "{}",
        job.output()
    );
}
