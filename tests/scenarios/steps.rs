//! Each step gets its own GPU time.

use gpuacct_lab::{Lab, Setup};
use gpuacct_marks::scenario;

use crate::{ADVISE_ALL, assert_near, gpuacct};

fn a_pipeline_shows_which_step_idles(setup: Setup) {
    let lab = setup
        .config(&format!(
            "{ADVISE_ALL}off = ['idle_cpu', 'memory_over_asked', 'spread_thin', 'sleep']"
        ))
        .start();
    let script = "srun gpuload --secs 4 --mib 100; srun sleep 6; srun -N1 -n1 gpuload --secs 4 --mib 300; gpuload --secs 3 --mib 50";
    let job = lab.submit("-N2 --gres=gpu:1", script);
    let outcome = job.completed();
    let steps = &outcome.record.gpuacct.steps;
    for (id, busy_ms, mib) in
        [("0", 8000, Some(100)), ("1", 0, None), ("2", 4000, Some(300)), ("batch", 3000, Some(50))]
    {
        assert_near(steps[id].busy_ms, busy_ms, 300, &outcome);
        assert_eq!(steps[id].peak_bytes.map(|bytes| bytes >> 20), mib, "{}", outcome.comment);
    }
    assert_near(Some(steps["1"].ms), 6500, 2000, &outcome);
    assert!(job.report().contains("Step 1 left the 2 GPUs idle"), "{}", job.report());
    assert_eq!(gpuacct(&lab, "alice", &format!("show {}.1", job.id))[0]["working_pct"], 0);
    lab.assert_unharmed();
}

#[scenario(each_release)]
fn with_cgroups() {
    a_pipeline_shows_which_step_idles(Lab::of(2));
}

#[scenario(each_release)]
fn by_their_daemons_alone() {
    a_pipeline_shows_which_step_idles(Lab::of(2).without_cgroups());
}
