//! A meter as it is stored, apart from the types that compute.
//!
//! After an upgrade or a rollback in mid-job, another version reads this. So never rename or remove
//! a field here, and give each new one a default. The meter's own fields are free to change, as long
//! as its conversions from and to these types follow.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_os::clock::Now;
use gpuacct_record::{Fabric, Fault, Reason, RecentUse, Timeline};
use serde::{Deserialize, Serialize};

use crate::load::WorkingTime;
use crate::stalls::Stalls;
use crate::steps::StepMeter;
use crate::work::WorkMeter;
use crate::{Device, WaitingRule};

#[derive(Serialize, Deserialize)]
pub struct Meter {
    pub count: u64,
    pub gpus: Vec<Gpu>,
    pub began_us: i64,
    pub read_at: Now,
    pub exits_per_sec: u64,
    pub held: Coverage,
    pub busy: Coverage,
    pub timeline: Timeline,
    pub programs: BTreeSet<String>,
    pub faults: Vec<Fault>,
    pub reasons: BTreeSet<Reason>,
    #[serde(default)]
    pub rule: WaitingRule,
    #[serde(default)]
    pub stalls: Stalls,
    #[serde(default)]
    pub steps: StepMeter,
    #[serde(default)]
    pub recent: RecentUse,
    #[serde(default)]
    pub far_tasks: Option<BTreeSet<u32>>,
}

#[derive(Serialize, Deserialize)]
pub struct Gpu {
    pub device: Device,
    pub shared_now: bool,
    pub ever_shared: bool,
    pub lost: bool,
    pub read_us: i64,
    pub ledger: Option<Ledger>,
    pub sampling: bool,
    pub disagreement_us: u64,
    pub presence: BTreeMap<u32, Present>,
    pub watched: bool,
    pub has_hole: bool,
    pub was_busy: bool,
    pub baseline_bytes: u64,
    pub held: Coverage,
    pub sampled: Sampled,
    pub peak_bytes: u64,
    pub peak_sampled: bool,
    #[serde(flatten)]
    pub counters: AllCounters,
    pub pipes: ByName<(f64, u64)>,
    pub fabric: Option<Fabric>,
    pub reasons: BTreeSet<Reason>,
    pub known_from_us: Option<i64>,
    #[serde(default)]
    pub timeline: Timeline,
    #[serde(default)]
    pub latest: Latest,
    #[serde(default)]
    pub work: WorkMeter,
    #[serde(default)]
    pub working: WorkingTime,
    #[serde(default)]
    pub had_xid: bool,
}

/// Values by the name of a pipe or a counter. Names that this version doesn't know are skipped.
pub type ByName<T> = BTreeMap<String, T>;

pub fn by_name<K: ToString, T>(values: BTreeMap<K, T>) -> ByName<T> {
    values.into_iter().map(|(key, value)| (key.to_string(), value)).collect()
}

pub fn by_key<K: std::str::FromStr + Ord, T>(values: ByName<T>) -> BTreeMap<K, T> {
    values.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value))).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub struct Latest {
    pub util_pct: Option<u64>,
    pub mem_busy_pct: Option<u64>,
    pub used_bytes: Option<u64>,
    pub power_mw: Option<u64>,
    pub pipes: ByName<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Sampled {
    pub busy_us: Option<u64>,
    pub unattributed_us: Option<u64>,
    pub blind_us: u64,
}

#[derive(Serialize, Deserialize)]
pub struct AllCounters {
    pub counters: Counters,
    /// A checkpoint from before an upgrade has some of them here.
    #[serde(default, skip_serializing)]
    pub later_counters: Counters,
}

impl AllCounters {
    pub fn of(counters: impl Into<Counters>) -> Self {
        Self { counters: counters.into(), later_counters: Counters::default() }
    }

    pub fn joined<T: From<Counters>>(Self { mut counters, later_counters }: Self) -> T {
        counters.readings.extend(later_counters.readings);
        counters.current.extend(later_counters.current);
        counters.into()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counters {
    pub readings: ByName<(u64, u64)>,
    pub current: Vec<String>,
    pub fell: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Coverage {
    pub bounds: Option<(i64, i64)>,
    pub covered_us: u64,
    pub longest_gap_us: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    pub read_at: Now,
    pub finished: BTreeSet<(u32, u64)>,
    pub live: Vec<Process>,
    pub totals: Totals,
}

#[derive(Serialize, Deserialize)]
pub struct Totals {
    pub busy_us: Option<u64>,
    pub unattributed_us: Option<u64>,
    pub margin_us: u64,
    pub unsampled_us: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub key: (u32, u64),
    pub start_us: i64,
    pub skew_at_start_us: i64,
    pub owner: Owner,
    pub doubtful_from_us: Option<u64>,
    pub util_pct: Option<u64>,
    pub peak_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Present {
    pub owner: Owner,
    pub seen_us: i64,
    pub bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub mps_client: bool,
}

/// Whose a process on a GPU is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    ThisJob,
    OtherJob,
    /// It was there before the job.
    Inherited,
    /// It is in no job, or ended before it could be looked up.
    #[serde(other)]
    Unknown,
}

/// Converts both ways between a computing type and its stored form. The listed fields have the same
/// name in both and convert with `into`. Each field after `and` says how it is stored and restored.
macro_rules! stored_as {
    ($stored:ident for $own:ty { $($field:ident),* $(,)? }
     $(and $special:ident: $store:expr, $restore:expr;)*) => {
        impl From<$own> for $crate::checkpoint::$stored {
            fn from(own: $own) -> Self {
                Self { $($field: own.$field.into(),)* $($special: $store(own.$special),)* }
            }
        }

        impl From<$crate::checkpoint::$stored> for $own {
            fn from(stored: $crate::checkpoint::$stored) -> Self {
                Self { $($field: stored.$field.into(),)* $($special: $restore(stored.$special),)* }
            }
        }
    };
}

pub(crate) use stored_as;

/// Converts each item of a list.
pub fn each<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}
