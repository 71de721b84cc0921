//! Many jobs at once, from sacct or from its saved output.

mod attempts;
mod columns;
mod dump;
mod forgery;
mod from_sacct;
mod header;
mod layout;
mod limits;
mod lines;
mod listed;
mod open_rows;
mod pieces;
mod problem;
mod query;
mod rows;
pub mod saved_run;
mod shape;
mod slices;
mod suspended;
mod time;
mod values;

pub use dump::read_dump;
pub use from_sacct::{FIELDS, list};
pub use listed::Sink;
pub use query::{Query, at_epoch};
pub use slices::list_in_slices;
pub use suspended::ran_secs_in;
