//! All that the merge needs from the world around it.

use std::time::{Duration, Instant};

use gpuacct_protocol::message::Part;
use gpuacct_record::{NodeSet, Tally};

use crate::Error;

/// What became of a part that reached a listening socket.
#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    /// The receiver will send a receipt once it has the part safe.
    Offered,
    /// No receipt can come, since this node doesn't listen.
    Handed,
}

pub trait Transport {
    /// Success means that the node's watcher was listening.
    fn send(&mut self, node: &str, part: Part, limit: Duration) -> Result<Sent, Error>;
    /// Takes the parts that have arrived, without waiting, and sends their receipts.
    fn receive(&mut self) -> Vec<Part>;
    /// Whether a receipt for just those nodes has been received.
    fn has_receipt(&self, nodes: &NodeSet) -> bool;
    /// Stops listening, so that senders turn elsewhere. Returns the parts that were still arriving.
    fn close(&mut self) -> Vec<Part>;
    /// This is false where the node could not open its socket.
    fn can_receive(&self) -> bool;
    /// Returns when a part may have arrived, and at the deadline at the latest.
    fn wait(&mut self, deadline: Instant);
    fn sleep(&mut self, pause: Duration);
    fn now(&self) -> Instant;
    /// Saves what this node holds, in case the node goes down before passing that on.
    fn keep_safe(&mut self, held: &Tally);
    fn log(&mut self, message: String);
}
