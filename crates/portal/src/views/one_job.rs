//! Finds the one job that an address names, among those that the visitor may see.

use gpuacct_record::{ArrayTask, State};
use gpuacct_views::Judged;

use super::job_rows;
use crate::cluster::HOME;
use crate::error::Refusal;
use crate::page::links;
use crate::store::notes::Topic;
use crate::store::stored::Stored;
use crate::store::words;
use crate::visit::Visit;

const MOST_ATTEMPTS: usize = 50;

pub struct OneJob {
    pub stored: Stored,
    pub judged: Judged,
    /// All rows with its id, the latest first.
    pub attempts: Vec<Stored>,
}

impl OneJob {
    pub fn of_the_path(visit: &Visit) -> Result<Self, Refusal> {
        Self::find(visit, visit.subject, visit.number("start")?)
    }

    pub fn find(visit: &Visit, id: &str, start: Option<i64>) -> Result<Self, Refusal> {
        let mut attempts = rows(visit, &words::ID, id)?;
        if attempts.is_empty() {
            // The id of an array's waiting tasks changes whenever one of them starts.
            let array = id.split_once('_').map(|(array, _)| array);
            attempts = rows(visit, &words::OTHER_ID, array.unwrap_or(id))?;
            if array.is_some() {
                let waiting =
                    attempts.iter().find(|row| row.job.is(State::Pending) && row.job.is_named(id));
                if let Some(row) = waiting.filter(|row| id.contains('[') || may_hold(row, id)) {
                    attempts = vec![row.clone()];
                } else if !id.contains('[') {
                    attempts.clear();
                }
            }
            if attempts.iter().any(|row| row.job.printed_id != attempts[0].job.printed_id) {
                let whole = format!(
                    "{id} is a whole array or heterogeneous job. Name one part, such as {}.",
                    attempts[0].job.printed_id.clone().unwrap_or_default()
                );
                return Err(Refusal(axum::http::StatusCode::MULTIPLE_CHOICES, whole));
            }
        }
        let stored = attempts.iter().find(|row| start.is_none() || row.job.start == start);
        let stored = stored.ok_or_else(|| Refusal::no_such("job"))?.clone();
        attempts.retain(|row| row.cluster == stored.cluster);
        Ok(Self { judged: stored.judge(&visit.config), stored, attempts })
    }

    pub fn id(&self) -> String {
        self.judged.run.id()
    }

    pub fn link(&self, visit: &Visit, part: Option<&str>) -> String {
        links::to_part_of_job(visit, &self.stored.job, part)
    }

    pub fn topic(&self) -> Topic {
        Topic {
            user: Some(self.stored.job.user.clone()),
            job: Some(self.id()),
            node: None,
            cluster: self.other_cluster().map(str::to_owned),
        }
    }

    /// Names its cluster, unless that is the home cluster.
    pub fn other_cluster(&self) -> Option<&str> {
        (self.stored.cluster != HOME).then_some(&self.stored.job.cluster)
    }
}

/// Whether a task such as `7_4` is among those of a row such as `7_[1,3-9:2%2]`, whose steps are left aside.
fn may_hold(row: &Stored, id: &str) -> bool {
    let (own, task) = (row.job.shown_id(), ArrayTask::named(id).map(|task| task.task));
    let holds = |range: &str| {
        let mut ends =
            range.split(':').take(1).flat_map(|ends| ends.split('-')).map(|end| end.parse().ok());
        let first = ends.next().flatten();
        first.is_some() && first <= task && task <= ends.next().unwrap_or(first)
    };
    own.split(['[', ']', '%']).nth(1).is_some_and(|ranges| ranges.split(',').any(holds))
}

fn rows(visit: &Visit, field: &words::Field, id: &str) -> Result<Vec<Stored>, Refusal> {
    let (search, mut rows) = (visit.jobs().with(field, id), Vec::new());
    for db in [&visit.db.queue, &visit.db.index] {
        for key in search.latest(db, MOST_ATTEMPTS)? {
            rows.extend(job_rows::get(visit, db, key)?);
        }
    }
    Ok(rows)
}
