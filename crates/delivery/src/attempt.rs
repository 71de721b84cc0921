//! Which of a job's rows in slurmdbd are one attempt's.

use gpuacct_protocol::Attempt;
use gpuacct_record::{CLOCK_SLACK_SECS, Grant, Job, State};
use gpuacct_slurm::hostlist;

/// An attempt has a row for each size that it had.
pub struct AttemptRows<'a> {
    all: &'a [Job],
    own: Vec<&'a Job>,
}

impl<'a> AttemptRows<'a> {
    pub fn find(attempt: &Attempt, all: &'a [Job]) -> Option<Self> {
        let is_of_job = |row: &&Job| (row.id, row.uid) == (attempt.job, Some(attempt.uid));
        let mut rows: Vec<_> =
            all.iter().filter(is_of_job).filter(|row| row.start.is_some()).collect();
        let is_last = |row: &&Job| !row.is(State::Resizing);
        rows.sort_by_key(|row| (row.start, is_last(row), row.end));
        let on_node = |row: &&Job| {
            row.node_list.as_ref().is_some_and(|list| hostlist::contains(list, &attempt.node))
        };
        let exact = |row: &&Job| row.start == attempt.start && on_node(row);
        let begun =
            |row: &&Job| row.start <= Some(attempt.epilog + CLOCK_SLACK_SECS) && on_node(row);
        let first = rows.iter().position(exact).or_else(|| match attempt.prolog {
            Some(prolog) => (rows.iter()).position(|row| {
                begun(row) && row.end.is_none_or(|end| prolog <= end + CLOCK_SLACK_SECS)
            }),
            None => rows.iter().rposition(begun),
        })?;
        let last = first + rows[first..].iter().position(is_last)?;
        let earliest = rows[..first].iter().rposition(is_last).map_or(0, |other| other + 1);
        Some(Self { all, own: rows[earliest..=last].to_vec() })
    }

    /// Gives the row that sacct shows.
    pub fn last(&self) -> &'a Job {
        self.own[self.own.len() - 1]
    }

    /// Adds up what the attempt was given in each of its sizes. That is unknown until it has ended.
    pub fn grant(&self) -> Option<Grant> {
        let mut grant =
            Grant { resized: self.own.len() > 1, gpu_secs: Some(0), ..Grant::default() };
        let mut last_end = None;
        for row in &self.own {
            // On Slurm 22.05 all rows of a resized job have the first one's start.
            let held_secs = row.end?.saturating_sub(row.start.max(last_end)?).max(0) as u64;
            let secs = held_secs.saturating_sub(row.suspended_secs.unwrap_or(0));
            last_end = row.end;
            (grant.nodes, grant.gpus) =
                (grant.nodes.max(row.nodes.unwrap_or(0)), grant.gpus.max(row.gpus));
            let more = row.gpus.map(|gpus| gpus.saturating_mul(secs));
            grant.gpu_secs = grant.gpu_secs.zip(more).map(|(sum, more)| sum.saturating_add(more));
            grant.secs += secs;
            grant.suspended_secs += held_secs - secs;
        }
        Some(grant)
    }

    pub fn start(&self) -> Option<i64> {
        self.own[0].start
    }

    /// Lists the rows of the attempts before this one. Another job that had the id was submitted
    /// with another line, or else is much the same job.
    pub fn earlier(&self) -> Vec<&'a Job> {
        let first = self.own[0];
        let is_same_job = |row: &&Job| {
            (row.id, row.uid, &row.submit_line) == (first.id, first.uid, &first.submit_line)
        };
        let ran_before = |row: &&Job| row.start.is_some() && row.start < first.start;
        self.all.iter().filter(is_same_job).filter(ran_before).collect()
    }

    pub fn has_later(&self) -> bool {
        self.all.iter().any(|other| other.id == self.last().id && other.start > self.last().start)
    }
}
