use gpuacct_advice::{Extras, FileUsage, MAX_COLUMNS, MAX_LINES, Quota, Report, TimeZone};
use gpuacct_config::Config;
use gpuacct_lab::made_up;
use gpuacct_lab::story::Story;
use gpuacct_record::{Beat, Job, JobId, Output, Progress, Reason, Record, Run, Stall, Step, Tally};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn render(job: &Job, record: &Record, quotas: &[Quota], zone: &TimeZone) -> String {
    let run = Run::of_record(job.clone(), record.clone());
    Report { run: &run, config: &Config::default(), zone }
        .text(&Extras { quotas, ..Extras::default() })
}

fn job() -> Job {
    Job {
        id: JobId(4242),
        cluster: "alps".into(),
        name: Some("café run".into()),
        user: "alice".into(),
        account: Some("physics".into()),
        partition: Some("normal".into()),
        submit: Some(1_799_990_000),
        eligible: Some(1_799_990_000),
        start: Some(1_800_000_000),
        end: Some(1_800_007_200),
        time_limit: Some("1-00:00:00".into()),
        array_task: None,
        ..Job::default()
    }
}

fn record(reported: u32, nodes: u32) -> Record {
    let tally = |position| {
        Tally::of_node(position, made_up::node(position, 4, u64::from(position + 2) * 104_729))
    };
    Tally::merge_all((0..reported).map(tally)).record(&made_up::names(nodes))
}

#[test]
fn a_small_job() {
    let quota = Quota {
        file_system: "/scratch".into(),
        usage: Ok(FileUsage { files: 1234, limit: Some(1_000_000) }),
    };
    insta::assert_snapshot!(render(&job(), &record(2, 2), &[quota], &TimeZone::UTC));
}

#[test]
fn a_large_job_with_a_node_missing() {
    insta::assert_snapshot!(render(&job(), &record(199, 200), &[], &TimeZone::UTC));
}

#[test]
fn what_is_unknown_is_not_shown_as_0() {
    let mut record = Record::default();
    record.gpuacct.nodes = 1;
    record.gpuacct.reasons.insert(Reason::NoDriver, 1);
    insta::assert_snapshot!(render(
        &Job { id: JobId(7), cluster: "alps".into(), ..Job::default() },
        &record,
        &[],
        &TimeZone::UTC
    ));
}

const RATES: &str = "[cost]\ncurrency = 'CHF'\nelectricity_per_kwh = 0.25\ncooling_pct = 25\n\
    co2_grams_per_kwh = 90\nhardware_per_gpu_hour = 0.6\ncloud_per_gpu_hour = 4\n";

fn told(story: &Story, toml: &str, text: fn(&Report) -> String) -> String {
    let config = Config::parse(toml).unwrap().0;
    text(&Report { run: &story.run(), config: &config, zone: &TimeZone::UTC })
}

#[test]
fn an_efficient_job() {
    insta::assert_snapshot!(
        told(&Story::default(), RATES, |report| report.text(&Extras::default()))
    );
}

#[test]
fn a_wasteful_job_in_full() {
    let story = Story::with(|story| {
        (story.gpus, story.idle_start_secs, story.peak_mib) =
            (vec![vec![Some(60), None]], 3000, 2000);
    });
    insta::assert_snapshot!(told(&story, "", |report| report.full_text()));
}

#[test]
fn a_job_hit_by_a_hardware_fault() {
    let story = Story::with(|story| {
        (story.gpus, story.xids, story.idle_tail_secs, story.state) =
            (vec![vec![Some(90); 4]; 2], vec![79], 2500, "FAILED");
    });
    insta::assert_snapshot!(told(&story, "", |report| report.text(&Extras::default())));
}

