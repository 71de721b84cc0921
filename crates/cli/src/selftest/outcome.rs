//! What the self-test found, as text and as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use gpuacct_record::units::{MIB, percent};
use gpuacct_record::{Node, Reason};
use serde::{Serialize, Serializer};

use crate::known_load::Tested;

/// A CUDA context takes a few hundred MiB of its own.
const MAX_CONTEXT_BYTES: u64 = 1024 * MIB;
const MOST_MISJUDGED_PCT: u64 = 10;
const MISJUDGES: &str =
    "FAILED: the rule takes work for waiting, so set a lower waiting.most_power_pct";
const UNKNOWN_MODEL: &str = "The rule doesn't know what this model draws while it is held and idle.\n\
    A job's waiting is unknown until its GPU has been seen so, or waiting.most_power_pct is set.";
const UNTOLD: &str = "Work can't be told from waiting on this GPU, so waiting is unknown and busy time counts as work.";

#[derive(Serialize)]
struct Check {
    expected: u64,
    measured: Option<u64>,
    min: u64,
    max: u64,
    source: Option<String>,
    ok: bool,
}

impl Check {
    fn new(
        expected: u64,
        measured: Option<u64>,
        [min, max]: [u64; 2],
        source: Option<String>,
    ) -> Self {
        let ok = measured.is_some_and(|measured| (min..=max).contains(&measured));
        Self { expected, measured, min, max, source, ok }
    }
}

/// Its key in JSON, its name for people, and whether this GPU has it.
type Source = (&'static str, &'static str, bool);

#[derive(Serialize)]
pub struct Outcome {
    pub ok: bool,
    gpu: Tested,
    busy_ms: Check,
    peak_bytes: Check,
    waiting: Waiting,
    #[serde(serialize_with = "by_key")]
    sources: Vec<Source>,
    notes: Vec<String>,
}

/// The share of each kernel's busy time that the rule took for waiting.
#[derive(Serialize)]
struct Waiting {
    of_waiting_kernel_pct: Option<u64>,
    of_working_kernel_pct: Option<u64>,
    told_apart: Option<bool>,
    /// The GPU gave all that the rule reads, so only its held power was lacking.
    #[serde(skip)]
    lacks_held_power: bool,
}

impl Waiting {
    fn of(waiting: &Node, working: &Node) -> Self {
        let share = |node: &Node| {
            let gpu = &node.per_gpu[0];
            percent(gpu.work_ms.as_ref()?.waiting?, gpu.busy_ms?)
        };
        let (of_waiting_kernel_pct, of_working_kernel_pct) = (share(waiting), share(working));
        let both = of_waiting_kernel_pct.zip(of_working_kernel_pct);
        let told_apart =
            both.map(|(waiting, working)| waiting >= 50 && working <= MOST_MISJUDGED_PCT);
        let told_work = working.per_gpu[0].work_ms.as_ref().and_then(|work| work.working);
        let lacks_held_power = of_waiting_kernel_pct.is_none() && told_work > Some(0);
        Self { of_waiting_kernel_pct, of_working_kernel_pct, told_apart, lacks_held_power }
    }

    /// Missing a wait loses a finding, but calling work waiting would blame a user.
    fn is_safe(&self) -> bool {
        self.of_working_kernel_pct <= Some(MOST_MISJUDGED_PCT)
    }

    fn sentence(&self) -> String {
        let (waiting, working) = match (self.of_waiting_kernel_pct, self.of_working_kernel_pct) {
            (Some(waiting), Some(working)) => (waiting, working),
            (_, Some(working)) if !self.is_safe() => {
                return format!(
                    "{MISJUDGES}.\nIt called {working} % of the working kernel's time waiting."
                );
            }
            _ if self.lacks_held_power => return UNKNOWN_MODEL.to_owned(),
            _ => return UNTOLD.to_owned(),
        };
        let result = match (self.told_apart, self.is_safe()) {
            (Some(true), _) => "The rule tells work from waiting on this GPU",
            (_, true) => {
                "The rule misses waiting on this GPU, so look at the settings under [waiting]"
            }
            (_, false) => MISJUDGES,
        };
        format!(
            "{result}.\nIt called {waiting} % of the waiting kernel's time waiting, and {working} % of the working one's."
        )
    }
}

