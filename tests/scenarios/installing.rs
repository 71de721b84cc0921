//! The ways to install, each from its file in slurm-conf-examples/.

use gpuacct_lab::{Install, Lab, Setup};
use gpuacct_marks::scenario;

use crate::{LOAD_BY_NODE, TITLE};

fn counts_a_job_once(lab: &Lab) {
    let job = lab.submit("-N2 --gres=gpu:1", &format!("{LOAD_BY_NODE}; printf done"));
    job.completed().assert_exact([3, 2, 200, 300]);
    lab.assert_unharmed();
    let output = job.output();
    assert!(output.starts_with(&format!("done\n{TITLE}")), "{output}");
    assert_eq!(output.matches(TITLE).count(), 1);
    let writes = "mariadb -N slurm_acct_db -e \"select count(*) from txn_table where info like '%gpusecs%'\"";
    assert_eq!(lab.root(writes), "1");
    assert_eq!(lab.syslog(), [""; 0]);
}

#[scenario(slow, each_release)]
fn the_plugin_alone() {
    counts_a_job_once(&Lab::of(2).install(Install::Plugin).start());
}

#[scenario(slow, each_release)]
fn the_scripts_alone() {
    counts_a_job_once(&Lab::of(2).install(Install::Scripts).start());
}

#[scenario(slow, each_release)]
fn plugin_and_scripts_together() {
    counts_a_job_once(&Lab::of(2).install(Install::Both).start());
}

/// The site's own hooks note how many processes have NVML open.
fn beside_a_sites_own() -> Setup {
    let own = "#!/bin/sh\n/usr/local/bin/gpusim status | /usr/bin/jq .monitors >>/run/monitors\n";
    let example = include_str!("../../slurm-conf-examples/scripts-beside-others.conf");
    let links: Vec<_> = example.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
    Lab::of(2)
        .install(Install::ScriptsBesideOthers)
        .file("/etc/slurm/prolog.d/50-site", own)
        .file("/etc/slurm/epilog.d/50-site", own)
        .on_head(&links.join("\n"))
}

#[scenario(slow, each_release)]
fn the_scripts_beside_a_sites_own_which_find_the_gpus_free() {
    let lab = beside_a_sites_own().start();
    counts_a_job_once(&lab);
    assert_eq!(lab.on("n2", "cat /run/monitors"), "0\n0");
}

#[scenario(slow, each_release)]
fn hooks_that_run_one_at_a_time() {
    let lab = Lab::of(2).install(Install::Both).slurm_conf("PrologFlags=Alloc,Serial").start();
    let jobs = [0; 3].map(|_| lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE));
    for job in jobs {
        job.completed().assert_exact([3, 2, 200, 300]);
    }
    lab.assert_unharmed();
}

#[scenario(slow, each_release)]
fn a_hook_that_is_run_by_hand_says_so_and_exits_0() {
    let lab = Lab::of(1).start();
    for hook in ["prolog", "epilog"] {
        let said = lab.on("n1", &format!("env -i /usr/libexec/gpuacct/{hook} 2>&1 <&-"));
        assert!(said.contains("SLURM_JOB_ID is not set"), "{said}");
    }
    lab.assert_unharmed();
}

#[scenario(slow, each_release)]
fn with_the_plugins_job_hooks_off_a_sites_own_prolog_comes_first() {
    let line = "optional /usr/lib/gpuacct/gpuacct.so job_hooks=off";
    let lab = beside_a_sites_own().file("/etc/slurm/plugstack.conf", line).start();
    let renames = lab.submit("--gres=gpu:1 -o first.out", "gpuload; mv first.out second.out");
    renames.report_in("second.out");
    lab.assert_unharmed();
    assert_eq!(lab.on("n1", "cat /run/monitors"), "0\n0");
}
