//! Each finding has a job that triggers it, and a near miss that doesn't.

use gpuacct_lab::story::Story;
use gpuacct_record::{Beat, IterationTimes, Output, Progress};
use gpuacct_scan::script;

fn with_script(story: &mut Story, text: &str) {
    story.script = script::scan(
        &format!("#!/bin/bash\n#SBATCH -N {}\n{text}\n", story.gpus.len()),
        &[],
        story.gpus.len() as u32,
    );
    story.script.extend(script::scan_gromacs(text, story.gpus.len() as u32, Some(story.cores)));
}

/// Gives the job one GPU that is that busy, and changes it.
fn at_pct(story: &mut Story, pct: u64, change: impl FnOnce(&mut Story)) {
    story.gpus = vec![vec![Some(pct)]];
    change(story);
}

/// Each of two nodes sends and receives that many GiB over Ethernet.
pub fn over_ethernet(story: &mut Story, gib: u64, rdma_gib: Option<u64>) {
    story.gpus = vec![vec![Some(60); 4]; 2];
    let host = &mut story.host;
    (host.ethernet_rx_bytes, host.ethernet_tx_bytes) = (Some(gib << 30), Some(gib << 30));
    (host.shared_nodes, host.rdma_tx_bytes) = (Some(0), rdma_gib.map(|gib| gib << 30));
}

fn on_mig_site(story: &mut Story, pct: u64, mib: u64) {
    (story.gpus, story.gpu_mib, story.limit_secs) = (vec![vec![Some(pct)]], mib, 21_000);
    story.limits.as_mut().unwrap().mig = ["1g.10gb", "1g.20gb", "3g.40gb"].map(String::from).into();
}

/// The finding, the line to paste (if it has one), and a job made of a figure: the one that triggers and the one that misses.
type Case = (&'static str, &'static str, fn(&mut Story, u64), u64, u64);

