//! Records of jobstats and of CSCS, and ours in jobstats' form.

use gpuacct_lab::story::Story;
use gpuacct_record::comment::{MAX_COMMENT_BYTES, read};
use gpuacct_record::packing::{pack, unpack};
use gpuacct_record::{Job, Js1, Run, Source, Status};
use serde_json::{Value, json};

fn run(comment: &str, gpus: u64) -> Run {
    let job = Job { gpus: Some(gpus), nodes: Some(1), elapsed_secs: Some(1000), ..Job::default() };
    Run::of_row(Job { admin_comment: comment.into(), ..job })
}

fn js1(node: Value, gpus: Value) -> String {
    format!(
        "JS1:{}",
        pack(
            &json!({"nodes": {"n1.example.org": node}, "total_time": 1000, "gpus": gpus})
                .to_string()
        )
    )
}

fn opened(comment: &str) -> Value {
    serde_json::from_str(&unpack(comment.strip_prefix("JS1:").unwrap()).unwrap()).unwrap()
}

#[test]
fn jobstats_figures_become_ours() {
    let node = json!({
        "cpus": 4, "total_time": 2000.5, "total_memory": 800, "used_memory": 200,
        "gpu_utilization": {"2": 37.5, "3": 0}, "gpu_used_memory": {"2": 60, "3": 5}, "gpu_total_memory": {"2": 80, "3": 80},
    });
    let Run { source, record, .. } = run(&js1(node, json!(true)), 2);
    let details = &record.gpuacct;
    assert_eq!((source, details.status, details.complete), (Source::Jobstats, Status::Used, true));
    assert_eq!(
        [record.gpusecs, record.maxmem, details.allocsecs, details.used_gpus],
        [375, 65, 2000, 1].map(Some)
    );
    assert_eq!([details.cpusecs, details.coresecs, details.hostmem], [2001, 4000, 200].map(Some));
    assert_eq!(details.per_node[0].name, "n1");
}

#[test]
fn what_jobstats_did_not_measure_is_unknown_and_never_idle() {
    let nodes = [
        json!({"gpu_used_memory": {"0": 60}}),
        json!({"gpu_utilization": {"0": null}}),
        json!({"gpu_utilization": {"0": 1.4e16}}),
        json!({"gpu_utilization": {"0": 0}, "gpu_total_memory": {"1": 80}}),
        json!({"gpu_utilization": {"0": 0}}),
        json!({"cpus": 4}),
        json!(null),
    ];
    for node in nodes {
        let record = run(&js1(node.clone(), json!(2)), 2).record;
        assert_eq!(
            (record.gpuacct.status, record.gpusecs, record.gpuacct.allocsecs),
            (Status::Unknown, None, Some(2000)),
            "{node}"
        );
    }
    assert_eq!(
        run(&js1(json!({"gpu_utilization": {"0": 0}}), json!(1)), 1).record.gpuacct.status,
        Status::Unused
    );
    assert_eq!(run(&js1(json!({"cpus": 4}), json!(false)), 0).record.gpuacct.status, Status::NoGpu);
}

#[test]
fn a_gpu_that_jobstats_saw_idle_and_full_was_opened() {
    let node = json!({"gpu_utilization": {"0": 0}, "gpu_used_memory": {"0": 60_u64 << 30}});
    let record = run(&js1(node, json!(1)), 1).record;
    assert_eq!((record.gpuacct.status, record.gpusecs), (Status::Used, Some(0)));
}

#[test]
fn a_bare_cscs_record_is_measured_against_slurms_allocation() {
    let Run { source, record, .. } =
        run(r#"{"gpusecs":250,"maxgpusecs":250,"maxmem":7,"summem":7}"#, 1);
    assert_eq!(
        (source, record.gpusecs, record.gpuacct.allocsecs),
        (Source::Cscs, Some(250), Some(1000))
    );
    let zeros = r#"{"gpusecs":0,"maxgpusecs":0,"maxmem":0,"summem":0}"#;
    assert_eq!(
        [1, 0].map(|gpus| run(zeros, gpus).record.gpuacct.status),
        [Status::Unused, Status::Unknown]
    );
}

#[test]
fn any_other_comment_has_no_figures() {
    let cut = &Story::default().json()[..200];
    let comments = [
        ("", Source::None),
        ("JS1:Short", Source::Foreign),
        ("JS1:None", Source::Foreign),
        (r#"{"nodes":"x"}"#, Source::Foreign),
        ("[1,2,3,4,5]", Source::Foreign),
        ("note", Source::Foreign),
        (cut, Source::Unreadable),
    ];
    for (comment, source) in comments {
        let run = run(comment, 2);
        assert_eq!(
            (run.source, run.record.gpusecs, run.record.gpuacct.status),
            (source, None, Status::Unknown),
            "{comment}"
        );
    }
}

#[test]
fn our_js1_has_every_node_of_a_job_whose_record_has_not() {
    let story =
        Story::with(|story| story.gpus = (0..800).map(|node| vec![Some(node % 100); 4]).collect());
    let comment = story.js1();
    assert!(
        comment.len() <= MAX_COMMENT_BYTES && read(&comment).unwrap().unwrap().gpuacct.truncated
    );
    let js1 = opened(&comment);
    assert_eq!(
        (js1["nodes"].as_object().unwrap().len(), &js1["gpus"], &js1["total_time"]),
        (800, &json!(3200), &json!(10_000))
    );
    assert_eq!(
        js1["nodes"]["n78"]["gpu_utilization"],
        json!({"0": 77.0, "1": 77.0, "2": 77.0, "3": 77.0})
    );
    assert!(!js1["nodes"].to_string().contains("null"));
}

#[test]
fn writing_js1_keeps_jobstats_own_figures_and_other_writers_keys() {
    let stories = [1, 0].map(|missing| {
        Story::with(|story| (story.gpus, story.missing_nodes) = (vec![vec![Some(50)]; 2], missing))
    });
    let write = |comment: &str, story: &Story| {
        let js1: Js1 = story.tally().js1(&story.record()).unwrap();
        gpuacct_record::comment::write(comment, &story.record(), Some(&js1)).unwrap().unwrap()
    };
    let theirs = js1(json!({"cpus": 4}), json!(9));
    assert_eq!(opened(&write(&theirs, &stories[0]))["gpus"], 9);

    let thin = write(r#"{"gpus":"theirs","site":1}"#, &stories[0]);
    let full = opened(&write(&thin, &stories[1]));
    assert_eq!(
        (&opened(&thin)["gpus"], &full["gpus"], &full["site"]),
        (&json!(1), &json!(2), &json!(1))
    );
    assert_eq!(full["gpuacct"]["prior_comment"], r#"{"gpus":"theirs"}"#);
}
