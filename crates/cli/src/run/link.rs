//! This side of the child that calls the driver: starts it, listens to it, and outlives its faults.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_gpu::Meter;
use gpuacct_node::{Checkpoint, waiting_rule};
use gpuacct_os::clock::Clock;
use gpuacct_os::wrapped::Blocked;
use gpuacct_record::Reason;
use serde::de::IgnoredAny;

use super::measuring::{CHECKPOINT, Order, REMARK, TRACE};
use super::ownership::Mark;
use super::place::Place;
use crate::error::say;
use crate::traces::Trace;

/// The driver gets this long for its first reading, and again for its last.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Link {
    child: Option<Child>,
    so_far: Arc<Mutex<SoFar>>,
    /// It gets a word at the first checkpoint, and is hung up on after the last.
    news: Receiver<()>,
}

#[derive(Default)]
struct SoFar {
    /// It is parsed only at the end.
    checkpoint: Vec<u8>,
    trace: Option<Trace>,
}

pub struct Heard {
    pub meter: Option<Meter>,
    pub cut_short: Option<Reason>,
    pub trace: Option<Trace>,
}

impl Link {
    /// Returns once the GPUs have had their first reading, or can't have it in time.
    pub fn start(
        clock: Clock,
        mark: &Mark,
        place: &Place,
        config: &Config,
        trace: Option<Trace>,
    ) -> Self {
        let order = Order {
            clock,
            starts_by_us: clock.now().us + PATIENCE.as_micros() as i64,
            mark: mark.clone(),
            is_denied_gpus: place.is_denied_gpus(),
            rule: waiting_rule(config),
            blip_pct: config.idle.blip_pct,
            is_traced: trace.is_some(),
        };
        if place.is_one_of_many() {
            say(format_args!(
                "only {}'s GPUs are measured; `srun gpuacct run` gives a report for each task",
                place.node
            ));
        }
        let so_far = Arc::new(Mutex::new(SoFar { trace, ..SoFar::default() }));
        let (tell, news) = mpsc::channel();
        let child = spawn(&order, so_far.clone(), tell);
        match (&child, news.recv_timeout(PATIENCE)) {
            (Err(error), _) => say(format_args!("can't start measuring: {error}")),
            (_, Ok(())) => {}
            (_, Err(RecvTimeoutError::Timeout)) => {
                say("the driver has not answered yet; the command starts without waiting for it");
            }
            (_, Err(RecvTimeoutError::Disconnected)) => {
                say("the driver crashed its reader; the command runs without being measured");
            }
        }
        Self { child: child.ok(), so_far, news }
    }

    /// Has the last reading taken. It doesn't wait for the driver to close.
    pub fn finish(mut self) -> Heard {
        drop(self.child.as_mut().and_then(|child| child.stdin.take()));
        let is_hung = loop {
            if let Err(why) = self.news.recv_timeout(PATIENCE) {
                break why == RecvTimeoutError::Timeout;
            }
        };
        let _ = self.child.as_mut().filter(|_| is_hung).map(Child::kill);
        let SoFar { checkpoint, trace } =
            std::mem::take(&mut *self.so_far.lock().unwrap_or_else(PoisonError::into_inner));
        let silence = Some(if is_hung { Reason::DriverHung } else { Reason::DriverCrashed });
        let (meter, cut_short) = match serde_json::from_slice(&checkpoint) {
            Ok(Checkpoint::Finished(meter)) => (Some(meter), None),
            Ok(Checkpoint::Measuring(meter)) => (Some(meter), silence),
            Ok(Checkpoint::Failed(reason)) => (None, Some(reason)),
            Ok(Checkpoint::Surveyed(_)) | Err(_) => (None, silence),
        };
        Heard { meter, cut_short, trace }
    }
}

/// The command's signals are not for the child or for its listener, so both start with all blocked.
fn spawn(order: &Order, so_far: Arc<Mutex<SoFar>>, tell: Sender<()>) -> io::Result<Child> {
    let _blocked = Blocked::all();
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("run-meter").arg(serde_json::to_string(order)?).process_group(0);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let output = child.stdout.take().expect("it is piped");
    thread::Builder::new().spawn(move || listen(output, &so_far, tell))?;
    Ok(child)
}

fn listen(output: ChildStdout, so_far: &Mutex<SoFar>, tell: Sender<()>) {
    for mut line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        line.push(b'\n');
        let mut so_far = so_far.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = line.strip_prefix(TRACE) {
            so_far.trace.iter_mut().for_each(|trace| trace.writer.add(entry));
        } else if let Some(text) = line.strip_prefix(REMARK) {
            say(String::from_utf8_lossy(text.trim_ascii_end()));
        } else if let Some(json) = line.strip_prefix(CHECKPOINT)
            && let Ok(kind) = serde_json::from_slice::<Checkpoint<IgnoredAny>>(json)
        {
            if std::mem::replace(&mut so_far.checkpoint, json.to_vec()).is_empty() {
                let _ = tell.send(());
            }
            if !matches!(kind, Checkpoint::Measuring(_)) {
                return;
            }
        }
    }
}
