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
        let mut all = [Host::FIGURES, Pipes::FIGURES, Throttle::FIGURES, Errors::FIGURES].concat();
        all.sort_by_key(|figure| figure.batch);
        all
    });
    &ALL
}
