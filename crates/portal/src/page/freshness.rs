//! Tells the visitor how old the figures are, and what is missing.

use gpuacct_advice::format::{self, duration};
use serde_json::{Value, json};

use crate::fact::Age;
use crate::site::now;
use crate::visit::Visit;

/// A command that hangs has not failed yet, so this many rounds without news count as a failure.
const LATE_ROUNDS: u64 = 4;
const LEAST_LATE_SECS: u64 = 20;

pub fn as_of(Visit { portal, .. }: &Visit) -> Value {
    json!({
        "ended_jobs": portal.history.age().as_of,
        "queue": portal.queue.age().as_of,
        "nodes": portal.nodes.age().as_of,
        "shares": portal.shares.age().as_of,
        "public_view": portal.public_days.age().as_of,
        "studies": portal.studies.age().as_of,
    })
}

/// Slurm's own words may name hosts and users, so only staff get them.
pub fn notices(visit: &Visit) -> Vec<String> {
    let portal = visit.portal;
    let time = |secs| format::or_unknown(format::time(secs, &portal.site.zone)).replace('T', " ");
    let late_secs = (LATE_ROUNDS * visit.config.portal.refresh_secs).max(LEAST_LATE_SECS);
    let cause = |failure: &Option<String>| {
        failure
            .as_ref()
            .filter(|_| visit.role.is_staff)
            .map(|why| format!(" ({why})"))
            .unwrap_or_default()
    };
    let stale = |what: &str, Age { as_of, failure }: Age| match as_of {
        Some(then) if failure.is_some() || now().abs_diff(then) > late_secs => Some(format!(
            "The portal has no news of {what} since {}, which is {} ago{}. It shows what it had then.",
            time(then),
            duration(now().abs_diff(then)),
            cause(&failure),
        )),
        Some(_) => None,
        None => {
            Some(format!("The portal has not heard of {what} from Slurm yet{}.", cause(&failure)))
        }
    };
    let mut notices = Vec::from_iter(stale("ended jobs", portal.history.age()));
    let reach = portal.history.get();
    notices.extend((reach.oldest > 0 && !reach.is_whole).then(|| {
        format!(
            "The portal is still reading the history. Jobs that ended before {} are missing.",
            time(reach.oldest)
        )
    }));
    if visit.user.is_none() {
        return notices;
    }
    notices.extend(stale("the queue", portal.queue.age()));
    // These are asked for less often, and matter only on some pages.
    for (what, age, pages) in [
        ("the nodes", portal.nodes.age(), &["/cluster", "/nodes", "/usage"][..]),
        ("nodes' events", portal.events.age(), &["/nodes/"]),
        ("shares, allocations and sub-accounts", portal.shares.age(), &["/accounts", "/users/"]),
    ] {
        if age.failure.is_some() && pages.iter().any(|page| visit.path.starts_with(page)) {
            notices.extend(stale(what, age));
        }
    }
    let relay = portal.relay.age().failure.filter(|_| !visit.config.relay.hosts.is_empty());
    notices.extend(relay.is_some().then(|| {
        format!(
            "Running jobs have no figures now, since the relay does not answer{}.",
            cause(&relay)
        )
    }));
    if visit.role.is_staff && !portal.is_operator() {
        notices.push(format!("The portal's user, {}, is no operator in Slurm. It can't snooze jobs or read scripts, and PrivateData hides jobs from it.", portal.own_name));
    }
    notices
}
