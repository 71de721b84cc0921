//! A training run is many jobs. This joins them, and says how much of their time moved it forward.

mod goodput;
mod joining;
mod piece;
mod rows;

pub use rows::Runs;
