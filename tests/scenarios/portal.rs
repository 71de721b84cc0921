//! The portal keeps up with a real Slurm, and outlasts it.

use gpuacct_lab::portal::{BEHIND_PROXY, ORIGIN, OWN_USER, Portal, columns, request};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, month, until};
use gpuacct_marks::scenario;
use serde_json::{Value, json};

use crate::{gpuacct, refusal};

const JSON: &str = "application/json";

#[track_caller]
fn await_rows(portal: &Portal, path: &str, table: &str, keys: &[&str], expected: &str) {
    portal.await_api("root", path, |answer| columns(&answer[table], keys), expected);
}

/// Runs that shell line each time that the portal, and only the portal, runs this command of Slurm's.
fn before_the_portal_runs(lab: &Lab, command: &str, line: &str) {
    lab.root(&format!(
        "mkdir -p /srv/bin
         printf '#!/bin/sh\\n{line}; exec /usr/bin/{command} \"$@\"\\n' >/srv/bin/{command}
         printf '#!/bin/sh\\nPATH=/srv/bin:$PATH exec /usr/bin/gpuacct-portal\\n' >/usr/local/bin/gpuacct-portal
         chmod +x /srv/bin/{command} /usr/local/bin/gpuacct-portal"
    ));
}

#[scenario(each_release)]
fn with_no_set_up_it_serves_its_own_user_on_loopback_behind_a_token() {
    let lab = Lab::of(1).start();
    let jobs = ["alice", "bob"].map(|user| lab.submit_as(user, "--gres=gpu:1", "gpuload --secs 2"));
    jobs.iter().for_each(|job| _ = job.completed());
    assert!(
        refusal(&lab, "head", "alice", "gpuacct-portal --listen 0.0.0.0:8080")
            .contains("loopback only")
    );
    let portal = lab.start_portal("head", "alice", "--listen 127.0.0.1:8080");
    lab.enter_network();
    let link = portal.greeting.lines().last().unwrap();
    let bearer = format!("Bearer {}", link.split_once("?token=").unwrap().1);
    let ended = || {
        let answer = request(&format!("{ORIGIN}/api/jobs"), &[("Authorization", &bearer)], None);
        columns(&serde_json::from_slice::<Value>(&answer.body).unwrap()["ended"], &["job", "user"])
    };
    until("alice's job, and not bob's", || ended() == "1|alice");
    let bobs = lab.submit_as("bob", "--hold --gres=gpu:1", "true");
    let own = lab.submit_as("alice", "--hold --gres=gpu:1", "true");
    until("her portal to have read the queue", || {
        let link = format!("{ORIGIN}/api/jobs/{}", own.id);
        request(&link, &[("Authorization", &bearer)], None).status == 200
    });
    let files = "cat /home/alice/.local/state/gpuacct-portal/*.db*";
    let copies = |user| lab.root(&format!("{files} | grep -ac {user} || true"));
    assert!(copies("alice") != "0" && copies("bob") == "0", "job {} is bob's", bobs.id);

    for refused in [
        portal.get("root", "/api/jobs"),
        request(&format!("{link}x"), &[], None),
        request(&format!("{ORIGIN}/public"), &[], None),
    ] {
        assert_eq!(refused.status, 401);
    }
    let opened = request(link, &[], None);
    let cookie = opened.headers["set-cookie"].to_str().unwrap();
    assert!(opened.headers["location"] == "./" && cookie.contains("HttpOnly"), "{opened:?}");
    let page = request(
        &format!("{ORIGIN}/jobs/1"),
        &[("Cookie", cookie.split(';').next().unwrap())],
        None,
    );
    assert!(page.text().contains("<title>Job 1: "), "{}", page.text());
    assert_eq!(lab.root("find /home/alice/.local/state/gpuacct-portal -perm /077"), "");
    assert!(
        refusal(&lab, "head", "alice", "gpuacct-portal --listen 8081")
            .contains("another portal uses this folder")
    );
}

