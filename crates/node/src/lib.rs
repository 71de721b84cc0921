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

// The rest has moved to other crates. Programs that use it from here keep working.
pub use gpuacct_protocol::{Error, live, message};

pub mod collect {
    pub mod tree {
        pub use gpuacct_merge::Tree;
    }
}

pub mod files {
    pub use gpuacct_os::files::{edit, list, make_folder, make_public_folder, replace};
    pub use gpuacct_protocol::paths::{RUN, SPOOL, in_run, job_folder, report_socket, socket};
}

pub mod spool {
    pub use gpuacct_delivery::spool::{Entry, Spool};
    pub use gpuacct_protocol::Pending;
}
