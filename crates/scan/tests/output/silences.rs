//! The times in which a job's output showed no progress.

use super::*;

/// Writes each piece at its second, and looks every 100 s until second 3000. Gives the silences of
/// five minutes or more, and the pace.
fn silences(writes: impl IntoIterator<Item = (i64, String)>) -> (Vec<[i64; 2]>, u64) {
    let (mut scan, reading) = (Scan::default(), OutputSettings::default());
    let (mut writes, mut text, mut modified) = (writes.into_iter().peekable(), String::new(), 0);
    for now in (100..=3000).step_by(100) {
        while let Some((secs, piece)) = writes.next_if(|(secs, _)| *secs <= now) {
            (text, modified) = (text + &piece, secs);
        }
        let look = look(Role::Output, text.len(), now == 3000, &reading);
        let look = Look { modified: START + modified, now: START + now, ..look };
        scan.look_at(&mut Cursor::new(&text), &look).unwrap();
        scan = serde_json::from_slice(&serde_json::to_vec(&scan).unwrap()).unwrap();
    }
    let progress = scan.output(false).unwrap().progress.unwrap();
    let all = progress.silences.unwrap().into_iter();
    let all = all.map(|silence| silence.map(|time| (time - START).min(3000)));
    let mut long: Vec<_> = all.filter(|[from, to]| to - from >= 300).collect();
    long.sort_unstable();
    (long, progress.pace_secs.unwrap_or(0))
}

/// Its iterations take 10 s.
fn line(iteration: i64) -> String {
    format!("iter {iteration}: loss 3.1000, time 10000.00ms, mfu 30.50%\n")
}

/// Gives each iteration with its end. The job stands still from second 500 to second 1500.
fn with_a_stop() -> impl Iterator<Item = (i64, i64)> {
    (1..=200).map(|n| (n, n * 10 + if n > 50 { 1000 } else { 0 }))
}

#[test]
fn a_stop_is_a_silence_whether_or_not_the_job_goes_on() {
    let writes = || with_a_stop().map(|(n, secs)| (secs, line(n)));
    assert_eq!(silences(writes()), (vec![[500, 1500]], 0));
    assert_eq!(silences(writes().take(50)).0, [[500, 3000]]);
}

#[test]
fn other_lines_end_no_silence() {
    let warnings = (6..30).map(|n| (n * 100, "NCCL WARN still waiting\n".to_owned()));
    let writes = (1..=50).map(|n| (n * 10, line(n))).chain(warnings);
    assert_eq!(silences(writes).0, [[500, 3000]]);
}

#[test]
fn a_buffered_or_sparse_log_has_none() {
    let buffered = (1..=300).map(|n| ((n + 99) / 100 * 1000, line(n)));
    let sparse = (0..=3).map(|n| (n * 1000, line(n * 100)));
    assert_eq!([silences(buffered), silences(sparse)], [(vec![], 900), (vec![], 900)]);
}

#[test]
fn a_logs_own_times_count_however_late_they_are_written() {
    let stamped = |(n, secs): (i64, i64)| {
        let time = format!("2027-01-15 08:{:02}:{:02}", secs / 60, secs % 60);
        (
            3000,
            format!(" [{time}] iteration {n}/ 500 | elapsed time per iteration (ms): 10000.0 |\n"),
        )
    };
    assert_eq!(silences(with_a_stop().map(stamped)).0, [[500, 1500]]);
}

#[test]
fn a_bars_last_drawing_is_dated_by_its_clock() {
    let draw = |n: i64| {
        let clock = format!("{:02}:{:02}", n * 10 / 60, n * 10 % 60);
        (n * 10, format!("\r  5%|#         | {n}/900 [{clock}<59:00, 10.00s/it]"))
    };
    let (found, _) = silences((1..=50).map(draw).chain([(2990, "\nCANCELLED\n".to_owned())]));
    assert!(matches!(found[..], [[500..=510, 3000]]), "{found:?}");
}
