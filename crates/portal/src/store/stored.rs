//! A job as Slurm gave it. Everything else in the index is worked out from this.

use std::collections::BTreeMap;

use gpuacct_config::Config;
use gpuacct_record::{Intervention, Job, Run, State};
use gpuacct_views::Judged;
use gpuacct_views::now::Status;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};

/// Times in keys count from this epoch second, so that they fit until 2069.
const KEY_EPOCH: i64 = 1_000_000_000;
/// Slurm keeps the bits of an id above these for a federation's clusters.
const ID_BITS: u32 = 26;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub job: Job,
    /// The portal's number for the job's cluster.
    #[serde(default)]
    pub cluster: u32,
    /// For a job that was suspended across a month's end, the seconds that it ran in each month.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ran_by_month: Vec<Option<u64>>,
    /// Only a job from squeue has this.
    pub queue: Option<InQueue>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InQueue {
    pub reason: Option<String>,
    pub expected_start: Option<i64>,
    /// How many waiting jobs or arrays of its partition have a higher priority.
    pub jobs_ahead: Option<u64>,
    /// Slurm's reasons name broken nodes where they are only taken, so this is what sinfo says.
    pub lacks_nodes: bool,
    /// The first few of the jobs that it waits for. A visitor may not see them all.
    pub blockers: Vec<Blocker>,
    pub blocker_count: u64,
    /// When squeue was asked, in epoch milliseconds.
    pub asked_ms: i64,
    pub now: Status,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Blocker {
    pub job: String,
    pub user: String,
    pub account: Option<String>,
}

impl From<Job> for Stored {
    fn from(job: Job) -> Self {
        Self { job, ..Self::default() }
    }
}

/// Gives the lowest key of the jobs that ended in that second.
pub fn first_key_at(secs: i64) -> i64 {
    secs.saturating_sub(KEY_EPOCH).clamp(0, i32::MAX.into()) << 32
}

pub fn time_of_key(key: i64) -> i64 {
    (key >> 32) + KEY_EPOCH
}

impl Stored {
    /// Keys rise with the jobs' ends, and in the queue with their submissions. So a period is a
    /// range of keys, and any list of keys is in the order of time.
    pub fn key(&self) -> i64 {
        let time = match self.queue {
            Some(_) => self.job.submit,
            // It may end in the same second as the next size.
            None if self.job.is(State::Resizing) => self.job.start,
            None => self.job.end,
        };
        first_key_at(time.unwrap_or_default()) | i64::from(self.number())
    }

    /// Gives the job's id in a form that no other cluster's job has.
    pub fn number(&self) -> u32 {
        let id = self.job.id.0;
        if id >> ID_BITS == 0 { id | self.cluster << ID_BITS } else { id }
    }

    pub fn judge(&self, config: &Config) -> Judged {
        let mut run = Run::of_row(self.job.clone());
        if self.queue.as_ref().is_some_and(|queue| queue.now.is_snoozed()) {
            run.record.gpuacct.idle.iter_mut().for_each(Intervention::put_off);
        }
        Judged::new(run, config)
    }

    pub fn pack(&self) -> Vec<u8> {
        let mut text = serde_json::to_vec(self).expect("it is plain data");
        text.push(b'\n');
        text.extend(&self.job.admin_comment);
        lz4_flex::compress_prepend_size(&text)
    }
}

impl FromSql for Stored {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let bytes =
            lz4_flex::decompress_size_prepended(value.as_blob()?).map_err(FromSqlError::other)?;
        let text = str::from_utf8(&bytes).map_err(FromSqlError::other)?;
        let (facts, comment) = text.split_once('\n').ok_or(FromSqlError::InvalidType)?;
        let mut stored = read(facts).map_err(FromSqlError::other)?;
        stored.job.admin_comment = comment.into();
        Ok(stored)
    }
}

/// Earlier releases kept some of a job's facts beside it. slurmdbd may have purged those jobs.
fn read(facts: &str) -> serde_json::Result<Stored> {
    if !facts.contains(r#"},"booking":{"#) {
        return serde_json::from_str(facts);
    }
    let mut all: serde_json::Value = serde_json::from_str(facts)?;
    let booking: BTreeMap<String, _> = serde_json::from_value(all["booking"].take())?;
    for (key, value) in booking.into_iter().chain([("qos".to_owned(), all["qos"].take())]) {
        all["job"][if key == "id" { "printed_id" } else { &key }] = value;
    }
    serde_json::from_value(all)
}
