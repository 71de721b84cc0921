//! Every route of the portal against every role, and the limits of a request.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use gpuacct_lab::portal::{
    Answer, BEHIND_PROXY, ORIGIN, OWN_USER, Portal, SECRET, as_proxy, columns, request,
};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, month};
use serde_json::{Value, json};

const FORM: &str = "application/x-www-form-urlencoded";
/// Nobody, a stranger to Slurm, another user, the job's owner, a coordinator above its account, and staff.
const VISITORS: [&str; 6] = ["", "stranger", "bob", "alice", "carol", "dave"];
const USERS: [u16; 6] = [401, 200, 200, 200, 200, 200];
const STAFF: [u16; 6] = [401, 403, 403, 403, 403, 200];
const JOB: [u16; 6] = [401, 404, 404, 200, 200, 200];
const OWNER: [u16; 6] = [401, 404, 404, 200, 403, 200];
const EXPECTED: [(&str, [u16; 6]); 30] = [
    ("/public", [200; 6]),
    ("/jobs", USERS),
    ("/jobs/{id}", JOB),
    ("/jobs/{id}/script", OWNER),
    ("/jobs/{id}/bundle", JOB),
    ("/jobs/{id}/snooze", OWNER),
    ("/jobs/{id}/notes", STAFF),
    ("/compare", JOB),
    ("/users", STAFF),
    ("/users/{name}", [401, 404, 404, 200, 404, 200]),
    ("/users/{name}/notes", STAFF),
    ("/accounts", [401, 403, 403, 403, 200, 200]),
    ("/accounts/{name}", [401, 404, 404, 404, 200, 200]),
    ("/accounts/{name}/statement", [401, 404, 404, 404, 200, 200]),
    ("/runs", USERS),
    ("/demand", STAFF),
    ("/cluster", STAFF),
    ("/usage", STAFF),
    ("/nodes", STAFF),
    ("/nodes/{name}", STAFF),
    ("/software", STAFF),
    ("/mig", STAFF),
    ("/warnings", STAFF),
    ("/notes", STAFF),
    ("/notes/{id}/delete", STAFF),
    ("/notes/{id}/restore", STAFF),
    ("/nodes/{name}/notes", STAFF),
    ("/tokens", USERS),
    ("/tokens/new", USERS),
    ("/tokens/{id}/revoke", [401, 404, 404, 200, 404, 200]),
];

/// Most visitors get no form, and must be refused even with a sound token. So this works it out.
fn form_token(lab: &Lab, user: &str) -> String {
    let script = format!(
        "import sqlite3, hmac, base64
key = sqlite3.connect('/home/gpuacct/.local/state/gpuacct-portal/notes.db').execute('select value from secrets').fetchone()[0]
print(base64.urlsafe_b64encode(hmac.digest(key.encode(), b'{user}', 'sha256')).decode().rstrip('='))"
    );
    lab.run("head", "gpuacct", &format!("python3 <<'END'\n{script}\nEND"))
}

