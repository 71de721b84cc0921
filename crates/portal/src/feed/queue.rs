//! The cluster now: squeue's jobs, with the relay's figures, and sinfo's nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_os::log;
use gpuacct_protocol::relay::Question;
use gpuacct_protocol::running::{Figures, Slot};
use gpuacct_record::{Booking, Fault, JobId, MAX_RECORD_BYTES};
use gpuacct_slurm::queue::{self, Known};
use gpuacct_slurm::sinfo::{self, GpuNode};
use gpuacct_views::now::{Gpus, Jobs, Running};
use gpuacct_views::relay::{self, Answer};
use gpuacct_views::running;
use gpuacct_views::table::{Cell, Field, Table};
use rusqlite::Connection;

use crate::portal::{Moment, Portal};
use crate::site::now;
use crate::store::entry::Entry;
use crate::store::kept::Capacity;
use crate::store::readings::{self, Reading};
use crate::store::shelf::{self, Clerk};
use crate::store::stored::{InQueue, Stored};

const LIMIT: Duration = Duration::from_secs(60);

pub struct Feed {
    pub queue: Connection,
    pub readings: Connection,
    pub index: Connection,
}

impl Feed {
    pub fn round(&mut self, portal: &Portal) {
        let site = &portal.site;
        portal.nodes.learn_and_save(sinfo::gpu_nodes(site.slurm("sinfo"), LIMIT));
        let outcome = match queue::list_all(site.slurm("squeue"), &[], LIMIT) {
            Ok(jobs) => {
                self.enter(portal, jobs).map_err(|error| format!("can't write the queue: {error}"))
            }
            Err(error) => Err(error.to_string()),
        };
        portal.queue.learn_and_save(outcome);
    }

    fn enter(&mut self, portal: &Portal, jobs: Vec<Known>) -> rusqlite::Result<()> {
        let (config, zone) = (&portal.site.config(), &portal.site.zone);
        let (waiting, priorities) = (waiting(&jobs), priorities(&jobs));
        let (mut unseen, scope) = (BTreeMap::<JobId, _>::new(), portal.scope());
        for job in jobs.into_iter().filter(|job| scope.has(&job.queued.job)) {
            // squeue lists a job for some minutes after its end, and stands in until sacct has it.
            if !shelf::has_ended(&self.index, &job.queued.job)? {
                unseen.insert(job.queued.job.id, job);
            }
        }
        let (lines, failures) = from_relay(portal, config);
        let (mut entries, mut gpus) = (Vec::new(), Gpus::default());
        let readings = self.readings.transaction()?;
        let mut add = |job: Known, parts: Vec<Figures>| {
            let mut fresh: Vec<_> =
                (parts.iter().filter(|part| part.vitals.marks.fit(Slot::of(&job.queued))))
                    .map(|part| Reading::of(part, jiff::Timestamp::now().as_millisecond()))
                    .collect();
            let now = running::join(&job.queued, parts, config);
            let output = now.job.run.record.gpuacct.output.as_ref();
            let first =
                fresh.iter_mut().min_by(|a, b| alphanumeric_sort::compare_str(&a.node, &b.node));
            if let Some((reading, progress)) =
                first.zip(output.and_then(|output| output.progress.as_ref()))
            {
                reading.add_progress(progress);
            }
            if config.portal.readings_days > 0 {
                or_log(
                    fresh.iter().try_for_each(|reading| reading.put(&readings, &job.queued.job)),
                );
            }
            entries.push(Entry::of(&stored(&job, &now, &priorities, config), config, zone));
            gpus.add(now);
        };
        for parts in lines.into_iter().map(|line| running::parts_in(&line)) {
            let Some((id, uid)) =
                running::newest(&parts).map(|part| (part.so_far.job.id, part.vitals.uid))
            else {
                continue;
            };
            if unseen.get(&id).is_some_and(|job| job.queued.uid == uid && job.queued.holds_nodes())
            {
                add(unseen.remove(&id).expect("it was just found"), parts);
            }
        }
        unseen.into_values().for_each(|job| add(job, Vec::new()));
        or_log(readings::trim(&readings, &config.portal, now()).and_then(|()| readings.commit()));

        let nodes = portal.nodes.get();
        let gpus = gpus.table(nodes.iter().map(running::node_in_slurm).collect(), &failures, zone);
        portal.moment.learn(Ok::<_, String>(Moment { gpus, waiting }));
        if !nodes.is_empty() {
            portal.kept.set_capacity(portal.site.today(), &capacity(&nodes))?;
        }
        entries.sort_by_key(|entry| entry.key);
        let transaction = self.queue.transaction()?;
        Clerk { db: &transaction, config, zone }.replace_all(&entries)?;
        transaction.commit()
    }
}

