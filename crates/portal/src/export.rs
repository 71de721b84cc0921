//! Sends a table of any length as CSV, a few rows at a time.
//!
//! Between two pieces it holds no thread and no transaction, so a slow reader costs only its connection.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::http::StatusCode;
use gpuacct_os::log;
use tokio::sync::Semaphore;

use crate::error::Refusal;

const MOST_OF_ONE_VISITOR: usize = 2;

type NextPiece = Box<dyn FnMut() -> io::Result<Option<Vec<u8>>> + Send>;

/// What an export keeps until it ends.
struct Held {
    turn: Arc<Semaphore>,
    headway: Headway,
    _place: Arc<()>,
}

/// A connection's own flag. It is set whenever a piece is made, and the connection stays open while that goes on.
#[derive(Clone, Default)]
pub struct Headway(pub Arc<AtomicBool>);

pub struct Exports {
    /// All exports take turns, and so leave the other cores to the pages.
    turn: Arc<Semaphore>,
    /// Each export holds a copy of its visitor's value.
    open: Mutex<HashMap<String, Arc<()>>>,
}

impl Default for Exports {
    fn default() -> Self {
        Self { turn: Semaphore::new(1).into(), open: Mutex::default() }
    }
}

impl Exports {
    /// `next` may block, and gives `None` after the last piece. If it fails, the answer breaks off, so
    /// that the file can't pass for a whole one.
    pub fn body(
        &self,
        visitor: &str,
        headway: Headway,
        next: impl FnMut() -> io::Result<Option<Vec<u8>>> + Send + 'static,
    ) -> Result<Body, Refusal> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|_, place| Arc::strong_count(place) > 1);
        let place = open.entry(visitor.to_owned()).or_default();
        if Arc::strong_count(place) > MOST_OF_ONE_VISITOR {
            let limit = format!(
                "A visitor gets {MOST_OF_ONE_VISITOR} lists of jobs as CSV at once. Wait for one to end."
            );
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, limit));
        }
        let piece = |(mut next, held): (NextPiece, Held)| async move {
            let turn = held.turn.clone().acquire_owned().await.map_err(io::Error::other)?;
            let (piece, next) = tokio::task::spawn_blocking(move || (next(), next)).await?;
            drop(turn);
            held.headway.0.store(true, Ordering::Relaxed);
            let piece =
                piece.inspect_err(|error| log::warn(format_args!("a CSV broke off: {error}")))?;
            Ok::<_, io::Error>(piece.map(|bytes| (bytes, (next, held))))
        };
        let held = Held { turn: self.turn.clone(), headway, _place: place.clone() };
        Ok(Body::from_stream(futures_util::stream::try_unfold((Box::new(next) as _, held), piece)))
    }
}
