//! How a cluster's slurmctld counts an account's use against its GrpTRESMins.

use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::parse_duration;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageRules {
    pub cluster: String,
    /// PriorityUsageResetPeriod, in lower case.
    pub reset: String,
    pub decays: bool,
    /// Without this, Slurm neither counts the use nor stops a job.
    pub enforces_limits: bool,
}

impl UsageRules {
    pub fn ask(mut scontrol: Command, limit: Duration) -> Result<Self, Error> {
        let shown = child::run(scontrol.args(["show", "config"]), &[], limit)?;
        let shown = String::from_utf8_lossy(&shown);
        let value = |key| {
            let mut settings = shown.lines().filter_map(|line| line.split_once('='));
            settings.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
        };
        Ok(Self {
            cluster: value("ClusterName").to_owned(),
            reset: value("PriorityUsageResetPeriod").to_lowercase(),
            decays: parse_duration(value("PriorityDecayHalfLife")) > Some(0),
            enforces_limits: value("AccountingStorageEnforce").contains("limits")
                && value("PriorityType").contains("multifactor"),
        })
    }

    /// Gives the first and the last day between the two resets around that day. Weeks start on
    /// Sunday.
    pub fn days_around(&self, day: Date) -> Option<(Date, Date)> {
        let (first, length) = match self.reset.as_str() {
            "daily" => (day, 1.day()),
            "weekly" => {
                (day.checked_sub(day.weekday().to_sunday_zero_offset().days()).ok()?, 1.week())
            }
            "monthly" => (day.first_of_month(), 1.month()),
            "quarterly" => {
                (Date::new(day.year(), (day.month() - 1) / 3 * 3 + 1, 1).ok()?, 3.months())
            }
            "yearly" => (day.first_of_year(), 1.year()),
            _ => return None,
        };
        Some((first, first.checked_add(length).ok()?.yesterday().ok()?))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn resets_follow_the_calendar() {
        let days = |reset: &str| {
            let rules = super::UsageRules { reset: reset.to_owned(), ..Default::default() };
            rules
                .days_around(jiff::civil::date(2026, 5, 13))
                .map(|(first, last)| format!("{first} {last}"))
        };
        assert_eq!(days("weekly").unwrap(), "2026-05-10 2026-05-16");
        assert_eq!(days("quarterly").unwrap(), "2026-04-01 2026-06-30");
        assert_eq!([days("none"), days("now")], [None, None]);
    }
}
