//! What the portal says of the queue and the nodes, also while slurmdbd is away.

use gpuacct_lab::browser::Browser;
use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER, columns};
use gpuacct_lab::{Lab, until};
use gpuacct_marks::scenario;

const RELAY: &str = "[relay]\nhosts = ['n1']\nreport_secs = 2\n";

#[scenario(each_release)]
fn a_waiting_job_says_what_it_asked_for_and_what_it_waits_for() {
    let lab = Lab::of(2).slurm_conf("AccountingStoreFlags=job_script").config(BEHIND_PROXY).start();
    lab.root("scontrol update NodeName=n2 State=DRAIN Reason=fan");
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    let first = lab.submit("-w n1 --gres=gpu:4", "pause");
    first.await_pause();
    lab.submit("-w n1 --gres=gpu:2 -c 2 --mem=100M -t 90", "true");
    lab.submit("--dependency=afterok:1", "true");
    lab.submit_as("bob", "--dependency=afterany:1", "true");
    let browser = Browser::start();
    let await_why = |user, id: &str, words| {
        portal.await_api(
            user,
            &format!("/jobs/{id}"),
            |answer| answer["queue"].is_object().to_string(),
            "true",
        );
        portal.open(&browser, user, &format!("/jobs/{id}"));
        browser.await_text("#queue", words);
        browser.texts("#queue").concat()
    };
    let behind = await_why("alice", "2", "It waits for your job 1.");
    assert!(
        behind.contains("It asks for 2 GPUs, 1 node, 2 cores, 100 MiB of memory, for 1 h 30 min.")
            && !behind.to_lowercase().contains("down"),
        "{behind}"
    );
    await_why("alice", "3", "It depends on a job that has not ended. It waits for your job 1.");
    await_why("bob", "4", "It waits for jobs of other users.");
    assert_eq!(
        ["bob", "root"].map(|user| portal.api(user, "/jobs/4")["queue"]["blockers"].to_string()),
        ["[]", r#"["1"]"#]
    );
    lab.root("scancel 2 3 4");
    lab.submit("-w n2 --gres=gpu:1", "true");
    await_why("alice", "5", "A node that it needs is down or drained.");

    let array = lab.submit("--array=1-4%1 --hold", "sleep 900 # once");
    let link = format!("{}_%5B1-4%251%5D", array.id);
    await_why("alice", &link, "It is held");
    lab.root(&format!("scontrol release {}", array.id));
    browser.await_text("h1", "_[2-4%1]");
    browser.await_text("#queue", "It waits for your job 6_1.");
    assert_eq!(
        [&link[..], "6_3", "6_9"].map(|id| portal.get("alice", &format!("/jobs/{id}")).status),
        [200, 200, 404]
    );
    assert_eq!(portal.get("bob", &format!("/jobs/{link}")).status, 404);
    until("slurmdbd to have both rows", || lab.root("sacct -nXj 6").lines().count() == 2);
    let script = portal.api("alice", &format!("/jobs/{link}/script"))["script"].to_string();
    assert!(script.matches("# once").count() == 1 && !script.contains("Batch Script"), "{script}");
    lab.root("scancel 6");
    until("the link to lead to the array's jobs", || {
        portal
            .get("alice", &format!("/jobs/{link}"))
            .headers
            .get("location")
            .is_some_and(|to| to == "../jobs?q=6")
    });
}

#[scenario(each_release)]
fn a_shard_job_takes_one_gpu_and_leaves_the_others_free() {
    let lab = Lab::of(1).config(&format!("{BEHIND_PROXY}{RELAY}")).start();
    lab.start_relay("n1");
    let portal = lab.start_portal("n1", "root", "");
    lab.enter_network();
    lab.submit("--gres=shard:1", "pause").await_pause();
    portal.await_api(
        "root",
        "/cluster",
        |answer| {
            columns(&answer["gpus"], &["jobs"]).trim().to_owned()
                + &answer["states"]["free"].to_string()
        },
        r#"["1"] [] [] []3"#,
    );
    let browser = Browser::start();
    portal.open(&browser, "root", "/cluster");
    assert_eq!(browser.texts(".map .gpu.free").len(), 3);
}

#[scenario(each_release)]
fn through_an_outage_of_slurmdbd_running_jobs_keep_their_figures_and_the_banner_stays_until_all_is_in()
 {
    // With these rounds, the pass that reads a time again is minutes behind.
    let lab = Lab::of(1)
        .slurm_conf("MinJobAge=2")
        .config(&format!("{}{RELAY}", BEHIND_PROXY.replace("= 1", "= 4")))
        .start();
    lab.root(OWN_USER);
    lab.start_relay("n1");
    let portal = lab.start_portal("n1", "gpuacct", "");
    lab.enter_network();
    lab.submit("--gres=gpu:1", "gpuload --secs 900");
    let doing = |answer: &serde_json::Value| columns(&answer["queued"], &["activity"]);
    portal.await_api("alice", "/jobs", doing, "working");
    portal.await_index();
    let browser = Browser::start();
    portal.open(&browser, "bob", "/jobs");
    assert!(browser.texts("#ended")[0].contains("No job matches."));

    lab.root("lab-head stop slurmdbd");
    let stopped = lab.now();
    let missed = lab.submit_as("bob", "--hold", "true");
    lab.root(&format!("scancel {}", missed.id));
    browser.await_text(".stale", "no news of ended jobs");
    browser.await_text("#ended", "That is unknown");
    let name = portal.get("bob", "/jobs?csv=ended").headers["content-disposition"].clone();
    assert!(name.to_str().unwrap().ends_with("-may-be-incomplete.csv\""), "{name:?}");
    until("the relay to have asked for the portal's role again", || lab.now() > stopped + 45);
    let during = portal.api("alice", "/jobs");
    assert!(
        doing(&during) == "working" && !during["notices"].to_string().contains("relay"),
        "{during}"
    );

    lab.root("lab-head start slurmdbd");
    until("the banner to go", || {
        let page = browser.eval("[all('.stale').length, all('#ended td.job').length]");
        assert_ne!(page, serde_json::json!([0, 0]), "the banner has gone before the job has come");
        page[0] == 0
    });
}
