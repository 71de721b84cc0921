//! One GPU's processes and accounting buffer. Time is an argument, so tests can drive it directly.

use std::collections::{BTreeMap, VecDeque};

use crate::profile::Profile;
use crate::spec::{Accounting, GpuSpec};

pub const FINISHED_KEPT: usize = 128;
/// Utilisation is the mean over this much of the past.
const UTILIZATION_WINDOW_US: i64 = 166_667;
/// The driver's samples of each process's utilisation reach this far back.
const PROCESS_SAMPLES_US: i64 = 3_000_000;

/// A steady time, and the wall clock at that time. Both are microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub us: i64,
    pub wall_us: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stats {
    pub pid: u32,
    pub util_pct: u64,
    pub peak_bytes: u64,
    pub lifetime_ms: u64,
    pub start_wall_us: u64,
    pub running: bool,
}

/// One process's share of the recent past.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessSample {
    pub pid: u32,
    pub wall_us: u64,
    pub sm_pct: u64,
    pub memory_pct: u64,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub instance: Option<usize>,
    pub bytes: u64,
    pub mps_client: bool,
    start: Time,
    tracked: bool,
}

#[derive(Clone, Copy, Debug)]
struct Burst {
    /// The context that does the work, and the one that the driver charges. They differ under MPS.
    worker: u64,
    charged: u64,
    instance: Option<usize>,
    from_us: i64,
    to_us: i64,
    pct: u64,
    profile: Profile,
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub spec: GpuSpec,
    /// By a number that the caller gives each context.
    pub live: BTreeMap<u64, Process>,
    finished: VecDeque<Stats>,
    bursts: Vec<Burst>,
    /// The busy time of bursts that were dropped from the list, by instance and profile.
    old_busy_us: BTreeMap<(Option<usize>, Profile), u64>,
    /// For how long the GPU had a context, up to the last change in its contexts, and that time.
    held_us: (u64, i64),
}

impl Burst {
    fn busy_us(&self, until_us: i64) -> u64 {
        (self.to_us.min(until_us) - self.from_us).max(0) as u64 * self.pct / 100
    }
}

impl Gpu {
    pub fn new(spec: GpuSpec) -> Self {
        Self {
            spec,
            live: BTreeMap::new(),
            finished: VecDeque::new(),
            bursts: Vec::new(),
            old_busy_us: BTreeMap::new(),
            held_us: (0, 0),
        }
    }

    pub fn accounting_is_on(&self) -> bool {
        self.spec.accounting == Accounting::On
    }

    pub fn set_accounting(&mut self, on: bool) {
        self.spec.accounting = if on { Accounting::On } else { Accounting::Off };
        if !on {
            self.clear();
            self.live.values_mut().for_each(|process| process.tracked = false);
        }
    }

    pub fn clear(&mut self) {
        self.finished.clear();
    }

    pub fn attach(
        &mut self,
        context: u64,
        pid: u32,
        instance: Option<usize>,
        mps_client: bool,
        now: Time,
    ) {
        let process = Process {
            pid,
            instance,
            bytes: 0,
            mps_client,
            start: now,
            tracked: self.accounting_is_on() && !mps_client,
        };
        self.held_us = (self.held_us(now.us), now.us);
        self.live.insert(context, process);
    }

    /// An MPS client's work is charged to the oldest ordinary process, which plays the server.
    pub fn run(&mut self, context: u64, profile: Profile, pct: u64, length_us: i64, now: Time) {
        let process = &self.live[&context];
        let server = self.live.iter().find(|(_, context)| !context.mps_client).map(|(id, _)| *id);
        self.bursts.push(Burst {
            worker: context,
            charged: server.filter(|_| process.mps_client).unwrap_or(context),
            instance: process.instance,
            from_us: now.us,
            to_us: now.us + length_us,
            pct,
            profile,
        });
    }

    pub fn detach(&mut self, context: u64, now: Time) {
        for burst in self.bursts.iter_mut().filter(|burst| burst.worker == context) {
            burst.to_us = burst.to_us.min(now.us);
        }
        self.held_us = (self.held_us(now.us), now.us);
        let Some(process) = self.live.remove(&context) else { return };
        if process.tracked {
            let stats = Stats {
                running: false,
                lifetime_ms: (now.wall_us - process.start.wall_us) as u64 / 1000,
                ..self.live_stats(context, &process, now)
            };
            self.finished.retain(|old| old.pid != process.pid);
            self.finished.push_back(stats);
            if self.finished.len() > FINISHED_KEPT {
                self.finished.pop_front();
            }
        }
        let is_old = |burst: &mut Burst| {
            burst.to_us < now.us - UTILIZATION_WINDOW_US && !self.live.contains_key(&burst.charged)
        };
        for burst in self.bursts.extract_if(.., is_old) {
            *self.old_busy_us.entry((burst.instance, burst.profile)).or_default() +=
                burst.busy_us(now.us);
        }
    }

