//! What a policy for idle jobs would have warned, cancelled and saved.

use std::collections::BTreeMap;

use gpuacct_advice::format::{self, count};
use gpuacct_config::{Advice, Idle, Subject};
use gpuacct_idle::{Replayed, replay};
use gpuacct_record::State;

use crate::table::{self, Cell, DATA_ONLY, Field, Table};
use crate::{Judged, fields};

const OF_THE_JOB: [(&str, u8); 6] =
    [("job", 0), ("user", 1), ("account", 6), ("partition", 7), ("state", 3), ("gpus", 2)];
const FIELDS: &[Field<Replayed>] = &[
    ("action", "Action", 0, |done| {
        Cell::text(Some(if done.cancelled.is_some() { "cancel" } else { "warn" }))
    }),
    ("activity", "GPUs\nwere", 2, |done| Cell::text(Some(done.activity))),
    ("idle_secs", "For", 1, |done| Cell::Seconds(done.idle_secs)),
    ("warned", "Warned", 5, |done| Cell::Time(done.warned)),
    ("cancelled", "Cancelled", DATA_ONLY, |done| Cell::of(Cell::Time, done.cancelled)),
    ("saved_gpu_hours", "GPU-h\nsaved", 0, |done| Cell::hours(Some(done.saved_gpu_secs as f64))),
    ("worked_again", "Worked\nagain", 0, |done| {
        Cell::text(Some(if done.worked_again { "yes" } else { "no" }))
    }),
    ("spared", "Spared", 4, |done| Cell::text(done.spared.map(<&str>::from))),
];

pub struct Replay {
    idle: Idle,
    table: Table,
    jobs: u64,
    cancelled: u64,
    worked_again: u64,
    saved_secs: u64,
    /// The jobs that could not be replayed, by the reason.
    left_out: BTreeMap<&'static str, u64>,
    has_seen_qos: bool,
}

impl Replay {
    pub fn new(idle: Idle) -> Self {
        let table = fields::table(&OF_THE_JOB, FIELDS);
        Self {
            idle,
            table,
            jobs: 0,
            cancelled: 0,
            worked_again: 0,
            saved_secs: 0,
            left_out: BTreeMap::new(),
            has_seen_qos: false,
        }
    }

    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        if !job.run.may_have_gpus() || job.run.job.is(State::Running) {
            return;
        }
        (self.jobs, self.has_seen_qos) =
            (self.jobs + 1, self.has_seen_qos || job.run.job.qos.is_some());
        let facts = &job.run.job;
        let subject =
            Subject::of(&facts.user, [&facts.account, &facts.partition, &job.run.job.qos]);
        let terms = self.idle.terms_for(&subject).ok_or("outside the policy");
        match terms.and_then(|terms| replay(&job.run, &self.idle, &terms)) {
            Err(reason) => *self.left_out.entry(reason).or_default() += 1,
            Ok(None) => {}
            Ok(Some(done)) => {
                self.cancelled += u64::from(done.cancelled.is_some());
                self.worked_again += u64::from(done.cancelled.is_some() && done.worked_again);
                self.saved_secs = self.saved_secs.saturating_add(done.saved_gpu_secs);
                self.table.rows.push(
                    [fields::cells(&OF_THE_JOB, job, advice), table::row(FIELDS, &done)].concat(),
                );
            }
        }
    }

    /// Whether the policy goes by QOS, and no job had one.
    pub fn lacks_qos(&self) -> bool {
        self.jobs > 0 && !self.has_seen_qos && self.idle.goes_by_qos()
    }

    pub fn headline(&self) -> Vec<String> {
        let (jobs, warned) = (count(self.jobs, "GPU job"), self.table.rows.len());
        let saved = format::gpu_time(self.saved_secs);
        let left_out: Vec<_> =
            self.left_out.iter().map(|(reason, jobs)| format!("{jobs} {reason}")).collect();
        let lines = [
            Some(format!("Of {jobs}, the policy would have warned {warned} and cancelled {}. That would have saved {saved}.", self.cancelled)),
            (self.worked_again > 0).then(|| {
                format!("Careful: {} of the cancelled went on to use their GPUs, and that work would have been lost.", self.worked_again)
            }),
            (!left_out.is_empty()).then(|| format!("Left alone: {}.", left_out.join(", "))),
        ];
        lines.into_iter().flatten().collect()
    }

    /// The greatest saving comes first.
    pub fn table(mut self) -> Table {
        for key in ["idle_secs", "saved_gpu_hours"] {
            self.table.sort(key, false).expect("it is among the columns");
        }
        self.table.hide_if_empty(&["account", "spared"]);
        let note = "This is an estimate from each job's longest stalls. It assumes that nobody snoozes a job, and may list one that its progress would have spared.";
        self.table.notes.push(note.to_owned());
        self.table
    }
}
