//! The pages, in headless Chromium. Screenshots of them are left in target/tmp.

use std::path::{Path, PathBuf};

use gpuacct_lab::browser::Browser;
use gpuacct_lab::story::{Story, week};
use gpuacct_lab::until;
use gpuacct_record::packing::unpack;

use crate::{dump_of, printed, site};

const MARKUP: &str = "</script><img src=x onerror=document.title='ran'><!--";

fn page(name: &str, words: &str, dump: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.html"));
    printed(&format!("html {words} -o {}", path.display()), dump);
    path
}

/// In each theme and at each width it loads nothing, complains of nothing and fits the screen.
fn look_at(browser: &Browser, page: &Path) {
    let mut backgrounds = Vec::new();
    for (width, scheme) in [(360, "light"), (1200, "dark"), (1200, "light")] {
        browser.look_as(width, scheme);
        browser.open(page);
        browser.screenshot(&page.with_extension(format!("{scheme}-{width}.png")));
        browser.unfold();
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), width);
        assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
        assert_eq!(browser.complaints(), [(); 0].map(serde_json::Value::from));
        let text = browser
            .eval("all('main').map(main => main.textContent + main.innerHTML).join()")
            .to_string();
        assert!(
            !["NaN", "undefined", "null", "[object"].iter().any(|word| text.contains(word)),
            "{text}"
        );
        assert_eq!(browser.accessibility_faults(), serde_json::json!([]), "{}", page.display());
        backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[1], backgrounds[2]);
}

#[test]
fn a_hung_jobs_page_has_its_stall_and_steps_and_the_review_shows_the_waiting() {
    let dump = dump_of(&[Story::with(|story| {
        story.gpus = vec![vec![Some(100); 4]];
        story.hang(7000);
        story.pipeline(0);
    })]);
    let browser = Browser::start();
    look_at(&browser, &page("hung", "4242", &dump));
    assert!(browser.texts(".verdict p")[0].starts_with("Hung: from 2027-01-15T08:50:00 on"));
    assert!(browser.texts("li").iter().any(|line| line.ends_with("the GPUs waited for 01:56:40.")));
    assert!(browser.texts("h2").contains(&"Steps".to_owned()));
    look_at(&browser, &page("hung-review", "", &dump));
    assert_eq!(browser.eval("all('.meter.bare')[0].title"), "GPU-hours: 3.3 working, 7.8 waiting");
}

#[test]
fn a_jobs_page_has_verdict_findings_charts_tables_and_cost() {
    let story = Story::with(|story| {
        story.gpus = vec![
            vec![Some(92), Some(88), Some(41), Some(90)],
            vec![Some(85), Some(91), None, None],
        ];
        (story.idle_start_secs, story.cores, story.xids, story.idle_tail_secs) =
            (2400, 32, vec![31], 600);
    });
    let browser = Browser::start();
    look_at(&browser, &page("job", "4242", &dump_of(&[story])));
    assert_eq!(browser.texts(".verdict p")[0], "Wasteful: 12.8 of 22.2 GPU-hours went unused.");
    assert!(browser.texts("li")[0].starts_with("Serious: The job used only 6 of its 8 GPUs."));
    assert!(browser.texts("code")[0].starts_with("sbatch --dependency="));
    assert_eq!(
        browser.texts("h2"),
        [
            "Where the GPU time went",
            "What to change",
            "Notes",
            "Each GPU over time",
            "Utilisation",
            "GPU memory",
            "Power",
            "The parts of the GPU time",
            "Pipes",
            "Cost",
            "More figures",
            "Nodes",
            "GPUs"
        ]
    );
    let heat_map = "svg[aria-label*='each GPU']";
    assert_eq!(
        browser.texts(&format!("{heat_map} > text"))[..9].join(","),
        "n1 GPU 0,n1 GPU 1,n1 GPU 2,n1 GPU 3,n2 GPU 0,n2 GPU 1,n2 GPU 2,n2 GPU 3,Mean of all"
    );
    assert!(
        browser.texts(&format!("{heat_map} title")).iter().any(|title| title.ends_with(": 41 %"))
    );
    assert_eq!(
        browser.texts("svg[aria-label=Power] path.fault title"),
        ["Application fault: Xid 31 on n2 GPU 0 at 2027-01-15T10:05:00"]
    );
    assert!(browser.texts("tr").contains(&"Cloud equivalent\t88.89 EUR".to_owned()));
    assert_eq!(browser.texts(".ranking > div")[6..9], ["Tensor cores", "", "25 %"]);
}

#[test]
fn a_jobs_page_has_the_declared_figures_and_says_what_is_missing_from_them() {
    let browser = Browser::start();
    look_at(&browser, &page("figures", "4242", &crate::figures::two_nodes()));
    for row in [
        "Data read\t6.0 GiB\tsum of 2 nodes",
        "Threads\t24\tsum of 2 nodes",
        "Network sent\t5 MiB\t1 node only; the others are unknown",
    ] {
        assert!(browser.texts("tr").contains(&row.to_owned()), "{row}");
    }
}

