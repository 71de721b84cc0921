//! A watcher's work after the last reading: the merge across nodes, the record and the report.

mod relay;
mod reporting;
pub mod tree;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_record::{Status, Tally};
use gpuacct_slurm::conf;
use gpuacct_slurm::scontrol::Description;

use self::relay::Relay;
use self::reporting::{await_report, log_trial, write_report};
use self::tree::Tree;
use crate::delivery::{self, Ended};
use crate::export::health;
use crate::helper::Helper;
use crate::inbox::Inbox;
use crate::job::LocalJob;
use crate::message::{Part, Sender};
use crate::report::Stdout;
use crate::site::Site;
use crate::spool::{Entry, Pending, Spool};
use crate::watch::Hook;
use crate::{Error, files, log};

/// Epilogs start up to KillWait apart, and this much more is allowed.
const COLLECT_MARGIN: Duration = Duration::from_secs(30);
/// How long the report waits for slurmdbd's end time and energy.
const ROW_WAIT: Duration = Duration::from_millis(800);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// For a record that only this process has.
const UNSPOOLED_RETRY: Duration = Duration::from_secs(3600);

/// All that is left of a watcher when the job has ended on its node.
pub(crate) struct Ending {
    pub job: LocalJob,
    pub tally: Tally,
    /// In epoch seconds.
    pub prolog: Option<i64>,
    pub epilog: i64,
    /// False where this may be a late epilog, whose job has long gone on without this node.
    pub may_report: bool,
    pub description: Option<Description>,
    pub stdout: Stdout,
    pub is_batch_host: bool,
    pub parts: Vec<Part>,
    /// The attempt's entry in the spool, if it has one so far.
    pub entry: Option<Entry>,
    pub inbox: Inbox,
    pub hook: Hook,
}

pub(crate) fn finish(mut ending: Ending) {
    // The kill switch may have been thrown since the job began.
    let site = Site::load();
    let job = ending.job.clone();
    let (names, spool) = (job.node_names(), Spool::of_node(&site.config));
    let attempt = job.attempt(ending.prolog, ending.epilog);
    let pending = |tally: &Tally| Pending::new(&job, attempt.clone(), tally);
    let tree = Tree { nodes: job.node_count, fan_in: site.config.fan_in };
    let patience = site.config.deadlines.collect.unwrap_or_else(|| default_patience(&job));
    let report_inbox = (ending.is_batch_host && job.position != 0)
        .then(|| Inbox::open(job.id(), files::report_socket(job.id())));

    let mut entry = ending.entry.take();
    let relay = Relay {
        job: &job,
        names: &names,
        tree,
        sender: Sender {
            node_list: job.env.node_list.clone(),
            restarts: ending.prolog.and(job.env.restarts),
            start: job.env.start,
            prolog: ending.prolog,
            epilog: Some(ending.epilog),
        },
        inbox: &mut ending.inbox,
        patience,
        keep_safe: &mut |so_far| {
            ending.stdout.let_go();
            if !site.config.trial {
                entry = spool.put(&pending(so_far)).ok().or(entry.take());
            }
        },
        held: vec![std::mem::take(&mut ending.tally)],
    };
    let total = relay.run(std::mem::take(&mut ending.parts));
    let is_wanted =
        |it: &Pending| !(site.config.gpu_jobs_only && it.record.gpuacct.status == Status::NoGpu);
    let mut slurmdbd_is_up = true;
    match total.as_ref().map(pending).filter(is_wanted) {
        Some(pending) if site.config.trial => {
            entry.into_iter().for_each(Entry::remove);
            log_trial(&site, &ending, pending.record);
        }
        Some(pending) => {
            let spooled = log::or_log(job.id(), "spool the record", spool.put(&pending));
            slurmdbd_is_up = deliver(&site, &mut ending, &pending, spooled, entry);
        }
        None => {
            entry.into_iter().for_each(Entry::remove);
            if let (Some(inbox), None) = (report_inbox, total) {
                let levels = tree.levels(0).count() as u32;
                await_report(&site, &mut ending, inbox, Instant::now() + patience * levels);
            }
        }
    }
    drop(ending);
    if site.may_write() && slurmdbd_is_up {
        delivery::flush_some(&Helper::this_program(), &site.config);
    }
    health::refresh(&site.config);
}

fn default_patience(job: &LocalJob) -> Duration {
    if job.node_count == 1 {
        return COLLECT_MARGIN;
    }
    conf::kill_wait(&conf::of_job(&job.env)) + COLLECT_MARGIN
}

/// Stores the record and has the report written, side by side. True if the record was stored.
/// `draft` is an earlier, thinner entry of this attempt.
fn deliver(
    site: &Site,
    ending: &mut Ending,
    pending: &Pending,
    spooled: Option<Entry>,
    draft: Option<Entry>,
) -> bool {
    if !site.may_write() {
        return false;
    }
    let id = ending.job.id();
    let retry = match spooled {
        Some(_) => site.config.deadlines.retry,
        None => site.config.deadlines.retry.max(UNSPOOLED_RETRY),
    };
    let (job, deadline) = (ending.job.clone(), Instant::now() + retry);
    let (rows, row) = mpsc::channel();
    let (first_tries, first_try) = mpsc::channel();
    let outcome = thread::scope(|scope| {
        let storing =
            scope.spawn(move || store_by(deadline, site, &job, pending, rows, first_tries));
        write_report(site, ending, &pending.record, row.recv_timeout(ROW_WAIT).ok());
        ending.stdout.let_go();
        let _ = first_try.recv();
        ending.hook.release();
        storing.join().unwrap_or(Err(Error::NoRow))
    });
    match (&outcome, spooled) {
        (Ok(()), spooled) => spooled.or(draft).into_iter().for_each(Entry::remove),
        (Err(error), Some(_)) => {
            log::job(id, format_args!("the record waits in the spool: {error}"))
        }
        (Err(error), None) => {
            let mut totals = pending.record.clone();
            totals.shrink_to(0);
            log::job(id, format_args!("the record is lost: {error}; it was {}", totals.to_json()));
        }
    }
    if outcome.is_err() {
        health::update(&site.config, |it| it.failed_deliveries += 1);
    }
    outcome.is_ok()
}

/// Sends the row on `rows` when it has it. Hangs up on `first_tries` when waiting is no more use.
fn store_by(
    deadline: Instant,
    site: &Site,
    job: &LocalJob,
    pending: &Pending,
    rows: mpsc::Sender<Ended>,
    first_tries: mpsc::Sender<()>,
) -> Result<(), Error> {
    let mut first_tries = Some(first_tries);
    let mut pause = FIRST_PAUSE;
    loop {
        let stored = delivery::look_up(&job.slurm, pending).and_then(|ended| {
            let _ = rows.send(ended.clone());
            delivery::store(&Helper::this_program(), &site.config, &job.slurm, pending, &ended)
        });
        match stored {
            Ok(()) | Err(Error::Record(_)) => return stored,
            Err(_) if Instant::now() + pause >= deadline => return stored,
            Err(Error::NoRow | Error::NotEnded) => {}
            Err(_) => {
                first_tries.take();
                pause = pause.max(Duration::from_secs(1));
            }
        }
        thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