/// The queue matters more than the fine readings, and goes on without them.
fn or_log(outcome: rusqlite::Result<()>) {
    if let Err(error) = outcome {
        log::once("readings", format_args!("can't keep the fine readings: {error}"));
    }
}

fn from_relay(portal: &Portal, config: &Config) -> (Vec<String>, Vec<Fault>) {
    if config.relay.hosts.is_empty() {
        return Default::default();
    }
    let read = |mut answer: Answer| match answer.heading.doubt.take() {
        // The relay then leaves out other users' jobs, which must not pass for their having no figures.
        Some(why) => {
            Err(relay::Error::Failed(format!("it can't check the portal's rights: {why}")))
        }
        None => Ok((answer.lines()?, answer.heading.failures)),
    };
    let answer = relay::ask(&Question { everyones: true, jobs: Vec::new() }).and_then(read);
    portal.relay.learn(answer.as_ref().map(drop));
    answer.unwrap_or_default()
}

/// For each partition, the priorities of its waiting jobs in rising order.
type Priorities = BTreeMap<Option<String>, Vec<u64>>;

fn waits(job: &&Known) -> bool {
    job.queued.state == "PENDING"
}

fn priorities(jobs: &[Known]) -> Priorities {
    let mut priorities = Priorities::new();
    for job in jobs.iter().filter(waits) {
        priorities.entry(job.queued.job.partition.clone()).or_default().extend(job.priority);
    }
    priorities.values_mut().for_each(|list| list.sort_unstable());
    priorities
}

fn stored(known: &Known, now: &Running, priorities: &Priorities, config: &Config) -> Stored {
    let (run, queued) = (&now.job.run, &known.queued);
    let (mut queue, mut booking, mut comment) =
        (InQueue::default(), run.booking.clone(), String::new());
    if waits(&known) {
        let rivals = priorities.get(&queued.job.partition).map_or(&[][..], Vec::as_slice);
        let ahead = |own| (rivals.len() - rivals.partition_point(|&other| other <= own)) as u64;
        queue.jobs_ahead = known.priority.filter(|&priority| priority > 0).map(ahead);
        (queue.reason, queue.expected_start) = (Some(known.reason.clone()), known.expected_start);
    } else if run.has_record() {
        let (mut row, mut record) = (Jobs::default(), run.record.clone());
        row.add(now.clone(), &config.advice);
        queue =
            serde_json::from_value(serde_json::json!(row.table())[0].take()).unwrap_or_default();
        record.shrink_to(MAX_RECORD_BYTES);
        comment = record.to_json();
    }
    if queued.job.start.is_none() {
        booking.node_list = Some(Booking::NO_NODES.to_owned());
    }
    booking.gpus = booking.gpus.or((!queued.names_gpus).then_some(0));
    Stored {
        job: queued.job.clone(),
        booking,
        qos: queued.qos.clone(),
        queue: Some(queue),
        comment,
    }
}

fn waiting(jobs: &[Known]) -> Table {
    type Row = ((Option<String>, String), (u64, Option<u64>, Option<i64>));
    const FIELDS: &[Field<Row>] = &[
        ("partition", "Partition", 0, |((partition, _), _)| Cell::text(partition.as_ref())),
        ("reason", "Reason", 0, |((_, reason), _)| Cell::text(Some(reason))),
        ("jobs", "Jobs", 0, |(_, (jobs, ..))| Cell::Count(*jobs)),
        ("gpus", "GPUs", 0, |(_, (_, gpus, _))| Cell::of(Cell::Count, *gpus)),
        ("oldest", "Oldest since", 3, |(_, (.., oldest))| Cell::of(Cell::Time, *oldest)),
    ];
    let mut groups = BTreeMap::new();
    for Known { queued, reason, .. } in jobs.iter().filter(waits) {
        // Some reasons go on to list nodes.
        let reason = reason.split(',').next().unwrap_or_default().to_owned();
        let first = (0, Some(0), queued.job.submit);
        let (count, gpus, oldest) =
            groups.entry((queued.job.partition.clone(), reason)).or_insert(first);
        let own = queued.gpus.or((!queued.names_gpus).then_some(0));
        (*count, *oldest) = (*count + 1, queued.job.submit.min(*oldest));
        *gpus = gpus.zip(own).map(|(sum, own): (u64, u64)| sum + own);
    }
    Table::of(FIELDS, &groups.into_iter().collect::<Vec<Row>>())
}

fn capacity(nodes: &[GpuNode]) -> Capacity {
    let mut capacity = Capacity::new();
    for node in nodes {
        for partition in node.partitions.iter().cloned().chain([String::new()]) {
            let types = capacity.entry(partition).or_default();
            node.types
                .iter()
                .for_each(|(name, gpus)| *types.entry(name.clone()).or_default() += gpus);
        }
    }
    capacity
}
