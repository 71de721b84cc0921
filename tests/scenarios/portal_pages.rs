//! The portal's pages in Chromium. Screenshots of them are left in target/tmp.

use std::collections::BTreeSet;
use std::path::Path;

use gpuacct_lab::portal::{BEHIND_PROXY, ORIGIN, OWN_USER};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, layout, month, until};
use gpuacct_marks::scenario;
use serde_json::json;

const MARKUP: &str = "\"></script><img src=x onerror=document.title='ran'><!--";
const RATES: &str =
    "[cost]\ncurrency = 'EUR'\nhardware_per_gpu_hour = 1.2\nco2_grams_per_kwh = 300\n";
const RELAY: &str = "[relay]\nhosts = ['n1']\nreport_secs = 2\n[idle]\nwarn_secs = 3600\n";
const ENTER: &str = "\u{E007}";

/// Job 900 hung, had steps and a fault, and has markup wherever a user can put it.
fn lab_with_a_month() -> Lab {
    let lab = Lab::of(3)
        .release(layout::USUAL_RELEASE)
        .config(
            &format!("{BEHIND_PROXY}public = true\n{RATES}{RELAY}")
                .replace("refresh_secs = 1", "refresh_secs = 3"),
        )
        .start();
    lab.root(&format!("{}; {OWN_USER}", month::ASSOCIATIONS));
    let odd = Story::with(|story| {
        (story.id, story.start, story.name, story.program) =
            (900, lab.now() - 20_000, MARKUP.into(), MARKUP);
        (story.gpus, story.xids, story.labels) =
            (vec![vec![Some(90); 2]], vec![31], vec![(MARKUP.into(), MARKUP.into())]);
        story.host_detail.software.modules.insert(MARKUP.into());
        story.hang(3000);
        story.pipeline(5);
    });
    lab.add_history(month::up_to(lab.now(), 3).into_iter().chain([(odd.clone(), odd.json())]));
    lab.start_relay("n1");
    lab
}

#[scenario(slow)]
fn every_page_fits_a_phone_passes_axe_in_both_themes_and_leads_only_to_pages() {
    let lab = lab_with_a_month();
    lab.submit(
        "-N2 --gres=gpu:2 -A physics",
        &format!("srun gpuload --secs 900 --mib 30000 # {MARKUP}"),
    );
    lab.submit("-N3 --gres=gpu:4 -A physics", "true");
    let (portal, browser) = lab.portal_and_browser();
    portal.post(
        "dave",
        "/api/jobs/900/notes",
        "application/json",
        &json!({"text": MARKUP}).to_string(),
    );
    portal.await_api(
        "dave",
        "/jobs/1",
        |answer| answer["readings"].is_object().to_string(),
        "true",
    );
    portal.await_api(
        "dave",
        "/nodes",
        |answer| answer["faults"][0].is_object().to_string(),
        "true",
    );
    let of_users = [
        "/jobs",
        "/jobs/1",
        "/jobs/2",
        "/jobs/1/script",
        "/jobs/900",
        "/users/alice",
        "/compare?a=900&b=1",
    ]
    .map(|path| ("alice", path));
    let of_staff = [
        "/cluster",
        "/usage",
        "/users",
        "/accounts",
        "/nodes",
        "/nodes/n1",
        "/software",
        "/mig",
        "/warnings",
        "/notes",
        "/demand",
        "/tokens",
        "/users/bob",
    ]
    .map(|path| ("dave", path));
    let others = [
        ("carol", "/accounts/physics"),
        ("carol", "/jobs?verdict=wasteful&user=user04"),
        ("", "/public"),
    ];
    for (user, path) in of_users.into_iter().chain(of_staff).chain(others) {
        for (width, scheme) in [(360, "dark"), (1200, "light")] {
            browser.look_as(width, scheme);
            portal.open(&browser, user, path);
            let name =
                format!("portal{}-{width}.png", path.replace(|c: char| !c.is_alphanumeric(), "-"));
            browser.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
            browser.unfold();
            assert_eq!(browser.eval("document.documentElement.scrollWidth"), width, "{path}");
            // A live page would change under the checker.
            browser.eval("(window.fetch = () => new Promise(() => {}), 0)");
            assert_eq!(browser.accessibility_faults(), json!([]), "{path} at {width}");
        }
        assert_eq!(browser.eval(&format!("performance.getEntriesByType('resource').filter(file => !file.name.startsWith('{ORIGIN}/'))")), json!([]));
        assert_eq!((browser.complaints(), browser.texts("img")), Default::default(), "{path}");
        let text = browser.eval("all('main')[0].textContent").to_string();
        assert!(
            !["NaN", "undefined", "null", "[object"].iter().any(|word| text.contains(word)),
            "{path}: {text}"
        );
        assert_eq!(
            text.contains("onerror"),
            ["/jobs", "/jobs/1/script", "/jobs/900", "/compare?a=900&b=1", "/software", "/notes"]
                .contains(&path),
            "{path}"
        );
        let links: Vec<String> = serde_json::from_value(browser.eval("all('a[href], [data-href]').map(link => new URL(link.dataset.href ?? link.href, location).href)")).unwrap();
        // One of each shape will do.
        let mut shapes = BTreeSet::new();
        for link in links.iter().filter(|link| shapes.insert(link.replace(char::is_numeric, ""))) {
            until(&format!("{link} on {path} to be answered"), || {
                let status = portal.get(user, link.strip_prefix(ORIGIN).unwrap()).status;
                assert!(
                    [200, 303, 429].contains(&status) || link.ends_with("/login"),
                    "{link} on {path}: {status}"
                );
                status != 429
            });
        }
    }
}

