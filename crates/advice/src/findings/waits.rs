//! Findings that say what a job's GPUs waited for: files, cores, memory or the network.
//!
//! A figure of a node that other jobs shared is unknown here, so it feeds none of them.

use gpuacct_record::FileSystem;
use gpuacct_record::units::{MIB, percent, sum_known};

use super::rule::{Finding, Rule};
use crate::case::Case;
use crate::format::{self, count};
use crate::plan::Adjustment;

/// Each rule with a word for what it finds, the surest first.
pub const CAUSES: [(&str, Rule); 5] = [
    ("memory", memory_pressure),
    ("small files", small_files),
    ("cores", few_cores),
    ("files", file_wait),
    ("Ethernet", ethernet),
];
pub const RULES: &[Rule] = &[far_from_gpu, many_threads, few_threads];

const SMALL_FILE_BYTES: u64 = MIB;
/// A job that moves less than this, in all or on each node in a second, has no trouble with data.
const LEAST_BYTES: u64 = 100 * MIB;
const LEAST_BYTES_PER_SEC: u64 = MIB;
const LEAST_ETHERNET_PER_SEC: u64 = 10 * MIB;
const FULL_MEMORY_PCT: u64 = 90;
/// With this many threads to a core, more cores are no cure.
const FLOOD_OF_THREADS: u64 = 4;

impl Case<'_> {
    /// Gives the share of the time in which the GPUs that were used worked, or else the cores.
    fn working_pct(&self) -> Option<u64> {
        if self.gpus == 0 {
            return self.cpu_pct();
        }
        let of_all = self.time.wasted.and(self.own_working_pct())?;
        Some((of_all * self.gpus).checked_div(self.used_gpus())?.min(100))
    }

    /// Gives the cost of the time without work, if the work's share is below that limit.
    fn loss_below(&self, limit_pct: u64) -> Option<u64> {
        let pct = self.working_pct().filter(|&pct| pct < limit_pct)?;
        let whole = self.used_gpus() * self.secs + self.cost_of_cores(self.cores().unwrap_or(1));
        Some(whole * (100 - pct) / 100)
    }

    fn loss(&self) -> Option<u64> {
        self.loss_below(self.advice.efficient_pct)
    }

    /// Gives the share of the nodes' time that a stall took, if that is enough to matter.
    fn stall_pct(&self, ms: Option<u64>) -> Option<u64> {
        let pct = percent(ms?, (self.nodes * self.secs).saturating_mul(1000))?.min(100);
        (pct >= self.advice.stalled_pct).then_some(pct)
    }

    fn per_node_sec(&self, total: u64) -> u64 {
        total / (self.nodes * self.secs)
    }

    fn most_used(&self, figure: fn(&FileSystem) -> Option<u64>) -> Option<(&String, &FileSystem)> {
        let all = self.run.record.gpuacct.file_systems.iter();
        all.filter(|(_, used)| !used.shared && figure(used).is_some())
            .max_by_key(|(_, used)| figure(used))
    }

    /// Gives the running threads and the cores, if the threads had to queue.
    fn crowd(&self) -> Option<(u64, u64)> {
        let (threads, cores) = (self.host.running_threads?, self.cores()?);
        (threads >= (cores + cores / 2).max(cores + 2 * self.nodes)).then_some((threads, cores))
    }

    fn is_very_idle(&self) -> bool {
        self.gpus > 0 && self.working_pct().is_some_and(|pct| pct < self.advice.very_low_gpu_pct)
    }
}

fn small_files(case: &Case) -> Option<Finding> {
    let (name, used) = case.most_used(|used| used.opens)?;
    let opens =
        used.opens.filter(|&opens| case.per_node_sec(opens) >= case.advice.opens_per_sec)?;
    let each = used.bytes()?.checked_div(opens).filter(|&bytes| bytes < SMALL_FILE_BYTES)?;
    let seen = format!("The job opened {opens} files on {name}, for {} KiB each", each / 1024);
    let finding =
        Finding::new("small_files", case.loss()?, seen, "Pack them into a few large files");
    Some(finding.serious(case.is_very_idle()))
}

