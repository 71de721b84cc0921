//! Watchers, daemons, nodes and disks that fail.

use gpuacct_lab::{Install, Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Reason, Status};

use crate::{IMPATIENT, LOAD_BY_NODE, TITLE, forward, kill};

fn load_then_pause() -> String {
    format!("{LOAD_BY_NODE}; pause")
}

fn declare_down(lab: &Lab, node: &str) {
    lab.root(&format!("scontrol update NodeName={node} State=DOWN Reason=test"));
}

#[scenario(slow)]
fn watchers_killed_with_sigkill() {
    let lab = Lab::of(2).each_gpu(|gpu| gpu.persistence = true).start();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("{LOAD_BY_NODE}; pause; {LOAD_BY_NODE}"));
    job.await_pause();
    ["n1", "n2"].into_iter().for_each(|node| kill(&lab, node, "gpuacct-watch"));
    let outcome = job.resume().completed();
    outcome.assert_exact([6, 4, 200, 300]);
    assert!(outcome.gives(Reason::Interrupted));
    lab.assert_unharmed();
    assert_eq!(job.output().matches(TITLE).count(), 1);
}

#[scenario(slow)]
fn a_killed_watcher_without_persistence_mode_loses_the_mode() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1", "pause; gpuload --secs 2");
    job.await_pause();
    kill(&lab, "n1", "gpuacct-watch");
    let outcome = job.resume().completed();
    assert_eq!((outcome.record.gpuacct.status, outcome.figures()), (Status::Unknown, [None; 4]));
    outcome.assert_lacks(Reason::AccountingLost);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_corrupt_checkpoint() {
    let lab = Lab::of(1).each_gpu(|gpu| gpu.persistence = true).start();
    let corrupt = |file: &str| {
        let job = lab.submit("--gres=gpu:1", "gpuload --secs 2; pause");
        job.await_pause();
        kill(&lab, "n1", "gpuacct-watch");
        lab.on("n1", &format!("truncate -s 99 /run/gpuacct/job-{}/{file}", job.id));
        job.resume().report();
        job.completed()
    };
    // The driver still has what the GPUs' checkpoint had.
    corrupt("gpus.json").assert_exact([2, 2, 100, 100]);
    let outcome = corrupt("state.json");
    outcome.assert_lacks(Reason::CheckpointLost);
    let details = &outcome.record.gpuacct;
    assert_eq!(outcome.record.maxmem, Some(100 << 20));
    assert!(
        details.allocsecs >= Some(2) && details.measuredsecs.unwrap() <= details.allocsecs.unwrap()
    );
    lab.assert_unharmed();
}

#[scenario(slow)]
fn slurmd_and_slurmctld_restarted_in_mid_job() {
    let lab = Lab::of(2).start();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("{LOAD_BY_NODE}; pause; {LOAD_BY_NODE}"));
    job.await_pause();
    // slurmctld comes first, because it starts no step until the nodes have registered anew.
    lab.root("lab-head stop slurmctld; lab-head start slurmctld");
    for node in ["n1", "n2"] {
        lab.restart_slurmd(node);
    }
    job.resume().completed().assert_exact([6, 4, 200, 300]);
    job.report();
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_node_that_dies_and_its_late_epilog() {
    let lab = Lab::of(3).config(IMPATIENT).start();
    let job = lab.submit("-N3 --gres=gpu:1 --no-requeue", &load_then_pause());
    job.await_pause();
    lab.root("lab-node power_off n3");
    declare_down(&lab, "n3");
    let outcome = job.outcome();
    assert_eq!(outcome.figures(), [3, 2, 200, 300].map(Some));
    assert_eq!(outcome.record.gpuacct.missing, ["n3"]);
    assert_eq!(outcome.record.gpuacct.gpus, Some(3));
    outcome.assert_lacks(Reason::NodeMissing);
    assert!(job.report().contains("a node was lost (n3)"));

    lab.root("lab-node power_on n3; scontrol update NodeName=n3 State=RESUME");
    until("n3 to be back", || lab.root("sinfo -h -n n3 -o %t") == "idle");
    // As slurmd runs it for a job that it is told to abort.
    let told = "SLURM_JOB_ID=1 SLURM_JOB_UID=$(id -u alice) SLURM_JOB_GID=$(id -g alice) SLURM_JOB_USER=alice \
                SLURM_CLUSTER_NAME=lab SLURMD_NODENAME=n3 SLURM_NODELIST=n3 SLURM_JOB_WORK_DIR=/home/alice";
    lab.on("n3", &format!("env -i {told} /usr/libexec/gpuacct/epilog"));
    lab.assert_unharmed();
    assert_eq!(job.outcome().comment, outcome.comment);
    assert_eq!(job.output().matches(TITLE).count(), 1);
}

