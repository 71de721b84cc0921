//! Notices when the site's own prologs are over on this node. They may run after gpuacct's.
//!
//! A step is proof of that. An allocation may never start one, so slurmd's children are watched too.

use std::time::{Duration, Instant};

use gpuacct_os::background::BackgroundTask;
use gpuacct_slurm::{cluster, conf, prologs, steps};

use crate::watch::observer::{Observer, WatchContext};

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
    has_others: bool,
    /// When a prolog last ran. This is absent if nothing waits for their end.
    last_ran: Option<Instant>,
    next_look: Option<Instant>,
    task: Option<BackgroundTask<Seen>>,
}

impl Prologs {
    pub fn new(has_others: bool) -> Self {
        Self { has_others, ..Self::default() }
    }
}

impl Observer for Prologs {
    fn on_start(&mut self, WatchContext { config, state, .. }: &mut WatchContext) {
        if self.has_others || !config.idle.all_terms().is_empty() {
            (self.last_ran, self.next_look) = (Some(Instant::now()), Some(Instant::now() + PAUSE));
        } else {
            // Ours is the only one, and nothing that could harm the job rests on this time.
            state.prologs_ended = Some(Instant::now());
        }
    }

    fn attend(&mut self, WatchContext { state, waker, .. }: &mut WatchContext) {
        let Some(last_ran) = self.last_ran.filter(|_| state.prologs_ended.is_none()) else {
            return *self = Self::default();
        };
        match BackgroundTask::take_result(&mut self.task) {
            Some(Seen::Step) => state.prologs_ended = Some(Instant::now()),
            Some(Seen::Prolog) => {
                self.last_ran = Some(Instant::now());
                state.note_not_ready();
            }
            Some(Seen::Nothing) if last_ran.elapsed() >= LONGEST_GAP => {
                state.prologs_ended = Some(last_ran + PAUSE);
            }
            Some(Seen::Nothing) | None => {}
        }
        if self.task.is_none() && self.next_look <= Some(Instant::now()) {
            self.next_look = Some(Instant::now() + PAUSE);
            let env = state.job.env.clone();
            self.task = Some(waker.spawn(move || {
                if prologs::any_runs(&env) {
                    return Seen::Prolog;
                }
                let spool = cluster::spool_folder(&conf::of_job(&env), &env);
                if steps::running(&spool, &env).is_empty() { Seen::Nothing } else { Seen::Step }
            }));
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.next_look.filter(|_| self.task.is_none())
    }
}
