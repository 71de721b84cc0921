//! On a job's first node, sends the enforcer on its round whenever the job may have stood idle for
//! long enough. A job that works on this node costs no message and no question to slurmctld.

use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use gpuacct_gpu::Meter;
use gpuacct_idle::enforcer::Enforcer;
use gpuacct_os::background::BackgroundTask;
use gpuacct_protocol::idle::{Answer, Note};
use gpuacct_slurm::scontrol::Description;

use crate::job::Gpus;
use crate::watch::observer::{Observer, WatchContext};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct IdleRounds {
    /// The enforcer, and when it is next needed. It is absent during a round, and once it is done.
    resting: Option<(Enforcer, Instant)>,
    round: Option<BackgroundTask<(Enforcer, Option<Duration>)>>,
    answers: Option<Sender<Answer>>,
    /// No job at this site is warned sooner.
    soonest: Duration,
    minds_unused_gpus: bool,
}

impl Observer for IdleRounds {
    fn on_start(&mut self, WatchContext { config, state, .. }: &mut WatchContext) {
        let terms = config.idle.all_terms();
        let soonest = terms.iter().map(|terms| terms.warn_secs).min();
        let Some(secs) = soonest.filter(|_| state.job.position == 0) else { return };
        let (answers, answered) = mpsc::channel();
        (self.soonest, self.answers) = (Duration::from_secs(secs), Some(answers));
        self.minds_unused_gpus = terms.iter().any(|terms| terms.warn_unused_gpus);
        // The tasks of an array start together, and must not all be cancelled in one moment.
        let delay = self.soonest / 2000 * (state.job.id().0 % 100);
        let enforcer =
            Enforcer::new(state.job.clone(), state.clock, state.marks(), answered, self.soonest);
        self.resting = Some((enforcer, Instant::now() + self.soonest + delay));
    }

    fn attend(&mut self, context: &mut WatchContext) {
        if let Some((enforcer, Some(pause))) = BackgroundTask::take_result(&mut self.round) {
            self.resting = Some((enforcer, Instant::now() + pause.max(SHORTEST_PAUSE)));
        }
        let Some((mut enforcer, _)) = self.resting.take_if(|(_, due)| *due <= Instant::now())
        else {
            return;
        };
        match self.time_to_wait(&enforcer, context) {
            None => {}
            Some(Duration::ZERO) => {
                self.round = Some(context.waker.spawn(move || {
                    let pause = enforcer.make_round();
                    (enforcer, pause)
                }));
            }
            Some(pause) => {
                self.resting = Some((enforcer, Instant::now() + pause.max(SHORTEST_PAUSE)))
            }
        }
    }

    fn on_note(&mut self, note: &Note, _: &mut WatchContext) {
        if let (Note::Answer(answer), Some(answers), Some(_)) = (note, &self.answers, &self.round) {
            let _ = answers.send(answer.clone());
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.resting.as_ref().map(|(_, due)| *due)
    }
}

impl IdleRounds {
    /// Judges by this node alone. Gives `None` for a job that has no GPUs.
    fn time_to_wait(&self, enforcer: &Enforcer, context: &WatchContext) -> Option<Duration> {
        let state = &*context.state;
        // A heterogeneous job's GPUs may be in another component.
        let known = state.description.as_ref();
        let is_heterogeneous = known.is_some_and(Description::is_heterogeneous);
        if state.gpus == Gpus::None {
            let has_gpus_elsewhere =
                is_heterogeneous || known.is_some_and(|known| known.gpus.is_some());
            return has_gpus_elsewhere.then_some(Duration::ZERO);
        }
        let minds_unused = self.minds_unused_gpus && enforcer.may_warn_of_unused();
        if enforcer.is_counting_down()
            || (minds_unused && (state.job.node_count > 1 || is_heterogeneous))
        {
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
