//! The monthly report.

use gpuacct_lab::story::{HEADER, Story};

use crate::{dump_of, json, printed, refusal, rows, with_slurm};

const FEBRUARY: &str = "-S 2026-02-01 -E 2026-03-01";
const MARCH: &str = "-S 2026-03-01 -E 2026-04-01";

/// Each job has one GPU that is a quarter busy, and costs 0.50 an hour. Job 2 has 8 hours in
/// February and 32 in March.
fn two_months() -> String {
    let job = |id: u32, user: &str, qos: &str, start: &str, hours: u64| {
        let end =
            start.parse::<jiff::civil::DateTime>().unwrap() + jiff::Span::new().hours(hours as i64);
        let busy = hours * 900;
        let record = format!(r#"{{"gpusecs":{busy},"maxgpusecs":{busy},"maxmem":1,"summem":1}}"#);
        format!("{id}|{user}|{qos}|{start}|{end}|n{id}|gres/gpu=1|{record}\n")
    };
    [
        "JobID|User|QOS|Start|End|NodeList|AllocTRES|AdminComment\n".to_owned(),
        job(1, "ann", "normal", "2026-02-01T00:00:00", 12),
        job(2, "ann", "long", "2026-02-28T16:00:00", 40),
        job(3, "bob", "normal", "2026-03-10T00:00:00", 8),
    ]
    .concat()
}

#[test]
fn split_periods_add_up_in_every_view() {
    let hours = |words: &str, period: &str| {
        let found = json(&format!("{words} {period}"), &two_months());
        let table = found.get("total").unwrap_or(&found).as_array().unwrap().clone();
        table.iter().map(|row| row["wasted_gpu_hours"].as_f64().unwrap()).sum::<f64>()
    };
    for words in ["top", "top --by node", "top --by month,user", "summary", "jobs", "digest"] {
        let split = format!("{words} -T");
        assert_eq!(
            [hours(&split, FEBRUARY), hours(&split, MARCH), hours(&split, "")],
            [15.0, 30.0, 45.0],
            "{words}"
        );
        let whole = format!("{words} --whole-jobs");
        assert_eq!([hours(&whole, FEBRUARY), hours(&whole, MARCH)], [39.0, 36.0], "{words}");
        let usual = if matches!(words, "jobs" | "digest") { [39.0, 36.0] } else { [15.0, 30.0] };
        assert_eq!([hours(words, FEBRUARY), hours(words, MARCH)], usual, "{words}");
    }
    assert_eq!(
        printed(&format!("jobs -T {MARCH} -j 2 -nP -o Start,End,Elapsed,cost"), &two_months()),
        "2026-03-01T00:00:00|2026-03-02T08:00:00|1-08:00:00|16.0\n"
    );
    let days = &json(&format!("summary -T {FEBRUARY}"), &two_months())["by_day"];
    assert_eq!(rows(days, &["name", "allocated_gpu_hours"]), ["2026-02-01 12.0", "2026-02-28 8.0"]);
    // Job 1 ends as this period starts.
    assert_eq!(rows(&json("jobs -T -S 2026-02-01T12:00", &two_months()), &["job"]), ["2", "3"]);
}

#[test]
fn a_fault_counts_in_the_period_in_which_it_came() {
    // The job starts at 08:00, and its fault comes at 11:00.
    let dump = dump_of(&[Story::with(|story| (story.secs, story.xids) = (4 * 3600, vec![79]))]);
    let faults = |period| rows(&json(&format!("faults -T {period}"), &dump), &["xid"]);
    assert!(faults("-E 2027-01-15T10:00").is_empty());
    assert_eq!(faults("-S 2027-01-15T10:00"), ["79"]);
}

#[test]
fn the_report_has_period_currency_total_cost_capacity_and_change() {
    let words = format!("top -T {MARCH} --capacity 2");
    let keys = [
        "user",
        "wasted_cost",
        "currency",
        "capacity_gpu_hours",
        "previous_wasted_gpu_hours",
        "change_wasted_gpu_hours",
    ];
    let (ann, bob) = ("ann 12.0 EUR 1488.0 15.0 9.0", "bob 3.0 EUR 1488.0 0.0 6.0");
    assert_eq!(rows(&json(&words, &two_months()), &keys), [ann, bob]);
    assert_eq!(
        rows(&json(&format!("{words} --total --limit 1"), &two_months()), &keys),
        [ann, "(total) 15.0 EUR 1488.0 15.0 15.0"]
    );
    let summary = format!("summary -T {MARCH} --capacity 2 --by qos");
    insta::assert_snapshot!(
        [words, summary].map(|words| printed(&words, &two_months())).join("\n")
    );
}

#[test]
fn what_a_dump_does_not_tell_is_unknown() {
    let keys = ["capacity_pct", "previous_allocated_gpu_hours", "change_wasted_gpu_hours"];
    let words = format!("top -T {FEBRUARY}");
    assert_eq!(rows(&json(&words, &two_months()), &keys), ["null null null"]);
    let text = printed(&words, &two_months());
    assert!(
        text.contains("Capacity: unknown, since a dump")
            && text.contains("Change: unknown, since the dump seems"),
        "{text}"
    );
    // A long job from February doesn't make March's dump cover February.
    let march: String =
        two_months().split_inclusive('\n').filter(|row| !row.starts_with("1|")).collect();
    let before =
        |more: &str| rows(&json(&format!("top -T {MARCH} -u ann {more}"), &march), &keys[1..2]);
    assert_eq!([before(""), before("--compare")], [["null"], ["8.0"]]);
}

#[test]
fn jobs_are_grouped_by_month_qos_or_two_keys() {
    let by = |words: &str, keys: &[&str]| {
        rows(
            &json(&format!("top --by {words}"), &two_months()),
            &[keys, &["allocated_gpu_hours"]].concat(),
        )
    };
    assert_eq!(by("QOS", &["qos"]), ["long 40.0", "normal 20.0"]);
    assert_eq!(by("user -q long", &["user"]), ["ann 40.0"]);
    assert_eq!(
        by("user,qos", &["user", "qos"]),
        ["ann long 40.0", "ann normal 12.0", "bob normal 8.0"]
    );
    assert_eq!(by("node,month -j 2", &["node", "month"]), ["n2 2026-02 8.0", "n2 2026-03 32.0"]);
    let change = ["month", "change_allocated_gpu_hours"];
    assert_eq!(
        by("month -S 2026-02-01 -E 2026-04-01", &change),
        ["2026-02 null 20.0", "2026-03 20.0 40.0"]
    );
    assert_eq!(by(&format!("month -T {MARCH}"), &change), ["2026-03 20.0 40.0"]);
    // The dump stops in the middle of March.
    assert_eq!(by("month", &change), ["2026-02 null 20.0", "2026-03 null 40.0"]);
    let csv = printed("summary --by month,qos -nP -o section,name,allocated", &two_months());
    assert!(csv.ends_with("by|2026-03/long|32.0\nby|2026-03/normal|8.0\n"), "{csv}");
    for keys in ["user,user", "user,qos,month"] {
        assert!(
            refusal(&format!("top --by {keys}"), HEADER).contains("one key, or two that differ")
        );
    }
}

#[test]
fn sacct_is_asked_once_and_for_the_period_before_only_if_that_is_shown() {
    // Its complaint hands the start back.
    let sacct = r#"for word; do [[ $word == --starttime=* ]] && echo "error: <${word#*=}>" >&2; done; exit 1"#;
    let start = |words: &str| {
        let said = String::from_utf8(with_slurm(words, &[("sacct", sacct), ("sinfo", "")]).stderr)
            .unwrap();
        said.split(['<', '>']).nth(1).unwrap().to_owned()
    };
    assert_eq!(start("top"), "now-604800");
    assert_eq!(start("top --compare"), "now-1209660");
    assert_eq!(start("summary -S now-1hours"), "now-7260");
    assert_eq!(start("summary -S now-1hours --no-compare"), "now-1hours");
}

#[test]
fn sinfo_gives_the_capacity_and_its_failure_costs_only_that() {
    let summary = |sinfo| {
        let output = with_slurm("summary", &[("sacct", ""), ("sinfo", sinfo)]);
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(
        summary("echo 'n1|gpu:4'; echo 'n2|gpu:6'")
            .contains("Capacity: 10 GPUs, or 1680 GPU-hours")
    );
    assert!(
        summary("echo 'n1|(null)'").contains("Capacity: unknown, since sinfo shows you no GPU")
    );
    assert!(
        summary("echo down >&2; exit 1").contains("Capacity: unknown, since sinfo gave no answer")
    );
}
