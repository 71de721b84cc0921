//! The switches that hold gpuacct back. If one can't be read, gpuacct does the harmless thing.

use toml::de::DeValue;

use crate::keys::{RULES, Value};
use crate::{Config, Destination};

/// A key must be at least this similar to a switch's name to count as an attempt at that switch.
const LEAST_LIKENESS: f64 = 0.7;

struct Switch {
    name: &'static str,
    /// The value that holds nothing back, if the switch is a flag.
    lets_go: Option<bool>,
    hold: fn(&mut Config),
    effect: &'static str,
}

const OFF: &str = "gpuacct is switched off";
const SWITCHES: [Switch; 10] = [
    Switch {
        name: "enabled",
        lets_go: Some(true),
        hold: |config| config.enabled = false,
        effect: OFF,
    },
    Switch {
        name: "partitions",
        lets_go: None,
        hold: |config| config.enabled = false,
        effect: OFF,
    },
    Switch {
        name: "trial",
        lets_go: Some(false),
        hold: |config| config.trial = true,
        effect: "gpuacct is on trial",
    },
    Switch {
        name: "gpu_jobs_only",
        lets_go: Some(false),
        hold: |config| config.gpu_jobs_only = true,
        effect: "jobs without GPUs are left alone",
    },
    Switch {
        name: "change_accounting_mode",
        lets_go: Some(true),
        hold: |config| config.change_accounting_mode = false,
        effect: "no GPU setting is changed",
    },
    Switch {
        name: "destination",
        lets_go: None,
        hold: |config| config.report_destination = Destination::None,
        effect: "no report is written unless its user asks for it",
    },
    Switch {
        name: "progress",
        lets_go: Some(true),
        hold: |config| config.output.progress = false,
        effect: "jobs' output is not read for progress",
    },
    Switch {
        name: "causes",
        lets_go: Some(true),
        hold: |config| config.output.causes = false,
        effect: "jobs' output is not read for errors",
    },
    Switch {
        name: "stacks",
        lets_go: Some(true),
        hold: |config| config.stacks = false,
        effect: "hung jobs' processes are not looked at",
    },
    Switch {
        name: "names",
        lets_go: Some(true),
        hold: |config| config.record_names = Some(false),
        effect: "names are kept out of records",
    },
];

/// Holds gpuacct back if a key that was ignored may have been meant to, and says how.
///
/// The switch may have a bad value, be misspelt, or stand under another section. Under the heading
/// of a pattern or a rule, it has become one of its fields.
pub fn hold_back(config: &mut Config, key: &str, value: &Value) -> Option<&'static str> {
    // Any key may have been meant as an exemption, and a cancelled job can't be brought back.
    let had_policy = !config.idle.all_terms().is_empty();
    config.idle.dry_run |= had_policy;
    let stops_drains = is_about_faults(key, value) && std::mem::take(&mut config.faults.drain);
    let of_policies = match (had_policy, stops_drains) {
        (true, true) => Some("no node is drained, and idle jobs are neither warned nor cancelled"),
        (true, false) => Some("idle jobs are neither warned nor cancelled"),
        (false, true) => Some("no node is drained and no job requeued"),
        (false, false) => None,
    };
    hold_switch(config, key, value).or(of_policies)
}

fn is_like(name: &str, known: &str) -> bool {
    strsim::normalized_damerau_levenshtein(&name.to_lowercase(), known) >= LEAST_LIKENESS
}

/// Any key of that section may have been meant to limit what is done.
fn is_about_faults(key: &str, value: &Value) -> bool {
    let known = ["faults", "drain", "max_drained", "requeue", "dry_run"];
    let in_fields = || match value.get_ref() {
        DeValue::Table(fields) => {
            fields.iter().any(|(name, value)| is_about_faults(name.get_ref(), value))
        }
        _ => false,
    };
    key.split('.').any(|name| known.iter().any(|known| is_like(name, known))) || in_fields()
}

fn hold_switch(config: &mut Config, key: &str, value: &Value) -> Option<&'static str> {
    if let DeValue::Table(fields) = value.get_ref() {
        // These belong to the pattern or the rule itself.
        let own = if key == RULES { "partitions" } else { "name" };
        let fields = fields.iter().filter(|(name, _)| name.get_ref() != own);
        let effects: Vec<_> =
            fields.filter_map(|(name, value)| hold_switch(config, name.get_ref(), value)).collect();
        return effects.first().copied();
    }
    let name = key.rsplit('.').next()?;
    let switch = SWITCHES.iter().find(|switch| is_like(name, switch.name))?;
    let is_harmless = match value.get_ref() {
        DeValue::Boolean(flag) => switch.lets_go == Some(*flag),
        DeValue::Array(list) => list.is_empty() && switch.lets_go.is_none(),
        _ => false,
    };
    if is_harmless {
        return None;
    }
    (switch.hold)(config);
    Some(switch.effect)
}
