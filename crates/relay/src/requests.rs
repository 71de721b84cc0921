//! Does what nodes ask for, replies to them, and delivers the records that have had to wait.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;
use gpuacct_delivery::mail::Letter;
use gpuacct_delivery::spool::Spool;
use gpuacct_delivery::{Courier, Error, events, keep_for_recheck, mail, recheck};
use gpuacct_os::{log, paths};
use gpuacct_protocol::message::SEND_LIMIT;
use gpuacct_protocol::relay::{RelayRequest, Reply};
use gpuacct_protocol::versioned::FORMAT_VERSION;
use gpuacct_protocol::{Ended, Pending};
use gpuacct_record::JobId;
use gpuacct_slurm::{Installation, sacct};

use crate::failures::Failures;

const WORKERS: usize = 16;
const MAX_QUEUED: usize = 512;
/// slurmdbd serves 100 connections at once, and the rest of the cluster needs some.
const MAX_STORING: usize = 16;
/// A job's report waits a little longer than this for its row.
const ROW_WAIT: Duration = Duration::from_millis(500);
/// A record that isn't stored by then waits in the spool.
const STORE_PATIENCE: Duration = Duration::from_secs(25);
const CHECK_LIMIT: Duration = Duration::from_secs(10);
const FLUSH_EVERY: Duration = Duration::from_secs(10);

static STORING: AtomicUsize = AtomicUsize::new(0);

pub struct Asked {
    pub request: RelayRequest,
    pub from: String,
    pub token: u64,
}

#[derive(Clone)]
pub struct RequestServer {
    pub slurm: Installation,
    pub helper: Helper,
    pub failures: Arc<Failures>,
}

impl RequestServer {
    /// Starts the threads, and returns their queue.
    pub fn open(self) -> std::io::Result<SyncSender<Asked>> {
        let (queue, queued) = mpsc::sync_channel(MAX_QUEUED);
        let queued = Arc::new(Mutex::new(queued));
        for _ in 0..WORKERS {
            let (server, queued) = (self.clone(), queued.clone());
            let next = move || queued.lock().ok()?.recv().ok();
            thread::Builder::new()
                .spawn(move || std::iter::from_fn(next).for_each(|asked| server.attend(asked)))?;
        }
        thread::Builder::new().spawn(move || {
            loop {
                self.flush();
                thread::sleep(FLUSH_EVERY);
            }
        })?;
        Ok(queue)
    }

    fn attend(&self, Asked { request, from, token }: Asked) {
        let site = Site::load();
        let done = match request {
            RelayRequest::Failed(gpus) => (self.failures.put(&from, gpus))
                .map(|()| Reply::Done)
                .map_err(|error| gpuacct_os::Error::Io(error).into()),
            _ if !site.may_write() => Err(Error::Held),
            RelayRequest::Event(event) => {
                events::run_program(&event, &site.config.notify).map(|()| Reply::Done)
            }
            RelayRequest::Store(pending) => {
                self.take(*pending, site).map(|row| Reply::Kept(row.map(Box::new)))
            }
            RelayRequest::Mail { user, subject, body } => {
                let letter = Letter { user: &user, copies: &[], subject: &subject, body: &body };
                mail::send(&letter, &site.config.mail).map(|()| Reply::Done)
            }
            RelayRequest::Check if Spool::of_node(&site.config).is_nearly_full() => {
                Err(Error::SpoolFull)
            }
            RelayRequest::Check => sacct::rows(&self.slurm, &[JobId(1)], CHECK_LIMIT)
                .map(|_| Reply::Done)
                .map_err(Error::Outage),
        };
        let reply = done.unwrap_or_else(|error| Reply::Refused(error.to_string()));
        if let Err(error) =
            self.helper.send(&self.slurm, &from, paths::reply_socket(token), &reply, SEND_LIMIT)
        {
            log::warn(format_args!("can't reply to {from}: {error}"));
        }
    }

    /// Succeeds once the record is on this host's disk.
    fn take(&self, mut pending: Pending, site: Site) -> Result<Option<Ended>, Error> {
        if pending.v > FORMAT_VERSION {
            return Err(gpuacct_protocol::Error::LaterFormat(pending.v).into());
        }
        // The node's own path may not exist here.
        pending.slurm_conf.clone_from(&self.slurm.conf);
        let entry = Spool::of_node(&site.config).put_relayed(&pending)?;
        let Some((entry, turn)) = entry.zip(Turn::take()) else { return Ok(None) };
        let (server, (rows, row)) = (self.clone(), mpsc::channel());
        let store = move || {
            let courier = Courier { config: &site.config, route: &server.helper };
            let deadline = Instant::now() + STORE_PATIENCE;
            match courier.store_relayed(deadline, &server.slurm, &pending, rows) {
                Ok(()) => keep_for_recheck(entry, &pending),
                Err(error) => log::job(
                    pending.attempt.job,
                    format_args!("the record waits in the relay's spool: {error}"),
                ),
            }
            drop(turn);
        };
        // Without a thread, the next flush stores it.
        let _ = thread::Builder::new().spawn(store);
        Ok(row.recv_timeout(ROW_WAIT).ok())
    }

    fn flush(&self) {
        let site = Site::load();
        if site.may_write() {
            let courier = Courier { config: &site.config, route: &self.helper };
            let failed = |error: &Error| {
                log::once(
                    &error.to_string(),
                    format_args!("a record is not delivered yet: {error}"),
                )
            };
            courier.flush_due(usize::MAX, failed);
            recheck::run(&courier);
        }
    }
}

/// One of the [`MAX_STORING`] turns at slurmdbd.
struct Turn;

impl Turn {
    fn take() -> Option<Self> {
        let one_more = |taken| (taken < MAX_STORING).then_some(taken + 1);
        STORING.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok().map(|_| Self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        STORING.fetch_sub(1, Ordering::Relaxed);
    }
}
