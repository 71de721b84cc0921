//! A stand-in for NVIDIA's or AMD's kernel driver. Each lab node runs one as a server.
//!
//! Workloads and the simulated `libnvidia-ml.so.1` are its clients. A connection is to it what an
//! open device is to the kernel: when it closes, the process has left the GPU.
#![forbid(unsafe_code)]

pub mod amd;
pub mod card;
pub mod client;
pub mod model;
mod nvml;
pub mod profile;
pub mod protocol;
pub mod server;
pub mod spec;
