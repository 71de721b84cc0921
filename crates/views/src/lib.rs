//! From many jobs to what staff read: rankings, summaries, notes to users, and pages.
//!
//! Each view is fed one [`Judged`] job at a time. Only the list of jobs, the MIG plan, the
//! demand, the runs and the site's page grow with their number.
#![forbid(unsafe_code)]

mod anonymize;
pub mod bundle;
pub mod calendar;
pub mod charge;
pub mod daily;
pub mod delimited;
pub mod demand;
pub mod digest;
pub mod failed;
pub mod faults;
pub mod fields;
pub mod filter;
mod frame;
pub mod glossary;
pub mod grants;
pub mod groups;
pub mod in_full;
pub mod interventions;
pub mod jobs;
mod judged;
pub mod mig;
pub mod node_models;
mod node_shares;
pub mod now;
pub mod outcome;
pub mod pages;
pub mod parallel;
pub mod policy;
pub mod priority;
pub mod relay;
pub mod running;
pub mod runs;
pub mod statement;
pub mod summary;
pub mod suspects;
pub mod table;
pub mod top;
pub mod totals;
mod unreadable;
pub mod words;

pub use anonymize::Anonymizer;
pub use frame::Frame;
pub use judged::{Judged, NONE, STATUSES, TOTAL, UNKNOWN};
