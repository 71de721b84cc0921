//! Replaces every name in a run, before any view sees it.

use std::collections::{BTreeMap, HashMap};

use gpuacct_record::{Job, JobId, Run};
use gpuacct_slurm::hostlist;

use crate::TOTAL;
use crate::table::{Cell, Table};

/// Gives each name a number, in the order in which they come. No real login or host name has
/// the `#` of an alias.
#[derive(Default)]
pub struct Anonymizer {
    numbers: BTreeMap<&'static str, HashMap<String, usize>>,
    jobs: u32,
}

impl Anonymizer {
    fn alias(&mut self, kind: &'static str, name: &str) -> String {
        let numbers = self.numbers.entry(kind).or_default();
        let next = numbers.len() + 1;
        format!("{kind}#{}", numbers.entry(name.to_owned()).or_insert(next))
    }

    /// Replaces the clusters and partitions in a table of sums. Its notes go, since they name them.
    pub fn apply_to_places(&mut self, table: &mut Table) {
        table.notes.clear();
        for row in &mut table.rows {
            for (column, cell) in table.columns.iter().zip(row) {
                match (column.key, cell) {
                    ("cluster" | "partition", Cell::Text(name)) if name != TOTAL => {
                        *name = self.alias(column.key, name)
                    }
                    _ => {}
                }
            }
        }
    }

    /// Ids go too, since sacct would turn them into names. Figures, times and GPU models stay.
    pub fn apply(&mut self, Run { job, source, mut record }: Run) -> Run {
        self.jobs += 1;
        let nodes = hostlist::of(&job).ok().filter(|names| !names.is_empty());
        let nodes = nodes
            .map(|names| names.iter().map(|name| self.alias("node", name)).collect::<Vec<_>>());
        // Only what is named here stays, so that a new field of a job can't give it away.
        let job = Job {
            id: JobId(self.jobs),
            cluster: self.alias("cluster", &job.cluster),
            user: self.alias("user", &job.user),
            account: job.account.map(|name| self.alias("account", &name)),
            accounts_above: job
                .accounts_above
                .iter()
                .map(|name| self.alias("account", name))
                .collect(),
            partition: job.partition.map(|name| self.alias("partition", &name)),
            node_list: nodes
                .map(|names| names.join(","))
                .or(job.node_list.filter(|list| list == Job::NO_NODES)),
            state: job.state,
            submit: job.submit,
            eligible: job.eligible,
            start: job.start,
            end: job.end,
            elapsed_secs: job.elapsed_secs,
            time_limit: job.time_limit,
            nodes: job.nodes,
            gpus: job.gpus,
            gpu_type: job.gpu_type,
            mixed_gpus: job.mixed_gpus,
            asked_gpus: job.asked_gpus,
            billing: job.billing,
            usage_factor: job.usage_factor,
            suspended_secs: job.suspended_secs,
            cpus: job.cpus,
            mem_bytes: job.mem_bytes,
            ..Job::default()
        };

        let details = &mut record.gpuacct;
        details.prior_comment = None;
        details.labels.clear();
        details.script.clear();
        let software = &mut details.software;
        for (kind, names) in [
            ("application", &mut software.applications),
            ("module", &mut software.modules),
            ("container", &mut software.containers),
        ] {
            *names = names.iter().map(|name| self.alias(kind, name)).collect();
        }
        let file_systems = std::mem::take(&mut details.file_systems).into_iter();
        details.file_systems =
            file_systems.map(|(name, used)| (self.alias("filesystem", &name), used)).collect();
        details.request = None;
        details.tickets.clear();
        let progress = details.output.as_mut().and_then(|output| output.progress.as_mut());
        progress.into_iter().for_each(|progress| progress.source.clear());
        for node in &mut details.per_node {
            node.programs = node.programs.iter().map(|name| self.alias("program", name)).collect();
            for gpu in &mut node.per_gpu {
                gpu.uuid = if gpu.is_mig() { "MIG-" } else { "" }.to_owned();
                gpu.fabric = None;
            }
        }
        let straggler = details.shape.iter_mut().filter_map(|shape| shape.straggler.as_mut());
        let names = (details.per_node.iter_mut().map(|node| &mut node.name))
            .chain(details.faults.iter_mut().map(|fault| &mut fault.node))
            .chain(straggler.map(|straggler| &mut straggler.node))
            .chain(
                details
                    .stalls
                    .iter_mut()
                    .chain(&mut details.other_stalls)
                    .filter_map(|stall| stall.node.as_mut()),
            )
            .chain(details.slowest_gpu.iter_mut().map(|slowest| &mut slowest.node))
            .chain(&mut details.missing);
        names.for_each(|name| *name = self.alias("node", name));
        Run { job, source, record }
    }
}
