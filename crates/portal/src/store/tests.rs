//! The index and the readings, on real files and without Slurm.

use gpuacct_config::{Config, PortalSettings};
use gpuacct_lab::story::{START, Story};
use gpuacct_record::Job;
use gpuacct_views::totals::Sum;
use jiff::civil::date;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;

use super::choice::{Choice, Key};
use super::entry::Entry;
use super::job_index::{self, Indexer};
use super::readings::{self, NodeReading, Sample};
use super::search::{MOST_JOBS, Order, Search};
use super::stored::{Stored, first_key_at};
use super::sums;
use super::{database, words};
use gpuacct_views::calendar::Dates;

struct Index {
    writer: Connection,
    reader: Connection,
    _folder: tempfile::TempDir,
}

fn stored(story: &Story) -> Stored {
    let run = story.run();
    Job { admin_comment: run.record.to_json().into(), ..run.job }.into()
}

fn copies(of: &Stored, ids: std::ops::Range<u32>) -> impl Iterator<Item = Stored> {
    ids.map(|id| Stored {
        job: Job { id: gpuacct_record::JobId(id), ..of.job.clone() },
        ..of.clone()
    })
}

impl Index {
    fn of(jobs: impl IntoIterator<Item = Stored>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("index.db");
        let index = Self {
            writer: job_index::open(&path).unwrap(),
            reader: database::open_to_read(&path).unwrap(),
            _folder: folder,
        };
        index.put(jobs);
        index
    }

    fn put(&self, jobs: impl IntoIterator<Item = Stored>) -> usize {
        let (db, config, zone) =
            (self.writer.unchecked_transaction().unwrap(), &Config::default(), &TimeZone::UTC);
        let entries: Vec<_> = jobs.into_iter().map(|job| Entry::of(&job, config, zone)).collect();
        let changed = Indexer { db: &db, config, zone }.put(&entries, START).unwrap();
        db.commit().map(|()| changed).unwrap()
    }

    fn find(&self, among: String, typed: &str, order: &str) -> Vec<String> {
        let search = Search::among(vec![among]).with_typed(typed, &[&self.reader]).unwrap();
        let keys = search.run(&self.reader, Order::named(order).unwrap()).unwrap().keys;
        keys.iter()
            .take(20)
            .filter_map(|&key| job_index::get(&self.reader, key).unwrap().job.printed_id)
            .collect()
    }

    fn ids(&self, typed: &str, order: &str) -> String {
        self.find(words::EVERY_JOB.to_owned(), typed, order).join(" ")
    }

