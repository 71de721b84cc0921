//! What earlier releases left on a node or send to it, as this gpuacct finds it after an upgrade.
//!
//! The fixtures are files that those releases wrote. Only their times are moved to the job at hand.

use gpuacct_lab::{Lab, assert_kept, until};
use gpuacct_marks::scenario;
use gpuacct_record::Reason;
use serde_json::Value;

use crate::{LOAD_BY_NODE, TITLE, forward, kill};

const STATE: &str = include_str!("../fixtures/state-v1.json");
const GPUS: &str = include_str!("../fixtures/gpus-v1.json");
const LATER_STATE: &str = include_str!("../fixtures/f412653/state.json");
const LATER_GPUS: &str = include_str!("../fixtures/f412653/gpus.json");
const MESSAGES: &str = include_str!("../fixtures/f412653/messages.jsonl");
const SPOOLED: &str = include_str!("../fixtures/spool-v1.json");

/// Adds `secs` to each time in `json`, whatever its unit.
fn later(json: &Value, secs: i64) -> Value {
    let moved = |number: i64| match number {
        1_798_000_000..1_799_000_000 => number + secs,
        1_798_000_000_000..1_799_000_000_000 => number + secs * 1000,
        1_798_000_000_000_000..1_799_000_000_000_000 => number + secs * 1_000_000,
        _ => number,
    };
    let field = |(key, value): (&String, &Value)| {
        (key.parse().map_or(key.clone(), |time| moved(time).to_string()), later(value, secs))
    };
    match json {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().map(|item| later(item, secs)).collect(),
        _ => json.as_i64().map_or(json.clone(), |number| moved(number).into()),
    }
}

fn put(lab: &Lab, node: &str, path: &str, json: &Value) {
    lab.on(node, &format!("umask 077; cat >{path} <<'END'\n{json}\nEND"));
}

#[test]
fn the_epilog_takes_up_the_checkpoints_of_a_killed_watcher_of_version_1() {
    take_up([STATE, GPUS]);
}

#[scenario(slow)]
fn the_epilog_takes_up_the_checkpoints_of_a_killed_watcher_of_f412653() {
    take_up([LATER_STATE, LATER_GPUS]);
}

#[test]
fn a_job_with_a_node_on_f412653_gets_a_whole_record() {
    let only_on_n1 = "[[ $NODE == n1 ]] || mount -t tmpfs tmpfs /usr/libexec/gpuacct";
    let lab = Lab::of(2).on_each_node(only_on_n1).start();
    let job = lab.submit("-N2 --gres=gpu:1", "gpuload --secs 1 --mib 100; sleep 5; pause");
    job.await_pause();
    let offer: Value = MESSAGES.lines().last().unwrap().parse().unwrap();
    let start: i64 = lab.root("SLURM_TIME_FORMAT=%s squeue -h -o %S").parse().unwrap();
    let offer = later(&offer, start - offer["offer"]["part"]["sender"]["start"].as_i64().unwrap());
    lab.root(&forward("n1", &job.id, &offer.to_string()));
    job.resume().completed().assert_exact([3, 2, 200, 300]);
    assert_eq!(job.report().matches(TITLE).count(), 1);
}

fn take_up(checkpoints: [&str; 2]) {
    let lab = Lab::of(2).each_gpu(|gpu| gpu.persistence = true).start();
    // The fixtures are of job 2 on n1, a few seconds after its start and after one second of load.
    lab.submit("-w n2", "true").await_end();
    let job = lab.submit("-N2 --gres=gpu:1", &format!("sleep 7; pause; {LOAD_BY_NODE}"));
    job.await_pause();
    kill(&lab, "n1", "gpuacct-watch");
    until("the sampler to end", || lab.processes("n1").is_empty());

    let now: Value = lab.on("n1", "cat /run/gpuacct/job-2/state.json").parse().unwrap();
    let [state, gpus]: [Value; 2] = checkpoints.map(|json| json.parse().unwrap());
    let start = |state: &Value| state["job"]["env"]["start"].as_i64().unwrap();
    let secs = start(&now) - start(&state);
    let mut state = later(&state, secs);
    state["clock"] = now["clock"].clone();
    put(&lab, "n1", "/run/gpuacct/job-2/state.json", &state);
    let mut gpus = later(&gpus, secs);
    // This driver never saw the fixture's process, and would seem to have lost it.
    gpus["Measuring"]["gpus"][0]["ledger"]["finished"] = Value::Array(Vec::new());
    put(&lab, "n1", "/run/gpuacct/job-2/gpus.json", &gpus);

    let outcome = job.resume().completed();
    outcome.assert_exact([4, 2, 200, 300]);
    // Only a meter that was taken up from its checkpoint gives this reason.
    assert!(outcome.node("n1").reasons.contains(&Reason::Interrupted), "{}", outcome.comment);
    assert_eq!(job.report().matches(TITLE).count(), 1);
    lab.assert_unharmed();
}

#[test]
fn flush_delivers_what_version_1_has_spooled() {
    let lab = Lab::of(3).start();
    lab.set_config("enabled = false");
    lab.submit("-w n3 --gres=gpu:1", "sleep 4").await_end();
    let start =
        || lab.root("SLURM_TIME_FORMAT=%s sacct -nXP -j 1 -s CD -S 1970-01-02 -E now -o start");
    until("slurmdbd to have the job", || !start().is_empty());
    let spooled: Value = SPOOLED.parse().unwrap();
    let secs = start().parse::<i64>().unwrap() - spooled["attempt"]["start"].as_i64().unwrap();
    let spooled = later(&spooled, secs);
    lab.on("n3", "mkdir -p -m 700 /var/lib/gpuacct/spool");
    put(&lab, "n3", "/var/lib/gpuacct/spool/1.json", &spooled);

    lab.set_config("");
    lab.on("n3", "gpuacct flush");
    let stored: Value = lab.root("sacct -nXP -j 1 -o admincomment").parse().unwrap();
    // Delivery takes the job's length from Slurm, which may count a second more or less.
    let mut expected = spooled["record"].clone();
    let elapsed = lab.root("sacct -nXP -j 1 -o elapsedraw");
    expected["gpuacct"]["allocsecs"] = elapsed.parse().unwrap();
    assert_kept(&expected, &stored);
    lab.assert_unharmed();
}
