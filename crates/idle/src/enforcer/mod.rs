//! Warns and cancels a job whose GPUs stand idle, and looks at one that hangs. The job's first node decides for all of it.

mod countdown;
mod events;
mod hangs;
mod messenger;
mod notices;
mod rounds;
mod view;

pub use hangs::{HangWatch, LastLook};
pub use messenger::answer;
pub use rounds::Enforcer;