#[test]
fn unknown_is_hatched_and_zero_is_not() {
    let browser = Browser::start();
    let marks = |id: &str| {
        look_at(&browser, &page(&format!("job-{id}"), id, &site()));
        let count = |selector| {
            browser.eval(&format!("all(`svg[aria-label*='each GPU'] {selector}`).length"))
        };
        (browser.texts(".big")[0].clone(), count("rect.unmeasured"), count("rect[fill]"))
    };
    assert_eq!(marks("5"), ("0 %".to_owned(), 0.into(), 1.into()));
    assert_eq!(marks("7"), ("unknown".to_owned(), 1.into(), 0.into()));
}

#[test]
fn the_review_has_every_chart_and_a_table_that_opens_each_job() {
    let browser = Browser::start();
    look_at(&browser, &page("review", "", &week(1200)));
    assert_eq!(
        browser.texts("h2"),
        [
            "Allocated and used, by day",
            "The spread of efficiency",
            "Top users",
            "Top accounts",
            "Accounts",
            "Demand",
            "GPU time by program",
            "MIG candidates",
            "Hardware faults by node",
            "Jobs on nodes",
            "Jobs with GPUs"
        ]
    );
    browser.type_into("input", "101199");
    browser.click("#jobs a");
    until("a job of the last pack to open", || {
        browser.texts("#job h1").concat().starts_with("Job 101199")
    });

    browser.open(&page("site", "", &site()));
    assert_eq!(browser.texts(".big")[..4], ["140", "58.6", "33 %", "64 %"]);
    assert_eq!(
        browser.texts("svg[aria-label*=day] title"),
        ["2027-01-15: 28.9 working, 55.2 idle, 50 unmeasured", "2027-01-16: 0.6 working, 5.4 idle"]
    );
    let ids = || browser.texts("#jobs a").join(" ");
    assert_eq!(ids(), "2 3 9 10 1 5 4 7 8");
    browser.click("#jobs th:nth-child(8) button");
    assert_eq!(ids(), "1 4 10 9 2 3 5 7 8");
    browser.click("option[value=wasteful]");
    browser.type_into("input", "BOB n2 exp");
    assert_eq!(ids(), "3");
    browser.click("#jobs a");
    until("the job to open", || browser.texts("#job code").concat().contains("nsys profile"));
    browser.click("#job > a");
    until("the review to be back", || browser.eval("all('#review')[0].hidden") == false);
    // The middle of the chart is on n2, late in the day, where job 3 ran.
    browser.eval("all('canvas')[0].dispatchEvent(new MouseEvent('click', {clientX: all('canvas')[0].getBoundingClientRect().right - 20, clientY: all('canvas')[0].getBoundingClientRect().top + 50}))");
    assert_eq!(browser.eval("location.hash"), "#job=3");
    assert!(browser.complaints().is_empty());
}

/// Jobs 101 to 112 of user1 to user12, each on the node of its number. Job 102 ran twice.
fn numbered_jobs() -> String {
    let story = |nth: u32| {
        Story::with(|story| {
            (story.id, story.user, story.first_node) = (100 + nth, format!("user{nth}"), nth);
            story.gpus = vec![vec![Some(u64::from(nth - 1) * 6)]];
            story.program = if nth == 5 { "gmx" } else { "python3" };
            story.xids = if nth == 7 { vec![79, 48] } else { Vec::new() };
        })
    };
    let again = Story { start: story(2).start + 50_000, ..story(2) };
    dump_of(&(1..=12).map(story).chain([again]).collect::<Vec<_>>())
}

#[test]
fn an_exact_name_wins_and_the_address_keeps_search_order_and_job() {
    let (browser, page) = (Browser::start(), page("numbered", "", &numbered_jobs()));
    let ids_at = |hash: &str| {
        browser.open(Path::new(&format!("{}?{}#{hash}", page.display(), hash.len())));
        browser.texts("#jobs a").join(" ")
    };
    for (hash, ids) in [
        ("q=n1", "101"),
        ("q=USER1", "101"),
        ("q=ser1&sort=user", "101 110 111 112"),
        ("q=gmx", "105"),
        ("q=109,%0A103 999&sort=-id", "109 103"),
        ("q=user:n1", ""),
        ("q=python&sort=nothing&page=9&verdict=efficient", "110 111 112"),
    ] {
        assert_eq!(ids_at(hash), ids, "{hash}");
    }

    ids_at("");
    browser.click("#jobs th:nth-child(3) button");
    browser.type_into("input", "ser");
    assert_eq!(browser.eval("location.hash"), "#q=ser&sort=user");
    assert!(ids_at("q=ser&sort=user").starts_with("101 102 102 103"));
    browser.click("#jobs tr:nth-child(3) a");
    until("the second attempt to open", || browser.texts("#job dd").concat().contains("21:53:20"));
    assert_eq!(browser.texts("#job h1").len(), 1);
    browser.click("#job > a");
    until("the list to be as it was", || browser.eval("location.hash") == "#q=ser&sort=user");

    ids_at("job=7");
    until("a refusal", || browser.texts("#job h1") == ["This review has no job 7."]);
    assert!(browser.complaints().is_empty());
}

