//! Notices when the site's own prologs are over on this node. They may run after gpuacct's.
//!
//! A step is proof of that. An allocation may never start one, so slurmd's children are watched too.

use std::time::{Duration, Instant};

use gpuacct_os::errand::Errand;
use gpuacct_slurm::{cluster, conf, prologs, steps};

use crate::watch::observer::{Observer, Scene};

const PAUSE: Duration = Duration::from_millis(200);
/// slurmd may notice a script's end only after a second, and then starts the next.
const LONGEST_GAP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Seen {
    Step,
    Prolog,
    Nothing,
}

#[derive(Default)]
pub struct Prologs {
    /// When a prolog last ran. This is absent if nothing waits for their end.
    last_ran: Option<Instant>,
    next_look: Option<Instant>,
    errand: Option<Errand<Seen>>,
}

impl Observer for Prologs {
    fn on_start(&mut self, Scene { config, sampler, .. }: &mut Scene) {
        if sampler.is_put_off() || !config.idle.all_terms().is_empty() {
            (self.last_ran, self.next_look) = (Some(Instant::now()), Some(Instant::now() + PAUSE));
        }
    }

    fn attend(&mut self, Scene { state, bell, .. }: &mut Scene) {
        let Some(last_ran) = self.last_ran.filter(|_| state.prologs_ended.is_none()) else {
            return *self = Self::default();
        };
        match Errand::take_result(&mut self.errand) {
            Some(Seen::Step) => state.prologs_ended = Some(Instant::now()),
            Some(Seen::Prolog) => self.last_ran = Some(Instant::now()),
            Some(Seen::Nothing) if last_ran.elapsed() >= LONGEST_GAP => {
                state.prologs_ended = Some(last_ran + PAUSE);
            }
            Some(Seen::Nothing) | None => {}
        }
        if self.errand.is_none() && self.next_look <= Some(Instant::now()) {
            self.next_look = Some(Instant::now() + PAUSE);
            let env = state.job.env.clone();
            self.errand = Some(bell.send(move || {
                if prologs::any_runs(&env) {
                    return Seen::Prolog;
                }
                let spool = cluster::spool_folder(&conf::of_job(&env), &env);
                if steps::running(&spool, &env).is_empty() { Seen::Nothing } else { Seen::Step }
            }));
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.next_look.filter(|_| self.errand.is_none())
    }
}
