//! Watchers that hang or are killed while a job's figures are being merged.

use std::process::Command;

use gpuacct_lab::{Install, Lab, Setup, until};

use crate::{LOAD_BY_NODE, TITLE, kill, signal};

/// The node whose name is in /srv/late runs its epilog only once that file is gone.
const LATE_EPILOG: &str = "#!/bin/sh\nwhile /bin/grep -qsx $SLURMD_NODENAME /srv/late; do /bin/sleep 0.1; done\nexec /usr/libexec/gpuacct/epilog\n";

/// As sites' plugins do, this gives each step a /tmp that nobody else sees.
const PRIVATE_TMP: &str = r#"#define _GNU_SOURCE
#include <sched.h>
#include <sys/mount.h>
const char plugin_name[] = "private", plugin_type[] = "spank";
const unsigned plugin_version = VERSION, spank_plugin_version = 1;
int spank_remote(void *spank);
int slurm_spank_init_post_opt(void *spank, int count, char **arguments) {
  if (spank_remote(spank) != 1) return 0;
  return unshare(CLONE_NEWNS) || mount("", "/", 0, MS_REC | MS_SLAVE, 0) || mount("/srv/private", "/tmp", 0, MS_BIND, 0);
}
"#;

fn late_epilog(nodes: usize) -> Setup {
    let hooks = "PrologFlags=Alloc\nProlog=/usr/libexec/gpuacct/prolog\nEpilog=/etc/slurm/epilog";
    let lab = Lab::of(nodes).install(Install::None).slurm_conf(hooks);
    lab.file("/etc/slurm/epilog", LATE_EPILOG).each_gpu(|gpu| gpu.persistence = true)
}

#[test]
fn a_part_that_was_never_read_is_sent_again() {
    let lab = late_epilog(2).config("deadlines.collect_secs = 40").start();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("{LOAD_BY_NODE}; pause"));
    job.await_pause();
    lab.root("echo n1 >/srv/late");
    signal(&lab, "n1", "gpuacct-watch", "STOP");
    job.resume();
    until("n2 to wait for its receipt", || !lab.spool("n2").is_empty());
    kill(&lab, "n1", "gpuacct-watch");
    lab.root("rm /srv/late");
    until("both nodes' figures", || job.rows()[0].1.contains(r#""reported":2"#));
    job.completed().assert_exact([3, 2, 200, 300]);
    lab.assert_unharmed();
}

#[test]
fn watchers_killed_after_their_last_reading_lose_nothing() {
    let lab = late_epilog(5).config("merge.fan_in = 2").start();
    lab.root("echo n5 >/srv/late");
    let job = lab.submit("-N5 --gres=gpu:1", "srun sh -c 'gpuload --mib ${SLURMD_NODENAME#n}00'");
    // n2 holds its own figures and n4's, and the collector holds its own and n3's.
    for node in ["n1", "n2"] {
        let holds_two = "grep -qs '\"reported\":2' /var/lib/gpuacct/spool/*.json";
        until("the node to wait for n5", || lab.try_run(node, "root", holds_two).status.success());
        kill(&lab, node, "gpuacct-watch");
    }
    lab.await_log("its watcher died after the last reading");
    lab.root("rm /srv/late");
    until("all nodes' figures", || job.rows()[0].1.contains(r#""reported":5"#));
    job.completed().assert_exact([5, 1, 500, 1500]);
    lab.assert_unharmed();
    assert_eq!(job.output().matches(TITLE).count(), 1);
}

#[test]
fn a_report_that_has_to_wait_still_reaches_a_private_tmp() {
    let lab = late_epilog(2).on_head("mkdir -m 1777 /srv/private").file("/srv/late", "n2\n");
    let plugins = "optional /srv/private.so\noptional /usr/lib/gpuacct/gpuacct.so job_hooks=off\n";
    let lab =
        lab.file("/etc/slurm/plugstack.conf", plugins).file("/srv/private.c", PRIVATE_TMP).start();
    let version =
        lab.release.split('.').fold(0, |sum, part| (sum + part.parse::<u32>().unwrap()) << 8);
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", &format!("-DVERSION={version}"), "-o"]);
    assert!(
        cc.args(["so", "c"].map(|end| lab.path(&format!("/srv/private.{end}"))))
            .status()
            .unwrap()
            .success()
    );
    let job = lab.submit("-N2 --gres=gpu:1 -o /tmp/job.out", "gpuload");
    let waits = "grep -qs '\"reported\":1' /var/lib/gpuacct/spool/*.json";
    until("the collector to wait", || lab.try_run("n1", "root", waits).status.success());
    lab.root("rm /srv/late");
    job.completed();
    until("the report", || lab.root("cat /srv/private/job.out").contains(TITLE));
}
