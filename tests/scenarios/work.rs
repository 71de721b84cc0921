//! Work is told from waiting.

use gpuacct_lab::Lab;
use gpusim::card::Card;
use gpusim::spec::GpuSpec;

use crate::{assert_near, gpuacct};

const CONFIG: &str = "[advice]\nmin_secs = 1\nhung_secs = 8\noff = ['idle_cpu', 'memory_over_asked', 'time_over_asked', 'spread_thin', 'many_cores', 'sleep', 'slow_start', 'idle_tail']";

fn findings(lab: &Lab, job: &str) -> String {
    gpuacct(lab, "alice", &format!("jobs -j {job}"))[0]["findings"].to_string().replace('"', "")
}

#[test]
fn a_job_that_hangs_is_told_so_with_the_gpu_that_stopped_first() {
    let hardware =
        |node, gpus: &mut Vec<GpuSpec>| gpus.iter_mut().for_each(|gpu| gpu.gpm = node == 1);
    let lab = Lab::of(2).config(CONFIG).hardware(hardware).start();
    let script = r#"srun bash -c '
        gpuload --gpu $SLURM_LOCALID --profile training --secs 5
        gpuload --gpu $SLURM_LOCALID --profile waiting --util $((SLURM_PROCID == 3 ? 0 : 100)) --secs 15'"#;
    let job =
        lab.submit("-N2 --gres=gpu:2 --ntasks-per-node=2 --comment=gpuacct:stacks=off", script);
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
fn a_hang_is_told_from_work_on_each_model() {
    let cards = [[Card::T4, Card::L4, Card::L40S], [Card::V100, Card::A100, Card::Gb200]];
    let hardware = move |node: usize, gpus: &mut Vec<GpuSpec>| {
        gpus.iter_mut().zip(cards[node - 1]).for_each(|(gpu, card)| gpu.turn_into(card));
    };
    let lab = Lab::of(2).config(CONFIG).hardware(hardware).start();
    let run = |load: &str| {
        let script = format!(
            "srun bash -c 'load() {{ gpuload --gpu $SLURM_LOCALID --profile $1 --secs $2; }}; {load}'"
        );
        lab.submit("-N2 --gres=gpu:4 --ntasks-per-node=4", &script)
    };
    let works = run("load memory 3; load arithmetic 3").completed();
    assert_eq!(works.record.gpuacct.waitingsecs, Some(0), "{:?}", works.record);
    let job = run("load training 2; load waiting 13");
    let hangs = job.completed();
    let models: Vec<_> = hangs.record.gpuacct.each_gpu().map(|(_, gpu)| &gpu.model).collect();
    assert!(
        models.len() == 8 && models.contains(&&Some("Tesla T4".to_owned())),
        "{:?}",
        hangs.record
    );
    for (_, gpu) in hangs.record.gpuacct.each_gpu() {
        assert_near(gpu.waiting_ms(), 13_000, 3000, &hangs);
    }
    assert!(job.report().contains("\nHung: "), "{}", job.report());
}

#[test]
fn waiting_is_unknown_on_an_unknown_model_until_it_is_seen_at_rest_or_the_site_says() {
    let hardware = |node, gpus: &mut Vec<GpuSpec>| {
        for gpu in gpus.iter_mut().filter(|_| node == 1) {
            gpu.turn_into(Card::L40S);
            gpu.model = "NVIDIA X9".into();
        }
    };
    let lab = Lab::of(2).config(CONFIG).hardware(hardware).start();
    let submit = |script| lab.submit("-w n1 --gres=gpu:1", script);
    let rested = submit("gpuload --idle-before 8 --profile waiting --secs 5");
    let works = submit("gpuload --profile memory --secs 3; gpuload --profile arithmetic --secs 3");
    let untold = submit("gpuload --secs 2; gpuload --profile waiting --secs 10");
    let mixed = lab.submit(
        "-N2 --gres=gpu:1",
        "srun bash -c 'gpuload --secs 5 --profile $([ $SLURM_NODEID = 0 ] && echo waiting || echo dense)'",
    );
    assert_eq!(works.completed().record.gpuacct.waitingsecs, Some(0));
    assert!(!works.report().contains("Waiting is unknown"), "{}", works.report());
    for job in [&untold, &mixed] {
        let outcome = job.completed();
        assert_eq!(outcome.record.gpuacct.waitingsecs, None, "{:?}", outcome.record);
        let report = job.report();
        assert!(report.contains("Waiting is unknown.") && !report.contains("did work"), "{report}");
        let row = &gpuacct(&lab, "alice", &format!("jobs -j {}", job.id))[0];
        assert!(
            row.get("waiting_gpu_hours").unwrap().is_null() && row["gpusecs"].is_u64(),
            "{row}"
        );
    }
    let outcome = rested.completed();
    assert_near(outcome.record.gpuacct.waitingsecs, 5, 2, &outcome);

    let selftest = lab.run("n1", "alice", "gpuacct selftest --seconds 3");
    assert!(selftest.contains("doesn't know what this model draws"), "{selftest}");
    lab.root("printf '\n[waiting]\nmost_power_pct = 50\n' >>/etc/gpuacct/gpuacct.toml");
    let outcome = submit("gpuload --profile waiting --secs 4").completed();
    assert_near(outcome.record.gpuacct.waitingsecs, 4, 2, &outcome);
}

#[test]
fn light_work_that_shows_progress_is_no_hang_but_a_stop_after_it_is() {
    let lab = Lab::of(1).config(CONFIG).start();
    let submit = |wait_secs: u64, lines: u64| {
        let script = format!(
            r#"say() {{ for n in $(seq $1 $2); do echo "iter $n: loss 3.1, time 1000.00ms, mfu 0.10%"; sleep 1; done; }}
            gpuload --secs 2; gpuload --profile waiting --secs {wait_secs} & say 1 {lines}; wait
            gpuload --secs 6 & say $(({lines} + 1)) $(({lines} + 5)); wait"#
        );
        lab.submit("--gres=gpu:1", &script)
    };
    let (light, stops) = (submit(14, 14), submit(30, 8));
    assert!(light.completed().record.gpuacct.stalls[0].waiting);
    assert!(!light.report().contains("Hung"), "{}", light.report());
    let outcome = stops.completed();
    let report = stops.report();
    let length = report.split_once("the GPUs only waited for 00:00:").map(|(_, rest)| rest);
    let secs =
        length.and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    assert!(matches!(secs, Some(8..=25_u64)), "{report}{:?}", outcome.record);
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
