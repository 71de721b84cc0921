//! A running job's figures, on their way from its watchers through a relay to whoever asks.

use std::collections::BTreeMap;

use gpuacct_record::{CLOCK_SLACK_SECS, GpuNow, Job, JobId, OpenStall, packing};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::live::{self, SoFar};

/// A node whose clock is further off than this can't talk to Slurm.
const MUNGE_SLACK_SECS: i64 = 300;

/// One attempt of a job, as slurmctld has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub start: Option<i64>,
    pub restarts: Option<u32>,
}

impl Slot {
    pub fn of(job: &Job) -> Self {
        Self { start: job.start, restarts: job.restarts }
    }
}

/// What a watcher knows of its own attempt. Slurm tells a prolog more in later releases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub told: Slot,
    pub prolog: Option<i64>,
}

impl Marks {
    pub fn fit(&self, attempt: Slot) -> bool {
        let same_start = self.told.start.zip(attempt.start).map(|(ours, its)| ours == its);
        let same_count = self.told.restarts.zip(attempt.restarts).map(|(ours, its)| ours == its);
        // Job ids are used again, so a count alone proves nothing.
        let slack_secs = if same_count.is_some() { MUNGE_SLACK_SECS } else { CLOCK_SLACK_SECS };
        let began_in_it = || {
            let times = self.prolog.zip(attempt.start);
            times.is_some_and(|(prolog, start)| prolog + slack_secs >= start)
        };
        same_count != Some(false) && same_start.unwrap_or_else(began_in_it)
    }
}

/// How a job stands on one node. A watcher sends this beside its [`SoFar`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub uid: u32,
    pub marks: Marks,
    /// How old the GPUs' last reading is.
    pub age_ms: u64,
    #[serde(rename = "lull")]
    pub stall: Option<OpenStall>,
    pub gpus: Vec<GpuNow>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub so_far: SoFar,
    pub vitals: Vitals,
}

/// Asks the job's watcher on this node. It fails for one that is too old to send its vitals.
pub fn ask(job: JobId) -> Result<Figures, Error> {
    #[derive(Deserialize)]
    struct More {
        vitals: Vitals,
    }
    let json = live::answer_of(job)?;
    let More { vitals } = serde_json::from_slice(&json)?;
    Ok(Figures { so_far: serde_json::from_slice(&json)?, vitals })
}

/// Gives a watcher's answer. Earlier versions read it as a [`SoFar`] alone.
pub fn answer(Figures { so_far, vitals }: &Figures) -> Vec<u8> {
    #[derive(Serialize)]
    struct Answer<'a> {
        #[serde(flatten)]
        so_far: &'a SoFar,
        vitals: &'a Vitals,
    }
    serde_json::to_vec(&Answer { so_far, vitals }).expect("plain data always serialises")
}

/// One node's figures of one job. A relay needs the other fields, and never unpacks the figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackedFigures {
    pub job: JobId,
    pub uid: u32,
    pub account: Option<String>,
    pub packed: String,
}

impl PackedFigures {
    pub fn of(mut figures: Figures) -> Self {
        // Each node of a large job would otherwise repeat the whole list.
        if !figures.so_far.tally.members().contains(0) {
            figures.so_far.node_list.clear();
        }
        let Figures { so_far, vitals } = &figures;
        Self {
            job: so_far.job.id,
            uid: vitals.uid,
            account: so_far.job.account.clone(),
            packed: packing::pack(&serde_json::to_string(&figures).expect("it is plain data")),
        }
    }
}

/// One node's figures as a relay gives them out: for how many milliseconds it has held them, and
/// the packed figures.
pub type Held<'a> = (u64, &'a str);

/// Gives `None` for figures that this version can't read.
pub fn unpack((held_ms, packed): Held) -> Option<Figures> {
    let mut figures: Figures = serde_json::from_str(&packing::unpack(packed)?).ok()?;
    figures.vitals.age_ms = figures.vitals.age_ms.saturating_add(held_ms);
    Some(figures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_answers_only_for_its_own_attempt() {
        let slot = |start, restarts| Slot { start, restarts };
        let fits = |told, prolog| Marks { told, prolog }.fit(slot(Some(100), Some(1)));
        assert!(fits(slot(Some(100), Some(1)), Some(20)), "the node's clock doesn't matter");
        assert!(fits(slot(None, Some(1)), Some(101)) && fits(slot(None, None), Some(99)));
        assert!(
            !fits(slot(Some(90), Some(1)), Some(101)) && !fits(slot(Some(100), Some(0)), Some(101))
        );
        assert!(!fits(slot(None, Some(1)), Some(-500)) && !fits(slot(None, None), None));
    }
}
