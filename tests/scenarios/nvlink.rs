//! NVLink racks. NVIDIA's IMEX service and its status program are stand-ins, and so is systemctl.

use gpuacct_lab::{Lab, Outcome, Setup, until};
use gpuacct_marks::scenario;
use gpuacct_record::FaultKind;

use crate::IMPATIENT;

const NODES_FILE: &str = "/etc/nvidia-imex/nodes_config.cfg";
/// `/run/imex.VERB` makes that verb do something else first.
const SYSTEMCTL: &str = "#!/bin/sh\necho \"$* $(xargs </etc/nvidia-imex/nodes_config.cfg)\" >>/run/imex.log\n\
    [ ! -e /run/imex.$1 ] || . /run/imex.$1\ncase $1 in stop) rm -f /run/imex.up ;; *) touch /run/imex.up ;; esac\n";
const STATUS: &str = "#!/bin/sh\n[ $1 = -N ] || exit 2\nstate=DEGRADED; [ ! -e /run/imex.up ] || state=UP\n\
    printf 'Nodes:\\nNode #0 - 10.0.0.1 - READY\\n\\n Nodes From\\\\To  0\\n  0  C\\nDomain State: %s\\n' $state\ntouch /run/open/asked\n";
/// Runs until the node's watcher has asked for the domain's state, and a little work is done.
const UNTIL_ASKED: &str =
    "srun sh -c 'until rm /run/open/asked 2>/dev/null </dev/null; do sleep 0.1; done; gpuload'";

/// n1 and n2 are in one clique, and n3 in another.
fn rack(config: &str) -> Setup {
    Lab::of(3)
        .hardware(|node, gpus| gpus.iter_mut().for_each(|gpu| gpu.fabric_clique = Some(node as u32 / 3)))
        .file("/usr/bin/systemctl", SYSTEMCTL)
        .file("/usr/bin/nvidia-imex-ctl", STATUS)
        .on_each_node(&format!("mkdir -p /etc/nvidia-imex; mount -t tmpfs tmpfs /etc/nvidia-imex; mkdir -m 777 /run/open; touch {NODES_FILE} /run/imex.log; mkdir -p /dev/nvidia-caps-imex-channels/channel0"))
        .config(&format!("{config}\n{IMPATIENT}"))
}

fn faults(outcome: &Outcome) -> Vec<(FaultKind, &str)> {
    let mut faults: Vec<_> = outcome
        .record
        .gpuacct
        .faults
        .iter()
        .map(|fault| (fault.kind, fault.node.as_str()))
        .collect();
    faults.sort();
    faults
}

#[scenario(slow)]
fn beside_a_sites_own_scripts_the_report_tells_of_cliques_blocks_and_a_domain_that_is_down() {
    let lab = rack("")
        .slurm_conf("TopologyPlugin=topology/block\nProlog=/etc/slurm/imex-prolog")
        .release("24.11")
        .file(
            "/etc/slurm/topology.conf",
            "BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n3\nBlockSizes=1,2\n",
        )
        .file(
            "/etc/slurm/imex-prolog",
            "#!/bin/sh\n[ $SLURMD_NODENAME = n3 ] || /usr/bin/touch /run/imex.up\n",
        )
        .start();
    let within = lab.submit("-w n1,n2 --gres=gpu:1", UNTIL_ASKED);
    assert_eq!(faults(&within.completed()), []);
    assert!(!within.report().contains("spanned"));
    let across = lab.submit("-N3 --gres=gpu:1", UNTIL_ASKED);
    assert!(across.completed().record.gpuacct.complete);
    let report = across.report();
    assert!(report.contains("The job spanned 2 NVLink cliques and 2 topology blocks."), "{report}");
    assert!(
        report.contains("NVLink between nodes: the IMEX domain was not up on n3 at "),
        "{report}"
    );
    assert_eq!(lab.on("n1", "cat /run/imex.log"), "");
    lab.assert_unharmed();
}

