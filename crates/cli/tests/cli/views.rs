//! The figures of each view.

use gpuacct_lab::story::{HEADER, Story};

use crate::{command, dump_of, feed, json, printed, rows, site};

#[test]
fn top_ranks_by_waste_and_never_counts_the_unmeasured_as_idle() {
    let keys = [
        "user",
        "jobs",
        "wasted_gpu_hours",
        "allocated_gpu_hours",
        "busy_gpu_hours",
        "measured_pct",
    ];
    assert_eq!(
        rows(&json("top", &site()), &keys),
        [
            "bob 2 44.0 50.0 6.0 100",
            "erin 2 13.5 20.0 6.5 100",
            "alice 1 1.0 10.0 9.0 100",
            "carol 2 0.05 10.05 8.0 100",
            "dave 2 null 50.0 null 0"
        ]
    );
    insta::assert_snapshot!(printed("top", &site()));
}

#[test]
fn top_groups_in_every_way() {
    let by = |key: &str| {
        rows(
            &json(&format!("top --by {key}"), &site()),
            &[key, "wasted_gpu_hours", "allocated_gpu_hours"],
        )
    };
    assert_eq!(by("account"), ["bio 35.0 40.0", "physics 23.55 100.05"]);
    assert_eq!(by("partition"), ["gpu 58.55 140.05"]);
    assert_eq!(by("node"), ["n1 29.55 100.05", "n2 29.0 30.0", "n3 null 10.0"]);
    assert_eq!(by("model"), ["NVIDIA H100 80GB HBM3 45.05 70.05", "(unknown) 13.5 70.0"]);
    assert_eq!(
        by("program"),
        ["gmx 35.0 40.0", "(unknown) 13.5 70.0", "python3 10.0 30.0", "(none) 0.05 0.05"]
    );
    assert_eq!(
        by("label"),
        ["(none) 48.55 120.05", "exp=b 9.0 10.0", "run=2 9.0 10.0", "exp=a 1.0 10.0"]
    );
}

#[test]
fn the_nodes_of_a_large_job_add_up_to_it() {
    let story = Story::with(|story| {
        (story.gpus, story.secs) = ((0..200).map(|node| vec![Some(node % 100); 4]).collect(), 3600)
    });
    let nodes = json("top --by node", &dump_of(&[story]));
    let wasted: f64 =
        nodes.as_array().unwrap().iter().map(|row| row["wasted_gpu_hours"].as_f64().unwrap()).sum();
    assert_eq!((nodes.as_array().unwrap().len(), wasted.round()), (200, 404.0));
    assert_eq!(rows(&nodes, &["node", "wasted_gpu_hours"])[0], "n1 4.0");
}

#[test]
fn jobs_filters_and_sorts() {
    let ids = |words: &str| rows(&json(&format!("jobs {words}"), &site()), &["job"]).join(" ");
    let cases = [
        ("", "1 2 3 4 5 6 7 8 9 10"),
        ("--sort wasted --limit 3", "2 3 9"),
        ("--sort busy --reverse", "5 3 2 9 10 4 1 6 7 8"),
        ("-u bob,carol -A physics -s CD", "3 5"),
        ("-S 2027-01-15T19:00", "3"),
        ("--verdict not_measurable", "7 8"),
        ("--status unused,no_gpu", "5 6"),
        ("--label exp", "1 3"),
        ("--label exp=b,run=2", "3"),
        ("--finding unused_gpu", "2"),
        ("--node n2 --program GMX --model h100", "2"),
        ("--min-wasted 7 --max-busy 15", "2 3"),
        ("--name short", "5"),
    ];
    for (words, expected) in cases {
        assert_eq!(ids(words), expected, "{words}");
    }
    insta::assert_snapshot!(printed("jobs", &site()));
}

#[test]
fn summary_answers_by_status_day_and_mig_profile() {
    let summary = json("summary", &site());
    let section = |key: &str| rows(&summary[key], &["name", "jobs", "allocated_gpu_hours"]);
    assert_eq!(
        section("by_status"),
        ["used 6 90.0", "unused 1 0.05", "not_measured 2 50.0", "no_gpu 1 null"]
    );
    assert_eq!(section("by_day"), ["2027-01-15 9 134.05", "2027-01-16 1 6.0"]);
    assert_eq!(section("mig"), ["1g.10gb 1 10.0", "3g.40gb 1 10.0", "whole GPU 2 20.0"]);
    insta::assert_snapshot!(printed("summary", &site()));
}

