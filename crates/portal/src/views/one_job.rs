//! Finds the one job that an address names, among those that the visitor may see.

use gpuacct_views::Judged;

use super::job_rows;
use crate::cluster::HOME;
use crate::error::Refusal;
use crate::page::links;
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
            attempts = rows(visit, &words::OTHER_ID, id)?;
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

    /// Names its cluster, unless that is the home cluster.
    pub fn other_cluster(&self) -> Option<&str> {
        (self.stored.cluster != HOME).then_some(&self.stored.job.cluster)
    }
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
