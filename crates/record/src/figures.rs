//! Every figure of a node or a GPU, each declared once. [`Figure`] explains the keys.
//!
//! A figure's comment is its meaning in the schema and the manual. The first sentence is also its
//! series' help, which must never change: node_exporter refuses two files that disagree about it.

use std::sync::LazyLock;

use crate::figure::{Figure, Merge, Scope, Unit, declare};

declare! {
    /// The job's use of the node itself. All of it is unknown without cgroups.
    pub struct Host as "host" of each Node {
        /// CPU time, from the job's cgroup.
        cpu_ms { label: "CPU time", unit: Milliseconds, merge: Sum, batch: 1 }
        /// The CPUs that Slurm gave the job.
        cores { label: "Cores", unit: Count, merge: Sum, batch: 1 }
        /// Bytes of main memory at the peak. They include page cache. Before Linux 5.19, cgroup v2
        /// keeps no peak, and this is the largest sample.
        peak_bytes {
            label: "Main memory peak", unit: Bytes, merge: Sum, batch: 1,
            name: "hostmem", series: Some("slurm_job_memory_max"),
        }
        /// Bytes of main memory allowed. It is unknown where the cgroup has no limit.
        limit_bytes {
            label: "Main memory limit", unit: Bytes, merge: Sum, batch: 1,
            name: "hostmem_limit", series: Some("slurm_job_memory_limit"),
        }
        /// The most threads that one sample found in the job's cgroup.
        threads {
            label: "Threads", unit: Count, merge: Sum, batch: 1,
            series: Some("gpuacct_job_peak_threads"),
        }
        /// Bytes that the job's processes read. Every read counts, from pipes and by Slurm too.
        read_bytes {
            label: "Data read", unit: Bytes, merge: Sum, batch: 1,
            series: Some("gpuacct_job_read_bytes_total"),
        }
        /// Bytes that the job's processes wrote. Every write counts, to pipes and by Slurm too.
        written_bytes {
            label: "Data written", unit: Bytes, merge: Sum, batch: 1,
            series: Some("gpuacct_job_written_bytes_total"),
        }
        /// Bytes that the node received over Ethernet and InfiniBand. RoCE's RDMA traffic is left
        /// out. It is unknown where another job was on the node.
        net_rx_bytes {
            label: "Network received", unit: Bytes, merge: Sum, batch: 1,
            series: Some("gpuacct_job_net_rx_bytes_total"),
        }
        /// Bytes that the node sent over Ethernet and InfiniBand. It has the same limits as
        /// `net_rx_bytes`.
        net_tx_bytes {
            label: "Network sent", unit: Bytes, merge: Sum, batch: 1,
            series: Some("gpuacct_job_net_tx_bytes_total"),
        }
    }
    and flags {
        /// No plugin told of the steps' ends, so what came after the last sample is missing.
        sampled,
    }
}

declare! {
    /// How full the GPU's units were, as means over the job, and its traffic.
    pub struct Pipes as "pipes" of each Gpu {
        /// The share of the SMs that were active.
        sm_pct { label: "SMs active", unit: Percent, merge: Mean, batch: 1 }
        /// The warps on the SMs, as a share of those that they can hold.
        occupancy_pct { label: "Occupancy", unit: Percent, merge: Mean, batch: 1 }
        /// The share of the time with tensor cores active.
        tensor_pct { label: "Tensor cores", unit: Percent, merge: Mean, batch: 1 }
        /// The share of the time with the FP64 pipe active.
        fp64_pct { label: "FP64", unit: Percent, merge: Mean, batch: 1 }
        /// The share of the time with the FP32 pipe active.
        fp32_pct { label: "FP32", unit: Percent, merge: Mean, batch: 1 }
        /// The share of the time with the FP16 pipe active.
        fp16_pct { label: "FP16", unit: Percent, merge: Mean, batch: 1 }
        /// The share of the memory's peak bandwidth that was used.
        dram_pct { label: "Memory bandwidth", unit: Percent, merge: Mean, batch: 1 }
        /// The share of the time with memory read or written. It stands in for `dram_pct`.
        mem_busy_pct { label: "Memory active", unit: Percent, merge: Mean, batch: 1 }
        /// PCIe traffic in both directions together.
        pcie_mib { label: "PCIe traffic", unit: Mebibytes, merge: Sum, batch: 1 }
        /// NVLink traffic in both directions together.
        nvlink_mib { label: "NVLink traffic", unit: Mebibytes, merge: Sum, batch: 1 }
        /// The SMs' clock while the GPU worked, as a share of its top clock.
        clock_pct { label: "Clock", unit: Percent, merge: Mean, batch: 2 }
        /// An estimate of the share of the GPU's peak FLOPs. It is the tensor cores' share times
        /// the clock's.
        flops_pct { label: "Share of peak FLOPs", unit: Percent, merge: Mean, batch: 2 }
    }
}

