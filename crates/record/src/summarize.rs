//! From the merged tally to the record. All rounding happens here, once.

use crate::edges::LEAST_SITE_SECS;
use crate::grant::SLACK_SECS;
use crate::tally::Sum;
use crate::units::round_secs;
use crate::{
    Details, Energy, EnergySource, FORMAT_VERSION, Js1, MAX_RECORD_BYTES, Node, Reason, Record,
    SHORTEST_STALL_MS, STEPS_KEPT, Series, Shape, Stall, Status, Step, Straggler, Stretch, Tally,
};

const MISSING_NODES_NAMED: usize = 16;
const NOTABLE_CLOCK_POINTS: u64 = 2;
const STRAGGLER_POINTS: u64 = 10;

impl Tally {
    /// `node_names` is the job's node list, in the order that gave the positions.
    pub fn record(&self, node_names: &[String]) -> Record {
        let mut record = self.whole_record(node_names);
        record.shrink_to(MAX_RECORD_BYTES);
        record
    }

    /// Gives the record with all the detail that the tally has, even if that is too large to store.
    pub fn whole_record(&self, node_names: &[String]) -> Record {
        let status = self.status(node_names.len() as u64);
        let figure = |of_used_gpus: Option<u64>| match status {
            Status::Used => of_used_gpus,
            Status::Unused => Some(0),
            Status::NoGpu | Status::Unknown => None,
        };
        let mut record = Record {
            gpusecs: figure(self.secs(Sum::BusyMs)),
            maxgpusecs: figure(self.max_busy_ms.map(round_secs)),
            maxmem: figure(self.max_peak_bytes),
            summem: figure(self.sum(Sum::PeakBytes)),
            gpuacct: self.details(status, node_names),
        };
        record.cap_busy_time();
        record.add_lost_gpus();
        self.add_course(&mut record);
        self.add_site_time(&mut record.gpuacct);
        self.mark_short_stays(&mut record.gpuacct.per_node);
        // One node's totals would only repeat its entry in `per_node`.
        if let Some(totals) = self.totals.as_ref().filter(|_| node_names.len() > 1) {
            totals.store_in(&mut record.gpuacct);
        }
        // With one GPU, the job's own timeline already shows that GPU.
        if record.gpuacct.gpus == Some(1) {
            let gpus = record.gpuacct.per_node.iter_mut().flat_map(|node| &mut node.per_gpu);
            gpus.for_each(|gpu| gpu.timeline = None);
        }
        record
    }

    /// Gives the JS1 figures for `record`, which is this tally's. There are none unless a node has
    /// called [`Self::add_js1`].
    pub fn js1(&self, record: &Record) -> Option<Js1> {
        let nodes = self.placement.js1.clone();
        (!nodes.is_empty()).then(|| Js1 { nodes, ..Js1::without_nodes(record) })
    }

    fn add_course(&self, record: &mut Record) {
        let (details, course) = (&mut record.gpuacct, &self.course);
        let total = |name| self.totals.as_ref()?.value(name);
        details.waitingsecs = self
            .waiting_ms()
            .map(round_secs)
            .zip(record.gpusecs)
            .map(|(waiting, busy)| waiting.min(busy));
        // A node that did not report may have worked all along.
        if let Some((stalls, (from, to))) =
            course.stalls.as_ref().zip(self.span_ms).filter(|_| details.reported >= details.nodes)
        {
            [details.stalls, details.other_stalls] = Stretch::to_store(stalls, to.abs_diff(from));
        }
        details.keep_silences_of_waits();
        let idlest =
            course.idlest_gpu.as_ref().filter(|idle| idle.length_ms() >= SHORTEST_STALL_MS);
        details.idlest_gpu = idlest
            .filter(|_| details.gpus > Some(1))
            .map(|idle| Stall { before_work: false, ..idle.stored() });
        let may_have_fault = !details.is_whole()
            || details.faults.iter().any(|fault| fault.harm() <= crate::Harm::Driver);
        details.last_work =
            course.last_work_ms.filter(|_| may_have_fault).map(|ms| ms.div_euclid(1000));
        let is_well_below =
            |clock_pct: u64| total("clock_pct") > Some(clock_pct + NOTABLE_CLOCK_POINTS);
        details.slowest_gpu =
            course.slowest.clone().filter(|slowest| is_well_below(slowest.clock_pct));
        if course.steps.keys().any(|id| id != "batch") {
            details.steps = course.steps.clone();
            Step::keep_longest(&mut details.steps, STEPS_KEPT);
            // The commonest job has one GPU and one srun, and its record must stay small.
            let is_plain = details.gpus == Some(1)
                && details.steps.keys().filter(|id| *id != "batch").count() == 1;
            for (id, step) in &mut details.steps {
                step.start.take_if(|_| is_plain || id == "batch");
            }
            let seen = course.steps_seen.max(course.steps.len() as u64);
            details.steps_seen = Some(seen).filter(|&seen| seen > details.steps.len() as u64);
        }
    }

