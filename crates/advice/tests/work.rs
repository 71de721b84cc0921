//! Jobs that only look as if they hung, had a slow GPU or had an idle step.

use gpuacct_advice::findings;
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
