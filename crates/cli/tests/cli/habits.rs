//! What a user of sacct types without thinking.

use std::process::Command;

use gpuacct_lab::story::{START, Story};

use crate::{command, dump_of, feed, json, printed, refusal, rows, site, with_slurm};

fn ids(words: &str, dump: &str) -> String {
    rows(&json(words, dump), &["job"]).join(" ")
}

#[test]
fn bare_show_is_my_latest_job_that_has_started() {
    let me = String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
    let job = |id, user: &str, hour: i64| {
        Story::with(|story| {
            (story.id, story.user, story.start) = (id, user.into(), START + hour * 3600)
        })
    };
    let waiting = Story { state: "PENDING", ..job(9, me.trim(), 9) };
    // The ids have wrapped round, so the latest job has the lowest.
    let jobs =
        [job(800, me.trim(), 1), job(5, me.trim(), 3), job(900, me.trim(), 2), job(6, "zed", 4)];
    let dump = dump_of(&jobs) + &waiting.row("");
    assert_eq!(printed("show", &dump), printed("show 5", &dump));
    assert_eq!(ids("show -u zed", &dump), "6");
    assert_eq!(ids("jobs --me", &dump), "800 5 900 9");
    assert!(refusal("show -u nobody", &dump).contains("it has no job of nobody that ran"));
}

#[test]
fn show_takes_several_jobs_and_names_those_that_it_lacks() {
    let both = format!("{}\n{}", printed("show 3", &site()), printed("show 2", &site()));
    for words in ["show 3,2", "show 3 2 3", "show -X -j 3,2"] {
        assert_eq!(printed(words, &site()), both, "{words}");
    }
    assert_eq!(ids("show 3,2", &site()), "3 2");
    let output = feed(&mut command("show 3,99,2"), &site());
    assert_eq!((output.status.code(), output.stdout), (Some(1), both.into_bytes()));
    assert!(String::from_utf8_lossy(&output.stderr).contains("it has no job 99"));
}

#[test]
fn columns_are_picked_by_our_names_or_by_those_of_sacct() {
    let cases = [
        (
            "jobs -XP -j 2 -o JobID,user,Elapsed,NodeList%30,wasted",
            "JobID|User|Elapsed|NodeList|wasted_gpu_hours\n2|bob|10:00:00|n1,n2|35.0\n",
        ),
        ("show 2,7 -np --format=jobid,busy_pct,Timelimit", "2|13|11:06:40|\n7||11:06:40|\n"),
        ("top -n --csv --limit 2 -o user,wasted_gpu", "bob,44.0\nerin,13.5\n"),
        ("faults -n -o node,xid", "n3     79\n"),
    ];
    for (words, expected) in cases {
        assert_eq!(printed(words, &site()), expected, "{words}");
    }
    assert_eq!(json("show 2 -o JobID,gpus", &site()).to_string(), r#"[{"gpus":4,"job":"2"}]"#);
    assert!(refusal("jobs -o job,colour", &site()).contains("there is no column `colour`"));
}

#[test]
fn a_name_adds_no_field_to_parsable_output() {
    let dump = dump_of(&[Story::with(|story| story.name = "=a|b\nc".into())]);
    assert_eq!(printed("jobs -nP -o JobName,JobID", &dump), "'=a?b?c|4242\n");
}

#[test]
fn nodes_are_host_lists() {
    assert_eq!(ids("jobs -N n[2-3]", &site()), "2 3 4");
    assert_eq!(ids("jobs --nodelist n3,n9 --node n7", &site()), "4");
    assert!(refusal("jobs -N n[3-1]", &site()).contains("a range runs backwards"));
}

#[test]
fn a_finding_must_be_built_in_or_the_sites_own() {
    let said = refusal("top --finding unused_gpus", &site());
    assert!(said.contains("there is no finding `unused_gpus`; choose from unused_gpu,"), "{said}");
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[[advice.patterns]]\nname = 'conda'\nregex = 'c'\ntext = 't'\n")
        .unwrap();
    let story = Story::with(|story| story.script = [("conda".to_owned(), vec![3])].into());
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuacct"));
    command.args(["jobs", "--finding", "conda", "-nPo", "job", "--config"]).arg(config.path());
    assert_eq!(feed(&mut command, &dump_of(&[story])).stdout, b"4242\n");
}

#[test]
fn running_means_running_now() {
    // Like sacct, it answers RUNNING with every job that ran in the period. The job's name tells
    // whether it was given a period.
    let sacct = r#"d=$7; [[ $* == *--starttime* ]] && name=period || name=now
        for job in 1:COMPLETED 2:RUNNING 3:FAILED; do
          for field in ${9//,/ }; do
            case $field in JobID) v=${job%:*};; State) v=${job#*:};; User) v=ann;; JobName) v=$name;; *) v=;; esac
            printf %s "$v$d"
          done; echo
        done"#;
    let listed = |states: &str| {
        let output = with_slurm(&format!("jobs -nP -o job,name -s {states}"), &[("sacct", sacct)]);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(listed("R"), "2|now\n");
    assert_eq!(listed("running,F"), "2|period\n3|period\n");
}
