//! `gpuacct relay`, and the way in which other commands ask it.

use gpuacct_protocol::relay::Question;
use gpuacct_slurm::{Installation, cluster, conf};
use gpuacct_views::relay::{self, Answer};

use crate::error::Error;
use crate::site::Site;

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
    let prefix = Installation::find(site.config.slurm_prefix.as_deref(), None).prefix;
    let slurm_conf =
        conf::find_slurm_conf(&prefix).and_then(|path| conf::read_slurm_conf(&path).ok());
    let (listed, short) = cluster::names_of_this_host(&slurm_conf.unwrap_or_default());
    if hosts.is_empty() {
        Error::NoRelay
    } else if hosts.contains(&listed.unwrap_or(short)) {
        Error::RelayDown
    } else {
        Error::RelayElsewhere(hosts.join(" or "))
    }
}
