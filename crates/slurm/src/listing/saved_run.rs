//! The file that `gpuacct run --json` saves: a record, with its job under the key `job`.

use std::collections::BTreeSet;
use std::io::Read;

use gpuacct_record::{Job, Record, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Map, Value};

use super::limits::MAX_ROW_BYTES;
use super::lines::Lines;
use super::problem::Problem;
use crate::Error;

pub fn to_json(run: &Run) -> String {
    #[derive(Serialize)]
    struct Saved<'a> {
        job: &'a Job,
        #[serde(flatten)]
        record: &'a Record,
    }
    let saved = Saved { job: &run.job, record: &run.record };
    serde_json::to_string(&saved).expect("plain data always serialises") + "\n"
}

/// Reads the rest of a file that began with `text`. It may be several such files joined, and a
/// record that is there twice counts once.
pub(super) fn read(mut text: String, lines: &mut Lines<impl Read>) -> Result<Vec<Job>, Error> {
    #[derive(Deserialize)]
    struct Saved {
        job: Job,
        #[serde(flatten)]
        record: Map<String, Value>,
    }
    while text.len() <= MAX_ROW_BYTES
        && let Some(line) = lines.read()?
    {
        text += &(line.text + "\n");
    }
    // In sacct's JSON, a record's quotes are escaped.
    if !text.starts_with("{\"job\"") && !text.contains("\"gpuacct\"") {
        return Err(Problem::Json.into());
    } else if text.len() > MAX_ROW_BYTES {
        return Err(Problem::LongJson.into());
    }
    let job = |saved: serde_json::Result<Saved>| {
        let Saved { job, record } = saved.map_err(|error| Problem::BadJson(error.to_string()))?;
        Ok(Job { admin_comment: Value::Object(record).to_string().into_bytes(), ..job })
    };
    let mut jobs: Vec<Job> =
        Deserializer::from_str(&text).into_iter().map(job).collect::<Result<_, Error>>()?;
    let mut seen = BTreeSet::new();
    jobs.retain(|job| seen.insert((job.id, job.start, job.admin_comment.clone())));
    Ok(jobs)
}
