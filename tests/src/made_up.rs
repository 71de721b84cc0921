//! Made-up nodes with every field filled, as large as real ones get.

use gpuacct_record::*;

pub fn names(count: u32) -> Vec<String> {
    (0..count).map(|position| format!("nid{position:05}")).collect()
}

/// `seed` decides how busy it was, and what went wrong.
pub fn node(position: u32, gpus: u32, seed: u64) -> NodeUsage {
    let name = format!("nid{position:05}");
    let start_ms = 1_800_000_000_000 + (seed % 5000) as i64;
    let wall_ms = 3_600_000 + seed % 7 * 600_000;
    let gpu = |index: u32| Gpu {
        index,
        uuid: format!("GPU-{position:08x}-0000-4000-8000-{index:012x}"),
        model: Some("NVIDIA GH200 144G HBM3e".into()),
        used: Some(true),
        method: Some(Method::Accounting),
        busy_ms: Some(seed.wrapping_mul(u64::from(index) + 7) % wall_ms),
        held_ms: Some(wall_ms - 1000),
        peak_bytes: Some((1 + seed % 90_000) << 20),
        total_bytes: Some(144 << 30),
        joules: Some(1_500_000),
        throttle_ms: Some(Throttle {
            power: Some(120_000),
            thermal: Some(0),
            sync_boost: Some(0),
            board_limit: Some(0),
            hardware_thermal: Some(0),
            power_brake: Some(0),
        }),
        work_ms: Some(Work {
            idle: Some(1000),
            held: Some(600_000),
            waiting: Some(0),
            working: Some(3_000_000),
            unknown: None,
        }),
        pipes: Some(Pipes {
            sm_pct: Some(80),
            occupancy_pct: Some(40),
            tensor_pct: Some(30),
            fp64_pct: Some(10),
            fp32_pct: Some(20),
            fp16_pct: Some(10),
            dram_pct: Some(50),
            mem_busy_pct: None,
            pcie_mib: Some(9_000_000),
            nvlink_mib: Some(90_000_000),
            clock_pct: Some(97),
            flops_pct: Some(29),
        }),
        errors: Some(Errors {
            ecc_corrected: Some(0),
            ecc_uncorrected: Some(0),
            remapped_rows: Some(0),
            pcie_replays: Some(0),
            nvlink: Some(0),
        }),
        fabric: Some(Fabric {
            state: FabricState::Completed,
            cluster: Some("ab".repeat(16)),
            clique: Some(32_766),
        }),
        ..Gpu::default()
    };
    let large = Some(1 << 40);
    let host = Host {
        cpu_ms: Some(wall_ms * 70),
        cores: Some(72),
        peak_bytes: large,
        limit_bytes: large,
        threads: Some(900),
        read_bytes: large,
        written_bytes: large,
        net_rx_bytes: large,
        net_tx_bytes: large,
        shared_nodes: Some(0),
        fs_read_bytes: large,
        fs_written_bytes: large,
        fs_reads: large,
        fs_writes: large,
        fs_metadata_ops: large,
        disk_read_bytes: large,
        disk_written_bytes: large,
        disk_reads: large,
        disk_writes: large,
        rdma_rx_bytes: large,
        rdma_tx_bytes: large,
        ethernet_rx_bytes: large,
        ethernet_tx_bytes: large,
        cache_misses: large,
        context_switches: large,
        memory_traffic_bytes: large,
        fs_wait_ms: Some(wall_ms / 50),
        cpu_stall_ms: Some(wall_ms / 50),
        memory_stall_ms: Some(wall_ms / 50),
        io_stall_ms: Some(wall_ms / 50),
        cpu_throttled_ms: Some(wall_ms / 50),
        running_threads: Some(70),
        far_tasks: Some(0),
        ipc_hundredths: Some(150),
        node_joules: Some(wall_ms * 3),
        sampled: true,
    };
    let end_ms = start_ms + wall_ms as i64;
    let mut timeline = Timeline::default();
    timeline.add(
        start_ms,
        end_ms,
        Point { util_pct: Some(seed % 101), mem_mib: Some(120_000), power_w: Some(650) },
    );
    let fault =
        Fault { gpu: Some(0), ..Fault::of_xid(seed % 100, None, start_ms / 1000, name.clone()) };
    timeline.add_named(
        start_ms,
        end_ms,
        &["working_pct", "sm_pct", "tensor_pct", "cpu_pct"].map(|name| (name, Some(seed % 101))),
    );
    let first = Stopped {
        went_on_to_wait: true,
        at_ms: start_ms + 600_000,
        node: name.clone(),
        gpu: 0,
        tied: false,
    };
    let stall = Stretch {
        blips: false,
        from_ms: first.at_ms,
        to_ms: first.at_ms + 90_000,
        waiting: false,
        traffic: true,
        first: Some(first),
        ..Stretch::default()
    };
    let step = Step {
        start: Some(start_ms / 1000),
        ms: wall_ms / 2,
        gpu_ms: wall_ms / 2 * u64::from(gpus),
        busy_ms: Some(wall_ms / 4),
        waiting_ms: None,
        peak_bytes: Some(1 << 30),
    };
    let steps = ["batch", "0"].map(|id| (id.to_owned(), step.clone())).into();
    NodeUsage {
        course: Course { stalls: Some(vec![stall]), steps, steps_seen: 2, ..Course::default() },
        node: Node {
            name,
            gpus: Some(gpus.into()),
            held_ms: Some(wall_ms - 1000),
            programs: ["python3.12".to_owned()].into(),
            reasons: (seed % 11 == 1).then_some(Reason::BufferCleared).into_iter().collect(),
            host: Some(host),
            per_gpu: (0..gpus).map(gpu).collect(),
            ..Node::default()
        },
        span_ms: Some((start_ms, end_ms)),
        has_gpus: Some(true),
        vendor: None,
        sensors: Default::default(),
        activity: Some(Activity {
            first_ms: start_ms + 1000,
            last_ms: end_ms,
            longest_gap_ms: seed % 60_000,
        }),
        timeline,
        faults: (seed % 5 == 1).then_some(fault).into_iter().collect(),
        margin_ms: wall_ms / 100,
    }
}