#[scenario(each_release)]
fn it_follows_new_requeued_and_late_jobs() {
    let lab = Lab::of(1).config(BEHIND_PROXY).start();
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_index();
    let job = lab.submit("--gres=gpu:4 --requeue", "gpuload --secs 2; pause");
    job.await_pause();
    lab.submit("--gres=gpu:2 --array=1-3 --hold", "true");
    await_rows(
        &portal,
        "/jobs?sort=job",
        "queued",
        &["job", "state", "gpus", "reason"],
        "1|RUNNING|4| 2_[1-3]|PENDING|2|JobHeldUser",
    );
    assert!(
        portal.get("alice", "/users/alice").text().contains("It is held, until its owner runs")
    );
    assert!(portal.get("alice", "/jobs/2_%5B1-3%5D").text().contains("Why it waits"));
    lab.root("scontrol requeue 1; scontrol release 2");
    job.outcomes(1);
    lab.root("rm /home/alice/paused-1");
    job.resume().outcomes(2);
    await_rows(
        &portal,
        "/jobs?q=1&sort=start",
        "ended",
        &["state", "verdict"],
        "REQUEUED|wasteful COMPLETED|wasteful",
    );
    let attempts = portal.api("alice", "/jobs/1")["attempts"].clone();
    assert_eq!(
        portal.api("alice", &format!("/jobs/1?start={}", attempts[1]["start"]))["job"]["state"],
        "REQUEUED"
    );
    await_rows(&portal, "/jobs?q=2&sort=job", "ended", &["job"], "2_1 2_2 2_3");
    await_rows(&portal, "/jobs", "queued", &["job"], "");
    assert_eq!(portal.get("alice", "/jobs/2").headers["location"], "../jobs?q=2");

    let sparse = lab.submit("--hold --array=$(seq -s, 1 7 400),401,403,409", "true");
    lab.root(&format!("scancel {}", sparse.id));
    await_rows(&portal, &format!("/jobs?q={}", sparse.id), "ended", &["state"], "CANCELLED");

    // This row reaches slurmdbd well after the portal has read that time, and its record later still.
    let late =
        Story { id: 77, start: lab.now() - 10_012, gpus: vec![vec![Some(60)]], ..Story::default() };
    lab.add_history([(late.clone(), String::new())]);
    let await_late = |expected| {
        await_rows(&portal, "/jobs?q=77", "ended", &["working_pct", "verdict"], expected)
    };
    await_late("|not_measurable");
    lab.sql(&format!(
        "update lab_job_table set admin_comment = '{}' where id_job = 77",
        late.json()
    ));
    await_late("60|efficient");
    let total = &portal.api("root", "/accounts/physics")["total"];
    assert_eq!([&total["jobs"], &total["working_pct"]], [1, 60]);
}

