//! Prometheus' text format. An unknown figure gives no series.

use std::collections::BTreeMap;
use std::fmt::Write;

use gpuacct_record::Fault;

pub type Labels = Vec<(&'static str, String)>;

/// Each name and its help. Those that start with `slurm_job` are TrailblazingTurtle's.
pub const SERIES: &[(&str, &str)] = &[
    ("slurm_job_utilization_gpu", "Per cent of the time with a kernel running."),
    ("slurm_job_utilization_gpu_memory", "Per cent of the time with memory read or written."),
    ("slurm_job_memory_usage_gpu", "Bytes of GPU memory that the job has."),
    ("slurm_job_memory_total_gpu", "Bytes of memory that the GPU has."),
    ("slurm_job_power_gpu", "Milliwatts."),
    ("slurm_job_sm_occupancy_gpu", "Per cent of the warps that the SMs can hold."),
    ("slurm_job_tensor_gpu", "Per cent of the time with tensor cores active."),
    ("slurm_job_fp64_gpu", "Per cent of the time with the FP64 pipe active."),
    ("slurm_job_fp32_gpu", "Per cent of the time with the FP32 pipe active."),
    ("slurm_job_fp16_gpu", "Per cent of the time with the FP16 pipe active."),
    ("slurm_job_pcie_gpu", "Bytes a second."),
    ("slurm_job_nvlink_gpu", "Bytes a second."),
    ("slurm_job_core_usage_total", "Nanoseconds of CPU time, spread evenly over the job's cores."),
    ("slurm_job_memory_usage", "Bytes of main memory now."),
    ("slurm_job_memory_max", "Bytes of main memory at the peak."),
    ("slurm_job_memory_limit", "Bytes of main memory allowed."),
    ("slurm_job_memory_rss", "Bytes of anonymous memory now."),
    ("slurm_job_process_count", "Processes."),
    ("slurm_job_threads_count", "Threads, by state."),
    ("gpuacct_job_gpus", "GPUs that the job has on this node."),
    ("gpuacct_job_faults_total", "Faults during the job."),
    ("gpuacct_job_updated_timestamp_seconds", "When the job's series were written."),
    ("gpuacct_faults_total", "Faults during jobs, since the node started."),
    ("gpuacct_last_fault_timestamp_seconds", "When such a fault was last noted."),
    ("gpuacct_spool_records", "Records that wait for slurmdbd."),
    ("gpuacct_failed_deliveries_total", "Records that slurmdbd did not take, for each try."),
    ("gpuacct_deadlines_missed_total", "Hooks that gave up waiting for the driver or the watcher."),
];

#[derive(Default)]
pub struct Metrics(BTreeMap<&'static str, String>);

impl Metrics {
    /// `name` is one of [`SERIES`].
    pub fn add(&mut self, name: &'static str, labels: &Labels, value: Option<u64>) {
        let Some(value) = value else { return };
        let label = |(name, value): &(&str, String)| {
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{name}=\"{value}\"")
        };
        let labels: Vec<_> = labels.iter().map(label).collect();
        let _ = writeln!(self.0.entry(name).or_default(), "{name}{{{}}} {value}", labels.join(","));
    }

    pub fn text(&self) -> String {
        let family = |&(name, help): &(&str, &str)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{}", self.0.get(name)?))
        };
        SERIES.iter().filter_map(family).collect()
    }
}

pub const FAULT_LABELS: [&str; 4] = ["gpu", "kind", "blame", "xid"];

/// The values of [`FAULT_LABELS`].
pub type FaultKey = [String; 4];

pub fn count_by_labels(faults: &[Fault]) -> BTreeMap<FaultKey, u64> {
    let text = |number: Option<u64>| number.map(|it| it.to_string()).unwrap_or_default();
    let mut counts = BTreeMap::<_, u64>::new();
    for fault in faults {
        let gpu = text(fault.gpu.map(u64::from));
        let key = [gpu, fault.kind.name(), fault.blame_name().to_owned(), text(fault.xid)];
        let count = counts.entry(key).or_default();
        *count = count.saturating_add(fault.count);
    }
    counts
}
