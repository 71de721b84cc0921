//! The real reportseff and Job Defense Shield, on records that gpuacct wrote.

use gpuacct_lab::peers::{DEFENSE_SHIELD, REPORTSEFF, with_peers};
use gpuacct_lab::{Lab, layout};
use gpuacct_marks::scenario;

use crate::{IMPATIENT, gpuacct, refusal};

fn lab(config: &str) -> Lab {
    with_peers(Lab::of(2).release(layout::USUAL_RELEASE)).config(config).start()
}

#[scenario(slow)]
fn they_read_our_js1_and_print_our_figures_with_cgroups() {
    let lab = lab(&format!("record.format = 'js1'\n{IMPATIENT}"));
    let load = "srun sh -c 'gpuload --secs 10 --util $((20 + 20 * SLURM_NODEID)) --mib $((8156 + 32624 * SLURM_NODEID))'";
    let outcome = lab.submit("-N2 --gres=gpu:1 -t 5", load).completed();
    assert!(outcome.comment.starts_with("JS1:"));
    outcome.assert_exact([6, 4, 40_780, 48_936]);
    // Neither a job with no GPU nor one that couldn't be measured may trip them up.
    lab.submit("-t 5", "sleep 1").completed();
    lab.on("n2", "gpusim fail nvmlInit_v2 9");
    lab.submit_as("bob", "-w n2 --gres=gpu:1 -t 5", "sleep 1").completed();
    lab.on("n1", "mv /usr/libexec/gpuacct/watcher /root");
    let unwatched = lab.submit_as("bob", "-w n1 --gres=gpu:1 -t 5", "sleep 1");
    unwatched.await_end();
    lab.on("n1", "mv /root/watcher /usr/libexec/gpuacct; until gpuacct flush; do sleep 0.2; done");
    assert!(unwatched.completed().comment.starts_with("JS1:"));

    let ours = gpuacct(&lab, "alice", "show 1")[0]["busy_pct"].as_f64().unwrap();
    assert!((20.0..=30.0).contains(&ours));
    // Ours is a share of Slurm's whole seconds. JS1 has the time from prolog to epilog.
    let is_near = |theirs: f64| (ours - 5.0..=ours + 3.0).contains(&theirs);
    let printed = lab.root(&format!("{REPORTSEFF} -p --format JobID,GPUEff,GPUMem 1 2 3 4"));
    let rows: Vec<Vec<_>> = printed.lines().skip(1).map(|line| line.split('|').collect()).collect();
    let percent = |text: &str| text.trim_end_matches('%').parse::<f64>().unwrap();
    assert!(is_near(percent(rows[0][1])) && percent(rows[0][2]) == 30.0, "{printed}");
    assert!(rows[1..].iter().all(|row| row[1] == "---") && rows.len() == 4, "{printed}");

    let printed = lab.root(DEFENSE_SHIELD);
    let row = |user| printed.lines().find(|line| line.contains(user));
    let words: Vec<_> =
        row("alice").unwrap_or_else(|| panic!("{printed}")).split_whitespace().collect();
    assert!(is_near(percent(words[4])) && row("bob").is_none(), "{printed}");
}

/// As the docs warn.
#[scenario(slow)]
fn plain_json_is_the_default_and_crashes_job_defense_shield() {
    let lab = lab("");
    assert!(
        lab.submit("--gres=gpu:1 -t 5", "gpuload --secs 2").completed().comment.starts_with('{')
    );
    assert!(refusal(&lab, "head", "root", DEFENSE_SHIELD).contains("Traceback"));
    assert!(lab.root(&format!("{REPORTSEFF} 1")).contains("COMPLETED"));
}
