//! `jobs` prints or drops its rows in batches, and no output shows that.

use gpuacct_lab::story;

use crate::{json, printed, rows};

const JOBS: u32 = 2300;

#[test]
fn a_long_csv_has_one_header_and_every_job_once() {
    let dump = story::week(JOBS);
    let ids = rows(&json("jobs -a -o job", &dump), &["job"]);
    assert_eq!(ids.len(), JOBS as usize);
    for form in ["--csv", "-P"] {
        let text = printed(&format!("jobs -a {form} -o job"), &dump);
        assert!(text.lines().eq(["job"].into_iter().chain(ids.iter().map(String::as_str))));
    }
}

#[test]
fn a_limit_gives_the_start_of_the_whole_list_in_any_order() {
    let dump = story::week(JOBS);
    for order in ["", "--reverse", "--sort gpus", "--sort user --reverse"] {
        let whole = printed(&format!("jobs -a -Pn -o job {order}"), &dump);
        let first = printed(&format!("jobs -a -Pn -o job {order} --limit 400"), &dump);
        assert!(first.lines().eq(whole.lines().take(400)), "{order}");
    }
    assert!(printed("jobs -a --limit 3", &dump).contains("Shown: 3 of 2300 rows."));
}
