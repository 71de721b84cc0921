use gpuacct_config::Config;
use gpuacct_lab::made_up;
use gpuacct_lab::story::Story;
use gpuacct_record::{Job, JobId, Reason, Record, Tally};
use gpuacct_report::{FileUsage, MAX_COLUMNS, MAX_LINES, Quota, Report, TimeZone, render};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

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
    insta::assert_snapshot!(told(&Story::default(), RATES, |report| report.text(&[])));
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
    insta::assert_snapshot!(told(&story, "", |report| report.text(&[])));
}

#[test]
fn the_first_lines_say_how_the_job_ended_the_verdict_and_what_to_do() {
    let head = |change: fn(&mut Story)| {
        let text = told(&Story::with(change), "", |report| report.text(&[]));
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
fn a_job_with_no_gpu() {
    insta::assert_snapshot!(told(
        &Story::with(|story| story.gpus = vec![vec![]]),
        RATES,
        |report| report.text(&[])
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
        report.text(&vec![
            Quota { file_system: "/scratch".into(), usage: Err("no answer".into()) };
            6
        ])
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
