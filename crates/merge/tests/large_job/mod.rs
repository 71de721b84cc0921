//! 10,000 nodes of 8 GPUs, through the real tree, messages and merge.

use gpuacct_config::Config;
use gpuacct_lab::made_up;
use gpuacct_merge::Tree;
use gpuacct_protocol::message::MAX_BYTES;
use gpuacct_record::{Record, Tally};

pub const NODES: u32 = 10_000;

pub fn usage(position: u32) -> gpuacct_record::NodeUsage {
    made_up::node(position, 8, u64::from(position) * 104_729)
}

fn collect(tree: Tree, position: u32) -> Tally {
    // A stand-in for its parent takes its siblings' messages too.
    assert!(tree.children(position).len() * 2 <= 64);
    let received = tree.children(position).map(|child| {
        assert_eq!(tree.parent(child), Some(position));
        let json = serde_json::to_vec(&collect(tree, child)).unwrap();
        assert!(json.len() < MAX_BYTES as usize / 10);
        serde_json::from_slice(&json).unwrap()
    });
    Tally::merge_all(received.chain([Tally::of_node(position, usage(position))]))
}

pub fn record() -> Record {
    let tree = Tree { nodes: NODES, fan_in: Config::default().fan_in };
    collect(tree, 0).record(&made_up::names(NODES))
}
