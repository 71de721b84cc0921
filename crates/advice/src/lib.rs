//! From one job's record to what people read: verdict, findings, cost, report and metrics. No I/O.
#![forbid(unsafe_code)]

mod case;
pub mod columns;
mod cost;
mod counsel;
mod ending;
mod faults;
mod findings;
pub mod format;
mod hang;
pub mod host_detail;
pub mod metrics;
pub mod mig;
mod plan;
mod text;
mod totals;
mod verdict;

pub use cost::Cost;
pub use counsel::{Counsel, finding_names, findings, plan_for_array, run_again_elsewhere};
pub use ending::{bad_ending, has_failed};
pub use faults::{describe_fault, explain_fault, fault_label, fault_meaning};
pub use findings::{Finding, waits_for};
pub use gpuacct_scan::output::{Culprit, culprit};
pub use hang::Hang;
pub use jiff::tz::TimeZone;
pub use plan::{Changes, Plan};
pub use text::{
    Bar, Components, Extras, FileUsage, MAX_COLUMNS, MAX_LINES, Quota, Report, bars, idle_state,
    one_line, option_remarks, step_report,
};
pub use totals::{WordedTotal, worded_totals};
pub use verdict::{Verdict, is_ground_for_advice};
