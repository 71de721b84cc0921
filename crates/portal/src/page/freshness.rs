//! Tells the visitor how old the figures are, and what is missing.

use gpuacct_advice::format::{self, duration};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::fact::Age;
use crate::site::now;
use crate::visit::Visit;

/// A command that hangs has not failed yet, so this many rounds without news count as a failure.
const LATE_ROUNDS: u64 = 4;
const LEAST_LATE_SECS: u64 = 20;

pub fn as_of(visit @ Visit { portal, clusters, .. }: &Visit) -> Value {
    let oldest = |age: fn(&Cluster) -> Age| {
        clusters.iter().map(|cluster| age(cluster).as_of).min().flatten()
    };
    json!({
        "ended_jobs": portal.history.age().as_of,
        "queue": oldest(|cluster| cluster.queue.age()),
        "nodes": oldest(|cluster| cluster.nodes.age()),
        "shares": oldest(|cluster| cluster.shares.age()),
        "public_view": portal.public_days.age().as_of,
        "studies": visit.studies().age().as_of,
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
    notices.extend(reach.lacking_before.map(|secs| {
        format!("The portal is reading the history again. Before {}, billing hours and other clusters' jobs may be missing.", time(secs))
    }));
    let is_on = |pages: &[&str]| pages.iter().any(|page| visit.path.starts_with(page));
    for cluster in &visit.clusters {
        let place =
            cluster.other_name.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        notices.extend(stale(&format!("the queue{place}"), cluster.queue.age()));
        // These are asked for less often, and matter only on some pages.
        for (what, age, pages) in [
            ("the nodes", cluster.nodes.age(), &["/cluster", "/nodes", "/usage", "/demand"][..]),
            ("nodes' events", cluster.events.age(), &["/nodes/", "/demand"]),
            ("the fair shares", cluster.shares.age(), &["/accounts", "/users/"]),
        ] {
            notices.extend(
                (age.failure.is_some() && is_on(pages))
                    .then(|| stale(&format!("{what}{place}"), age))
                    .flatten(),
            );
        }
    }
    if is_on(&["/accounts"]) {
        let (accounts, grants) = (portal.accounts.age(), portal.grants.age().failure);
        notices.extend(
            accounts
                .failure
                .is_some()
                .then(|| stale("sub-accounts and their limits", accounts))
                .flatten(),
        );
        notices.extend(grants.is_some().then(|| {
            format!(
                "Grants may be old or missing, since the site's file can't be read{}.",
                cause(&grants)
            )
        }));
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
