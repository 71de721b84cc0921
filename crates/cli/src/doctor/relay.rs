//! The way from this node to each relay and back, and from there to slurmdbd.

use std::slice;

use gpuacct_delivery::helper::Helper;
use gpuacct_protocol::relay::RelayRequest;

use super::checks::{Checks, Level};
use super::host::Host;

const TOPIC: &str = "relay";

/// Returns whether a relay takes this node's records, or may be assumed to.
pub fn check(host: &Host, checks: &mut Checks) -> bool {
    let relay = &host.config.relay;
    if relay.hosts.is_empty() || !host.runs_jobs {
        return false;
    } else if !nix::unistd::geteuid().is_root() {
        checks.skip(TOPIC, "only root can try it");
        return relay.records;
    }
    let ask = |name| {
        Ok::<_, Box<dyn std::error::Error>>(Helper::in_libexec()?.ask_relays(
            &host.slurm,
            &host.env.node,
            slice::from_ref(name),
            &RelayRequest::Check,
        )?)
    };
    let mut any_answers = false;
    for name in &relay.hosts {
        match ask(name) {
            Ok(_) => {
                any_answers = true;
                let route = if relay.records { "; records go through it" } else { "" };
                checks.add(
                    Level::Ok,
                    TOPIC,
                    format!("{name} answers, and reaches slurmdbd{route}"),
                    "",
                );
            }
            Err(error) => {
                let fix = format!(
                    "see that slurmd runs here and on {name}, and gpuacct-relay there; `gpuacct doctor` there says more"
                );
                checks.warn(TOPIC, error.to_string(), fix);
            }
        }
    }
    any_answers && relay.records
}