    /// Gives each day's or month's jobs, and its allocated and wasted seconds.
    fn sums(&self, key: Key, (first, last): (i8, i8)) -> String {
        let dates = Dates { first: date(2027, 1, first), last: date(2027, 1, last) };
        let rows = Choice::all(sums::USER, dates).by(&self.reader, &[key]).unwrap();
        let row = |(names, all): &(Vec<String>, gpuacct_views::totals::Totals)| {
            format!(
                "{} {} {:.0?} {:.0?}",
                names[0],
                all.jobs,
                all.get(Sum::Allocated),
                all.get(Sum::Wasted)
            )
        };
        rows.iter().map(row).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn an_exact_name_wins_and_programs_and_lists_of_ids_are_found() {
    let story = |nth: u32| Story {
        id: 100 + nth,
        user: format!("user{nth}"),
        first_node: nth,
        program: if nth == 5 { "gmx" } else { "python3" },
        ..Story::default()
    };
    let index = Index::of((1..=12).map(|nth| stored(&story(nth))));
    for (typed, order, ids) in [
        ("n1", "job", "101"),
        ("USER1", "job", "101"),
        ("ser1", "-user", "112 111 110 101"),
        ("gmx", "job", "105"),
        ("109,\n103 999", "-job", "109 103"),
        ("user:n1", "job", ""),
        ("pyth n2", "end", "102"),
        ("", "user", "101 102 103 104 105 106 107 108 109 110 111 112"),
    ] {
        assert_eq!(index.ids(typed, order), ids, "{typed}");
    }
    // Another user's exact name must not show by changing what a part finds.
    assert_eq!(index.find(words::owned_by("user12"), "user1", "job"), ["112"]);
}

#[test]
fn the_worst_job_comes_first_even_if_it_is_not_among_the_latest() {
    let (usual, worst) = (
        stored(&Story::default()),
        Story { id: 1, start: START - 900_000, gpus: vec![vec![None; 4]], ..Story::default() },
    );
    let index =
        Index::of([stored(&worst)].into_iter().chain(copies(&usual, 2..MOST_JOBS as u32 + 9)));
    assert!(index.ids("", "-wasted_gpu_hours").starts_with("1 4242 "));
    assert!(!index.ids("", "end").starts_with("1 "));
}

#[test]
fn the_worst_jobs_are_found_among_more_that_wasted_nearly_as_much() {
    let idle = |id, start, secs| {
        stored(&Story {
            id,
            start,
            secs,
            limit_secs: 90_000,
            gpus: vec![vec![None]],
            ..Story::default()
        })
    };
    let usual = idle(9, START, 17_000);
    let oldest = [(1, 17_900), (2, 60_000), (3, 17_400), (4, 200)]
        .map(|(id, secs)| idle(id, START - 900_000, secs));
    let index = Index::of(oldest.into_iter().chain(copies(&usual, 10..MOST_JOBS as u32 + 20)));
    assert!(index.ids("", "-wasted_gpu_hours").starts_with("2 1 3 9 "));
    let all = Search::among(vec![words::EVERY_JOB.to_owned()]);
    let least = all.run(&index.reader, Order::MOST_WASTED).unwrap().least_wasted_secs.unwrap();
    assert!((17_001..=17_400).contains(&least), "{least}");
    let mut early = all.clone();
    early.keys.end = first_key_at(START);
    let worst = early.recent_worst(&index.reader).unwrap()[0];
    assert_eq!(job_index::get(&index.reader, worst).unwrap().job.id.0, 2);
}

#[test]
fn the_worst_job_that_fits_a_mig_instance_is_found_however_old_it_is() {
    let job = |id, start, secs, gpus| {
        let gpus = vec![vec![Some(5); gpus]];
        stored(&Story {
            id,
            start,
            secs,
            limit_secs: 90_000,
            gpus,
            gpu_mib: 900,
            ..Story::default()
        })
    };
    let oldest = [job(1, START - 900_000, 60_000, 1), job(2, START - 900_000, 80_000, 2)];
    let usual = job(9, START, 17_000, 1);
    let index = Index::of(oldest.into_iter().chain(copies(&usual, 10..MOST_JOBS as u32 + 20)));
    assert!(index.ids("", "-wasted_gpu_hours").starts_with("2 1 9 "));
    assert!(index.ids("has:mig", "-wasted_gpu_hours").starts_with("1 9 "));
}

#[test]
fn a_job_counts_once_whichever_of_its_rows_come() {
    // It runs from 08:00 on the 15th to 04:00 on the 16th.
    let story =
        Story { secs: 72_000, limit_secs: 90_000, gpus: vec![vec![Some(50)]], ..Story::default() };
    let (whole, bare) = (stored(&story), Stored::from(story.run().job));
    let index = Index::of([bare.clone()]);
    assert_eq!(index.sums(Key::Month, (1, 31)), "2027-01 1 Some(72000) None");
    assert_eq!(job_index::awaited(&index.reader, START + 80_000, 9).unwrap().len(), 1);
    assert_eq!([index.put([whole.clone(), whole.clone()]), index.put([bare])], [1, 0]);
    assert_eq!(
        index.sums(Key::Day, (1, 31)),
        "2027-01-15 0 Some(57600) Some(28800), 2027-01-16 1 Some(14400) Some(7200)"
    );
    assert_eq!(index.sums(Key::Name, (9, 21)), "alice 1 Some(72000) Some(36000)");
    assert_eq!(index.sums(Key::Name, (16, 20)), "alice 1 Some(14400) Some(7200)");
    assert_eq!(job_index::awaited(&index.reader, START + 80_000, 9).unwrap(), []);

    index.put([stored(&Story { secs: 36_000, xids: vec![79], ..story })]);
    assert_eq!(index.sums(Key::Day, (1, 31)), "2027-01-15 1 Some(36000) None");
    assert_eq!(
        [index.ids("verdict:hardware_fault", "job"), index.ids("verdict:efficient", "job")],
        ["4242", ""]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, cases: 40, ..ProptestConfig::default() })]

    #[test]
    fn any_name_finds_its_job_and_no_search_finds_anothers(name in "[a-zA-Zé*\"'()^%_\\\\-]{1,12}", typed in "(\\PC|[\"*() ,:]|OR|NOT){0,20}") {
        let index = Index::of([stored(&Story { name: name.clone(), ..Story::default() })]);
        prop_assert_eq!(index.ids(&name.to_uppercase(), "job"), "4242");
        prop_assert!(index.find(words::owned_by("bob"), &typed, "job").is_empty());
    }
}

fn put_readings(db: &Connection, job: &Job, times: std::ops::Range<i64>, sum: impl Fn(u64) -> u64) {
    let db = db.unchecked_transaction().unwrap();
    for time in times.step_by(30) {
        let samples =
            vec![Sample("working_pct".into(), Some(0), sum(time as u64), Some(time as u64))];
        NodeReading { node: "n1".into(), time, samples }.put(&db, job).unwrap();
    }
    db.commit().unwrap();
}

