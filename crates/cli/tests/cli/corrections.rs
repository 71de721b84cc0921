//! What the first release stored wrongly is put right when it is read, in every view alike.

use gpuacct_lab::story::{HEADER, START, Story};
use gpuacct_record::{Blame, Fault, FaultKind, Reason, Record};

use crate::{json, printed, rows};

/// A dump of the story's job, whose record has been changed.
fn dump(story: &Story, change: impl FnOnce(&mut Record)) -> String {
    let mut record = story.record();
    change(&mut record);
    HEADER.to_owned() + &story.row(&record.to_json())
}

fn an_hour_of(gpus: Vec<Vec<Option<u64>>>) -> Story {
    Story::with(|story| (story.gpus, story.secs) = (gpus, 3600))
}

fn judged(dump: &str) -> String {
    rows(&json("jobs", dump), &["verdict", "gpus", "allocated_gpu_hours", "wasted_gpu_hours"])
        .remove(0)
}

#[test]
fn allocated_time_is_slurms_and_what_nobody_watched_is_unmeasured() {
    let watched = an_hour_of(vec![vec![Some(60)]; 3]);
    let held = Story { secs: 7200, start: START - 3600, ..watched.clone() };
    let late = HEADER.to_owned() + &held.row(&watched.json());
    assert_eq!(judged(&late), "not_measurable 3 6.0 null");
    assert_eq!(rows(&json("top", &late), &["busy_gpu_hours", "measured_pct"]), ["1.8 50"]);

    let lost_a_node = Story { missing_nodes: 1, ..watched.clone() };
    assert_eq!(judged(&dump(&lost_a_node, |_| {})), "not_measurable 3 3.0 null");
    let began_before_gpuacct = dump(&watched, |record| {
        let details = gpuacct_record::Details { v: 1, nodes: 3, reported: 3, ..Default::default() };
        *record = Record { gpuacct: details, ..Record::default() };
    });
    assert_eq!(
        rows(&json("top", &began_before_gpuacct), &["allocated_gpu_hours", "busy_gpu_hours"]),
        ["3.0 null"]
    );
}

#[test]
fn a_suspension_is_named_and_is_nobodys_waste() {
    let mut story = an_hour_of(vec![vec![Some(90)]]);
    story.idle_tail_secs = 2700;
    let row = story.row(&story.json()).replacen('|', "|900|", 1);
    let dump = HEADER.replacen('|', "|ElapsedRaw|", 1) + &row;
    assert_eq!(judged(&dump), "efficient 1 0.25 0.025");
    assert!(printed("show 4242", &dump).contains("Slurm suspended the job for 00:45:00"));
}

#[test]
fn a_gpu_was_not_busy_for_longer_than_it_was_held() {
    let story = an_hour_of(vec![vec![Some(380), None, None, None]]);
    let as_first_stored = dump(&story, |record| {
        let node = &mut record.gpuacct.per_node[0];
        (node.busy_ms, node.per_gpu[0].busy_ms) = (Some(13_680_000), Some(13_680_000));
        (record.gpusecs, record.maxgpusecs) = (Some(13_680), Some(13_680));
    });
    assert_eq!(judged(&as_first_stored), "wasteful 4 4.0 3.0");
    assert_eq!(json("show 4242", &as_first_stored)[0]["record"]["gpusecs"], 13_680);
}

#[test]
fn faults_are_classed_by_what_they_did_to_the_job() {
    let story = an_hour_of(vec![vec![Some(90)]]);
    let with = |kind, xid| {
        let fault = Fault { xid, ..Fault::of_node(Blame::Hardware, kind, START, "n1".into()) };
        dump(&story, |record| record.gpuacct.faults.push(fault))
    };
    for (kind, xid) in [
        (FaultKind::NvlinkErrors, None),
        (FaultKind::RemappedRows, None),
        (FaultKind::Xid, Some(63)),
    ] {
        assert_eq!(judged(&with(kind, xid)), "efficient 1 1.0 0.1", "{kind:?}");
    }
    assert_eq!(judged(&with(FaultKind::Xid, Some(79))), "hardware_fault 1 1.0 null");
    assert!(
        printed("show 4242", &with(FaultKind::Xid, Some(119)))
            .contains("a driver or firmware fault")
    );
    let handed_a_lost_gpu =
        dump(&story, |record| _ = record.gpuacct.reasons.insert(Reason::GpuLost, 1));
    assert_eq!(judged(&handed_a_lost_gpu), "hardware_fault 1 1.0 null");
}

#[test]
fn every_view_gives_the_same_waste() {
    let week = gpuacct_lab::story::week(300);
    let sum = |words: &str| {
        let table = json(words, &week);
        table
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|row| row["wasted_gpu_hours"].as_f64())
            .sum::<f64>()
    };
    let by_job = sum("jobs");
    assert!(by_job > 100.0);
    for key in ["user", "account", "partition", "node", "model", "program"] {
        let by_key = sum(&format!("top --by {key}"));
        assert!((by_key - by_job).abs() < 0.1, "{by_key} by {key}, and {by_job} by job");
    }
    let by_user = rows(&json("top", &week), &["user", "wasted_gpu_hours"]);
    let notes = rows(&json("digest", &week), &["user", "wasted_gpu_hours"]);
    assert!(
        !notes.is_empty() && notes.iter().all(|note| by_user.contains(note)),
        "{notes:?} {by_user:?}"
    );
}
