//! Many jobs at once, from sacct or from its saved output. Only one row is held at a time.

mod columns;
mod dump;
mod from_sacct;
mod layout;
mod listed;
mod problem;
mod query;
mod time;

pub use dump::read_dump;
pub use from_sacct::{FIELDS, list, list_within};
pub use listed::{Listed, Sink};
pub use query::Query;
