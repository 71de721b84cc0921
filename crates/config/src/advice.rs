//! What the report advises, and from which thresholds on.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use serde::Deserialize;

use crate::error::Cause;

/// The built-in findings, by the names that `advice.off` and `advice.links` take.
pub const FINDINGS: [&str; 40] = [
    "unused_gpu",
    "low_gpu_use",
    "mig_fits",
    "slow_start",
    "idle_tail",
    "straggler",
    "starved_gpu",
    "throttled",
    "gpu_memory_full",
    "spread_thin",
    "many_cores",
    "idle_cpu",
    "serial",
    "memory_over_asked",
    "out_of_memory",
    "time_over_asked",
    "time_limit_reached",
    "sleep",
    "no_srun",
    "cpu_gromacs",
    "cpu_amber",
    "hung",
    "waiting",
    "slow_gpu",
    "regular_pauses",
    "slow_input",
    "no_tensor_cores",
    "idle_step",
    "small_files",
    "file_wait",
    "few_cores",
    "ethernet",
    "memory_pressure",
    "far_from_gpu",
    "many_threads",
    "few_threads",
    "gromacs_launcher",
    "gromacs_threads",
    "gromacs_nodes",
    "gromacs_grompp",
];
/// With this limit, the line numbers always fit into the record.
pub const MAX_PATTERNS: usize = 32;
const MAX_NAME_BYTES: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub min_secs: u64,
    pub trust_samples: bool,
    pub hung_secs: u64,
    pub slow_gpu_pct: u64,
    pub paused_pct: u64,
    pub stalled_pct: u64,
    pub opens_per_sec: u64,
    pub efficient_pct: u64,
    pub low_gpu_pct: u64,
    pub very_low_gpu_pct: u64,
    pub mig_pct: u64,
    pub slow_start_pct: u64,
    pub idle_tail_pct: u64,
    pub straggler_points: u64,
    pub full_cpu_pct: u64,
    pub throttled_pct: u64,
    pub full_gpu_memory_pct: u64,
    /// A job whose GPUs' memory is this full is not called wasteful. 0 spares none.
    pub spare_memory_pct: u64,
    pub cores_per_gpu: u64,
    pub idle_cpu_pct: u64,
    pub low_memory_pct: u64,
    pub low_time_pct: u64,
    pub very_low_time_pct: u64,
    /// If this is empty, the profiles of the GPU's model are used.
    pub mig_profiles: Vec<MigProfile>,
    pub off: BTreeSet<String>,
    pub links: BTreeMap<String, String>,
    pub patterns: Vec<Pattern>,
}

impl Default for Advice {
    fn default() -> Self {
        Self {
            min_secs: 300,
            trust_samples: true,
            hung_secs: 300,
            slow_gpu_pct: 15,
            paused_pct: 15,
            stalled_pct: 20,
            opens_per_sec: 50,
            efficient_pct: 50,
            low_gpu_pct: 25,
            very_low_gpu_pct: 15,
            mig_pct: 15,
            slow_start_pct: 20,
            idle_tail_pct: 20,
            straggler_points: 25,
            full_cpu_pct: 90,
            throttled_pct: 20,
            full_gpu_memory_pct: 95,
            spare_memory_pct: 0,
            cores_per_gpu: 12,
            idle_cpu_pct: 50,
            low_memory_pct: 10,
            low_time_pct: 60,
            very_low_time_pct: 10,
            mig_profiles: Vec::new(),
            off: BTreeSet::new(),
            links: BTreeMap::new(),
            patterns: Vec::new(),
        }
    }
}

/// A size of MIG instance, such as `2g.20gb`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct MigProfile {
    pub slices: u64,
    pub gigabytes: u64,
}

impl TryFrom<String> for MigProfile {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let parse = || {
            let (slices, gigabytes) = name.strip_suffix("gb")?.split_once("g.")?;
            let (slices, gigabytes): (u8, u16) = (slices.parse().ok()?, gigabytes.parse().ok()?);
            Some(Self { slices: slices.into(), gigabytes: gigabytes.into() })
        };
        parse().ok_or_else(|| format!("{name:?} is not a MIG profile such as \"1g.10gb\""))
    }
}

impl std::fmt::Display for MigProfile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}g.{}gb", self.slices, self.gigabytes)
    }
}

/// A site's own finding, for each line of a job's script that matches.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub name: String,
    pub regex: String,
    pub text: String,
    pub fix: Option<String>,
}

impl Pattern {
    pub(crate) fn check(&self, earlier: &[Self]) -> Result<(), Cause> {
        let name = &self.name;
        check_name(name)?;
        if FINDINGS.contains(&name.as_str()) || earlier.iter().any(|pattern| pattern.name == *name)
        {
            return Err(Cause::NameTaken(name.clone()));
        }
        if earlier.len() == MAX_PATTERNS {
            return Err(Cause::TooManyPatterns(MAX_PATTERNS));
        }
        Regex::new(&self.regex)?;
        Ok(())
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Cause> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let is_good = (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain);
    is_good.then_some(()).ok_or(Cause::BadName(MAX_NAME_BYTES))
}