    /// Where only some GPUs can tell, their waiting stands for the job's unless the busy time that
    /// nobody could tell is longer.
    fn waiting_ms(&self) -> Option<u64> {
        let totals = self.totals.as_ref()?;
        let waiting_ms = totals.value("waiting_ms")?;
        let told_ms = waiting_ms.saturating_add(totals.value("working_ms").unwrap_or(0));
        let untold_ms = self.count(Sum::BusyMs).saturating_sub(told_ms);
        let of_all = totals.value_of_all("waiting_ms", self.count(Sum::Gpus));
        of_all.or((untold_ms <= waiting_ms).then_some(waiting_ms))
    }

    /// A GPU that was busy shows that the job could run, whatever else was seen.
    fn add_site_time(&self, details: &mut Details) {
        let Some(((from, to), prolog_ms)) = self.span_ms.zip(self.course.prolog_ms) else { return };
        let (first_ms, last_ms) =
            self.activity.map_or((to, from), |busy| (busy.first_ms, busy.last_ms));
        let ready = from.saturating_add_unsigned(prolog_ms).min(first_ms).min(to).max(from);
        let finished = self.course.script_end_ms.unwrap_or(to).max(last_ms).min(to).max(ready);
        let [before, after] = [ready.abs_diff(from), to.abs_diff(finished)]
            .map(|ms| Some(round_secs(ms)).filter(|&secs| secs >= LEAST_SITE_SECS));
        details.ready = before.and(Some(ready.div_euclid(1000)));
        details.finished = after.and(Some(finished.div_euclid(1000)));
        details.site_secs = Some(before.unwrap_or(0) + after.unwrap_or(0));
    }

    /// A node that came late or left early keeps its own time, and its GPUs' shares are of that.
    fn mark_short_stays(&self, nodes: &mut [Node]) {
        let job_ms = self.span_ms.map_or(0, |(from, to)| to.abs_diff(from));
        for node in nodes {
            node.watched_ms.take_if(|ms| ms.saturating_add(SLACK_SECS * 1000) >= job_ms);
            for gpu in &mut node.per_gpu {
                gpu.measured_ms = gpu.measured_ms.or(node.watched_ms);
            }
        }
    }

    /// Whether every node is known to have had no other job.
    pub fn was_alone(&self, nodes: u64) -> bool {
        self.nodes_alone >= nodes
    }

    fn details(&self, status: Status, node_names: &[String]) -> Details {
        let (nodes, reported) = (node_names.len() as u64, self.members.count());
        let mut reasons = self.reasons.clone();
        if reported < nodes {
            reasons.insert(Reason::NodeMissing, nodes - reported);
        }
        let missing = (0..).zip(node_names);
        let missing = missing.filter(|(position, _)| !self.members.contains(*position));
        let allocsecs = self.secs(Sum::AllocMs);
        let gpus_unknown = !self.knows_all_gpus(nodes) && !self.any(Sum::Gpus);
        let faults_dropped = self.count(Sum::Faults);
        let faults_dropped = faults_dropped.saturating_sub(self.faults.len() as u64);
        let several = |count: usize| (count > 1).then_some(count as u64);
        Details {
            v: FORMAT_VERSION,
            status,
            complete: !reasons.keys().any(|reason| reason.makes_incomplete()),
            nodes,
            reported,
            gpus: self.sum(Sum::Gpus).filter(|_| !gpus_unknown),
            allocsecs: allocsecs.filter(|_| !gpus_unknown),
            measuredsecs: (self.secs(Sum::MeasuredMs)).filter(|&secs| Some(secs) != allocsecs),
            heldsecs: self.secs(Sum::HeldMs).filter(|_| status != Status::Unknown),
            marginsecs: self.margin_ms().map(|ms| ms.div_ceil(1000)),
            unattributedsecs: self.secs(Sum::UnattributedMs),
            used_gpus: self.sum(Sum::UsedGpus).filter(|_| status != Status::Unknown),
            nodes_have_gpus: (self.sum(Sum::NodesWithGpus))
                .filter(|_| status == Status::NoGpu)
                .map(|nodes| nodes > 0),
            start: self.span_ms.map(|(start, _)| start.div_euclid(1000)),
            end: self.span_ms.map(|(_, end)| end.div_euclid(1000)),
            vendors: self.placement.vendors.clone(),
            methods: self.methods.clone(),
            reasons,
            missing: (missing.take(MISSING_NODES_NAMED)).map(|(_, name)| name.clone()).collect(),
            energy: self.energy_of_nodes(nodes).or_else(|| self.energy_of_gpus(reported < nodes)),
            cpusecs: self.secs(Sum::CpuMs),
            coresecs: self.secs(Sum::CoreMs),
            hostmem: self.sum(Sum::HostPeakBytes),
            hostmem_max: self.max_host_peak_bytes.filter(|_| nodes > 1),
            hostmem_limit: self.sum(Sum::HostLimitBytes),
            file_systems: self.host_detail.busiest_file_systems(),
            software: self.host_detail.software.clone(),
            shape: self.shape(),
            beat: self.course.beat,
            output: self.placement.output.clone(),
            idle: self.placement.idle.clone(),
            tickets: self.course.tickets.clone(),
            timeline: self.series().filter(|_| status == Status::Used),
            spread: (self.count(Sum::Gpus) > 1 && self.spread != [0; 10]).then_some(self.spread),
            node_gpus: self.placement.node_gpus.filter(|_| nodes > 1),
            cliques: several(self.placement.cliques.len()),
            blocks: several(self.placement.blocks.len()),
            script: self.placement.script.clone(),
            faults: self.faults.clone(),
            faults_dropped: (faults_dropped > 0).then_some(faults_dropped),
            per_node: self.nodes.clone(),
            truncated: self.truncated,
            ..Details::default()
        }
    }

