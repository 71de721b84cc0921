//! Tells whoever snoozes a job how far the policy has got with it.

use gpuacct_record::Countdown;
use gpuacct_slurm::{Installation, orders};

use super::view::View;
use crate::Error;

/// What slurmctld has of the job's countdown.
#[derive(Default)]
pub struct Shown {
    /// This is unknown at the start of a round, when slurmctld's own answer says it.
    in_this_round: Option<Option<Countdown>>,
    /// It may still have to be taken out.
    pub is_up: bool,
}

impl Shown {
    pub fn begin_round(&mut self) {
        self.in_this_round = None;
    }

    pub fn set(
        &mut self,
        slurm: &Installation,
        view: &View,
        snoozes_end: Option<i64>,
        is_ending: bool,
    ) -> Result<(), Error> {
        let restarts = view.own().restarts.unwrap_or_default();
        let wanted = (snoozes_end.is_some() || is_ending).then_some(Countdown {
            restarts,
            snoozes_end,
            is_ending,
        });
        self.is_up |= wanted.is_some();
        for part in &view.parts {
            if self.in_this_round.unwrap_or_else(|| part.countdown()) != wanted {
                orders::set_countdown(slurm, part, wanted)?;
            }
        }
        (self.in_this_round, self.is_up) = (Some(wanted), wanted.is_some());
        Ok(())
    }
}
