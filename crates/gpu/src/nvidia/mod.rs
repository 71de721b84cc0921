//! All that is particular to NVIDIA's GPUs on a node.

pub mod cuda;
pub mod imex;
pub mod kernel_log;
pub(crate) mod models;
pub mod numbering;
pub mod nvml;
pub mod visible;

/// Every node has this folder once NVIDIA's kernel module is loaded.
pub fn has_driver() -> bool {
    std::path::Path::new("/proc/driver/nvidia").exists()
}