    /// A rate that was always 0 is left out, since its total says as much. So is the working
    /// share, where it only repeats the busy one because waiting can't be told.
    fn series(&self) -> Option<Series> {
        let mut series = self.timeline.series()?;
        let is_rate = |name: &str| name.ends_with("_mib_s") || name.ends_with("_stall_pct");
        let is_all_work = series.more.get("working_pct") == Some(&series.util_pct);
        if is_all_work && self.waiting_ms().is_none() {
            series.more.remove("working_pct");
        }
        series
            .more
            .retain(|name, values| !is_rate(name) || values.iter().any(|&value| value > Some(0)));
        Some(series)
    }

    /// Idle GPUs beside unmeasured ones are no proof of an idle job.
    fn status(&self, nodes: u64) -> Status {
        let all_watched =
            self.knows_all_gpus(nodes) && self.sum(Sum::WatchedGpus) == self.sum(Sum::Gpus);
        if self.any(Sum::UsedGpus) {
            Status::Used
        } else if self.any(Sum::WatchedGpus) && all_watched {
            Status::Unused
        } else if self.sum(Sum::Gpus) == Some(0) && self.knows_all_gpus(nodes) {
            Status::NoGpu
        } else {
            Status::Unknown
        }
    }

    fn knows_all_gpus(&self, nodes: u64) -> bool {
        self.members.count() >= nodes && !self.any(Sum::NodesWithUnknownGpus)
    }

    /// Half of the stated second is left for rounding `gpusecs`.
    fn margin_ms(&self) -> Option<u64> {
        let stated_error_ms = 500 + self.sum(Sum::BusyMs)? / 100;
        self.sum(Sum::MarginMs).filter(|&ms| ms > stated_error_ms)
    }

    fn energy_of_nodes(&self, nodes: u64) -> Option<Energy> {
        let joules = self.totals.as_ref()?.value_of_all("node_joules", nodes)?;
        Some(Energy {
            meter: Some(self.host_detail.meter?),
            split: !self.was_alone(nodes),
            ..Energy::new(joules, EnergySource::Slurm)
        })
    }

    fn energy_of_gpus(&self, nodes_missing: bool) -> Option<Energy> {
        let sensors = self.placement.sensors;
        Some(Energy {
            gpus_per_sensor: sensors.gpus_each,
            split: sensors.are_split,
            with_cpus: sensors.include_cpus,
            shared: self.any(Sum::GpusWithSharedEnergy),
            partial: nodes_missing || self.count(Sum::GpusWithEnergy) < self.count(Sum::Gpus),
            ..Energy::new(self.sum(Sum::Joules)?, EnergySource::Gpus)
        })
    }

    fn shape(&self) -> Option<Shape> {
        let ((start_ms, end_ms), activity) = self.span_ms.zip(self.activity)?;
        let secs_between = |from: i64, to: i64| round_secs(to.saturating_sub(from).max(0) as u64);
        Some(Shape {
            first_use_secs: secs_between(start_ms, activity.first_ms),
            longest_gap_secs: round_secs(activity.longest_gap_ms),
            idle_tail_secs: secs_between(activity.last_ms, end_ms),
            straggler: self.straggler(),
        })
    }

    fn straggler(&self) -> Option<Straggler> {
        let least = self.least_busy.as_ref()?;
        let others = self.count(Sum::BusyGpus).saturating_sub(1);
        let others_sum = self.count(Sum::BusyPct).saturating_sub(least.busy_pct);
        let others_pct = others_sum.checked_div(others)?;
        (others_pct.saturating_sub(least.busy_pct) >= STRAGGLER_POINTS).then(|| Straggler {
            node: least.node.clone(),
            gpu: least.gpu,
            busy_pct: least.busy_pct,
            others_pct,
        })
    }

    fn secs(&self, sum: Sum) -> Option<u64> {
        self.sum(sum).map(round_secs)
    }

    fn count(&self, sum: Sum) -> u64 {
        self.sum(sum).unwrap_or_default()
    }

    fn any(&self, sum: Sum) -> bool {
        self.count(sum) > 0
    }
}