#[test]
fn names_lead_to_their_jobs_and_a_phone_shows_the_waste_and_the_verdict() {
    let browser = Browser::start();
    browser.open(&page("links", "", &numbered_jobs()));
    assert_eq!(browser.texts("tr:has([href='#q=node%3An7']) td:nth-child(2)"), ["2", "2"]);
    for (link, ids) in
        [("#q=user%3Auser1", "101"), ("#q=program%3Agmx", "105"), ("#q=node%3An7", "107")]
    {
        browser.click(&format!("[href='{link}']"));
        until("the list to follow", || browser.texts("#jobs a").join(" ") == ids);
    }
    browser.look_as(360, "light");
    browser.settle();
    let in_sight =
        "all('#jobs th').filter(th => th.offsetWidth && th.getBoundingClientRect().right <= 360)";
    assert_eq!(
        browser.eval(&format!("{in_sight}.map(th => th.textContent).join()")),
        "Job,User,GPU-h wasted,Verdict"
    );
    browser.click(".wrapping a");
    until("the job that was hit", || browser.texts("#job h1") == ["Job 107: train"]);
}

#[test]
fn values_can_be_read_by_touch_and_key_even_at_0_and_each_time_axis_has_a_scale() {
    let browser = Browser::start();
    for (secs, width) in [(25, 360), (10_000, 1200), (50_000, 360), (200_000, 360), (900_000, 360)]
    {
        let story = Story::with(|story| {
            (story.secs, story.idle_start_secs) = (secs, secs / 2);
            story.gpus = vec![vec![Some(6)]];
        });
        browser.look_as(width, "light");
        browser.open(&page(&format!("values-{secs}"), "4242", &dump_of(&[story])));
        browser.unfold();
        let labels = "all('svg[role=img]').map(svg => svg.querySelectorAll('text[text-anchor=middle]').length)";
        assert_eq!(browser.eval(&format!("Math.min(...{labels}) >= 2")), true, "{secs} s");
    }
    let chart = ".readable[aria-label^=Utilisation]";
    let reading = || browser.texts(&format!("{chart} .readout")).concat();
    browser.click(&format!("{chart} rect.column"));
    assert_eq!(reading(), "2027-01-15 08:00:00 to 11:16:16, mean: 0 %");
    browser.type_into(chart, "\u{E010}");
    assert!(reading().ends_with("mean: 6 %"), "{}", reading());
    let fills = "all('svg[aria-label*=\"each GPU\"] rect').map(rect => rect.getAttribute('fill'))";
    assert_eq!(
        browser.eval(&format!("[{fills}[0], {fills}.at(-1)].join(' ')")),
        "#6b2d00 rgb(210,115,27)"
    );
}

#[test]
fn users_text_stays_text() {
    let story = Story::with(|story| {
        (story.name, story.user, story.account) = (MARKUP.into(), MARKUP.into(), MARKUP.into());
        (story.labels, story.program) = (vec![(MARKUP.into(), MARKUP.into())], MARKUP);
    });
    let browser = Browser::start();
    for (name, words) in [("markup-review", ""), ("markup-job", "4242")] {
        look_at(&browser, &page(name, words, &dump_of(std::slice::from_ref(&story))));
        assert!(browser.texts("bdi")[0] == MARKUP && browser.texts("img").is_empty());
    }
}

#[test]
fn an_anonymous_page_has_no_name_anywhere_in_its_file() {
    let story = Story::with(|story| {
        (story.id, story.name, story.first_node, story.missing_nodes) =
            (987_654, "secret".into(), 7771, 1);
        (story.gpus, story.labels) =
            (vec![vec![Some(10), Some(90)]; 3], vec![("tag".into(), "private".into())]);
    });
    let start = story.start + 20_000;
    let faulty = Story { start, missing_nodes: 0, xids: vec![79], ..story.clone() };
    let dump = dump_of(&[story, faulty]);
    let names =
        ["987654", "secret", "alice", "physics", "alps", "python3", "private", "n777", "GPU-0000"];
    for words in ["-u alice", "987654"] {
        let contents = |more: &str| {
            let text = printed(&format!("html {words} {more}"), &dump);
            let packs = text.split("<script type=\"text/plain\">").skip(1);
            let packs: String =
                packs.map(|script| unpack(script.split('<').next().unwrap()).unwrap()).collect();
            names.map(|name| text.contains(name) || packs.contains(name))
        };
        assert_eq!(contents("")[..8], [true; 8]);
        assert_eq!(contents("--anonymize"), [false; 9], "{names:?}");
    }
    let browser = Browser::start();
    look_at(&browser, &page("anonymous", "--anonymize", &site()));
    assert!(browser.texts(".notice")[0].starts_with("This page is anonymized."));
    assert_eq!(browser.texts("#jobs td:nth-child(2)")[0], "user#2");
    assert_eq!(browser.eval("JSON.parse(all('#data')[0].textContent).nodes.sort()[0]"), "node#1");
    assert_eq!(browser.texts(".big")[..4], ["140", "58.6", "33 %", "64 %"]);
}
