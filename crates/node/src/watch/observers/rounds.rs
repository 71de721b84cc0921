//! Sends something on rounds over a job's nodes, on a thread, and lets it rest in between.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use gpuacct_os::background::{BackgroundTask, Waker};
use gpuacct_protocol::idle::{Answer, Note};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Rounds<T> {
    /// It is absent during a round, and once no more are needed. The time says when it is next due.
    resting: Option<(T, Instant)>,
    round: Option<BackgroundTask<(T, Option<Duration>)>>,
    answers: Sender<Answer>,
}

impl<T: Send + 'static> Rounds<T> {
    /// `make` gets the channel on which the nodes' answers come.
    pub fn new(first_after: Duration, make: impl FnOnce(Receiver<Answer>) -> T) -> Self {
        let (answers, answered) = mpsc::channel();
        Self { resting: Some((make(answered), Instant::now() + first_after)), round: None, answers }
    }

    /// When a round is due, `time_to_wait` may put it off. Both functions give `None` to end the
    /// rounds.
    pub fn attend(
        &mut self,
        waker: &Waker,
        time_to_wait: impl FnOnce(&T) -> Option<Duration>,
        make_round: fn(&mut T) -> Option<Duration>,
    ) {
        let rest = |resting: T, pause: Duration| {
            Some((resting, Instant::now() + pause.max(SHORTEST_PAUSE)))
        };
        if let Some((done, Some(pause))) = BackgroundTask::take_result(&mut self.round) {
            self.resting = rest(done, pause);
        }
        let Some((mut due, _)) = self.resting.take_if(|(_, due)| *due <= Instant::now()) else {
            return;
        };
        match time_to_wait(&due) {
            None => {}
            Some(Duration::ZERO) => {
                self.round = Some(waker.spawn(move || {
                    let pause = make_round(&mut due);
                    (due, pause)
                }));
            }
            Some(pause) => self.resting = rest(due, pause),
        }
    }

    pub fn on_note(&self, note: &Note) {
        if let (Note::Answer(answer), Some(_)) = (note, &self.round) {
            let _ = self.answers.send(answer.clone());
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.resting.as_ref().map(|(_, due)| *due)
    }
}
