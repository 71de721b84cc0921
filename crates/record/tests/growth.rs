//! The formats can grow: new figures and series merge, and what other versions lack is marked.

use gpuacct_lab::made_up::{names, node};
use gpuacct_record::{Details, EnergySource, MAX_RECORD_BYTES, Record, Tally, Timeline};
use serde_json::{Value, json};

const TIB: u64 = 1 << 40;

fn tally(position: u32) -> Tally {
    Tally::of_node(position, node(position, 2, 7))
}

/// The tally as another version would have sent it.
fn changed(tally: Tally, change: impl FnOnce(&mut Value)) -> Tally {
    let mut json = serde_json::to_value(tally).unwrap();
    change(&mut json);
    serde_json::from_value(json).unwrap()
}

fn without_totals(tally: Tally) -> Tally {
    changed(tally, |json| _ = json.as_object_mut().unwrap().remove("totals"))
}

/// The value, how many nodes or GPUs are in it, and whether those are all.
fn total(details: &Details, name: &str) -> Option<(u64, u64, bool)> {
    let total = details.known_totals().into_iter().find(|total| total.figure.name == name)?;
    Some((total.value, total.from, total.is_whole))
}

#[test]
fn each_figure_merges_by_its_own_rule_over_more_nodes_than_the_record_keeps() {
    let with = |position: u32| {
        let mut usage = node(position, 2, 7);
        let gpu = &mut usage.node.per_gpu[0];
        gpu.pipes.as_mut().unwrap().tensor_pct = Some(position.into());
        gpu.errors.as_mut().unwrap().nvlink = Some(position.into());
        Tally::of_node(position, usage)
    };
    let details = Tally::merge_all((0..100).map(with)).record(&names(100)).gpuacct;
    assert!(details.truncated && details.totals_from.is_empty());
    assert_eq!(total(&details, "read_bytes"), Some((100 * TIB, 100, true)));
    assert_eq!(total(&details, "tensor_pct"), Some((40, 200, true)), "the mean of 49.5 and 30");
    assert_eq!(total(&details, "nvlink_errors"), Some((99, 200, true)));
    assert_eq!(total(&details, "mem_busy_pct"), None);
}

#[test]
fn a_figure_that_a_node_lacks_or_a_node_that_is_missing_marks_the_total() {
    let mut shared = node(1, 2, 7);
    shared.node.host.as_mut().unwrap().net_rx_bytes = None;
    let both = Tally::merge_all([tally(0), Tally::of_node(1, shared)]);
    let mut record = both.record(&names(2));
    assert_eq!(total(&record.gpuacct, "net_rx_bytes"), Some((TIB, 1, false)));
    assert_eq!(total(&record.gpuacct, "net_tx_bytes"), Some((2 * TIB, 2, true)));
    record.expect_nodes(3);
    assert!(record.gpuacct.known_totals().iter().all(|total| !total.is_whole));
}

#[test]
fn a_version_1_part_counts_as_far_as_it_has_kept_its_nodes() {
    let few = Tally::merge_all([tally(0), without_totals(tally(1))]).record(&names(2)).gpuacct;
    assert_eq!(total(&few, "threads"), Some((1800, 2, true)));
    let earlier = without_totals(Tally::merge_all((1..100).map(tally)));
    let many = Tally::merge_all([tally(0), earlier]).record(&names(100)).gpuacct;
    assert_eq!(total(&many, "threads"), Some((65 * 900, 65, false)));
    assert_eq!(many.totals_from["threads"], 65);
}

#[test]
fn a_later_versions_figures_pass_through_with_the_count_of_their_nodes() {
    let later = |position| {
        changed(tally(position), |json| {
            json["totals"]["water_ml"] = json!({"merge": "sum", "value": 5, "from": 1});
            json["totals"]["noise"] = json!({"merge": "median", "value": 5, "from": 1});
        })
    };
    let details = Tally::merge_all([tally(0), later(1), later(2)]).record(&names(3)).gpuacct;
    assert_eq!((details.totals["water_ml"], details.totals_from["water_ml"]), (10, 2));
    assert!(!details.totals.contains_key("noise"), "its rule is unknown");
}

#[test]
fn a_new_series_merges_and_leaves_version_1s_slots_as_they_were() {
    let [mut short, mut long] = [Timeline::default(), Timeline::default()];
    short.add_named(0, 4000, &[("util_pct", Some(10)), ("cpu_pct", Some(70))]);
    long.add_named(0, 48_000, &[("util_pct", Some(30))]);
    let sent = serde_json::to_value(&short).unwrap();
    assert_eq!(sent["slots"]["0"], json!([[10_000, 1000], [0, 0], [0, 0]]));
    long.merge(&serde_json::from_value(sent).unwrap());
    let series = long.series().unwrap();
    assert_eq!((series.step_secs, series.mem_mib.len()), (2, 0));
    assert_eq!(series.util_pct[..3], [Some(20), Some(20), Some(30)]);
    assert_eq!(series.more["cpu_pct"][..3], [Some(70), Some(70), None]);
}

#[test]
fn further_series_push_no_gpus_row_out_of_the_record() {
    let rows = |with_series: bool| {
        let mut usage = node(0, 16, 7);
        let mut timeline = Timeline::default();
        let series =
            ["a", "b", "c", "d", "e", "f"].map(|name| (name, with_series.then_some(100_000)));
        timeline.add_named(0, 24_000, &series);
        usage.node.per_gpu.iter_mut().for_each(|gpu| gpu.timeline = timeline.series());
        let record = Tally::of_node(0, usage).record(&names(1));
        assert!(record.to_json().len() <= MAX_RECORD_BYTES);
        (record.gpuacct.each_gpu().count(), record.gpuacct.truncated)
    };
    assert_eq!([rows(false), rows(true)], [(16, false), (16, true)]);
}

#[test]
fn an_energy_source_of_a_later_version_costs_no_figure() {
    let json =
        tally(0).record(&names(1)).to_json().replace(r#""source":"gpus""#, r#""source":"ipmi""#);
    let energy = serde_json::from_str::<Record>(&json).unwrap().gpuacct.energy.unwrap();
    assert_eq!((energy.joules, energy.source), (3_000_000, EnergySource::Other));
}
