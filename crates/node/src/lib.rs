//! The programs that run on a compute node, wired together from the other crates.
//!
//! The [`hooks`] start a watcher. It follows the job in `watch`, and ends it in `finish`.
//! `docs/architecture.md` shows how the processes fit together.
#![forbid(unsafe_code)]

mod dead_jobs;
pub mod delivery;
mod finish;
mod finished;
pub mod helper;
pub mod hooks;
mod idle;
pub mod imex;
pub mod job;
mod kernel_log;
pub mod mailer;
mod options;
mod output;
mod readings;
mod receipts;
mod recheck;
mod report;
mod sampler;
mod script;
mod site;
mod state;
mod tasks;
mod watch;

pub use site::{Site, waiting_rule};
