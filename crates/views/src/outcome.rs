//! How a job went, in the word or two that a list has room for.

use gpuacct_advice::{Hang, Verdict, bad_ending, has_failed};
use gpuacct_config::Advice;
use gpuacct_record::State;

use crate::Judged;

pub struct Outcome {
    /// The style's class, which gives the sign and the colour.
    pub tone: &'static str,
    pub words: String,
}

impl Outcome {
    /// The verdict is only about the GPUs' use, so a job that hung or didn't complete says that first.
    pub fn of(Judged { run, verdict, .. }: &Judged, advice: &Advice) -> Self {
        let (plain, state) = (verdict_in_words(*verdict), run.job.state.as_ref());
        let ending =
            state.filter(|state| bad_ending(run).is_some() && **state != State::Completing);
        let has_failed = has_failed(run);
        let (tone, words) = match (verdict, ending.map(state_in_words)) {
            (Verdict::HardwareFault, _) => (verdict.name(), plain),
            _ if Hang::of(run, advice).is_some_and(|hang| hang.lasted_to_the_end) => {
                ("hung", "hung".to_owned())
            }
            (Verdict::Wasteful, Some(ending)) => {
                (if has_failed { "failed" } else { verdict.name() }, format!("{ending}, wasteful"))
            }
            (_, Some(ending)) => (if has_failed { "failed" } else { "cut_short" }, ending),
            (_, None) => (verdict.name(), plain),
        };
        Self { tone, words }
    }
}

pub fn verdict_in_words(verdict: Verdict) -> String {
    verdict.name().replace('_', " ").replace("gpu", "GPU")
}

pub fn state_in_words(state: &State) -> String {
    match state {
        State::Pending => "in the queue",
        State::Configuring => "starting",
        State::Completing => "ending",
        State::Timeout => "timed out",
        State::NodeFail => "node failed",
        State::BootFail => "node did not start",
        State::Deadline => "past its deadline",
        other => return other.to_string().replace('_', " ").to_lowercase(),
    }
    .to_owned()
}
