//! What stands between a waiting job and its start, as far as the queue and the nodes tell.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuacct_record::{Job, JobId, State};
use gpuacct_slurm::hostlist;
use gpuacct_slurm::sinfo::GpuNode;

use crate::store::stored::{Blocker, InQueue};

const MOST_NAMED: usize = 5;
/// Thousands of jobs may wait for the same thousands, so each list is read only this far.
const MOST_COUNTED: usize = 100;
/// For the same reason, only so many of a user's waiting jobs are told what they wait for.
const MOST_OF_A_USER: usize = 200;

#[derive(Default)]
pub struct Rivals<'a> {
    /// For each partition, the priorities of its waiting jobs in rising order.
    priorities: BTreeMap<Option<&'a str>, Vec<u64>>,
    /// The jobs that have not ended, by each id that names them.
    by_id: HashMap<String, Vec<&'a Job>>,
    running_on: HashMap<String, Vec<&'a Job>>,
    running_of: HashMap<&'a str, Vec<&'a Job>>,
    out_of_service: BTreeSet<&'a str>,
    /// For each partition, how many of its nodes with GPUs are in service, and how many are not.
    nodes_in: HashMap<&'a str, [u64; 2]>,
}

impl<'a> Rivals<'a> {
    pub fn among(jobs: &'a [Job], nodes: &'a [GpuNode]) -> Self {
        let mut rivals = Self::default();
        for job in jobs.iter().filter(|job| job.end.is_none()) {
            for id in BTreeSet::from([job.shown_id(), job.whole_id(), job.id.to_string()]) {
                rivals.by_id.entry(id).or_default().push(job);
            }
            if job.is(State::Pending) {
                rivals.priorities.entry(job.partition.as_deref()).or_default().extend(job.priority);
            } else {
                rivals.running_of.entry(&job.user).or_default().push(job);
                hostlist::of(job)
                    .into_iter()
                    .flatten()
                    .for_each(|node| rivals.running_on.entry(node).or_default().push(job));
            }
        }
        rivals.priorities.values_mut().for_each(|list| list.sort_unstable());
        for node in nodes {
            let is_out = node.is_out_of_service();
            rivals.out_of_service.extend(is_out.then_some(node.name.as_str()));
            node.partitions.iter().for_each(|name| {
                rivals.nodes_in.entry(name).or_default()[usize::from(is_out)] += 1
            });
        }
        rivals
    }

    /// Gives the place of each job that waits.
    pub fn of_each(&self, jobs: &[Job]) -> BTreeMap<JobId, InQueue> {
        let mut waiting: Vec<_> = jobs.iter().filter(|job| job.is(State::Pending)).collect();
        waiting.sort_by_key(|job| job.id);
        let mut counts = HashMap::<_, usize>::new();
        let mut is_early = |user| {
            *counts.entry(user).and_modify(|count| *count += 1).or_insert(1) <= MOST_OF_A_USER
        };
        waiting.into_iter().map(|job| (job.id, self.of(job, is_early(&job.user)))).collect()
    }

    fn of(&self, job: &Job, names_blockers: bool) -> InQueue {
        let others = self.priorities.get(&job.partition.as_deref()).map_or(&[][..], Vec::as_slice);
        let ahead = |own| (others.len() - others.partition_point(|&other| other <= own)) as u64;
        let wanted = job
            .wanted_nodes
            .as_deref()
            .and_then(|list| hostlist::expand(list).ok())
            .unwrap_or_default();
        let in_partition = job
            .partition
            .as_deref()
            .and_then(|name| self.nodes_in.get(name))
            .filter(|_| job.gpus > Some(0));
        let has_too_few =
            in_partition.is_some_and(|&[in_service, out]| out > 0 && Some(in_service) < job.nodes);
        let lacks_nodes =
            has_too_few || wanted.iter().any(|node| self.out_of_service.contains(node.as_str()));
        let blockers = if names_blockers {
            self.blockers(job, if lacks_nodes { &[] } else { &wanted })
        } else {
            Vec::new()
        };
        let blockers: BTreeMap<_, _> =
            blockers.into_iter().map(|other| ((other.user != job.user, other.id), other)).collect();
        let named = |other: &&Job| Blocker {
            job: other.shown_id(),
            user: other.user.clone(),
            account: other.account.clone(),
        };
        InQueue {
            reason: job.reason.clone(),
            expected_start: job.expected_start,
            jobs_ahead: job.priority.filter(|&priority| priority > 0).map(ahead),
            lacks_nodes,
            blocker_count: blockers.len() as u64,
            blockers: blockers.values().take(MOST_NAMED).map(named).collect(),
            ..InQueue::default()
        }
    }

    fn blockers(&self, job: &Job, wanted: &[String]) -> Vec<&'a Job> {
        let reason = job.reason.as_deref().unwrap_or_default();
        let with_id = |id: &str| self.by_id.get(id).into_iter().flatten().copied();
        let own = || {
            self.running_of.get(job.user.as_str()).into_iter().flatten().copied().take(MOST_COUNTED)
        };
        let is_for_nodes = ["Resources", "ReqNodeNotAvail", "Nodes required"]
            .iter()
            .any(|start| reason.starts_with(start));
        let all: Box<dyn Iterator<Item = &'a Job>> = match reason {
            "Dependency" => {
                let unmet = unmet(job.dependency.as_deref().unwrap_or_default());
                let of_its_name = own().filter(|other| other.name == job.name).filter({
                    let is_singleton = unmet.contains(&"singleton");
                    move |_| is_singleton
                });
                Box::new(unmet.into_iter().flat_map(with_id).chain(of_its_name))
            }
            "JobArrayTaskLimit" => {
                Box::new(with_id(&job.whole_id()).filter(|other| other.holds_nodes()))
            }
            "QOSMaxJobsPerUserLimit" | "QOSMaxGRESPerUser" => {
                Box::new(own().filter(|other| other.qos == job.qos))
            }
            "AssocMaxJobsLimit" => Box::new(own().filter(|other| other.account == job.account)),
            _ if is_for_nodes && !reason.ends_with("maintenance") => Box::new(
                wanted.iter().filter_map(|node| self.running_on.get(node)).flatten().copied(),
            ),
            _ => return Vec::new(),
        };
        all.filter(|other| other.id != job.id).take(MOST_COUNTED).collect()
    }
}

/// Gives the ids in a text such as `afterok:7_*(unfulfilled),after:9+5(unfulfilled)?singleton(unfulfilled)`,
/// where the 5 counts minutes.
fn unmet(dependency: &str) -> Vec<&str> {
    let each = dependency.split([',', '?']).filter_map(|one| one.strip_suffix("(unfulfilled)"));
    each.filter_map(|one| one.rsplit(':').next()?.split('+').next())
        .map(|id| id.trim_end_matches("_*"))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_dependencies_that_are_still_unmet_count() {
        let text = "afterok:7_*(unfulfilled),afterany:8_2(unfulfilled),afterok:6(failed),after:9+5(unfulfilled)?singleton(unfulfilled)";
        assert_eq!(super::unmet(text), ["7", "8_2", "9", "singleton"]);
    }
}
