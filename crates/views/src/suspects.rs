//! Nodes on which jobs fail far more often than on the rest.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_advice::format::count;
use gpuacct_advice::{Culprit, culprit};
use gpuacct_record::{State, Ticket};
use gpuacct_slurm::hostlist;

use crate::Judged;
use crate::table::{Cell, DATA_ONLY, Field, Table};

/// No cluster has more nodes. A forged host list could otherwise fill the memory.
const MAX_NODES: usize = 200_000;

#[derive(Default)]
struct Node {
    jobs: u64,
    failed_jobs: u64,
    /// Each user's jobs here, and how many of those failed. Users are known by a number.
    users: BTreeMap<usize, (u64, u64)>,
    hardware_faults: u64,
    /// The latest GPU that failed here, and when.
    ticket: Option<(i64, Ticket)>,
}

struct Suspect<'a> {
    cluster: &'a str,
    name: &'a str,
    node: &'a Node,
    /// Each user's jobs together count as one, so that one crashing array condemns no node.
    failed: f64,
    /// That figure at the rate of the other nodes, if there are any.
    expected: Option<f64>,
    /// The hardware faults that its jobs would have had at the rate of the other nodes.
    expected_faults: f64,
}

fn of_ticket(suspect: &Suspect, pick: fn(&Ticket) -> &Option<String>) -> Cell {
    Cell::text(suspect.node.ticket.as_ref().and_then(|(_, ticket)| pick(ticket).as_ref()))
}

fn fields<'a>() -> [Field<Suspect<'a>>; 16] {
    [
        ("cluster", "Cluster", DATA_ONLY, |suspect| Cell::text(Some(suspect.cluster))),
        ("node", "Node", 0, |suspect| Cell::Text(suspect.name.to_owned())),
        ("failed_users", "Users\nfailed", 0, |suspect| Cell::Count(suspect.node.failed_users())),
        ("users", "Users", 6, |suspect| Cell::Count(suspect.node.users.len() as u64)),
        ("failed_jobs", "Jobs\nfailed", 1, |suspect| Cell::Count(suspect.node.failed_jobs)),
        ("jobs", "Jobs", 1, |suspect| Cell::Count(suspect.node.jobs)),
        ("failure_pct", "Failure\nrate", 0, |suspect| suspect.rate(Some(suspect.failed))),
        ("fleet_failure_pct", "Fleet's\nrate", 0, |suspect| suspect.rate(suspect.expected)),
        ("hardware_faults", "Hardware\nfaults", 2, |suspect| {
            Cell::Count(suspect.node.hardware_faults)
        }),
        ("gpu", "GPU", 3, |suspect| {
            Cell::of(Cell::Count, suspect.node.ticket.as_ref().map(|(_, ticket)| ticket.gpu.into()))
        }),
        ("serial", "Serial", 3, |suspect| of_ticket(suspect, |ticket| &ticket.serial)),
        ("pci", "PCI", 4, |suspect| of_ticket(suspect, |ticket| &ticket.pci)),
        ("driver", "Driver", 7, |suspect| of_ticket(suspect, |ticket| &ticket.driver)),
        ("vbios", "VBIOS", 8, |suspect| of_ticket(suspect, |ticket| &ticket.vbios)),
        ("recovery", "Recovery", 5, |suspect| of_ticket(suspect, |ticket| &ticket.recovery)),
        ("why", "Why", DATA_ONLY, |suspect| Cell::Text(suspect.why())),
    ]
}

impl Suspect<'_> {
    fn rate(&self, of_users: Option<f64>) -> Cell {
        let users = self.node.users.len().max(1) as f64;
        Cell::of(Cell::Percent, of_users.map(|failed| (failed * 100.0 / users).round() as u64))
    }

    fn fails_often(&self) -> bool {
        self.node.failed_users() > 1
            && self.expected.is_some_and(|expected| self.failed > 2.0 * expected)
    }

    fn breaks_often(&self) -> bool {
        self.node.hardware_faults > 1
            && self.node.hardware_faults as f64 > 2.0 * self.expected_faults
    }

    fn why(&self) -> String {
        let (users, faults) = (self.node.failed_users(), self.node.hardware_faults);
        let failures = self.fails_often().then(|| {
            format!("Jobs of {users} users failed here, at over twice the other nodes' rate.")
        });
        let rate = if self.breaks_often() { ", at over twice the other nodes' rate" } else { "" };
        let faults =
            (faults > 0).then(|| format!("Hardware faults hit {}{rate}.", count(faults, "job")));
        Vec::from_iter(failures.into_iter().chain(faults)).join(" ")
    }

    fn excess(&self) -> f64 {
        self.failed - self.expected.unwrap_or(0.0)
    }
}

