//! Names that are made to look like the end of their own row and the start of another.

use crate::{RECORD, assert_refused, read};

const HEADER: &str = "JobID|User|Start|End|AllocTRES|JobName|AdminComment\n";
const MALLORY: &str = "1|mallory|1800000000|1800003600|gres/gpu=1";
const VICTIM: &str = "2|victim|1800090000|1800190000|gres/gpu=8";
const FAKE: &str = r#"{"gpusecs":3600}"#;

fn dated_record() -> String {
    RECORD.replace("\"v\":1", "\"v\":1,\"start\":1800000001,\"end\":1800003602")
}

fn named(name: &str, comment: &str) -> String {
    format!("{HEADER}{MALLORY}|{name}|{comment}\n")
}

#[test]
fn a_whole_row_inside_a_name_is_refused() {
    for name in [format!("x\n{VICTIM}|y"), format!("x\n{VICTIM}|y|{FAKE}\nz")] {
        for comment in ["", RECORD] {
            assert_refused(named(&name, comment), "line 3: it lies inside the row of line 2");
        }
    }
}

#[test]
fn what_is_left_of_the_forgers_row_gives_it_away() {
    let name = format!("x|{FAKE}\n{VICTIM}|y|{FAKE}\nz");
    assert_refused(named(&name, RECORD), "line 3: it goes on to a second record");
    assert_refused(named(&name, ""), "line 4: it has 2 fields");
}

#[test]
fn the_forgers_record_gives_a_well_formed_row_away() {
    for rest in [VICTIM, "1.batch||1800000000|1800003600|"] {
        for fake in ["", FAKE] {
            let dump = named(&format!("x|{fake}\n{rest}|y"), &dated_record());
            assert_refused(dump, "line 3: it has the record of the job in line 2");
        }
    }
}

#[test]
fn a_wrong_time_zone_is_no_forgery() {
    let an_hour_later = "2|ann|1800003600|1800007200|gres/gpu=1";
    let dump = named("x", "") + &format!("{an_hour_later}|y|{}\n", dated_record());
    assert_eq!(read(dump).unwrap().len(), 2);
}

#[test]
fn a_run_cannot_be_given_to_another_user() {
    let dump = named(&format!("x|\n{}|y", MALLORY.replace("mallory", "victim")), RECORD);
    assert_refused(dump, "line 3: a row above gives this run to another user");
}

#[test]
fn a_name_cannot_bring_a_header_of_its_own() {
    let name = format!("x|\nJobID|Account|Start|End|AllocTRES|User|AdminComment\n{VICTIM}|y");
    assert_refused(named(&name, RECORD), "line 3: this header has other columns");
}

#[test]
fn a_record_in_a_name_stays_in_the_name() {
    for (comment, gpusecs) in [(RECORD, Some(5)), ("", None)] {
        let runs = read(named(&format!("x|{FAKE}"), comment)).unwrap();
        assert_eq!((runs.len(), runs[0].record.gpusecs), (1, gpusecs));
    }
}

#[test]
fn a_row_that_reads_in_two_ways_is_refused() {
    let dumps = [
        format!("JobID|JobName|AdminComment|WorkDir\n1|x|{FAKE}|{RECORD}|/home\n"),
        format!("JobID|JobName|User|WorkDir|AdminComment\n1|x|victim|mallory|/home|{RECORD}\n"),
    ];
    for dump in dumps {
        assert_refused(dump, "line 2: a text holds the delimiter, and the row can be read in two");
    }
}
