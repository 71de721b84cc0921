//! Advice fits the job, and is worth following.

use gpuacct_advice::{Components, Counsel, Extras, MAX_COLUMNS, MAX_LINES, Report, TimeZone};
use gpuacct_config::{Advice, Config};
use gpuacct_lab::story::Story;
use gpuacct_record::{Beat, Cause, Job, Output, Purpose, Run};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn counsel(change: impl FnOnce(&mut Story)) -> Counsel {
    Counsel::of(&Story::with(change).run(), &Advice::default())
}

fn words(change: impl FnOnce(&mut Story)) -> String {
    counsel(change).lines().join("\n")
}

fn report(run: &Run) -> String {
    Report { run, config: &Config::default(), zone: &TimeZone::UTC }.text(&Extras::default())
}

#[test]
fn a_server_and_a_notebook_get_no_advice_for_batch_programs() {
    let idles = |story: &mut Story| {
        (story.idle_start_secs, story.idle_tail_secs) = (3000, 3000);
        story.course.beat = Some(Beat { every_secs: 60, paused_secs: 2000, pauses: 100 });
    };
    let of_batch = words(idles);
    assert!(
        ["Prepare in", "Finish in", "Save and load"].iter().all(|cure| of_batch.contains(cure)),
        "{of_batch}"
    );
    type Change = fn(&mut Story);
    let kinds: [(Change, &str); 5] = [
        (|story| story.commands.purpose = Some(Purpose::Server), "Stop the server"),
        (|story| story.program = "tritonserver", "Stop the server"),
        (
            |story| story.output = Some(Output { serves: true, ..Output::default() }),
            "Stop the server",
        ),
        (|story| story.program = "jupyter-lab", "End the session"),
        (
            |story| (story.name, story.state) = ("sys/dashboard/sys/desktop".into(), "TIMEOUT"),
            "End the session",
        ),
    ];
    for (kind, cure) in kinds {
        let text = words(|story| (idles(story), kind(story)).1);
        assert!(text.starts_with("1. ") && text.contains(cure) && !text.contains("2. "), "{text}");
    }
}

#[test]
fn pauses_that_take_most_of_a_job_are_no_checkpoints() {
    let text = words(|story| {
        story.gpus = vec![vec![Some(3)]];
        story.course.beat = Some(Beat { every_secs: 6, paused_secs: 9600, pauses: 100 });
    });
    assert!(text.contains("only 3 %") && !text.contains("background"), "{text}");
}

#[test]
fn a_short_sleep_is_not_blamed_for_a_long_standstill() {
    let blames = |secs| {
        words(|story| {
            (story.idle_tail_secs, story.commands.sleep_secs) = (3000, secs);
            story.script.insert("sleep".into(), vec![4]);
        })
        .contains("a sleep")
    };
    assert_eq!([Some(5), Some(3000), None].map(blames), [false, true, true]);
}

#[test]
fn a_job_that_was_killed_for_memory_is_told_to_ask_for_more_however_short() {
    for (secs, limits) in [(20, true), (10_000, true), (10_000, false)] {
        let counsel = counsel(|story| {
            (story.state, story.secs, story.gpus) = ("OUT_OF_MEMORY", secs, vec![vec![None; 4]]);
            story.limits.take_if(|_| !limits);
            let cause = Cause { kind: "nccl_timeout".into(), ..Cause::default() };
            story.output = Some(Output { cause: Some(cause), ..Output::default() });
        });
        assert!(
            counsel.next_step.as_ref().unwrap().starts_with("Ask for more memory"),
            "{counsel:?}"
        );
    }
}

#[test]
fn a_saving_counts_by_what_it_frees() {
    let asking = |mib: u64| {
        let mut run = Story::with(|story| story.peak_mib = 8).run();
        run.job.mem_bytes = Some(mib << 20);
        let Counsel { findings, next_step, .. } = Counsel::of(&run, &Advice::default());
        (findings.first().map(|finding| finding.serious), next_step.is_some())
    };
    assert_eq!(
        [200, 4096, 102_400].map(asking),
        [(None, false), (Some(false), false), (Some(true), true)]
    );
    let limited = |limit_secs| {
        let Counsel { findings, next_step, .. } =
            counsel(|story| (story.secs, story.limit_secs) = (300, limit_secs));
        (findings.first().map(|finding| finding.serious), next_step.is_some())
    };
    assert_eq!(
        [600, 3000, 86_400].map(limited),
        [(None, false), (Some(false), false), (Some(true), true)]
    );
}

