//! Each account's use and charge in a period, by user and by sub-account.

mod account;
mod ledger;
mod rows;

pub use account::Statement;
pub use ledger::Ledger;
pub use rows::{as_one_table, overview};
