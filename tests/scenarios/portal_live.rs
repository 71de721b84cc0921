//! Live pages and forms in Chromium: they follow the job, keep the visitor's place, and do a thing once.

use gpuacct_lab::browser::Browser;
use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER, columns};
use gpuacct_lab::{Lab, layout, until};
use gpuacct_marks::scenario;
use serde_json::json;

const RELAY: &str = "[relay]\nhosts = ['n1']\nreport_secs = 2\n";

fn lab(config: &str) -> Lab {
    let lab = Lab::of(1).release(layout::USUAL_RELEASE).config(config).start();
    lab.root(OWN_USER);
    lab.start_relay("n1");
    lab
}

/// Waits until the job's figures have been drawn anew twice.
fn await_news(browser: &Browser) {
    let figures = || browser.eval("all('[data-chart=job]')[0].dataset.figures");
    for _ in 0..2 {
        let before = figures();
        until("newer figures", || figures() != before);
    }
    browser.settle();
}

#[scenario(slow)]
fn a_live_page_follows_in_place_and_says_when_it_does_not() {
    let lab = lab(&format!("{BEHIND_PROXY}{RELAY}"));
    let (portal, browser) = lab.portal_and_browser();
    lab.submit("--gres=gpu:2 -J first", "gpuload --secs 900");
    portal.await_api(
        "alice",
        "/jobs/1",
        |answer| answer["readings"].is_object().to_string(),
        "true",
    );
    browser.look_as(400, "light");
    portal.open(&browser, "root", "/jobs/1");
    browser.unfold();
    assert_eq!(browser.texts("#live span"), ["Live"]);

    let gpus = "[data-key=GPUs]";
    (0..2).for_each(|_| browser.click(&format!("{gpus} th:nth-child(4) button")));
    browser.type_into("textarea", "half a thought");
    let place = format!(
        "[document.activeElement.tagName, all('textarea')[0].value, all('details.fold').every(fold => fold.open), all('{gpus} .scroll')[0].scrollLeft, all('{gpus} td')[1].textContent]"
    );
    browser.eval(&format!("all('{gpus} .scroll')[0].scrollLeft = 60"));
    let top = || browser.eval("all('textarea')[0].getBoundingClientRect().top").as_f64().unwrap();
    let before = top();
    await_news(&browser);
    assert_eq!(browser.eval(&place), json!(["TEXTAREA", "half a thought", true, 60, "1"]));
    assert!((top() - before).abs() < 2.0, "{before} {}", top());

    let chart = ".readable[aria-label^='GPU time']";
    browser.press_in(chart, "\u{E014}\u{E014}");
    let chosen = || {
        browser.eval(&format!(
            "all(`{chart} .chosen`).map(({{dataset}}) => [+dataset.from, +dataset.to])[0]"
        ))
    };
    let [from, _] = [0, 1].map(|end| chosen()[end].as_i64().unwrap());
    await_news(&browser);
    let (span, readout) = (chosen(), browser.texts(&format!("{chart} .readout")).concat());
    assert!(
        span[0].as_i64() <= Some(from) && Some(from) < span[1].as_i64() && !readout.is_empty(),
        "{from} {span} {readout} {}",
        browser.eval("JSON.parse(all('[data-chart=job]')[0].dataset.figures).slices")
    );
    assert_eq!(browser.eval(&format!("document.activeElement.matches(`{chart}`)")), true);

    // A selection holds up only what is selected.
    browser.eval("getSelection().selectAllChildren(all('h1')[0])");
    await_news(&browser);
    browser.eval("getSelection().selectAllChildren(all('.subtitle')[0])");
    let selected = browser.eval("getSelection().toString()");
    browser.await_text("#live", "Paused where you have selected");
    await_news(&browser);
    assert_eq!(browser.eval("getSelection().toString()"), selected);
    browser.eval("getSelection().removeAllRanges()");
    browser.await_text("#live", "Live");

    browser.click("#live button");
    browser.await_text("#live", "Paused since 20");
    browser.click("#live button");
    browser.click("a[href*='/script']");
    browser.await_text("h1", "Script of job 1");
    browser.back();
    await_news(&browser);

    portal.open(&browser, "alice", "/jobs");
    browser.type_into("[name=q]", "fir");
    browser.eval("(window.link = all('td.job a')[0]).focus()");
    lab.submit("--gres=gpu:1 -J second", "gpuload --secs 900");
    browser.await_text("td.job", "2 1");
    assert_eq!(
        browser
            .eval("[document.activeElement == link, link.textContent, all('[name=q]')[0].value]"),
        json!([true, "1", "fir"])
    );
    assert_eq!(browser.complaints(), [(); 0].map(serde_json::Value::from));
    portal.kill();
    browser.await_text("#live", "Not updated since 20");
    let _portal = lab.start_portal("n1", "gpuacct", "");
    browser.await_text("#live", "Live");
}

