//! A few jobs in full: their reports, or all of that as JSON.

use std::collections::BTreeMap;

use gpuacct_advice::{Counsel, Report, TimeZone};
use gpuacct_config::Config;
use gpuacct_record::State;
use serde_json::{Value, json};

use crate::Judged;
use crate::jobs::Jobs;
use crate::table::Table;

pub fn list(jobs: &[Judged], config: &Config) -> Table {
    let mut list = Jobs::new(false);
    jobs.iter().for_each(|job| list.add(job, &config.advice));
    list.table()
}

/// Gives the columns of `jobs`, with the report's sentences and the whole record.
pub fn to_json(jobs: &[Judged], config: &Config, zone: &TimeZone) -> Value {
    let table = list(jobs, config);
    let each = jobs.iter().zip(table.records()).map(|(job, columns)| {
        let mut object = json!(columns);
        object["verdict_text"] = json!(Report { run: &job.run, config, zone }.verdict_lines());
        let Counsel { findings, plan, next_step } = Counsel::of(&job.run, &config.advice);
        object["advice"] = json!(findings);
        object["plan"] = json!(plan);
        object["next_step"] = json!(next_step);
        object["costs"] = json!(job.cost);
        object["record"] =
            json!(job.run.has_record().then_some(job.stored.as_ref().unwrap_or(&job.run.record)));
        object
    });
    each.collect()
}

/// Slurm gives ids anew after a while, so rows with one id need not be one job's.
pub fn reports(jobs: &[Judged], in_full: bool, config: &Config, zone: &TimeZone) -> String {
    let mut by_id = BTreeMap::<_, Vec<&Judged>>::new();
    for job in jobs {
        let number = |part: &str| part.parse::<u64>().ok();
        let id: Vec<_> = job.run.id().split(['_', '+']).map(number).collect();
        by_id.entry((&job.run.job.cluster, id)).or_default().push(job);
    }
    let mut texts = Vec::new();
    for rows in by_id.values_mut() {
        rows.sort_by_key(|job| (job.run.job.start.is_none(), job.run.job.start));
        let is_retry = |a: &&Judged, b: &&Judged| {
            a.run.job.user == b.run.job.user
                && a.run.job.state.as_ref().is_some_and(State::may_be_retried)
        };
        let same_jobs: Vec<_> = rows.chunk_by(is_retry).collect();
        for (nth_job, attempts) in same_jobs.iter().enumerate() {
            for (nth, job) in (1..).zip(*attempts) {
                let state = gpuacct_advice::format::or_unknown(job.run.job.state_name());
                let state = gpuacct_advice::format::ascii(&state, 20);
                let heading = match attempts.len() {
                    _ if nth_job + 1 < same_jobs.len() => {
                        format!("== An earlier run with this id: {state}\n")
                    }
                    1 => String::new(),
                    all => format!("== Attempt {nth} of {all}: {state}\n"),
                };
                let report = Report { run: &job.run, config, zone };
                texts.push(
                    heading + &if in_full { report.full_text() } else { report.text(&[], &[]) },
                );
            }
        }
    }
    texts.join("\n")
}
