//! Jobs that only look as if they hung, had a slow GPU or had an idle step.

use gpuacct_advice::{Hang, findings};
use gpuacct_config::Advice;
use gpuacct_lab::story::Story;
use gpuacct_record::{GpuTime, IterationTimes, Output, Progress, Run, Step, Stretch};

fn names(run: &Run) -> Vec<String> {
    findings(run, &Advice::default()).into_iter().map(|finding| finding.name).collect()
}

fn names_with(change: impl FnOnce(&mut Story)) -> Vec<String> {
    names(&Story::with(change).run())
}

fn stall(story: &mut Story) -> &mut Stretch {
    &mut story.course.stalls.as_mut().unwrap()[0]
}

fn with_progress(story: &mut Story, progress: Progress) {
    story.output = Some(Output { progress: Some(progress), ..Output::default() });
}

#[test]
fn light_work_that_makes_progress_or_completes_is_no_hang() {
    let is_hung = |state, progress_after: Option<i64>| {
        let names = names_with(|story| {
            story.hang(10_000);
            (stall(story).first, story.state) = (None, state);
            let last = progress_after.map(|secs| story.start + secs);
            with_progress(story, Progress { last, ..Progress::default() });
        });
        names.contains(&"hung".into())
    };
    assert!(is_hung("TIMEOUT", None) && is_hung("TIMEOUT", Some(100)));
    assert!(!is_hung("TIMEOUT", Some(10_000)) && !is_hung("COMPLETED", None));
}

/// The GPUs wait from second 4000 to second 6000 of the job. Gives the hang's GPU-seconds, of one GPU.
fn hang_in_mid_job(progress: impl FnOnce(i64) -> Progress) -> Option<u64> {
    let run = Story::with(|story| {
        story.gpus = vec![vec![Some(100)]];
        story.hang(2000);
        let start = story.start;
        (stall(story).from_ms, stall(story).to_ms) = ((start + 4000) * 1000, (start + 6000) * 1000);
        with_progress(story, progress(start));
    })
    .run();
    let hang = Hang::of(&run, &Advice::default());
    assert_eq!(hang.is_some(), names(&run).contains(&"hung".into()));
    hang.map(|hang| hang.lost_gpu_secs)
}

#[test]
fn only_a_part_of_a_stall_without_progress_is_a_hang() {
    let hang = |silences: &[[i64; 2]], pace_secs| {
        hang_in_mid_job(|start| Progress {
            first: Some(start + 10),
            last: Some(start + 9990),
            silences: Some(silences.iter().map(|both| both.map(|secs| start + secs)).collect()),
            pace_secs,
            ..Progress::default()
        })
    };
    assert_eq!(hang(&[], None), None);
    assert_eq!(hang(&[[100, 3000], [4100, 4350], [5800, 7000]], None), None);
    assert_eq!(hang(&[[3990, 6010]], None), Some(2000));
    assert_eq!(hang(&[[4020, 5980]], None), Some(2000));
    assert_eq!(hang(&[[4800, 6010]], None), Some(1200));
    assert_eq!(hang(&[[5500, 6010]], None), Some(500));
    assert_eq!(hang(&[[5500, 6010]], Some(400)), None);
}

#[test]
fn an_earlier_releases_record_shows_a_silence_by_its_first_last_and_slowest_iteration() {
    let hang = |first: i64, last: i64, slowest_secs: u64| {
        let times = IterationTimes { slowest: slowest_secs * 1_000_000, ..Default::default() };
        hang_in_mid_job(|start| Progress {
            first: Some(start + first),
            last: Some(start + last),
            iteration_us: Some(times),
            ..Progress::default()
        })
    };
    assert_eq!([hang(10, 9990, 2), hang(10, 5900, 2)], [None; 2]);
    assert_eq!([hang(10, 9990, 2001), hang(10, 3990, 2), hang(6100, 9990, 2)], [Some(2000); 3]);
    assert_eq!(hang(10, 4800, 2), Some(1200));
}

#[test]
fn a_job_without_a_waiting_stall_stores_no_silences() {
    let silences = Some(vec![[0, i64::MAX]]);
    let progress = Progress { silences, pace_secs: Some(9), ..Progress::default() };
    let run = Story::with(|story| with_progress(story, progress)).run();
    assert_eq!(run.record.gpuacct.output.unwrap().progress, Some(Progress::default()));
}

#[test]
fn a_short_hang_that_the_job_recovered_from_hides_nothing_else() {
    let ending_early_by = |ms: i64| {
        names_with(|story| {
            story.gpus = vec![vec![Some(20)]];
            story.hang(400);
            let stall = stall(story);
            (stall.from_ms, stall.to_ms) = (stall.from_ms - ms, stall.to_ms - ms);
        })
    };
    assert_eq!(ending_early_by(0), ["hung"]);
    assert_eq!(ending_early_by(5_000_000), ["low_gpu_use", "hung"]);
}

#[test]
fn spinning_in_a_suspension_takes_nothing_from_the_work() {
    let mut run = Story::with(|story| {
        (story.gpus, story.waiting_secs) = (vec![vec![Some(100)]], Some(6000));
    })
    .run();
    run.job.elapsed_secs = Some(4000);
    run.correct();
    let time = GpuTime::of(&run);
    assert_eq!((time.working, time.waiting, time.wasted), (Some(4000), Some(0), Some(0)));
}

#[test]
fn a_gpu_of_another_model_or_alone_at_its_power_cap_is_not_slow() {
    let names_after = |change: fn(&mut Run)| {
        let mut run = Story::with(|story| {
            (story.gpus, story.waiting_secs) = (vec![vec![Some(99); 4]], Some(0));
            story.slow_clock_pct = Some(70);
        })
        .run();
        change(&mut run);
        names(&run).contains(&"slow_gpu".into())
    };
    assert!(names_after(|_| {}));
    assert!(!names_after(
        |run| run.record.gpuacct.per_node[0].per_gpu[3].model = Some("Tesla T4".into())
    ));
    assert!(!names_after(
        |run| run.record.gpuacct.slowest_gpu.as_mut().unwrap().capped_ms = Some(9_000_000)
    ));
}

#[test]
fn loading_beside_busy_gpus_is_not_slow_input() {
    let names = names_with(|story| {
        let iteration_us = Some(IterationTimes { median: 1_000_000, ..IterationTimes::default() });
        let means = [("data_ms".into(), 800.0)].into();
        with_progress(story, Progress { iteration_us, means, ..Progress::default() });
    });
    assert_eq!(names, [""; 0]);
}

#[test]
fn no_step_is_idle_if_all_are_or_if_the_script_worked_beside_it() {
    let all_idle = names_with(|story| {
        story.pipeline(0);
        story.course.steps.values_mut().for_each(|step| step.busy_ms = Some(0));
    });
    let beside = names_with(|story| {
        story.pipeline(0);
        let batch = Step { ms: 10_000_000, busy_ms: Some(900_000), ..Step::default() };
        story.course.steps.insert("batch".into(), batch);
    });
    assert_eq!((all_idle, beside), (vec![], vec![]));
}
