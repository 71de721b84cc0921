//! The plugin beside a site's own prologs, which Slurm runs after it.

use gpuacct_lab::{Lab, Setup, until};
use gpuacct_marks::scenario;

use crate::idle::{POLICY, cancelled, outlast_an_idle_job};
use crate::refusal;

const RESET: &str = "#!/bin/bash\nsleep 1\nfor gpu in ${SLURM_JOB_GPUS//,/ }; do /usr/local/bin/gpusim reset $gpu || exit 1; done\n";

fn with_prologs(nodes: usize, script: &str) -> Setup {
    let scripts = Lab::of(nodes).file("/etc/slurm/p/a", script).file("/etc/slurm/p/b", script);
    scripts.slurm_conf("Prolog=/etc/slurm/p/*")
}

#[scenario(each_release)]
fn a_prolog_may_reset_the_gpus_and_the_first_process_still_counts() {
    for flags in ["Alloc", "Alloc,Contain"] {
        let lab = with_prologs(2, RESET).slurm_conf(&format!("PrologFlags={flags}")).start();
        let job = lab.submit("-N2 --gres=gpu:1", "srun gpuload --secs 2 --mib 300");
        job.completed().assert_exact([4, 2, 300, 600]);
        let first = lab.submit("-w n1 --gres=gpu:1", "gpuload --secs 2 --mib 300; pause");
        first.await_pause();
        assert!(refusal(&lab, "n1", "root", "gpusim reset 0").contains("error 19"));
        first.resume().completed().assert_exact([2, 2, 300, 300]);
        lab.assert_unharmed();
    }
}

#[test]
fn an_allocation_without_a_step_is_measured_once_the_prologs_are_over() {
    let lab = with_prologs(1, RESET).start();
    lab.alice("salloc --gres=gpu:1 true");
    lab.job(1).completed().assert_exact([0; 4]);
    lab.alice("salloc --gres=gpu:1 --no-shell");
    until("accounting to be on", || lab.driver("n1").accounting_on[0]);
    lab.root("scancel 2");
    lab.job(2).outcome().assert_exact([0; 4]);
    lab.assert_unharmed();
}

#[scenario(slow, each_release)]
fn with_cgroups_a_job_is_idle_only_from_the_end_of_the_last_prolog() {
    let slow = "#!/bin/bash\n[[ $SLURMD_NODENAME == n2 ]] || exit 0\n\
        until [[ -e /srv/go-on ]]; do /bin/sleep 0.2; done\n";
    let lab = with_prologs(3, slow).config(POLICY).start();
    let held =
        ["-w n1,n2 --gres=gpu:1", "-w n2 --gres=gpu:1"].map(|at| lab.submit(at, "sleep 900"));
    outlast_an_idle_job(&lab, "n3");
    let ended = lab.now();
    lab.root("touch /srv/go-on");
    for job in &held {
        let idle = cancelled(job);
        assert!(idle.warned >= Some(ended + 4) && idle.cancelled >= Some(ended + 10), "{idle:?}");
    }
    let stepless = "SHELL=/bin/bash script -qc 'salloc -w n2 --gres=gpu:1 sleep 20' /dev/null";
    lab.alice(&format!("{stepless} || true"));
    cancelled(&lab.job(4));
}
