//! The jobs that are running now: one by one, in groups, or by their GPUs.

mod gpus;
mod groups;
mod jobs;
mod running;
mod status;

pub use gpus::Gpus;
pub use groups::Groups;
pub use jobs::Jobs;
pub use running::{NodeNow, Running};
pub use status::Status;
