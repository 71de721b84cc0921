//! `gpuacct relay`, and the way in which other commands ask it.

use gpuacct_protocol::relay::Question;
use gpuacct_views::relay::{self, Answer};

use crate::error::Error;
use crate::site::Site;
use crate::this_node;

pub fn run() -> Result<(), Error> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::RelayNeedsRoot);
    }
    match gpuacct_relay::run()? {}
}

pub fn ask(question: &Question, site: &Site) -> Result<Answer, Error> {
    relay::ask(question).map_err(|error| match error {
        relay::Error::Absent => absence(site),
        other => other.into(),
    })
}

/// Says why no relay listens on this host.
fn absence(site: &Site) -> Error {
    let hosts = &site.config.relay.hosts;
    if hosts.is_empty() {
        Error::NoRelay
    } else if hosts.contains(&this_node::find(&site.config).name) {
        Error::RelayDown
    } else {
        Error::RelayElsewhere(hosts.join(" or "))
    }
}
