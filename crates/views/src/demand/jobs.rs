//! What each job held and waited for.

use std::collections::HashMap;

use gpuacct_advice::mig;
use gpuacct_config::Advice;
use gpuacct_record::{Period, State};
use gpuacct_slurm::hostlist;

use super::stretches::{Kind, Stretch, Stretches};
use crate::Judged;
use crate::node_models::NodeModels;

/// These take about 200 MiB. A forged host list could otherwise fill the memory.
const MAX_STRETCHES: usize = 8_000_000;
const MAX_PLACES: usize = 2 * hostlist::MAX_HOSTS;
/// A shorter idle start or tail is spread over the job with the rest of its idle time.
const LEAST_STRETCH_SECS: u64 = 300;

/// Where a job ran or waited. A job that never started has no node.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub cluster: String,
    pub partition: String,
    pub node: String,
    /// Slurm's type, or else the record's model. It may be empty.
    pub model: String,
}

#[derive(Default)]
pub struct Demand {
    pub(super) places: HashMap<Place, u32>,
    pub(super) stretches: Stretches,
    pub(super) models: NodeModels,
    pub(super) is_cut_short: bool,
}

impl Demand {
    /// It takes the whole job, whatever its cut.
    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        let (run, facts) = (&job.run, &job.run.job);
        let gpus = if run.has_started() {
            job.gpus().filter(|_| run.may_have_gpus())
        } else {
            facts.asked_gpus.or(facts.gpus)
        };
        self.is_cut_short |=
            self.stretches.count() >= MAX_STRETCHES || self.places.len() >= MAX_PLACES;
        let Some(gpus) = gpus.filter(|&gpus| gpus > 0 && !self.is_cut_short) else { return };
        self.models.add_record(run);
        let mut place = Place {
            cluster: facts.cluster.clone(),
            partition: facts
                .partition
                .as_deref()
                .and_then(|names| names.split(',').next())
                .unwrap_or_default()
                .to_owned(),
            node: String::new(),
            model: facts
                .gpu_type
                .clone()
                .filter(|_| !facts.has_shards())
                .or_else(|| job.model().filter(|_| run.has_record()))
                .unwrap_or_default(),
        };
        let fits_mig = mig::candidate(run, advice).is_some_and(|small| small.fits.is_some());
        let (kind, parts) = (if fits_mig { Kind::SmallHold } else { Kind::Hold }, parts(job));
        for (node, share) in gpus_by_node(job) {
            place.node = node;
            let place = self.number(&place);
            parts.iter().for_each(|&(span, held, shares)| {
                self.stretches.push(Stretch::new(kind, place, span, held * share, shares))
            });
        }
        // A waiting job's start is only the scheduler's guess.
        let end = if run.has_started() {
            facts.start
        } else {
            facts.end.or(facts.is(State::Pending).then_some(i64::MAX))
        };
        let is_later_size = job.last_size.is_some();
        if let Some((start, end)) =
            facts.eligible.zip(end).filter(|(start, end)| start <= end && !is_later_size)
        {
            let (place, gpus) = (self.number(&place), gpus as f64 * waiting_tasks(&run.id()));
            let kind = if run.has_started() { Kind::WaitToStart } else { Kind::OtherWait };
            self.stretches.push(Stretch::new(kind, place, Period { start, end }, gpus, [0.0; 2]));
        }
    }

    fn number(&mut self, place: &Place) -> u32 {
        let next = self.places.len() as u32;
        self.places
            .get(place)
            .copied()
            .unwrap_or_else(|| *self.places.entry(place.clone()).or_insert(next))
    }
}

/// An array's waiting tasks share a row such as `7_[3-9%2]`, of which only two may run at once.
fn waiting_tasks(id: &str) -> f64 {
    let Some((_, tasks)) = id.strip_suffix(']').and_then(|id| id.split_once("_[")) else {
        return 1.0;
    };
    let (list, most) =
        tasks.split_once('%').map_or((tasks, None), |(list, most)| (list, most.parse().ok()));
    let all = hostlist::expand(&format!("[{}]", list.trim_end_matches(['.', ','])))
        .map_or(1, |tasks| tasks.len());
    all.min(most.unwrap_or(all)) as f64
}

/// Gives each node's share of the job's GPUs. It is even unless the record has every node.
fn gpus_by_node(job: &Judged) -> Vec<(String, f64)> {
    if !job.run.has_started() {
        return Vec::new();
    }
    let (listed, reported) =
        (hostlist::of(&job.run.job).unwrap_or_default(), &job.run.record.gpuacct.per_node);
    let is_whole = !listed.is_empty()
        && reported.len() == listed.len()
        && reported.iter().all(|node| node.gpus.is_some());
    let mut nodes: Vec<_> = if is_whole {
        reported.iter().map(|node| (node.name.clone(), node.gpus.unwrap_or(0) as f64)).collect()
    } else if listed.is_empty() {
        vec![("?".to_owned(), 1.0)]
    } else {
        listed.into_iter().map(|name| (name, 1.0)).collect()
    };
    let all: f64 = nodes.iter().map(|(_, gpus)| gpus).sum();
    nodes.iter_mut().for_each(|(_, gpus)| *gpus /= all.max(1.0));
    nodes
}

/// Cuts the job's time into its idle start, its middle and its idle tail. The idle time that is left
/// is spread evenly over the middle. Each part has its GPUs, and their idle and unmeasured shares.
fn parts(job: &Judged) -> Vec<(Period, f64, [f64; 2])> {
    let (time, is_resized) = (job.time, job.last_size.is_some());
    let Some((span, allocated)) = job.span().zip(time.allocated.filter(|&secs| secs > 0)) else {
        return Vec::new();
    };
    let (allocated, secs) = (allocated as f64, span.secs() as f64);
    let held = match job.run.job.gpus.filter(|_| is_resized) {
        Some(gpus) => gpus as f64,
        None => allocated / job.run.ran_secs().map_or(secs, |secs| secs.max(1) as f64),
    };
    let (unused, unmeasured) =
        (time.unused() as f64 / allocated, time.unmeasured.unwrap_or(0) as f64 / allocated);
    let part = |span, idle: f64| (span, held, [idle, unmeasured]);
    let long = |secs: Option<u64>| secs.filter(|&secs| secs >= LEAST_STRETCH_SECS).unwrap_or(0);
    let [head, tail] =
        job.run.own_time().map_or([0; 2], |own| [own.first_use_secs, own.idle_tail_secs].map(long));
    let edges = head.saturating_add(tail) as f64;
    if edges == 0.0 || edges >= secs || edges > unused * secs + 1.0 || unmeasured > 0.0 {
        return vec![part(span, unused)];
    }
    let middle = Period { start: span.start + head as i64, end: span.end - tail as i64 };
    let parts = [
        part(Period { end: middle.start, ..span }, 1.0),
        part(middle, ((unused * secs - edges) / (secs - edges)).max(0.0)),
        part(Period { start: middle.end, ..span }, 1.0),
    ];
    parts.into_iter().filter(|(span, ..)| span.secs() > 0).collect()
}
