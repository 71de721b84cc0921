//! What jobs can be grouped by, and which groups a job counts in.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::Judged;
use crate::judged::{NONE, UNKNOWN, joined};
use crate::node_shares::share_among_nodes;
use crate::period::Unit;
use crate::totals::Totals;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum By {
    User,
    Account,
    Partition,
    Node,
    Model,
    Program,
    Label,
    Qos,
    Month,
    Software,
    Framework,
    Module,
    Container,
    Cuda,
    Nccl,
    FileSystem,
}

impl By {
    /// Jobs without GPUs count too when the question is what ran.
    pub(crate) fn is_software(self) -> bool {
        use By::*;
        matches!(self, Software | Framework | Module | Container | Cuda | Nccl)
    }
}

pub const GROUPINGS: [(&str, &str, By); 16] = [
    ("user", "User", By::User),
    ("account", "Account", By::Account),
    ("partition", "Partition", By::Partition),
    ("node", "Node", By::Node),
    ("model", "Model", By::Model),
    ("program", "Program", By::Program),
    ("label", "Label", By::Label),
    ("qos", "QOS", By::Qos),
    ("month", "Month", By::Month),
    ("software", "Software", By::Software),
    ("framework", "Framework", By::Framework),
    ("module", "Module", By::Module),
    ("container", "Container", By::Container),
    ("cuda", "CUDA", By::Cuda),
    ("nccl", "NCCL", By::Nccl),
    ("filesystem", "File system", By::FileSystem),
];

pub fn month_name(first_day: Date) -> String {
    first_day.strftime("%Y-%m").to_string()
}

pub fn month_named(name: &str) -> Option<Date> {
    format!("{name}-01").parse().ok()
}

/// Passes on each group that the job counts in, with a name for each key, and its sums there.
pub fn share_out(
    job: &Judged,
    keys: &[By],
    zone: &TimeZone,
    mut add: impl FnMut(Vec<String>, &Totals),
) {
    let mut add_node = |node: Option<&str>, totals: &Totals| {
        // The months' shares leave out what is cut off.
        let mut groups =
            vec![(Vec::new(), if keys.contains(&By::Month) { 1.0 } else { job.share() })];
        for &key in keys {
            let names = names(job, key, node, zone);
            let longer = |(group, share): &(Vec<String>, f64)| {
                let with = |(name, part): &(String, f64)| {
                    (group.iter().chain([name]).cloned().collect(), share * part)
                };
                names.iter().map(with).collect::<Vec<_>>()
            };
            groups = groups.iter().flat_map(longer).collect();
        }
        groups.into_iter().for_each(|(group, share)| add(group, &totals.scaled(share)));
    };
    let whole = Totals::of_whole(job);
    if keys.contains(&By::Node) {
        share_among_nodes(job, &whole, add_node)
    } else {
        add_node(None, &whole)
    }
}

/// Lists the job's names for one key, each with the share of the job that it gets.
pub fn names(job: &Judged, key: By, node: Option<&str>, zone: &TimeZone) -> Vec<(String, f64)> {
    let one = |name: Option<&str>| {
        vec![(name.filter(|name| !name.is_empty()).unwrap_or(UNKNOWN).to_owned(), 1.0)]
    };
    let (facts, details) = (&job.run.job, &job.run.record.gpuacct);
    let software = &details.software;
    let together =
        |names: &BTreeSet<String>| one(joined(names.iter().map(String::as_str)).as_deref());
    match key {
        By::User => one(Some(&facts.user)),
        By::Account => one(facts.account.as_deref()),
        By::Partition => one(facts.partition.as_deref()),
        By::Qos => one(job.qos.as_deref()),
        By::Node => one(node),
        By::Model => one(job.model().as_deref()),
        By::Program => one(job.program().as_deref()),
        By::Label if job.run.record.gpuacct.labels.is_empty() => one(Some(NONE)),
        By::Label => job.labels().map(|label| (label, 1.0)).collect(),
        By::Software => one(job.software().as_deref()),
        By::Framework => together(&software.frameworks),
        By::Container => together(&software.containers),
        By::Cuda => together(&software.cuda),
        By::Nccl => together(&software.nccl),
        By::Module if software.modules.is_empty() => one(None),
        By::Module => software.modules.iter().map(|name| (name.clone(), 1.0)).collect(),
        By::FileSystem => {
            let own = details.file_systems.iter().filter(|(_, used)| !used.shared);
            one(own.max_by_key(|(_, used)| used.load()).map(|(name, _)| name.as_str()))
        }
        By::Month => match job.shares_by(Unit::Month, zone) {
            Some(months) => {
                months.into_iter().map(|(day, share)| (month_name(day), share)).collect()
            }
            None => one(None),
        },
    }
}