#[scenario(each_release)]
fn its_sums_are_the_commands_under_any_settings_and_notes_outlast_the_index() {
    let lab =
        Lab::of(2).config(&format!("{BEHIND_PROXY}[cost]\nhardware_per_gpu_hour = 2")).start();
    lab.root(&format!("{}; {OWN_USER}", month::ASSOCIATIONS));
    lab.add_history(month::up_to(lab.now(), 2));
    let portal = lab.start_portal("head", "gpuacct", "");
    lab.enter_network();
    let from = lab.root("date -d '-40 days' +%F");
    let assert_agrees = |portal: &Portal| {
        for (page, table, key) in [
            ("users", "users", "user"),
            ("nodes", "nodes", "node"),
            ("software", "software", "software"),
            ("usage", "by_partition", "partition"),
        ] {
            let brief = |rows: &Value| {
                let row = |row: &Value| {
                    let figures = ["allocated_gpu_hours", "wasted_gpu_hours", "cost"]
                        .map(|key| row[key].as_f64().map(|sum| (sum + 0.0123).round()));
                    format!("{} {} {figures:?}", row[key], row["jobs"])
                };
                let mut rows: Vec<_> = rows.as_array().into_iter().flatten().map(row).collect();
                rows.sort();
                rows.join("\n")
            };
            let expected = brief(&gpuacct(&lab, "root", &format!("top -S {from} --by {key}")));
            assert!(expected.contains("Some"), "{expected}");
            portal.await_api(
                "dave",
                &format!("/{page}?from={from}"),
                |answer| brief(&answer[table]),
                &expected,
            );
        }
    };
    assert_agrees(&portal);
    let csv = portal.get("carol", "/accounts/physics?csv=by_month_and_user").text();
    assert!(
        csv.starts_with("month,user,jobs,allocated_gpu_hours")
            && csv.contains(",alice,")
            && !csv.contains(",bob,"),
        "{csv}"
    );
    assert_eq!(
        columns(
            &portal.api("carol", "/accounts/physics")["allocation"],
            &["resource", "allowed_hours"]
        ),
        "gres/gpu|10000.0"
    );
    assert_eq!(portal.api("dave", "/usage")["over_time"][0]["capacity_gpu_hours"], 8.0 * 24.0);
    let changes = portal.api("bob", "/users/bob")["changes"].clone();
    assert!(
        changes[0]["wasted_gpu_hours"].as_f64() > changes[1]["wasted_gpu_hours"].as_f64()
            && changes[1].is_object(),
        "{changes}"
    );
    let jobs = portal.api(
        "bob",
        &format!(
            "/jobs?main_finding={}&sort=-wasted_gpu_hours&from={}",
            changes[0]["finding"].as_str().unwrap(),
            lab.root("date -d '-29 days' +%F")
        ),
    );
    assert_eq!(
        [&jobs["counts"]["ended"], &jobs["ended"][0]["job"]],
        [&changes[0]["jobs"], &changes[0]["job"]]
    );
    assert_eq!(columns(&portal.api("bob", "/users/bob")["fair_share"], &["account"]), "biology");
    let month = lab.root("date -d '-29 days' +%F");
    let small = portal.api("dave", &format!("/jobs?has=mig&sort=-wasted_gpu_hours&from={month}"));
    let small = columns(&small["ended"], &["job"]);
    assert!(!small.is_empty());
    portal.await_api("dave", "/mig", |answer| columns(&answer["candidates"], &["job"]), &small);

    let wasteful =
        |portal: &Portal| portal.api("alice", "/jobs?verdict=wasteful")["counts"]["ended"].as_u64();
    let (before, all) = (
        wasteful(&portal),
        gpuacct(&lab, "root", &format!("jobs -u alice -S {from} --verdict wasteful")),
    );
    assert_eq!(before, Some(all.as_array().unwrap().len() as u64));
    lab.set_config(&format!(
        "{BEHIND_PROXY}[cost]\nhardware_per_gpu_hour = 5\n[advice]\nefficient_pct = 99"
    ));
    assert_agrees(&portal);
    assert!(wasteful(&portal) > before);

    for path in ["/api/users/bob/notes", "/api/jobs/100001/notes"] {
        assert_eq!(portal.post("dave", path, JSON, &json!({"text": path}).to_string()).status, 200);
    }
    portal.kill();
    lab.root("cd /home/gpuacct/.local/state/gpuacct-portal; rm index.db-*; head -c 9000 /dev/urandom >index.db");
    let portal = lab.start_portal("head", "gpuacct", "");
    assert_agrees(&portal);
    portal.kill();
    lab.sql("delete from lab_job_table where id_job > 100100");
    let portal = lab.start_portal("head", "gpuacct", "--rebuild");
    assert_agrees(&portal);
    assert_eq!(
        columns(&portal.api("dave", "/jobs/100001")["notes"], &["author", "text"]),
        "dave|/api/jobs/100001/notes"
    );
    assert!(
        columns(&portal.api("dave", "/users/bob")["notes"], &["text"])
            .ends_with("/api/users/bob/notes")
    );
}