#[scenario(slow)]
fn the_blocks_of_topology_yaml_count_too() {
    let yaml = "- topology: racks
  cluster_default: yes
  block:
    block_sizes: [1, 2]
    blocks:
      - {block: a, nodes: 'n[1-2]'}
      - {block: b, nodes: n3}
";
    let lab = Lab::of(3).release("26.05").file("/etc/slurm/topology.yaml", yaml).start();
    assert!(lab.root("scontrol show topology").contains("BlockName=b"));
    let blocks = |nodes| lab.submit(nodes, "srun sleep 1").completed().record.gpuacct.blocks;
    assert_eq!([blocks("-w n1,n2"), blocks("-N3")], [None, Some(2)]);
}

#[scenario(slow)]
fn a_domain_that_fails_in_mid_job_and_a_missing_channel_are_reported() {
    let lab = rack("imex.wait_secs = 1").start();
    for node in ["n1", "n2"] {
        lab.on(node, "touch /run/imex.up; rm -rf /dev/nvidia-caps-imex-channels");
    }
    let job = lab.submit("-w n1,n2 --gres=gpu:1", &format!("{UNTIL_ASKED}; pause; {UNTIL_ASKED}"));
    job.await_pause();
    lab.on("n2", "rm -f /run/imex.up /run/open/asked");
    let [down, no_channel] = [FaultKind::ImexDown, FaultKind::ImexNoChannel];
    assert_eq!(
        faults(&job.resume().completed()),
        [(down, "n2"), (no_channel, "n1"), (no_channel, "n2")]
    );
}

#[scenario(slow)]
fn gpus_without_a_fabric_are_not_blamed_for_a_service_that_they_dont_need() {
    let lab = rack("").hardware(|_, _| {}).start();
    assert_eq!(faults(&lab.submit("-N2 --gres=gpu:1", UNTIL_ASKED).completed()), []);
}

#[scenario(slow)]
fn the_service_runs_for_a_job_that_has_its_nodes_to_itself_and_for_no_other() {
    let lab = rack("imex.manage = true").start();
    for options in ["-w n2 --gres=gpu:4", "-w n2 --gres=gpu:4 -c 7"] {
        lab.submit(options, "true").completed();
    }
    let job = lab.submit(
        "-w n2,n3 --gres=gpu:4 --exclusive",
        &format!("test -e /run/imex.up; {UNTIL_ASKED}; pause"),
    );
    job.await_pause();
    assert_eq!(lab.on("n3", &format!("cat {NODES_FILE}")), "127.0.1.2\n127.0.1.3");
    // The epilog stops it even for a watcher that was killed.
    crate::kill(&lab, "n3", "gpuacct-watch");
    assert_eq!(faults(&job.resume().completed()), []);
    for node in ["n2", "n3"] {
        let calls = lab.on(node, &format!("cat /run/imex.log {NODES_FILE}"));
        assert_eq!(
            calls,
            "restart --no-block nvidia-imex 127.0.1.2 127.0.1.3\nstop nvidia-imex 127.0.1.2 127.0.1.3"
        );
    }
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_service_that_fails_or_hangs_is_reported_and_harms_nothing() {
    let lab = rack("imex.manage = true").start();
    lab.on("n1", "echo 'echo Unit not found >&2; exit 5' >/run/imex.restart");
    lab.on("n2", "echo 'exec sleep 900' >/run/imex.restart");
    lab.on("n3", "echo 'exec sleep 900' >/run/imex.stop");
    let job = lab.submit("-N3 --gres=gpu:4 --exclusive", UNTIL_ASKED);
    let outcome = job.completed();
    let [down, failed] = [FaultKind::ImexDown, FaultKind::ImexFailed];
    assert_eq!(
        faults(&outcome),
        [(down, "n1"), (down, "n2"), (failed, "n1"), (failed, "n2"), (failed, "n3")]
    );
    assert_eq!(outcome.record.gpusecs, Some(3));
    lab.await_log("can't start IMEX: systemctl failed: Unit not found");
    lab.assert_unharmed();
    until("nothing of it to be left", || {
        lab.on("n3", &format!("cat {NODES_FILE}; pgrep -fx 'sleep 900' || true")).is_empty()
    });
}
