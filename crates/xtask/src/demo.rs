//! `cargo xtask demo`

use std::fs;

use anyhow::{Result, ensure};
use gpuacct_lab::layout::{self, USUAL_RELEASE};
use gpuacct_lab::{Lab, month, requeued_run, until};
use gpusim::amd::mi250x;

use crate::build::Build;
use crate::prepare;
use crate::shell::announce;

/// Jobs of seconds get findings here, and the rates are examples.
const CONFIG: &str = "[advice]\nmin_secs = 10\nhung_secs = 10\noff = ['idle_cpu', 'memory_over_asked', 'time_over_asked']\n\
    [cost]\ncurrency = 'EUR'\nhardware_per_gpu_hour = 1.2\ncloud_per_gpu_hour = 6\n";

const FAULTS: &str = "[faults]\ndrain = true\nrequeue = true\n";
const BILLING: &str = "[cost]\ncurrency = 'EUR'\nper_billing_hour = 0.12\ncredit_faults = true\n";
const POLICY: &str =
    "[relay]\nhosts = ['n1']\nreport_secs = 2\n[idle]\nwarn_secs = 10\ncancel_secs = 22\n";

/// What each job shows, its user, its sbatch options and its script.
const JOBS: [(&str, &str, &str, &str); 5] = [
    (
        "A good job",
        "alice",
        "-J train -A physics -w n1,n2 --gres=gpu:4 --ntasks-per-node=4 -t 10",
        "srun sh -c 'gpuload --gpu $SLURM_LOCALID --idle-before 1 --secs 24 --util $((96 - 3 * SLURM_PROCID)) --mib 61440'",
    ),
    (
        "A wasteful one",
        "bob",
        "-J sweep -A vision -w n3 --gres=gpu:3 -t 10",
        "gpuload --idle-before 9 --secs 16 --util 70 --mib 20480",
    ),
    (
        "One that hangs, with real Python processes",
        "bob",
        "-J pretrain -A vision -w n4 --gres=gpu:4 --ntasks-per-node=4 -t 10",
        HANGS,
    ),
    (
        "One on a node with two AMD MI250X, of two dies each",
        "alice",
        "-J climate -A physics -w n5 --gres=gpu:4 --ntasks-per-node=4 -t 10",
        "srun sh -c 'gpuload --gpu $SLURM_LOCALID --idle-before 1 --secs 24 --util 90 --mib 49152'",
    ),
    ("One with no GPU", "bob", "-J preprocess -A vision -t 10", "true"),
];
/// Rank 2 never gets its batch, and the others wait for it until the script gives up.
const HANGS: &str = "timeout 25 srun --quiet python3 /srv/train.py 2 2>/dev/null";
const LOSES_ITS_GPU: &str = "gpuload --secs 12 --mib 12288
    [[ -z $SLURM_RESTART_COUNT ]] || exit 0
    sampled; gpusim xid $SLURM_JOB_GPUS 79; gpusim lose $SLURM_JOB_GPUS; sampled; exit 1";
const COMMANDS: [&str; 4] = [
    "sacct -j 2 -XnP -o AdminComment | jq -c 'del(.gpuacct)'",
    "gpuacct top",
    "gpuacct faults --all",
    "gpuacct summary",
];

pub fn run() -> Result<()> {
    prepare::lab("demo", &[USUAL_RELEASE], &[], Build::Demo)?;
    announce("Starting a private cluster of five nodes");
    let amd = |node| if node == 5 { mi250x(node, 2) } else { Vec::new() };
    let lab = Lab::of(5).amd(amd).release(USUAL_RELEASE).config(CONFIG).with_trainer().start();
    println!("\nSlurm {USUAL_RELEASE}, its database and gpuacct are real. The GPUs are SIMULATED.");
    announce("Running five jobs, for half a minute");
    let jobs = JOBS.map(|(_, user, options, script)| lab.submit_as(user, options, script));
    for ((story, _, options, _), job) in JOBS.iter().zip(&jobs) {
        job.outcome();
        heading(story);
        println!("\n$ sbatch {options} job.sh\n$ cat slurm-{}.out\n{}", job.id, job.report());
    }
    failed_gpu(&lab);
    heading("What staff see");
    for command in COMMANDS {
        show(&lab, "head", "root", command);
    }
    idle_jobs(&lab);
    heading("The pages");
    let folder = layout::target().join("demo");
    fs::create_dir_all(&folder)?;
    for (words, name) in [("html 2", "job.html"), ("html -S now-1days", "review.html")] {
        fs::write(folder.join(name), lab.root(&format!("gpuacct {words}")))?;
        println!("\n$ gpuacct {words} -o {name}\n{}", folder.join(name).display());
    }
    books(&lab)?;
    println!();
    announce("Removing the cluster. The GPUs in these reports were simulated");
    Ok(())
}

