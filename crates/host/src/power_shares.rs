//! Splits a node's energy among its jobs. All of the node's watchers keep these books together.
//!
//! Each job gets its own GPUs' energy, and a share of the rest by its cores. Every joule of the
//! meter is given out once, so the shares add up to the node.

use std::collections::BTreeMap;

use gpuacct_record::{JobId, PowerMeter};
use serde::{Deserialize, Serialize};

use crate::meters::{Energies, watts_of_counter};
use crate::power_limits::{COUNTER_LAG_MS, can_use};
use crate::source::GpuDraw;

/// After a longer silence a counter may have wrapped unseen, and old watts say little.
const LONGEST_GAP_MS: u64 = 120_000;
/// The meter and the GPUs are read at different moments, so the GPUs may seem to use this share
/// more than their node. A meter that falls further short doesn't cover them.
const LARGEST_SHORTFALL: f64 = 0.1;

/// Watchers of different versions share this, so a field may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    pub meter: Option<PowerMeter>,
    /// The uptime until which the energy has been given out.
    settled_ms: u64,
    energies: Energies,
    /// The uptime and the watts of the last reading.
    pub watts: Option<(u64, f64)>,
    /// The uptime at which a watcher last set out to read a slow meter.
    pub asked_ms: u64,
    pub accounts: BTreeMap<JobId, Account>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    cores: u64,
    /// Between a job's own samples, its GPUs are taken to draw what they last did.
    gpu_watts: f64,
    pub gpu_joules: f64,
    /// This is unknown until the meter has been read twice.
    other_joules: Option<f64>,
    /// Some of the job's time is missing from the books.
    has_gap: bool,
    pub has_left: bool,
}

impl Account {
    pub fn joules(&self) -> Option<u64> {
        let other = self.other_joules.filter(|_| !self.has_gap)?;
        let is_plausible = other >= -LARGEST_SHORTFALL * self.gpu_joules;
        is_plausible.then(|| (other + self.gpu_joules).round() as u64)
    }
}

impl Books {
    /// The time in which the node had no job, or no meter that answers, is nobody's.
    pub fn start_over(&mut self, meter: PowerMeter, now_ms: u64) {
        self.give_up();
        let accounts = std::mem::take(&mut self.accounts);
        *self = Self { meter: Some(meter), settled_ms: now_ms, accounts, ..Self::default() };
    }

    pub fn join(&mut self, job: JobId, cores: u64) {
        self.accounts.insert(job, Account { cores: cores.max(1), ..Account::default() });
    }

    /// Gives out the energy up to now. A meter that gives watts has no `energies`.
    pub fn settle(&mut self, now_ms: u64, energies: Option<Energies>) {
        let ms = now_ms.saturating_sub(self.settled_ms);
        let (read_ms, joules) = match (energies, self.watts) {
            (Some(energies), _) => (self.settled_ms, self.rise_to(energies, ms)),
            (None, Some((read_ms, watts))) => (read_ms, Some(watts * ms as f64 / 1000.0)),
            (None, None) => (self.settled_ms, None),
        };
        if now_ms.saturating_sub(read_ms).max(ms) > LONGEST_GAP_MS {
            self.give_up();
        }
        let Some(joules) = joules else { return };
        self.settled_ms += ms;
        let secs = ms as f64 / 1000.0;
        let expected: f64 = self.present().map(|account| account.gpu_watts * secs).sum();
        // GPUs that have stopped since their job's last sample must not seem to outdraw their node.
        let scale = if self.part_in_meter(expected) > joules { joules / expected } else { 1.0 };
        self.present().for_each(|account| account.gpu_joules += account.gpu_watts * secs * scale);
        self.share_out(joules - self.part_in_meter(expected * scale));
    }

    /// Replaces the estimate of a job's GPUs with what they have really used. Once that is unknown,
    /// as when another job joins a GPU, their further energy is part of the rest.
    pub fn correct(&mut self, job: JobId, gpus: Option<GpuDraw>) {
        let is_settled = |account: &&mut Account| account.other_joules.is_some();
        let Some(account) = self.accounts.get_mut(&job).filter(is_settled) else { return };
        let gpus = gpus.unwrap_or(GpuDraw { joules: account.gpu_joules, watts: 0.0 });
        let more = gpus.joules - account.gpu_joules;
        (account.gpu_joules, account.gpu_watts) = (gpus.joules, gpus.watts);
        self.share_out(-self.part_in_meter(more));
    }

    /// Makes the energy of all present jobs unknown.
    pub fn give_up(&mut self) {
        self.present().for_each(|account| account.has_gap = true);
    }

    /// Gives the joules that the counters have risen by in `ms`. Counters that have not moved give
    /// no reading, so that their next rise covers the whole time.
    fn rise_to(&mut self, energies: Energies, ms: u64) -> Option<f64> {
        let before = std::mem::replace(&mut self.energies, energies);
        if before.is_empty() && ms <= COUNTER_LAG_MS {
            return None;
        }
        let rise = |(name, &(now, top)): (&String, &(u64, Option<u64>))| {
            let (then, _) = *before.get(name)?;
            let wrapped = || top?.checked_sub(then)?.checked_add(now);
            let joules = now.checked_sub(then).or_else(wrapped)? as f64 / 1e6;
            can_use(&watts_of_counter(name), joules, ms).then_some(joules)
        };
        let joules: Option<f64> = self.energies.iter().map(rise).sum();
        // A counter was reset, jumped, stopped, came or went, or its first reading came late.
        let Some(joules) = joules.filter(|_| before.len() == self.energies.len()) else {
            self.give_up();
            return Some(0.0);
        };
        (joules > 0.0).then_some(joules)
    }

