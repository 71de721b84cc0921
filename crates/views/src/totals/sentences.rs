//! Sums in words.

use gpuacct_advice::format::count;

use super::sums::Sum::{self, *};
use super::sums::Totals;
use crate::words::rounded;

const PARTS: [(Sum, &str); 6] = [
    (Working, "working"),
    (Waiting, "waiting"),
    (Idle, "idle"),
    (Site, "the site's"),
    (Fault, "a fault's"),
    (Unmeasured, "unmeasured"),
];

impl Totals {
    /// Tells what the cost leaves out, and for how many jobs figures are still to come.
    pub fn reservations(&self) -> Vec<String> {
        let hours =
            |sum| self.get(sum).filter(|&secs| secs > 0.0).map(|secs| rounded(secs / 3600.0));
        let parts = [
            hours(LacksElectricity).map(|hours| format!("the electricity of {hours} GPU-hours, whose energy is unknown")),
            hours(LacksHardware).map(|hours| format!("the hardware of {hours} GPU-hours, whose model or share is unknown or has no rate")),
            hours(LacksBilling).map(|_| "the billing hours of jobs whose billing count or usage factor is unknown".to_owned()),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let lacking =
            (!parts.is_empty()).then(|| format!("The cost leaves out {}.", parts.join(", and ")));
        let running = Some(self.count(JobsToCome)).filter(|&jobs| jobs > 0).map(|jobs| {
            format!("Still to come: the waste, energy and credit of {}, whose hours so far are counted.", count(jobs, "running job"))
        });
        let unbilled = hours(Billing)
            .and(hours(Unbilled))
            .map(|_| "The billing hours leave out jobs whose billing count is unknown.".to_owned());
        lacking.into_iter().chain(unbilled).chain(running).collect()
    }

    /// Tells the parts of the account in a sentence whose hours add up.
    pub fn in_parts(&self) -> Option<String> {
        let all = self.get(Allocated).filter(|&secs| secs > 0.0)? / 3600.0;
        let decimals = (2.0 - all.log10().floor()).clamp(0.0, 6.0) as usize;
        let units = |secs: f64| (secs / 3600.0 * 10_f64.powi(decimals as i32)).round();
        let hours = |units: f64| format!("{:.decimals$}", units / 10_f64.powi(decimals as i32));
        // The parts are rounded as a running total.
        let (mut so_far, mut parts) = (0.0, Vec::new());
        for (sum, words) in PARTS {
            let before = so_far;
            so_far += self.get(sum).unwrap_or(0.0);
            let own = units(so_far) - units(before);
            parts.extend((own > 0.0).then(|| format!("{} {words}", hours(own))));
        }
        let unused = [Waiting, Idle].map(|sum| self.get(sum).unwrap_or(0.0));
        let wasted = self.get(Wasted).map(|wasted| {
            let why = if units(unused[0] + unused[1] - wasted) > 0.0 {
                " The other waiting and idle hours were of jobs that a fault hit, or that were not measured whole."
            } else {
                ""
            };
            format!(" Of those, {} were wasted.{why}", hours(units(wasted)))
        });
        let (all, parts) = (hours(units(so_far)), parts.join(", "));
        Some(format!("The {all} GPU-hours were: {parts}.{}", wasted.unwrap_or_default()))
    }
}
