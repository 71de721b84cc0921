//! Waiting, steps, causes and suspect nodes in the command's views.

use gpuacct_lab::story::Story;
use gpuacct_record::{Cause, Output, Ticket};

use crate::{dump_of, json, printed, refusal, rows};

fn failed_with(story: &mut Story, kind: &str) {
    let cause = Cause { kind: kind.into(), in_error_file: true, line: Some(7), ..Cause::default() };
    (story.state, story.output) =
        ("FAILED", Some(Output { cause: Some(cause), ..Output::default() }));
}

#[test]
fn waiting_is_waste_in_every_view_and_an_older_record_is_judged_by_its_busy_time() {
    let older = Story::with(|story| (story.gpus, story.secs) = (vec![vec![Some(100)]; 2], 36_000));
    let mut hung = Story { id: 2, user: "bob".into(), first_node: 3, ..older.clone() };
    hung.hang(27_000);
    let dump = dump_of(&[older, hung]);
    assert_eq!(
        rows(
            &json("jobs -a --sort wasted", &dump),
            &["verdict", "busy_pct", "working_pct", "wasted_gpu_hours", "gpusecs"]
        ),
        ["wasteful 100 25 15.0 72000", "efficient 100 null 0.0 72000"]
    );
    let top = |key| {
        rows(
            &json(&format!("top --by {key}"), &dump),
            &[key, "wasted_gpu_hours", "waiting_gpu_hours"],
        )
    };
    assert_eq!(top("user"), ["bob 15.0 15.0", "alice 0.0 null"]);
    assert_eq!(top("node"), ["n3 7.5 7.5", "n4 7.5 7.5", "n1 0.0 null", "n2 0.0 null"]);
    let bobs = &json("top -u bob", &dump)[0];
    assert_eq!(
        (bobs["wasted_cost"].as_f64().unwrap() / bobs["cost"].as_f64().unwrap() * 100.0).round(),
        75.0
    );
    assert!(printed("summary", &dump).contains("25.0 working, 15.0 waiting"));
    assert_eq!(rows(&json("jobs -a --finding hung", &dump), &["job"]), ["2"]);
}

#[test]
fn a_step_is_shown_by_its_id() {
    let dump = dump_of(&[Story::with(|story| story.pipeline(5))]);
    let shown = printed("show 4242.3", &dump);
    let row: Vec<_> = shown.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row, ["4242.3", "00:16:40", "50", "5", "%", "1024", "MiB"]);
    assert_eq!(rows(&json("show 4242.4", &dump), &["step", "working_pct"]), ["4 90"]);
    assert!(refusal("show 4242.10", &dump).contains("no figures for step 10"));
    assert!(refusal("show 4242.x", &dump).contains("like 123.0"));
}

#[test]
fn software_and_hardware_causes_stand_side_by_side() {
    let dump = dump_of(&[
        Story::with(|story| failed_with(story, "quota_exceeded")),
        Story::with(|story| (story.id, story.xids) = (2, vec![79])),
    ]);
    let listed = |words| rows(&json(words, &dump), &["kind", "blame"]);
    assert_eq!(listed("faults --all"), ["xid hardware", "quota_exceeded software"]);
    assert_eq!(listed("faults"), ["xid hardware"]);
    let report = printed("show 4242", &dump);
    assert!(
        report.contains("quota is full, as it says on line 7 of the error file.")
            && report.contains("Next: Remove files"),
        "{report}"
    );
}

#[test]
fn a_jobs_word_on_the_hardware_counts_as_one_failure_and_no_more() {
    let job = |id: u32, node, kind: Option<&str>| {
        let mut story = Story::with(|story| {
            (story.id, story.first_node, story.user) = (id, node, format!("u{id}"))
        });
        kind.inspect(|kind| failed_with(&mut story, kind));
        story
    };
    let mut jobs =
        vec![job(1, 1, Some("nvlink_error")), job(2, 2, None), job(3, 3, Some("other_error"))];
    let dump = dump_of(&jobs);
    assert_eq!(
        rows(&json("faults --all", &dump), &["kind", "blame"]),
        ["nvlink_error hardware", "other_error unclear"]
    );
    assert_eq!(rows(&json("faults", &dump), &["kind"]), [""; 0]);
    assert_eq!(rows(&json("faults --suspects", &dump), &["node"]), [""; 0]);
    assert_eq!(rows(&json("show 1", &dump), &["verdict"]), ["failed"]);
    let report = printed("show 3", &dump);
    assert!(
        report.contains("The error is on line 7 of the error file.") && !report.contains("Next:"),
        "{report}"
    );

    jobs.extend([job(4, 1, Some("gpu_memory_error")), job(5, 2, None), job(6, 2, None)]);
    let suspects = json("faults --suspects", &dump_of(&jobs));
    assert_eq!(rows(&suspects, &["node", "failed_jobs", "hardware_faults"]), ["n1 2 0"]);
}

#[test]
fn a_node_is_suspect_when_different_users_fail_there_or_its_gpu_does() {
    let job = |node, user: u32, change: fn(&mut Story)| {
        let mut story =
            Story::with(|story| (story.first_node, story.user) = (node, format!("u{user}")));
        change(&mut story);
        story
    };
    let mut jobs: Vec<_> =
        (1..=8).flat_map(|node| (0..4).map(move |user| job(node, user, |_| {}))).collect();
    jobs.extend((4..8).map(|user| job(1, user, |story| story.state = "FAILED")));
    // Neither one user's crashing array nor several users' own errors condemn a node.
    jobs.extend((0..50).map(|_| job(2, 9, |story| story.state = "FAILED")));
    jobs.extend((4..8).map(|user| job(3, user, |story| failed_with(story, "missing_module"))));
    jobs.push(job(4, 0, |story| {
        story.xids = vec![79];
        story.course.tickets = vec![Ticket {
            node: "n4".into(),
            serial: Some("165".into()),
            recovery: Some("reboot".into()),
            ..Ticket::default()
        }];
    }));
    jobs.iter_mut().zip(1..).for_each(|(story, id)| story.id = id);
    assert_eq!(
        rows(
            &json("faults --suspects", &dump_of(&jobs)),
            &["node", "failed_users", "failure_pct", "fleet_failure_pct", "serial", "recovery"]
        ),
        ["n1 4 50 5 null null", "n4 1 13 14 165 reboot"]
    );
}
