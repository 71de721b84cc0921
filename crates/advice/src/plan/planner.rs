//! Tries each adjustment on the job's request, and keeps it only if the job would still run.

use gpuacct_record::units::MIB;
use gpuacct_record::{Limits, Run, State};
use gpuacct_slurm::sbatch::Name;

use super::adjustment::{Adjustment, Obstacle};
use super::asked::Asked;
use super::changes::Plan;
use super::grants::Granter;
use super::sizes::{GPU_OPTIONS, MEMORY_OPTIONS, Sizes};
use super::{dependence, forecast};
use crate::case::{Case, mib_to_hold, minutes_to_hold};
use crate::ending::ended_early;
use crate::hang::Hang;

/// These options say how the job lies on its nodes in ways that a plan can't follow.
const LAYOUT_OPTIONS: [Name; 4] =
    [Name::GpusPerSocket, Name::NtasksPerSocket, Name::TresPerTask, Name::Mincpus];
const NODE_OPTIONS: [Name; 3] = [Name::Nodelist, Name::Nodefile, Name::Segment];
const TASK_OPTIONS: [Name; 3] = [Name::Ntasks, Name::NtasksPerNode, Name::NtasksPerGpu];

pub struct Planner<'a> {
    case: &'a Case<'a>,
    asked: Asked,
    sizes: Sizes,
    /// The user has been told in words to change the GPUs or nodes.
    awaits_layout: bool,
}

impl<'a> Planner<'a> {
    pub fn new(case: &'a Case<'a>) -> Self {
        let asked = Asked::of(case);
        Self { case, sizes: asked.sizes.clone(), asked, awaits_layout: false }
    }

