//! The clusters now: squeue's jobs, with the relay's figures, and sinfo's nodes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_os::log;
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_protocol::relay::Question;
use gpuacct_protocol::running::{Figures, Slot};
use gpuacct_record::{Job, JobId, MAX_RECORD_BYTES, State};
use gpuacct_slurm::queue;
use gpuacct_slurm::sinfo::{self, GpuNode};
use gpuacct_views::now::{Gpus, Running, Status};
use gpuacct_views::relay::{self, Answer};
use gpuacct_views::running;
use gpuacct_views::table::{Cell, Field, Table};
use rusqlite::Connection;

use super::indexing::model_finder;
use super::rivals::Rivals;
use crate::cluster::{Cluster, HOME, Moment};
use crate::portal::Portal;
use crate::site::now;
use crate::store::entry::Entry;
use crate::store::job_index::{self, Indexer};
use crate::store::notes_db::Capacity;
use crate::store::readings::{self, NodeReading};
use crate::store::stored::{InQueue, Stored};

const LIMIT: Duration = Duration::from_secs(60);

pub struct Feed {
    pub queue: Connection,
    pub readings: Connection,
    pub index: Connection,
    /// What the relay said last, which holds while it is away.
    pub failed_gpus: Option<Vec<FailedGpu>>,
    /// When this round began, in epoch milliseconds.
    pub asked_ms: i64,
}

