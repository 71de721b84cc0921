//! What the four figures hide: each GPU, the job's shape, faults, and the host's side.

use gpuacct_lab::{Install, Lab};
use gpuacct_record::{Blame, FabricState, FaultKind};

use crate::assert_near;

#[test]
fn each_gpu_has_its_model_energy_throttling_pipes_and_fabric() {
    let lab = Lab::of(1)
        .hardware(|_, gpus| {
            gpus[0].fabric_clique = Some(7);
            gpus[1].gpm = false;
        })
        .start();
    let counts = "gpusim count 0 74 1500000000; gpusim count 0 75 250000000; gpusim count 1 138 $((36 << 10))";
    let script = format!("gpuload --gpu 1 --secs 4 & gpuload --secs 4 --mib 2048; wait; {counts}");
    let outcome = lab.submit("--gres=gpu:2", &script).completed();
    let [hopper, ampere] = &outcome.node("n1").per_gpu[..] else { panic!("{}", outcome.comment) };
    assert_eq!(hopper.model.as_deref(), Some("Simulated H100 80GB HBM3"));
    assert_eq!((hopper.peak_bytes, hopper.total_bytes), (Some(2048 << 20), Some(81_559 << 20)));
    assert_near(hopper.busy_ms, 4000, 100, &outcome);
    assert!(hopper.held_ms >= Some(4000));
    // The simulated GPU draws 50 W, and 250 W more while it is busy.
    let secs = outcome.record.gpuacct.allocsecs.unwrap() / 2;
    assert_near(hopper.joules, 1000 + 50 * secs, 100, &outcome);
    let throttle = hopper.throttle_ms.as_ref().unwrap();
    assert_eq!(
        (throttle.power, throttle.thermal, throttle.sync_boost),
        (Some(1500), Some(250), Some(0))
    );

    let pipes = hopper.pipes.as_ref().unwrap();
    let sm_pct = pipes.sm_pct.unwrap();
    assert_near(pipes.sm_pct, 90 * 4 / secs, 20, &outcome);
    let others = [
        pipes.occupancy_pct,
        pipes.tensor_pct,
        pipes.fp64_pct,
        pipes.fp32_pct,
        pipes.fp16_pct,
        pipes.dram_pct,
    ];
    for (figure, at_full_load) in others.into_iter().zip([50, 40, 10, 30, 20, 60]) {
        assert_near(figure, at_full_load * sm_pct / 90, 1, &outcome);
    }
    assert_near(pipes.pcie_mib, 1200, 60, &outcome);
    assert_near(pipes.nvlink_mib, 12_000, 600, &outcome);
    let fabric = hopper.fabric.as_ref().unwrap();
    assert_eq!((fabric.state, fabric.clique), (FabricState::Completed, Some(7)));

    let pipes = ampere.pipes.as_ref().unwrap();
    assert_eq!(
        (pipes.sm_pct, pipes.pcie_mib, pipes.nvlink_mib, &ampere.fabric),
        (None, None, Some(36), &None)
    );
    assert!(pipes.mem_busy_pct > Some(20));
}

#[test]
fn the_shape_shows_a_slow_start_a_gap_an_idle_tail_and_the_straggler() {
    let lab = Lab::of(2).start();
    let load = "gpuload --util $((SLURM_NODEID ? 20 : 100)) --secs 3 --mib 1000";
    let script = format!("srun sh -c '{load} --idle-before 3; sleep 5; {load} --idle-after 7'");
    let outcome = lab.submit("-N2 --gres=gpu:1", &script).completed();
    let details = &outcome.record.gpuacct;
    let shape = details.shape.as_ref().unwrap();
    assert_near(Some(shape.first_use_secs), 4, 1, &outcome);
    assert_near(Some(shape.longest_gap_secs), 5, 1, &outcome);
    assert_near(Some(shape.idle_tail_secs), 8, 2, &outcome);
    let straggler = shape.straggler.as_ref().unwrap();
    assert_eq!((straggler.node.as_str(), straggler.gpu), ("n2", 0));

    let timeline = details.timeline.as_ref().unwrap();
    let known = |values: &[Option<u64>]| values.iter().flatten().copied().collect::<Vec<_>>();
    let mut busy: Vec<_> = known(&timeline.util_pct).iter().map(|&pct| pct > 30).collect();
    busy.dedup();
    assert_eq!(busy, [false, true, false, true, false], "{}", outcome.comment);
    assert_eq!(known(&timeline.mem_mib).into_iter().max(), Some(1000));
    assert_eq!(known(&timeline.power_w).into_iter().max(), Some(232));
}

