//! Tells the visitor how old the figures are, and what is missing.

use std::sync::atomic::Ordering;

use gpuacct_advice::format;
use gpuacct_views::words::length_of_time;
use serde_json::{Value, json};

use crate::cluster::{Cluster, HOME};
use crate::fact::Age;
use crate::site::now;
use crate::visit::Visit;

/// What a table's rows come from.
#[derive(Clone, Copy)]
pub enum Source {
    /// They are there whatever Slurm does.
    Portal,
    Ended,
    Queue,
    /// The figures of running jobs.
    Relay,
    Nodes,
    Events,
    Shares,
    Accounts,
    Studies,
    LastDay,
    PublicView,
}

/// What an empty table says. Nothing may pass for "none" while its source has not answered.
#[derive(Clone, Copy)]
pub struct IfEmpty(Source, &'static str);

impl Source {
    pub fn none(self, words: &'static str) -> IfEmpty {
        IfEmpty(self, words)
    }

    /// Says why the portal may lack rows from this source.
    pub fn doubt(self, visit: &Visit) -> Option<&'static str> {
        let portal = visit.portal;
        let holds = |age: Age| age.as_of.is_some() && age.failure.is_none();
        let is_recent = |age: Age| {
            age.as_of > Some(now() - portal.site.late_secs() as i64) && age.failure.is_none()
        };
        let on_all =
            |test: &dyn Fn(&Cluster) -> bool| visit.clusters.iter().all(|cluster| test(cluster));
        let unless = |is_known: bool, words| (!is_known).then_some(words);
        let (by_slurm, looking) =
            ("That is unknown, since Slurm has not answered.", "The portal is still looking.");
        let reach = portal.history.get();
        let has_news = is_recent(portal.history.age()) && reach.missing_since.is_none();
        let lacks_jobs = "That is unknown, since the portal may lack some ended jobs.";
        match self {
            Self::Portal => None,
            Self::Ended => {
                unless(has_news && reach.is_whole && reach.lacking_before.is_none(), lacks_jobs)
            }
            Self::Queue => unless(on_all(&|cluster| is_recent(cluster.queue.age())), by_slurm),
            Self::Relay
                if visit.config.relay.hosts.is_empty()
                    || !on_all(&|cluster| cluster.number == HOME) =>
            {
                Some(
                    "That is unknown, since running jobs have figures only on the cluster of a relay.",
                )
            }
            Self::Relay => Self::Queue.doubt(visit).or(unless(
                holds(portal.relay.age()),
                "That is unknown, since running jobs have no figures now.",
            )),
            Self::Nodes => unless(
                on_all(&|cluster| {
                    holds(cluster.nodes.age()) && cluster.moment.age().as_of.is_some()
                }),
                by_slurm,
            ),
            Self::Events => unless(on_all(&|cluster| holds(cluster.events.age())), by_slurm),
            Self::Shares => unless(on_all(&|cluster| holds(cluster.shares.age())), by_slurm),
            Self::Accounts => unless(holds(portal.accounts.age()), by_slurm).or(unless(
                holds(portal.grants.age()),
                "That is unknown, since the site's file of grants has not been read.",
            )),
            Self::Studies => {
                unless(holds(visit.studies().age()), looking).or(unless(has_news, lacks_jobs))
            }
            Self::LastDay => unless(on_all(&|cluster| holds(cluster.last_day.age())), looking),
            Self::PublicView => unless(holds(portal.public_days.age()), looking),
        }
    }
}

impl IfEmpty {
    pub fn source(self) -> Source {
        self.0
    }

    pub fn doubt(self, visit: &Visit) -> Option<&'static str> {
        self.0.doubt(visit)
    }

    pub fn words(self, visit: &Visit) -> &'static str {
        self.doubt(visit).unwrap_or(self.1)
    }
}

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
    let late_secs = portal.site.late_secs();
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
            length_of_time(now().abs_diff(then)),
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
    notices.extend(reach.missing_since.filter(|_| portal.history.age().failure.is_none()).map(
        |secs| {
            format!(
                "Slurm's database is catching up. Jobs that ended since {} may be missing.",
                time(secs)
            )
        },
    ));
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
        let why = if portal.relay_has_doubts.load(Ordering::Relaxed) {
            "Slurm's database has not confirmed the portal's rights"
        } else {
            "the relay does not answer"
        };
        format!("Running jobs have no figures now, since {why}{}.", cause(&relay))
    }));
    if visit.role.is_staff && !portal.is_operator() {
        notices.push(format!("The portal's user, {}, is no operator in Slurm. It can't snooze jobs or read scripts, and PrivateData hides jobs from it.", portal.own_name));
    }
    notices
}
