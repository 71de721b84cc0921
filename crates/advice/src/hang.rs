//! A stall in which the job's GPUs waited for something that didn't come.

use gpuacct_config::Advice;
use gpuacct_record::{GpuTime, Run, Stall, State};
use jiff::tz::TimeZone;

use crate::format;

/// The last reading and the epilog may come this long after a stall that lasted to the job's end.
const END_SLACK_SECS: u64 = 5;

pub(crate) const READ_THE_LOG: &str = "Read the log of the first rank to stop";
pub(crate) const CHECK_THE_START: &str = "Check that all ranks start and meet";
pub(crate) const FIND_OUT: &str = "Find out what the program waited for";
pub(crate) const SENTENCE_START: &str = "Hung: ";

pub struct Hang {
    pub(crate) stall: Stall,
    pub lost_gpu_secs: u64,
    /// Where the job's waiting time is unknown, `lost_gpu_secs` lacks it.
    is_loss_known: bool,
    /// No GPU was busy after it.
    pub lasted_to_the_end: bool,
    /// It lasted to the end or took a fifth of the job, so the job's other figures say little.
    pub(crate) shaped_the_job: bool,
}

impl Hang {
    /// Gives the hang that ended the job's work, or else its longest.
    pub fn of(run: &Run, advice: &Advice) -> Option<Self> {
        let details = &run.record.gpuacct;
        // A suspended job's kernels go on spinning, and so does the self-test's.
        let mut programs = details.per_node.iter().flat_map(|node| &node.programs).peekable();
        let is_self_test = programs.peek().is_some() && programs.all(|name| name == "gpuacct");
        if is_self_test || details.suspendedsecs.is_some() || advice.off.contains("hung") {
            return None;
        }
        let progress = details.output.as_ref().and_then(|output| output.progress.as_ref());
        let pace_secs = progress.and_then(|progress| progress.pace_secs).unwrap_or(0);
        let hangs = run.stalls().flat_map(|whole| {
            // After light work, the next lines may simply not have been due.
            let is_overdue =
                move |part: &Stall| part.start == whole.start || part.secs / 2 > pace_secs;
            let parts = run.silent_parts(&whole).into_iter().filter(is_overdue);
            parts.filter_map(move |part| Self::in_stall(part, whole.before_work, run, advice))
        });
        hangs.max_by_key(|hang| (hang.lasted_to_the_end, hang.stall.secs))
    }

    /// `is_from_the_start` says that no GPU had worked before.
    fn in_stall(stall: Stall, is_from_the_start: bool, run: &Run, advice: &Advice) -> Option<Self> {
        let details = &run.record.gpuacct;
        let after = |secs: u64| stall.start.saturating_add_unsigned(secs);
        let own = run.own_time();
        let slack_secs =
            own.and_then(|own| own.idle_tail_secs).unwrap_or(0).saturating_add(END_SLACK_SECS);
        let lasted_to_the_end =
            Some(after(stall.secs.saturating_add(slack_secs))) >= own.map(|own| own.end);
        // Very light work looks like waiting. It may show itself only by completing.
        let is_light_work = lasted_to_the_end && is_from_the_start && run.job.is(State::Completed);
        let is_hang = stall.waiting && !stall.traffic && stall.secs >= advice.hung_secs;
        let lost_gpu_secs = stall.secs.saturating_mul(details.gpus?).min(GpuTime::of(run).unused());
        (is_hang && !is_light_work).then_some(Self {
            lost_gpu_secs,
            is_loss_known: !details.waiting_went_untold(),
            lasted_to_the_end,
            shaped_the_job: lasted_to_the_end
                || Some(stall.secs.saturating_mul(5)) >= run.ran_secs(),
            stall,
        })
    }

    /// Whether that time, in epoch seconds, lies in the hang.
    pub fn holds(&self, time: i64) -> bool {
        (self.stall.start..=self.stall.end().saturating_add_unsigned(END_SLACK_SECS))
            .contains(&time)
    }

    pub(crate) fn sentence(&self, zone: &TimeZone) -> String {
        let since = format::or_unknown(format::time(self.stall.start, zone));
        let length = format::duration(self.stall.secs);
        let lost = format!(", which lost {}", format::gpu_time(self.lost_gpu_secs));
        let lost = if self.is_loss_known { &lost } else { "" };
        format!("{SENTENCE_START}from {since} on, the GPUs only waited for {length}{lost}.")
    }
}
