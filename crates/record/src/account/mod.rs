//! The one account of a job's GPU time. Every verdict, finding, view and series reads it.

mod over_time;
mod silences;
mod stretches;

pub use self::over_time::TimeSlice;
pub use self::stretches::OwnTime;
use crate::units::percent;
use crate::{Details, Reason, Run, Source, State, Status};

/// Each allocated GPU-second belongs to exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    /// Kernels did work, or ran and can't be told from work.
    Working,
    /// Kernels only waited.
    Waiting,
    /// The job's program could have run kernels, and ran none.
    Idle,
    /// The program could not run yet, or its script had ended.
    Site,
    /// A GPU or a node had failed, and the job had not worked since.
    Fault,
    /// There is no reading, or the GPU was shared.
    Unmeasured,
}

impl Part {
    pub const ALL: [Self; 6] =
        [Self::Working, Self::Waiting, Self::Idle, Self::Site, Self::Fault, Self::Unmeasured];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A job's GPU time, in GPU-seconds. A share of a GPU counts as that share.
///
/// A part that can't be told is `None`, and its time is in another. So the known parts always add
/// up to `allocated`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GpuTime {
    pub allocated: Option<u64>,
    pub working: Option<u64>,
    pub waiting: Option<u64>,
    pub idle: Option<u64>,
    pub site: Option<u64>,
    pub fault: Option<u64>,
    pub unmeasured: Option<u64>,
    /// The waiting and the idle time together. It is unknown for a job that a fault hit or that was
    /// not measured whole, since nobody is blamed for such a job.
    pub wasted: Option<u64>,
    /// The time whose busy time is known, whoever's time it was.
    pub measured: Option<u64>,
    /// The time in which a process had the GPU open.
    pub held: Option<u64>,
    /// The time in which kernels ran.
    pub busy: Option<u64>,
}

impl GpuTime {
    pub fn of(run: &Run) -> Self {
        let details = &run.record.gpuacct;
        let mut time = Self::as_measured(run);
        if let Some(allocated) = time.allocated {
            time.divide(allocated, run);
        }
        let mut time =
            details.gpu_share_permille.map_or(time, |permille| time.scaled(permille.min(1000)));
        let is_excused = details.hardware_failure().is_some() || run.job.is(State::NodeFail);
        time.wasted =
            time.idle.and(Some(time.unused())).filter(|_| details.is_whole() && !is_excused);
        time
    }

    /// Gives the nodes' figures within the time that Slurm allocated.
    fn as_measured(run: &Run) -> Self {
        let (record, details) = (&run.record, &run.record.gpuacct);
        // The record knows nothing of the nodes that didn't report.
        let by_slurm = run.job.gpus.filter(|&gpus| gpus > details.gpus.unwrap_or_default());
        let by_slurm = by_slurm.filter(|_| details.reported < details.nodes);
        let by_slurm = by_slurm.zip(run.ran_secs()).map(|(gpus, secs)| gpus.saturating_mul(secs));
        let allocated = details.allocsecs.max(by_slurm);
        let measured =
            record.gpusecs.and(details.measuredsecs.or(details.allocsecs)).min(allocated);
        let within = |secs: u64| secs.min(measured.or(allocated).unwrap_or(secs));

        let overrun = details.overrun.unwrap_or_default();
        let busy = record.gpusecs.map(|secs| secs.saturating_sub(overrun.busy));
        let waiting = details.waitingsecs.map(|secs| secs.saturating_sub(overrun.waiting));
        // Kernels go on spinning in a suspension, so the busy time that is cut off was waiting.
        let working = busy.map(|secs| within(secs.saturating_sub(waiting.unwrap_or(0))));
        let busy = busy.map(within);
        let suspended =
            details.suspendedsecs.unwrap_or(0).saturating_mul(details.used_gpus.unwrap_or(0));
        let held = details
            .heldsecs
            .map(|secs| secs.saturating_sub(overrun.held).saturating_sub(suspended));
        Self {
            allocated,
            measured,
            held: held.map(|secs| within(secs).max(busy.unwrap_or(0))),
            busy,
            working: measured.and(working),
            waiting: measured
                .and(waiting)
                .and(busy)
                .zip(working)
                .map(|(busy, working)| busy - working),
            ..Self::default()
        }
    }