#[test]
fn faults_are_the_hardwares_unless_all_are_asked_for() {
    let again = Story::with(|story| (story.id, story.xids, story.first_node) = (11, vec![79], 3));
    let dump = site() + &again.row(&again.json());
    let found = |words| rows(&json(words, &dump), &["node", "gpu", "xid", "count", "jobs"]);
    assert_eq!(found("faults"), ["n3 0 79 2 [4,11]"]);
    assert_eq!(found("faults --all"), ["n3 0 79 2 [4,11]", "n3 0 13 1 [4]"]);
    insta::assert_snapshot!(printed("faults", &dump));
}

#[test]
fn show_reads_other_tools_records_and_says_when_there_is_none() {
    insta::assert_snapshot!(
        [7, 9, 10].map(|id| printed(&format!("show {id}"), &site())).join("\n")
    );
}

#[test]
fn show_tells_attempts_from_older_jobs_with_the_same_id() {
    let row = |state, start| Story::with(|story| (story.state, story.start) = (state, start));
    let dump = dump_of(&[
        row("COMPLETED", 1_900_000_000),
        row("FAILED", 1_700_000_000),
        row("REQUEUED", 1_800_000_000),
    ]);
    let text = printed("show 4242", &dump);
    let headings: Vec<_> = text.lines().filter(|line| line.starts_with("==")).collect();
    assert_eq!(
        headings,
        [
            "== An earlier run with this id: FAILED",
            "== Attempt 1 of 2: REQUEUED",
            "== Attempt 2 of 2: COMPLETED"
        ]
    );
}

#[test]
fn an_array_gets_a_summary_and_a_task_its_report() {
    let task = |task: u64| {
        let story =
            Story::with(|story| story.gpus = vec![vec![Some(90), (task > 3).then_some(90)]]);
        story.row(&story.json()).replacen("4242", &format!("77_{task}"), 1)
    };
    let dump = HEADER.to_owned() + &(1..=12).map(task).collect::<String>();
    insta::assert_snapshot!(printed("show 77", &dump));
    assert!(
        printed("show 77_2", &dump)
            .starts_with("Batch Job Summary Report for Job \"train\" (77_2)")
    );
    assert_eq!(printed("show 77 --all --csv", &dump).lines().count(), 1 + 24);
}

#[test]
fn digest_writes_only_to_those_whose_jobs_were_wasteful() {
    let folder = tempfile::tempdir().unwrap();
    let stray = Story::with(|story| (story.user, story.gpus) = ("../x".into(), vec![vec![None]]));
    let words = format!(
        "digest --domain example.org --sender hpc@example.org -o {}/notes",
        folder.path().display()
    );
    printed(&words, &(site() + &stray.row(&stray.json())));
    let mut names: Vec<_> = walk(&folder.path().join("notes")).chain(walk(folder.path())).collect();
    names.sort();
    assert_eq!(names, ["bob.eml", "erin.eml", "notes"]);
    insta::assert_snapshot!(std::fs::read_to_string(folder.path().join("notes/bob.eml")).unwrap());
}

fn walk(folder: &std::path::Path) -> impl Iterator<Item = String> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap())
}

#[test]
fn errors_name_the_cause_and_the_cure() {
    let cases = [
        ("show 99", "it has no job 99"),
        ("show abc", "a job's id is like 123, 123_4 or 123+1"),
        ("jobs --sort colour", "there is no column `colour`; choose from job, cluster"),
        ("jobs --sort max", "`max` could be maxgpusecs, maxmem"),
        ("top -S monday", "\"monday\" is not a time; write 2026-03-14"),
        ("top --by team", "possible values: cluster, name, user, account"),
    ];
    for (words, cause) in cases {
        let output = feed(&mut command(words), &site());
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && output.stdout.is_empty() && said.contains(cause),
            "{words}: {said}"
        );
    }
}
