//! What a node knows of a job by name: its file systems, its software and the node's power meter.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Vendor;
use crate::units::{add_known, combine, is_false, sum_known};

/// A merge keeps this many of each kind of name.
const NAMES_MERGED: usize = 16;
/// Each node brings only its busiest to the merge, and the record keeps the busiest of those.
const FILE_SYSTEMS_STORED: usize = 4;

/// One node's detail, or that of several after a merge.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostDetail {
    /// Those that were used, by their mount points.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub file_systems: BTreeMap<String, FileSystem>,
    #[serde(skip_serializing_if = "Software::is_empty")]
    pub software: Software,
    pub meter: Option<PowerMeter>,
}

/// What the job's nodes did on one file system.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct FileSystem {
    /// This is `lustre`, `nfs` or `gpfs`.
    pub kind: String,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    pub reads: Option<u64>,
    pub writes: Option<u64>,
    pub metadata_ops: Option<u64>,
    pub opens: Option<u64>,
    /// The time that all operations took, added up.
    pub wait_ms: Option<u64>,
    /// Another job was on one of the nodes, and its use is included.
    #[serde(skip_serializing_if = "is_false")]
    pub shared: bool,
}

/// Names found in the job's processes. They are the user's text.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Software {
    /// The names of the site's own patterns that matched.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub applications: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub frameworks: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub modules: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub containers: BTreeSet<String>,
    /// Versions of CUDA's runtime, as far as the library's file name tells them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub cuda: BTreeSet<String>,
    /// Versions of NCCL, by the same rule.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub nccl: BTreeSet<String>,
    /// Whether a process had a CUDA library loaded. It is false only if one that computed had none.
    pub loaded_cuda: Option<bool>,
    /// A process had a ROCm library loaded.
    #[serde(skip_serializing_if = "is_false")]
    pub loaded_rocm: bool,
}

/// Where a node's energy was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PowerMeter {
    #[strum(to_string = "Cray's counters")]
    Cray,
    /// ACPI's power meter, or the sensors of Grace modules.
    #[strum(to_string = "power sensors")]
    Hwmon,
    #[strum(to_string = "IPMI")]
    Ipmi,
    /// It covers CPUs and main memory, and the GPUs' own counters are added.
    #[strum(to_string = "RAPL")]
    Rapl,
    /// The nodes had different meters, or one that only a later version knows.
    #[serde(other)]
    #[strum(to_string = "several meters")]
    Other,
}

impl PowerMeter {
    /// This is under what firmware gives for "unknown", which is all ones in 15, 16 or 32 bits.
    pub const MAX_NODE_WATTS: u64 = 30_000;
}

impl HostDetail {
    pub(crate) fn merge(&mut self, other: Self) {
        for (name, more) in other.file_systems {
            self.file_systems.entry(name).or_default().add(more);
        }
        self.software.add(other.software);
        let both = |a, b| if a == b { a } else { PowerMeter::Other };
        self.meter = combine(self.meter, other.meter, both);
        // Names go by their order and not their use, so that the merge's order doesn't matter.
        while self.file_systems.len() > NAMES_MERGED {
            self.file_systems.pop_last();
        }
    }

    pub(crate) fn busiest_file_systems(&self) -> BTreeMap<String, FileSystem> {
        let mut all: Vec<_> = self.file_systems.clone().into_iter().collect();
        all.sort_by_key(|(_, used)| std::cmp::Reverse(used.load()));
        all.into_iter().take(FILE_SYSTEMS_STORED).collect()
    }
}

impl FileSystem {
    /// Lists its counters, always in one order.
    pub fn counters(&mut self) -> [&mut Option<u64>; 7] {
        let Self { read_bytes, written_bytes, reads, writes, metadata_ops, opens, wait_ms, .. } =
            self;
        [read_bytes, written_bytes, reads, writes, metadata_ops, opens, wait_ms]
    }

    pub fn add(&mut self, mut more: Self) {
        for (kept, more) in self.counters().into_iter().zip(more.counters()) {
            *kept = add_known(*kept, *more);
        }
        self.shared |= more.shared;
        self.kind = more.kind.max(std::mem::take(&mut self.kind));
    }

    pub fn bytes(&self) -> Option<u64> {
        add_known(self.read_bytes, self.written_bytes)
    }

    /// Ranks file systems. A metadata operation takes about as long as moving a MiB.
    pub fn load(&self) -> u64 {
        let metadata = self.metadata_ops.map(|count| count.saturating_mul(1 << 20));
        sum_known([self.bytes(), metadata, self.opens]).unwrap_or(0)
    }
}

impl Software {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a process had that vendor's runtime loaded, by the rule of `loaded_cuda`.
    pub fn loaded_runtime(&self, vendor: Vendor) -> Option<bool> {
        match vendor {
            Vendor::Nvidia => self.loaded_cuda,
            Vendor::Amd if self.loaded_rocm => Some(true),
            Vendor::Amd => self.loaded_cuda.map(|_| false),
            Vendor::Other => None,
        }
    }

    /// Lists each kind of name, in the singular.
    pub fn kinds(&self) -> [(&'static str, &BTreeSet<String>); 6] {
        [
            ("application", &self.applications),
            ("framework", &self.frameworks),
            ("cuda", &self.cuda),
            ("nccl", &self.nccl),
            ("container", &self.containers),
            ("module", &self.modules),
        ]
    }

    pub fn add(&mut self, more: Self) {
        self.loaded_cuda = self.loaded_cuda.max(more.loaded_cuda);
        self.loaded_rocm |= more.loaded_rocm;
        for (kept, more) in [
            (&mut self.applications, more.applications),
            (&mut self.frameworks, more.frameworks),
            (&mut self.cuda, more.cuda),
            (&mut self.nccl, more.nccl),
            (&mut self.containers, more.containers),
            (&mut self.modules, more.modules),
        ] {
            kept.extend(more);
            while kept.len() > NAMES_MERGED {
                kept.pop_last();
            }
        }
    }

    /// Keeps only what names nothing.
    pub fn drop_names(&mut self) {
        *self = Self {
            loaded_cuda: self.loaded_cuda,
            loaded_rocm: self.loaded_rocm,
            ..Self::default()
        };
    }
}
