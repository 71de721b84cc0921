//! What holds for the account of any job.

use gpuacct_advice::{Hang, Verdict, findings};
use gpuacct_config::Advice;
use gpuacct_lab::story::{START, Story};
use gpuacct_record::{Beat, Edges, GpuTime, Job, Part, Reason, Run, Use, comment};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{option, sample};

prop_compose! {
    /// Its times are drawn apart, so that they may contradict each other as real readings do.
    fn story()(
        secs in prop_oneof![1..100_u64, 100..100_000_u64],
        gpus in prop::collection::vec(prop::collection::vec(option::weighted(0.8, 0..=100_u64), 1..4), 1..4),
        [start, tail, hang, prolog, script, paused] in [const { 0..100_u64 }; 6].map(|pct| option::weighted(0.4, pct)),
        state in sample::select(vec!["COMPLETED", "FAILED", "TIMEOUT", "CANCELLED", "NODE_FAIL"]),
        xid in option::weighted(0.2, sample::select(vec![13, 48, 79])),
        reason in option::weighted(0.3, sample::select(vec![Reason::DriverHung, Reason::NoUtilization, Reason::ClockStep])),
        lacks_node in prop::bool::weighted(0.1),
    ) -> Story {
        let of_job = |pct: Option<u64>| pct.map(|pct| secs * pct / 100);
        let missing_nodes = u32::from(lacks_node && gpus.len() > 1);
        let (xids, reasons) = (xid.into_iter().collect(), reason.into_iter().collect());
        let mut story = Story { secs, gpus, state, xids, reasons, missing_nodes, ..Story::default() };
        [story.idle_start_secs, story.idle_tail_secs] = [start, tail].map(|pct| of_job(pct).unwrap_or(0) / 2);
        of_job(hang).into_iter().for_each(|secs| story.hang(secs));
        story.course.prolog_ms = of_job(prolog).map(|secs| secs * 1000);
        story.course.script_end_ms = of_job(script).map(|secs| (START + secs as i64) * 1000);
        story.course.beat = of_job(paused).map(|paused_secs| Beat { paused_secs, pauses: 9, every_secs: 9 });
        story
    }
}

prop_compose! {
    /// The story as Slurm lists it, with gpuacct's record, jobstats' or none.
    fn run()(
        story in story(),
        [early, overrun, suspended] in [const { 0..90_u64 }; 3].map(|secs| option::weighted(0.3, secs)),
        share in option::weighted(0.2, 1..1000_u64),
        form in 0..8,
    ) -> Run {
        let (mut job, mut record) = (story.run().job, story.record());
        let (last, overrun) = (job.end.unwrap(), overrun.unwrap_or(0).min(story.secs));
        (job.start, job.end) = (Some(START - early.unwrap_or(0) as i64), Some(last - overrun as i64));
        let held_secs = job.end.unwrap().abs_diff(job.start.unwrap());
        job.elapsed_secs = Some(held_secs.saturating_sub(suspended.unwrap_or(0)));
        let mut edges = Edges { starts_with_prolog: true, ..Edges::default() };
        edges.recent.add((last - 90) * 1000, last * 1000, Use { measured: 100, held: 100, busy: 80, waiting: 30 });
        record.fit_to(&job, &edges);
        record.gpuacct.gpu_share_permille = share;
        record.gpuacct.per_node[0].per_gpu[0].shared = share > Some(700);
        let jobstats = r#"{"nodes":{"n1":{"gpu_utilization":{"0":40}}},"total_time":90,"gpus":1}"#;
        let comment = match form {
            0 => String::new(),
            1 => format!("JS1:{}", gpuacct_record::packing::pack(jobstats)),
            2 => story.js1(),
            _ => comment::write("", &record, None).unwrap().unwrap(),
        };
        let mut run = Run::of_row(Job { admin_comment: comment.into(), ..job });
        run.correct();
        run
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_parts_add_up_and_nothing_claims_more_than_was_wasted(run in run()) {
        let (time, advice) = (GpuTime::of(&run), Advice { min_secs: 1, hung_secs: 5, ..Advice::default() });
        let parts: u64 = Part::ALL.iter().filter_map(|&part| time.part(part)).sum();
        prop_assert_eq!(Some(parts), time.allocated, "{:?}", time);
        prop_assert!(time.held <= time.allocated && time.busy <= time.allocated, "{:?}", time);
        prop_assert!(time.wasted.is_none_or(|wasted| wasted == time.unused()));
        for finding in findings(&run, &advice) {
            prop_assert!(finding.lost_gpu_secs.unwrap_or(0) <= time.unused(), "{:?} {:?}", finding, time);
        }
        prop_assert!(Hang::of(&run, &advice).is_none_or(|hang| hang.lost_gpu_secs <= time.unused()));
        prop_assert!(Verdict::of(&run, &advice) != Verdict::Wasteful || time.wasted.is_some());
        for slice in run.time_slices() {
            prop_assert!(slice.from < slice.to && slice.shares.iter().all(|share| *share >= 0.0) && (slice.shares.iter().sum::<f64>() - 1.0).abs() < 1e-9, "{:?}", slice);
        }
    }
}

#[test]
fn the_slices_of_a_jobs_course_leave_no_gap_and_add_up_to_its_account() {
    let changes: [fn(&mut Story); 6] = [
        |story| (story.gpus, story.idle_start_secs) = (vec![vec![Some(80), None]], 2500),
        |story| {
            story.gpus = vec![vec![Some(100); 2]];
            story.hang(3333);
        },
        |story| (story.xids, story.idle_tail_secs) = (vec![79], 2500),
        |story| (story.gpus, story.missing_nodes) = (vec![vec![Some(60)]; 4], 1),
        |story| story.gpus = vec![vec![None]],
        |story| story.course.prolog_ms = Some(700_000),
    ];
    for (nth, change) in changes.into_iter().enumerate() {
        let run = Story::with(|story| {
            story.idle_start_secs = 700;
            change(story);
        })
        .run();
        let (slices, time) = (run.time_slices(), GpuTime::of(&run));
        assert_eq!(
            [Some(slices[0].from), slices.last().map(|last| last.to)],
            [run.job.start, run.job.end]
        );
        assert!(slices.windows(2).all(|pair| pair[0].to == pair[1].from));
        for part in Part::ALL {
            let drawn = slices
                .iter()
                .map(|slice| slice.shares[part as usize] * (slice.to - slice.from) as f64)
                .sum::<f64>()
                / 10_000.0;
            let counted = time.part(part).unwrap_or(0) as f64 / time.allocated.unwrap() as f64;
            assert!(
                (drawn - counted).abs() < 0.01,
                "job {nth} has {drawn} {part:?} in its slices, and {counted} in its account"
            );
        }
    }
}
