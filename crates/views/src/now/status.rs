//! How a running job stands at this moment, as the command and the portal both tell it.

use gpuacct_advice::waits_for;
use gpuacct_config::Advice;
use serde::{Deserialize, Serialize};

use super::running::{Running, idle_and_hung_secs, recent_ms, wasting, working_pct};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub activity: Option<String>,
    pub recent_working_pct: Option<u64>,
    pub wasting_gpus: Option<f64>,
    pub idle_secs: Option<u64>,
    pub hung_secs: Option<u64>,
    pub waits_for: Option<String>,
    pub policy: Option<String>,
    pub cancel_at: Option<i64>,
    pub age_secs: Option<u64>,
    pub snoozed_until: Option<i64>,
}

impl Status {
    pub const SNOOZED: &str = "snoozed";

    pub fn is_snoozed(&self) -> bool {
        self.policy.as_deref() == Some(Self::SNOOZED)
    }

    /// Whether its GPUs have worked for less of the last minutes than an efficient job's do.
    pub fn is_wasteful(&self, advice: &Advice) -> bool {
        self.wasting_gpus > Some(0.0)
            && self.recent_working_pct.is_some_and(|pct| pct < advice.efficient_pct)
    }

    /// Whether it hangs, is due to be cancelled, or has been idle for longer than jobs take to start.
    pub fn stands_still(&self, advice: &Advice) -> bool {
        let is_idle =
            self.activity.as_deref() == Some("idle") && self.idle_secs >= Some(advice.min_secs);
        is_idle || self.activity.as_deref() == Some("hung") || self.cancel_at.is_some()
    }
}

impl Running {
    pub fn status(&self, advice: &Advice) -> Status {
        let activity = self.activity(advice);
        let [idle_secs, hung_secs] =
            self.stall().map_or([None; 2], |stall| idle_and_hung_secs(stall).map(Some));
        let hung_secs = hung_secs.filter(|&secs| secs > 0 || !self.cannot_tell_waiting());
        let hundredths = self.all_gpus().filter(|_| self.can_waste()).and_then(wasting);
        Status {
            activity: Some(activity.to_owned()),
            recent_working_pct: working_pct(self.all_gpus().and_then(recent_ms)),
            wasting_gpus: hundredths.map(|count| count as f64 / 100.0),
            idle_secs,
            hung_secs,
            waits_for: waits_for(&self.job.run, advice).map(str::to_owned),
            policy: policy(self, activity).map(str::to_owned),
            cancel_at: due(self, activity),
            age_secs: self.age_secs(),
            snoozed_until: self.snoozed_until,
        }
    }
}

/// The job's first node learns of a snooze or of new work only at its next look.
fn due(now: &Running, activity: &str) -> Option<i64> {
    let idle = now.job.run.record.gpuacct.idle.as_ref()?;
    idle.due
        .filter(|_| !idle.dry_run && !now.is_snoozed && !["working", "busy"].contains(&activity))
}

fn policy(now: &Running, activity: &str) -> Option<&'static str> {
    let idle =
        now.job.run.record.gpuacct.idle.as_ref().filter(|idle| idle.warnings > 0 && !idle.dry_run);
    match idle {
        _ if now.is_snoozed => Some(Status::SNOOZED),
        _ if due(now, activity).is_some() => Some("to be cancelled"),
        idle => idle.map(|idle| if idle.blips { "warned for blips" } else { "warned" }),
    }
}
