//! The portal's SQLite files. All but those of [`notes_db`] can be made again from Slurm.

pub mod choice;
pub mod database;
pub mod entry;
pub mod job_index;
pub mod notes;
pub mod notes_db;
pub mod readings;
pub mod retention;
pub mod search;
pub mod stored;
pub mod sums;
pub mod tokens;
pub mod typed;
mod waste;
pub mod words;

#[cfg(test)]
mod tests;