declare! {
    /// The GPU's time, by what it did. The five add up to the time for which it was watched.
    pub struct Work as "work_ms" of each Gpu {
        /// Time in which no process of the job had the GPU open.
        idle {
            label: "Idle", unit: Milliseconds, merge: Sum, batch: 2,
            name: "idle_ms", series: Some("gpuacct_job_gpu_idle_milliseconds"),
        }
        /// Time in which a process had the GPU open and ran no kernel.
        held {
            label: "Held", unit: Milliseconds, merge: Sum, batch: 2,
            name: "held_only_ms", series: Some("gpuacct_job_gpu_held_milliseconds"),
        }
        /// Time in which a kernel ran and did nothing, as one that waits for another GPU does.
        waiting {
            label: "Waiting", unit: Milliseconds, merge: Sum, batch: 2,
            name: "waiting_ms", series: Some("gpuacct_job_gpu_waiting_milliseconds"),
        }
        /// Time in which a kernel ran and did work.
        working {
            label: "Working", unit: Milliseconds, merge: Sum, batch: 2,
            name: "working_ms", series: Some("gpuacct_job_gpu_working_milliseconds"),
        }
        /// Busy time that could not be told apart, as on a shared GPU or a MIG instance.
        unknown {
            label: "Working or waiting", unit: Milliseconds, merge: Sum, batch: 2,
            name: "unknown_ms", series: Some("gpuacct_job_gpu_unknown_milliseconds"),
        }
    }
}

// MIG instances repeat their GPU's throttling and errors, so a sum would count those twice.
declare! {
    /// Time at lowered clocks, by cause.
    pub struct Throttle as "throttle_ms" of each Gpu {
        /// Time at lowered clocks because of the power cap.
        power {
            label: "Throttled by power", unit: Milliseconds, merge: Largest, batch: 1,
            name: "throttle_power_ms",
        }
        /// Time at lowered clocks because of heat.
        thermal {
            label: "Throttled by heat", unit: Milliseconds, merge: Largest, batch: 1,
            name: "throttle_thermal_ms",
        }
        /// Time at lowered clocks to match the other GPUs of a sync boost group.
        sync_boost {
            label: "Throttled by sync boost", unit: Milliseconds, merge: Largest, batch: 1,
            name: "throttle_sync_boost_ms",
        }
        /// Time at lowered clocks because of the board's limit.
        board_limit {
            label: "Throttled by board limit", unit: Milliseconds, merge: Largest, batch: 1,
            name: "throttle_board_limit_ms",
        }
        /// Time at half the clock or less, because the hardware itself found the GPU too hot.
        hardware_thermal {
            label: "Slowed by the hardware for heat", unit: Milliseconds, merge: Largest, batch: 2,
            name: "throttle_hardware_thermal_ms",
        }
        /// Time at half the clock or less, because the node's power supply pulled the brake.
        power_brake {
            label: "Slowed by the power brake", unit: Milliseconds, merge: Largest, batch: 2,
            name: "throttle_power_brake_ms",
        }
    }
}

declare! {
    /// Errors that were new during the job.
    pub struct Errors as "errors" of each Gpu {
        /// Memory errors that ECC corrected.
        ecc_corrected { label: "Corrected ECC errors", unit: Count, merge: Largest, batch: 1 }
        /// Memory errors that ECC could not correct.
        ecc_uncorrected { label: "Uncorrected ECC errors", unit: Count, merge: Largest, batch: 1 }
        /// Memory rows that were replaced by spare ones.
        remapped_rows { label: "Remapped rows", unit: Count, merge: Largest, batch: 1 }
        /// PCIe packets that had to be sent again.
        pcie_replays { label: "PCIe replays", unit: Count, merge: Largest, batch: 1 }
        /// NVLink's checksum errors, replays and recoveries together.
        nvlink {
            label: "NVLink errors", unit: Count, merge: Largest, batch: 1,
            name: "nvlink_errors",
        }
    }
}

/// All figures, in the order of the CSV's columns.
pub fn figures() -> &'static [Figure] {
    static ALL: LazyLock<Vec<Figure>> = LazyLock::new(|| {
        let mut all =
            [Host::FIGURES, Pipes::FIGURES, Work::FIGURES, Throttle::FIGURES, Errors::FIGURES]
                .concat();
        all.sort_by_key(|figure| figure.batch);
        all
    });
    &ALL
}
