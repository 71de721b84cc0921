//! One function for each page. None of them runs one of Slurm's commands, but through `orders`.

pub mod accounts;
pub mod cluster;
pub mod compare;
mod gpu_time;
mod grants;
pub mod job;
mod job_rows;
pub mod jobs;
pub mod nodes;
pub mod notes;
mod one_job;
mod per_cluster;
pub mod public;
pub mod runs;
pub mod statement;
pub mod studies;
pub mod usage;
pub mod users;
mod waiting;