#[scenario(each_release)]
fn visitors_cost_slurm_nothing_and_without_slurm_it_shows_what_it_has() {
    let lab = Lab::of(1).config(&BEHIND_PROXY.replace("= 1", "= 3600")).start();
    lab.root(&format!("{}; {OWN_USER}", month::ASSOCIATIONS));
    lab.submit("--gres=gpu:1 -A physics", "gpuload --secs 2").completed();
    lab.submit("--gres=gpu:1 -A physics", "pause").await_pause();
    // Each of Slurm's commands that the portal runs leaves a line here.
    lab.root("install -m 666 /dev/null /srv/asked");
    for name in ["sacct", "sacctmgr", "squeue", "sinfo", "sshare", "scontrol"] {
        before_the_portal_runs(&lab, name, &format!("echo {name} >>/srv/asked"));
    }
    let portal = lab.start_portal("head", "gpuacct", "");
    lab.enter_network();
    portal.await_index();
    portal.await_api(
        "dave",
        "/notes",
        |answer| answer["as_of"]["shares"].is_i64().to_string(),
        "true",
    );
    assert_eq!(portal.get("alice", "/jobs/2/script").status, 200);
    let asked = lab.read("/srv/asked").unwrap();
    assert!(asked.contains("squeue") && asked.contains("scontrol"), "{asked}");
    let pages = [
        "/jobs",
        "/jobs/1",
        "/jobs/2",
        "/jobs/2/script",
        "/jobs/1/bundle",
        "/jobs/999",
        "/users/alice",
        "/accounts/physics",
        "/cluster",
        "/nodes/n1",
    ];
    for (nth, page) in (0..20).flat_map(|nth| pages.map(|page| (nth, page))) {
        assert!([200, 404, 429].contains(&portal.get("dave", page).status), "{page}");
        portal.get(&format!("stranger{nth}"), page);
    }
    assert_eq!(lab.read("/srv/asked").unwrap(), asked);

    portal.kill();
    lab.set_config(BEHIND_PROXY);
    lab.root("lab-head stop slurmctld; lab-head stop slurmdbd");
    let portal = lab.start_portal("head", "gpuacct", "");
    let stale = |answer: &Value| {
        answer["notices"].to_string().matches("It shows what it had then").count().to_string()
    };
    portal.await_api("alice", "/jobs", stale, "2");
    let [own, staffs] = ["alice", "dave"].map(|user| portal.api(user, "/jobs"));
    assert_eq!(
        [&own["queued"], &staffs["ended"]].map(|rows| columns(rows, &["job", "state"])),
        ["2|RUNNING", "1|COMPLETED"]
    );
    assert!(
        staffs["notices"].to_string().contains("sacct failed")
            && !own["notices"].to_string().contains("sacct"),
        "{staffs}"
    );
    lab.root("lab-head start slurmdbd; lab-head start slurmctld");
    lab.job(2).resume().outcome();
    await_rows(&portal, "/jobs", "ended", &["job"], "2 1");
    portal.await_index();
}

#[scenario(each_release)]
fn a_study_that_is_under_way_does_not_pass_for_one_that_found_nothing() {
    let lab = Lab::of(1).config(BEHIND_PROXY).start();
    lab.root(OWN_USER);
    before_the_portal_runs(&lab, "sacct", "until [ -e /srv/go ]; do sleep 0.2; done");
    let portal = lab.start_portal("head", "gpuacct", "");
    lab.enter_network();
    let found_nothing = [
        ("/nodes", "There is none."),
        ("/mig", "No job is known to fit a MIG instance."),
        ("/warnings", "No job that has ended was warned."),
    ];
    for (path, words) in found_nothing {
        until("the staff's page", || portal.get("root", path).status == 200);
        let page = portal.get("root", path).text();
        assert!(page.contains("The portal is still looking.") && !page.contains(words), "{page}");
    }
    lab.root("touch /srv/go");
    for (path, words) in found_nothing {
        until(words, || portal.get("root", path).text().contains(words));
    }
}

