//! Demand, set against a real cluster's nodes, partitions and events.

use gpuacct_lab::portal::columns;
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

use crate::gpuacct;

#[scenario(each_release)]
fn all_gpus_are_taken_when_the_rest_are_drained_or_in_another_partitions_jobs() {
    let lab = Lab::of(2).gpus(2).slurm_conf("PartitionName=short Nodes=n1").start();
    lab.root("scontrol update NodeName=n2 State=DRAIN Reason=repair");
    let start = lab.now() - 20 * 3600;
    until("slurmdbd to have the drain", || {
        lab.sql("select count(*) from lab_event_table where node_name = 'n2' and reason = 'repair'")
            == "1"
    });
    lab.sql(&format!(
        "update lab_event_table set time_start = {} where reason = 'repair'",
        start + 6 * 3600
    ));
    let job = |id, gpus: &[Option<u64>], start_hour: i64, hours: u64, wait_hours: i64| {
        let story = Story::with(|story| {
            (story.id, story.gpus, story.wait_secs) = (id, vec![gpus.to_vec()], wait_hours * 3600);
            (story.start, story.secs) = (start + start_hour * 3600, hours * 3600);
        });
        (story.clone(), story.json())
    };
    // The first holds n1 for ten hours and opens one GPU. The second waits for the last five of those.
    lab.add_history([job(101, &[Some(100), None], 0, 10, 0), job(102, &[Some(100)], 10, 1, 5)]);
    let keys = [
        "partition",
        "gpus",
        "peak_gpus",
        "longest_wait_secs",
        "waited_gpu_hours",
        "full_hours",
        "full_waited_gpu_hours",
        "full_idle_gpu_hours",
    ];
    assert_eq!(
        columns(&gpuacct(&lab, "alice", "demand"), &keys),
        "normal|4|2|18000|5.0|4.0|4.0|4.0 short|2|2||0.0|10.0|0.0|10.0 (total)|4|2|18000|5.0|4.0|4.0|4.0"
    );

    lab.submit("--gres=gpu:2", "pause").await_pause();
    lab.submit("-p short --gres=gpu:2 --array=1-3", "true");
    until("the waiting tasks to count", || {
        let now = lab.now();
        let short =
            gpuacct(&lab, "alice", &format!("demand -r short -S uts{} -E uts{}", now - 2, now - 1));
        short[0]["full_waited_gpu_hours"].as_f64().map(|hours| (hours * 3600.0).round())
            == Some(6.0)
    });
}
