//! Keeps one visitor from taking the portal away from the others.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use crate::error::Refusal;

const WINDOW: Duration = Duration::from_secs(10);
const MOST_REQUESTS: u32 = 300;
const MOST_WORK: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Throttle(Mutex<Window>);

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    used: HashMap<String, (u32, Duration)>,
}

impl Throttle {
    /// Does the work, unless the visitor has had their share.
    pub fn within<T>(
        &self,
        visitor: &str,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (started, mut window) = (Instant::now(), self.window());
        let (requests, worked) = window.used.entry(visitor.to_owned()).or_default();
        if *requests >= MOST_REQUESTS || *worked >= MOST_WORK {
            let [work, window] = [MOST_WORK, WINDOW].map(|time| time.as_secs());
            let limit = format!(
                "A visitor gets {MOST_REQUESTS} requests and {work} s of work in {window} s. Try again shortly."
            );
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, limit));
        }
        *requests += 1;
        drop(window);
        let outcome = work();
        self.window().used.entry(visitor.to_owned()).or_default().1 += started.elapsed();
        outcome
    }

    fn window(&self) -> MutexGuard<'_, Window> {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if window.began.is_none_or(|began| began.elapsed() >= WINDOW) {
            *window = Window { began: Some(Instant::now()), used: HashMap::new() };
        }
        window
    }
}
