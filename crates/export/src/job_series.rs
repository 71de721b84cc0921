//! A running job's series for node_exporter.

use std::path::PathBuf;

use gpuacct_advice::metrics::{FAULT_LABELS, Labels, Metrics, count_by_labels};
use gpuacct_gpu::{Device, Latest, Pipe};
use gpuacct_host::Census;
use gpuacct_os::{files, log};
use gpuacct_record::units::MIB;
use gpuacct_record::{FileSystem, GpuTime, HostDetail, Job, NodeUsage, Part, Run, Tally};
use gpuacct_slurm::HookEnv;

use crate::writer::in_background;
use crate::{job_file, job_map};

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

pub struct JobSeries<'a> {
    pub env: &'a HookEnv,
    pub usage: &'a NodeUsage,
    /// This list is empty where the readings are no longer fresh.
    pub gpus: Vec<(&'a Device, &'a Latest)>,
    pub census: Option<Census>,
    pub detail: HostDetail,
    pub has_lustre_series: bool,
    pub now_secs: i64,
}

impl JobSeries<'_> {
    pub fn publish(&self, folder: PathBuf) {
        let mut metrics = Metrics::default();
        let job = self.labels([]);
        metrics.add("gpuacct_job_gpus", &job, self.usage.node.gpus);
        metrics.add("gpuacct_job_updated_timestamp_seconds", &job, self.now_secs.try_into().ok());
        let mut node = self.usage.node.clone();
        node.host.iter_mut().for_each(|host| host.keep_own());
        metrics.add_figures(&job, node.figures());
        self.add_detail(&mut metrics);
        for ((device, latest), so_far) in self.gpus.iter().zip(&self.usage.node.per_gpu) {
            let gpu = self.labels([
                ("gpu", job_map::name(device)),
                ("gpu_type", device.model.clone().unwrap_or_default()),
            ]);
            metrics.add_figures(&gpu, so_far.figures());
            add_latest(&mut metrics, &gpu, device, latest);
        }
        self.add_account(&mut metrics);
        self.add_host(&mut metrics);
        for (values, count) in count_by_labels(&self.usage.faults) {
            let labels = self.labels(FAULT_LABELS.into_iter().zip(values));
            metrics.add("gpuacct_job_faults_total", &labels, Some(count));
        }
        let id = self.env.job;
        in_background(move || {
            job_file::sweep(&folder);
            let written = files::replace(&job_file::path(&folder, id), metrics.text().as_bytes());
            if let Err(error) = written {
                let message =
                    format!("job {id}: can't write metrics to {}: {error}", folder.display());
                log::once("job series", message);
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

    fn add_account(&self, metrics: &mut Metrics) {
        let record = Tally::of_node(0, self.usage.clone())
            .whole_record(std::slice::from_ref(&self.env.node));
        let time = GpuTime::of(&Run::of_record(Job::default(), record));
        for part in Part::ALL.into_iter().filter(|_| self.usage.node.gpus > Some(0)) {
            let labels = self.labels([("part", part.name().to_owned())]);
            metrics.add("gpuacct_job_gpu_time_seconds", &labels, time.part(part));
        }
    }

    fn add_detail(&self, metrics: &mut Metrics) {
        for (mount, used) in self.detail.file_systems.iter().filter(|(_, used)| !used.shared) {
            let of = |operation: &str| {
                self.labels([("mount", mount.clone()), ("operation", operation.to_owned())])
            };
            for (operation, bytes) in [("read", used.read_bytes), ("write", used.written_bytes)] {
                metrics.add("gpuacct_job_mount_bytes_total", &of(operation), bytes);
            }
            for (operation, count) in
                [("read", used.reads), ("write", used.writes), ("metadata", used.metadata_ops)]
            {
                metrics.add("gpuacct_job_mount_operations_total", &of(operation), count);
            }
            if used.kind == "lustre" && self.has_lustre_series {
                self.add_lustre(metrics, mount, used);
            }
        }
        for (kind, names) in self.detail.software.kinds() {
            for name in names {
                let labels = self.labels([("kind", kind.to_owned()), ("name", name.clone())]);
                metrics.add("gpuacct_job_software_info", &labels, Some(1));
            }
        }
    }

    /// TrailblazingTurtle expects these from Lustre's servers, so one made-up target stands for all.
    fn add_lustre(&self, metrics: &mut Metrics, mount: &str, used: &FileSystem) {
        let labels = |component: &str, operation: Option<&str>| -> Labels {
            let labels = [
                ("user", self.env.user.clone()),
                ("jobid", self.env.job.to_string()),
                ("fs", mount.to_owned()),
                ("component", component.to_owned()),
                ("target", format!("{mount}-{}-all", component.to_uppercase())),
            ];
            labels.into_iter().chain(operation.map(|name| ("operation", name.to_owned()))).collect()
        };
        metrics.add("lustre_job_read_bytes_total", &labels("ost", None), used.read_bytes);
        metrics.add("lustre_job_write_bytes_total", &labels("ost", None), used.written_bytes);
        let others = used.metadata_ops.map(|all| all.saturating_sub(used.opens.unwrap_or(0)));
        for (operation, count) in [("open", used.opens), ("other", others)] {
            metrics.add("lustre_job_stats_total", &labels("mdt", Some(operation)), count);
        }
    }

    fn add_host(&self, metrics: &mut Metrics) {
        let job = self.labels([]);
        if let Some(host) = &self.usage.node.host {
            // cgroup v2 has no count for each core, but readers take the number of these series as
            // the number of cores. So the time is spread evenly.
            let cores = host.cores.unwrap_or_default();
            for core in 0..cores {
                let ns = host.cpu_ms.map(|ms| (ms / cores).saturating_mul(1_000_000));
                let labels = self.labels([("core", core.to_string())]);
                metrics.add("slurm_job_core_usage_total", &labels, ns);
            }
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

fn add_latest(metrics: &mut Metrics, gpu: &Labels, device: &Device, latest: &Latest) {
    metrics.add("slurm_job_utilization_gpu", gpu, latest.util_pct);
    metrics.add("slurm_job_utilization_gpu_memory", gpu, latest.mem_busy_pct);
    metrics.add("slurm_job_memory_usage_gpu", gpu, latest.used_bytes);
    metrics.add("slurm_job_memory_total_gpu", gpu, device.total_bytes);
    metrics.add("slurm_job_power_gpu", gpu, latest.power_mw);
    for (name, pipe) in PIPES {
        metrics.add(name, gpu, latest.pipes.get(&pipe).copied());
    }
    for (name, direction, pipe) in TRAFFIC {
        let labels = [gpu.clone(), vec![("direction", direction.to_owned())]].concat();
        metrics.add(name, &labels, latest.pipes.get(&pipe).map(|mib| mib * MIB));
    }
}