impl Feed {
    pub fn round(&mut self, portal: &Portal) {
        let (site, clusters) = (&portal.site, portal.clusters());
        self.asked_ms = jiff::Timestamp::now().as_millisecond();
        let ask = |cluster: &Cluster| {
            cluster.nodes.learn_and_save(sinfo::gpu_nodes(cluster.slurm(site, "sinfo"), LIMIT));
            queue::list_all(cluster.slurm(site, "squeue"), &[], LIMIT)
                .map_err(|error| error.to_string())
        };
        let answers: Vec<_> = thread::scope(|scope| {
            let asking: Vec<_> =
                clusters.iter().map(|cluster| scope.spawn(|| ask(cluster))).collect();
            asking
                .into_iter()
                .map(|thread| {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        });
        let outcomes: Vec<_> =
            answers.iter().map(|answer| answer.as_ref().map(drop).map_err(String::clone)).collect();
        let answers = clusters.iter().map(AsRef::as_ref).zip(answers.into_iter().map(Result::ok));
        let written =
            self.enter(portal, answers).map_err(|error| format!("can't write the queue: {error}"));
        clusters.iter().zip(outcomes).for_each(|(cluster, outcome)| {
            cluster.queue.learn_and_save(outcome.and(written.clone()))
        });
    }

    /// A cluster that gave no answer keeps the jobs that it had.
    fn enter<'a>(
        &mut self,
        portal: &Portal,
        answers: impl Iterator<Item = (&'a Cluster, Option<Vec<Job>>)>,
    ) -> rusqlite::Result<()> {
        let (config, zone) = (&portal.site.config(), &portal.site.zone);
        let (mut entries, mut started) = (Vec::new(), Vec::new());
        let mut add = |Stored { job, cluster, queue, .. }: Stored| {
            let bare = Job { admin_comment: Vec::new(), comment: Vec::new(), ..job.clone() };
            started.extend(job.start.map(|_| Stored { cluster, ..bare.into() }));
            entries.push(Entry {
                models: None,
                ..Entry::of(&Stored { cluster, queue, ..job.into() }, config, zone)
            });
        };
        for (cluster, jobs) in answers {
            match jobs {
                Some(jobs) => self.look_at(portal, cluster, jobs, &mut add)?,
                None => job_index::all(&self.queue)?
                    .into_iter()
                    .filter(|stored| stored.cluster == cluster.number)
                    .for_each(&mut add),
            }
        }
        entries.sort_by_key(|entry| entry.key);
        // The clusters of a federation may each list a job.
        entries.dedup_by_key(|entry| entry.key);
        let transaction = self.queue.transaction()?;
        Indexer { db: &transaction, config, zone }.replace_all(&entries)?;
        transaction.commit()?;
        self.sum_up(portal, started)
    }

    fn sum_up(&self, portal: &Portal, started: Vec<Stored>) -> rusqlite::Result<()> {
        let (config, model_of, mut shares) =
            (portal.site.config(), model_finder(portal), Vec::new());
        for stored in &started {
            let mut last = stored.clone();
            job_index::cut_to_last_size(&self.index, &mut last)?;
            let job = &mut last.job;
            job.gpu_type =
                job.gpu_type.take().or_else(|| model_of(job).filter(|_| job.gpus > Some(0)));
            shares.push((
                (i64::from(last.number()), last.job.start),
                Entry::share_so_far(&last, &config, &portal.site.zone),
            ));
        }
        let mut running = portal.running.change();
        running.clear();
        for (stored, (key, share)) in started.iter().zip(shares) {
            if !job_index::has_ended(&self.index, stored)? {
                running.insert(key, share);
            }
        }
        Ok(())
    }

    fn look_at(
        &mut self,
        portal: &Portal,
        cluster: &Cluster,
        jobs: Vec<Job>,
        take: &mut impl FnMut(Stored),
    ) -> rusqlite::Result<()> {
        let (config, zone, asked_ms) = (&portal.site.config(), &portal.site.zone, self.asked_ms);
        let (waiting, nodes) = (waiting(&jobs), cluster.nodes.get());
        let mut places = Rivals::among(&jobs, &nodes).of_each(&jobs);
        let (mut unseen, scope) = (BTreeMap::<JobId, _>::new(), portal.scope());
        for job in jobs.into_iter().filter(|job| scope.has(job)) {
            let stored = Stored { cluster: cluster.number, ..job.into() };
            // squeue lists a job for some minutes after its end, and stands in until sacct has it.
            if !job_index::has_ended(&self.index, &stored)? {
                unseen.insert(stored.job.id, stored.job);
            }
        }
        // A relay hears only from its own cluster's nodes.
        let is_home = cluster.number == HOME;
        let lines =
            if is_home { from_relay(portal, config, &mut self.failed_gpus) } else { Vec::new() };
        let (failed_gpus, mut gpus) =
            (self.failed_gpus.as_deref().filter(|_| is_home), Gpus::default());
        let readings = self.readings.transaction()?;
        let mut add = |job: Job, parts: Vec<Figures>| {
            let mut fresh: Vec<_> =
                (parts.iter().filter(|part| part.vitals.marks.fit(Slot::of(&job))))
                    .map(|part| NodeReading::of(part, jiff::Timestamp::now().as_millisecond()))
                    .collect();
            let now = running::join(&job, parts, config);
            let output = now.job.run.record.gpuacct.output.as_ref();
            let first =
                fresh.iter_mut().min_by(|a, b| alphanumeric_sort::compare_str(&a.node, &b.node));
            if let Some((reading, progress)) =
                first.zip(output.and_then(|output| output.progress.as_ref()))
            {
                reading.add_progress(progress);
            }
            if config.portal.readings_days > 0 {
                or_log(fresh.iter().try_for_each(|reading| reading.put(&readings, &job)));
            }
            let queue = InQueue { asked_ms, ..places.remove(&job.id).unwrap_or_default() };
            take(Stored { cluster: cluster.number, ..stored(&now, queue, config) });
            gpus.add(now);
        };
        for parts in lines.into_iter().map(|line| running::parts_in(&line)) {
            let Some((id, uid)) =
                running::newest(&parts).map(|part| (part.so_far.job.id, part.vitals.uid))
            else {
                continue;
            };
            if unseen.get(&id).is_some_and(|job| job.uid == Some(uid) && job.holds_nodes()) {
                add(unseen.remove(&id).expect("it was just found"), parts);
            }
        }
        unseen.into_values().for_each(|job| add(job, Vec::new()));
        or_log(readings::trim(&readings, &config.portal, now()).and_then(|()| readings.commit()));

        let gpus = gpus.table(&nodes, failed_gpus.unwrap_or_default(), zone);
        let failed_gpus = failed_gpus.map(<[_]>::to_vec);
        cluster.moment.learn(Ok::<_, String>(Moment { gpus, failed_gpus, waiting }));
        if !nodes.is_empty() {
            portal.notes_db.set_capacity(cluster.number, portal.site.today(), &capacity(&nodes))?;
        }
        Ok(())
    }
}

/// The queue matters more than the fine readings, and goes on without them.
fn or_log(outcome: rusqlite::Result<()>) {
    if let Err(error) = outcome {
        log::once("readings", format_args!("can't keep the fine readings: {error}"));
    }
}

/// Gives the line of each job, and brings `failed` up to date.
fn from_relay(
    portal: &Portal,
    config: &Config,
    failed: &mut Option<Vec<FailedGpu>>,
) -> Vec<String> {
    if config.relay.hosts.is_empty() {
        *failed = None;
        return Vec::new();
    }
    let mut has_doubts = false;
    let read = |mut answer: Answer| {
        *failed = Some(std::mem::take(&mut answer.heading.failed_gpus));
        match answer.heading.doubt.take() {
            // The relay then leaves out other users' jobs, which must not pass for their having no figures.
            Some(why) => {
                has_doubts = true;
                Err(relay::Error::Failed(format!("it can't check the portal's rights: {why}")))
            }
            None => answer.lines(),
        }
    };
    let answer = relay::ask(&Question { everyones: true, jobs: Vec::new() }).and_then(read);
    portal.relay_has_doubts.store(has_doubts, Ordering::Relaxed);
    portal.relay.learn(answer.as_ref().map(drop));
    answer.unwrap_or_default()
}

fn stored(now: &Running, mut queue: InQueue, config: &Config) -> Stored {
    let run = &now.job.run;
    let mut job = Job { admin_comment: Vec::new(), ..run.job.clone() };
    if run.has_record() && !job.is(State::Pending) {
        let mut record = run.record.clone();
        record.shrink_to(MAX_RECORD_BYTES);
        (queue.now, job.admin_comment) = (now.status(&config.advice), record.to_json().into());
    } else if now.is_snoozed && job.holds_nodes() {
        (queue.now.policy, queue.now.snoozed_until) =
            (Some(Status::SNOOZED.to_owned()), now.snoozed_until);
    }
    if job.start.is_none() {
        job.node_list = Some(Job::NO_NODES.to_owned());
    }
    Stored { queue: Some(queue), ..job.into() }
}

fn waiting(jobs: &[Job]) -> Table {
    type Row = ((Option<String>, String), (u64, Option<u64>, Option<i64>));
    const FIELDS: &[Field<Row>] = &[
        ("partition", "Partition", 0, |((partition, _), _)| Cell::text(partition.as_ref())),
        ("reason", "Reason", 0, |((_, reason), _)| Cell::text(Some(reason))),
        ("jobs", "Jobs", 0, |(_, (jobs, ..))| Cell::Count(*jobs)),
        ("gpus", "GPUs", 0, |(_, (_, gpus, _))| Cell::of(Cell::Count, *gpus)),
        ("oldest", "Oldest since", 3, |(_, (.., oldest))| Cell::of(Cell::Time, *oldest)),
    ];
    let mut groups = BTreeMap::new();
    for job in jobs.iter().filter(|job| job.is(State::Pending)) {
        // Some reasons go on to list nodes.
        let reason = job
            .reason
            .as_deref()
            .unwrap_or_default()
            .split(',')
            .next()
            .unwrap_or_default()
            .to_owned();
        let first = (0, Some(0), job.submit);
        let (count, gpus, oldest) = groups.entry((job.partition.clone(), reason)).or_insert(first);
        (*count, *oldest) = (*count + 1, job.submit.min(*oldest));
        *gpus = gpus.zip(job.gpus).map(|(sum, own): (u64, u64)| sum + own);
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
