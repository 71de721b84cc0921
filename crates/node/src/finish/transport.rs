//! The merge's way to other nodes, which is through their slurmd.

use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_delivery::spool::{Entry, Spool};
use gpuacct_merge::Transport;
use gpuacct_os::log;
use gpuacct_protocol::inbox::Inbox;
use gpuacct_protocol::message::{Message, Part};
use gpuacct_protocol::{Error, paths};
use gpuacct_record::Tally;

use super::ending::Ending;
use crate::report::Stdout;
use crate::tasks::Helper;

pub struct ThroughSlurmd<'a> {
    pub ending: &'a Ending,
    pub inbox: Inbox,
    pub stdout: &'a mut Stdout,
    /// The attempt's entry in the spool, if it has one so far.
    pub draft: &'a mut Option<Entry>,
}

impl Transport for ThroughSlurmd<'_> {
    fn send(&mut self, node: &str, part: Part, limit: Duration) -> Result<(), Error> {
        let (job, message) = (&self.ending.job, Message::Part(part.into()));
        Helper::this_program().send(&job.slurm, node, paths::socket(job.id()), &message, limit)
    }

    fn receive(&mut self) -> Vec<Part> {
        parts(self.inbox.take())
    }

    fn close(&mut self) -> Vec<Part> {
        parts(self.inbox.close())
    }

    fn can_receive(&self) -> bool {
        self.inbox.is_listening()
    }

    fn wait(&mut self, deadline: Instant) {
        self.inbox.wait(deadline);
    }

    fn sleep(&mut self, pause: Duration) {
        thread::sleep(pause);
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn keep_safe(&mut self, held: &Tally) {
        self.stdout.let_go();
        let config = &self.ending.site.config;
        if !config.trial {
            match Spool::of_node(config).put(&self.ending.pending(held)) {
                Ok(entry) => *self.draft = Some(entry),
                Err(error) => {
                    let id = self.ending.job.id();
                    log::once("draft", format_args!("job {id}: can't spool its figures: {error}"));
                }
            }
        }
    }

    fn log(&mut self, message: String) {
        log::job(self.ending.job.id(), message);
    }
}

fn parts(messages: Vec<(Message, UnixStream)>) -> Vec<Part> {
    let part = |(message, _)| if let Message::Part(part) = message { Some(*part) } else { None };
    messages.into_iter().filter_map(part).collect()
}
