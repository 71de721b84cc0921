//! Nodes that are containers, whose driver names no process, or names those of the host.

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Reason, Status};
use gpusim::spec::{Accounting, GpuSpec, Pids};

use crate::assert_near;

/// Each node's driver has another way to name a process. The last takes each for the node's init.
fn cluster(accounting: Accounting) -> Lab {
    let hardware = move |node: usize, gpus: &mut Vec<GpuSpec>| {
        let pids = [Pids::Hidden, Pids::Foreign, Pids::Fixed(1)][node - 1];
        gpus.iter_mut().for_each(|gpu| (gpu.pids, gpu.accounting) = (pids, accounting));
    };
    Lab::of(3).hardware(hardware).start()
}

fn each_job_gets_its_four_figures(lab: &Lab) {
    let script = "srun gpuload --util 95 --secs 12 --mib 8192";
    let submit = |node| lab.submit(&format!("-w {node} --gres=gpu:1"), script);
    for job in ["n1", "n2", "n3"].map(submit) {
        let outcome = job.completed();
        assert_near(outcome.record.gpusecs, 11, 2, &outcome);
        let [gpusecs, maxgpusecs, maxmem, summem] = outcome.figures();
        assert_eq!((maxgpusecs, maxmem, summem), (gpusecs, Some(8192), Some(8192)));
        let details = &outcome.record.gpuacct;
        assert_eq!(
            (details.status, details.per_node[0].programs.len()),
            (Status::Used, 0),
            "{details:?}"
        );
        let report = job.report();
        assert!(report.contains("\nEfficient: ") && !report.contains("Incomplete"), "{report}");
        let is_sampled =
            [Reason::AccountingOff, Reason::AccountingHidden].map(|why| outcome.gives(why));
        assert_eq!(details.complete, is_sampled == [false; 2], "{}", outcome.comment);
    }
    lab.assert_unharmed();
}

#[test]
fn a_job_with_a_whole_gpu_is_measured_where_accounting_is_forbidden() {
    each_job_gets_its_four_figures(&cluster(Accounting::Forbidden));
}

#[scenario(slow)]
fn a_job_with_a_whole_gpu_is_measured_where_accounting_can_be_turned_on() {
    each_job_gets_its_four_figures(&cluster(Accounting::Off));
}

#[scenario(slow)]
fn a_job_that_leaves_its_gpu_alone_is_unused() {
    let lab = cluster(Accounting::Forbidden);
    let outcome = lab.submit("-N3 --gres=gpu:1", "srun sleep 4").completed();
    assert_eq!((outcome.record.gpuacct.status, outcome.figures()), (Status::Unused, [Some(0); 4]));
}

#[scenario(slow)]
fn use_that_began_before_the_job_is_not_the_jobs() {
    let lab = cluster(Accounting::Forbidden);
    let nodes = ["n1", "n2", "n3"];
    for node in nodes {
        lab.on(node, "setsid -f gpuload --secs 900 --mib 8192 >&- 2>&-");
        until("the stray program to start", || lab.driver(node).contexts == 1);
    }
    for job in nodes.map(|node| lab.submit(&format!("-w {node} --gres=gpu:1"), "sleep 6")) {
        let outcome = job.completed();
        assert!(
            outcome.figures().iter().flatten().all(|&figure| figure == 0),
            "{}",
            outcome.comment
        );
        assert!(!job.report().contains("Efficient"), "{}", job.report());
    }
}

#[scenario(slow)]
fn on_a_shared_gpu_nobody_is_given_unnamed_work() {
    let lab = cluster(Accounting::Forbidden);
    let idle = ["n1", "n2", "n3"].map(|node| {
        let options = format!("-w {node} --gres=shard:1");
        let idle = lab.submit(&options, "pause");
        idle.await_pause();
        (idle, lab.submit_as("bob", &options, "gpuload --secs 5 --mib 8192"))
    });
    for (idle, busy) in idle {
        busy.await_end();
        let outcome = idle.resume().completed();
        assert!(
            outcome.figures().iter().flatten().all(|&figure| figure == 0),
            "{}",
            outcome.comment
        );
    }
}
