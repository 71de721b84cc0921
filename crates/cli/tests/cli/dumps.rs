//! What the views make of joined, thin and spoilt dumps.

use gpuacct_lab::story::{HEADER, Story};

use crate::{json, printed, rows};

const AN_HOUR: &str = r#"{"gpusecs":3600,"maxgpusecs":3600,"maxmem":1024,"summem":1024}"#;

#[test]
fn a_job_that_ran_into_the_next_month_counts_once() {
    let month = |state: &str, end: &str, comment: &str| {
        format!(
            "JobID|User|State|Start|End|AllocTRES|AdminComment\n\
             101|ann|{state}|2026-03-31T19:00:00|{end}|gres/gpu=1|{comment}\n"
        )
    };
    let ended = month("COMPLETED", "2026-04-01T05:00:00", AN_HOUR);
    for march in [ended.clone(), month("RUNNING", "Unknown", "")] {
        let total = &json("summary", &(march + &ended))["total"];
        assert_eq!(
            rows(total, &["jobs", "allocated_gpu_hours", "wasted_gpu_hours"]),
            ["1 10.0 9.0"]
        );
    }
}

#[test]
fn without_alloctres_only_a_record_tells_that_a_job_had_gpus() {
    let dump = format!("JobID|Elapsed|AdminComment\n1|10:00|\n2|20:00|\n3|01:00:00|{AN_HOUR}\n");
    let text = printed("summary", &dump);
    assert!(
        text.starts_with("1 job had GPUs, and 0 had none.\nOf 2 more jobs it is unknown"),
        "{text}"
    );
    assert_eq!(rows(&json("summary", &dump)["total"], &["jobs"]), ["1"]);
}

#[test]
fn a_job_with_impossible_figures_is_not_measured_and_is_named() {
    let dump = HEADER.to_owned() + &Story::default().row(&AN_HOUR.replace("3600", "999999999999"));
    let job = rows(&json("jobs", &dump), &["status", "source", "busy_pct", "verdict"]);
    assert_eq!(job, ["not_measured unreadable null not_measurable"]);
    for words in ["jobs", "top", "summary"] {
        assert!(printed(words, &dump).contains("Job 4242 counts as not measured"), "{words}");
    }
}

#[test]
fn an_account_is_found_in_any_letter_case() {
    let dump = "JobID|Account|AdminComment\n1|physics|\n2|vision|\n";
    assert_eq!(crate::printed("jobs -A Physics -Pn -o job", dump), "1\n");
}
