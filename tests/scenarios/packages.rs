//! The packages, on a cluster that has never had gpuacct.

use gpuacct_lab::{Lab, Setup, layout, manual, until};
use gpuacct_marks::scenario;

use crate::{LOAD_BY_NODE, TITLE};

/// With the packages in /srv, as if they had been copied there.
fn with_packages(setup: Setup) -> Lab {
    let nothing = layout::target().join("lab/nothing");
    std::fs::create_dir_all(&nothing).unwrap();
    let lab = setup.newcomer_with(&nothing).start();
    let files =
        layout::packages().read_dir().expect("no packages: use `cargo xtask test packages`");
    for file in files.map(Result::unwrap) {
        std::fs::copy(file.path(), lab.path("/srv").join(file.file_name())).unwrap();
    }
    assert_eq!(lab.root("find /usr /etc -name '*gpuacct*'"), "");
    lab
}

fn as_written(lab: &Lab, file: &str, heading: &str) -> String {
    let lines = manual::blocks(file, heading, "sh").remove(0).replace("24.11", &lab.release);
    // Only the virtual machine has systemd, and follows that line too.
    let lines = lines.replace("systemctl ", ": ");
    let (lines, rest) = lines.split_once("scontrol reconfigure").unwrap();
    lab.on("n1", &format!("cd /srv; export DEBIAN_FRONTEND=noninteractive\n{lines}"));
    lab.root("scontrol reconfigure");
    // As the manual says to, on a release whose slurmd doesn't start anew by itself.
    if lab.release == "22.05" {
        lab.restart_slurmd("n1");
        lab.restart_slurmd("n2");
    }
    let printed = lab.on("n1", &format!("true{rest}"));
    // slurmd may still be starting itself anew.
    until("a step to run", || lab.try_run("head", "alice", "srun -N2 true").status.success());
    printed
}

#[scenario(packages, each_release)]
fn the_readmes_lines_install_it_and_one_line_is_the_way_back() {
    let lab = with_packages(Lab::of(2));
    assert!(as_written(&lab, "README.md", "At a site").contains("\n0 errors"));
    let job = lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE);
    job.completed().assert_exact([3, 2, 200, 300]);
    assert!(job.report().starts_with(TITLE));
    lab.assert_unharmed();

    as_written(&lab, "docs/install.md", "Roll back");
    let later = lab.submit("--gres=gpu:1", "gpuload");
    later.await_end();
    lab.assert_unharmed();
    assert_eq!((later.output(), &later.rows()[0].1), (String::new(), &String::new()));
}

/// How to install, upgrade and remove, in /srv.
const WAYS: [[&str; 3]; 2] = [
    [
        "dpkg -i gpuacct_*amd64.deb gpuacct-slurm-24.11_*amd64.deb",
        "dpkg -i gpuacct_*amd64.deb gpuacct-slurm-24.11_*amd64.deb",
        "dpkg --purge gpuacct gpuacct-slurm-24.11",
    ],
    // Debian's own packages aren't in rpm's database.
    [
        "rpm -i --nodeps gpuacct-[0-9]*x86_64.rpm gpuacct-slurm-24.11-*x86_64.rpm",
        "rpm -U --nodeps --replacepkgs gpuacct-[0-9]*x86_64.rpm gpuacct-slurm-24.11-*x86_64.rpm",
        "rpm -e gpuacct gpuacct-slurm-24.11",
    ],
];

#[scenario(packages)]
fn installing_enables_nothing_and_removing_takes_the_files_away() {
    let lab = with_packages(Lab::of(1).release(layout::USUAL_RELEASE));
    for [install, _, remove] in WAYS {
        lab.root(&format!("cd /srv; {install}"));
        let job = lab.submit("--gres=gpu:1", "gpuload");
        job.await_end();
        assert_eq!(
            (job.output(), lab.root("find /etc -name '*gpuacct*'")),
            (String::new(), String::new())
        );
        assert!(lab.alice("man gpuacct-top").contains("What to rank"));
        let completed = ". /usr/share/bash-completion/completions/gpuacct; COMP_WORDS=(gpuacct do); COMP_CWORD=1; _gpuacct gpuacct do gpuacct; echo $COMPREPLY ${#COMPREPLY[@]}";
        assert_eq!(lab.alice(completed), "doctor 1");
        assert!(lab.alice("gpuacct doctor --config /usr/share/gpuacct/slurm-conf-examples/gpuacct.toml || true").contains("every setting is valid"));
        lab.on("n1", "grep -q OnUnitInactiveSec /usr/lib/systemd/system/gpuacct-flush.timer; $(sed -n s/^ExecStart=//p /usr/lib/systemd/system/gpuacct-flush.service)");
        let said = lab.root(&format!("{remove} 2>&1"));
        // This rpm gives its scripts no network, so they can't ask Slurm, and take the safe side.
        let stand_ins = if remove.starts_with("rpm") { "gpuacct epilog prolog" } else { "" };
        let left =
            lab.root("find /usr /etc -path '*gpuacct*' | sort | xargs -rn1 basename | xargs");
        assert_eq!(left, stand_ins, "{said}");
    }
}