    fn part_in_meter(&self, gpu_joules: f64) -> f64 {
        if self.meter == Some(PowerMeter::Rapl) { 0.0 } else { gpu_joules }
    }

    fn share_out(&mut self, joules: f64) {
        let cores: u64 = self.present().map(|account| account.cores).sum();
        for account in self.present() {
            *account.other_joules.get_or_insert(0.0) +=
                joules * account.cores as f64 / cores as f64;
        }
    }

    fn present(&mut self) -> impl Iterator<Item = &mut Account> {
        self.accounts.values_mut().filter(|account| !account.has_left)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn counter(joules: u64, top: Option<u64>) -> Option<Energies> {
        Some([("node".to_owned(), (joules * 1_000_000, top.map(|top| top * 1_000_000)))].into())
    }

    #[test]
    fn a_counter_that_wraps_goes_on_and_one_that_is_reset_or_silent_is_unknown() {
        let joules = |meter, top, secs: u64| {
            let mut books = Books::default();
            books.start_over(meter, 0);
            books.settle(0, counter(900, top));
            books.join(JobId(1), 4);
            books.settle(secs * 1000, counter(50, top));
            books.accounts[&JobId(1)].joules()
        };
        assert_eq!(joules(PowerMeter::Rapl, Some(1000), 20), Some(150));
        assert_eq!(joules(PowerMeter::Rapl, Some(1000), 600), None);
        assert_eq!(joules(PowerMeter::Cray, None, 20), None);
    }

    /// Gives a job's energy after these readings, each a second and the counters' joules.
    fn joules_after<const N: usize>(names: [&str; N], readings: &[(u64, [u64; N])]) -> Option<u64> {
        let is_rapl = names[0] != "node";
        let (mut books, top) = (Books::default(), is_rapl.then_some(262_000_000_000));
        books.start_over(if is_rapl { PowerMeter::Rapl } else { PowerMeter::Cray }, 0);
        books.join(JobId(1), 4);
        for (secs, joules) in readings {
            let each = names.iter().zip(joules);
            let each = each.map(|(name, joules)| (name.to_string(), (joules * 1_000_000, top)));
            books.settle(secs * 1000, Some(each.collect()));
        }
        books.accounts[&JobId(1)].joules()
    }

    #[test]
    fn a_counter_that_jumps_stops_or_is_first_read_late_is_unknown() {
        let cray = |readings: &[_]| joules_after(["node"], readings);
        assert_eq!(cray(&[(0, [7]), (1, [7]), (10, [25_007])]), Some(25_000));
        assert_eq!(cray(&[(0, [7]), (10, [4_294_967_295])]), None);
        assert_eq!(cray(&[(0, [7]), (10, [7])]), None);
        assert_eq!(cray(&[(0, [7]), (10, [9000]), (30, [9000]), (50, [9000])]), None);
        assert_eq!(cray(&[(20, [7]), (30, [9000])]), None);
    }

    #[test]
    fn each_of_rapls_zones_must_be_plausible_by_itself() {
        let zones = ["intel-rapl:0", "intel-rapl:0:0", "intel-rapl:1"];
        let rapl = |secs, joules| joules_after(zones, &[(0, [90_000; 3]), (secs, joules)]);
        assert_eq!(rapl(60, [99_000, 90_000, 96_000]), Some(15_000));
        assert_eq!(rapl(60, [99_000, 90_000, 90_000]), None);
        // A counter that was reset looks as if it had wrapped.
        assert_eq!(rapl(10, [92_000, 90_000, 500]), None);
    }

    #[test]
    fn a_meter_that_reads_less_than_the_jobs_gpus_draw_is_unknown() {
        let joules = |watts| {
            let mut books = Books::default();
            books.start_over(PowerMeter::Hwmon, 0);
            books.join(JobId(1), 4);
            books.watts = Some((10_000, watts));
            books.settle(10_000, None);
            books.correct(JobId(1), Some(GpuDraw { joules: 20_000.0, watts: 2000.0 }));
            books.accounts[&JobId(1)].joules()
        };
        assert_eq!([2500.0, 1950.0, 400.0].map(joules), [Some(25_000), Some(19_500), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_shares_add_up_to_the_node(steps in prop::collection::vec((0..4_u32, 0..4_u8, 1..64_u64, 0..900_u64), 1..60)) {
            let (mut books, mut node) = (Books::default(), 0);
            books.start_over(PowerMeter::Cray, 0);
            books.settle(0, counter(0, None));
            books.join(JobId(9), 3);
            for (secs, (job, action, cores, joules)) in (1..).zip(steps) {
                node += 1000 + joules;
                books.settle(secs * 1000, counter(node, None));
                match (books.accounts.get_mut(&JobId(job)), action) {
                    (None, _) => books.join(JobId(job), cores),
                    (Some(account), _) if account.has_left => {}
                    (Some(account), 0) => account.has_left = true,
                    (Some(account), _) => {
                        let gpus = GpuDraw { joules: account.gpu_joules + joules as f64 / 9.0, watts: cores as f64 * 20.0 };
                        books.correct(JobId(job), Some(gpus).filter(|_| action > 1));
                    }
                }
            }
            let shares = books.accounts.values().map(|account| account.gpu_joules + account.other_joules.unwrap_or(0.0));
            prop_assert!((shares.sum::<f64>() - node as f64).abs() < 1e-3);
        }
    }
}