#[scenario(slow)]
fn a_node_that_was_cut_off_comes_back_with_its_watcher() {
    let lab = Lab::of(3).config(IMPATIENT).start();
    let job = lab.submit("-N3 --gres=gpu:1 --no-requeue", &load_then_pause());
    job.await_pause();
    lab.on("n3", "kill -STOP $(cat /run/slurmd.pid)");
    declare_down(&lab, "n3");
    let outcome = job.outcome();
    assert_eq!(outcome.record.gpuacct.reported, 2);
    lab.on("n3", "kill -CONT $(cat /run/slurmd.pid)");
    lab.root("scontrol update NodeName=n3 State=RESUME");
    lab.assert_unharmed();
    assert_eq!(job.outcome().comment, outcome.comment);
}

#[scenario(slow)]
fn when_the_first_node_dies_the_others_figures_still_arrive() {
    let lab = Lab::of(3).config(IMPATIENT).start();
    let job = lab.submit("-N3 --gres=gpu:1 --no-requeue", &load_then_pause());
    job.await_pause();
    lab.root("lab-node power_off n1");
    declare_down(&lab, "n1");
    lab.assert_unharmed_on(&["n2", "n3"]);
    let outcome = job.outcome();
    assert_eq!(outcome.figures(), [5, 3, 300, 500].map(Some));
    assert_eq!(outcome.record.gpuacct.missing, ["n1"]);
}

#[scenario(slow)]
fn a_tree_merges_exactly_and_around_a_dead_inner_node() {
    let lab = Lab::of(7).config(&format!("{IMPATIENT}[merge]\nfan_in = 2")).start();
    let load = "srun sh -c 'gpuload --secs 1 --mib ${SLURMD_NODENAME#n}00'";
    lab.submit("-N7 --gres=gpu:1", load).completed().assert_exact([7, 1, 700, 2800]);

    let job = lab.submit("-N7 --gres=gpu:1 --no-requeue", &format!("{load}; pause"));
    job.await_pause();
    lab.root("lab-node power_off n2");
    declare_down(&lab, "n2");
    let outcome = job.outcome();
    assert_eq!(outcome.figures(), [6, 1, 700, 2600].map(Some));
    assert_eq!(outcome.record.gpuacct.missing, ["n2"]);
    lab.await_log("standing in for n2");
    lab.assert_unharmed_on(&["n1", "n3", "n4", "n5", "n6", "n7"]);
}

#[scenario(slow, each_release)]
fn a_shrunk_job_counts_the_nodes_that_it_gave_back() {
    let lab = Lab::of(3).start();
    let shrink = "scontrol update JobId=$SLURM_JOB_ID NumNodes=1 >/dev/null";
    for (afterwards, figures) in
        [("gpuload --secs 3", [9, 4, 300, 600]), ("true", [6, 3, 300, 600])]
    {
        let job =
            lab.submit("-N3 --gres=gpu:1", &format!("{LOAD_BY_NODE}; {shrink}; {afterwards}"));
        job.completed().assert_exact(figures);
        lab.assert_unharmed();
        assert_eq!(job.rows().iter().filter(|(_, comment)| !comment.is_empty()).count(), 1);
        job.report();
    }
}

#[scenario(slow)]
fn without_alloc_a_node_that_ran_no_step_is_unwatched() {
    let lab = Lab::of(2)
        .install(Install::None)
        .slurm_conf("Prolog=/usr/libexec/gpuacct/prolog\nEpilog=/usr/libexec/gpuacct/epilog");
    let lab = lab.start();
    lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE).completed().assert_exact([3, 2, 200, 300]);
    let outcome = lab.submit("-N2 --gres=gpu:1", "gpuload").completed();
    assert_eq!((outcome.record.gpusecs, outcome.node("n2").busy_ms), (Some(1), None));
    outcome.assert_lacks(Reason::NotWatched);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn full_state_folders() {
    let fill = "mkdir -m 700 /run/gpuacct
        for it in /run/gpuacct /var/lib/gpuacct; do mount -t tmpfs -o size=4k tmpfs $it; head -c 4k /dev/zero >$it/filler; done";
    let lab = Lab::of(2).install(Install::Both).on_each_node(fill).start();
    let job = lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE);
    job.completed().assert_exact([3, 2, 200, 300]);
    lab.await_log("No space left on device");
    for node in ["n1", "n2"] {
        lab.on(node, "rm /run/gpuacct/filler /var/lib/gpuacct/filler");
    }
    lab.assert_unharmed();
    assert_eq!(job.output().matches(TITLE).count(), 1);
}

