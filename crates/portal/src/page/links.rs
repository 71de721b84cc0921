//! Where a name leads. That depends on what the visitor may see.

use gpuacct_record::Job;
use gpuacct_views::calendar::Dates;
use gpuacct_views::groups::month_named;
use gpuacct_views::{TOTAL, UNKNOWN};

use crate::store::words::Field;
use crate::visit::Visit;

/// The filters that a table's links keep.
pub type Scope = Vec<(&'static str, String)>;

/// `start` tells a job's attempts apart, and the jobs that have had one id. Without a cluster's name,
/// it is the one that the visitor has chosen.
pub fn to_job(visit: &Visit, cluster: Option<&str>, id: &str, start: Option<i64>) -> String {
    on_cluster(visit, cluster, &["jobs", id], start)
}

pub fn to_part_of_job(visit: &Visit, job: &Job, part: Option<&str>) -> String {
    let id = job.shown_id();
    on_cluster(
        visit,
        Some(&job.cluster),
        &Vec::from_iter(["jobs", &id].into_iter().chain(part)),
        job.start,
    )
}

fn on_cluster(visit: &Visit, cluster: Option<&str>, path: &[&str], start: Option<i64>) -> String {
    let start = start.map(|start| start.to_string()).unwrap_or_default();
    // The home cluster's name may not be known yet.
    let is_other = |name: &&str| {
        visit.portal.clusters().iter().any(|other| other.other_name.as_deref() == Some(name))
    };
    let cluster = cluster.map(|name| ("cluster", Some(name).filter(is_other).unwrap_or_default()));
    visit.link(path, &Vec::from_iter([("start", start.as_str())].into_iter().chain(cluster)))
}

pub fn period(dates: Dates) -> [(&'static str, String); 2] {
    [("from", dates.first.to_string()), ("to", dates.last.to_string())]
}

pub fn days_of_month(name: &str) -> Option<Dates> {
    month_named(name).map(Dates::month_of)
}

/// `key` is that of a column. `scope` has the filters of the table that the name stands in.
pub fn to(
    visit: &Visit,
    key: &str,
    name: &str,
    scope: &[(&'static str, String)],
) -> Option<String> {
    let key = match key {
        _ if name == TOTAL => return None,
        "users" => "user",
        "mostly" => "main_finding",
        "parent" | "granted_to" => "account",
        key => key,
    };
    let kept =
        |wanted| scope.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.as_str());
    let with = |path: &[&str], own: &[(&str, &str)]| {
        let scope = scope.iter().filter(|(name, _)| own.iter().all(|(own, _)| own != name));
        let params: Vec<_> =
            scope.map(|(name, value)| (*name, value.as_str())).chain(own.iter().copied()).collect();
        visit.link(path, &params)
    };
    // A user's or an account's own page has all their jobs, and would lose the table's other filters.
    let has_page = name != UNKNOWN
        && scope.iter().all(|(own, _)| ["from", "to", "cluster", "has", key].contains(own));
    Some(match key {
        "job" | "jobs" | "slower_job" => to_job(visit, kept("cluster"), name, None),
        "user" if has_page && visit.is_or_is_staff(name) => with(&["users", name], &[]),
        "account" if has_page && visit.sees_account(name) => with(&["accounts", name], &[]),
        "node" if visit.role.is_staff => {
            return (name != UNKNOWN).then(|| with(&["nodes", name], &[]));
        }
        "partition" | "gpu_type" if visit.path == "/usage" => with(&["usage"], &[(key, name)]),
        "day" if visit.user.is_some() => with(&["jobs"], &[("from", name), ("to", name)]),
        "month" => match kept("account").filter(|_| kept("user").is_none()) {
            Some(account) => with(&["accounts", account], &[]),
            None => with(&["jobs"], &[]),
        },
        "name" | "state" | "verdict" | "model" | "cluster" => return None,
        key => with(&["jobs"], &[(Field::named(key)?.0, name)]),
    })
}
