//! Tells other nodes that their figures are safe here. A thread sends these, one after another, so
//! that neither the watcher nor the merge waits for them.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use gpuacct_delivery::helper::Helper;
use gpuacct_os::{log, paths};
use gpuacct_protocol::message::Message;
use gpuacct_record::NodeSet;
use gpuacct_slurm::LocalJob;

/// A node that has died since it sent its figures holds up the others' receipts for this long.
const SEND_LIMIT: Duration = Duration::from_secs(5);

/// Dropping this waits until all are sent.
#[derive(Default)]
pub struct Receipts(Option<(Sender<Receipt>, JoinHandle<()>)>);

struct Receipt {
    to: String,
    nodes: NodeSet,
}

impl Receipts {
    pub fn send(&mut self, job: &LocalJob, to: String, nodes: NodeSet) {
        self.0 = self.0.take().or_else(|| start(job.clone()));
        if let Some((queue, _)) = &self.0 {
            let _ = queue.send(Receipt { to, nodes });
        }
    }
}

impl Drop for Receipts {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.0.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

fn start(job: LocalJob) -> Option<(Sender<Receipt>, JoinHandle<()>)> {
    let (id, (queue, queued)) = (job.id(), mpsc::channel());
    let send_all = move || {
        for Receipt { to, nodes } in queued {
            let (helper, receipt) = (Helper::this_program(), Message::Receipt(nodes));
            let sent = helper.send(&job.slurm, &to, paths::socket(id), &receipt, SEND_LIMIT);
            log::or_log(id, &format!("send {to} its receipt"), sent);
        }
    };
    Some((queue, log::or_log(id, "start a thread", thread::Builder::new().spawn(send_all))?))
}