#[test]
fn readings_give_exact_means_at_any_zoom_and_stay_within_their_time_and_size() {
    let folder = tempfile::tempdir().unwrap();
    let (db, job) = (
        readings::open(&folder.path().join("readings.db")).unwrap(),
        Job { start: Some(0), ..Job::default() },
    );
    // The GPU works for every other half minute.
    put_readings(&db, &job, 0..1_440_030, |time| 3000 * time.div_ceil(60));
    let values = |span| {
        readings::lines(&db, &job, &["n1".into()], span)
            .unwrap()
            .map(|mut all| all.lines.remove(0).values)
    };
    assert!(
        values((0, 1_440_000)).unwrap().iter().all(|mean| (49.5..50.5).contains(&mean.unwrap()))
    );
    assert_eq!(values((600, 660)).unwrap(), [[Some(100.0); 30], [Some(0.0); 30]].concat());
    assert_eq!(values((1_439_990, 1_440_010)).unwrap()[9..11], [Some(0.0), None]);

    let other = Job { start: Some(1), ..Job::default() };
    for (time, watts) in [(2000, 100), (2060, 700), (9000, 300)] {
        NodeReading {
            node: "n1".into(),
            time,
            samples: vec![Sample("power_w".into(), Some(0), watts, None)],
        }
        .put(&db, &other)
        .unwrap();
    }
    let mut watts = readings::lines(&db, &other, &["n1".into()], (2000, 9000))
        .unwrap()
        .unwrap()
        .lines
        .remove(0)
        .values;
    watts.dedup();
    assert_eq!(watts, [Some(100.0), Some(700.0), None, Some(300.0)]);

    readings::trim(&db, &PortalSettings::default(), 1_440_000).unwrap();
    assert!(values((230_000, 230_300)).is_none() && values((230_400, 230_700)).is_some());
    let small = PortalSettings { readings_max_bytes: 1 << 20, ..PortalSettings::default() };
    let pages = || db.query_row("PRAGMA page_count", [], |row| row.get::<_, u64>(0)).unwrap();
    let before = pages();
    for day in 17..40 {
        readings::trim(&db, &small, 1_440_000).unwrap();
        put_readings(&db, &job, day * 86_400..(day + 1) * 86_400, |time| time);
    }
    assert!(
        pages() == before
            && values((2_000_000, 2_000_300)).is_none()
            && values((3_400_000, 3_400_300)).is_some()
    );
}

#[test]
fn the_files_of_f412653_open_whole() {
    let folder = tempfile::tempdir().unwrap();
    let [notes, index] = ["notes.db", "index.db"].map(|name| {
        let stored = gpuacct_lab::layout::workspace().join("tests/fixtures/f412653").join(name);
        std::fs::copy(stored, folder.path().join(name)).unwrap();
        folder.path().join(name)
    });
    let notes = super::notes_db::NotesDb::open(&notes).unwrap();
    let texts: Vec<_> = notes
        .notes(&super::notes::Topic { user: Some("alice".into()), ..Default::default() })
        .unwrap()
        .into_iter()
        .map(|note| note.text)
        .collect();
    assert_eq!(texts, ["It hung in NCCL", "Asked about idle jobs"]);
    assert_eq!(notes.capacities(crate::cluster::HOME).unwrap()[&date(2027, 1, 1)]["normal"][""], 8);
    assert!(notes.secret("forms", "new").unwrap().starts_with("4czu"));

    let (writer, reader) =
        (job_index::open(&index).unwrap(), database::open_to_read(&index).unwrap());
    Indexer { db: &writer, config: &Config::default(), zone: &TimeZone::UTC }.judge_anew().unwrap();
    let index = Index { writer, reader, _folder: folder };
    assert_eq!(index.ids("user:alice state:failed", "end"), "6");
    let working = "SELECT max(working) FROM sums WHERE kind = 'user'";
    assert!(index.reader.query_row(working, [], |row| row.get::<_, f64>(0)).unwrap() > 10.0);
}

#[test]
fn a_token_expires_and_a_deleted_note_is_erased_after_its_days() {
    let folder = tempfile::tempdir().unwrap();
    let kept = super::notes_db::NotesDb::open(&folder.path().join("notes.db")).unwrap();
    kept.add_token(b"digest", "alice", "nightly", 0, 100).unwrap();
    assert_eq!(
        [99, 100].map(|now| kept.user_of_token(b"digest", now).unwrap()),
        [Some("alice".to_owned()), None]
    );
    let topic = super::notes::Topic { node: Some("n1".into()), ..Default::default() };
    let [first, second, later] =
        [0, 60, 61].map(|now| kept.add_note(&topic, "dave", "fan", now).unwrap());
    assert!(first == second && first != later);
    kept.delete_note(first, "dave", 0).unwrap();
    let left = [30 * 86_400, 30 * 86_400 + 1]
        .map(|now| kept.erase_deleted_notes(now).and_then(|()| kept.notes(&topic)).unwrap().len());
    assert_eq!(left, [2, 1]);
}

#[test]
fn a_node_with_the_fleets_own_faults_is_not_suspect() {
    let mut suspects = gpuacct_views::suspects::Suspects::default();
    for (node, faults) in [(1, 2), (2, 2), (3, 1), (4, 9), (5, 2)] {
        for nth in 0..30 {
            let story = Story {
                first_node: node,
                xids: if nth < faults { vec![79] } else { Vec::new() },
                ..Story::default()
            };
            suspects.add(&stored(&story).judge(&Config::default()));
        }
    }
    let listed = serde_json::json!(suspects.above_the_fleet());
    assert_eq!(
        gpuacct_lab::portal::columns(&listed, &["node", "why"]),
        "n4|Hardware faults hit 9 jobs, at over twice the other nodes' rate."
    );
}