    fn granter(&self) -> Granter<'_> {
        Granter { case: self.case, asked: &self.asked }
    }

    /// Adds the adjustment to the plan, or says why that isn't safe. Adjustments must come in their order.
    pub fn try_adjustment(&mut self, adjustment: &Adjustment) -> Result<(), Obstacle> {
        let run = self.case.run;
        if run.job.is(State::Requeued) {
            return Err(Obstacle::Requeued);
        }
        if adjustment.takes_away() && !run.job.is(State::Completed) {
            return Err(match run.job.state {
                None | Some(State::Completing) => Obstacle::EndingUnknown,
                _ if ended_early(run) => Obstacle::EndedEarly,
                _ => Obstacle::NotFinished,
            });
        }
        if adjustment.takes_away()
            && Hang::of(run, self.case.advice).is_some_and(|hang| hang.shaped_the_job)
        {
            return Err(Obstacle::NotFinished);
        }
        let mut sizes = self.sizes.clone();
        self.granter().grant(adjustment, &mut sizes)?;
        if !sizes.has_shape_of(&self.sizes) {
            self.keep_cores(&mut sizes);
            self.leave_cores_for_other_gpus(&mut sizes)?;
            self.keep_memory(&mut sizes);
            self.keep_time(&mut sizes)?;
        }
        if adjustment.takes_away() {
            self.suit_earlier_attempts(adjustment, &mut sizes)?;
        }
        let keeps_its_cores =
            sizes.cores() >= self.sizes.cores() && sizes.exclusive == self.sizes.exclusive;
        if matches!(adjustment, Adjustment::FewerCores(_)) && keeps_its_cores {
            return Err(Obstacle::CoresForMemory);
        }
        if sizes == self.asked.sizes {
            return Err(Obstacle::Uneven);
        }
        self.check_room(&sizes)?;
        dependence::check(&self.asked, &self.sizes, &sizes)
            .inspect_err(|_| self.awaits_layout |= adjustment.is_about_layout())?;
        if self.awaits_layout && adjustment.takes_away() {
            return Err(Obstacle::AfterTied);
        }
        self.check_options(&sizes)?;
        self.sizes = sizes;
        Ok(())
    }

    /// Gives the job that the plan would make, if it changes the job's shape.
    pub fn forecast(&self) -> Option<Run> {
        let is_reshaped =
            !self.sizes.has_shape_of(&self.asked.sizes) && self.sizes.slices.is_none();
        is_reshaped.then(|| forecast::with_sizes(self.case, &self.sizes))
    }

    /// Tries an adjustment that the forecast calls for, and says whether the plan changed.
    pub fn try_again(&mut self, adjustment: &Adjustment) -> bool {
        let before = self.sizes.clone();
        self.try_adjustment(adjustment).is_ok() && self.sizes != before
    }

    pub fn plan(&self) -> Option<Plan> {
        Plan::between(&self.asked, &self.sizes)
    }

    /// Gives one plan that suits each of several jobs with the same request, as an array's tasks.
    pub fn plan_for_all(planners: &[Self]) -> Option<Plan> {
        let first = planners.first()?;
        let is_alike = |other: &Self| other.asked.sizes == first.asked.sizes;
        let mut sizes = first.asked.sizes.clone();
        if !planners.iter().all(is_alike) {
            return None;
        }
        if planners.iter().all(|other| other.sizes.has_shape_of(&first.sizes)) {
            sizes = Sizes { exclude: sizes.exclude, ..first.sizes.clone() };
        }
        // A task whose own plan has another shape needs all that it asked for.
        let suited = |planner: &Self| {
            let own = if planner.sizes.has_shape_of(&sizes) {
                &planner.sizes
            } else {
                &first.asked.sizes
            };
            (own.node_mib(), own.get(Name::Time))
        };
        let (mibs, minutes): (Vec<_>, Vec<_>) = planners.iter().map(suited).unzip();
        let most = |needs: Vec<Option<u64>>| needs.into_iter().reduce(|a, b| Some(a?.max(b?)))?;
        match most(mibs) {
            mib if mib == sizes.node_mib() => {}
            Some(mib) => sizes.set_node_mib_at_most(mib),
            None => _ = sizes.options.insert(Name::Mem, 0),
        }
        sizes.options.extend(most(minutes).map(|minutes| (Name::Time, minutes)));
        Plan::between(&first.asked, &sizes)
    }

    /// Fewer GPUs or tasks may take cores with them that the job needs.
    fn keep_cores(&self, sizes: &mut Sizes) {
        let Some(had) = self.case.cores().filter(|_| !self.asked.is_guess) else { return };
        // Slurm would add the cores back that the job's memory needs.
        let for_each_cpu = self.case.limits().and_then(|limits| limits.mem_per_cpu_mib);
        let for_memory = self
            .mib_needed(sizes)
            .zip(for_each_cpu)
            .map(|(mib, each)| mib.div_ceil(each.max(1)).saturating_mul(sizes.nodes()));
        let needed = self
            .case
            .cores_needed_with(sizes.gpus())
            .unwrap_or(had)
            .max(for_memory.unwrap_or(0))
            .min(had);
        if sizes.cores() < needed && !sizes.exclusive {
            sizes.set_cores_at_least(needed);
        }
    }

    /// The GPUs that a job gives up are of use to others only with a core each.
    fn leave_cores_for_other_gpus(&self, sizes: &mut Sizes) -> Result<(), Obstacle> {
        let node = self.case.limits().and_then(|limits| limits.cpus.zip(limits.gpus));
        let is_cut = (1..self.case.gpus).contains(&sizes.gpus()) && !sizes.exclusive;
        let Some((cpus, gpus)) = node.filter(|_| is_cut) else { return Ok(()) };
        let strands = |sizes: &Sizes| {
            let left = |all: u64, taken: u64| all.saturating_sub(taken.div_ceil(sizes.nodes()));
            left(cpus, sizes.cores()) < left(gpus, sizes.gpus())
        };
        if strands(sizes) {
            sizes.set_cores_at_most(self.granter().fair_cores(sizes).unwrap_or(u64::MAX));
            self.keep_cores(sizes);
        }
        if strands(sizes) { Err(Obstacle::StrandsGpus) } else { Ok(()) }
    }

    /// A new run may have to do what the earlier attempts did, as well as what the last one did.
    fn suit_earlier_attempts(
        &self,
        adjustment: &Adjustment,
        sizes: &mut Sizes,
    ) -> Result<(), Obstacle> {
        let request = self.case.run.record.gpuacct.request.as_ref();
        let Some(earlier) = request.and_then(|request| request.earlier.as_ref()) else {
            return Ok(());
        };
        let needed_mib = earlier.hostmem.map(mib_to_hold);
        let suits = match adjustment {
            Adjustment::LessMemory => needed_mib.is_some_and(|mib| {
                if sizes.node_mib() < Some(mib) {
                    sizes.set_node_mib(mib);
                }
                self.sizes.node_mib().is_none_or(|had| sizes.node_mib() < Some(had))
            }),
            Adjustment::LessTime => earlier.secs.is_some_and(|secs| {
                let all = self.granter().longest_secs(sizes).saturating_add(secs);
                sizes.options.insert(Name::Time, minutes_to_hold(all));
                sizes.get(Name::Time) < self.sizes.get(Name::Time)
            }),
            // Their cores and nodes are not on record, so those must stay.
            Adjustment::NoUnusedGpus => {
                let rest = |sizes: &Sizes| (sizes.cores(), sizes.node_mib(), sizes.exclusive);
                earlier.used_gpus.is_some_and(|used| used <= sizes.gpus())
                    && self.sizes.nodes() == 1
                    && rest(sizes) == rest(&self.sizes)
            }
            _ => false,
        };
        if suits { Ok(()) } else { Err(Obstacle::EarlierAttempts) }
    }

    /// Gives each node's memory. The job needs no more than it had, and no less than it used.
    fn mib_needed(&self, sizes: &Sizes) -> Option<u64> {
        let (case, crowding) = (self.case, self.granter().crowding(sizes));
        let had = case
            .memory_limit()
            .map(|bytes| bytes / MIB / case.nodes)
            .or(self.asked.sizes.node_mib());
        let used = case.fullest_node().map(|bytes| mib_to_hold(bytes.saturating_mul(crowding)));
        [had.map(|mib| mib.saturating_mul(crowding)), used].into_iter().flatten().min()
    }

    fn keep_memory(&self, sizes: &mut Sizes) {
        let Some((needed, has)) = self.mib_needed(sizes).zip(sizes.node_mib()) else { return };
        let for_each_cpu = self.case.limits().and_then(|limits| limits.mem_per_cpu_mib);
        let most = for_each_cpu.map(|mib| mib.saturating_mul(sizes.cores() / sizes.nodes()));
        if has < needed {
            sizes.set_node_mib(needed);
        }
        if let Some(most) = most.filter(|&most| most >= needed && sizes.node_mib() > Some(most)) {
            sizes.set_node_mib_at_most(most);
        }
    }

    /// A longer limit must not be so long that the next report asks for a shorter one.
    fn keep_time(&self, sizes: &mut Sizes) -> Result<(), Obstacle> {
        let longest = self.granter().longest_secs(sizes);
        let least = (longest.saturating_add(longest / 20)).div_ceil(60);
        if longest == self.case.elapsed_secs
            || sizes.get(Name::Time).is_none_or(|minutes| minutes >= least)
        {
            return Ok(());
        }
        let allowed = self.case.limits().ok_or(Obstacle::NoTime)?.minutes.unwrap_or(u64::MAX);
        let unremarked = self.case.elapsed_secs * 100 / self.case.advice.low_time_pct.max(1) / 60;
        let minutes = minutes_to_hold(longest).min(allowed).min(unremarked);
        sizes.options.insert(Name::Time, minutes);
        if minutes >= least { Ok(()) } else { Err(Obstacle::NoTime) }
    }

    /// Refuses a change to a size that something else in the job depends on.
    fn check_options(&self, new: &Sizes) -> Result<(), Obstacle> {
        let (asked, old) = (&self.asked, &self.asked.sizes);
        let has_any = |names: &[Name]| names.iter().any(|&name| asked.has(name));
        let fixes_any = |names: &[Name]| names.iter().any(|name| asked.fixed.contains(name));
        let (nodes_change, tasks_change) = (new.nodes() != old.nodes(), new.tasks() != old.tasks());
        let gpus_change = new.gpus() != old.gpus() || new.gpu_type != old.gpu_type;
        let gave_up_nodes = new.exclusive != old.exclusive;
        let is_tied = (!new.has_shape_of(old) && has_any(&LAYOUT_OPTIONS))
            || ((nodes_change || new.exclude != old.exclude) && has_any(&NODE_OPTIONS))
            || (nodes_change && fixes_any(&[Name::Nodes, Name::NtasksPerNode, Name::GpusPerNode]))
            || (tasks_change && fixes_any(&TASK_OPTIONS))
            || ((gpus_change || gave_up_nodes) && fixes_any(&GPU_OPTIONS))
            || ((new.cores() < old.cores() || gave_up_nodes)
                && fixes_any(&[Name::CpusPerTask, Name::CpusPerGpu]))
            || (new.node_mib() != old.node_mib() && fixes_any(&MEMORY_OPTIONS))
            || (new.get(Name::Time) < old.get(Name::Time)
                && has_any(&[Name::TimeMin, Name::Signal]));
        let is_unwritten = |name: &Name| old.get(*name).is_some() && !asked.has(*name);
        let is_gres_unread = asked.written(Name::GpusPerNode).any(|option| option.value.is_empty());
        match (is_tied, gpus_change) {
            (true, _) => Err(Obstacle::Fixed),
            (_, true) if GPU_OPTIONS.iter().any(is_unwritten) => Err(Obstacle::SetElsewhere),
            (_, true) if is_gres_unread => Err(Obstacle::Unknown),
            _ => Ok(()),
        }
    }

    /// Whatever grows on a node must fit the partition.
    fn check_room(&self, new: &Sizes) -> Result<(), Obstacle> {
        let (case, old) = (self.case, &self.asked.sizes);
        let limit = |pick: fn(&Limits) -> Option<u64>| case.limits().and_then(pick);
        let on_node = |all: u64| all.div_ceil(new.nodes());
        let had_mib = case.memory_limit().map(|bytes| bytes / MIB / case.nodes).max(old.node_mib());
        let sizes = [
            (
                Some(on_node(new.gpus())),
                Some(case.gpus.div_ceil(case.nodes)),
                limit(|limits| limits.gpus),
            ),
            (
                Some(on_node(new.cores())),
                Some(case.cores().unwrap_or(0).max(old.cores()).div_ceil(case.nodes)),
                limit(|limits| limits.cpus),
            ),
            (new.node_mib(), had_mib, limit(|limits| limits.mem_mib)),
        ];
        for (wanted, _, most) in sizes.into_iter().filter(|(wanted, had, _)| wanted > had) {
            if wanted > Some(most.ok_or(Obstacle::Unknown)?) {
                return Err(Obstacle::NoRoom);
            }
        }
        if Some(new.nodes()) < limit(|limits| limits.min_nodes) && new.nodes() < old.nodes() {
            return Err(Obstacle::NoRoom);
        }
        Ok(())
    }
}
