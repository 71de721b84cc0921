//! Figures that no job can have.

use gpuacct_lab::story::Story;
use gpuacct_record::packing::pack;
use gpuacct_record::{Job, Record, Run, Source};

/// The job has one GPU for 10,000 s.
fn read(comment: &str, change: fn(&mut Run)) -> Run {
    let mut run = Story::default().run();
    change(&mut run);
    Run::of_row(Job { admin_comment: comment.into(), ..run.job })
}

fn ours(change: fn(&mut Record)) -> String {
    let mut record = Story::default().record();
    change(&mut record);
    record.to_json()
}

fn js1(total_time: u64) -> String {
    let nodes = r#"{"n1":{"gpu_utilization":{"0":1}}}"#;
    format!("JS1:{}", pack(&format!(r#"{{"nodes":{nodes},"total_time":{total_time},"gpus":1}}"#)))
}

#[test]
fn a_record_with_impossible_figures_leaves_only_slurms_allocation() {
    let comments = [
        r#"{"gpusecs":999999999999,"maxgpusecs":999999999999,"maxmem":1,"summem":1}"#.to_owned(),
        r#"{"gpusecs":12000}"#.to_owned(),
        r#"{"gpusecs":5,"maxgpusecs":6}"#.to_owned(),
        r#"{"gpusecs":5,"maxmem":2,"summem":1}"#.to_owned(),
        r#"{"gpusecs":5,"maxmem":18446744073709551615}"#.to_owned(),
        js1(1_000_000),
        ours(|record| record.gpusecs = Some(999_999_999_999)),
        ours(|record| (record.gpusecs, record.gpuacct.heldsecs) = (Some(20_000), Some(20_000))),
        ours(|record| record.gpuacct.allocsecs = Some(999_999_999_999)),
        ours(|record| record.gpuacct.gpus = Some(u64::MAX)),
    ];
    for comment in comments {
        let Run { source, record, .. } = read(&comment, |_| {});
        let found = (source, record.gpusecs, record.gpuacct.allocsecs);
        assert_eq!(found, (Source::Unreadable, None, Some(10_000)), "{comment}");
    }
}

#[test]
fn odd_figures_that_real_jobs_have_are_kept() {
    let runs = [
        read(r#"{"gpusecs":10050}"#, |_| {}),
        read(r#"{"gpusecs":80000}"#, |run| run.job.gpus = None),
        read(&js1(10_030), |_| {}),
        // Version 1 added up the processes of a GPU.
        read(&ours(|record| record.gpusecs = Some(40_000)), |_| {}),
        // A process could not be killed, or the job was resized.
        read(&ours(|_| {}), |run| {
            (run.job.end, run.job.elapsed_secs) = (run.job.start.map(|start| start + 60), Some(60));
        }),
    ];
    assert_eq!(runs.map(|run| run.has_record()), [true; 5]);
}

#[test]
fn slurms_impossible_facts_are_unknown_and_not_zero() {
    let changes: [fn(&mut Run); 3] = [
        |run| (run.job.end, run.job.elapsed_secs) = (Some(1_700_000_000), None),
        |run| (run.job.end, run.job.elapsed_secs) = (Some(i64::MAX), Some(u64::MAX)),
        |run| run.job.gpus = Some(999_999_999_999),
    ];
    assert_eq!(changes.map(|change| read("", change).record.gpuacct.allocsecs), [None; 3]);
}

#[test]
fn slurms_energy_is_unknown_if_the_nodes_cannot_have_used_it() {
    let joules = |watts: u64| {
        let (nodes, joules) = (Some(2), Some(2 * watts * 10_000));
        Job { nodes, joules, ..Story::default().run().job }.plausible_joules()
    };
    assert_eq!([14_000, 65_535, 4_294_967].map(joules), [Some(280_000_000), None, None]);
}
