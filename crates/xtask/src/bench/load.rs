//! What a job costs Slurm's daemons and database, and what a frozen slurmdbd costs a node.

use std::thread::sleep;
use std::time::Duration;

use gpuacct_lab::layout::USUAL_RELEASE;
use gpuacct_lab::{Lab, print_figure, until};

const JOBS_IN_A_FREEZE: usize = 40;
/// By then the last job's watcher has stopped queueing, and the first has not given up.
const COUNTED_AFTER: Duration = Duration::from_secs(8);

pub fn run() {
    let three_nodes = || Lab::of(3).release(USUAL_RELEASE);
    let lab = three_nodes().start();
    let (measured, requests, connections) = of_a_job(&lab);
    let is_met = requests <= 1 && connections <= 3;
    print_figure("Load on Slurm for a job", measured, "at most 1 and 3", is_met);
    let (measured, ..) = of_a_job(&three_nodes().dynamic_nodes().start());
    print_figure("The same on dynamic nodes", measured, "counted", true);

    let bytes = lab.submit("--gres=gpu:1", "gpuload --secs 20").completed().comment.len();
    print_figure("A one-GPU job's record", format!("{bytes} bytes"), "3 KiB", bytes <= 3 << 10);
    in_a_freeze(&lab);
}

fn of_a_job(lab: &Lab) -> (String, u64, u64) {
    let before = lab.slurmdbd_connections();
    lab.root("sdiag -r");
    let job = lab.submit("-N3 --gres=gpu:1", "srun true");
    job.report();
    until("the watcher to end", || lab.processes("n1").is_empty());
    let (requests, connections) = (lab.slurmctld_questions(), lab.slurmdbd_connections() - before);
    assert_eq!(job.completed().record.gpuacct.reported, 3);
    (format!("{requests} to slurmctld, {connections} to slurmdbd"), requests, connections)
}

fn in_a_freeze(lab: &Lab) {
    lab.set_config("deadlines.retry_secs = 600");
    lab.root("kill -STOP $(cat /run/head/slurmdbd.pid)");
    let jobs: Vec<_> = (0..JOBS_IN_A_FREEZE).map(|_| lab.submit("-w n1", "true")).collect();
    jobs.iter().for_each(|job| _ = job.await_end());
    sleep(COUNTED_AFTER);
    let processes: u32 = lab
        .on("n1", "pgrep -cr R,S,D '^(gpuacct-|sacct)' || true")
        .parse()
        .expect("it is a number");
    lab.root("kill -CONT $(cat /run/head/slurmdbd.pid)");
    print_figure(
        &format!("Processes on a node after {JOBS_IN_A_FREEZE} jobs, with slurmdbd frozen"),
        processes.to_string(),
        "at most 10",
        processes <= 10,
    );
}
