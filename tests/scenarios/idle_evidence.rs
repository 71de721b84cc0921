//! A job is cancelled only if it surely did nothing, could have worked, and was told.

use std::thread;

use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use gpuacct_record::Spared;
use gpusim::spec::Accounting;

use crate::idle::{POLICY, THREAT, cancelled, outlast_an_idle_job, survivor};

/// With these terms, a short request every few seconds is a blip.
const BLIPS: &str = "[idle]\nwarn_secs = 10\ncancel_secs = 20\nblip_pct = 20\n";
const REQUEST: &str = "gpuload --secs 0.2 --util 90 --idle-after 5.8";

#[scenario(slow)]
fn with_cgroups_a_lightly_used_server_is_warned_and_listed_and_a_forgotten_notebook_goes() {
    let lab = Lab::of(2).config(BLIPS).start();
    let server = lab.submit("-w n1 --gres=gpu:1", &format!("sleep 5; {REQUEST} --reopen 900"));
    let notebook = lab.submit("-w n2 --gres=gpu:1", "gpuload --secs 2 --idle-after 900");
    assert!(!cancelled(&notebook).blips);
    outlast_an_idle_job(&lab, "n2");
    let output = server.output();
    assert!(output.contains("has been idle but for short bursts for"), "{output}");
    assert!(output.contains("those bursts may be real work") && !output.contains(THREAT));
    assert_eq!(survivor(&lab, &server).spared, Some(Spared::Blips));
    let summary = lab.root("gpuacct summary");
    assert!(summary.contains("spared 1 job whose GPUs ran only short bursts: 1."), "{summary}");
    let replayed = || lab.root("gpuacct policy --sort job -nP -o job,action,spared");
    assert!(replayed().starts_with("1|warn|blips\n2|cancel|"), "{}", replayed());
    lab.set_config(&format!("{BLIPS}cancel_blips = true"));
    assert!(replayed().starts_with("1|cancel|"), "{}", replayed());
}

#[scenario(slow)]
fn with_cgroups_blips_are_work_if_a_count_rises_or_if_they_go_round_the_nodes() {
    let terms = "[idle]\nwarn_secs = 10\ncancel_secs = 30\nblip_pct = 20\ncancel_blips = true";
    let lab = Lab::of(4).config(terms).start();
    let bar = r#"printf '\rEvaluating: %d/900 [00:06<?, 6.00s/it]' $n >&2"#;
    let evaluation = lab.submit(
        "-w n4 --gres=gpu:1",
        &format!("sleep 5; for n in $(seq 900); do {REQUEST}; {bar}; done"),
    );
    // Each node is busy for 10 % of the time. Together they pass 20 % well before the job is due.
    let in_turn =
        "sleep $((8 + 2 * SLURM_NODEID)); gpuload --secs 0.9 --idle-after 8.1 --reopen 900";
    let pipeline = lab.submit("-N4 --gres=gpu:1", &format!("srun bash -c '{in_turn}'"));
    cancelled(&lab.submit("-w n4 --gres=gpu:1", &format!("sleep 5; {REQUEST} --reopen 900")));
    outlast_an_idle_job(&lab, "n4");
    for job in [evaluation, pipeline] {
        assert_eq!(survivor(&lab, &job).cancelled, None);
    }
}

#[scenario(slow)]
fn with_cgroups_a_gpu_that_is_only_sampled_counts_as_idle_only_while_nobody_has_it_open() {
    let sampled = Lab::of(1).each_gpu(|gpu| gpu.accounting = Accounting::Unsupported);
    let lab = sampled.config(POLICY).start();
    let open = lab.submit("--gres=gpu:1", "gpuload --secs 1 --idle-after 900");
    cancelled(&lab.submit("--gres=gpu:1", "gpuload --secs 1; sleep 900"));
    outlast_an_idle_job(&lab, "n1");
    assert_eq!(survivor(&lab, &open).spared, Some(Spared::Sampled));
}

#[scenario(slow, each_release)]
fn with_cgroups_only_a_terminal_that_shows_slurms_messages_counts_as_warned() {
    let lab = Lab::of(2).config(POLICY).start();
    let on_terminal = |command: &str| format!("SHELL=/bin/bash script -qc '{command}' /dev/null");
    let unseen = [
        on_terminal("srun -Q -w n1 --gres=gpu:1 sleep 900"),
        on_terminal("salloc --qu -w n1 --gres=gpu:1 sleep 900"),
        on_terminal("srun -w n1 --gres=gpu:1 sleep 900 2>/dev/null"),
        "srun -w n1 --gres=gpu:1 sleep 900 &>/dev/null".to_owned(),
    ];
    thread::scope(|scope| {
        let lab = &lab;
        for command in &unseen {
            scope.spawn(move || {
                lab.try_run("head", "alice", &format!("timeout 170 bash -c \"{command}\""))
            });
        }
        until("them to run", || lab.root("squeue -h -t R").lines().count() == unseen.len());
        let salloc = on_terminal("salloc -w n2 --gres=gpu:1 srun sleep 900");
        let said = lab.alice(&format!("{salloc} || true"));
        assert!(said.contains(THREAT), "{said}");
        cancelled(&lab.job(5));
        outlast_an_idle_job(lab, "n2");
        for id in 1..=unseen.len() {
            let idle = survivor(lab, &lab.job(id));
            assert_eq!((idle.warnings, idle.spared), (0, Some(Spared::Undelivered)));
        }
    });
}

#[scenario(slow)]
fn with_cgroups_a_job_that_may_be_waiting_for_lustre_or_fuse_is_spared() {
    let lab = Lab::of(3).config(&format!("{POLICY}exempt_users = ['alice']")).start();
    let waiting = ["ptlrpc_set_wait", "request_wait_answer"].map(|function| {
        let job = lab.submit("-w n1 --gres=gpu:1", "echo pid $$; exec sleep 900");
        let output = job.await_output("pid ");
        let pid = output.trim().rsplit(' ').next().unwrap();
        let made_up = format!("/run/{function}");
        let wchan = format!("/proc/{pid}/task/{pid}/wchan");
        lab.on("n1", &format!("printf {function} >{made_up}; mount --bind {made_up} {wchan}"));
        job
    });
    let osc = "/proc/fs/lustre/osc/scratch-OST0001-osc-ffff8800";
    lab.on("n2", &format!("mount -t tmpfs tmpfs /proc/fs; mkdir -p {osc}"));
    let server_is = |state| {
        lab.on("n2", &format!("printf 'scratch-OST0001_UUID\t{state}\n' >{osc}/ost_server_uuid"))
    };
    server_is("CONNECTING");
    let cut_off = lab.submit("-w n2 --gres=gpu:1", "sleep 900");
    lab.set_config(POLICY);
    cut_off.await_output("held up in the kernel");
    outlast_an_idle_job(&lab, "n3");
    for job in &waiting {
        assert_eq!(survivor(&lab, job).spared, Some(Spared::Blocked));
    }
    assert_eq!(cut_off.state(), "RUNNING");
    server_is("FULL");
    cancelled(&cut_off);
}
