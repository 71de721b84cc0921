//! What a node knows of a job besides its usage: where it stands, what its script and output
//! hold, and what was done about it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::js1::Js1Node;
use crate::units::combine;
use crate::{Intervention, Output, Script, ScriptLines, Sensors, Vendor};

const GROUPS_COUNTED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Placement {
    /// The number of GPUs on the node that has the fewest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_gpus: Option<u64>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub vendors: BTreeSet<Vendor>,
    #[serde(skip_serializing_if = "Sensors::are_plain")]
    pub sensors: Sensors,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub cliques: BTreeSet<(String, u32)>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub blocks: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub script: ScriptLines,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_sizes: Option<Script>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<Intervention>,
    /// Where the site asks for JS1, this has every node's figures. A sample of the nodes would skew
    /// its readers' means.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub js1: BTreeMap<String, Js1Node>,
}

impl Placement {
    pub fn merge(&mut self, other: Self) {
        self.node_gpus = combine(self.node_gpus, other.node_gpus, Ord::min);
        self.vendors.extend(other.vendors);
        self.sensors = self.sensors.and(other.sensors);
        keep_first(&mut self.cliques, other.cliques);
        keep_first(&mut self.blocks, other.blocks);
        self.script.extend(other.script);
        self.script_sizes = self.script_sizes.take().or(other.script_sizes);
        self.output = self.output.take().or(other.output);
        self.idle = self.idle.take().or(other.idle);
        self.js1.extend(other.js1);
    }
}

fn keep_first<T: Ord>(kept: &mut BTreeSet<T>, more: BTreeSet<T>) {
    kept.extend(more);
    while kept.len() > GROUPS_COUNTED {
        kept.pop_last();
    }
}
