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
        /// Bytes that the node received over Ethernet and InfiniBand. RoCE and Slingshot count
        /// too. It is unknown where another job was on the node.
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
        /// This is 1 for a node on which another job ran too. The figures of the whole node then
        /// cover both.
        shared_nodes {
            label: "Nodes shared with other jobs", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_node_shared"),
        }
        /// Bytes that the node read from Lustre, NFS and GPFS.
        fs_read_bytes {
            label: "Read from file systems", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_fs_read_bytes_total"),
        }
        /// Bytes that the node wrote to Lustre, NFS and GPFS.
        fs_written_bytes {
            label: "Written to file systems", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_fs_written_bytes_total"),
        }
        /// The node's reads from those file systems.
        fs_reads {
            label: "File system reads", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_fs_reads_total"),
        }
        /// The node's writes to those file systems.
        fs_writes {
            label: "File system writes", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_fs_writes_total"),
        }
        /// The node's other operations on those file systems, such as opening a file.
        fs_metadata_ops {
            label: "Metadata operations", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_fs_metadata_ops_total"),
        }
        /// The time that the node's operations on Lustre and NFS took, added up.
        fs_wait_ms {
            label: "Time in file systems", unit: Milliseconds, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_fs_wait_milliseconds_total"),
        }
        /// Bytes read from the node's own disks.
        disk_read_bytes {
            label: "Read from local disks", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_disk_read_bytes_total"),
        }
        /// Bytes written to the node's own disks.
        disk_written_bytes {
            label: "Written to local disks", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_disk_written_bytes_total"),
        }
        /// Reads from the node's own disks.
        disk_reads {
            label: "Local disk reads", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_disk_reads_total"),
        }
        /// Writes to the node's own disks.
        disk_writes {
            label: "Local disk writes", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_disk_writes_total"),
        }
        /// Bytes that the node received over InfiniBand, RoCE or Slingshot.
        rdma_rx_bytes {
            label: "Fast network received", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_rdma_rx_bytes_total"),
        }
        /// Bytes that the node sent over InfiniBand, RoCE or Slingshot.
        rdma_tx_bytes {
            label: "Fast network sent", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_rdma_tx_bytes_total"),
        }
        /// Bytes that the node received over Ethernet, without RDMA.
        ethernet_rx_bytes {
            label: "Ethernet received", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_ethernet_rx_bytes_total"),
        }
        /// Bytes that the node sent over Ethernet, without RDMA.
        ethernet_tx_bytes {
            label: "Ethernet sent", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_ethernet_tx_bytes_total"),
        }
        /// Time in which some thread was ready to run and had no core.
        cpu_stall_ms {
            label: "Stalled for cores", unit: Milliseconds, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_cpu_stall_milliseconds_total"),
        }
        /// Time in which some thread waited for main memory to be freed or read back.
        memory_stall_ms {
            label: "Stalled for memory", unit: Milliseconds, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_memory_stall_milliseconds_total"),
        }
        /// Time in which some thread waited for a disk or a file system.
        io_stall_ms {
            label: "Stalled for I/O", unit: Milliseconds, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_io_stall_milliseconds_total"),
        }
        /// Time for which the cgroup's CPU quota held the job back.
        cpu_throttled_ms {
            label: "Held back by the CPU quota", unit: Milliseconds, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_cpu_throttled_milliseconds_total"),
        }
        /// Threads that ran or were ready to, as a mean over the job.
        running_threads {
            label: "Threads running", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_mean_running_threads"),
        }
        /// Processes that were bound to cores far from a GPU that they opened.
        far_tasks {
            label: "Tasks far from their GPU", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_far_tasks_total"),
        }
        /// Instructions for each CPU cycle, in hundredths.
        ipc_hundredths {
            label: "Instructions a cycle", unit: Hundredths, merge: Mean, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_ipc_hundredths"),
        }
        /// Misses in the CPUs' last cache.
        cache_misses {
            label: "Cache misses", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_cache_misses_total"),
        }
        /// How often one of the job's threads left its core.
        context_switches {
            label: "Context switches", unit: Count, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_context_switches_total"),
        }
        /// Bytes that the node's main memory read and wrote.
        memory_traffic_bytes {
            label: "Main memory traffic", unit: Bytes, merge: Sum, batch: 3, explains_waits: true,
            of_whole_node: true, series: Some("gpuacct_job_memory_traffic_bytes_total"),
        }
        /// The job's share of the node's energy, its GPUs included. On a shared node it can fall a
        /// little while the job runs, when another job's GPUs are read.
        node_joules {
            label: "Energy of the nodes", unit: Joules, merge: Sum, batch: 3, explains_waits: true,
            series: Some("gpuacct_job_node_joules"),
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
        /// Busy time that could not be told apart, as on a shared GPU, a MIG instance or an unknown model.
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
