//! Where a name leads. That depends on what the visitor may see.

use gpuacct_views::UNKNOWN;
use jiff::civil::Date;

use crate::store::words::Field;
use crate::visit::Visit;

/// `start` tells a job's attempts apart, and the jobs that have had one id.
pub fn to_job(visit: &Visit, id: &str, start: Option<i64>) -> String {
    to_part_of_job(visit, id, start, None)
}

pub fn to_part_of_job(visit: &Visit, id: &str, start: Option<i64>, part: Option<&str>) -> String {
    let path: Vec<_> = ["jobs", id].into_iter().chain(part).collect();
    visit.link(&path, &[("start", &start.map(|start| start.to_string()).unwrap_or_default())])
}

/// `key` is that of a column. `scope` has the filters of the table that the name stands in.
pub fn to(
    visit: &Visit,
    key: &str,
    name: &str,
    scope: &[(&'static str, String)],
) -> Option<String> {
    let key = if key == "users" { "user" } else { key };
    let with = |page: &str, own: &[(&str, &str)]| {
        let scope = scope.iter().filter(|(name, _)| own.iter().all(|(own, _)| own != name));
        let params: Vec<_> =
            scope.map(|(name, value)| (*name, value.as_str())).chain(own.iter().copied()).collect();
        visit.link(&[page], &params)
    };
    let has_page = name != UNKNOWN;
    Some(match key {
        "job" | "jobs" => to_job(visit, name, None),
        "user" if has_page && visit.is_or_is_staff(name) => visit.link(&["users", name], &[]),
        "account" if has_page && visit.sees_account(name) => visit.link(&["accounts", name], &[]),
        "node" if visit.role.is_staff => {
            return has_page.then(|| visit.link(&["nodes", name], &[]));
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
        "name" | "state" | "verdict" => return None,
        key => with("jobs", &[(Field::named(key)?.0, name)]),
    })
}
