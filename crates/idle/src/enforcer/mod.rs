//! Warns and cancels a job whose GPUs stand idle. The job's first node decides for all of it.

mod countdown;
mod messenger;
mod notices;
mod rounds;
mod view;

pub use messenger::answer;
pub use rounds::Enforcer;
