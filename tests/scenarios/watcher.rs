//! Nothing that a watcher does on the side holds up its loop, and no failed read goes unsaid.

use gpuacct_lab::{Install, Lab, until};

use crate::{LOAD_BY_NODE, gpuacct};

/// The watcher finds squeue under Slurm's prefix, and the tests find the real one on their PATH.
const SQUEUE_THAT_HANGS: &str = "cp /usr/bin/squeue /usr/local/bin; rm /usr/bin/squeue
    printf '#!/bin/sh\\necho $$ >/tmp/asked\\nexec /usr/bin/sleep 900\\n' >/usr/bin/squeue; chmod +x /usr/bin/squeue";

#[test]
fn a_question_to_slurmctld_that_hangs_holds_up_neither_an_answer_nor_the_epilog() {
    // n2 runs no step at first, so its watcher soon asks whether the job is still there.
    let config = "[deadlines]\norphan_secs = 1\nepilog_secs = 5";
    let lab =
        Lab::of(2).install(Install::Scripts).config(config).on_head(SQUEUE_THAT_HANGS).start();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("pause; {LOAD_BY_NODE}"));
    job.await_pause();
    until("n2 to ask", || lab.try_run("n2", "root", "test -s /tmp/asked").status.success());
    assert_eq!(lab.on("n2", "gpuacct show --live --json | jq -r .[0].job"), "1");
    job.resume().completed().assert_exact([3, 2, 200, 300]);
    assert!(!lab.syslog().concat().contains("late"), "{:?}", lab.syslog());
    lab.assert_unharmed();
}

#[test]
fn a_host_source_that_hangs_costs_the_job_no_gpu_figure_with_cgroups() {
    let counters = "mount -t tmpfs tmpfs /sys/class/net; mkdir /sys/class/net/eth0; echo 772 >/sys/class/net/eth0/type";
    let lab = Lab::of(1).on_each_node(counters).start();
    let job = lab.submit("--gres=gpu:1", "pause; gpuload --secs 2");
    job.await_pause();
    // Opening a pipe that nobody writes to never returns, like a read from a dead mount.
    lab.on("n1", "cd /sys/class/net/eth0; mkfifo pipe; mv pipe type");
    until("the sample to hang", || {
        lab.on("n1", "cat /proc/$(pgrep -x gpuacct-watch)/task/*/wchan || true")
            .contains("wait_for_partner")
    });
    assert_eq!(lab.on("n1", "gpuacct show --live --json | jq -r .[0].job"), "1");
    job.resume().completed().assert_exact([2, 2, 100, 100]);
    job.report();
    lab.assert_unharmed();
}

#[test]
fn a_cgroup_file_that_cannot_be_read_is_logged_once_and_its_figure_is_not_0_with_cgroups() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1 --mem=300", "pause; gpuload; pause");
    job.await_pause();
    let file = "/sys/fs/cgroup/memory/slurm*/uid_*/job_1/memory.limit_in_bytes";
    let limit = || gpuacct(&lab, "alice", "show 1 --live")[0]["hostmem_limit"].clone();
    until("the limit to be read", || limit() == 300 << 20);
    lab.on("n1", &format!("echo much >/tmp/junk; mount --bind /tmp/junk {file}"));
    lab.await_log("memory.limit_in_bytes: invalid digit");
    job.resume();
    // Each of these answers takes a new sample.
    assert_eq!([limit(), limit()], [300 << 20; 2]);
    lab.on("n1", &format!("umount {file}"));
    job.resume().completed().assert_exact([1, 1, 100, 100]);
    assert_eq!(lab.syslog().len(), 1, "{:?}", lab.syslog());
}