#[scenario(slow)]
fn a_snooze_shows_at_once_beside_the_warning_and_a_form_acts_once() {
    let policy = format!("{RELAY}[idle]\nwarn_secs = 5\ncancel_secs = 3000\n");
    let lab = lab(&format!("{}{policy}", BEHIND_PROXY.replace("= 1", "= 3600")));
    lab.submit("--gres=gpu:1", "sleep 900");
    until("the warning", || lab.on("n1", "gpuacct now -nP -o policy") == "to be cancelled");
    // This portal asks squeue only once, so it knows of the snooze from itself.
    let (portal, browser) = lab.portal_and_browser();
    portal.open(&browser, "alice", "/jobs/1");
    assert!(browser.texts("#now #policy")[0].starts_with("It will be cancelled at 20"));
    assert!(browser.texts("main")[0].contains("due to be cancelled"));
    browser.click("#snooze button");
    browser.await_text("#now #policy", "It is snoozed until 20");
    let page = browser.texts("main").concat();
    assert!(!page.contains("to be cancelled") && !page.contains("will be cancelled"), "{page}");
    let comment = || lab.root("squeue -h -j 1 -o %k");
    let (snoozed, then) = (comment(), lab.now());
    until("a later second", || lab.now() > then + 1);
    browser.reload();
    assert!(comment() == snoozed && snoozed.contains("snooze=20"), "{snoozed}");
    assert!(!lab.run("n1", "alice", "gpuacct show 1").contains("due to be cancelled"));
    portal.open(&browser, "alice", "/jobs");
    assert!(browser.texts("td.now")[0].contains("snoozed until "));

    portal.open(&browser, "alice", "/jobs/1");
    browser.click("#wake");
    until("the snooze to end", || {
        !comment().contains("snooze=20") && browser.texts("#snooze button") == ["Snooze"]
    });
    browser.type_into("#snooze [name=time]", "?\u{E007}");
    browser.await_text("[role=alert]", "write it as 2h");
    assert_eq!(browser.eval("all('[name=time]')[0].value"), "2h?");

    for path in ["/jobs/1", "/nodes/n1"] {
        portal.open(&browser, "root", path);
        browser.type_into("textarea", "asked them");
        // The second one gets past the page's own guard.
        browser.eval("(form => fetch(form.action, {method: 'POST', body: new URLSearchParams(new FormData(form))}).then(() => form.requestSubmit()))(all('#notes form').at(-1))");
        browser.await_text(".note", "asked them");
        let texts = || columns(&portal.api("root", path)["notes"], &["text"]);
        assert_eq!(texts(), "asked them");
        browser.click(".note button");
        browser.await_text(".note", "Deleted by root");
        assert_eq!((texts(), browser.eval("location.pathname")), (String::new(), json!(path)));
        browser.click(".note button");
        browser.await_text(".note", "asked them");
    }
    assert_eq!(
        columns(&portal.api("root", "/notes")["notes"], &["user", "job", "node"]),
        "||n1 alice|1|"
    );
}
