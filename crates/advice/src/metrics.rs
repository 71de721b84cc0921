//! Prometheus' text format. An unknown figure gives no series.

use std::collections::BTreeMap;

use gpuacct_record::{Fault, Figure, figures};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub type Labels = Vec<(&'static str, String)>;

/// The name and help of each series that is not one of the record's figures. The names that start
/// with `slurm_job` or `lustre_job` are TrailblazingTurtle's.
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
    ("slurm_job_memory_rss", "Bytes of anonymous memory now."),
    ("slurm_job_process_count", "Processes."),
    ("slurm_job_threads_count", "Threads, by state."),
    ("lustre_job_read_bytes_total", "Bytes that the job read from Lustre."),
    ("lustre_job_write_bytes_total", "Bytes that the job wrote to Lustre."),
    ("lustre_job_stats_total", "The job's operations on Lustre."),
    ("gpuacct_job_mount_bytes_total", "Bytes that the job moved on one file system."),
    ("gpuacct_job_mount_operations_total", "The job's operations on one file system."),
    ("gpuacct_job_software_info", "This is 1 for each name that was found in the job's processes."),
    (
        "gpuacct_job_gpu_time_seconds",
        "GPU-seconds on this node so far, by their part of the time account.",
    ),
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
pub struct Metrics(BTreeMap<&'static str, Vec<(Labels, u64)>>);

impl Metrics {
    /// `name` is one of [`SERIES`], or a figure's series.
    pub fn add(&mut self, name: &'static str, labels: &Labels, value: Option<u64>) {
        if let Some(value) = value {
            self.0.entry(name).or_default().push((labels.clone(), value));
        }
    }

    /// Adds those of the figures whose declaration names a series.
    pub fn add_figures(
        &mut self,
        labels: &Labels,
        values: impl Iterator<Item = (&'static Figure, u64)>,
    ) {
        for (name, value) in values.filter_map(|(figure, value)| Some((figure.series?, value))) {
            self.add(name, labels, Some(value));
        }
    }

    pub fn text(&self) -> String {
        let of_figure =
            |figure: &Figure| Some((figure.series?, figure.meaning().split(". ").next()?));
        let mut registry = Registry::default();
        for (name, help) in SERIES.iter().copied().chain(figures().iter().filter_map(of_figure)) {
            let Some(samples) = self.0.get(name) else { continue };
            // The library adds the full stop, and a counter's `_total`.
            let help = help.trim_end_matches('.');
            if let Some(name) = name.strip_suffix("_total") {
                let family = Family::<Labels, Counter>::default();
                for (labels, value) in samples {
                    family.get_or_create(labels).inc_by(*value);
                }
                registry.register(name, help, family);
            } else {
                let family = Family::<Labels, Gauge>::default();
                for (labels, value) in samples {
                    family.get_or_create(labels).set((*value).try_into().unwrap_or(i64::MAX));
                }
                registry.register(name, help, family);
            }
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("writing to a string can't fail");
        text
    }
}

pub const FAULT_LABELS: [&str; 4] = ["gpu", "kind", "blame", "xid"];

/// The values of [`FAULT_LABELS`].
pub type FaultKey = [String; 4];

pub fn count_by_labels(faults: &[Fault]) -> BTreeMap<FaultKey, u64> {
    let text = |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
    let mut counts = BTreeMap::<_, u64>::new();
    for fault in faults {
        let gpu = text(fault.gpu.map(u64::from));
        let key = [gpu, fault.kind.name(), fault.blame_name().to_owned(), text(fault.xid)];
        let count = counts.entry(key).or_default();
        *count = count.saturating_add(fault.count);
    }
    counts
}
