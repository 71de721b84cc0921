//! Decides whether a job that failed with its GPU goes back to the queue. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_protocol::running::{Marks, Slot};
use gpuacct_record::{Job, Run, Source, State};
use gpuacct_slurm::nodes::Service;
use gpuacct_slurm::queue::Standing;

/// Names the nodes on which a whole GPU failed and stopped the job's work.
pub fn nodes_to_blame(run: &Run) -> BTreeSet<String> {
    run.failures_that_stopped_it().map(|fault| fault.node.clone()).collect()
}

/// All that the decision rests on. What could not be found out is empty.
pub struct Evidence<'a> {
    pub to_blame: &'a BTreeSet<String>,
    pub standing: &'a Standing,
    pub marks: Marks,
    /// The job's rows in slurmdbd. A first attempt needs none.
    pub rows: &'a [Job],
    pub nodes: &'a BTreeMap<String, Service>,
    pub is_dry_run: bool,
}

impl Evidence<'_> {
    /// Says why the job must stay as it is.
    pub fn refusal(&self) -> Option<&'static str> {
        let Standing { job, may_be_requeued, has_failed } = self.standing;
        let is_drained = |name: &String| self.nodes.get(name).is_some_and(|node| node.is_drained);
        let conditions = [
            (self.marks.fit(Slot::of(job)), "it has been requeued already"),
            (*has_failed, "it did not end with an error"),
            (job.leader.is_none(), "it is a heterogeneous job"),
            (job.batch_host.is_some(), "it is no batch job"),
            (*may_be_requeued, "its options or the site's forbid that"),
            (self.is_its_first_failure(), "an earlier attempt had a fault too, or has no record"),
            (
                self.is_dry_run || self.to_blame.iter().all(is_drained),
                "the GPU's node is not drained",
            ),
            // Once it has completed, Slurm starts or drops the jobs that depend on it.
            (self.is_dry_run || job.is(State::Completing), "Slurm has closed it already"),
        ];
        conditions.into_iter().find_map(|(holds, refusal)| (!holds).then_some(refusal))
    }

    /// A job may have been requeued for other reasons, such as preemption. Only the records tell.
    fn is_its_first_failure(&self) -> bool {
        let job = &self.standing.job;
        let is_earlier =
            |row: &&Job| row.id == job.id && row.start.is_some() && row.start < job.start;
        let mut earlier: Vec<_> = self.rows.iter().filter(is_earlier).collect();
        earlier.retain(|row| !row.is(State::Resizing));
        // Ids are used again, so the oldest rows may be another job's.
        earlier.sort_by_key(|row| std::cmp::Reverse(row.start));
        let own = job.restarts.and_then(|restarts| earlier.get(..restarts as usize));
        let had_no_fault = |row: &&Job| {
            let run = Run::of_row((*row).clone());
            run.source == Source::Gpuacct && run.record.gpuacct.hardware_failure().is_none()
        };
        own.is_some_and(|own| own.iter().all(had_no_fault))
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_lab::story::Story;
    use gpuacct_record::JobId;

    use super::*;

    struct Case {
        standing: Standing,
        rows: Vec<Job>,
        is_drained: bool,
        restarts_told: u32,
    }

    fn refusal(change: impl FnOnce(&mut Case)) -> Option<&'static str> {
        let job = Job {
            start: Some(100),
            restarts: Some(0),
            state: Some(State::Completing),
            batch_host: Some("n1".to_owned()),
            ..Job::default()
        };
        let standing = Standing { job, may_be_requeued: true, has_failed: true };
        let mut case = Case { standing, rows: Vec::new(), is_drained: true, restarts_told: 0 };
        change(&mut case);
        let told = Slot { start: Some(100), restarts: Some(case.restarts_told) };
        let service = Service { is_drained: case.is_drained, ..Service::default() };
        let evidence = Evidence {
            to_blame: &["n2".to_owned()].into(),
            standing: &case.standing,
            marks: Marks { told, prolog: Some(100) },
            rows: &case.rows,
            nodes: &[("n2".to_owned(), service)].into(),
            is_dry_run: false,
        };
        evidence.refusal()
    }

    #[test]
    fn each_missing_condition_alone_keeps_a_job_from_its_requeue() {
        assert_eq!(refusal(|_| {}), None);
        let changes: [fn(&mut Case); 7] = [
            |case| case.standing.job.restarts = Some(1),
            |case| case.standing.has_failed = false,
            |case| case.standing.job.leader = Some(JobId(1)),
            |case| case.standing.job.batch_host = None,
            |case| case.standing.may_be_requeued = false,
            |case| case.is_drained = false,
            |case| case.standing.job.state = Some(State::Failed),
        ];
        let refusals: BTreeSet<_> = changes.into_iter().filter_map(refusal).collect();
        assert_eq!(refusals.len(), changes.len());
    }

    #[test]
    fn a_later_attempt_is_requeued_only_if_all_earlier_ones_are_known_to_have_had_no_fault() {
        let record =
            |xids: &[u64]| Story { xids: xids.to_vec(), ..Story::default() }.run().record.to_json();
        let (sound, hit) = (&*record(&[13]), &*record(&[79]));
        let is_requeued = |restarts, earlier: &[&str]| {
            let row = |(start, comment): (i64, &&str)| Job {
                start: Some(start),
                state: Some(State::Requeued),
                admin_comment: comment.as_bytes().to_vec(),
                ..Job::default()
            };
            let refusal = refusal(|case| {
                (case.standing.job.restarts, case.restarts_told) = (Some(restarts), restarts);
                case.rows = (1..).zip(earlier).map(row).collect();
            });
            refusal.is_none()
        };
        assert!(is_requeued(1, &[sound]));
        assert!(is_requeued(1, &[hit, sound]), "the first was another job with the same id");
        assert!(!is_requeued(1, &[hit]) && !is_requeued(2, &[hit, sound]));
        assert!(!is_requeued(1, &[""]) && !is_requeued(1, &[]));
    }
}
