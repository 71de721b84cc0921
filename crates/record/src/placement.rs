//! What a node knows of a job besides its usage: where it stands, and what its script holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::js1::Js1Node;
use crate::units::combine;
use crate::{Js1, Record, Tally};

/// The names of patterns that a job's script matches, each with its first line numbers.
pub type ScriptLines = BTreeMap<String, Vec<u32>>;

const GROUPS_COUNTED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Placement {
    /// On the node that has the fewest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_gpus: Option<u64>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub cliques: BTreeSet<(String, u32)>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub blocks: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub script: ScriptLines,
    /// Every node's, where the site asks for JS1. A sample of them would skew its readers' means.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub js1: BTreeMap<String, Js1Node>,
}

impl Placement {
    pub fn merge(&mut self, other: Self) {
        self.node_gpus = combine(self.node_gpus, other.node_gpus, Ord::min);
        keep_first(&mut self.cliques, other.cliques);
        keep_first(&mut self.blocks, other.blocks);
        self.script.extend(other.script);
        self.js1.extend(other.js1);
    }
}

fn keep_first<T: Ord>(kept: &mut BTreeSet<T>, more: BTreeSet<T>) {
    kept.extend(more);
    while kept.len() > GROUPS_COUNTED {
        kept.pop_last();
    }
}

/// The `add_` methods are for one node's tally, before any merge.
impl Tally {
    /// How many GPUs the node has, and its topology block.
    pub fn add_position(&mut self, node_gpus: Option<u64>, block: Option<String>) {
        self.placement.node_gpus = node_gpus;
        self.placement.blocks.extend(block);
    }

    pub fn add_script(&mut self, lines: ScriptLines) {
        self.placement.script = lines;
    }

    pub fn add_js1(&mut self) {
        let Some((from_ms, to_ms)) = self.span_ms else { return };
        for node in &self.nodes {
            let figures = Js1Node::new(node, to_ms.abs_diff(from_ms));
            self.placement.js1.insert(node.name.clone(), figures);
        }
    }

    /// `record` is this tally's. `None` where no node has called [`Self::add_js1`].
    pub fn js1(&self, record: &Record) -> Option<Js1> {
        let nodes = self.placement.js1.clone();
        (!nodes.is_empty()).then(|| Js1 { nodes, ..Js1::without_nodes(record) })
    }
}
