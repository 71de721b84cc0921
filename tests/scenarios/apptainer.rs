//! Jobs in containers of a real Apptainer, which runs as the user and has no setuid part.

use gpuacct_lab::{Lab, layout, until};
use gpuacct_marks::scenario;

use crate::assert_near;

/// Makes a container as a folder. Only there is the workload called `train`.
const MAKE_SANDBOX: &str = r"mkdir -p ml-box/{app,bin,dev,etc,home,proc,run,sys,tmp,var/tmp,work}
    cp /usr/local/bin/gpuload ml-box/app/train
    cp /bin/{sh,readlink,sleep} ml-box/bin
    cp --parents $(ldd ml-box/{app,bin}/* | grep -oP '\s\K/\S+' | sort -u) ml-box
    touch ml-box/etc/{passwd,group} ml-box/run/gpusim.sock";
/// The container's own script. It ends as a job's `pause` does.
const RUN: &str = "/bin/readlink /proc/self/ns/pid >/work/inside
    /app/train --secs 4 --mib 640
    : >/work/$1; while [ -e /work/$1 ]; do /bin/sleep 0.1; done";

/// Runs a job whose only step is in the container. Returns whether that step had a PID namespace of
/// its own, and whether the peak of its memory came from samples.
fn measure_in_container(lab: &Lab, options: &str) -> (bool, bool) {
    lab.alice(MAKE_SANDBOX);
    // The simulated driver is reached through a socket.
    let script = format!(
        "readlink /proc/self/ns/pid >outside
        srun /opt/apptainer/bin/apptainer exec --nv {options} --bind /run/gpusim.sock,$PWD:/work \\
            ml-box /bin/sh -ec '{RUN}' run paused-$SLURM_JOB_ID"
    );
    let job = lab.submit("--gres=gpu:1", &script);
    // `show --live` runs a step too, so it waits until the container's step has the id 0.
    until("the container to pause", || {
        assert_ne!(job.state(), "", "the job ended early: {}", job.output());
        lab.read(&format!("/home/alice/paused-{}", job.id)).is_some()
    });
    until("the container to be seen", || {
        lab.alice(&format!("gpuacct show {} --live --json", job.id)).contains("\"ml-box\"")
    });
    let outcome = job.resume().completed();
    outcome.assert_exact([4, 4, 640, 640]);
    let details = &outcome.record.gpuacct;
    assert_near(details.steps["0"].busy_ms, 4000, 300, &outcome);
    assert_eq!(details.steps["0"].peak_bytes, Some(640 << 20), "{}", outcome.comment);
    assert!(details.software.containers.contains("ml-box"), "{}", outcome.comment);
    lab.assert_unharmed();
    let [outside, inside] =
        ["outside", "inside"].map(|file| lab.alice(&format!("grep ^pid: {file}")));
    (inside != outside, outcome.gpu().peak_sampled)
}

#[scenario(slow)]
fn a_step_in_a_container() {
    let lab = Lab::of(1).layer(&layout::apptainer()).start();
    assert_eq!(measure_in_container(&lab, ""), (false, false));
}

#[scenario(slow)]
fn a_step_in_a_container_with_its_own_pids() {
    let lab =
        Lab::of(1).layer(&layout::apptainer()).each_gpu(|gpu| gpu.peak_reads_zero = true).start();
    assert_eq!(measure_in_container(&lab, "--containall"), (true, true));
}
