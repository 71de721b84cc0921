//! Asks slurmdbd about its users, their rights and its own settings.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Gives the coordinators of each account that the caller may see. Slurm counts those of the
/// accounts above it too.
pub fn coordinators(
    mut sacctmgr: Command,
    limit: Duration,
) -> Result<BTreeMap<String, Vec<String>>, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "account", "withcoord"]);
    let listing = child::run(sacctmgr.arg("format=Account,Coordinators"), &[], limit)?;
    let account = |(account, users): (&str, &str)| {
        (account.to_owned(), users.split_terminator(',').map(str::to_owned).collect())
    };
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.lines().filter_map(|line| line.split_once('|')).map(account).collect())
}

/// What Slurm lets a user see beyond their own jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Role {
    /// They are an operator or an administrator.
    pub is_staff: bool,
    /// They coordinate these accounts.
    pub accounts: Vec<String>,
}

pub fn role(sacctmgr: Command, user: &str, limit: Duration) -> Result<Role, Error> {
    Ok(roles(sacctmgr, Some(user), limit)?.remove(user).unwrap_or_default())
}

/// Gives the role of that user, or else of every user whom the caller may see.
pub fn roles(
    mut sacctmgr: Command,
    user: Option<&str>,
    limit: Duration,
) -> Result<BTreeMap<String, Role>, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "user"]);
    sacctmgr.args(user.map(|user| format!("name={user}")));
    sacctmgr.args(["withcoord", "format=User,AdminLevel,Coordinators"]);
    let listing = child::run(&mut sacctmgr, &[], limit)?;
    let role = |line: &str| {
        let [user, level, accounts] = line.split('|').collect::<Vec<_>>()[..] else { return None };
        let role = Role {
            is_staff: matches!(level, "Operator" | "Administrator"),
            accounts: accounts.split_terminator(',').map(str::to_owned).collect(),
        };
        Some((user.to_owned(), role))
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(role).collect())
}

/// A time in which a node was down or drained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeEvent {
    pub node: String,
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub state: String,
    pub reason: String,
}

/// Without a cluster's name, they are those of this host's.
pub fn node_events(
    mut sacctmgr: Command,
    cluster: Option<&str>,
    days: u64,
    limit: Duration,
) -> Result<Vec<NodeEvent>, Error> {
    sacctmgr.env("SLURM_TIME_FORMAT", "%s").args(["--noheader", "--parsable2", "show", "event"]);
    sacctmgr.args(["Event=Node", &format!("Start=now-{days}days"), "End=now+1days"]);
    sacctmgr.args(cluster.map(|name| format!("Clusters={name}")));
    let listing = child::run(sacctmgr.arg("format=NodeName,Start,End,State,Reason"), &[], limit)?;
    let event = |line: &str| match line.splitn(5, '|').collect::<Vec<_>>()[..] {
        [node, start, end, state, reason] => Some(NodeEvent {
            node: node.to_owned(),
            start: start.parse().ok(),
            end: end.parse().ok(),
            state: state.to_owned(),
            reason: reason.to_owned(),
        }),
        _ => None,
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(event).collect())
}

/// slurm.conf's settings for accounting, and then slurmdbd's own.
pub struct Settings(String);

impl Settings {
    pub fn ask(mut sacctmgr: Command, limit: Duration) -> Result<Self, Error> {
        let shown = child::run(sacctmgr.args(["show", "config"]), &[], limit)?;
        Ok(Self(String::from_utf8_lossy(&shown).into_owned()))
    }

    /// Says for how long at least slurmdbd keeps jobs, if it purges them.
    pub fn keeps_jobs_secs(&self) -> Option<i64> {
        let value = self.values("PurgeJobAfter").last()?;
        let (number, unit) = value.split_at(value.find(|c: char| !c.is_ascii_digit())?);
        let units = [("hour", 3600), ("day", 86_400), ("month", 30 * 86_400)];
        let (_, secs) = units.into_iter().find(|(name, _)| unit.trim().starts_with(name))?;
        number.parse::<i64>().ok()?.checked_mul(secs)
    }

    /// Gives the key's values, in lower case.
    pub fn values(&self, key: &str) -> impl Iterator<Item = String> {
        let settings = self.0.lines().filter_map(|line| line.split_once('='));
        let own = settings.filter(move |(name, _)| name.trim() == key);
        own.map(|(_, value)| value.trim().to_lowercase())
    }
}

/// A user in an account, with the QOS that are set for just them, and not those that they inherit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Association {
    pub cluster: String,
    pub account: String,
    pub user: String,
    pub qos: Vec<String>,
    pub default_qos: Option<String>,
}

/// A user has one of these for each partition that they are tied to.
pub fn associations(mut sacctmgr: Command, limit: Duration) -> Result<Vec<Association>, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "association", "woplimits"]);
    let listing =
        child::run(sacctmgr.arg("format=Cluster,Account,User,QOS,DefaultQOS"), &[], limit)?;
    let association = |line: &str| match line.split('|').collect::<Vec<_>>()[..] {
        [cluster, account, user, qos, default_qos] if !user.is_empty() => Some(Association {
            cluster: cluster.to_owned(),
            account: account.to_owned(),
            user: user.to_owned(),
            qos: qos.split_terminator(',').map(str::to_owned).collect(),
            default_qos: (!default_qos.is_empty()).then(|| default_qos.to_owned()),
        }),
        _ => None,
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(association).collect())
}

/// Gives the usage factor of each QOS, those that were deleted included.
pub fn usage_factors(
    mut sacctmgr: Command,
    limit: Duration,
) -> Result<BTreeMap<String, f64>, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "qos", "withdeleted"]);
    let listing = child::run(sacctmgr.arg("format=Name,UsageFactor"), &[], limit)?;
    let factor = |(name, factor): (&str, &str)| {
        Some((name.to_owned(), factor.parse().ok().filter(|factor| (0.0..1e9).contains(factor))?))
    };
    Ok(String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(|line| factor(line.split_once('|')?))
        .collect())
}

/// Names the clusters that this slurmdbd serves.
pub fn clusters(mut sacctmgr: Command, limit: Duration) -> Result<Vec<String>, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "cluster", "format=Cluster"]);
    let listing = child::run(&mut sacctmgr, &[], limit)?;
    Ok(String::from_utf8_lossy(&listing).lines().map(str::to_owned).collect())
}

pub fn has_qos(mut sacctmgr: Command, name: &str, limit: Duration) -> Result<bool, Error> {
    sacctmgr.args(["--noheader", "--parsable2", "show", "qos", "format=Name"]);
    let listing = child::run(&mut sacctmgr, &[], limit)?;
    Ok(String::from_utf8_lossy(&listing).lines().any(|line| line == name))
}
