//! The portal's lists are whole, and find what was asked for.

use std::collections::BTreeSet;

use gpuacct_lab::browser::Browser;
use gpuacct_lab::portal::{BEHIND_PROXY, ORIGIN, Portal, columns, request};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, layout, month, until};
use gpuacct_marks::scenario;
use serde_json::{Value, json};

use crate::gpuacct;

const ENTER: &str = "\u{E007}";

fn start(lab: &Lab) -> Portal<'_> {
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    portal.await_index();
    portal
}

fn ids(rows: &Value) -> Vec<String> {
    columns(rows, &["job"]).split_whitespace().map(str::to_owned).collect()
}

#[scenario(slow)]
fn the_csv_and_the_cursor_give_every_job_once_while_more_end() {
    let lab = Lab::of(1)
        .release(layout::USUAL_RELEASE)
        .config(&format!("{BEHIND_PROXY}history_days = 9\n[cost]\ncurrency = 'EUR'"))
        .start();
    let (now, name) = (lab.now(), |id| if id == 1003 { "needle" } else { "hay" });
    let story = |id: u32| Story {
        id,
        name: name(id).into(),
        start: now - 400_000 + i64::from(id / 2),
        secs: 600,
        ..Story::default()
    };
    lab.add_history((1000..12_100).map(|id| (story(id), String::new())));
    let portal = start(&lab);

    let browser = Browser::start();
    portal.open(&browser, "alice", "/jobs");
    browser.click("#ended [rel=next]");
    browser.await_text("#ended td.job", "12074");
    assert_eq!(browser.texts("#ended .count"), ["At least 5000 jobs"]);
    let link = browser.eval("all('#ended .heading a')[0].href");
    let csv = portal.get("alice", link.as_str().unwrap().strip_prefix(ORIGIN).unwrap());
    let in_csv: Vec<_> = csv
        .text()
        .lines()
        .skip(1)
        .map(|line| line.split(',').next().unwrap().parse::<u32>().unwrap())
        .collect();
    assert_eq!(in_csv, Vec::from_iter((1000..12_100).rev()));
    let days = lab.root("date -d '-9 days' +%F-to-; date +%F").replace('\n', "");
    assert_eq!(
        csv.headers["content-disposition"],
        format!("attachment; filename=\"My_jobs-ended-{days}-EUR.csv\"")
    );
    assert_eq!(csv.headers["transfer-encoding"], "chunked");
    let rows = |query: &str| {
        portal
            .get("alice", &format!("/jobs?csv=ended&{query}"))
            .text()
            .lines()
            .map(|line| line.split(',').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [rows("q=eedl"), rows("q=1007,1002,1100&sort=job"), rows("user=bob")],
        [&["job", "1003"][..], &["job", "1002", "1007", "1100"], &["job"]]
    );

    let walk = |query: &str, between_pages: &dyn Fn()| {
        let (mut all, mut cursor) = (Vec::new(), json!("start"));
        while let Some(place) = cursor.as_str() {
            let answer = portal.api("alice", &format!("/jobs?{query}&cursor={place}"));
            assert!(answer["next"].is_object(), "{answer}");
            all.extend(ids(&answer["ended"]));
            cursor = answer["next"]["cursor"].clone();
            between_pages();
        }
        all
    };
    assert_eq!(walk("q=eedl", &|| {}), ["1003"]);
    let another_ends = || {
        let job = lab.submit("--hold", "true");
        lab.root(&format!("scancel {}", job.id));
        portal.await_api(
            "alice",
            &format!("/jobs?q={}", job.id),
            |answer| columns(&answer["ended"], &["job"]),
            &job.id.to_string(),
        );
    };
    assert_eq!(
        walk("limit=1000", &another_ends),
        Vec::from_iter(in_csv.iter().map(u32::to_string))
    );
    let rising = walk("limit=1000&sort=end", &|| {});
    assert_eq!(
        (&rising[0][..], BTreeSet::from_iter(&rising).len(), rising.len()),
        ("1000", 11_112, 11_112)
    );
    assert_eq!(portal.get("alice", "/api/jobs?cursor=start&sort=name").status, 400);
}

#[scenario(slow)]
fn a_scripts_token_has_its_owners_rights_until_it_is_revoked() {
    let lab = Lab::of(1).release(layout::USUAL_RELEASE).config(BEHIND_PROXY).start();
    let story = |id, user: &str| Story {
        id,
        user: user.into(),
        start: lab.now() - 20_000,
        ..Story::default()
    };
    lab.add_history(
        [story(7, "alice"), story(8, "bob")].map(|story| (story.clone(), story.json())),
    );
    let (portal, browser) = (start(&lab), Browser::start());
    portal.open(&browser, "alice", "/jobs");
    browser.click("footer a[href$=tokens]");
    browser.type_into("[name=name]", &format!("nightly{ENTER}"));
    browser.await_text("code", "gpuacct_");
    let token = browser.texts("code").concat();
    let ask = |path: &str, body| {
        request(
            &format!("{ORIGIN}{path}"),
            &[("Authorization", &format!("Bearer {token}")), ("Content-Type", "application/json")],
            body,
        )
    };
    assert_eq!(
        ["/api/jobs/7", "/api/jobs/8", "/api/cluster", "/jobs"].map(|path| ask(path, None).status),
        [200, 404, 403, 401]
    );
    assert_eq!(ask("/api/tokens/new", Some(r#"{"name": "more"}"#)).status, 403);
    assert_eq!(
        lab.root(&format!(
            "cat ~/.local/state/gpuacct-portal/* /lab/log/portal.* | grep -ac -e '{token}' || true"
        )),
        "0"
    );

    browser.reload();
    browser.await_text("[role=alert]", "already");
    portal.kill();
    let portal = lab.start_portal("head", "root", "");
    assert_eq!(ask("/api/jobs/7", None).status, 200);
    let revoke_as_bob = portal.post("bob", "/api/tokens/1/revoke", "application/json", "{}");
    assert_eq!((revoke_as_bob.status, &portal.api("bob", "/tokens")["tokens"]), (404, &json!([])));
    portal.open(&browser, "alice", "/tokens");
    assert_eq!(browser.texts("#tokens strong"), ["nightly"]);
    browser.click("#tokens button");
    browser.await_text("#tokens", "There are none.");
    assert_eq!(ask("/api/jobs/7", None).status, 401);
}

#[scenario(slow)]
fn searches_counts_links_and_slips_keep_to_what_the_visitor_meant() {
    let lab = Lab::of(2).release(layout::USUAL_RELEASE).config(BEHIND_PROXY).start();
    lab.root(month::ASSOCIATIONS);
    let named = |id, name: &str| Story {
        id,
        name: name.into(),
        start: lab.now() - 20_000,
        ..Story::default()
    };
    let own = [
        named(2, "other"),
        named(3, "waste"),
        named(4, "my long run 2"),
        named(5, "my long run 3"),
        Story { xids: vec![79], ..named(6, "unlucky") },
    ];
    lab.add_history(
        month::up_to(lab.now(), 2)
            .into_iter()
            .chain(own.map(|story| (story.clone(), story.json()))),
    );
    lab.root(r#"printf '#!/bin/sh\nTZ=Asia/Tokyo exec /usr/bin/gpuacct-portal\n' >/usr/local/bin/gpuacct-portal; chmod +x /usr/local/bin/gpuacct-portal"#);
    let (portal, browser) = (start(&lab), Browser::start());

    let found = |typed: &str| {
        portal.open(&browser, "alice", "/jobs");
        browser.type_into("[name=q]", &format!("{typed}{ENTER}"));
        until("the search", || {
            browser.eval("location.search.includes('q=') && document.readyState == 'complete'")
                == true
        });
        browser.texts("td.job").join(" ")
    };
    assert_eq!(
        ["waste", "my long run 2", "long run 2", "LONG RUN", "unlucky hardware fault"].map(found),
        ["3", "4", "4", "5 4", "6"]
    );
    assert!(
        found("hardware fault").starts_with('6')
            && browser.texts(".badge").iter().all(|badge| badge == "hardware fault")
    );
    assert!(
        found("usr:alice").is_empty()
            && browser.texts("#ended").concat().contains("There is no field usr.")
    );
    assert!(browser.texts("footer").concat().contains("Times are in Asia/Tokyo (UTC+09:00)"));

    // Some jobs run across each end of the period.
    let day = |ago: u32| lab.root(&format!("TZ=Asia/Tokyo date -d '-{ago} days' +%F"));
    let midnight = |ago| lab.root(&format!("date -d '{} 00:00 +0900' +%FT%T", day(ago)));
    let period = format!("from={}&to={}", day(12), day(9));
    let of_command = gpuacct(
        &lab,
        "root",
        &format!("jobs -a -A physics -S {} -E {}", midnight(12), midnight(8)),
    );
    let listed = |more: &str| {
        BTreeSet::from_iter(ids(
            &portal.api("carol", &format!("/jobs?limit=1000&{period}{more}"))["ended"]
        ))
    };
    assert_eq!(listed(""), BTreeSet::from_iter(ids(&of_command)));
    let everyones = |more: &str| {
        portal.api("dave", &format!("/jobs?{period}{more}"))["counts"]["ended"].as_u64()
    };
    assert!(
        everyones("&when=ended") < everyones("")
            && everyones("")
                == portal.api("dave", &format!("/usage?{period}"))["total"]["jobs"].as_u64()
    );

    for visitor in ["carol", "dave"] {
        portal.open(&browser, visitor, &format!("/accounts/physics?{period}"));
        let jobs = browser.texts("#by_user td.jobs")[0].clone();
        browser.click("#by_user td.user a");
        browser.await_text("#ended .count", &format!("{jobs} job"));
        let address = browser.eval("location.search").to_string();
        assert!(
            address.contains(&period)
                && address.contains("account=physics")
                && address.contains("user="),
            "{address}"
        );
    }
    for (path, link) in [
        ("/users", "td.user a"),
        ("/nodes", "#nodes td.node a"),
        ("/accounts", "td.account a"),
        ("/usage", ".tabs a[href*=software]"),
    ] {
        portal.open(&browser, "dave", &format!("{path}?{period}"));
        browser.click(link);
        until("the next page", || browser.eval("location.pathname") != path);
        assert_eq!(browser.eval("location.search"), format!("?{period}"), "{path}");
    }

    for (path, cure, kept) in [
        (
            "/jobs?q=train&from=2026-02-30&state=FAILED",
            "from must be a day of the calendar, such as 2026-03-14, and not 2026-02-30.",
            "train FAILED  2026-02-30 ",
        ),
        (
            "/jobs?q=verdict:wastefull",
            "verdict takes efficient, wasteful,",
            "verdict:wastefull    ",
        ),
        (
            "/usage?from=2026-03-09&to=2026-03-01",
            "from must not be after to.",
            "2026-03-09 2026-03-01",
        ),
        ("/users?form=2026-03-09", "There is no parameter form", " "),
        ("/compare?a=2&b=99", "no such job", "2 99"),
    ] {
        portal.open(&browser, "dave", path);
        assert!(
            browser.texts("[role=alert]").concat().contains(cure),
            "{path}: {:?}",
            browser.texts("main")
        );
        assert_eq!(
            browser.eval("all('main :is(input, select)').map(field => field.value).join(' ')"),
            kept,
            "{path}"
        );
    }
    browser.eval("all('[name=b]')[0].value = ''");
    browser.type_into("[name=b]", &format!("3{ENTER}"));
    browser.await_text("h1", "Jobs 2 and 3");
}

#[scenario(slow)]
fn a_site_can_limit_the_index_by_age_or_size_and_its_sums_stay_whole() {
    let lab = Lab::of(1).release(layout::USUAL_RELEASE).config(BEHIND_PROXY).start();
    lab.add_history(month::up_to(lab.now(), 6));
    let mut portal = start(&lab);
    let jobs = |portal: &Portal| portal.get("root", "/jobs?csv=ended").text().lines().count() - 1;
    let (mut before, mut first_day) = (jobs(&portal), String::new());
    assert_eq!(before, month::up_to(lab.now(), 6).len());
    for limit in ["index_days = 25", "index_mib = 2"] {
        portal.kill();
        lab.set_config(&format!("{BEHIND_PROXY}{limit}"));
        portal = lab.start_portal("head", "root", "");
        let usage = || portal.api("root", "/usage?from=2025-01-01");
        until("the oldest days to go, and the sums to be the command's", || {
            let (usage, day) =
                (usage(), |usage: &Value| usage["period"]["from"].as_str().unwrap().to_owned());
            let total = &gpuacct(&lab, "root", &format!("summary -S {}", day(&usage)))["total"][0];
            let hours = |total: &Value| total["allocated_gpu_hours"].as_f64().map(f64::round);
            day(&usage) > first_day
                && jobs(&portal) < before
                && total["jobs"] == jobs(&portal)
                && usage["total"]["jobs"] == total["jobs"]
                && hours(&usage["total"]) == hours(total)
        });
        (before, first_day) =
            (jobs(&portal), usage()["period"]["from"].as_str().unwrap().to_owned());
        assert!(
            before > 100
                && (limit.contains("mib") || first_day == lab.root("date -d '-24 days' +%F")),
            "{limit}: {before} from {first_day}"
        );
    }
    let used = "import sqlite3; print(*sqlite3.connect('/root/.local/state/gpuacct-portal/index.db').execute('select (page_count - freelist_count) * page_size from pragma_page_count, pragma_freelist_count, pragma_page_size').fetchone())";
    until("the index to fit", || {
        lab.root(&format!("python3 -c \"{used}\"")).parse::<u64>().unwrap() <= 2 << 20
    });
}