#[test]
fn a_long_headline_goes_on_in_the_next_line() {
    let mut run = Story::with(|story| story.xids = vec![79]).run();
    run.record.gpuacct.faults[0].node = "node-with-a-long-name.rack-17.cluster.example.org".into();
    let text = report(&run);
    let headline = text.split("\n\n").next().unwrap();
    assert!(!headline.contains("...") && headline.contains("\n   "), "{text}");
    assert!(text.lines().all(|line| line.len() <= MAX_COLUMNS));
}

fn components(stories: &[Story]) -> String {
    let run = |(nth, story): (u32, &Story)| {
        let mut run = story.run();
        run.job.printed_id = Some(format!("4242+{nth}"));
        let request = run.record.gpuacct.request.as_mut().unwrap();
        request.component = Some(nth);
        request.script.take_if(|_| nth > 0);
        request.script.iter_mut().for_each(|script| {
            script.later_options = vec![vec!["--gres=gpu:2".into()]; stories.len() - 1]
        });
        run
    };
    let (config, zone) = (Config::default(), TimeZone::UTC);
    Components::new((0..).zip(stories).map(run).collect(), &config, &zone)
        .unwrap()
        .text(&Extras::default())
}

#[test]
fn a_heterogeneous_job_has_one_report_whose_plan_names_its_component() {
    let first = Story::with(|story| story.gpus = vec![vec![]]);
    let second = Story::with(|story| story.gpus = vec![vec![Some(90), None]]);
    insta::assert_snapshot!(components(&[first.clone(), second.clone()]));
    let many = components(&[vec![first], vec![second; 30]].concat());
    assert!(
        many.lines().count() <= MAX_LINES && many.contains("And 25 more components."),
        "{many}"
    );
}

#[test]
fn a_component_without_a_record_makes_its_figures_and_the_sums_unknown() {
    let mut first = Story::default().run();
    first.job.printed_id = Some("4242+0".into());
    let second = Run::of_row(Job { printed_id: Some("4242+1".into()), ..Job::default() });
    let (config, zone) = (Config::default(), TimeZone::UTC);
    let text =
        Components::new(vec![first, second], &config, &zone).unwrap().text(&Extras::default());
    let rows: Vec<_> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "alice physics gpu unknown unknown",
        "unknown unknown unknown unknown",
        "4242+1 unknown unknown unknown unknown unknown",
    ] {
        assert!(rows.iter().any(|shown| shown == row), "{text}");
    }
}

/// Gives the job with its plan pasted in, doing the same work.
fn with_plan(story: &Story, plan: &gpuacct_advice::Plan) -> Story {
    let kept = story
        .options
        .unwrap()
        .split(' ')
        .filter(|option| !plan.script.remove.iter().any(|old| old == option));
    let options: Vec<_> = kept.chain(plan.script.add.iter().map(String::as_str)).collect();
    let mut next = Story { options: Some(options.join(" ").leak()), ..story.clone() };
    let sizes = next.run().record.gpuacct.request.unwrap().sizes;
    let used: Vec<u64> = story.gpus[0].iter().flatten().copied().collect();
    let gpus = sizes.get("gpus-per-node").copied().unwrap_or(0);
    next.gpus = vec![vec![Some(used.iter().sum::<u64>() / gpus.max(1)); gpus as usize]];
    next.gpu_mib = story.gpu_mib * used.len() as u64 / gpus.max(1);
    next.cores = sizes["cpus-per-task"];
    next.cpu_pct = story.cpu_pct * story.cores / next.cores;
    (next.memory_gib, next.limit_secs) = (sizes["mem"].div_ceil(1024), sizes["time"] * 60);
    next
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_pasted_plan_leads_to_no_second_plan(
        (used, util) in (0..=4_usize, 2..95_u64),
        (cores, cpu_pct) in (prop::sample::select(vec![4, 8, 16, 48]), 1..80_u64),
        (peak_gib, minutes) in (2..90_u64, prop::sample::select(vec![200, 400, 2000])),
    ) {
        let options = format!("--gres=gpu:4 --cpus-per-task={cores} --mem=200G --time={minutes}");
        let story = Story {
            gpus: vec![(0..4).map(|nth| (nth < used).then_some(util)).collect()],
            options: Some(options.leak()),
            cores, cpu_pct, memory_gib: 200, peak_mib: peak_gib << 10, limit_secs: minutes * 60, gpu_mib: 9000,
            ..Story::default()
        };
        let Some(plan) = Counsel::of(&story.run(), &Advice::default()).plan else { return Ok(()) };
        let second = Counsel::of(&with_plan(&story, &plan).run(), &Advice::default());
        prop_assert!(second.plan.is_none(), "{:?}\n{}", plan.script, second.lines().join("\n"));
    }
}
