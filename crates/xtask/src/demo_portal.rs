//! `cargo xtask demo --serve`

use std::net::TcpListener;

use anyhow::Result;
use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::portal::OWN_USER;
use gpuacct_lab::{Lab, month};
use gpusim::amd::mi250x;

use crate::build::Build;
use crate::demo_proxy::{self, VISITORS};
use crate::prepare;
use crate::shell::announce;

/// These have NVIDIA's GPUs, and one more has AMD's.
const NODES: usize = 6;
const CONFIG: &str = "
    [advice]\nmin_secs = 30\nhung_secs = 30
    [cost]\ncurrency = 'EUR'\nhardware_per_gpu_hour = 1.2\nelectricity_per_kwh = 0.25\nco2_grams_per_kwh = 300
    [relay]\nhosts = ['n1']\nreport_secs = 5
    [idle]\nwarn_secs = 120\ncancel_secs = 3600
    [portal]\nrefresh_secs = 5\nproxy_secret_file = '/etc/portal-secret'";
const TRAINS: &str = r#"for n in $(seq 999); do
  srun sh -c 'gpuload --gpu $SLURM_LOCALID --profile training --secs 60 --util $((96 - 4 * SLURM_PROCID)) --mib 61440'
  echo "[$(date "+%F %T")] iteration ${n}00/ 99900 | elapsed time per iteration (ms): 680.0 |"
  sleep 8
done"#;
/// Each job's user, its sbatch options and its script. The last has to wait.
const JOBS: [(&str, &str, &str); 8] = [
    ("alice", "-J train -A physics -w n1,n2 --gres=gpu:4 --ntasks-per-node=4", TRAINS),
    (
        "alice",
        "-J notebook -A physics -w n3 --gres=gpu:3",
        "gpuload --secs 20 --mib 8192 --idle-after 86400",
    ),
    ("user02", "-J md -A vision -w n4 --gres=gpu:2", "gpuload --secs 86400 --util 85 --mib 20480"),
    (
        "user03",
        "-J allreduce -A climate -w n4 --gres=gpu:1",
        "gpuload --secs 30; gpuload --profile waiting --secs 86400",
    ),
    (
        "user04",
        "-J infer -A physics -w n5 --gres=gpu:1",
        "gpuload --secs 86400 --util 30 --mib 6000",
    ),
    (
        "bob",
        "-J unlucky -A biology -w n5 --gres=gpu:1",
        "gpuload --secs 15; gpusim xid $SLURM_JOB_GPUS 79; sleep 20; exit 1",
    ),
    (
        "user03",
        "-J ocean -A climate -w n7 --gres=gpu:2",
        "gpuload --secs 86400 --util 90 --mib 49152",
    ),
    ("alice", "-J finetune -A physics -w n1 --gres=gpu:4", "gpuload --secs 600"),
];

pub fn run() -> Result<()> {
    prepare::lab("demo", &[USUAL_RELEASE], &[], Build::Release)?;
    announce("Starting a private cluster, and making up a month of jobs for it");
    let lab = Lab::of(NODES + 1)
        .amd(|node| if node > NODES { mi250x(node, 2) } else { Vec::new() })
        .release(USUAL_RELEASE)
        .slurm_conf("PriorityCalcPeriod=1")
        .config(CONFIG)
        .start();
    lab.root(&format!("{}; {OWN_USER}", month::ASSOCIATIONS));
    lab.add_history(month::up_to(lab.now(), NODES));
    lab.root("scontrol update NodeName=n6 State=DRAIN Reason='GPU 2 is being replaced'");
    lab.start_relay("n1");
    for (user, options, script) in JOBS {
        lab.submit_as(user, &format!("{options} -t 1-0"), script);
    }
    let _portal = lab.start_portal("n1", "gpuacct", "");
    let outside =
        TcpListener::bind("127.0.0.1:8080").or_else(|_| TcpListener::bind("127.0.0.1:0"))?;
    println!(
        "\nSlurm {USUAL_RELEASE} and gpuacct are real. The GPUs are SIMULATED, and the ended jobs are MADE UP."
    );
    println!(
        "Open one of these. Each page's top line switches between them. Ctrl-C removes the cluster.\n"
    );
    for (user, role) in VISITORS {
        println!("http://{}/{user}/ as {role}", outside.local_addr()?);
    }
    // The lab has a network of its own, and the listener stays in this host's.
    lab.enter_network();
    demo_proxy::serve(outside)
}
