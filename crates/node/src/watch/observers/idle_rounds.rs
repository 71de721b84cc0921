//! On a job's first node, starts a round whenever the job may have been idle or hung for long
//! enough. A job that works on this node costs no message and no question to slurmctld.

use std::time::{Duration, Instant};

use gpuacct_gpu::Meter;
use gpuacct_idle::enforcer::{Enforcer, HangWatch, LastLook};
use gpuacct_protocol::idle::Note;
use gpuacct_record::OpenStall;
use gpuacct_slurm::scontrol::Description;

use super::rounds::Rounds;
use crate::job::Gpus;
use crate::state::State;
use crate::watch::observer::{Observer, WatchContext};

#[derive(Default)]
pub struct IdleRounds {
    of_policy: Option<(Rounds<Enforcer>, Policy)>,
    for_hangs: Option<Rounds<HangWatch>>,
}

struct Policy {
    /// No job at this site is warned sooner.
    soonest: Duration,
    minds_unused_gpus: bool,
}

impl Observer for IdleRounds {
    fn on_start(&mut self, WatchContext { config, state, .. }: &mut WatchContext) {
        if state.job.position != 0 {
            return;
        }
        let (terms, last_look) = (config.idle.all_terms(), LastLook::default());
        let (job, clock, marks) = (&state.job, state.clock, state.marks());
        self.of_policy = terms.iter().map(|terms| terms.warn_secs).min().map(|secs| {
            let (soonest, last_look) = (Duration::from_secs(secs), last_look.clone());
            // The tasks of an array start together, and must not all be cancelled in one moment.
            let delay = soonest / 2000 * (job.id().0 % 100);
            let make =
                |answers| Enforcer::new(job.clone(), clock, marks, answers, last_look, soonest);
            let minds_unused_gpus = terms.iter().any(|terms| terms.warn_unused_gpus);
            (Rounds::new(soonest + delay, make), Policy { soonest, minds_unused_gpus })
        });
        let is_wanted = config.stacks || config.notify.program.is_some();
        self.for_hangs = (is_wanted && !config.advice.off.contains("hung")).then(|| {
            let after = Duration::from_secs(config.advice.hung_secs);
            Rounds::new(after, |answers| {
                HangWatch::new(job.clone(), clock, marks, answers, last_look, after)
            })
        });
    }

    fn attend(&mut self, context: &mut WatchContext) {
        if let Some((rounds, policy)) = &mut self.of_policy {
            let time_to_wait = |enforcer: &_| policy.time_to_wait(enforcer, context);
            rounds.attend(context.waker, time_to_wait, Enforcer::make_round);
        }
        if let Some(rounds) = &mut self.for_hangs {
            rounds.attend(context.waker, |_| time_until_hung(context), HangWatch::make_round);
        }
    }

    fn on_note(&mut self, note: &Note, _: &mut WatchContext) {
        self.of_policy.iter().for_each(|(rounds, _)| rounds.on_note(note));
        self.for_hangs.iter().for_each(|rounds| rounds.on_note(note));
    }

    fn deadline(&self) -> Option<Instant> {
        let of_policy = self.of_policy.as_ref().and_then(|(rounds, _)| rounds.deadline());
        of_policy.into_iter().chain(self.for_hangs.as_ref().and_then(Rounds::deadline)).min()
    }
}

/// A heterogeneous job's GPUs may be in another component.
fn is_heterogeneous(state: &State) -> bool {
    state.description.as_ref().is_some_and(Description::is_heterogeneous)
}

fn has_other_nodes(state: &State) -> bool {
    state.job.node_count > 1 || is_heterogeneous(state)
}

/// A node without GPUs can't judge by itself. This gives `None` for a job that has none at all.
fn without_own_gpus(state: &State) -> Option<Duration> {
    let has_some = state.description.as_ref().is_some_and(|known| known.gpus.is_some());
    (is_heterogeneous(state) || has_some).then_some(Duration::ZERO)
}

impl Policy {
    fn time_to_wait(&self, enforcer: &Enforcer, context: &WatchContext) -> Option<Duration> {
        if context.state.gpus == Gpus::None {
            return without_own_gpus(context.state);
        }
        let minds_unused = self.minds_unused_gpus && enforcer.may_warn_of_unused();
        if enforcer.is_counting_down() || (minds_unused && has_other_nodes(context.state)) {
            return Some(Duration::ZERO);
        }
        let meter = context.sampler.meter();
        let each = meter.iter().filter(|_| minds_unused).flat_map(Meter::gpus_now);
        let of_one = each.filter_map(|gpu| Some(gpu.stall?.idle_ms));
        let of_all = meter.as_ref().and_then(Meter::open_stall).map(|stall| stall.stopped_ms);
        let lasted = of_one.chain(of_all).max().zip(meter.as_ref());
        let lasted = lasted.map(|(ms, meter)| Duration::from_millis(ms) + context.age_of(meter));
        Some(self.soonest.saturating_sub(lasted.unwrap_or_default()))
    }
}

fn time_until_hung(context: &WatchContext) -> Option<Duration> {
    if context.state.gpus == Gpus::None {
        return without_own_gpus(context.state);
    }
    let hung_after = Duration::from_secs(context.config.advice.hung_secs);
    let Some(meter) = context.sampler.meter() else { return Some(hung_after) };
    // The rank that the others wait for may be this node's, and its GPU is then idle.
    let may_be_hung = |stall: &OpenStall| stall.waiting_pct > 0 || has_other_nodes(context.state);
    let lasted = match meter.open_stall().filter(may_be_hung) {
        Some(stall) => Duration::from_millis(stall.stopped_ms) + context.age_of(&meter),
        // A hang may have begun just after the last checkpoint.
        None => context.age_of(&meter).min(hung_after / 2),
    };
    Some(hung_after.saturating_sub(lasted))
}