#[scenario(slow)]
fn read_only_state_folders() {
    let lock = "mkdir /run/gpuacct; for it in /run/gpuacct /var/lib/gpuacct; do mount -t tmpfs -o ro tmpfs $it; done";
    let lab = Lab::of(1).on_each_node(lock).start();
    let outcome = lab.submit("--gres=gpu:1", "gpuload").completed();
    assert_eq!(outcome.record.gpuacct.status, Status::Unknown);
    outcome.assert_lacks(Reason::NotWatched);
    lab.await_log("Read-only file system");
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_helper_that_is_missing_or_panics() {
    let lab = Lab::of(1).start();
    lab.root("cd /usr/libexec/gpuacct; mv watcher watcher.away");
    let missing = lab.submit("--gres=gpu:1", "gpuload");
    missing.await_end();
    lab.await_log("/usr/libexec/gpuacct/watcher: No such file");
    // Rust ends a program that panics with status 101.
    lab.root(
        "cd /usr/libexec/gpuacct; printf '#!/bin/sh\\nexit 101\\n' >watcher; chmod +x watcher",
    );
    let panicked = lab.submit("--gres=gpu:1", "gpuload");
    panicked.await_end();
    lab.root("cd /usr/libexec/gpuacct; mv watcher.away watcher");
    lab.on("n1", "gpuacct flush");
    for job in [missing, panicked] {
        job.completed().assert_lacks(Reason::NotWatched);
    }
    lab.root("rm -r /usr/libexec/gpuacct");
    lab.submit("--gres=gpu:1", "gpuload").await_end();
    lab.assert_unharmed();
    assert_eq!(lab.root("sacct -j 3 -XnP -o State"), "COMPLETED");
}

#[scenario(slow)]
fn a_watcher_whose_epilog_never_comes_ends_by_itself() {
    let hooks = "PrologFlags=Alloc\nProlog=/usr/libexec/gpuacct/prolog";
    let lab = Lab::of(1)
        .install(Install::None)
        .slurm_conf(hooks)
        .config("deadlines.orphan_secs = 15")
        .start();
    let job = lab.submit("--gres=gpu:1", "gpuload --secs 2");
    job.await_end();
    lab.on("n1", "sleep 8; gpuload --processes 20 --secs 0.1 --mib 900");
    let outcome = job.completed();
    assert_eq!(outcome.figures(), [2, 2, 100, 100].map(Some), "{}", outcome.comment);
    outcome.assert_lacks(Reason::NoEpilog);
    // The simulated GPU draws 50 W, and 250 W more while it is busy.
    assert!(outcome.gpu().joules.unwrap() < 500 + 50 * 11, "{}", outcome.comment);
    lab.await_log("no epilog ran");
    lab.assert_unharmed();
}

#[scenario(slow)]
fn nodes_of_other_versions_serve_the_same_job() {
    let only_on_n1 = "[[ $NODE == n1 ]] || mount -t tmpfs tmpfs /usr/libexec/gpuacct";
    let lab = Lab::of(3).on_each_node(only_on_n1).start();
    let job = lab.submit("-N3 --gres=gpu:1", "gpuload; pause");
    job.await_pause();
    lab.root(&forward("n1", &job.id, include_str!("../fixtures/part-v1.json")));
    lab.root(&forward("n1", &job.id, include_str!("../fixtures/part-of-a-later-version.json")));
    let outcome = job.resume().completed();
    assert_eq!(outcome.figures(), [6, 3, 300, 600].map(Some));
    assert_eq!(outcome.record.gpuacct.reported, 3);
    assert!(outcome.gives(Reason::Other));
}

#[scenario(slow)]
fn a_job_whose_only_node_crashes_still_gets_a_record() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1 --no-requeue", "gpuload; pause");
    job.await_pause();
    lab.root("lab-node power_off n1");
    declare_down(&lab, "n1");
    lab.root("lab-node power_on n1; scontrol update NodeName=n1 State=RESUME");
    lab.submit("", "true").completed();
    let outcome = job.outcome();
    assert_eq!((outcome.record.gpuacct.status, outcome.figures()), (Status::Unknown, [None; 4]));
    assert!(outcome.state.starts_with("NODE_FAIL") && !outcome.record.gpuacct.complete);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn an_attempt_that_had_no_epilog_does_not_swallow_the_next() {
    let epilog = "#!/bin/sh\n[ -e /srv/skip ] || exec /usr/libexec/gpuacct/epilog\n";
    let hooks = "PrologFlags=Alloc\nProlog=/usr/libexec/gpuacct/prolog\nEpilog=/etc/slurm/epilog";
    let lab = Lab::of(1)
        .install(Install::None)
        .slurm_conf(hooks)
        .file("/etc/slurm/epilog", epilog)
        .start();
    let job = lab.submit("--gres=gpu:1", "gpuload --secs $((SLURM_RESTART_COUNT + 1)); pause");
    let id = &job.await_pause().id;
    // A folder that is slow to remove must not pass for the second attempt's.
    lab.on("n1", &format!("cd /run/gpuacct/job-{id} && seq 10000 | xargs touch"));
    lab.root(&format!("touch /srv/skip; scontrol requeue {id}"));
    lab.await_log("an earlier attempt had no epilog here");
    let first = job.outcomes(1).remove(0);
    assert_eq!(first.figures(), [1, 1, 100, 100].map(Some));
    first.assert_lacks(Reason::NoEpilog);
    lab.root("rm /srv/skip");
    until("the second attempt's end", || {
        lab.root("rm -f /home/alice/paused-*; squeue -h").is_empty()
    });
    job.outcomes(2)[1].assert_exact([2, 2, 100, 100]);
    lab.assert_unharmed();
}