#[scenario(each_release)]
fn beside_a_relay_a_running_job_has_fine_readings_and_can_be_snoozed() {
    let policy =
        "[relay]\nhosts = ['n1']\nreport_secs = 2\n[idle]\nwarn_secs = 5\nmax_snooze_secs = 7200\n";
    let lab = Lab::of(2).config(&format!("{BEHIND_PROXY}{policy}")).start();
    lab.root(&format!("{OWN_USER}; scontrol update NodeName=n1 State=DRAIN Reason='a new fan'"));
    lab.start_relay("n1");
    let portal = lab.start_portal("n1", "gpuacct", "");
    lab.enter_network();
    let job = lab.submit("--gres=gpu:2", "srun gpuload --secs 900 --util 80 --mib 2048 & pause");
    lab.submit_as("bob", "--gres=gpu:1 --comment=mine", "sleep 900");
    let last_values = |answer: &Value| {
        let lines = answer["readings"]["lines"].as_array().into_iter().flatten();
        let lines =
            lines.filter(|line| line["series"] == "working_pct" || line["series"] == "mem_mib");
        let last = |line: &Value| {
            Some(line["values"].as_array()?.iter().rev().find_map(Value::as_f64)?.round())
        };
        format!("{:?}", lines.filter_map(last).collect::<Vec<_>>())
    };
    portal.await_api("alice", "/jobs/1", last_values, "[2048.0, 0.0, 80.0, 0.0]");
    let details = &portal.api("alice", "/jobs/1")["job"]["record"]["gpuacct"];
    let after_start =
        details["steps"]["0"]["start"].as_i64().unwrap() - details["start"].as_i64().unwrap();
    assert!((-1..20).contains(&after_start), "{details}");

    await_rows(
        &portal,
        "/cluster",
        "gpus",
        &["state"],
        "down down down down working idle idle free",
    );
    await_rows(&portal, "/warnings", "queued", &["job", "policy"], "2|warned");
    assert!(
        columns(&portal.api("root", "/cluster")["wasters"], &["job", "wasting_gpus"])
            .contains("2|1.0")
    );
    await_rows(&portal, "/nodes/n1", "events", &["reason"], "a new fan");
    let snooze = |time: &str| {
        portal.post("bob", "/api/jobs/2/snooze", JSON, &json!({"time": time}).to_string())
    };
    assert!(snooze("3h").text().contains("02:00:00 at most") && snooze("soon").status == 400);
    assert_eq!(lab.root("squeue -h -j 2 -o %k"), "mine");
    assert_eq!(snooze("1h").status, 200);
    assert!(lab.root("squeue -h -j 2 -o %k").starts_with("mine gpuacct:snooze=20"));
    await_rows(&portal, "/jobs?q=2", "queued", &["policy"], "snoozed");

    job.resume().outcome();
    await_rows(&portal, "/jobs", "ended", &["job", "verdict"], "1|wasteful");
    assert!(portal.api("alice", "/jobs/1")["readings"]["lines"][0]["values"].is_array());
    lab.kill_relay("n1");
    await_rows(&portal, "/jobs", "queued", &["job", "activity", "wasting_gpus"], "2||");
    assert!(
        portal.api("bob", "/jobs/2")["notices"].to_string().contains("the relay does not answer")
    );
}

#[test]
fn a_coordinators_own_portal_has_their_accounts_jobs_and_no_totals_of_the_cluster() {
    let lab = Lab::of(1).config("[portal]\nrefresh_secs = 1").start();
    lab.root("sacctmgr -i add account optics; sacctmgr -i add user alice,bob account=optics");
    let story = |id, user: &str, account: &str| Story {
        id,
        user: user.into(),
        account: account.into(),
        start: lab.now() - 20_000,
        ..Story::default()
    };
    let stories = [story(7, "alice", "physics"), story(8, "bob", "optics"), story(9, "bob", "art")];
    lab.add_history(stories.map(|story| (story.clone(), story.json())));
    let portal = lab.start_portal("head", "alice", "");
    lab.enter_network();
    let token = portal.greeting.split_once("?token=").unwrap().1.trim();
    let get = |path: &str| {
        request(&format!("{ORIGIN}{path}"), &[("Authorization", &format!("Bearer {token}"))], None)
    };
    let ended = || {
        let answer = serde_json::from_slice::<Value>(&get("/api/jobs?sort=job").body).unwrap();
        columns(&answer["ended"], &["job"])
    };
    until("her own job", || ended() == "7");
    lab.root("sacctmgr -i add coordinator account=optics names=alice");
    until("her account's job too", || ended() == "7 8");
    assert_eq!(get("/public").status, 403);
}
