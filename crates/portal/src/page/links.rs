//! Where a name leads. That depends on what the visitor may see.

use gpuacct_record::Job;
use gpuacct_views::{TOTAL, UNKNOWN};
use jiff::civil::Date;

use crate::store::words::Field;
use crate::visit::Visit;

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
        "parent" | "granted_to" => "account",
        key => key,
    };
    let cluster = scope.iter().find(|(name, _)| *name == "cluster").map(|(_, name)| name.as_str());
    let with = |page: &str, own: &[(&str, &str)]| {
        let scope = scope.iter().filter(|(name, _)| own.iter().all(|(own, _)| own != name));
        let params: Vec<_> =
            scope.map(|(name, value)| (*name, value.as_str())).chain(own.iter().copied()).collect();
        visit.link(&[page], &params)
    };
    let has_page = name != UNKNOWN;
    Some(match key {
        "job" | "jobs" => to_job(visit, cluster, name, None),
        "user" if has_page && visit.is_or_is_staff(name) => visit.link(&["users", name], &[]),
        "account" if has_page && visit.sees_account(name) => visit.link(&["accounts", name], &[]),
        "node" if visit.role.is_staff => {
            return has_page.then(|| on_cluster(visit, cluster, &["nodes", name], None));
        }
        "partition" | "gpu_type" if visit.path == "/usage" => with("usage", &[(key, name)]),
        "day" if visit.user.is_some() => with("jobs", &[("from", name), ("to", name)]),
        "month" => {
            let first: Date = format!("{name}-01").parse().ok()?;
            with(
                "jobs",
                &[("from", &first.to_string()), ("to", &first.last_of_month().to_string())],
            )
        }
        "name" | "state" | "verdict" | "model" => return None,
        key => with("jobs", &[(Field::named(key)?.0, name)]),
    })
}