#[test]
fn the_first_lines_say_how_the_job_ended_the_verdict_and_what_to_do() {
    let head = |change: fn(&mut Story)| {
        let text = told(&Story::with(change), "", |report| report.text(&Extras::default()));
        text.lines().skip(1).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(
        head(|story| story.state = "TIMEOUT"),
        "Timed out: Slurm ended the job at its time limit.\nUntil then, 2.5 of 2.8 GPU-hours did work.\n\
         The job used its 1 GPU, busy for 90 % of the time.\n\
         Next: Save checkpoints, or ask for more time. The new options are at the end."
    );
    assert!(head(|story| story.state = "CANCELLED").starts_with("Cancelled: "));
    assert!(head(|story| story.secs = 10).starts_with("Efficient: 9 of 10 GPU-seconds did work."));
    assert!(head(|story| story.secs = 1200).starts_with("Efficient: 18.0 of 20.0 GPU-minutes"));
    assert!(
        head(|story| story.xids = vec![79])
            .contains("not to blame. Xid 79 means that the GPU fell off")
    );
}

#[test]
fn a_job_that_hung_says_so_first() {
    let story = Story::with(|story| {
        (story.gpus, story.state) = (vec![vec![Some(100); 4]; 2], "TIMEOUT");
        story.hang(7000);
        let progress = Progress {
            last_iteration: Some(1500),
            planned_iterations: Some(5000),
            last: Some(story.start + 2999),
            timed_by_log: true,
            ..Progress::default()
        };
        story.output = Some(Output { progress: Some(progress), ..Output::default() });
    });
    insta::assert_snapshot!(told(&story, "", |report| report.text(&Extras::default())));
}

#[test]
fn a_healthy_jobs_progress_and_steps_are_only_in_the_full_report() {
    let story = Story::with(|story| {
        story.pipeline(90);
        story.waiting_secs = Some(0);
        let progress =
            Progress { iterations: Some(5000), last_iteration: Some(5000), ..Progress::default() };
        story.output = Some(Output { progress: Some(progress), ..Output::default() });
    });
    let text = |story| told(story, "", |report| report.text(&Extras::default()));
    assert_eq!(text(&story), text(&Story::default()));
    let full = told(&story, "", |report| report.full_text());
    assert!(full.contains("Progress: 5000 iterations.") && full.contains("\n4242.9 "), "{full}");
}

#[test]
fn a_forged_course_is_shown_as_plain_text() {
    let (most, escape) = (u64::MAX, || "\x1b[2J".to_owned());
    let mut run = Story::with(|story| {
        (story.gpus, story.state, story.waiting_secs, story.slow_clock_pct) =
            (vec![vec![Some(99); 4]; 2], "FAILED", Some(0), Some(50))
    })
    .run();
    let details = &mut run.record.gpuacct;
    details.slowest_gpu.as_mut().unwrap().node = escape();
    let progress = serde_json::json!({
        "iterations": most, "last_iteration": most, "first": i64::MIN, "last": i64::MAX, "means": {"data_ms": 1e300, "tflops": -1.0},
        "iteration_us": {"median": 1, "p10": most, "p90": most, "slowest": most},
    });
    details.output = serde_json::from_value(
        serde_json::json!({"progress": progress, "cause": {"kind": escape(), "line": most}}),
    )
    .unwrap();
    details.stalls = vec![Stall {
        blips: false,
        overhang_secs: Some(most),
        no_kernel_secs: Some(most),
        quiet_secs: Some(most),
        before_work: false,
        start: i64::MAX,
        secs: most,
        waiting: true,
        traffic: false,
        node: Some(escape()),
        gpu: Some(0),
    }];
    details.beat = Some(Beat { paused_secs: most, pauses: most, every_secs: most });
    let step = Step {
        start: Some(i64::MAX),
        ms: most,
        gpu_ms: most,
        busy_ms: Some(0),
        waiting_ms: Some(most),
        peak_bytes: Some(most),
    };
    details.steps = [escape(), "0".into(), "1".into()].map(|id| (id, step.clone())).into();
    details.waitingsecs = Some(most);
    let report = Report { run: &run, config: &Config::default(), zone: &TimeZone::UTC };
    for line in report.text(&Extras::default()).lines().chain(report.full_text().lines()) {
        assert!(line.len() <= MAX_COLUMNS && !line.contains('\x1b'), "{line:?}");
    }
}

#[test]
fn a_job_with_no_gpu() {
    insta::assert_snapshot!(told(
        &Story::with(|story| story.gpus = vec![vec![]]),
        RATES,
        |report| report.text(&Extras::default())
    ));
}

#[test]
fn with_all_that_a_site_can_add_the_advice_and_the_worst_nodes_still_fit() {
    let story = Story::with(|story| {
        (story.gpus, story.idle_start_secs, story.idle_tail_secs) =
            (vec![vec![Some(20); 4]; 100], 3000, 3000);
        (story.xids, story.reasons) =
            (vec![13, 31, 43, 45], vec![Reason::ClockStep, Reason::Interrupted]);
    });
    let links = ["slow_start", "idle_tail", "low_gpu_use"]
        .map(|finding| format!("{finding} = 'https://example.org'\n"));
    let text = told(&story, &format!("{RATES}[advice.links]\n{}", links.concat()), |report| {
        let quota = Quota { file_system: "/scratch".into(), usage: Err("no answer".into()) };
        report.text(&Extras { quotas: &vec![quota; 6], ..Extras::default() })
    });
    assert!(text.lines().count() <= MAX_LINES, "{text}");
    assert!(
        text.contains("3. Advice") && text.contains("Node name") && text.contains("CHF"),
        "{text}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_report_is_within_its_size_and_plain_but_for_the_name(
        text in "(?s).{0,300}",
        nodes in 1..70_u32,
        quotas in 0..9_usize,
        reasons in prop::sample::subsequence(vec![Reason::GpuLost, Reason::ClockStep, Reason::LateStart, Reason::NoMemory, Reason::DriverHung, Reason::Other], 0..6),
    ) {
        let some = Some(text.clone());
        let job = Job { cluster: text.clone(), user: text.clone(), name: some.clone(), account: some.clone(), partition: some.clone(), time_limit: some, ..job() };
        let mut record = record(nodes, nodes + 1);
        record.gpuacct.reasons.extend(reasons.into_iter().map(|reason| (reason, 1)));
        record.gpuacct.per_node[0].name = text.clone();
        record.gpuacct.unattributedsecs = Some(u64::MAX);
        let quotas = vec![Quota { file_system: text.clone(), usage: Err(text) }; quotas];
        let report = render(&job, &record, &quotas, &TimeZone::UTC);
        prop_assert!(report.lines().count() <= MAX_LINES, "{report}");
        prop_assert!(report.lines().all(|line| line.chars().count() <= MAX_COLUMNS && !line.contains(char::is_control)), "{report}");
        prop_assert!(report.lines().skip(1).all(str::is_ascii));
    }
}
