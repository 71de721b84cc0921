//! Which jobs are one run, and how much of its time moved it forward.

use gpuacct_lab::story::{START, Story};

use crate::{dump_of, json, printed, rows};

/// The job starts up for 1,000 s, and then does an iteration every 10 s until its end.
fn job(id: u32, day: i64, (from, to): (u64, u64), state: &'static str) -> Story {
    Story::with(|story| {
        (story.id, story.start, story.state) = (id, START + day * 86_400, state);
        story.secs = 1000 + 10 * (to - from);
        story.train(1000, (from, to), 10);
    })
}

fn runs(stories: &[Story], keys: &[&str]) -> Vec<String> {
    rows(&json("runs", &dump_of(stories)), keys)
}

#[test]
fn goodput_leaves_out_start_up_hangs_faults_and_what_was_done_again() {
    let mut hung = job(1, 0, (0, 900), "REQUEUED");
    hung.secs += 3600;
    hung.hang(3600);
    let mut broken = job(1, 1, (720, 1160), "NODE_FAIL");
    (broken.secs, broken.idle_tail_secs, broken.xids) = (7200, 1800, vec![79]);
    let mut slower = job(2, 2, (1160, 1700), "COMPLETED");
    slower.secs = 1000 + 540 * 20;
    slower.train(1000, (1160, 1700), 20);
    let dump = dump_of(&[hung, broken, slower]);
    let keys = [
        "jobs",
        "goodput_pct",
        "hung_gpu_hours",
        "fault_gpu_hours",
        "redone_gpu_hours",
        "redone_iterations",
        "slower_job",
        "slower_pct",
    ];
    assert_eq!(rows(&json("runs", &dump), &keys), ["[1,2] 69 1.0 0.5 0.5 180 2 100"]);
    insta::assert_snapshot!(
        ["runs", "runs --each-job"].map(|words| printed(words, &dump)).join("\n")
    );
}

#[test]
fn jobs_of_one_name_are_joined_only_if_they_ran_in_turn_and_carry_on() {
    let first = || job(1, 0, (0, 1000), "TIMEOUT");
    let joined = |next: Story| runs(&[first(), next], &["jobs"]).join(" ");
    assert_eq!(joined(job(2, 1, (900, 2000), "COMPLETED")), "[1,2]");
    let others = [
        job(2, 1, (0, 2000), "COMPLETED"),
        job(2, 1, (3000, 4000), "COMPLETED"),
        job(2, 0, (900, 2000), "COMPLETED"),
        Story { user: "bob".into(), ..job(2, 1, (900, 2000), "COMPLETED") },
        Story { name: "other".into(), ..job(2, 1, (900, 2000), "COMPLETED") },
    ];
    for next in others {
        assert_eq!(joined(next).replace("[2] [1]", "[1] [2]"), "[1] [2]");
    }
    // Which of two that ran at once it goes on from is anybody's guess.
    assert_eq!(
        runs(
            &[first(), job(3, 0, (0, 1000), "TIMEOUT"), job(2, 1, (900, 2000), "COMPLETED")],
            &["job_count"]
        ),
        ["1"; 3]
    );
}

#[test]
fn a_label_joins_one_users_jobs_whatever_their_names() {
    let labelled = |story: Story| Story {
        labels: vec![("run".into(), "llm".into())],
        name: format!("part{}", story.id),
        ..story
    };
    let jobs = [
        labelled(job(1, 0, (0, 900), "FAILED")),
        labelled(job(2, 1, (0, 900), "COMPLETED")),
        labelled(Story { user: "bob".into(), ..job(3, 2, (0, 900), "COMPLETED") }),
    ];
    assert_eq!(
        runs(&jobs, &["run", "user", "goodput_pct", "redone_iterations"]),
        ["llm alice 45 900", "llm bob 90 0"]
    );
}

#[test]
fn where_progress_is_unknown_so_is_goodput() {
    let silent = |day, state| Story { output: None, ..job(1, day, (0, 900), state) };
    let of_epochs = |day, state| {
        let mut story = job(1, day, (0, 900), state);
        story
            .output
            .iter_mut()
            .flat_map(|output| &mut output.progress)
            .for_each(|progress| progress.source = "tqdm".into());
        story
    };
    let goodput = |stories: &[Story]| runs(stories, &["job_count", "goodput_pct"]).concat();
    assert_eq!(goodput(&[silent(0, "REQUEUED"), silent(1, "COMPLETED")]), "2 null");
    assert_eq!(goodput(&[silent(0, "REQUEUED"), job(1, 1, (900, 1800), "COMPLETED")]), "2 null");
    assert_eq!(goodput(&[of_epochs(0, "REQUEUED"), of_epochs(1, "COMPLETED")]), "2 null");
    // The second attempt starts from nothing, so the first is known to have moved nothing.
    assert_eq!(goodput(&[silent(0, "REQUEUED"), job(1, 1, (0, 900), "COMPLETED")]), "2 45");
    assert_eq!(goodput(&[silent(0, "COMPLETED")]), "");
    // How much of an attempt was kept shows only once the next has its record.
    let dump = dump_of(&[job(1, 0, (0, 900), "REQUEUED")]) + &silent(1, "RUNNING").row("");
    assert_eq!(rows(&json("runs", &dump), &["goodput_pct", "jobs_to_come"]), ["null 1"]);
}
