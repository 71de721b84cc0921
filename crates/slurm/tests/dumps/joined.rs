//! Dumps of several periods in one file.

use gpuacct_slurm::listing::Query;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_refused, clean, read, sift};

const HEADER: &str = "JobID|Cluster|State|Submit|Start|AdminComment\n";

/// A row is its id, cluster and state, and the hours at which it was submitted and started.
fn part(rows: &[&str]) -> String {
    let row = |row: &&str| {
        let words: Vec<_> = row.split(' ').collect();
        let time = |hour: &str| {
            hour.parse()
                .map_or("Unknown".into(), |hour: i64| (1_800_000_000 + 3600 * hour).to_string())
        };
        format!("{}|{}|{}|\n", words[..3].join("|"), time(words[3]), time(words[4]))
    };
    HEADER.to_owned() + &rows.iter().map(row).collect::<String>()
}

fn states(dump: &str) -> Vec<String> {
    let mut states: Vec<_> =
        read(dump).unwrap().into_iter().map(|run| run.job.state_name().unwrap()).collect();
    states.sort();
    states
}

#[test]
fn an_attempt_counts_once_and_its_later_state_wins_in_either_order() {
    let cases: [(&[&str], &[&str], &[&str]); 6] = [
        (&["1 a FAILED 0 1"], &["1 a FAILED 0 1"], &["FAILED"]),
        (&["1 a RUNNING 0 1"], &["1 a FAILED 0 1"], &["FAILED"]),
        (&["1 a RUNNING 0 1"], &["1 a RUNNING 0 1"], &["RUNNING"]),
        (&["1 a PENDING 0 -"], &["1 a RUNNING 0 1"], &["RUNNING"]),
        (&["1 a PENDING 0 -"], &["1 a CANCELLED 0 -"], &["CANCELLED"]),
        (&["1 a RUNNING 0 1"], &["1 a RESIZING 0 1", "1 a FAILED 2 2"], &["FAILED"]),
    ];
    for (march, april, expected) in cases {
        assert_eq!(states(&(part(march) + &part(april))), expected);
        assert_eq!(states(&(part(april) + &part(march))), expected);
    }
}

#[test]
fn attempts_tasks_clusters_and_reused_ids_stay_apart() {
    let rows = part(&[
        "1 a REQUEUED 0 1",
        "1 a REQUEUED 2 3",
        "1 a PENDING 4 -",
        "1 b FAILED 0 1",
        "1 b FAILED 900 901",
        "2_1 a FAILED 0 1",
        "2_2 a FAILED 0 1",
    ]);
    assert_eq!([read(&rows).unwrap().len(), read(rows.repeat(3)).unwrap().len()], [7, 7]);
}

#[test]
fn without_times_the_state_and_the_length_tell_attempts_apart() {
    let header = "JobID|State|ElapsedRaw|AdminComment\n";
    let march = format!("{header}1|REQUEUED|5|\n1|REQUEUED|6|\n1|RUNNING|7|\n");
    let april = format!("{header}1|REQUEUED|6|\n1|FAILED|9|\n");
    assert_eq!(states(&march), ["REQUEUED", "REQUEUED", "RUNNING"]);
    assert_eq!(states(&(march + &april)), ["FAILED", "REQUEUED", "REQUEUED"]);
}

#[test]
fn of_two_running_rows_the_longer_wins() {
    let row = |secs| format!("1|RUNNING|1800000000|{secs}|\n");
    let dump = format!("JobID|State|Start|ElapsedRaw|AdminComment\n{}{}{}", row(5), row(9), row(7));
    assert_eq!(
        read(dump).unwrap().iter().map(|run| run.elapsed_secs()).collect::<Vec<_>>(),
        [Some(9)]
    );
}

#[test]
fn a_job_that_has_ended_is_not_among_the_running_ones() {
    let dump = part(&["1 a RUNNING 0 1", "2 a RUNNING 0 1"]) + &part(&["1 a FAILED 0 1"]);
    let query = Query { states: vec!["R".into()], ..Query::default() };
    let runs = sift(dump.as_bytes(), &query).unwrap();
    assert_eq!(runs.iter().map(|run| run.id()).collect::<Vec<_>>(), ["2"]);
}

#[test]
fn each_part_may_bring_its_own_mark_title_and_spelling() {
    let joined = [
        format!("\u{feff}{0}\u{feff}{0}", clean()),
        format!("==> March <==\n{0}\n==> April <==\n{0}", clean()),
        clean() + &clean().replace("JobID|User", "jobid|USER").replace('\n', "\r\n"),
        clean().trim_end().to_owned() + &clean(),
    ];
    for dump in joined {
        assert_eq!(read(&dump), Ok(read(clean()).unwrap()), "{dump}");
    }
}

#[test]
fn a_part_with_other_columns_is_refused_at_its_header() {
    let others = [
        "JobID|AdminComment\n9|\n".to_owned(),
        clean().replace("User|State", "State|User"),
        format!("Cluster|{}", clean()),
        clean().replace('|', ";"),
    ];
    for other in others {
        assert_refused(clean() + &other, "line 5: this header has other columns");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn dumps_taken_at_any_times_and_joined_in_any_order_read_like_the_last(
        jobs in prop::collection::vec((0..4_u32, 0..5_u32, 0..5_u32), 1..8),
        hours in prop::collection::vec(0..30_u32, 0..4).prop_map(|hours| [hours, vec![30]].concat()).prop_shuffle(),
    ) {
        let at = |now: u32| {
            let row = |(submit, &(id, waits, runs)): (u32, &(u32, u32, u32))| {
                let start = submit + waits;
                (submit <= now).then(|| match now.checked_sub(start) {
                    None => format!("{id} a PENDING {submit} -"),
                    Some(ran) if ran < runs => format!("{id} a RUNNING {submit} {start}"),
                    Some(_) => format!("{id} a FAILED {submit} {start}"),
                })
            };
            let rows: Vec<_> = (0..).zip(&jobs).filter_map(row).collect();
            part(&rows.iter().map(String::as_str).collect::<Vec<_>>())
        };
        prop_assert_eq!(states(&hours.into_iter().map(at).collect::<String>()), vec!["FAILED"; jobs.len()]);
    }
}
