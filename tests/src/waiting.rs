//! Waits for conditions, never for fixed times.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// This limit is generous, since it is reached only when a test fails.
const PATIENCE: Duration = Duration::from_secs(150);

/// Asks until there is an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep((started.elapsed() / 10).clamp(Duration::from_millis(200), Duration::from_secs(1)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