    /// Finished processes first. A reused PID is there twice.
    pub fn records(&self, now: Time) -> Vec<Stats> {
        let finished = self.finished.iter().copied().filter(|_| !self.spec.hides_finished);
        let live = self.live.iter().filter(|(_, process)| process.tracked);
        let all = finished.chain(live.map(|(&id, context)| self.live_stats(id, context, now)));
        all.filter_map(|stats| Some(Stats { pid: self.spec.pids.reported(stats.pid)?, ..stats }))
            .collect()
    }

    /// A sample for each running process that was busy since that time of the wall clock, or in the
    /// last few seconds if it is longer ago. Shares are rounded up, so that none of them reads 0.
    pub fn process_utilization(&self, since_wall_us: u64, now: Time) -> Vec<ProcessSample> {
        let length_us =
            (now.wall_us as u64).saturating_sub(since_wall_us).min(PROCESS_SAMPLES_US as u64);
        let from_us = now.us - length_us as i64;
        let sample = |(&context, process): (&u64, &Process)| {
            let sum_us = |pct_of: fn(Profile) -> u64| -> u64 {
                let own = self.bursts.iter().filter(|burst| burst.charged == context);
                own.map(|burst| {
                    (burst.busy_us(now.us) - burst.busy_us(from_us)) * pct_of(burst.profile)
                })
                .sum()
            };
            let pct = |pct_of| sum_us(pct_of).div_ceil(length_us.max(1)).min(100);
            Some(ProcessSample {
                pid: self.spec.pids.reported(process.pid)?,
                wall_us: now.wall_us as u64,
                sm_pct: pct(|_| 100),
                memory_pct: pct(|profile| profile.look().memory_pct),
            })
        };
        self.live.iter().filter_map(sample).filter(|sample| sample.sm_pct > 0).collect()
    }

    pub fn stats(&self, pid: u32, now: Time) -> Option<Stats> {
        self.records(now).into_iter().find(|stats| stats.pid == pid)
    }

    /// Since the driver was loaded. With no instance, of the whole GPU.
    pub fn busy_us(&self, instance: Option<usize>, until_us: i64) -> [u64; Profile::ALL.len()] {
        let old = self.old_busy_us.iter().map(|(&key, &us)| (key, us));
        let recent = self
            .bursts
            .iter()
            .map(|burst| ((burst.instance, burst.profile), burst.busy_us(until_us)));
        let mut sums = [0; Profile::ALL.len()];
        for ((_, profile), us) in
            old.chain(recent).filter(|((owner, _), _)| instance.is_none() || instance == *owner)
        {
            sums[profile as usize] += us;
        }
        sums
    }

    /// Gives the mean of a figure over the last moment. `at_full_load` has it for each profile.
    pub fn lately(&self, now: Time, at_full_load: impl Fn(Profile) -> u64) -> u64 {
        let [before, after] =
            [now.us - UTILIZATION_WINDOW_US, now.us].map(|us| self.busy_us(None, us));
        let shares = Profile::ALL.map(|profile| {
            (after[profile as usize] - before[profile as usize]) as f64
                / UTILIZATION_WINDOW_US as f64
        });
        let sum: f64 = Profile::ALL
            .iter()
            .zip(shares)
            .map(|(&profile, share)| share * at_full_load(profile) as f64)
            .sum();
        (sum / shares.iter().sum::<f64>().max(1.0)).round() as u64
    }

    pub fn utilization(&self, now: Time) -> u64 {
        self.lately(now, |_| 100)
    }

    pub fn milliwatts(&self, now: Time) -> u64 {
        let (card, sheet) = (self.spec.card, self.spec.card.sheet());
        let resting = if self.live.is_empty() { sheet.idle_mw } else { sheet.held_mw };
        resting + self.lately(now, |profile| card.rise_mw(profile))
    }

    /// Since the driver was loaded.
    pub fn millijoules(&self, now: Time) -> u64 {
        let (card, sheet) = (self.spec.card, self.spec.card.sheet());
        let busy = Profile::ALL.into_iter().zip(self.busy_us(None, now.us));
        let for_work: u64 = busy.map(|(profile, us)| us * card.rise_mw(profile)).sum();
        let for_holding = self.held_us(now.us) * (sheet.held_mw - sheet.idle_mw);
        (now.us as u64 * sheet.idle_mw + for_holding + for_work) / 1_000_000
    }

    fn held_us(&self, until_us: i64) -> u64 {
        self.held_us.0
            + if self.live.is_empty() { 0 } else { (until_us - self.held_us.1).max(0) as u64 }
    }

    fn live_stats(&self, context: u64, process: &Process, now: Time) -> Stats {
        let last_sample_us = now.us - now.us.checked_rem(self.spec.sample_ms * 1000).unwrap_or(0);
        let own = self.bursts.iter().filter(|burst| burst.charged == context);
        let busy_us: u64 = own.map(|burst| burst.busy_us(last_sample_us)).sum();
        let lifetime_us = (now.us - process.start.us).max(1) as u64;
        Stats {
            pid: process.pid,
            util_pct: (busy_us * 100 / lifetime_us).min(100),
            peak_bytes: if self.spec.peak_reads_zero { 0 } else { process.bytes },
            lifetime_ms: 0,
            start_wall_us: process.start.wall_us as u64,
            running: true,
        }
    }
}
