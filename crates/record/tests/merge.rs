use gpuacct_lab::made_up::{names, node};
use gpuacct_record::{Gpu, MAX_RECORD_BYTES, Node, NodeUsage, Reason, Record, Status, Tally};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn record_of(nodes: Vec<Vec<Gpu>>) -> Record {
    let count = nodes.len() as u32;
    let tally = |(position, per_gpu): (u32, Vec<Gpu>)| {
        let node = Node {
            name: format!("n{position}"),
            gpus: Some(per_gpu.len() as u64),
            per_gpu,
            ..Node::default()
        };
        Tally::of_node(
            position,
            NodeUsage { node, span_ms: Some((0, 10_000)), ..NodeUsage::default() },
        )
    };
    Tally::merge_all((0..).zip(nodes).map(tally)).record(&names(count))
}

fn gpu(used: Option<bool>, busy_ms: Option<u64>, peak_bytes: Option<u64>) -> Gpu {
    Gpu { used, busy_ms, peak_bytes, ..Gpu::default() }
}

fn figures(record: &Record) -> (Status, [Option<u64>; 4]) {
    (record.gpuacct.status, [record.gpusecs, record.maxgpusecs, record.maxmem, record.summem])
}

#[test]
fn seconds_are_rounded_once_at_the_end() {
    let used = || gpu(Some(true), Some(400), Some(10));
    let record = record_of(vec![vec![used(), used()], vec![used()], vec![used()]]);
    assert_eq!(figures(&record), (Status::Used, [2, 1, 20, 40].map(Some)));
    assert_eq!(record.gpuacct.allocsecs, Some(40));
}

#[test]
fn an_idle_gpu_does_not_turn_an_unknown_figure_into_0() {
    let idle = || gpu(Some(false), Some(0), Some(0));
    let record = record_of(vec![vec![gpu(Some(true), None, Some(0)), idle()], vec![idle()]]);
    assert_eq!(figures(&record), (Status::Used, [None; 4]));
    assert_eq!(record.gpuacct.measuredsecs, Some(20));
    assert_eq!(figures(&record_of(vec![vec![idle()], vec![]])), (Status::Unused, [Some(0); 4]));
    assert_eq!(
        figures(&record_of(vec![vec![gpu(None, None, None)], vec![]])),
        (Status::Unknown, [None; 4])
    );
    let never_held = Gpu { held_ms: Some(0), ..idle() };
    let half_watched = record_of(vec![vec![never_held], vec![gpu(None, None, None)]]);
    assert_eq!((half_watched.gpuacct.heldsecs, half_watched.gpuacct.used_gpus), (None, None));
    assert_eq!(figures(&half_watched), (Status::Unknown, [None; 4]));
    assert_eq!(figures(&record_of(vec![vec![], vec![]])), (Status::NoGpu, [None; 4]));
}

#[test]
fn a_part_that_is_sent_twice_counts_once() {
    let [a, b] = [0, 1].map(|position| Tally::of_node(position, node(position, 1, 5)));
    let both = Tally::merge_all([a.clone(), b.clone()]);
    assert_eq!(Tally::merge_all([a.clone(), both.clone(), b, a]), both);
}

#[test]
fn missing_nodes_are_named() {
    let record = Tally::of_node(1, node(1, 1, 5)).record(&names(3));
    let details = record.gpuacct;
    assert_eq!((details.complete, details.reasons[&Reason::NodeMissing]), (false, 2));
    assert_eq!(details.missing, ["nid00000", "nid00002"]);
    assert!(details.energy.unwrap().partial);
}