/// The job's first attempt loses its GPU, and its second runs on another node.
fn failed_gpu(lab: &Lab) {
    heading("One whose GPU falls off the bus, at a site that drains and requeues");
    lab.set_config(&format!("{CONFIG}{FAULTS}"));
    let options = "-J unlucky -A physics --exclude=n1,n2,n5 --gres=gpu:1 -t 10";
    let job = lab.submit(options, LOSES_ITS_GPU);
    job.await_end().outcomes(2);
    let (id, kept) = (&job.id, format!("slurm-{0}.out.attempt1-of-{0}", job.id));
    println!("\n$ sbatch {options} job.sh\n$ cat {kept}\n{}", job.report_in(&kept));
    show(lab, "head", "root", "sinfo -R -o '%5N %E'");
    let node = lab.root("sinfo -hR -o %N");
    show(lab, &node, "root", "gpuacct check || true");
    show(lab, "head", "root", &format!("sacct -DX -j {id} -o JobID,State,NodeList"));
}

/// Two jobs stand idle beside one that works. One of the two is snoozed, and the other cancelled.
fn idle_jobs(lab: &Lab) {
    heading("While jobs run, with a relay and a policy that counts in seconds");
    lab.set_config(&format!("{CONFIG}{POLICY}"));
    lab.start_relay("n1");
    let forgotten = lab.submit_as(
        "bob",
        "-J notebook -A vision -w n2 --gres=gpu:4 -t 480",
        "gpuload --secs 1 --mib 8192 --idle-after 900",
    );
    let wanted = lab.submit("-J debugging -A physics -w n1 --gres=gpu:1 -t 480", "sleep 900");
    lab.submit(
        "-J train -A physics -w n1 --gres=gpu:1 -t 480",
        "gpuload --secs 900 --util 95 --mib 61440",
    );
    let await_now = |expected: &str| {
        until(&format!("`now` to give {expected:?}"), || {
            lab.on("n1", "gpuacct now -nP -o activity,policy") == expected
        });
        show(lab, "n1", "root", "gpuacct now");
    };
    until("the job to start", || wanted.state() == "RUNNING");
    show(lab, "n1", "alice", &format!("gpuacct snooze {} 2h", wanted.id));
    await_now("idle|to be cancelled\nidle|snoozed\nworking|");
    forgotten.outcome();
    let output: Vec<_> = forgotten
        .report()
        .lines()
        .take_while(|line| !line.starts_with("Submit"))
        .map(str::to_owned)
        .collect();
    println!("\n$ head slurm-{}.out\n{}", forgotten.id, output.join("\n").trim_end());
    await_now("idle|snoozed\nworking|");
    show(lab, "head", "root", "gpuacct summary | grep 'gpuacct warned'");
}

/// The statement is of made-up jobs, and the run is a real one.
fn books(lab: &Lab) -> Result<()> {
    heading("Last month's statement, for MADE-UP jobs");
    lab.set_config(BILLING);
    lab.root(month::ASSOCIATIONS);
    let run =
        lab.submit("-J pretrain -A physics --exclude=n5 --gres=gpu:2 -t 10", requeued_run::SCRIPT);
    let last_month = lab.last_month();
    lab.add_history(month::up_to(last_month[1], 4));
    show(lab, "head", "root", "gpuacct statement -A physics");
    let of_physics = |unit| format!("{} accounts=physics", lab.sreport(last_month, unit));
    show(lab, "head", "root", &of_physics("hours"));
    let by_slurm = lab
        .root(&format!("{} | awk -F '|' '$2 == \"\" {{ print $3; exit }}'", of_physics("seconds")));
    let ours = lab
        .root("gpuacct statement -A physics --json | jq '.[0].total.billing_hours * 3600 | round'");
    ensure!(
        ours == by_slurm && ours != "0",
        "the statement has {ours} billing seconds, and sreport {by_slurm}"
    );
    println!("\nBoth count {ours} billing seconds.");
    let (folder, [start, end]) = (
        layout::target().join("demo"),
        last_month.map(|time| lab.root(&format!("date -d @{time} +%F"))),
    );
    for (words, name) in [
        ("statement --html".to_owned(), "statement.html"),
        (format!("html --no-users -S {start} -E {end} -o"), "board.html"),
    ] {
        fs::write(folder.join(name), lab.root(&format!("gpuacct {words} -")))?;
        println!("\n$ gpuacct {words} {name}\n{}", folder.join(name).display());
    }
    show(lab, "head", "root", &format!("gpuacct demand -S {start} -E {end}"));
    heading("A training run that was requeued, and went on from a checkpoint");
    run.await_end().outcomes(2);
    show(lab, "head", "alice", &format!("gpuacct runs -j {}", run.id));
    Ok(())
}

fn heading(text: &str) {
    println!("\n{:=<110}", format!("== {text} "));
}

fn show(lab: &Lab, host: &str, user: &str, command: &str) {
    // The echo keeps the indent of a table's first line.
    println!(
        "\n{}",
        lab.run(host, user, &format!("export COLUMNS=110; echo \"$ {command}\"; {command}"))
    );
}