    fn divide(&mut self, allocated: u64, run: &Run) {
        let details = &run.record.gpuacct;
        // The driver can't say whose kernels ran on a shared GPU, unless the job never opened it.
        // Even then, a command may have had a service such as Docker do its work.
        if details.shares_a_gpu() && (details.status != Status::Unused || details.command) {
            (self.working, self.waiting) = (None, None);
        }
        let busy = self.working.and(self.busy).unwrap_or(0);
        let of_all_gpus = |secs: u64| share(allocated, secs, run.ran_secs().unwrap_or(0).max(secs));
        self.site = details.site_secs.map(|secs| of_all_gpus(secs).min(allocated - busy));
        let site = self.site.unwrap_or(0);
        let rest = self.working.and(self.measured).filter(|_| !may_hide_work(run));
        self.idle = rest.map(|measured| (measured - busy).saturating_sub(site));
        let mut unmeasured = allocated - busy - site - self.idle.unwrap_or(0);

        self.fault = run.fault_time().map(|(secs, waited)| {
            let (all, mut left) = (of_all_gpus(secs), of_all_gpus(secs));
            let mut take = |part: &mut u64, most: u64| {
                let taken = left.min(most).min(*part);
                (*part, left) = (*part - taken, left - taken);
            };
            take(&mut unmeasured, lost_gpus(details).saturating_mul(secs));
            let others = if waited {
                [&mut self.waiting, &mut self.idle]
            } else {
                [&mut self.idle, &mut self.waiting]
            };
            others.into_iter().flatten().chain([&mut unmeasured]).for_each(|part| take(part, all));
            all - left
        });
        self.unmeasured = Some(unmeasured);
    }

    /// The parts are rounded as a running total, so that they still add up.
    fn scaled(mut self, permille: u64) -> Self {
        let (mut so_far, scale) = (0, |secs| share(secs, permille, 1000));
        let parts = [
            &mut self.working,
            &mut self.waiting,
            &mut self.idle,
            &mut self.site,
            &mut self.fault,
            &mut self.unmeasured,
        ];
        for part in parts.into_iter().flatten() {
            (so_far, *part) = (so_far + *part, scale(so_far + *part) - scale(so_far));
        }
        let others = [&mut self.allocated, &mut self.measured, &mut self.held, &mut self.busy];
        others.into_iter().flatten().for_each(|secs| *secs = scale(*secs));
        self
    }

    pub fn part(&self, part: Part) -> Option<u64> {
        match part {
            Part::Working => self.working,
            Part::Waiting => self.waiting,
            Part::Idle => self.idle,
            Part::Site => self.site,
            Part::Fault => self.fault,
            Part::Unmeasured => self.unmeasured,
        }
    }

    /// Gives the time that is known to have been waiting or idle. No finding claims more.
    pub fn unused(&self) -> u64 {
        self.waiting.unwrap_or(0) + self.idle.unwrap_or(0)
    }

    /// Gives the time in which the job's program could run, and its GPUs were read.
    pub fn own(&self) -> Option<u64> {
        let rest = self.measured?.saturating_sub(self.site.unwrap_or(0)).max(self.busy?);
        Some(if self.idle.is_some() { self.working? + self.unused() } else { rest })
    }

    /// Gives the working share of the measured time. On a shared GPU all busy time counts.
    pub fn working_pct(&self) -> Option<u64> {
        percent(self.working.or(self.busy)?, self.measured?)
    }

    /// Gives the busy share of the measured time.
    pub fn busy_pct(&self) -> Option<u64> {
        percent(self.busy?, self.measured?)
    }
}

/// Gives `amount` × `part` / `whole`, rounded.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    let whole = u128::from(whole.max(1));
    ((u128::from(amount) * u128::from(part) + whole / 2) / whole) as u64
}

fn may_hide_work(run: &Run) -> bool {
    let details = &run.record.gpuacct;
    // Earlier releases did not take the time without utilisation out of the measured time.
    let has_uncounted_gap = |reason: &Reason| {
        matches!(reason, Reason::NoUtilization | Reason::MigWithoutGpm)
            && run.source == Source::Gpuacct
            && details.measuredsecs.is_none()
    };
    details.reasons.keys().any(|reason| reason.may_hide_work() || has_uncounted_gap(reason))
}

/// Counts the GPUs that gave no reading after a fault.
fn lost_gpus(details: &Details) -> u64 {
    let nodes = [Reason::NodeMissing, Reason::NotWatched]
        .map(|reason| details.reasons.get(&reason).copied().unwrap_or(0));
    let nodes = nodes[0].saturating_add(nodes[1]).min(details.nodes);
    let of_nodes = share(details.gpus.unwrap_or(0), nodes, details.nodes);
    of_nodes + details.faults.iter().filter(|fault| fault.kind.is_loss()).count() as u64
}
