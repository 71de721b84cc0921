//! How stalls and steps merge, and that they fit into the record.

use gpuacct_lab::made_up::{names, node};
use gpuacct_record::{MAX_RECORD_BYTES, NodeUsage, Record, Step, Stopped, Stretch, Tally};

const START_MS: i64 = 1_800_000_000_000;

fn record_of(nodes: u32, change: impl Fn(u32, &mut NodeUsage)) -> Record {
    let tally = |position| {
        let mut usage = node(position, 8, 0);
        change(position, &mut usage);
        Tally::of_node(position, usage)
    };
    Tally::merge_all((0..nodes).map(tally)).record(&names(nodes))
}

#[test]
fn a_job_stalls_only_while_all_of_its_nodes_do() {
    let stalls = |last: Option<(i64, i64)>| {
        let record = record_of(3, |position, usage| {
            let span = [Some((100, 900)), Some((200, 1000)), last][position as usize];
            usage.course.stalls = span.map(|(from, to)| {
                let (from_ms, to_ms, waiting) =
                    (START_MS + from * 1000, START_MS + to * 1000, position != 1);
                let first = Stopped {
                    went_on_to_wait: waiting,
                    at_ms: from_ms,
                    node: position.to_string(),
                    gpu: 0,
                    tied: false,
                };
                vec![Stretch { from_ms, to_ms, waiting, first: Some(first), ..Stretch::default() }]
            });
        });
        let stalls = record.gpuacct.stalls.into_iter();
        stalls
            .map(|stall| (stall.start - START_MS / 1000, stall.secs, stall.node.unwrap()))
            .collect::<Vec<_>>()
    };
    // The node that fell idle is named, though another began to wait earlier.
    assert_eq!(stalls(Some((150, 800))), [(200, 600, "1".to_owned())]);
    assert_eq!((stalls(Some((950, 1200))), stalls(None)), (vec![], vec![]));
}

#[test]
fn a_large_job_with_many_steps_keeps_its_longest_and_its_stalls_within_the_bound() {
    let record = record_of(500, |position, usage| {
        let step = |id: u32| Step {
            start: Some(1_800_000_000),
            ms: id.into(),
            gpu_ms: 1 << 40,
            busy_ms: Some(1 << 39),
            waiting_ms: Some(1 << 38),
            peak_bytes: Some(1 << 36),
        };
        usage.course.steps =
            (position * 20..position * 20 + 20).map(|id| (id.to_string(), step(id))).collect();
    });
    let details = &record.gpuacct;
    assert!(record.to_json().len() <= MAX_RECORD_BYTES && !details.per_node.is_empty());
    assert!(
        details.steps.contains_key("9999") && details.steps_seen > Some(details.steps.len() as u64)
    );
    assert_eq!(details.stalls.len(), 1);
    assert!(details.timeline.as_ref().unwrap().more.contains_key("working_pct"));
}

#[test]
fn no_gpu_is_named_as_the_first_if_another_stopped_with_it() {
    let named = |lead_ms: i64| {
        let record = record_of(3, |position, usage| {
            let stall = &mut usage.course.stalls.as_mut().unwrap()[0];
            stall.first.as_mut().unwrap().at_ms = START_MS - [0, lead_ms, 0][position as usize];
        });
        record.gpuacct.stalls[0].node.clone()
    };
    assert_eq!((named(2999), named(3000)), (None, Some(names(3)[1].clone())));
}
