//! One new request for the job, worked out from all of its findings.
//!
//! Each finding may have a [`Adjustment`]. The [`Planner`] tries the adjustments on the job's own sizes, one
//! after the other, and keeps those that are safe. The [`Plan`] is the difference, in the options
//! that the user wrote.

mod adjustment;
mod asked;
mod changes;
mod dependence;
mod forecast;
mod grants;
mod planner;
mod sizes;

pub use adjustment::{Adjustment, Obstacle};
pub use changes::{Changes, Plan};
pub use planner::Planner;
