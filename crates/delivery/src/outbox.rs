//! Sends mail and events from a compute node. Many have neither a mailer nor a way to the web, so
//! a relay does it for a node that lacks the program.

use std::path::PathBuf;

use gpuacct_config::Config;
use gpuacct_protocol::relay::RelayRequest;
use gpuacct_slurm::Installation;
use serde_json::Value;

use crate::helper::Helper;
use crate::mail::{self, Letter};
use crate::{Error, events};

pub struct Outbox<'a> {
    pub config: &'a Config,
    pub slurm: &'a Installation,
    /// Slurm's name for this node.
    pub node: &'a str,
    pub helper: &'a Helper,
}

impl Outbox<'_> {
    pub fn mail(&self, user: &str, subject: &str, body: &str) -> Result<(), Error> {
        if self.runs_here(self.config.mail.sendmail.as_ref()) {
            return mail::send(&Letter { user, copies: &[], subject, body }, &self.config.mail);
        }
        let [user, subject, body] = [user, subject, body].map(str::to_owned);
        self.ask(&self.config.relay.hosts, &RelayRequest::Mail { user, subject, body })
    }

    pub fn event(&self, event: Value) -> Result<(), Error> {
        if self.runs_here(self.config.notify.program.as_ref()) {
            return events::run_program(&event, &self.config.notify);
        }
        self.ask(&self.config.relay.hosts, &RelayRequest::Event(event))
    }

    /// Asks each of these relays in turn, until one has done it.
    pub fn ask(&self, relays: &[String], request: &RelayRequest) -> Result<(), Error> {
        self.helper.ask_relays(self.slurm, self.node, relays, request).map(drop)
    }

    fn runs_here(&self, program: Option<&PathBuf>) -> bool {
        self.config.relay.hosts.is_empty() || program.is_some_and(|path| path.exists())
    }
}