pub const CASES: &[Case] = &[
    (
        "small_files",
        "",
        |story, n| at_pct(story, 10, |story| story.use_scratch(n, 50 << 30, 0)),
        500_000,
        490_000,
    ),
    (
        "small_files",
        "",
        |story, n| at_pct(story, 30, |story| story.use_scratch(1 << 20, n << 30, 0)),
        1000,
        1024,
    ),
    (
        "small_files",
        "",
        |story, n| at_pct(story, n, |story| story.use_scratch(900_000, 1 << 30, 9000)),
        49,
        50,
    ),
    (
        "file_wait",
        "",
        |story, n| at_pct(story, 30, |story| story.use_scratch(9, 1 << 40, n)),
        2000,
        1900,
    ),
    (
        "file_wait",
        "",
        |story, n| {
            at_pct(story, 30, |story| {
                (story.host.io_stall_ms, story.host.read_bytes) = (Some(6_000_000), Some(n << 20))
            })
        },
        10_000,
        9000,
    ),
    (
        "few_cores",
        "#SBATCH --cpus-per-task=12",
        |story, n| {
            at_pct(story, 30, |story| (story.cpu_pct, story.host.running_threads) = (99, Some(n)))
        },
        12,
        11,
    ),
    (
        "few_cores",
        "#SBATCH --cpus-per-task=12",
        |story, n| at_pct(story, 30, |story| story.host.cpu_throttled_ms = Some(n * 1000)),
        2000,
        1900,
    ),
    (
        "memory_pressure",
        "#SBATCH --mem=150G",
        |story, n| {
            at_pct(story, 60, |story| {
                (story.peak_mib, story.host.memory_stall_ms) = (102_400, Some(n * 1000))
            })
        },
        2000,
        1900,
    ),
    (
        "memory_pressure",
        "#SBATCH --mem=150G",
        |story, n| {
            at_pct(story, 60, |story| {
                (story.peak_mib, story.host.memory_stall_ms) = (n * 1024, Some(5_000_000))
            })
        },
        90,
        89,
    ),
    ("ethernet", "export NCCL_DEBUG=INFO", |story, n| over_ethernet(story, n, Some(0)), 100, 90),
    ("ethernet", "export NCCL_DEBUG=INFO", |story, n| over_ethernet(story, 900, Some(n)), 89, 90),
    (
        "ethernet",
        "export NCCL_DEBUG=INFO",
        |story, n| over_ethernet(story, 900, (n == 0).then_some(0)),
        0,
        1,
    ),
    (
        "ethernet",
        "export NCCL_DEBUG=INFO",
        |story, n| {
            over_ethernet(story, 900, Some(0));
            story.use_scratch(1, n << 30, 0)
        },
        700,
        850,
    ),
    (
        "far_from_gpu",
        "srun --gpu-bind=closest PROGRAM",
        |story, n| at_pct(story, n, |story| story.host.far_tasks = Some(1)),
        49,
        50,
    ),
    (
        "many_threads",
        "export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}",
        |story, n| at_pct(story, 30, |story| story.host.running_threads = Some(n)),
        32,
        31,
    ),
    (
        "many_threads",
        "export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}",
        |story, n| (story.gpus, story.host.running_threads) = (vec![vec![]], Some(n)),
        12,
        11,
    ),
    (
        "few_threads",
        "#SBATCH --cpus-per-task=5 --time=03:50:00",
        |story, n| {
            (story.gpus, story.cpu_pct, story.host.running_threads) = (vec![vec![]], 50, Some(n))
        },
        4,
        6,
    ),
    (
        "gromacs_launcher",
        "srun gmx_mpi mdrun ...",
        |story, n| with_script(story, &format!("#SBATCH --ntasks={n}\ngmx_mpi mdrun")),
        4,
        1,
    ),
    (
        "gromacs_threads",
        "gmx mdrun -nt $SLURM_CPUS_ON_NODE ...",
        |story, n| with_script(story, &format!("gmx mdrun -ntomp 2 -nt {n}")),
        4,
        8,
    ),
    (
        "gromacs_nodes",
        "srun gmx_mpi mdrun ...",
        |story, n| {
            story.gpus = vec![vec![Some(90); 4]; n as usize];
            with_script(story, "gmx mdrun")
        },
        2,
        1,
    ),
    (
        "gromacs_grompp",
        "",
        |story, n| {
            story.idle_start_secs = n;
            with_script(story, "gmx grompp -f md.mdp")
        },
        1100,
        900,
    ),
    (
        "unused_gpu",
        "",
        |story, n| {
            story.gpus = vec![vec![(n > 0).then_some(90)]];
            story.host_detail.software.loaded_cuda = Some(true)
        },
        0,
        1,
    ),
    (
        "unused_gpu",
        "#SBATCH --gres=none",
        |story, n| {
            story.gpus = vec![vec![(n > 0).then_some(90)]];
            story.host_detail.software.loaded_cuda = Some(false)
        },
        0,
        1,
    ),
    (
        "unused_gpu",
        "",
        |story, n| {
            story.gpus = vec![vec![(n > 0).then_some(90)]];
            let software = &mut story.host_detail.software;
            (software.loaded_cuda, software.frameworks) =
                (Some(false), ["TensorFlow".to_owned()].into());
        },
        0,
        1,
    ),
    (
        "file_wait",
        "",
        |story, n| {
            at_pct(story, 30, |story| story.use_scratch(9, 1 << 40, 9000));
            story.host_detail.file_systems.values_mut().for_each(|used| used.kind = "nfs".into());
            story.host.io_stall_ms = Some(n * 1000);
        },
        2000,
        1900,
    ),
    ("hung", "", |story, n| story.hang(n), 300, 299),
    (
        "hung",
        "",
        |story, n| {
            story.gpus = vec![vec![Some(100); 4]; 2];
            story.hang(6000);
            story.course.stalls.as_mut().unwrap()[0].traffic = n > 0;
        },
        0,
        1,
    ),
    ("waiting", "", |story, n| story.waiting_secs = Some(n), 1500, 1400),
    (
        "slow_gpu",
        "#SBATCH --exclude=n2",
        |story, n| {
            (story.gpus, story.waiting_secs, story.slow_clock_pct) =
                (vec![vec![Some(99); 4]; 2], Some(0), Some(n));
        },
        80,
        90,
    ),
    (
        "slow_gpu",
        "#SBATCH --exclude=n16",
        |story, n| {
            (story.gpus, story.waiting_secs, story.slow_clock_pct) =
                (vec![vec![Some(99); 4]; 16], Some(0), Some(60));
            // A GPU that has less to do than the others lowers its clock, and holds nobody back.
            story.gpus[15][3] = Some(n);
        },
        100,
        80,
    ),
    (
        "regular_pauses",
        "",
        |story, n| {
            story.gpus = vec![vec![Some(80)]];
            story.course.beat = Some(Beat { paused_secs: n, pauses: 10, every_secs: 1000 });
        },
        1500,
        1400,
    ),
    (
        "slow_input",
        "",
        |story, n| {
            let times = IterationTimes { median: 1_000_000, ..IterationTimes::default() };
            let progress = Progress {
                iteration_us: Some(times),
                means: [("data_ms".into(), n as f64)].into(),
                ..Progress::default()
            };
            story.output = Some(Output { progress: Some(progress), ..Output::default() });
            story.gpus = vec![vec![Some(85)]];
        },
        150,
        140,
    ),
    (
        "no_tensor_cores",
        "",
        |story, n| (story.gpus, story.tensor_pct) = (vec![vec![Some(100)]], n),
        0,
        1,
    ),
    (
        "no_tensor_cores",
        "",
        |story, n| {
            (story.gpus, story.tensor_pct, story.program) =
                (vec![vec![Some(100)]], 0, ["python3", "gmx"][n as usize]);
        },
        0,
        1,
    ),
    ("idle_step", "", |story, n| story.pipeline(n), 9, 10),
    ("idle_step", "", |story, n| story.pipeline(n), 0, 10),
    (
        "unused_gpu",
        "#SBATCH --gres=gpu:1",
        |story, n| story.gpus = vec![vec![Some(90), (n > 0).then_some(90)]],
        0,
        1,
    ),
    (
        "unused_gpu",
        "#SBATCH --gres=none",
        |story, n| story.gpus = vec![vec![(n > 0).then_some(n)]],
        0,
        1,
    ),
    (
        "unused_gpu",
        "#SBATCH --gres=gpu:3",
        |story, n| story.gpus = vec![vec![Some(90), Some(90), Some(90), (n > 0).then_some(90)]; 2],
        0,
        1,
    ),
    (
        "low_gpu_use",
        "srun nsys profile --stats=true PROGRAM",
        |story, n| story.gpus = vec![vec![Some(n)]],
        24,
        25,
    ),
    (
        "low_gpu_use",
        "#SBATCH --gres=gpu:2 --time=04:08:00",
        |story, n| (story.gpus, story.gpu_mib) = (vec![vec![Some(n); 4]], 9000),
        24,
        25,
    ),
    ("mig_fits", "#SBATCH --gres=gpu:1g.10gb:1", |story, n| on_mig_site(story, n, 9536), 14, 15),
    (
        "mig_fits",
        "#SBATCH --gres=gpu:1g.20gb:1",
        |story, n| on_mig_site(story, 14, n),
        9537,
        38_147,
    ),
    (
        "mig_fits",
        "#SBATCH --gres=gpu:3g.40gb:1 --time=03:58:00",
        |story, n| on_mig_site(story, 14, n),
        38_146,
        38_147,
    ),
    (
        "slow_start",
        "sbatch --dependency=afterok:$(sbatch --parsable prepare.sh) job.sh",
        |story, n| story.idle_start_secs = n,
        2000,
        1900,
    ),
    (
        "idle_tail",
        "sbatch --dependency=afterok:$SLURM_JOB_ID finish.sh",
        |story, n| story.idle_tail_secs = n,
        2000,
        1900,
    ),
    (
        "straggler",
        "",
        |story, n| {
            story.gpus = vec![vec![Some(90); 4], vec![Some(90), Some(n), Some(90), Some(90)]]
        },
        65,
        66,
    ),
    (
        "starved_gpu",
        "#SBATCH --cpus-per-task=12",
        |story, n| (story.gpus, story.cpu_pct) = (vec![vec![Some(30)]], n),
        90,
        89,
    ),
    (
        "starved_gpu",
        "#SBATCH --cpus-per-task=12",
        |story, n| (story.gpus, story.cpu_pct) = (vec![vec![Some(n)]], 99),
        49,
        50,
    ),
    ("throttled", "#SBATCH --exclude=n1", |story, n| story.hot_secs = n, 2000, 1900),
    ("gpu_memory_full", "", |story, n| story.gpu_mib = 81_920 * n / 100, 95, 94),
    (
        "spread_thin",
        "#SBATCH --nodes=1 --ntasks-per-node=4 --gres=gpu:4 --mem=144G",
        |story, n| {
            (story.gpus, story.node_gpus) = (vec![vec![Some(90); 2]; 2], n);
            story.options = Some("-N2 --ntasks-per-node=2 -c4 --gres=gpu:2 --mem=100G");
        },
        4,
        3,
    ),
    ("many_cores", "#SBATCH --cpus-per-task=11", |story, n| story.cores = n, 13, 12),
    ("idle_cpu", "#SBATCH --cpus-per-task=5 --time=03:50:00", |story, n| story.cpu_pct = n, 49, 50),
    (
        "serial",
        "#SBATCH --cpus-per-task=1 --time=04:37:00",
        |story, n| (story.gpus, story.cores, story.cpu_pct) = (vec![vec![]], 10, n),
        11,
        12,
    ),
    ("memory_over_asked", "#SBATCH --mem=11G", |story, n| story.peak_mib = n << 10, 9, 10),
    (
        "out_of_memory",
        "#SBATCH --mem=150G",
        |story, n| story.state = ["OUT_OF_MEMORY", "FAILED"][n as usize],
        0,
        1,
    ),
    ("time_over_asked", "#SBATCH --time=03:20:00", |story, n| story.limit_secs = n, 16_980, 16_680),
    (
        "time_over_asked",
        "#SBATCH --time=03:20:00",
        |story, n| (story.limit_secs, story.state) = (99_000, ["COMPLETED", "FAILED"][n as usize]),
        0,
        1,
    ),
    (
        "time_limit_reached",
        "#SBATCH --time=05:00:00",
        |story, n| story.state = ["TIMEOUT", "CANCELLED"][n as usize],
        0,
        1,
    ),
    (
        "sleep",
        "",
        |story, n| {
            story.idle_start_secs = 1000;
            with_script(
                story,
                ["make && sleep 600", "./train --sleep 6 # sleep 5\n# sleep 1\nsleep 0.1"]
                    [n as usize],
            )
        },
        0,
        1,
    ),
    (
        "sleep",
        "",
        |story, n| {
            story.idle_tail_secs = n;
            with_script(story, "sleep 5");
        },
        1100,
        900,
    ),
    (
        "sleep",
        "",
        |story, n| {
            (story.gpus, story.cores, story.cpu_pct) = (vec![vec![]], 1, n);
            with_script(story, "sleep 5");
        },
        90,
        91,
    ),
    (
        "no_srun",
        "#SBATCH --nodes=1 --cpus-per-task=4",
        |story, n| {
            (story.gpus, story.cpu_pct) = (vec![vec![Some(90); 4], vec![None; 4]], 1);
            with_script(story, ["./train # srun", "srun ./train"][n as usize]);
        },
        0,
        1,
    ),
    (
        "no_srun",
        "#SBATCH --nodes=1 --cpus-per-task=4",
        |story, n| {
            (story.gpus, story.cpu_pct) =
                (vec![vec![Some(90); 4], vec![(n > 0).then_some(90); 4]], 1);
            with_script(story, "./launch.sh");
        },
        0,
        1,
    ),
    (
        "cpu_gromacs",
        "gmx mdrun -nb gpu",
        |story, n| {
            story.gpus = vec![vec![(n > 0).then_some(90)]];
            with_script(story, "srun gmx_mpi mdrun -s in.tpr");
        },
        0,
        1,
    ),
    (
        "cpu_amber",
        "pmemd.cuda",
        |story, n| {
            story.gpus = vec![vec![None]];
            with_script(
                story,
                ["$AMBERHOME/bin/pmemd.MPI -O", "$AMBERHOME/bin/pmemd.cuda -O"][n as usize],
            );
        },
        0,
        1,
    ),
];