#[test]
fn faults_have_their_node_gpu_time_and_blame() {
    let lab = Lab::of(2).start();
    lab.on("n2", "gpusim count 1 4 5; gpusim xid 1 48");
    let job = lab.submit("-N2 --gres=gpu:2", "pause");
    job.await_pause();
    let counts = [(3, 40), (4, 1), (143, 2), (94, 9), (45, 3), (52, 4)];
    let counts =
        counts.map(|(field, amount)| format!("gpusim count 1 {field} {amount}")).join("; ");
    lab.on(
        "n2",
        &format!("gpusim xid 1 94; gpusim xid 0 31; gpusim xid 0 31; gpusim xid 3 79; {counts}"),
    );
    let details = job.resume().completed().record.gpuacct;
    let faults: Vec<_> = details
        .faults
        .iter()
        .map(|fault| (fault.blame, fault.kind, fault.gpu, fault.xid, fault.count))
        .collect();
    assert_eq!(
        faults,
        [
            (Blame::Hardware, FaultKind::Xid, Some(1), Some(94), 1),
            (Blame::Hardware, FaultKind::EccUncorrected, Some(1), None, 1),
            (Blame::Application, FaultKind::Xid, Some(0), Some(31), 2),
            (Blame::Hardware, FaultKind::RemappedRows, Some(1), None, 2),
            (Blame::Hardware, FaultKind::NvlinkErrors, Some(1), None, 7),
            (Blame::Hardware, FaultKind::EccCorrected, Some(1), None, 40),
            (Blame::Hardware, FaultKind::PcieReplays, Some(1), None, 9),
        ]
    );
    let during = details.start.unwrap()..=details.end.unwrap() + 2;
    assert!(details.faults.iter().all(|fault| fault.node == "n2" && during.contains(&fault.time)));
    assert!(job.report().contains("Xid 94 on n2 GPU 1 at "));
}

const HOST_LOAD: &str = "perl -e '$x = q(x); $x x= 60 << 20; 1 while (times)[0] + (times)[1] < 2.5'
    head -c 50M /dev/zero | cat >/dev/null
    for i in 1 2 3 4 5 6; do gpuload --secs 2 --util 10 --mib 10 & done; wait";

#[test]
fn the_hosts_side_with_cgroups() {
    let lab = Lab::of(1).start();
    let outcome = lab.submit("--gres=gpu:1 -c2 --mem=500", HOST_LOAD).completed();
    let host = outcome.node("n1").host.as_ref().unwrap();
    assert_near(host.cpu_ms, 3000, 1000, &outcome);
    assert_near(host.peak_bytes, 100 << 20, 40 << 20, &outcome);
    assert_eq!((host.cores, host.limit_bytes, host.sampled), (Some(2), Some(500 << 20), false));
    assert_eq!(host.threads, Some(7));
    assert_near(host.read_bytes, 100 << 20, 2 << 20, &outcome);
    assert_near(host.written_bytes, 100 << 20, 2 << 20, &outcome);
    assert_eq!(outcome.node("n1").programs, ["gpuload".to_owned()].into());
    assert!(!outcome.comment.contains("--secs"));
    let shown = lab.alice("gpuacct show 1 --all | tr -s ' '");
    assert!(shown.contains("\nThreads 7 1 node\n") && shown.contains("\nData read 10"), "{shown}");
}

#[test]
fn without_the_plugin_the_hosts_side_is_sampled_with_cgroups() {
    let lab = Lab::of(1).install(Install::Scripts).start();
    let outcome = lab.submit("--gres=gpu:1 --mem=500", HOST_LOAD).completed();
    let host = outcome.node("n1").host.as_ref().unwrap();
    assert_near(host.cpu_ms, 3000, 1000, &outcome);
    assert!(host.sampled);
}

#[test]
fn without_cgroups_the_hosts_side_is_absent() {
    let lab = Lab::of(1).without_cgroups().start();
    let outcome = lab.submit("--gres=gpu:1", "gpuload").completed();
    outcome.assert_exact([1, 1, 100, 100]);
    assert_eq!((&outcome.node("n1").host, outcome.record.gpuacct.cpusecs), (&None, None));
}

#[test]
fn an_out_of_memory_kill_is_a_fault_with_cgroups() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--mem=50", "srun perl -e '$x = q(x); $x x= 200 << 20'");
    let faults = job.outcome().record.gpuacct.faults;
    let faults: Vec<_> =
        faults.iter().map(|fault| (fault.kind, fault.blame, fault.count)).collect();
    assert_eq!(faults, [(FaultKind::OomKill, Blame::Application, 1)]);
    assert!(job.report().contains("1 out-of-memory kill on n1"));
}

#[test]
fn network_traffic_counts_only_for_a_job_that_had_the_node_to_itself_with_cgroups() {
    let cable = "ip link add eth0 type veth peer eth1; ip link set eth0 up; ip link set eth1 up
        ip addr add 192.0.2.1/24 dev eth0; ip neigh add 192.0.2.2 lladdr 02:00:00:00:00:02 dev eth0";
    let lab = Lab::of(1).on_head(cable).start();
    let send = "for i in {1..1000}; do printf %01000d 0 >/dev/udp/192.0.2.2/9; done";
    let alone = lab.submit("", &format!("{send}; pause"));
    alone.await_pause();
    let so_far = lab.on("n1", "gpuacct show --live --json | jq .[0].net_tx_bytes");
    assert!(so_far.parse::<u64>().unwrap() >= 1_042_000, "{so_far}");
    let alone = alone.resume().completed();
    let host = alone.node("n1").host.as_ref().unwrap();
    assert_near(host.net_tx_bytes, 1_042_000, 20_000, &alone);
    assert_near(host.net_rx_bytes, 1_042_000, 20_000, &alone);

    let accompanied = lab.submit("", &format!("pause; {send}"));
    accompanied.await_pause();
    lab.submit("", "true").completed();
    let outcome = accompanied.resume().completed();
    assert_eq!(outcome.node("n1").host.as_ref().unwrap().net_tx_bytes, None);
}
