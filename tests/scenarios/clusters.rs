//! Two real clusters on one slurmdbd. Each has a node n1, a partition `normal` and a job 1.

use gpuacct_lab::browser::Browser;
use gpuacct_lab::portal::{BEHIND_PROXY, columns};
use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;
use serde_json::Value;

use crate::gpuacct;

/// alice has two GPUs on `lab`. bob has one on `other`, which reports an error.
fn run_a_job_on_each(lab: &Lab) {
    lab.submit("--gres=gpu:2", "gpuload").completed();
    let script = "gpuload --secs 2; gpusim xid 0 13; sleep 2";
    lab.run("other", "bob", &format!("sbatch --wait -J theirs --gres=gpu:1 --wrap '{script}'"));
    until("the other cluster's record", || {
        lab.root("sacct -M other -j 1 -XnP -o AdminComment").contains("gpuacct")
    });
}

#[scenario(each_release)]
fn the_commands_keep_two_clusters_apart() {
    let lab = Lab::of(1).start();
    lab.start_second_cluster();
    run_a_job_on_each(&lab);
    let rows = |words: &str, keys: &[&str]| {
        columns(&gpuacct(&lab, "root", &format!("{words} -M all")), keys)
    };
    assert_eq!(
        rows("top --by cluster --sort cluster", &["cluster", "jobs", "capacity_gpus"]),
        "lab|1|8 other|1|8"
    );
    assert_eq!(
        rows("top --by node --sort cluster", &["node", "cluster", "jobs"]),
        "n1|lab|1 n1|other|1"
    );
    assert_eq!(
        rows("top --by partition --sort cluster", &["partition", "cluster", "jobs"]),
        "normal|lab|1 normal|other|1"
    );
    assert_eq!(rows("demand -r normal", &["cluster", "gpus", "peak_gpus"]), "lab|4|2 other|4|1");
    let faults = lab.root("gpuacct faults --all -M all");
    assert!(
        faults.starts_with("Cluster")
            && faults.lines().any(|line| line.starts_with("other    n1 ")),
        "{faults}"
    );
    assert_eq!(columns(&gpuacct(&lab, "root", "top"), &["user"]), "alice");
}

#[scenario(each_release)]
fn one_portal_serves_each_cluster_alone_and_both_together() {
    let lab = Lab::of(1).config(BEHIND_PROXY).start();
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_index();
    lab.start_second_cluster();
    run_a_job_on_each(&lab);
    let ended = |answer: &Value| columns(&answer["ended"], &["cluster", "job", "user"]);
    portal.await_api("root", "/jobs?cluster=all&sort=user", ended, "lab|1|alice other|1|bob");
    assert_eq!(
        ["/jobs", "/jobs?cluster=lab", "/jobs?cluster=other"]
            .map(|path| ended(&portal.api("root", path))),
        ["lab|1|alice", "lab|1|alice", "other|1|bob"]
    );
    assert_eq!(ended(&portal.api("alice", "/jobs?cluster=all")), "lab|1|alice");
    let status = |(user, path)| portal.get(user, path).status;
    assert_eq!(
        [
            ("alice", "/jobs/1"),
            ("alice", "/jobs/1?cluster=other"),
            ("bob", "/jobs/1?cluster=other"),
            ("root", "/jobs?cluster=none")
        ]
        .map(status),
        [200, 404, 200, 404]
    );

    for (path, text) in
        [("/api/jobs/1/notes", "here"), ("/api/jobs/1/notes?cluster=other", "there")]
    {
        assert_eq!(
            portal
                .post("root", path, "application/json", &format!(r#"{{"text": "{text}"}}"#))
                .status,
            200
        );
    }
    let notes = |path| columns(&portal.api("root", path)["notes"], &["text", "cluster"]);
    assert_eq!(["/jobs/1", "/jobs/1?cluster=other"].map(notes), ["here|", "there|other"]);

    let nodes = |answer: &Value| columns(&answer["nodes"], &["cluster", "node", "jobs", "state"]);
    portal.await_api("root", "/nodes?cluster=all", nodes, "lab|n1|1|idle other|n1|1|idle");
    let users = |path| columns(&portal.api("root", path)["users"], &["user"]);
    assert_eq!(
        ["/users", "/users?cluster=other", "/users?cluster=all&sort=user"].map(users),
        ["alice", "bob", "alice bob"]
    );
    let demand =
        |answer: &Value| columns(&answer["demand"], &["cluster", "partition", "peak_gpus"]);
    portal.await_api(
        "root",
        "/demand?cluster=all",
        demand,
        "lab|normal|2 lab|(total)|2 other|normal|1 other|(total)|1",
    );

    lab.run("other", "bob", "sbatch --gres=gpu:1 --wrap 'sleep 600 # elsewhere'");
    let queued = |answer: &Value| columns(&answer["queued"], &["cluster", "job", "state"]);
    portal.await_api("bob", "/jobs?cluster=all", queued, "other|2|RUNNING");
    assert!(portal.get("bob", "/jobs/2/script?cluster=other").text().contains("# elsewhere"));

    // A cluster that is down is told of on its own pages only, and keeps its jobs.
    lab.root("kill $(cat /run/other/slurmctld.pid)");
    let is_told = |answer: &Value| {
        answer["notices"].to_string().contains("no news of the queue of other").to_string()
    };
    portal.await_api("bob", "/jobs?cluster=other", is_told, "true");
    assert_eq!(
        (queued(&portal.api("bob", "/jobs?cluster=other")), is_told(&portal.api("bob", "/jobs"))),
        ("other|2|RUNNING".to_owned(), "false".to_owned())
    );
}

#[test]
fn a_visitor_keeps_their_choice_of_cluster_from_page_to_page() {
    let lab = Lab::of(1).config(BEHIND_PROXY).start();
    lab.start_second_cluster();
    run_a_job_on_each(&lab);
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_api(
        "root",
        "/jobs?cluster=all",
        |answer| answer["counts"]["ended"].to_string(),
        "2",
    );
    let browser = Browser::start();
    portal.open(&browser, "root", "/jobs?cluster=all&sort=user");
    assert_eq!(browser.texts("#clusters a"), ["lab", "other", "All clusters"]);
    let links = |selector: &str| {
        browser.eval(&format!("[...document.querySelectorAll('{selector}')].map((a) => new URL(a.href).searchParams.get('cluster'))"))
    };
    assert_eq!(links("#ended td.job a"), serde_json::json!([null, "other"]));
    assert!(links("nav a").as_array().unwrap().iter().all(|cluster| cluster == "all"));
    for page in [
        "cluster",
        "usage",
        "demand",
        "users",
        "nodes",
        "nodes/n1",
        "software",
        "mig",
        "warnings",
        "accounts",
        "users/bob",
        "runs",
    ] {
        portal.open(&browser, "root", &format!("/{page}?cluster=all"));
        assert_eq!(browser.texts("#clusters [aria-current]").len(), 1, "{page}");
    }
}