#[test]
fn a_plain_one_gpu_job_stays_under_3_kib_and_one_with_every_source_under_5() {
    let mut usage = node(0, 1, 99_990);
    let (start_ms, _) = usage.span_ms.unwrap();
    // This fills all 24 steps.
    let point =
        gpuacct_record::Point { util_pct: Some(100), mem_mib: Some(140_000), power_w: Some(1000) };
    usage.timeline.add(start_ms, start_ms + 11_700_000, point);
    let more = ["working_pct", "sm_pct", "tensor_pct", "cpu_pct"].map(|name| (name, Some(100)));
    usage.timeline.add_named(start_ms, start_ms + 11_700_000, &more);
    let mut plain = usage.clone();
    let host = plain.node.host.as_mut().unwrap();
    [
        host.fs_read_bytes,
        host.fs_written_bytes,
        host.fs_reads,
        host.fs_writes,
        host.fs_metadata_ops,
        host.fs_wait_ms,
    ] = [None; 6];
    [host.rdma_rx_bytes, host.rdma_tx_bytes, host.node_joules] = [None; 3];
    [host.ipc_hundredths, host.cache_misses, host.context_switches, host.memory_traffic_bytes] =
        [None; 4];
    let record = Tally::of_node(0, plain).record(&names(1));
    assert!(record.gpuacct.timeline.as_ref().unwrap().util_pct.len() >= 23);
    assert!(record.to_json().len() <= 3072, "{} bytes", record.to_json().len());

    let rates =
        ["files_mib_s", "net_mib_s", "io_stall_pct", "node_w"].map(|name| (name, Some(1000)));
    usage.timeline.add_named(start_ms, start_ms + 11_700_000, &rates);
    let mut story = gpuacct_lab::story::Story::default();
    story.use_scratch(1 << 30, 1 << 40, 9000);
    story.host_detail.software.modules =
        (0..12).map(|nth| format!("a-module-{nth}/2024.1")).collect();
    let mut tally = Tally::of_node(0, usage);
    tally.add_host_detail(story.host_detail);
    let bytes = tally.record(&names(1)).to_json().len();
    assert!(bytes <= 5 * 1024, "{bytes} bytes");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn merging_is_indifferent_to_order_and_grouping(
        nodes in prop::collection::vec((0..9_u32, any::<u64>()), 1..150),
        picks in prop::collection::vec(any::<prop::sample::Index>(), 300),
    ) {
        let tally = |(position, &(gpus, seed)): (u32, _)| Tally::of_node(position, node(position, gpus, seed));
        let mut parts: Vec<Tally> = (0..).zip(&nodes).map(tally).collect();
        let in_order = Tally::merge_all(parts.clone());
        for pair in picks.chunks(2).take(parts.len() - 1) {
            let two = [0, 1].map(|nth| parts.swap_remove(pair[nth].index(parts.len())));
            parts.push(serde_json::from_str(&serde_json::to_string(&Tally::merge_all(two)).unwrap()).unwrap());
        }
        prop_assert_eq!(&parts[0], &in_order);

        let record = in_order.record(&names(nodes.len() as u32));
        let json = record.to_json();
        prop_assert!(json.len() <= MAX_RECORD_BYTES && !json.contains(['|', '\n']));
        prop_assert_eq!(&serde_json::from_str::<Record>(&json).unwrap(), &record);
        let kept: usize = record.gpuacct.per_node.iter().map(|node| 1 + node.per_gpu.len()).sum();
        let all: usize = nodes.iter().map(|(gpus, _)| 1 + *gpus as usize).sum();
        prop_assert_eq!(record.gpuacct.truncated, kept < all);
    }
}

#[test]
fn corrected_errors_never_push_out_an_out_of_memory_kill() {
    use gpuacct_record::{Blame, Fault, FaultKind, NodeUsage};
    let fault = |blame, kind, time| Fault::of_node(blame, kind, time, "n1".into());
    let mut faults: Vec<_> =
        (0..16).map(|time| fault(Blame::Hardware, FaultKind::EccCorrected, time)).collect();
    faults.push(fault(Blame::Application, FaultKind::OomKill, 99));
    let record =
        Tally::of_node(0, NodeUsage { faults, ..NodeUsage::default() }).record(&["n1".into()]);
    assert_eq!(record.gpuacct.faults[0].kind, FaultKind::OomKill);
}

#[test]
fn no_gpu_is_not_stated_while_a_node_is_missing() {
    let mut story = gpuacct_lab::story::Story::with(|story| story.gpus = vec![vec![]; 2]);
    assert_eq!(story.record().gpuacct.status, gpuacct_record::Status::NoGpu);
    story.missing_nodes = 1;
    let details = story.record().gpuacct;
    assert_eq!((details.status, details.gpus), (gpuacct_record::Status::Unknown, None));
}
