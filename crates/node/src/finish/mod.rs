//! A job's ending on one node, from top to bottom: last reading, merge, report, store.

mod ending;
mod reporting;
mod transport;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::RecordFormat;
use gpuacct_delivery::Courier;
use gpuacct_delivery::spool::{Entry, Spool};
use gpuacct_export::health;
use gpuacct_gpu::Now;
use gpuacct_host::claims;
use gpuacct_merge::{Relay, Tree};
use gpuacct_os::errand::Errand;
use gpuacct_os::log;
use gpuacct_protocol::inbox::Inbox;
use gpuacct_protocol::message::Progress;
use gpuacct_protocol::{Pending, paths};
use gpuacct_record::{MAX_JS1_NODES, Status, Tally};
use gpuacct_slurm::conf;

use self::ending::Ending;
use self::transport::ThroughSlurmd;
use crate::report::Stdout;
use crate::tasks::Helper;
use crate::watch::{Hook, Watcher};

/// This much of the epilog's deadline is kept for killing a hung sampler and saying so.
const CLOSING_RESERVE: Duration = Duration::from_millis(700);
/// Epilogs start up to KillWait apart, and this much more is allowed.
const COLLECT_MARGIN: Duration = Duration::from_secs(30);
/// The report waits this long for slurmdbd's end time and energy.
const ROW_WAIT: Duration = Duration::from_millis(800);
/// A record that could not be spooled is tried for this long, since only this process has it.
const UNSPOOLED_RETRY: Duration = Duration::from_secs(3600);

pub fn run(mut watcher: Watcher, ended: Now) {
    let own = take_last_reading(&mut watcher, ended);

    let Watcher { state, inbox, mut hook, stdout, placeholder, .. } = watcher;
    let ending = &Ending::new(&state, ended);
    let (job, config) = (&ending.job, &ending.site.config);
    let mut stdout = Stdout::new(stdout, state.stdout_path);
    let mut draft = placeholder.and_then(Errand::wait).flatten();
    let report_inbox = (ending.is_batch_host && job.position != 0)
        .then(|| Inbox::open(job.id(), paths::report_socket(job.id())));

    let names = job.node_names();
    let relay = relay(ending, &names);
    let mut transport = ThroughSlurmd { ending, inbox, stdout: &mut stdout, draft: &mut draft };
    let total = relay.run(own, state.parts, &mut transport);
    drop(transport);

    let mut slurmdbd_is_up = true;
    match total.map(|total| ending.pending(&total)) {
        // Another node collects. It sends the record back if the report is to be written here.
        None => {
            draft.into_iter().for_each(Entry::remove);
            let deadline = Instant::now() + relay.patience * relay.tree.levels(0).count() as u32;
            if let Some(inbox) = report_inbox {
                reporting::await_report(ending, &mut stdout, inbox, deadline);
            }
        }
        Some(pending) if config.gpu_jobs_only && pending.record.gpuacct.status == Status::NoGpu => {
            draft.into_iter().for_each(Entry::remove);
        }
        Some(pending) if config.trial => {
            draft.into_iter().for_each(Entry::remove);
            reporting::log_trial(ending, pending.record);
        }
        Some(pending) => {
            drop(report_inbox);
            slurmdbd_is_up = report_and_store(ending, &pending, draft, &mut stdout, &mut hook);
        }
    }
    drop((stdout, hook));

    if ending.site.may_write() && slurmdbd_is_up {
        Courier { config, route: &Helper::this_program() }.flush_some(|error| {
            log::warn(format_args!("a record stays in the spool: {error}"));
            health::update(config, |health| health.failed_deliveries += 1);
        });
    }
    health::refresh(config);
}

/// Leaves the GPUs free, tells the epilog so, and returns this node's figures.
fn take_last_reading(watcher: &mut Watcher, ended: Now) -> Tally {
    let limit = watcher.site.config.deadlines.epilog.saturating_sub(CLOSING_RESERVE);
    let deadline = Instant::now() + limit;
    watcher.each_observer(|observer, scene| observer.on_end(scene, deadline));
    watcher.host.finish(&mut watcher.state, &watcher.bell, limit / 4);
    let mut usage = watcher.sampler.finish(&watcher.state, deadline);
    watcher.each_observer(|observer, scene| observer.before_release(scene, &mut usage, deadline));
    watcher.state.complete(&mut usage, ended);
    claims::release_all(watcher.state.job.id());
    watcher.state.remove();
    watcher.hook.tell(Progress::Closed);

    watcher.each_observer(|observer, scene| observer.before_merge(scene, &usage));
    let mut tally = watcher.state.tally(usage);
    let wants_js1 = watcher.site.config.record_format == RecordFormat::Js1;
    if wants_js1 && watcher.state.job.node_count <= MAX_JS1_NODES {
        tally.add_js1();
    }
    tally
}

fn relay<'a>(ending: &Ending, names: &'a [String]) -> Relay<'a> {
    let (job, config) = (&ending.job, &ending.site.config);
    let kill_wait = || conf::kill_wait(&conf::of_job(&job.env));
    let usual = || if job.node_count == 1 { COLLECT_MARGIN } else { kill_wait() + COLLECT_MARGIN };
    Relay {
        position: job.position,
        names,
        tree: Tree { nodes: job.node_count, fan_in: config.fan_in },
        sender: ending.sender(),
        patience: config.deadlines.collect.unwrap_or_else(usual),
    }
}

/// Spools the record, then has the report written while the record is stored. Returns whether it
/// was stored. `draft` is an earlier, thinner entry of this attempt.
fn report_and_store(
    ending: &Ending,
    pending: &Pending,
    draft: Option<Entry>,
    stdout: &mut Stdout,
    hook: &mut Hook,
) -> bool {
    let (job, config) = (&ending.job, &ending.site.config);
    let spooled = log::or_log(job.id(), "spool the record", Spool::of_node(config).put(pending));
    if !ending.site.may_write() {
        return false;
    }
    let least_retry = if spooled.is_some() { Duration::ZERO } else { UNSPOOLED_RETRY };
    let deadline = Instant::now() + config.deadlines.retry.max(least_retry);
    let courier = Courier { config, route: &Helper::this_program() };
    let ((rows, row), (worth_waiting, first_tries)) = (mpsc::channel(), mpsc::channel());
    let stored = thread::scope(|scope| {
        let storing =
            scope.spawn(|| courier.store_by(deadline, &job.slurm, pending, rows, worth_waiting));
        reporting::write_report(ending, stdout, &pending.record, row.recv_timeout(ROW_WAIT).ok());
        stdout.let_go();
        let _ = first_tries.recv();
        hook.release();
        storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let Err(error) = stored else {
        spooled.or(draft).into_iter().for_each(Entry::remove);
        return true;
    };
    if spooled.is_some() {
        log::job(job.id(), format_args!("the record waits in the spool: {error}"));
    } else {
        let mut totals = pending.record.clone();
        totals.shrink_to(0);
        log::job(
            job.id(),
            format_args!("the record is lost: {error}; it was {}", totals.to_json()),
        );
    }
    health::update(config, |health| health.failed_deliveries += 1);
    false
}