impl Node {
    fn failed_users(&self) -> u64 {
        self.users.values().filter(|(_, failed)| *failed > 0).count() as u64
    }

    /// Adds up the share of each user's jobs that failed.
    fn failed(&self) -> f64 {
        self.users.values().map(|&(jobs, failed)| failed as f64 / jobs as f64).sum()
    }
}

#[derive(Default)]
pub struct Suspects {
    nodes: BTreeMap<(String, String), Node>,
    users: BTreeMap<String, usize>,
    has_too_many_nodes: bool,
}

impl Suspects {
    pub fn add(&mut self, job: &Judged) {
        let (run, details) = (&job.run, &job.run.record.gpuacct);
        if !run.has_started() || run.job.is(State::Running) {
            return;
        }
        let broken: BTreeSet<_> = details.hardware_failures().map(|fault| &fault.node).collect();
        // A job's own words can only excuse a node, or leave its failure counted like any other.
        let is_own = run.cause().map(culprit) == Some(Culprit::Job);
        let has_failed = (run.job.is(State::Failed) && !is_own) || run.job.is(State::NodeFail);
        let next = self.users.len();
        let user = *self.users.entry(run.job.user.clone()).or_insert(next);
        let names = hostlist::of(&run.job).ok();
        for name in names.unwrap_or_else(|| job.nodes().into_iter().collect()) {
            // Where the record names the node that broke, the job's others are not to blame.
            let (is_broken, key) = (broken.contains(&name), (run.job.cluster.clone(), name));
            let failed_here = u64::from(is_broken || (has_failed && broken.is_empty()));
            if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&key) {
                self.has_too_many_nodes = true;
                continue;
            }
            // The gravest fault comes first.
            let gravest =
                details.faults.iter().find(|fault| fault.node == key.1).and_then(|fault| fault.gpu);
            let ticket = details
                .tickets
                .iter()
                .find(|ticket| ticket.node == key.1 && Some(ticket.gpu) == gravest);
            let node = self.nodes.entry(key).or_default();
            let (jobs, failed) = node.users.entry(user).or_default();
            (*jobs, *failed) = (*jobs + 1, *failed + failed_here);
            (node.jobs, node.failed_jobs) = (node.jobs + 1, node.failed_jobs + failed_here);
            node.hardware_faults += u64::from(is_broken);
            node.ticket = node
                .ticket
                .take()
                .max(ticket.map(|ticket| (details.end.unwrap_or(0), ticket.clone())));
        }
    }

    /// Lists the nodes with a hardware fault, and those where two users or more failed at over twice
    /// the rate of the other nodes. The most failures beyond that rate come first.
    pub fn table(&self) -> Table {
        self.table_of(|suspect| suspect.node.hardware_faults > 0 || suspect.fails_often())
    }

    /// Leaves out the nodes that had no more hardware faults than the others, for a page that lists
    /// all faults anyway.
    pub fn above_the_fleet(&self) -> Table {
        self.table_of(|suspect| suspect.breaks_often() || suspect.fails_often())
    }

    fn table_of(&self, is_listed: fn(&Suspect) -> bool) -> Table {
        let all_jobs: u64 = self.nodes.values().map(|node| node.jobs).sum();
        let all_faults: u64 = self.nodes.values().map(|node| node.hardware_faults).sum();
        let all_failed: f64 = self.nodes.values().map(Node::failed).sum();
        let all_users: usize = self.nodes.values().map(|node| node.users.len()).sum();
        let mut suspects: Vec<_> = (self.nodes.iter())
            .map(|((cluster, name), node)| {
                let (failed, users) = (node.failed(), node.users.len());
                let rate = (all_failed - failed).max(0.0) / (all_users - users).max(1) as f64;
                Suspect {
                    cluster,
                    name,
                    node,
                    failed,
                    expected: (all_users > users).then_some(rate * users as f64),
                    expected_faults: (all_faults - node.hardware_faults) as f64 * node.jobs as f64
                        / (all_jobs - node.jobs).max(1) as f64,
                }
            })
            .filter(is_listed)
            .collect();
        suspects.sort_by(|a, b| b.excess().total_cmp(&a.excess()));
        let mut table = Table::of(&fields(), &suspects);
        let clusters =
            [self.nodes.keys().next(), self.nodes.keys().next_back()].map(|key| Some(&key?.0));
        if clusters[0] != clusters[1] {
            table.set_rank(&["cluster"], 0);
        }
        table.notes.extend(
            self.has_too_many_nodes
                .then(|| format!("Only the first {MAX_NODES} nodes are counted.")),
        );
        table
    }
}