#[scenario(packages)]
fn an_upgrade_loses_no_record_and_a_removal_drains_no_node() {
    for [install, upgrade, remove] in WAYS {
        let lab = with_packages(Lab::of(2).release(layout::USUAL_RELEASE));
        let examples = "/usr/share/gpuacct/slurm-conf-examples";
        lab.root(&format!("cd /srv; {install}; cp {examples}/plugstack.conf /etc/slurm; cat {examples}/both.conf >>/etc/slurm/slurm.conf; scontrol reconfigure"));
        let script = format!("{LOAD_BY_NODE}; pause; {LOAD_BY_NODE}");
        let job = lab.submit("-N2 --gres=gpu:1", &script);
        job.await_pause();
        lab.root(&format!("cd /srv; {upgrade}"));
        assert!(lab.on("n2", "readlink /proc/$(pgrep gpuacct-watch)/exe").ends_with("(deleted)"));
        job.resume().completed().assert_exact([6, 4, 200, 300]);
        job.report();

        lab.set_config("deadlines.orphan_secs = 2");
        let running = lab.submit("-N2 --gres=gpu:1", &script);
        running.await_pause();
        lab.root(remove);
        let outcome = running.resume().completed();
        assert_eq!(outcome.figures(), [6, 4, 200, 300].map(Some), "{}", outcome.comment);
        outcome.assert_lacks(gpuacct_record::Reason::NoEpilog);
        let later = lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE);
        until("a later job to complete", || {
            later.rows().first().is_some_and(|row| row.0 == "COMPLETED 0:0")
        });
        lab.assert_unharmed();
    }
}

#[scenario(packages)]
fn the_portal_is_a_package_of_its_own_that_needs_no_other() {
    let lab = with_packages(Lab::of(1).release(layout::USUAL_RELEASE));
    lab.enter_network();
    for [install, remove] in [
        ["dpkg -i gpuacct-portal_*amd64.deb", "dpkg --purge gpuacct-portal"],
        ["rpm -i --nodeps gpuacct-portal-*x86_64.rpm", "rpm -e gpuacct-portal"],
    ] {
        let files = lab.root(&format!(
            "cd /srv; {install} >/dev/null; find /usr /etc -name '*gpuacct*' | sort | xargs"
        ));
        assert_eq!(
            files,
            "/usr/bin/gpuacct-portal /usr/lib/systemd/system/gpuacct-portal.service /usr/share/gpuacct-portal /usr/share/gpuacct-portal/ondemand/gpuacct"
        );
        let portal = lab.start_portal("head", "alice", "");
        assert_eq!(portal.get("", "/api/openapi.json").status, 200);
        portal.kill();
        assert_eq!(lab.root(&format!("{remove} >/dev/null; find /usr /etc -name '*gpuacct*'")), "");
    }
}

#[scenario(packages)]
fn each_release_has_a_plugin_of_its_own_which_replaces_the_others() {
    let lab = with_packages(Lab::of(1).release(layout::USUAL_RELEASE));
    lab.root("dpkg -i /srv/gpuacct_*amd64.deb; cp /usr/share/gpuacct/slurm-conf-examples/plugstack.conf /etc/slurm");
    for release in ["22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05"] {
        let said = lab.root(&format!("dpkg -i /srv/gpuacct-slurm-{release}_*amd64.deb; rpm -qp /srv/gpuacct-slurm-{release}-*x86_64.rpm; gpuacct doctor"));
        assert!(said.contains(&format!("gpuacct.so is for Slurm {release}")), "{said}");
    }
}
