//! Which row is an attempt's.

use gpuacct_delivery::AttemptRows;
use gpuacct_protocol::Attempt;
use gpuacct_record::{Job, JobId};
use gpuacct_slurm::sacct;

/// Each row is its start, end, state and nodes.
fn rows(rows: &[&str]) -> Vec<Job> {
    let row = |line: &&str| {
        let [start, end, state, nodes] = line.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        format!("7@7@1000@{start}@{end}@{state}@2@{nodes}@@a|b\nc@@@@\n")
    };
    sacct::parse(&rows.iter().map(row).collect::<String>(), "@").unwrap()
}

fn start_found(rows: &[Job], start: Option<i64>, prolog: Option<i64>, epilog: i64) -> Option<i64> {
    let attempt = Attempt {
        cluster: "c".into(),
        job: JobId(7),
        uid: 1000,
        node: "n1".into(),
        start,
        prolog,
        epilog,
    };
    AttemptRows::find(&attempt, rows)?.last().start
}

#[test]
fn a_comment_may_hold_pipes_and_newlines() {
    assert_eq!(rows(&["1 2 COMPLETED n1", "3 4 COMPLETED n1"])[1].admin_text(), "a|b\nc");
    assert!(sacct::parse("7@7@1000@", "@").is_err());
    assert_eq!(sacct::parse("", "@").unwrap(), []);
}

#[test]
fn each_attempt_finds_its_own_row_with_or_without_slurms_start_time() {
    let rows =
        rows(&["100 200 REQUEUED n[1-2]", "206 300 COMPLETED n[1-2]", "None Unknown PENDING None"]);
    assert_eq!(start_found(&rows, None, Some(101), 204), Some(100));
    assert_eq!(start_found(&rows, None, Some(205), 301), Some(206));
    assert_eq!(
        start_found(&rows, Some(206), Some(150), 250),
        Some(206),
        "the node's clock is wrong"
    );
}

#[test]
fn an_older_or_newer_job_with_the_id_is_never_taken() {
    let others =
        rows(&["100 200 COMPLETED n1", "9000 9100 COMPLETED n1", "5000 5100 COMPLETED n2"]);
    assert_eq!(start_found(&others, Some(5000), Some(5000), 5100), None);
    let mut another_users = rows(&["100 200 COMPLETED n1"]);
    another_users[0].uid = Some(1001);
    assert_eq!(start_found(&another_users, Some(100), Some(100), 200), None);
}

#[test]
fn a_resized_job_has_its_record_in_its_last_row() {
    let rows = rows(&["100 150 RESIZING n[1-2]", "150 200 COMPLETED n2"]);
    assert_eq!(start_found(&rows, Some(100), Some(100), 151), Some(150));
    assert_eq!(start_found(&rows[..1], Some(100), Some(100), 151), None);
}

#[test]
fn a_late_epilog_finds_the_last_attempt_that_had_its_node() {
    let rows = rows(&["100 200 NODE_FAIL n[1-2]", "300 Unknown RUNNING n[2-3]"]);
    assert_eq!(start_found(&rows, None, None, 900), Some(100));
}
