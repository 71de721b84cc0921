//! The declared figures reach every view, and records of a later format are told apart.

use std::collections::BTreeMap;

use gpuacct_lab::story::{HEADER, Story};
use gpuacct_record::units::{GIB, MIB};

use crate::{json, printed, rows, site};

/// A version 1 record, which has no totals. Only the first node was the job's alone.
pub fn two_nodes() -> String {
    let story = Story::with(|story| story.gpus = vec![vec![Some(90)]; 2]);
    let mut record = story.record();
    record.gpuacct.totals.clear();
    for (number, node) in (1..).zip(&mut record.gpuacct.per_node) {
        let host = node.host.as_mut().unwrap();
        (host.read_bytes, host.threads) = (Some(number * 2 * GIB), Some(12));
        host.net_tx_bytes = (number == 1).then_some(5 * MIB);
    }
    HEADER.to_owned() + &story.row(&record.to_json())
}

fn csv(words: &str) -> Vec<BTreeMap<String, String>> {
    let text = printed(&format!("{words} --csv"), &two_nodes());
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn show_all_has_them_and_the_report_does_not() {
    let all = printed("show 4242 --all", &two_nodes());
    let all: Vec<_> =
        all.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "Data read 6.0 GiB sum of 2 nodes",
        "Threads 24 sum of 2 nodes",
        "Network sent 5 MiB 1 node only; the others are unknown",
    ] {
        assert!(all.contains(&line.to_owned()), "{line} is not in {all:#?}");
    }
    assert!(!all.concat().contains("Network received"));
    assert!(!printed("show 4242", &two_nodes()).contains("Data read"));
}

#[test]
fn the_csv_has_them_for_the_job_and_for_each_gpu() {
    let names = ["read_bytes", "threads", "net_tx_bytes", "net_rx_bytes", "incomplete_figures"];
    for words in ["jobs", "show 4242"] {
        let job = csv(words).remove(0);
        assert_eq!(
            names.map(|name| &job[name]),
            ["6442450944", "24", "5242880", "", "net_tx_bytes"]
        );
    }
    let gpus = csv("show 4242 --all");
    let of_gpu = |nth: usize| {
        ["host.read_bytes", "host.net_tx_bytes", "sm_pct"].map(|name| &gpus[nth][name])
    };
    assert_eq!([of_gpu(0), of_gpu(1)], [["2147483648", "5242880", "81"], ["4294967296", "", "81"]]);
}

#[test]
fn a_figure_can_be_sorted_by_and_makes_no_released_short_name_ambiguous() {
    let order = |key: &str| rows(&json(&format!("jobs -a --sort {key}"), &site()), &["job"]);
    assert_eq!((order("cpu"), order("co")), (order("cpu_pct"), order("cost")));
    assert_eq!((order("cores")[0].as_str(), order("tensor")[0].as_str()), ("2", "1"));
}

#[test]
fn a_record_of_a_later_format_says_so() {
    let story = Story::default();
    let later = story.json().replace(r#""v":1"#, r#""v":2"#);
    let shown = |comment: &str| printed("show 4242", &(HEADER.to_owned() + &story.row(comment)));
    let readable = shown(&later);
    assert!(
        readable.contains("Efficient") && readable.contains("in format 2. Upgrade"),
        "{readable}"
    );
    let reshaped = |json: &str| json.replace(r#""nodes":1"#, r#""nodes":["n1"]"#);
    assert!(shown(&reshaped(&later)).contains("a later gpuacct wrote the job's record"));
    assert!(shown(&reshaped(&story.json())).contains("damaged"));
    assert!(!shown(&story.json()).contains("later"));
}