fn file_wait(case: &Case) -> Option<Finding> {
    let host = &case.host;
    let by_devices =
        [host.fs_read_bytes, host.fs_written_bytes, host.disk_read_bytes, host.disk_written_bytes];
    let moved = sum_known(by_devices).max(sum_known([host.read_bytes, host.written_bytes]))?;
    let has_data = moved >= LEAST_BYTES && case.per_node_sec(moved) >= LEAST_BYTES_PER_SEC;
    let slowest = case
        .most_used(|used| used.wait_ms)
        .filter(|(_, used)| case.stall_pct(used.wait_ms).is_some());
    let seen = match (case.stall_pct(host.io_stall_ms), slowest) {
        (Some(pct), Some((name, _))) => format!("The job waited for {name} {pct} % of the time"),
        (Some(pct), None) if has_data => format!("The job waited for files {pct} % of the time"),
        // NFS's times include writes that nobody waits for. Lustre's are those of programs' calls.
        (None, Some((name, used))) if used.kind == "lustre" => {
            format!(
                "The job's threads waited {} for {name}",
                format::duration(used.wait_ms? / 1000)
            )
        }
        _ => return None,
    };
    let finding =
        Finding::new("file_wait", case.loss()?, seen, "Read ahead, or copy the data to the node");
    Some(finding.serious(case.is_very_idle()))
}

fn few_cores(case: &Case) -> Option<Finding> {
    let seen = match case.crowd().filter(|&(threads, cores)| threads < cores * FLOOD_OF_THREADS) {
        Some((threads, cores)) => {
            format!("The GPUs waited while {threads} threads queued for {}", count(cores, "core"))
        }
        None => {
            let pct = case.stall_pct(case.host.cpu_throttled_ms)?;
            format!("The GPUs waited while the CPU quota held the job back for {pct} %")
        }
    };
    let finding = Finding::new("few_cores", case.loss()?, seen, "Give the data loader more cores");
    (case.gpus > 0).then(|| finding.adjusting(Adjustment::MoreCores).serious(case.is_very_idle()))
}

fn memory_pressure(case: &Case) -> Option<Finding> {
    let pct = case.stall_pct(case.host.memory_stall_ms)?;
    let is_full =
        percent(case.fullest_node()?, case.memory_limit()? / case.nodes)? >= FULL_MEMORY_PCT;
    let seen = format!("Main memory was full, and the job stalled for it {pct} % of the time");
    let cost = case.loss_below(100 - case.advice.paused_pct)?;
    let finding = Finding::new("memory_pressure", cost, seen, "Ask for more memory");
    is_full.then(|| finding.adjusting(Adjustment::MoreMemory).serious(case.is_very_idle()))
}

/// Traffic between ranks goes both ways, and is what the file systems leave unexplained.
fn ethernet(case: &Case) -> Option<Finding> {
    let host = &case.host;
    let beyond =
        |all: Option<u64>, files: Option<u64>| Some(all?.saturating_sub(files.unwrap_or(0)));
    let bytes = beyond(host.ethernet_rx_bytes, host.fs_read_bytes)?
        .min(beyond(host.ethernet_tx_bytes, host.fs_written_bytes)?);
    let is_misrouted = case.nodes > 1
        && case.per_node_sec(bytes) >= LEAST_ETHERNET_PER_SEC
        && host.rdma_tx_bytes? < bytes / 10;
    let seen = format!("{} went over Ethernet while the fast network idled", format::size(bytes));
    let cost = case.loss_below(if case.gpus == 0 { 101 } else { 100 - case.advice.paused_pct })?;
    let finding = Finding::new("ethernet", cost, seen, "Use the site's {collectives} or MPI");
    is_misrouted.then(|| {
        if case.gpus > 0 { finding.with_command("export NCCL_DEBUG=INFO") } else { finding }
    })
}

fn far_from_gpu(case: &Case) -> Option<Finding> {
    let tasks = case.host.far_tasks.filter(|&tasks| tasks > 0)?;
    let seen = format!("{} ran on cores far from the GPU", count(tasks, "task"));
    // The longer way costs a job about a tenth.
    let finding =
        Finding::new("far_from_gpu", case.loss()? / 10, seen, "Bind each task near its GPU");
    Some(finding.with_command("srun --gpu-bind=closest PROGRAM"))
}

fn many_threads(case: &Case) -> Option<Finding> {
    let (threads, cores) = case.crowd()?;
    let cost = if case.gpus == 0 { case.cost_of_cores(cores) / 4 } else { case.loss()? };
    let seen = format!("{threads} threads took turns on {}", count(cores, "core"));
    let finding = Finding::new("many_threads", cost, seen, "Start one thread for each core");
    Some(finding.with_command("export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}"))
}

/// A GPU job has cores to spare as a rule, and a single thread is a serial program.
fn few_threads(case: &Case) -> Option<Finding> {
    let (threads, cores) = (case.host.running_threads?, case.cores()?);
    let needed = case.cores_needed().filter(|&needed| needed < cores)?;
    let is_short = case.gpus == 0 && threads > case.nodes && threads < cores * 3 / 4;
    let seen = format!("Only {threads} threads ran on the {cores} cores");
    let cure = "Start more threads, or ask for fewer cores";
    let finding = Finding::new("few_threads", case.cost_of_cores(cores - needed), seen, cure);
    is_short.then(|| finding.adjusting(Adjustment::FewerCores(needed)))
}
