//! AMD's own library reads the same made-up /sys, and must find what gpuacct does.

use gpuacct_lab::{Lab, until};
use gpuacct_record::Gpu;
use gpusim::amd::{mi210, mi250x, mi300};
use gpusim::card::Card;
use serde::Deserialize;

/// This uses the library behind `amd-smi`, since that command rounds.
const ASK: &str = r#"
import amdsmi as smi, json
smi.amdsmi_init()
def describe(gpu):
    try: table = smi.amdsmi_get_gpu_metrics_info(gpu)
    except smi.AmdSmiException: table = {}
    number = lambda *keys: next((table[key] for key in keys if type(table.get(key)) is int), None)
    dies = table.get("xcp_stats.gfx_busy_inst", [])
    return dict(
        minor=smi.amdsmi_get_gpu_enumeration_info(gpu)["drm_render"],
        uuid=smi.amdsmi_get_gpu_enumeration_info(gpu)["hip_uuid"],
        busy_pct=number("average_gfx_activity"),
        memory_pct=number("average_umc_activity"),
        watts=number("current_socket_power", "average_socket_power"),
        joules=table and smi.amdsmi_get_energy_count(gpu) or None,
        dies_pct=[pct for partition in dies if type(partition) is list for pct in partition if type(pct) is int],
    )
gpus = [describe(gpu) for gpu in smi.amdsmi_get_processor_handles()]
for gpu in gpus:
    gpu["joules"] = gpu["joules"] and gpu["joules"]["energy_accumulator"] * gpu["joules"]["counter_resolution"] / 1e6
bytes = sum(process["vram_usage"] for process in smi.amdsmi_get_gpu_compute_process_info())
print(json.dumps([gpus, bytes]))
"#;

#[derive(Debug, Deserialize)]
struct Theirs {
    minor: u32,
    uuid: String,
    busy_pct: Option<u64>,
    memory_pct: Option<u64>,
    watts: Option<u64>,
    joules: Option<f64>,
    dies_pct: Vec<u64>,
}

/// Gives each GPU, and the memory of all processes.
fn ask(lab: &Lab, node: &str) -> (Vec<Theirs>, u64) {
    serde_json::from_str(lab.on(node, "python3 /srv/ask.py").lines().last().unwrap()).unwrap()
}

fn joules(gpus: &[Theirs]) -> f64 {
    gpus.iter().filter_map(|gpu| gpu.joules).sum()
}

#[test]
fn amd_smi_finds_the_same_gpus_use_memory_power_and_energy_for_each_revision_of_the_table() {
    let hardware = |node| match node {
        1 => mi210(node, 4),
        2 => mi250x(node, 2),
        3 => mi300(node, Card::Mi300a, 4, 1, 4),
        4 => mi300(node, Card::Mi300x, 4, 1, 5),
        _ => mi300(node, Card::Mi300x, 2, 2, node as u8 + 1),
    };
    let lab = Lab::of(8).release("26.05").amd(hardware).file("/srv/ask.py", ASK).start();
    std::thread::scope(|scope| {
        for nodes in [["n1", "n2", "n3", "n4"], ["n5", "n6", "n7", "n8"]] {
            let lab = &lab;
            scope.spawn(move || nodes.into_iter().for_each(|node| compare(lab, node)));
        }
    });
}

fn compare(lab: &Lab, node: &str) {
    let before = joules(&ask(lab, node).0);
    let load = "for gpu in 0 1 2 3; do gpuload --gpu $gpu --util $((20 + 20 * gpu)) --mib $((300 + gpu)) --secs 900 & done";
    let job = lab.submit(&format!("-w {node} --gres=gpu:4"), &format!("{load}; pause"));
    job.await_pause();
    // The middle of the timeline is then steady.
    let first = joules(&ask(lab, node).0);
    let live =
        || lab.try_run(node, "root", &format!("gpuacct show --live --json {}", job.id)).stdout;
    until("some seconds of readings", || {
        let json: serde_json::Value = serde_json::from_slice(&live()).unwrap_or_default();
        json[0]["record"]["gpusecs"].as_u64() >= Some(24)
    });
    let (theirs, bytes) = ask(lab, node);
    let during = joules(&theirs);
    let outcome = job.resume().completed();
    let after = joules(&ask(lab, node).0);
    let (details, context) = (&outcome.record.gpuacct, format!("{theirs:?} {}", outcome.comment));

    let ours = &outcome.node(node).per_gpu;
    assert_eq!(ours.len(), theirs.len(), "{context}");
    let is_partitioned = theirs.iter().any(|gpu| gpu.busy_pct.is_none());
    let usual = |series: &[Option<u64>]| series[series.len() / 2];
    for (nth, (own @ Gpu { minor, uuid, .. }, gpu)) in ours.iter().zip(&theirs).enumerate() {
        assert!(*minor == Some(gpu.minor) && uuid.starts_with(&gpu.uuid), "{context}");
        // A board's first partition has the table, and each of its two has four dies.
        let of_die = theirs[nth / 2 * 2].dies_pct.get(nth % 2 * 4).copied();
        let busy_pct = if is_partitioned { of_die } else { gpu.busy_pct };
        // From a table of revision 1.8, the library reads only the first partition.
        if (node, nth % 2) != ("n7", 1) {
            assert_eq!(usual(&own.timeline.as_ref().unwrap().util_pct), busy_pct, "{context}");
        }
        let memory_pct = own.pipes.as_ref().and_then(|pipes| pipes.mem_busy_pct);
        let most = gpu.memory_pct.filter(|_| !is_partitioned);
        assert!(memory_pct <= most && memory_pct >= most.map(|pct| pct * 2 / 3), "{context}");
    }
    assert_eq!(outcome.record.maxmem, Some(bytes), "{context}");
    let watts: u64 = theirs.iter().filter_map(|gpu| gpu.watts).sum();
    let mean_watts = usual(&details.timeline.as_ref().unwrap().power_w).unwrap();
    assert!((mean_watts * 4).abs_diff(watts) <= 4, "{context}");
    // Two of the library's readings lie within the job, and two around it. It rounds the unit up.
    let ours = details.energy.unwrap().joules as f64;
    assert!(
        ours <= after - before && ours >= (during - first) * 0.995,
        "{before} {first} {during} {after} {context}"
    );
}
