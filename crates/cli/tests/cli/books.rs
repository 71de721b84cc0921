//! Statements, grants, billing and demand, from saved dumps.

use std::io::Write;
use std::process::{Command, Stdio};

use gpuacct_lab::browser::Browser;
use gpuacct_lab::story::{HEADER, START, Story};
use serde_json::Value;

use crate::{dump_of, feed, json, printed, refusal, rows};

const HOUR: u64 = 3600;
const JANUARY: &str = "statement --month 2027-01";

fn job(id: u32, (user, account): (&str, &str), gpus: &[Option<u64>], hours: u64) -> Story {
    Story::with(|story| {
        (story.id, story.user, story.account) = (id, user.to_owned(), account.to_owned());
        (story.gpus, story.secs, story.billing) = (vec![gpus.to_vec()], hours * HOUR, Some(10));
    })
}

/// Job 2 loses its GPU for its last two hours, job 3 has no GPU, and job 4 no record.
fn month() -> String {
    let mut broken = job(2, ("bob", "physics"), &[Some(80)], 8);
    (broken.xids, broken.idle_tail_secs, broken.state) = (vec![79], 2 * HOUR, "FAILED");
    let early =
        Story { start: START - 20 * 86_400, ..job(5, ("alice", "physics"), &[Some(50)], 10) };
    dump_of(&[
        job(1, ("alice", "physics"), &[Some(50); 2], 10),
        broken,
        job(3, ("carol", "<b>arts"), &[], 3),
        early,
    ]) + &job(4, ("bob", "physics"), &[None], 2).row("")
}

