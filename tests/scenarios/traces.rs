//! Traces of the simulated driver, replayed on the head node, which has no driver.

use gpuacct_lab::Lab;
use gpuacct_marks::scenario;
use gpusim::spec::Accounting;
use serde_json::Value;

use crate::run::workstation;
use crate::{gpuacct, refusal};

/// Leaves out what a trace doesn't hold.
fn without_names(json: &Value) -> Value {
    let text = json.to_string().replace("\"n1\"", "\"host\"");
    let mut json: Value = serde_json::from_str(&text).unwrap();
    json["gpuacct"]["per_node"][0].as_object_mut().unwrap().remove("programs");
    json["job"] = ["start", "end", "state"].map(|key| json["job"][key].clone()).into();
    json
}

/// Traces the script, checks that its replay gives the same, and returns the replay's report.
fn traced(lab: &Lab, script: &str) -> String {
    let run = format!("gpuacct run --json live.json --trace trace.gz -- sh -c '{script}' 2>&1");
    let live_report = lab.run("n1", "alice", &run);
    let live = serde_json::from_str(&lab.alice("cat live.json")).unwrap();
    assert_eq!(without_names(&gpuacct(lab, "alice", "replay trace.gz")), without_names(&live));
    let report = lab.alice("gpuacct replay trace.gz");
    assert_eq!(report.lines().nth(1), live_report.replace("n1", "host").lines().nth(1));
    report
}

#[test]
fn a_replay_gives_the_figures_of_the_run_and_the_trace_has_no_users_text() {
    let lab = workstation(2)
        .hardware(|_, gpus| (gpus[1].accounting, gpus[1].persistence) = (Accounting::On, true))
        .config("advice.hung_secs = 6")
        .start();
    lab.alice("cp /usr/local/bin/gpuload secret-model");
    lab.on("n1", "gpusim fail nvmlDeviceGetClockInfo 999");
    let script = "for gpu in 0 1; do (./secret-model --gpu $gpu --profile training --secs 3
        ./secret-model --gpu $gpu --profile waiting --secs 12) & done; wait";
    let report = traced(&lab, script);
    assert!(report.contains("\nHung: "), "{report}");
    lab.set_config("");
    assert_eq!(lab.alice("gpuacct replay trace.gz").lines().nth(1), report.lines().nth(1));

    assert!(lab.alice("cat live.json").contains("secret-model"));
    let text = lab.alice("zcat trace.gz");
    for word in ["secret", "alice", "n1", "sh -c"] {
        assert!(!text.contains(word), "the trace has `{word}`");
    }
    let lines = || text.split('"');
    assert!(lines().any(|raw| raw.contains("ClockInfo") && raw.contains("Unknown")), "{text}");
}

#[scenario(slow)]
fn faults_and_strangers_are_replayed_too() {
    let lab = workstation(2).start();
    lab.run("n1", "bob", "setsid -f gpuload --secs 900 --util 20 >&- 2>&-");
    let script = "gpuload --secs 3 --util 50; gpusim xid 1 79; gpusim lose 1; sleep 3";
    let report = traced(&lab, script);
    assert!(report.contains("Xid 79") && report.contains("Other programs"), "{report}");
}

#[scenario(slow)]
fn a_trace_stops_at_its_size_and_says_so_and_the_report_is_still_whole() {
    let lab = workstation(1).start();
    let run = "gpuacct run --json live.json --trace trace.gz --trace-kib 20 gpuload --secs 8 2>&1";
    assert!(lab.run("n1", "alice", run).contains("the trace stopped at its limit of 20 KiB"));
    assert!(matches!(lab.alice("jq .gpusecs live.json").parse(), Ok(7..=9)));
    assert!(matches!(lab.alice("zcat trace.gz | wc -c").parse(), Ok(10_000..=21_000)));
    let replayed = lab.alice("gpuacct replay trace.gz 2>&1");
    assert!(replayed.contains("of the command's start alone"), "{replayed}");
    assert!(gpuacct(&lab, "alice", "replay trace.gz")["gpusecs"].as_u64() < Some(7));
}

#[scenario(slow)]
fn a_self_test_is_replayed_and_a_missing_drivers_error_is_kept() {
    let lab = workstation(1).start();
    let live = lab.run("n1", "alice", "gpuacct selftest --seconds 3 --json --trace trace.gz");
    assert_eq!(lab.alice("gpuacct replay trace.gz --json"), live);

    refusal(&lab, "head", "alice", "gpuacct selftest --trace failed.gz");
    assert!(lab.alice("zcat failed.gz").contains("DriverNotLoaded"));
    assert!(refusal(&lab, "head", "alice", "gpuacct replay failed.gz").contains("failed.gz"));
}
