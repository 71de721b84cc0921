//! What gpuacct relies on in each Slurm release.

use std::io::Write;
use std::process::{Command, Stdio};

use gpuacct_lab::{Install, Lab, layout, until};
use gpuacct_marks::scenario;
use gpuacct_slurm::libslurm::LAYOUT;

use crate::LOAD_BY_NODE;

#[scenario(slow, each_release)]
fn libslurms_layouts_match_its_headers() {
    let tree = layout::tree(&layout::release());
    let mut source = "#include <stddef.h>\n#include <slurm/slurmdb.h>\n".to_owned();
    for (expression, value) in LAYOUT {
        source += &format!("_Static_assert({expression} == {value}, \"{expression}\");\n");
    }
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-x", "c", "-", "--sysroot"]).arg(tree).stdin(Stdio::piped());
    // The tree has Slurm's headers, and the host has the C library's.
    compiler.args(["-idirafter", "/usr/include", "-idirafter"]);
    compiler.arg(format!("/usr/include/{}-linux-gnu", std::env::consts::ARCH));
    let mut compiler = compiler.spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}

#[scenario(slow, each_release)]
fn the_report_finds_the_file_that_slurm_opened_for_any_pattern() {
    let patterns = [
        "%x.%j.out",
        "%u-%N-%n-%t-%s",
        "%5j_%J_%A_%a",
        "100%%-%q-%20j",
        "sub/%x-%3n",
        "with space-%j",
        "odd-%b-%r-%S-%j",
        "/home/alice/whole-%j",
        r"/home/alice/as\%j",
    ];
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(2).install(install).start();
        lab.alice("mkdir sub");
        // Most of these names are not plainly a log's.
        let by_name = "--comment=gpuacct:report=stdout";
        for pattern in patterns {
            lab.submit(&format!("{by_name} -J 'my job' -o '{pattern}'"), "echo ran");
        }
        lab.submit(&format!("{by_name} --array=7,12 -o 'array-%A_%3a'"), "echo ran");
        lab.assert_unharmed();
        let files = lab.alice("grep -rlx ran . | sort");
        assert_eq!(files.lines().count(), patterns.len() + 2);
        assert_eq!(lab.alice("grep -rl 'Batch Job Summary' . | sort"), files, "{install:?}");
    }
}

#[scenario(slow, each_release)]
fn a_job_costs_one_question_to_slurmctld_and_at_most_three_connections_to_slurmdbd() {
    let lab = Lab::of(3).start();
    lab.root("sdiag -r");
    let before = lab.slurmdbd_connections();
    let job = lab.submit("-N3 --gres=gpu:1", "gpuload");
    job.report();
    until("the watcher to end", || lab.processes("n1").is_empty());
    assert_eq!(lab.slurmctld_questions(), 1);
    let connections = lab.slurmdbd_connections() - before;
    assert!((2..=3).contains(&connections), "{connections}");
    job.completed().assert_exact([1, 1, 100, 100]);
}

/// Before 23.11, libslurm can't send to such a node.
#[scenario(slow, each_release)]
fn dynamic_nodes_reach_each_other() {
    let lab = Lab::of(3).release(layout::USUAL_RELEASE).dynamic_nodes().start();
    lab.submit("-N3 --gres=gpu:1", LOAD_BY_NODE).completed().assert_exact([6, 3, 300, 600]);
    lab.assert_unharmed();
}

#[scenario(slow, each_release)]
fn the_hosts_figures_are_found_with_cgroups() {
    let lab = Lab::of(2).slurm_conf("PrologFlags=Alloc,Contain").start();
    let outcome = lab.submit("-N2 --gres=gpu:1 --mem=300", LOAD_BY_NODE).completed();
    outcome.assert_exact([3, 2, 200, 300]);
    assert_eq!(outcome.record.gpuacct.hostmem_limit, Some(600 << 20), "{}", outcome.comment);
}

/// libslurm loads the topology plugin to send, even to one node.
#[scenario(slow, each_release)]
fn nodes_reach_each_other_under_a_topology_plugin() {
    let tree = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n";
    let routing = match gpuacct_lab::layout::release().as_str() {
        "22.05" => "RoutePlugin=route/topology",
        _ => "TopologyParam=RouteTree",
    };
    let lab = Lab::of(3).slurm_conf(&format!("TopologyPlugin=topology/tree\n{routing}"));
    let lab = lab.file("/etc/slurm/topology.conf", tree).start();
    lab.submit("-N3 --gres=gpu:1", crate::LOAD_BY_NODE).completed().assert_exact([6, 3, 300, 600]);
    assert_eq!(lab.syslog(), [""; 0]);
}
