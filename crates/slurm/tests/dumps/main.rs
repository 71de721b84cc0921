//! sacct's saved output, in all the shapes that it comes in.

mod forged;
mod joined;
mod spellings;

use gpuacct_record::{Run, Source};
use gpuacct_slurm::listing::{Query, read_dump};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const RECORD: &str =
    r#"{"gpusecs":5,"gpuacct":{"v":1,"status":"used","complete":true,"nodes":1,"reported":1}}"#;

fn sift(dump: &[u8], query: &Query) -> Result<Vec<Run>, String> {
    let (mut runs, now) = (Vec::new(), "2026-03-20T12:00:00+01:00[+01:00]".parse().unwrap());
    read_dump(dump, query, &now, &mut |row| runs.push(Run::of_row(row)))
        .map_err(|error| error.to_string())?;
    Ok(runs)
}

fn read(dump: impl AsRef<[u8]>) -> Result<Vec<Run>, String> {
    sift(dump.as_ref(), &Query::default())
}

#[track_caller]
fn assert_refused(dump: impl AsRef<[u8]>, cause: &str) {
    let error = read(dump).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

fn clean() -> String {
    format!(
        "JobID|User|State|Start|End|Elapsed|AllocTRES|JobName|AdminComment\n\
         7_1|alice|CANCELLED by 9|2026-03-14T09:30:00|2026-03-14T11:00:00|01:30:00|cpu=8,gres/gpu=2,mem=1.50G,node=1|café|{RECORD}\n\
         7_1.batch||CANCELLED|2026-03-14T09:30:00|2026-03-14T11:00:00|01:30:00|cpu=8|batch|\n\
         8+1|bob|RUNNING|2026-03-19T09:30:00|Unknown|1-02:30:00|cpu=1K,gres/gpu:h100=4,node=2|b|\n"
    )
}

#[test]
fn jobs_are_read_and_steps_are_not() {
    let [task, component] = &read(clean()).unwrap()[..] else { panic!() };
    assert_eq!(
        (task.id(), task.job.start, task.record.gpusecs),
        ("7_1".into(), Some(1_773_477_000), Some(5))
    );
    assert_eq!(
        (task.job.state_name().as_deref(), task.job.mem_bytes),
        (Some("CANCELLED"), Some(1536 << 20))
    );
    assert_eq!((component.source, component.job.cpus), (Source::None, Some(1024)));
    assert_eq!(component.record.gpuacct.allocsecs, Some(4 * 95_400));
}

#[test]
fn after_windows_or_a_spreadsheet_it_reads_the_same() {
    let saved = |delimiter: &str, quote_all: bool| {
        let quote = |field: &str| {
            if quote_all || field.contains(delimiter) || field.contains('"') {
                format!("\"{}\"", field.replace('"', "\"\""))
            } else {
                field.to_owned()
            }
        };
        let line =
            |line: &str| line.split('|').map(quote).collect::<Vec<_>>().join(delimiter) + "\r\n";
        clean().lines().map(line).collect::<String>()
    };
    let utf16 = |text: String| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let forms: [Vec<u8>; 11] = [
        format!("\u{feff}{}", saved(",", false)).into(),
        saved(";", true).into(),
        saved("|", false).into(),
        utf16(saved("\t", false)),
        utf16(clean()),
        clean().replace('|', "|#").into(),
        clean().replace('|', " | ").into(),
        clean().replace('\n', "|\n").into(),
        format!("GPU jobs, March\n\n{}||||||||\n\n", clean()).into(),
        clean().replace("T09:30:00", " 09:30").replace("2026-03-14T11", "14.03.2026 11").into(),
        clean().trim_end().into(),
    ];
    for form in forms {
        assert_eq!(read(&form), read(clean()), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn a_name_that_goes_on_like_a_row_or_for_many_lines_loses_none() {
    for name in ["a|b\n5".to_owned(), "a\n5|b".to_owned(), "a\n".repeat(500) + "b"] {
        let dumps = [
            format!("JobID|State|JobName|AdminComment\n1|FAILED|{name}|{RECORD}\n2|FAILED|b|\n"),
            format!("JobID|State|AdminComment|JobName\n1|FAILED|{RECORD}|{name}\n2|FAILED||b\n"),
        ];
        for dump in dumps {
            let runs = read(dump).unwrap();
            assert_eq!(
                (runs.len(), runs[0].job.name.as_ref(), runs[0].record.gpusecs),
                (2, Some(&name), Some(5))
            );
        }
    }
}

#[test]
fn a_spreadsheets_numbers_turn_no_job_into_a_step_and_no_step_into_a_job() {
    let runs = read("JobID,User,AdminComment\n7.0,alice,\n7.0,,\n7,,\n8,bob,\n").unwrap();
    assert_eq!(runs.iter().map(Run::id).collect::<Vec<_>>(), ["7", "8"]);
}

#[test]
fn invalid_utf8_costs_only_its_own_letter() {
    let latin1: Vec<u8> = clean().chars().map(|letter| letter as u8).collect();
    let runs = read(latin1).unwrap();
    assert_eq!(
        (runs.len(), runs[0].job.name.as_deref(), runs[0].record.gpusecs),
        (2, Some("caf\u{fffd}"), Some(5))
    );
}

#[test]
fn what_cannot_be_read_stops_with_its_line_and_its_cure() {
    let cases = [
        (
            clean().replace("2026-03-19T09:30:00", "03/04/2026 09:30"),
            "line 4: Start is \"03/04/2026 09:30\", which is not a time",
        ),
        (clean().replace("2026-03-19T09:30:00", "46100.39"), "line 4: Start is \"46100.39\""),
        (clean() + "9|carol|COMP", "line 5: it has 3 fields, and the header 9"),
        (clean().replace("7_1.batch", "Total\n7_1.batch"), "line 3: it has 1 fields"),
        (clean() + "Total|||||27:00:00|||\n", "line 5: JobID is \"Total\""),
        (clean().replace("|AdminComment", "|Comment"), "the column AdminComment"),
        (clean().split_once('\n').unwrap().1.to_owned(), "found no header"),
        ("JobID    AdminComment\n------ ------\n".to_owned(), "sacct -P"),
        (String::new(), "found no header"),
        (clean().replace('\n', "\r"), "its lines end in CR alone"),
    ];
    for (dump, cause) in cases {
        assert_refused(dump, cause);
    }
}

#[test]
fn a_delimiter_that_slurms_own_values_hold_is_named() {
    for delimiter in [",", ":", "=", "-"] {
        let dump = clean().replace('|', delimiter);
        assert_refused(dump, &format!("line 2: the delimiter \"{delimiter}\" also stands inside"));
    }
    let only_the_record = format!("JobID,JobName,AdminComment\n1,fit,{RECORD}\n");
    assert_refused(only_the_record, "without --delimiter");
}

#[test]
fn a_spreadsheets_quotes_keep_commas_and_newlines_in_a_name() {
    let runs = read("JobID,JobName,AdminComment\n1,\"a,b\nc,d,e\n\"\"f\",\n2,g,\n").unwrap();
    let names: Vec<_> = runs.iter().map(|run| run.job.name.as_deref().unwrap()).collect();
    assert_eq!(names, ["a,b\nc,d,e\n\"f", "g"]);
}

#[test]
fn times_of_another_format_name_slurms_variable() {
    for time in ["Ystday 19:00", "05:00:00", "Mon 19:00", "14 Mar 09:30", "14 Mar 2025"] {
        let row = |id| format!("{id}|fit|{time}|\n");
        for rows in [1, 3000] {
            let rows: String = (0..rows).map(row).collect();
            assert_refused(
                format!("JobID|JobName|Start|AdminComment\n{rows}"),
                "SLURM_TIME_FORMAT",
            );
        }
    }
}

#[test]
fn a_file_of_another_kind_is_told_what_is_wanted() {
    assert_refused(
        "{\n  \"jobs\": [\n    {\n      \"job_id\": 101,\n",
        "it is JSON; save the jobs with `sacct -P`",
    );
    assert_refused("jobs:\n- job_id: 101\n", "`sacct -P`");
    assert_refused(b"\x1f\x8b\x08\0\r\xff\n", "it is compressed");
    assert_refused(b"PK\x03\x04\x14\0", "unpack it");
}

#[test]
fn a_count_of_gpus_that_is_no_number_is_not_taken_for_none() {
    for list in ["gres/gpu=two", "gres/gpu:h100=-1K", "gres/gpu=NaNK", "gpu"] {
        assert_refused(format!("JobID|AllocTRES|AdminComment\n1|{list}|\n"), "AllocTRES is");
    }
}

#[test]
fn sacct_s_options_sift_it() {
    let ids = |change: fn(&mut Query)| {
        let mut query = Query::default();
        change(&mut query);
        sift(clean().as_bytes(), &query)
            .map(|runs| runs.iter().map(Run::id).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(ids(|query| query.jobs = vec!["7".into(), "8+0".into()]).unwrap(), "7_1");
    assert_eq!(ids(|query| query.users = vec!["bob".into()]).unwrap(), "8+1");
    assert_eq!(ids(|query| query.states = vec!["ca".into()]).unwrap(), "7_1");
    assert_eq!(ids(|query| query.start = Some("now-6days".into())).unwrap(), "8+1");
    assert_eq!(ids(|query| query.start = Some("03/14-11:00".into())).unwrap(), "7_1 8+1");
    assert_eq!(ids(|query| query.end = Some("2026-03-19".into())).unwrap(), "7_1");
    assert!(
        ids(|query| query.accounts = vec!["x".into()])
            .unwrap_err()
            .contains("-A needs the column Account")
    );
    assert!(
        ids(|query| query.start = Some("monday".into())).unwrap_err().contains("is not a time")
    );
    assert!(
        ids(|query| query.states = vec!["DONE".into()])
            .unwrap_err()
            .contains("is not a job's state")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_dump_is_read_or_is_refused_at_a_line(
        place in any::<prop::sample::Index>(),
        damage in "[|\n\r\" ,.0-9a-z{}é]{0,6}",
    ) {
        let (header, rows) = clean().split_once('\n').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
        let mut letters: Vec<_> = rows.chars().collect();
        let place = place.index(letters.len());
        letters.splice(place..place, damage.chars());
        match read(format!("{header}\n{}", String::from_iter(letters))) {
            Ok(runs) => prop_assert!((1..=3).contains(&runs.len())),
            Err(error) => prop_assert!(!damage.is_empty() && error.starts_with("line "), "{error}"),
        }
    }

    #[test]
    fn pipes_newlines_and_quotes_in_names_lose_no_row_and_no_record(
        names in prop::collection::vec("[a-z][a-z|\n\", ]{0,12}[a-z]", 1..5),
        columns in Just(vec!["JobID", "State", "Elapsed", "JobName", "AdminComment"]).prop_shuffle(),
    ) {
        let row = |(id, name): (usize, &String)| {
            let field = |column: &&str| match *column {
                "JobID" => id.to_string(),
                "State" => "COMPLETED".to_owned(),
                "Elapsed" => "00:01:00".to_owned(),
                "JobName" => name.clone(),
                _ => RECORD.to_owned(),
            };
            columns.iter().map(field).collect::<Vec<_>>().join("|") + "\n"
        };
        let runs = read(columns.join("|") + "\n" + &names.iter().enumerate().map(row).collect::<String>()).unwrap();
        let found: Vec<_> = runs.iter().map(|run| (run.job.id.0 as usize, run.record.gpusecs)).collect();
        prop_assert_eq!(found, (0..names.len()).map(|id| (id, Some(5))).collect::<Vec<_>>());
    }
}