fn by_key<S: Serializer>(sources: &[Source], to: S) -> Result<S::Ok, S::Error> {
    sources.iter().map(|&(key, _, has_it)| (key, has_it)).collect::<BTreeMap<_, _>>().serialize(to)
}

impl Outcome {
    pub fn new(tested: Tested, node: &Node, working: &Node, load_ms: u64, load_bytes: u64) -> Self {
        let gpu = &node.per_gpu[0];
        let error_ms = 1000 + load_ms / 20;
        let method = gpu.method.map(|method| format!("{method:?}").to_lowercase());
        let allowed = [load_ms.saturating_sub(error_ms), load_ms + error_ms];
        let busy_ms = Check::new(load_ms, gpu.busy_ms, allowed, method);
        let method = if gpu.peak_sampled { "sampling" } else { "accounting" };
        let method = gpu.peak_bytes.map(|_| method.to_owned());
        let allowed = [load_bytes, load_bytes + MAX_CONTEXT_BYTES];
        let peak_bytes = Check::new(load_bytes, gpu.peak_bytes, allowed, method);
        let (pipes, errors) =
            (gpu.pipes.clone().unwrap_or_default(), gpu.errors.clone().unwrap_or_default());
        let sources = vec![
            ("energy", "Energy", gpu.joules.is_some()),
            ("throttling", "Throttling", gpu.throttle_ms.is_some()),
            ("gpm", "SM and pipes (GPM)", pipes.sm_pct.is_some()),
            ("pcie_traffic", "PCIe traffic", pipes.pcie_mib.is_some()),
            ("nvlink_traffic", "NVLink traffic", pipes.nvlink_mib.is_some()),
            ("xid_errors", "Xid errors", !node.reasons.contains(&Reason::NoXidListener)),
            ("ecc_errors", "ECC errors", errors.ecc_uncorrected.is_some()),
            ("remapped_rows", "Remapped rows", errors.remapped_rows.is_some()),
            ("pcie_replays", "PCIe replays", errors.pcie_replays.is_some()),
            ("nvlink_errors", "NVLink errors", errors.nvlink.is_some()),
            ("nvlink_fabric", "NVLink fabric", gpu.fabric.is_some()),
        ];
        let mut notes: Vec<_> = node
            .reasons
            .iter()
            .map(|reason| format!("Note: {}.", reason.explanation(gpuacct_record::Vendor::Nvidia)))
            .collect();
        if node.reasons.contains(&Reason::AccountingOff) {
            notes.push(
                "To test accounting too, run this as root with --enable-accounting.".to_owned(),
            );
        }
        let waiting = Waiting::of(node, working);
        let ok = busy_ms.ok && peak_bytes.ok && waiting.is_safe();
        Self { ok, gpu: tested, busy_ms, peak_bytes, waiting, sources, notes }
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let secs: fn(u64) -> String = |ms| format!("{:.1} s", ms as f64 / 1000.0);
        let mebibytes: fn(u64) -> String = |bytes| format!("{} MiB", bytes / MIB);
        let (busy, peak) = (&self.busy_ms, &self.peak_bytes);
        writeln!(out, "{:<12}{:>10}{:>10}  {:<22}Result", "", "Expected", "Measured", "Allowed")?;
        for (name, check, in_words, allowed) in [
            ("Busy time", busy, secs, format!("within {}", secs(busy.max - busy.expected))),
            (
                "Peak memory",
                peak,
                mebibytes,
                format!("up to {} more", mebibytes(MAX_CONTEXT_BYTES)),
            ),
        ] {
            let expected = in_words(check.expected);
            let measured = check.measured.map_or("unknown".to_owned(), in_words);
            let result = if check.ok { "ok" } else { "FAILED" };
            writeln!(out, "{name:<12}{expected:>10}{measured:>10}  {allowed:<22}{result}")?;
        }
        writeln!(out, "\n{}\n", self.waiting.sentence())?;
        for (name, check) in [("Source of busy time", busy), ("Source of peak memory", peak)] {
            writeln!(out, "{name:<24}{}", check.source.as_deref().unwrap_or("none"))?;
        }
        for &(_, name, has_it) in &self.sources {
            writeln!(out, "{name:<24}{}", if has_it { "yes" } else { "no" })?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}"))
    }
}
