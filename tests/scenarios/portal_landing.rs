//! What each kind of visitor sees first, in Chromium.

use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, layout, month, until};
use gpuacct_marks::scenario;
use gpuacct_record::{Cause, Output};
use serde_json::json;

const CONFIG: &str = "[advice]\nmin_secs = 8\nhung_secs = 8\n[relay]\nhosts = ['n1']\nreport_secs = 2\n[cost]\nco2_grams_per_kwh = 0.00001\n";

fn lab(nodes: usize, more: impl FnOnce(i64) -> Vec<Story>) -> Lab {
    let lab = Lab::of(nodes)
        .release(layout::USUAL_RELEASE)
        .config(&format!("{BEHIND_PROXY}{CONFIG}"))
        .start();
    lab.root(&format!("{}; {OWN_USER}", month::ASSOCIATIONS));
    lab.add_history(
        month::up_to(lab.now(), nodes)
            .into_iter()
            .chain(more(lab.now()).into_iter().map(|story| (story.clone(), story.json()))),
    );
    lab.start_relay("n1");
    lab
}

#[scenario(slow)]
fn a_user_a_coordinator_and_staff_each_land_on_their_own_question() {
    let lab = lab(3, |_| Vec::new());
    lab.submit("--gres=gpu:1 -A physics -w n1", "gpuload --secs 900 --util 92");
    lab.submit("--gres=gpu:2 -A physics -w n1", "sleep 900");
    lab.submit_as(
        "bob",
        "--gres=gpu:1 -w n1",
        "gpuload --secs 4; gpuload --profile waiting --secs 900",
    );
    lab.submit("--hold -A physics", "true");
    lab.submit_as("bob", "--gres=gpu:1 -w n2", "gpuload --secs 1; gpusim xid 0 79; sleep 900");
    let (portal, browser) = lab.portal_and_browser();

    portal.open(&browser, "dave", "/");
    assert_eq!(
        browser.texts("h2")[..4],
        ["Failed GPUs", "Idle and hung jobs", "The last day", "Top wasters"]
    );
    assert_eq!(browser.texts(".banner nav a"), ["Cluster", "Reports", "Mine"]);
    browser.await_text("#failed_gpus", "the GPU fell off the bus");
    browser.await_text("#standing_still td.job", "2 3");
    browser.await_text("#standing_still td.now", "hung for");
    browser.await_text("#last_day h3", "normal");
    assert_eq!(browser.texts("#last_day .column").len(), 24);
    assert!(
        browser.texts("#wasters td.job").starts_with(&["2".into()])
            && !browser.texts("#wasters td.job").contains(&"1".into())
    );
    assert_eq!(browser.texts("#waiting td.reason"), ["held by its owner"]);
    let hours = |rows: &serde_json::Value| {
        rows.as_array().unwrap()[..23]
            .iter()
            .flat_map(|row| row.as_object().unwrap())
            .filter(|(key, _)| key.ends_with("gpu_hours"))
            .filter_map(|(_, hours)| hours.as_f64())
            .sum::<f64>()
    };
    let last_day = portal.api("dave", "/cluster")["last_day"].clone();
    let [from, to] =
        [0, 23].map(|nth| lab.root(&format!("date -d @{} +%FT%T", last_day[nth]["hour"])));
    let by_command = crate::gpuacct(&lab, "root", &format!("summary -S {from} -E {to}"))["total"]
        [0]["allocated_gpu_hours"]
        .as_f64()
        .unwrap();
    assert!(
        (hours(&last_day) - by_command).abs() < 0.05 && by_command > 50.0,
        "{} {by_command}",
        hours(&last_day)
    );

    lab.root("scancel 5; scontrol update NodeName=n2 State=DRAIN Reason='for repair'");
    browser.click("#failed_gpus td.node a");
    browser.await_text("#tickets code", "Serial number: 16500");
    browser.await_text("#jobs .outage title", "for repair");
    assert!(
        browser.texts("#jobs path.fault title").concat().contains("Xid 79 on n2 GPU 0")
            && browser.texts("#tickets button") == ["Copy"]
    );
    portal.open(&browser, "dave", "/users/alice");
    assert_eq!(browser.texts("#running td.job"), ["2", "1"]);
    let worst = portal.api(
        "dave",
        &format!(
            "/jobs?user=alice&verdict=wasteful&sort=-wasted_gpu_hours&limit=5&from={}",
            lab.root("date -d '-29 days' +%F")
        ),
    );
    assert_eq!(
        browser.texts("#worst td.job").join(" "),
        gpuacct_lab::portal::columns(&worst["ended"], &["job"])
    );

    portal.open(&browser, "alice", "/");
    assert_eq!(
        browser.texts("h2"),
        ["Running and in the queue", "The change that would save you most", "Ended"]
    );
    assert_eq!(browser.texts("#queued td.state"), ["running", "running", "in the queue"]);
    assert_eq!(
        portal.api("alice", "/jobs")["changes"],
        json!([portal.api("alice", "/users/alice")["changes"][0]])
    );

    portal.open(&browser, "carol", "/");
    assert_eq!(
        [&browser.texts("h1")[..], &browser.texts("h2")[..2]].concat(),
        ["Account physics", "Grants", "Who wastes, and why"]
    );
    assert!(
        browser.texts("#by_user td.mostly")[0].contains(' ')
            && browser.texts("#allocation td.resource") == ["GPU-hours"]
    );
    assert_eq!(browser.texts("[data-key=co2_kg] .big"), ["<0.01"]);
    browser.click("[data-key=wasted_gpu_hours] .term");
    assert_eq!(
        browser.texts(":popover-open"),
        ["GPU time that was measured, and was idle or waiting."]
    );
    browser.eval("all('.chip').find(chip => chip.textContent == 'Last month').click()");
    let [first, next] = lab.last_month();
    let days = format!(
        "?from={}&to={}",
        lab.root(&format!("date -d @{first} +%F")),
        lab.root(&format!("date -d @{} +%F", next - 1))
    );
    until("last month", || browser.eval("location.search") == days);
    browser.await_text(".chip[aria-current]", "Last month");

    for (path, table) in [
        ("/accounts/physics", "by_user"),
        ("/nodes", "faults"),
        ("/software", "software"),
        ("/mig", "candidates"),
        ("/usage", "over_time"),
    ] {
        portal.open(&browser, "dave", path);
        assert_eq!(browser.eval("all('th').filter(th => !th.querySelector('a[href*=sort]') || !th.title).map(th => th.textContent).filter(text => text != 'GPU time')"), json!([]), "{path}");
        let column = browser.eval(&format!("all('#{table} td.number')[0].cellIndex + 1"));
        for way in ["descending", "ascending"] {
            browser.eval(&format!("all('#{table} th:nth-child({column}) a')[0].click()"));
            until(way, || {
                browser.eval(&format!("all('#{table} th:nth-child({column})')[0]?.ariaSort")) == way
            });
        }
        let figures: Vec<f64> = browser
            .texts(&format!("#{table} td:nth-child({column})"))
            .iter()
            .filter_map(|text| text.replace(',', "").parse().ok())
            .collect();
        assert!(
            figures.is_sorted() && (figures.len() > 1 || table == "candidates"),
            "{path}: {figures:?}"
        );
    }
}

