//! A running job's series for node_exporter.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuacct_gpu::{Device, Latest, Pipe};
use gpuacct_record::NodeUsage;
use gpuacct_record::units::MIB;
use gpuacct_report::metrics::{FAULT_LABELS, Labels, Metrics, count_by_labels};
use gpuacct_slurm::HookEnv;

use crate::log;

const PIPES: [(&str, Pipe); 5] = [
    ("slurm_job_sm_occupancy_gpu", Pipe::Occupancy),
    ("slurm_job_tensor_gpu", Pipe::Tensor),
    ("slurm_job_fp64_gpu", Pipe::Fp64),
    ("slurm_job_fp32_gpu", Pipe::Fp32),
    ("slurm_job_fp16_gpu", Pipe::Fp16),
];
const TRAFFIC: [(&str, &str, Pipe); 4] = [
    ("slurm_job_pcie_gpu", "TX", Pipe::PcieTx),
    ("slurm_job_pcie_gpu", "RX", Pipe::PcieRx),
    ("slurm_job_nvlink_gpu", "TX", Pipe::NvlinkTx),
    ("slurm_job_nvlink_gpu", "RX", Pipe::NvlinkRx),
];

/// What is in the job's cgroup at one moment.
#[derive(Default)]
pub struct Census {
    pub memory_bytes: Option<u64>,
    pub rss_bytes: Option<u64>,
    pub processes: u64,
    pub threads: BTreeMap<&'static str, u64>,
}

pub struct JobSeries<'a> {
    pub env: &'a HookEnv,
    pub usage: &'a NodeUsage,
    /// Empty where the readings are no longer fresh.
    pub gpus: Vec<(&'a Device, &'a Latest)>,
    pub census: Option<Census>,
    pub now_secs: i64,
}

impl JobSeries<'_> {
    pub fn publish(&self, folder: PathBuf) {
        let mut metrics = Metrics::default();
        let job = self.labels([]);
        metrics.add("gpuacct_job_gpus", &job, self.usage.node.gpus);
        metrics.add("gpuacct_job_updated_timestamp_seconds", &job, self.now_secs.try_into().ok());
        self.gpus.iter().for_each(|(device, latest)| self.add_gpu(&mut metrics, device, latest));
        self.add_host(&mut metrics);
        for (values, count) in count_by_labels(&self.usage.faults) {
            let labels = self.labels(FAULT_LABELS.into_iter().zip(values));
            metrics.add("gpuacct_job_faults_total", &labels, Some(count));
        }
        let id = self.env.job;
        super::in_background(move || {
            static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
            super::sweep(&folder);
            if let Err(error) = super::publish(&super::job_file(&folder, id), &metrics.text())
                && !HAS_COMPLAINED.swap(true, Ordering::Relaxed)
            {
                log::job(id, format_args!("can't write metrics to {}: {error}", folder.display()));
            }
        });
    }

    fn labels(&self, more: impl IntoIterator<Item = (&'static str, String)>) -> Labels {
        let job = [
            ("user", self.env.user.clone()),
            ("account", self.env.account.clone().unwrap_or_default()),
            ("slurmjobid", self.env.job.to_string()),
        ];
        job.into_iter().chain(more).collect()
    }

    fn add_gpu(&self, metrics: &mut Metrics, device: &Device, latest: &Latest) {
        let gpu = self.labels([
            ("gpu", super::job_map::name(device)),
            ("gpu_type", device.model.clone().unwrap_or_default()),
        ]);
        metrics.add("slurm_job_utilization_gpu", &gpu, latest.util_pct);
        metrics.add("slurm_job_utilization_gpu_memory", &gpu, latest.mem_busy_pct);
        metrics.add("slurm_job_memory_usage_gpu", &gpu, latest.used_bytes);
        metrics.add("slurm_job_memory_total_gpu", &gpu, device.total_bytes);
        metrics.add("slurm_job_power_gpu", &gpu, latest.power_mw);
        for (name, pipe) in PIPES {
            metrics.add(name, &gpu, latest.pipes.get(&pipe).copied());
        }
        for (name, direction, pipe) in TRAFFIC {
            let labels = [gpu.clone(), vec![("direction", direction.to_owned())]].concat();
            metrics.add(name, &labels, latest.pipes.get(&pipe).map(|mib| mib * MIB));
        }
    }

    fn add_host(&self, metrics: &mut Metrics) {
        let job = self.labels([]);
        if let Some(host) = &self.usage.node.host {
            // cgroup v2 counts no single core, and readers take the series' number as the cores'.
            let cores = host.cores.unwrap_or_default();
            for core in 0..cores {
                let ns = host.cpu_ms.map(|ms| (ms / cores).saturating_mul(1_000_000));
                let labels = self.labels([("core", core.to_string())]);
                metrics.add("slurm_job_core_usage_total", &labels, ns);
            }
            metrics.add("slurm_job_memory_max", &job, host.peak_bytes);
            metrics.add("slurm_job_memory_limit", &job, host.limit_bytes);
        }
        let Some(census) = &self.census else { return };
        metrics.add("slurm_job_memory_usage", &job, census.memory_bytes);
        metrics.add("slurm_job_memory_rss", &job, census.rss_bytes);
        metrics.add("slurm_job_process_count", &job, Some(census.processes));
        for (&state, &count) in &census.threads {
            let labels = self.labels([("state", state.to_owned())]);
            metrics.add("slurm_job_threads_count", &labels, Some(count));
        }
    }
}
