//! `gpuacct policy`

use gpuacct_lab::story::Story;
use gpuacct_record::Reason;

use crate::{dump_of, json, printed, refusal, rows};

const POLICY: &str = "policy --warn-secs 1000 --cancel-secs 2000";

/// Jobs of 10,000 s on two GPUs.
fn jobs() -> String {
    let story = |id, change: fn(&mut Story)| {
        let mut story = Story::with(|story| {
            (story.id, story.cpu_pct, story.gpus) = (id, 1, vec![vec![Some(90); 2]])
        });
        change(&mut story);
        story
    };
    dump_of(&[
        story(1, |_| {}),
        story(2, |story| story.gpus = vec![vec![None; 2]]),
        story(3, |story| (story.gpus, story.cpu_pct) = (vec![vec![None; 2]], 70)),
        story(4, |story| story.idle_start_secs = 2900),
        story(5, |story| story.idle_tail_secs = 1500),
        story(6, |story| story.hang(5600)),
        story(7, |story| (story.idle_tail_secs, story.xids) = (5000, vec![79])),
        story(8, |story| (story.idle_tail_secs, story.reasons) = (5000, vec![Reason::DriverHung])),
    ])
}

#[test]
fn a_replay_says_what_would_have_been_warned_cancelled_saved_and_lost() {
    let columns = ["job", "action", "saved_gpu_hours", "worked_again", "spared"];
    assert_eq!(
        rows(&json(POLICY, &jobs()), &columns),
        [
            "2 cancel 4.444444 no null",
            "4 cancel 4.444444 yes null",
            "3 cancel 2.444444 no null",
            "6 warn 0.0 no hung",
            "7 warn 0.0 no fault",
            "5 warn 0.0 no null",
        ]
    );
    assert_eq!(
        rows(&json(&format!("{POLICY} --cancel-hung -j 6"), &jobs()), &columns),
        ["6 cancel 2.0 no null"]
    );
    let text = printed(POLICY, &jobs());
    let expected = "Of 8 GPU jobs, the policy would have warned 6 and cancelled 3. That would have saved 11.3 GPU-hours.\n\
                    Careful: 1 of the cancelled went on to use their GPUs, and that work would have been lost.\n\
                    Left alone: 1 not fully measured.\n";
    assert!(text.starts_with(expected), "{text}");
}

#[test]
fn a_policy_that_is_missing_or_gives_no_notice_is_refused() {
    assert!(refusal("policy", &jobs()).contains("--warn-secs 1800"));
    assert!(refusal("policy --warn-secs 60 --cancel-secs 60", &jobs()).contains("must be longer"));
}