#[scenario(slow)]
fn a_jobs_page_leads_with_how_it_went_and_no_failure_or_hang_looks_good() {
    let lab = lab(1, |now| {
        let story = |id: u32, change: fn(&mut Story)| {
            let mut story = Story {
                id,
                name: format!("job{id}"),
                start: now - 90_000 + i64::from(id) * 11_000,
                ..Story::default()
            };
            change(&mut story);
            story
        };
        vec![
            story(1, |story| {
                (story.name, story.state) = ("llama".into(), "TIMEOUT");
                story.train(100, (0, 900), 10);
            }),
            story(2, |story| {
                story.name = "llama".into();
                story.train(100, (800, 1700), 10);
            }),
            story(3, |story| story.state = "FAILED"),
            story(4, |story| {
                (story.state, story.gpus) = ("FAILED", vec![vec![Some(90), None]]);
                story.output = Some(Output {
                    cause: Some(Cause { kind: "missing_module".into(), ..Cause::default() }),
                    ..Output::default()
                });
            }),
            story(5, |story| {
                (story.gpus, story.xids) = (vec![vec![Some(100); 4]], vec![31]);
                story.hang(3000);
                story.pipeline(5);
            }),
        ]
    });
    let (portal, browser) = lab.portal_and_browser();
    let signs = |selector: &str| {
        browser.eval(&format!("all('{selector}').filter(one => one.offsetWidth).map(one => getComputedStyle(one, '::before').content[1] + one.textContent.split(':')[0]).join()"))
    };
    browser.look_as(360, "dark");
    portal.open(&browser, "alice", "/jobs?q=1,2,3,4,5&sort=job");
    assert_eq!(signs(".badge"), "■timed out,✓efficient,✕failed,✕failed, wasteful,‖hung");
    portal.open(&browser, "alice", "/compare?a=3&b=1");
    assert_eq!(signs(".verdict p:first-child"), "✕Failed,■Timed out");

    browser.look_as(1200, "light");
    portal.open(&browser, "alice", "/jobs/4");
    let next = lab.run("head", "alice", "gpuacct show 4 | sed -n 's/^Next: //p'");
    assert!(
        browser.texts(".next")[0].contains(&next)
            && next.contains("module")
            && !browser.texts("ol li").is_empty(),
        "{next}"
    );

    portal.open(&browser, "alice", "/jobs/5");
    let height = browser.eval("document.body.scrollHeight").as_u64().unwrap();
    assert!(height < 1600, "{height}");
    assert_eq!(browser.texts(".account + .legend span[title]"), ["70 % working", "30 % waiting"]);
    let chart = ".readable[aria-label^='GPU time']";
    assert!(
        browser
            .texts(&format!("{chart} .column title"))
            .last()
            .unwrap()
            .ends_with("hung, 100 % waiting")
    );
    assert_eq!(
        browser.eval(&format!(
            "['.step', '.stall', 'path.fault'].map(mark => all(`{chart} ${{mark}}`).length)"
        )),
        json!([10, 1, 1])
    );
    let colour =
        |selector: &str| browser.eval(&format!("getComputedStyle(all(`{selector}`).at(-1)).fill"));
    browser.unfold();
    let waiting = colour(&format!("{chart} rect:is(.working, .waiting)"));
    assert!(
        waiting != colour(&format!("{chart} rect.working"))
            && waiting == colour("svg[aria-label*='each GPU'] rect")
            && waiting == colour(".account .waiting")
    );
    portal.open(&browser, "alice", "/users/alice");
    assert_eq!(colour("#over_time .readable rect.waiting"), waiting);

    portal.open(&browser, "alice", "/jobs/2");
    assert_eq!(
        browser.texts("#compare :is(span, a)"),
        ["Compare with an earlier job of this run", "1, timed out"]
    );
    browser.click("#compare a");
    browser.await_text("h1", "Jobs 2 and 1");
}
