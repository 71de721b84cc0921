//! Hours that an account was granted, and how many are left.

mod balance;
pub mod file;
mod grant;
mod spending;
mod values;

pub use balance::{Balance, table};
pub use grant::{Grant, Source, of_slurm};
pub use spending::Spending;
