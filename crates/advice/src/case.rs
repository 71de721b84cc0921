//! A job that is fit to be advised on, and the figures that both findings and plans rest on.

use gpuacct_config::Advice;
use gpuacct_record::units::{MIB, percent};
use gpuacct_record::{GpuTime, Host, Limits, Node, Purpose, Run, Script, Status};
use gpuacct_scan::script::purpose;

use crate::{Verdict, is_ground_for_advice};

/// A damaged record with larger figures could overflow the rules' products.
pub const MAX_FIGURE: u64 = 1 << 26;
/// Even a small job gets this much memory to spare, since its peak varies from run to run.
const LEAST_SPARE_MIB: u64 = 100;

pub struct Case<'a> {
    pub run: &'a Run,
    pub advice: &'a Advice,
    pub time: GpuTime,
    /// The time that counts against the job's limit.
    pub elapsed_secs: u64,
    /// The part of that in which its program could run.
    pub secs: u64,
    pub gpus: u64,
    pub nodes: u64,
    /// The figures of the nodes that are the job's own.
    pub host: Host,
}

impl<'a> Case<'a> {
    /// Gives `None` for a job that was incompletely measured, hit by a fault or resized.
    pub fn of(run: &'a Run, advice: &'a Advice) -> Option<Self> {
        let details = &run.record.gpuacct;
        let elapsed_secs = run.ran_secs()?.max(1);
        let secs = elapsed_secs.saturating_sub(details.site_secs.unwrap_or(0));
        let (gpus, nodes) = (details.gpus.unwrap_or_default(), details.nodes.max(1));
        let is_fit = is_ground_for_advice(details, advice)
            && Verdict::of(run, advice) != Verdict::HardwareFault
            && !details.resized
            && secs > 0
            && elapsed_secs.max(gpus).max(nodes) <= MAX_FIGURE;
        is_fit.then(|| Self {
            run,
            advice,
            time: GpuTime::of(run),
            elapsed_secs,
            secs,
            gpus,
            nodes,
            host: details.own_host(),
        })
    }

    pub fn script(&self) -> Option<&'a Script> {
        self.run.record.gpuacct.request.as_ref()?.script.as_ref()
    }

    /// Says whether the job is a server or a notebook, by its script, programs, output or name.
    pub fn purpose(&self) -> Option<Purpose> {
        let details = &self.run.record.gpuacct;
        let mut programs = details.per_node.iter().flat_map(|node| &node.programs);
        let output = details.output.as_ref();
        let named = (self.script().and_then(|script| script.purpose))
            .or_else(|| programs.find_map(|name| purpose::of_command(name)))
            .or(output.and_then(|output| output.serves.then_some(Purpose::Server)))
            .or_else(|| purpose::of_job_name(self.run.job.name.as_deref()?));
        // A trainer may have a server beside it.
        let trains = output.is_some_and(|output| output.progress.is_some());
        named.filter(|&purpose| purpose == Purpose::Interactive || !trains)
    }

    pub fn limits(&self) -> Option<&'a Limits> {
        self.run.record.gpuacct.request.as_ref()?.limits.as_ref()
    }

    /// Gives the working share of the GPU time in which the job's program could run.
    pub fn own_working_pct(&self) -> Option<u64> {
        percent(self.time.working?, self.time.own()?)
    }

    pub fn used_gpus(&self) -> u64 {
        let details = &self.run.record.gpuacct;
        let by_status = if details.status == Status::Unused { 0 } else { self.gpus };
        details.used_gpus.unwrap_or(by_status).min(self.gpus)
    }

    /// Whether the node opened a GPU, or used over a tenth of a core.
    pub fn worked_on(&self, node: &Node) -> bool {
        let cpu_ms = node.host.as_ref().and_then(|host| host.cpu_ms);
        node.held_ms > Some(0) || cpu_ms > Some(self.secs * 100)
    }

    pub fn cores(&self) -> Option<u64> {
        let details = &self.run.record.gpuacct;
        let of_nodes = details.per_node.iter().map(|node| node.host.as_ref()?.cores);
        let of_nodes = of_nodes.reduce(|a, b| a?.checked_add(b?)).flatten();
        let of_nodes = of_nodes.filter(|_| details.per_node.len() as u64 == details.nodes);
        self.run.job.cpus.or(of_nodes).filter(|cores| (1..MAX_FIGURE).contains(cores))
    }

    pub fn cpu_pct(&self) -> Option<u64> {
        let (used, all) = self.cpu_secs()?;
        percent(used, all)
    }

    /// Gives the CPU time, and the cores' time in which the job's program could run.
    fn cpu_secs(&self) -> Option<(u64, u64)> {
        let (details, own) = (&self.run.record.gpuacct, self.run.own_time());
        let watched = details.start.zip(details.end).map(|(start, end)| end.abs_diff(start));
        let share = own.zip(watched).map_or(1.0, |(own, all)| {
            own.end.abs_diff(own.start).max(1) as f64 / all.max(1) as f64
        });
        let all = Some((details.coresecs? as f64 * share.min(1.0)).ceil() as u64)
            .filter(|&secs| secs > 0)?;
        Some((details.cpusecs?.min(all), all))
    }

    /// Gives the cores that the job needs, with a fifth to spare.
    pub fn cores_needed(&self) -> Option<u64> {
        self.cores_needed_with(self.gpus)
    }

    pub fn cores_needed_with(&self, gpus: u64) -> Option<u64> {
        let (used, all) = self.cpu_secs()?;
        let tenths =
            (u128::from(self.cores()?) * u128::from(used) * 10).div_ceil(all.into()) as u64;
        // A serial program has no use for a spare core, unless it also drives a GPU.
        Some(if tenths <= 11 && gpus == 0 { 1 } else { (tenths * 6).div_ceil(50).max(1) })
    }

    /// Gives the main memory of all the job's nodes, in bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        self.run.job.mem_bytes.or(self.run.record.gpuacct.hostmem_limit)
    }

    /// Gives the peak of main memory on the fullest node, in bytes.
    pub fn fullest_node(&self) -> Option<u64> {
        let details = &self.run.record.gpuacct;
        if self.nodes == 1 { details.hostmem } else { details.hostmem_max }
    }
}

/// Gives the MiB to ask for, to hold a peak of that many bytes.
pub fn mib_to_hold(peak_bytes: u64) -> u64 {
    let mib = peak_bytes.div_ceil(MIB);
    mib + mib.div_ceil(5).max(LEAST_SPARE_MIB)
}

/// Gives the minutes to ask for, for a job that takes that many seconds.
pub fn minutes_to_hold(secs: u64) -> u64 {
    // A busy node or file system can add minutes to any job, however short it is.
    const LEAST_MINUTES: u64 = 5;
    (secs.saturating_mul(6) / 5).div_ceil(60).max(LEAST_MINUTES)
}
