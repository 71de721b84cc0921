//! Carries orders from a job's first node to its watchers, and their answers back.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use gpuacct_delivery::helper::Helper;
use gpuacct_os::{at, log, paths};
use gpuacct_protocol::idle::{Answer, Caller, Note, Order, Outcome, Pulse, Sighting};
use gpuacct_protocol::message::{Message, SEND_LIMIT};
use gpuacct_protocol::running::Slot;
use gpuacct_record::{Intervention, Job, JobId};
use gpuacct_slurm::{LocalJob, hostlist};
use gpuacct_stacks::{LOOK_LIMIT, Whereabouts};

use crate::Error;

/// Nodes are called one after another, which also spreads their answers out.
const LIMIT_FOR_EACH_NODE: Duration = Duration::from_millis(50);
const PULSE_LIMIT: Duration = Duration::from_secs(15);
/// This is longer than a writer may take.
const PRINT_LIMIT: Duration = Duration::from_secs(40);

pub struct Messenger {
    pub job: LocalJob,
    answers: Receiver<Answer>,
    calls: u64,
}

impl Messenger {
    pub fn new(job: LocalJob, answers: Receiver<Answer>) -> Self {
        // A watcher has several messengers, and each gets all answers.
        Self { job, answers, calls: gpuacct_os::random() >> 16 }
    }

    /// Merges the fresh pulses of all nodes of all components. It fails if any is missing.
    pub fn pulse(&mut self, parts: &[Job], unused_after_ms: u64) -> Result<Pulse, Error> {
        let mut awaited = self.call_all(parts, &Order::Pulse { unused_after_ms })?;
        let (deadline, mut merged) = (Instant::now() + PULSE_LIMIT, None::<Pulse>);
        while let Some((_, silent)) = awaited.first().cloned() {
            let answer = self.next_answer(deadline, &silent)?;
            if let Outcome::Pulse(pulse) = answer.outcome
                && awaited.remove(&(answer.job, answer.node))
            {
                merged = Some(merged.map_or(pulse, |merged| merged.and(pulse)));
            }
        }
        Ok(merged.unwrap_or_default())
    }

    /// Gathers where the job's processes are, on the nodes that answer in time.
    pub fn look(&mut self, parts: &[Job]) -> Result<Whereabouts, Error> {
        let mut awaited = self.call_all(parts, &Order::Look)?;
        let (deadline, mut all) =
            (Instant::now() + LOOK_LIMIT + PULSE_LIMIT, Whereabouts::default());
        while !awaited.is_empty()
            && let Ok(answer) = self.next_answer(deadline, "")
        {
            match (awaited.remove(&(answer.job, answer.node)), answer.outcome) {
                (true, Outcome::Seen(seen)) => all.add(seen),
                (is_awaited, _) => all.silent_nodes += u64::from(is_awaited),
            }
        }
        all.silent_nodes += awaited.len() as u64;
        Ok(all)
    }

    /// Has the job's batch host keep this for its report.
    pub fn keep_sighting(&self, own: &Job, sighting: Sighting) -> Result<(), Error> {
        let host = own.batch_host.as_ref().unwrap_or(&self.job.env.node);
        self.order(own, std::slice::from_ref(host), Order::KeepSighting(sighting))
    }

    /// Returns those who owe an answer.
    fn call_all(
        &mut self,
        parts: &[Job],
        order: &Order,
    ) -> Result<BTreeSet<(JobId, String)>, Error> {
        self.calls += 1;
        let mut awaited = BTreeSet::new();
        for part in parts {
            let nodes = hostlist::of(part)?;
            self.order(part, &nodes, order.clone())?;
            awaited.extend(nodes.into_iter().map(|node| (part.id, node)));
        }
        Ok(awaited)
    }

    /// Succeeds once the text is in the job's output.
    pub fn print(&mut self, part: &Job, batch_host: &str, text: String) -> Result<(), Error> {
        self.calls += 1;
        self.order(
            part,
            &[batch_host.to_owned()],
            Order::Print { job: part.clone().into(), text },
        )?;
        match self.next_answer(Instant::now() + PRINT_LIMIT, batch_host)?.outcome {
            Outcome::Done => Ok(()),
            Outcome::Failed(why) => Err(Error::NotDone(why)),
            Outcome::Pulse(_) | Outcome::Seen(_) => {
                Err(Error::NotDone("the answer was to another order".to_owned()))
            }
        }
    }

    /// Has the first node of each component keep this for its record.
    pub fn keep(&self, parts: &[Job], intervention: &Intervention) -> Result<(), Error> {
        parts.iter().try_for_each(|part| {
            let mut first = hostlist::of(part)?;
            first.truncate(1);
            self.order(part, &first, Order::Keep(intervention.clone()))
        })
    }

    fn order(&self, part: &Job, nodes: &[String], order: Order) -> Result<(), Error> {
        let caller =
            Caller { node: self.job.env.node.clone(), job: self.job.id(), call: self.calls };
        send(&self.job, nodes, part.id, Note::Order { attempt: Slot::of(part), caller, order })
    }

    fn next_answer(&self, deadline: Instant, from: &str) -> Result<Answer, Error> {
        let next =
            || self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let answer = std::iter::from_fn(next).find(|answer| answer.call == self.calls);
        answer.ok_or_else(|| Error::NoAnswer(from.to_owned()))
    }
}

pub fn answer(job: &LocalJob, caller: &Caller, outcome: Outcome) {
    let answer = Answer { call: caller.call, job: job.id(), node: job.env.node.clone(), outcome };
    let sent = send(job, std::slice::from_ref(&caller.node), caller.job, Note::Answer(answer));
    log::or_log(job.id(), &format!("answer {}", caller.node), sent);
}

fn send(from: &LocalJob, nodes: &[String], job: JobId, note: Note) -> Result<(), Error> {
    let (message, socket) = (Message::Idle(note.into()), paths::socket(job));
    let (own, others): (Vec<_>, Vec<_>) =
        nodes.iter().cloned().partition(|node| *node == from.env.node);
    if !others.is_empty() {
        let limit = SEND_LIMIT + LIMIT_FOR_EACH_NODE * others.len() as u32;
        Helper::this_program().send(
            &from.slurm,
            &others.join(","),
            socket.clone(),
            &message,
            limit,
        )?;
    }
    if !own.is_empty() {
        let sent = UnixStream::connect(&socket)
            .and_then(|mut watcher| watcher.write_all(&message.to_frame()));
        sent.map_err(at(&socket))?;
    }
    Ok(())
}
