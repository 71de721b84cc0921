//! Messages go to syslog and to standard error. Neither can block or fail the caller.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::sync::{Mutex, PoisonError};

/// This is syslog's number for a warning from a daemon.
const PRIORITY: u8 = 3 << 3 | 4;
const MAX_CHARS: usize = 2000;

pub fn warn(message: impl Display) {
    // Users' paths get here, and must not forge lines.
    let message = message.to_string().replace(char::is_control, "?");
    let message: String = message.chars().take(MAX_CHARS).collect();
    let _ = writeln!(io::stderr(), "gpuacct: {message}");
    let line = format!("<{PRIORITY}>gpuacct[{}]: {message}", std::process::id());
    let _ = UnixDatagram::unbound().and_then(|socket| {
        socket.set_nonblocking(true)?;
        socket.send_to(line.as_bytes(), "/dev/log")
    });
}

/// Logs only this process's first message on that topic, for a failure that would repeat.
pub fn once(topic: &str, message: impl Display) {
    static TOPICS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_new = TOPICS.lock().unwrap_or_else(PoisonError::into_inner).insert(topic.to_owned());
    if is_new {
        warn(message);
    }
}

pub fn job(job: impl Display, message: impl Display) {
    warn(format_args!("job {job}: {message}"));
}

/// Logs what could not be done, and goes on without it.
pub fn or_log<T>(id: impl Display, what: &str, outcome: Result<T, impl Display>) -> Option<T> {
    let log = |error| job(id, format_args!("can't {what}: {error}"));
    outcome.map_err(log).ok()
}

pub fn panics() {
    std::panic::set_hook(Box::new(|panic| warn(panic)));
}