#[scenario(slow)]
fn a_job_is_found_zoomed_compared_and_followed_by_mouse_and_keyboard() {
    let lab = lab_with_a_month();
    let (portal, browser) = lab.portal_and_browser();
    let await_title = |start: &str| {
        until(start, || {
            browser.texts("h1").concat().starts_with(start)
                && browser.eval("document.readyState") == "complete"
        })
    };
    portal.open(&browser, "dave", "/jobs");
    browser.type_into("[name=q]", &format!("100002, 900 100010{ENTER}"));
    until("the pasted ids", || browser.texts("td.job").len() == 3);
    browser.click("#ended th a");
    until("them to be sorted", || browser.texts("td.job") == ["900", "100002", "100010"]);
    assert_eq!(browser.eval("location.search"), "?q=100002%2C+900+100010&sort=job");
    browser.type_into("td.job a", ENTER);
    await_title("Job 900");
    browser.unfold();

    let chart = |name: &str| format!(".readable[aria-label^='{name}']");
    let reading = |name| browser.texts(&format!("{} .readout", chart(name))).concat();
    browser.type_into(&chart("Utilisation"), "\u{E014}\u{E014}");
    let span = reading("Utilisation").replace("90 %", "");
    assert_eq!(
        [reading("Power"), reading("GPU memory")],
        [format!("{span}610 W"), format!("{span}60 GiB")]
    );
    assert!(reading("GPU time").contains("90 % working"), "{}", reading("GPU time"));
    let marks = browser.eval(&format!(
        "['.stall', 'path.fault'].map(mark => all(`{} ${{mark}}`).length)",
        chart("Power")
    ));
    assert_eq!(marks, json!([1, 1]));
    let columns = || browser.texts(&format!("{} .column", chart("Power"))).len();
    let whole = columns();
    browser.drag(&chart("Utilisation"), [0.2, 0.4]);
    until("all charts to be zoomed", || {
        columns() < whole / 2 && browser.eval("location.search.includes('zoom_to')") == true
    });
    browser.go_to(browser.eval("location.href").as_str().unwrap());
    browser.unfold();
    assert!(columns() < whole / 2);
    browser.type_into(".zoom button:last-of-type", ENTER);
    until("the whole job", || columns() == whole);

    portal.open(&browser, "dave", "/jobs/900");
    browser.type_into("textarea", "asked them");
    browser.press(&format!("\u{E004}{ENTER}"));
    until("the note", || browser.texts(".note p").contains(&"asked them".to_owned()));
    browser.type_into("[name=b]", &format!("100002{ENTER}"));
    await_title("Jobs 900 and 100002");
    portal.open(&browser, "dave", "/usage");
    browser.type_into(".readable", &format!("\u{E014}{ENTER}"));
    await_title("Jobs");
    portal.open(&browser, "dave", "/nodes/n2");
    browser.press_in(".readable", &format!("\u{E014}{ENTER}"));
    await_title("Job 10");

    let job = lab.submit("--gres=gpu:1 --hold", "gpuload --secs 900 & pause");
    portal.await_api(
        "alice",
        "/jobs/1",
        |answer| answer["queue"]["reason"].to_string(),
        "\"JobHeldUser\"",
    );
    portal.open(&browser, "alice", "/jobs/1");
    browser.eval("window.isSamePage = true");
    lab.root("scontrol release 1");
    until("its figures so far", || browser.texts("#now").concat().starts_with("Now: working"));
    browser.unfold();
    until("its GPU's own line", || browser.texts(".legend").concat().contains("GPU 0"));
    assert_eq!(browser.eval("window.isSamePage"), true);
    browser.eval("all('form[method=post]')[0].requestSubmit()");
    until("the snooze", || browser.texts("main p").concat().contains("It is snoozed until"));
    job.resume().outcome();
    assert_eq!(browser.complaints(), [(); 0].map(serde_json::Value::from));
}