fn visit(lab: &Lab, portal: &Portal, user: &str, route: &str, is_post: bool, base: &str) -> Answer {
    let name = [("/users", "alice"), ("/accounts", "optics"), ("/nodes", "n1")]
        .into_iter()
        .find(|(start, _)| route.starts_with(start));
    let note = if route.starts_with("/notes/") {
        let added = portal.post(
            "root",
            "/api/users/alice/notes",
            "application/json",
            r#"{"text": "staff-only"}"#,
        );
        serde_json::from_slice::<Value>(&added.body).unwrap()["added"].to_string()
    } else if route.ends_with("revoke") {
        portal.post("alice", "/api/tokens/new", "application/json", r#"{"name": "hers"}"#);
        portal.api("alice", "/tokens")["tokens"][0]["id"].to_string()
    } else {
        "1".to_owned()
    };
    let path = route.replace("{name}", name.unwrap_or_default().1).replace("{id}", &note);
    let path = format!("{base}{path}").replace("/compare", "/compare?a=1&b=1");
    let (key, value) = match route.rsplit('/').next() {
        Some("snooze") => ("time", "1h"),
        Some("new") => ("name", if base.is_empty() { "by form" } else { "by script" }),
        Some("notes") => ("text", "staff-only"),
        _ => ("text", ""),
    };
    match (is_post, base) {
        (false, _) => portal.get(user, &path),
        (true, "") => {
            portal.post(user, &path, FORM, &format!("form={}&{key}={value}", form_token(lab, user)))
        }
        (true, _) => portal.post(user, &path, "application/json", &json!({key: value}).to_string()),
    }
}

/// Gives the texts in a bundle, but for its page, which has the same figures and much script.
fn members(lab: &Lab, bundle: &Answer) -> String {
    std::fs::write(lab.path("/srv/bundle.tar.gz"), &bundle.body).unwrap();
    let texts = lab.root("tar -xOf /srv/bundle.tar.gz --exclude '*.html'");
    assert!(texts.starts_with(crate::TITLE), "{texts}");
    texts
}

fn assert_fields_are_described(description: &Value, schema: &Value, value: &Value) {
    let reference =
        [&schema["items"], &schema["oneOf"][0]].into_iter().find_map(|row| row["$ref"].as_str());
    let Some(row) = reference.and_then(|path| description.pointer(&path[1..])) else {
        return assert!(schema["description"].is_string(), "{schema}");
    };
    let rows = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for key in
        rows.iter().filter(|row| !row.is_null()).flat_map(|row| row.as_object().unwrap().keys())
    {
        assert!(row["properties"][key]["description"].is_string(), "{key} is not described");
    }
}

#[test]
fn every_route_answers_every_role_as_slurms_roles_say() {
    let private = "PrivateData=accounts,events,jobs,usage,users";
    let setup = Lab::of(1).release(gpuacct_lab::layout::USUAL_RELEASE).slurm_conf(&format!(
        "{}\nAccountingStoreFlags=job_script",
        private.replace(",events", "")
    ));
    let config = format!("{BEHIND_PROXY}public = true\n[idle]\nwarn_secs = 3600");
    let lab = setup
        .config(&config)
        .on_head(&format!("echo {private} >>/etc/slurm/slurmdbd.conf"))
        .start();
    lab.root(&format!(
        "{}; {OWN_USER}; sacctmgr -i add user alice account=optics",
        month::ASSOCIATIONS
    ));
    lab.add_history(month::up_to(lab.now(), 4));
    lab.submit(
        "--gres=gpu:1 -A optics -J hidden-name --export=ALL,KEY=line-secret",
        "pause # script-secret",
    )
    .await_pause();
    let portal = lab.start_portal("head", "gpuacct", "");
    lab.enter_network();
    portal.await_index();

    let description = portal.api("", "/openapi.json");
    let paths = &description["paths"];
    assert_eq!(
        paths.as_object().unwrap().keys().map(String::as_str).collect::<BTreeSet<_>>(),
        EXPECTED.map(|(path, _)| path).into()
    );
    for ((route, statuses), base) in
        EXPECTED.into_iter().flat_map(|expected| [(expected, "/api"), (expected, "")])
    {
        let is_post = paths[route].get("post").is_some();
        for (user, status) in VISITORS.into_iter().zip(statuses) {
            let answer = visit(&lab, &portal, user, route, is_post, base);
            let is_archive = route.ends_with("bundle") && status == 200;
            let text = if is_archive { members(&lab, &answer) } else { answer.text() };
            let given = if is_post && answer.status == 303 { 200 } else { answer.status };
            assert_eq!(given, status, "{user} at {base}{route}: {text}");
            let hidden: &[_] = match user {
                "dave" => &[],
                "alice" => &["staff-only", "bob"],
                "carol" => &["staff-only", "script-secret", "line-secret", "bob"],
                _ => &["staff-only", "script-secret", "line-secret", "hidden-name", "physics"],
            };
            assert!(
                !hidden.iter().chain(&[SECRET]).any(|word| text.contains(word)),
                "{user} at {base}{route}: {text}"
            );
            if let Ok(Value::Object(keys)) = serde_json::from_str(&text) {
                let described = &paths[route][if is_post { "post" } else { "get" }]["responses"]
                    [if status == 200 { "200" } else { "default" }];
                let described = &described["content"]["application/json"]["schema"]["properties"];
                assert!(keys.keys().all(|key| described.get(key).is_some()), "{route}: {text}");
                for (key, value) in &keys {
                    assert_fields_are_described(&description, &described[key], value);
                }
            }
        }
    }
    assert_eq!(portal.get("bob", "/jobs/1").text(), portal.get("bob", "/jobs/2").text());
    assert_eq!(portal.get("bob", "/api/compare?a=100001&b=1").status, 404);
    let script = portal.api("alice", "/jobs/1/script");
    assert!(
        script["script"].to_string().contains("script-secret")
            && script["submit_line"].to_string().contains("line-secret"),
        "{script}"
    );
    let seen = |user, query: &str, key| {
        let answer = portal.api(user, &format!("/jobs?limit=1000{query}"));
        let names =
            [&answer["queued"], &answer["ended"]].map(|rows| columns(rows, &[key])).join(" ");
        names.split_whitespace().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        [
            seen("bob", "", "user"),
            seen("Bob", "", "user"),
            seen("bob", "&user=alice", "user"),
            seen("bob", "&q=hidden", "user")
        ],
        ["bob", "", "", ""]
    );
    assert_eq!(
        [seen("carol", "", "account"), seen("dave", "", "account")],
        ["optics physics", "biology climate optics physics vision"]
    );

    portal.await_api(
        "",
        "/public",
        |answer| (answer["by_day"].as_array().unwrap().len() > 20).to_string(),
        "true",
    );
    for page in
        ["/public", "/api/public", "/public?csv=by_day"].map(|path| portal.get("", path).text())
    {
        assert!(
            !["alice", "bob", "user0", "physics", "normal", "python", "/jobs"]
                .iter()
                .any(|name| page.contains(name)),
            "{page}"
        );
    }

    lab.root("sacctmgr -i modify user dave set adminlevel=none; scancel 1");
    portal.await_api("dave", "/cluster", |answer| answer["error"].is_string().to_string(), "true");
    portal.await_api(
        "alice",
        "/jobs?q=1",
        |answer| columns(&answer["ended"], &["state"]),
        "CANCELLED",
    );
    assert_eq!(portal.api("alice", "/jobs/1/script")["script"], script["script"]);
}

#[test]
fn a_request_past_a_limit_or_from_elsewhere_is_refused_with_the_cause() {
    let lab = Lab::of(1)
        .config(&format!("{BEHIND_PROXY}public = true\n[idle]\nwarn_secs = 3600"))
        .start();
    let story = |id, user: &str| Story {
        id,
        user: user.into(),
        name: "=1+1".into(),
        start: lab.now() - 200_000,
        ..Story::default()
    };
    lab.add_history(
        [story(7, "alice"), story(8, "bob")].map(|story| (story.clone(), story.json())),
    );
    lab.submit("--gres=gpu:1", "pause").await_pause();
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_index();
    let refused = |answer: Answer, status, cause: &str| {
        assert!(
            answer.status == status && answer.text().contains(cause),
            "{answer:?} {}",
            answer.text()
        )
    };
    for (query, cause) in [
        ("/jobs?colour=red", "no parameter `colour`"),
        ("/jobs?sort=key;--", "`sort` takes"),
        ("/jobs?verdict=good", "efficient, wasteful"),
        ("/jobs?from=14.3.2026", "such as 2026-03-14"),
        ("/jobs?limit=1001", "1 to 1000"),
        ("/jobs?page=-1", "whole number"),
        (&format!("/jobs?q={}", "a+".repeat(21)), "20 words"),
        ("/usage?from=1990-01-01", "3660 days"),
        ("/usage?csv=nothing", "by_partition"),
    ] {
        refused(portal.get("root", &format!("/api{query}")), 400, cause);
    }
    refused(portal.get("root", &format!("/jobs?q={}", "1,".repeat(4100))), 414, "8 KiB");
    refused(
        portal.post("root", "/api/users/bob/notes", "application/json", &"x".repeat(33_000)),
        413,
        "32 KiB",
    );
    refused(
        portal.post(
            "root",
            "/api/users/bob/notes",
            "application/json",
            &json!({"text": "x".repeat(2001)}).to_string(),
        ),
        400,
        "2000 characters",
    );
    refused(
        portal.post("root", "/api/users/bob/notes", "text/plain", r#"{"text": "forged"}"#),
        415,
        "application/json",
    );
    refused(
        portal.post("root", "/users/bob/notes", FORM, "text=forged&form=guess"),
        403,
        "did not come from the portal",
    );
    refused(portal.get("root", "/users/bob/notes?text=forged"), 405, "takes no GET");
    refused(
        portal.post("alice", "/api/jobs/1/snooze", "application/json", r#"{"time": "1h"}"#),
        403,
        "runs as root",
    );
    assert_eq!(portal.api("root", "/notes")["notes"], json!([]));

    let jobs = format!("{ORIGIN}/api/jobs");
    refused(
        request(&jobs, &[("X-Forwarded-User", "root"), ("X-Gpuacct-Secret", "guess")], None),
        401,
        "log in",
    );
    refused(
        request(&jobs, &[as_proxy("root"), as_proxy("alice")].concat(), None),
        400,
        "must replace",
    );
    assert!(portal.get("root", "/jobs?csv=ended").text().contains(",'=1+1,"));
    portal.await_api(
        "",
        "/public",
        |answer| answer["as_of"]["public_view"].is_i64().to_string(),
        "true",
    );
    assert_eq!(portal.api("", "/public")["by_day"], json!([]), "two users are too few");

    let mut silent = TcpStream::connect(ORIGIN.trim_start_matches("http://")).unwrap();
    silent.write_all(b"GET /jobs HTTP/1.1\r\n").unwrap();
    gpuacct_lab::until("a greedy visitor to be refused", || {
        (0..400).any(|_| portal.get("bob", "/api/public").status == 429)
    });
    assert_eq!(portal.get("alice", "/jobs").status, 200);
    silent.set_read_timeout(Some(std::time::Duration::from_secs(150))).unwrap();
    silent.read_to_end(&mut Vec::new()).expect("the portal hangs up");
}