fn with_settings(settings: &str, words: &str, dump: &str) -> Result<String, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(settings.as_bytes()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuacct"));
    command
        .env_clear()
        .env("TZ", "UTC")
        .args(words.split_whitespace())
        .arg("--config")
        .arg(file.path())
        .stdin(Stdio::null());
    let output = feed(&mut command, dump);
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

const BILLED: &str = "[cost]\ncurrency = 'EUR'\nper_billing_hour = 0.5\ncredit_faults = true";

#[test]
fn a_statement_has_use_waste_charge_credit_and_grant() {
    let mut grants = tempfile::NamedTempFile::new().unwrap();
    grants
        .write_all(b"Account;GPU hours;Start;End\r\nPhysics;100;26.12.2026;31.12.2027\r\n")
        .unwrap();
    let words = format!("{JANUARY} --grants {}", grants.path().display());
    let forms = ["", "--csv -A physics"]
        .map(|form| with_settings(BILLED, &format!("{words} {form}"), &month()).unwrap());
    insta::assert_snapshot!(forms.join("\n"));
}

#[test]
fn top_and_summary_charge_what_the_statement_does() {
    let of = |words: &str| -> Value {
        serde_json::from_str(&with_settings(BILLED, &format!("{words} --json"), &month()).unwrap())
            .unwrap()
    };
    let keys = ["billing_hours", "cost", "credit", "charge", "cpu_jobs"];
    let totals = of(JANUARY).as_array().unwrap().iter().map(|own| own["total"].clone()).collect();
    assert_eq!(rows(&totals, &keys), ["30.0 15.0 0.0 15.0 1", "200.0 100.0 10.0 90.0 0"]);
    assert_eq!(
        rows(&of("top -S 2027-01-01 --by account --sort account"), &keys),
        rows(&totals, &keys)
    );
    assert_eq!(rows(&of("summary -S 2027-01-01")["total"], &keys), ["230.0 115.0 10.0 105.0 1"]);
    assert_eq!(
        rows(&of("jobs -j 2,3"), &["billing_hours", "cost", "credit"]),
        ["80.0 40.0 10.0", "30.0 15.0 0.0"]
    );
}

#[test]
fn every_column_of_charges_adds_up_to_the_cent() {
    let jobs: Vec<_> =
        (1..=3).map(|id| job(id, (&format!("user{id}"), "physics"), &[], 1)).collect();
    let csv = with_settings(
        "cost.per_billing_hour = 0.0334",
        &format!("{JANUARY} --csv"),
        &dump_of(&jobs),
    )
    .unwrap();
    let charges: Vec<_> = csv.lines().map(|line| line.split(',').nth(18).unwrap()).collect();
    assert_eq!(charges, ["charge", "0.99", "0.33", "0.33", "0.33", "0.99"]);
}

#[test]
fn a_cost_says_what_it_leaves_out() {
    assert_eq!(
        rows(&json("top --sort user -u alice,bob", &month()), &["user", "cost_leaves_out"]),
        ["alice []", "bob [electricity]"]
    );
    assert!(
        printed(JANUARY, &month()).contains("The cost leaves out the electricity of 2.0 GPU-hours")
    );
    let factored = with_settings(
        "cost.per_factored_billing_hour = 1",
        "top -n --csv -u carol -o cost,cost_leaves_out",
        &month(),
    );
    assert_eq!(factored.unwrap(), ",billing\n");
    let dump = "JobID|QOS|Elapsed|AllocTRES|AdminComment\n1|high|01:00:00|billing=3,cpu=1|\n";
    let factors = "[cost]\nper_factored_billing_hour = 1\nusage_factors = { High = 2 }";
    assert_eq!(
        with_settings(factors, "top -n --csv -o cost,cost_leaves_out", dump).unwrap(),
        "6.0,\n"
    );
}

#[test]
fn several_types_of_gpu_each_pay_their_own_rate() {
    let dump = "JobID|Start|End|AllocTRES|AdminComment\n\
        1|2027-01-01T00:00:00|2027-01-01T01:00:00|gres/gpu=3,gres/gpu:a100=1,gres/gpu:h100=2|\n\
        2|2027-01-01T00:00:00|2027-01-01T01:00:00|gres/gpu=1,gres/gpu:v100=1|\n\
        3|2027-01-01T00:00:00|2027-01-01T01:00:00|gres/gpu=1|\n";
    let rates = "cost.hardware_per_gpu_hour = { a100 = 1, h100 = 4, other = 7 }";
    assert_eq!(
        with_settings(rates, "jobs -nP -o cost,cost_leaves_out", dump).unwrap(),
        "9.0|\n7.0|\n|hardware\n"
    );
}

#[test]
fn no_statement_is_made_from_doubtful_settings_or_grants() {
    let said = with_settings("cost.per_billing_hour = 'much'", JANUARY, &month()).unwrap_err();
    assert!(said.contains("mend the settings under [cost]"), "{said}");
    let mut grants = tempfile::NamedTempFile::new().unwrap();
    grants.write_all(b"account,hours,start\nphysics,10,03/04/2026\n").unwrap();
    let said = refusal(&format!("{JANUARY} --grants {}", grants.path().display()), &month());
    assert!(said.contains("line 2: \"03/04/2026\" may be 2026-04-03 or 2026-03-04"), "{said}");
    assert!(refusal("statement --month March", HEADER).contains("write it as 2026-03"));
}

#[test]
fn the_statements_page_keeps_names_as_text_and_the_boards_review_has_no_user() {
    let (folder, browser) = (tempfile::tempdir().unwrap(), Browser::start());
    let open = |name: &str, page: String| {
        std::fs::write(folder.path().join(name), &page).unwrap();
        browser.open(&folder.path().join(name));
        page
    };
    open(
        "statement.html",
        with_settings(BILLED, &format!("{JANUARY} --html -"), &month()).unwrap(),
    );
    assert_eq!(
        browser.texts("h1"),
        ["Statement for <b>arts on alps", "Statement for physics on alps"]
    );
    assert_eq!(browser.texts("tr:last-child td:last-child"), ["15.00 EUR", "90.00 EUR"]);

    let board = open(
        "board.html",
        printed("html --no-users -S 2027-01-01 -E 2027-02-01 --compare --capacity 4", &month()),
    );
    assert!(
        ["alice", "bob", "carol", "train"]
            .iter()
            .all(|name| !board.contains(&format!("\"{name}\"")))
    );
    let text = browser.texts("#review").concat();
    for words in [
        "Period: 2027-01-01 to 2027-02-01",
        "Capacity: 4 GPUs",
        "Change: allocated +200 % from 10.0",
        "physics",
        "Demand",
    ] {
        assert!(text.contains(words), "{words} is not in {text}");
    }
}

#[test]
fn idle_time_is_set_against_the_wait_at_the_same_time() {
    // The first job holds both GPUs and idles for its first four hours. The second waits for its last three.
    let first = Story {
        idle_start_secs: 4 * HOUR,
        wait_secs: 0,
        ..job(1, ("alice", "physics"), &[Some(100); 2], 10)
    };
    let late = Story {
        start: START + 10 * HOUR as i64,
        wait_secs: 3 * HOUR as i64,
        ..job(2, ("bob", "physics"), &[Some(100)], 1)
    };
    let (dump, keys) = (
        dump_of(&[first, late]),
        [
            "peak_gpus",
            "waited_gpu_hours",
            "full_hours",
            "full_waited_gpu_hours",
            "full_idle_gpu_hours",
        ],
    );
    let demand = |words: &str| rows(&json(&format!("demand {words}"), &dump), &keys);
    assert_eq!(demand(""), ["2 3.0 null null null", "2 3.0 null null null"]);
    assert_eq!(demand("--capacity 2")[1], "2 3.0 10.0 3.0 8.0");
    // The second job has not started by the end of this period, and the first no longer idles in it.
    assert_eq!(
        demand("--capacity 2 -S 2027-01-15T13:00 -E 2027-01-15T17:00")[1],
        "2 2.0 4.0 2.0 0.0"
    );
}

#[test]
fn jobs_are_grouped_by_name_state_and_cluster() {
    let dump = month().replacen("|alps|", "|jura|", 1);
    let by =
        |key: &str| rows(&json(&format!("top --by {key} --sort {key}"), &dump), &[key, "jobs"]);
    assert_eq!(
        [by("name"), by("state"), by("cluster")].concat(),
        ["train 4", "COMPLETED 3", "FAILED 1", "alps 3", "jura 1"]
    );
    assert_eq!(
        rows(&json("summary --by name,node", &dump)["by"], &["job_name", "name"]),
        ["train jura/train/n1", "train alps/train/n1"]
    );
    assert!(printed("top --by node", &dump).contains("\njura     n1 "));
}
