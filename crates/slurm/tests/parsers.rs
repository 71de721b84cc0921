use std::path::Path;

use gpuacct_record::{ArrayTask, Job, JobId};
use gpuacct_slurm::{HookEnv, hostlist, scontrol, stdout_pattern};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn env() -> HookEnv {
    HookEnv { job: JobId(12), work_dir: b"/home/a".to_vec(), ..HookEnv::default() }
}

fn stdout(pattern: &[u8], name: &str) -> Option<std::path::PathBuf> {
    let job = Job { name: Some(name.into()), ..env().to_job() };
    stdout_pattern::candidates(pattern, &env(), &job, "n1").ok()?.into_iter().next()
}

#[test]
fn host_lists_of_real_clusters() {
    let expand = |list| hostlist::expand(list).unwrap().join(" ");
    assert_eq!(
        expand("a06-p1-dgx-02-c[01-02,09-10],login"),
        "a06-p1-dgx-02-c01 a06-p1-dgx-02-c02 a06-p1-dgx-02-c09 a06-p1-dgx-02-c10 login"
    );
    assert_eq!(expand("r[1-2]n[9-10]-ib"), "r1n9-ib r1n10-ib r2n9-ib r2n10-ib");
    assert_eq!(hostlist::expand("n[1-65536]").unwrap().len(), hostlist::MAX_HOSTS);
}

#[test]
fn bad_host_lists_are_refused_with_their_cause() {
    for (list, cause) in [
        ("n[1-999999999999]", "more than 65536"),
        ("n[1-999][1-999][1-999]", "more than 65536"),
        ("n[1-65536],m", "more than 65536"),
        ("n[3-1]", "backwards"),
        ("n[1", "has no ]"),
        ("n[a]", "numbers"),
        ("n 1", "character"),
        (&"n".repeat(256), "255 bytes"),
        (&"n,".repeat(1 << 20), "1 MiB"),
    ] {
        let error = hostlist::expand(list).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn cpus_are_found_by_position() {
    let env = HookEnv { cpus_per_node: Some("72(x2),36".into()), ..env() };
    assert_eq!([0, 1, 2, 3].map(|at| env.cpus_at(at)), [Some(72), Some(72), Some(36), None]);
}

#[test]
fn scontrols_answer_gives_the_task_that_has_the_id() {
    let entry = |id, task, name| {
        format!(
            "JobId={id} ArrayJobId=12 ArrayTaskId={task} JobName={name}\n   UserId=a(1) GroupId=a(1)\n   JobState=RUNNING\n   \
         Requeue=1 BatchFlag=1\n   RunTime=00:00:01 TimeLimit=00:10:00\n   StartTime=17{task} EndTime=Unknown\n   BatchHost=n{task}\n\n"
        )
    };
    let output = entry(120, 1, "other") + &entry(12, 2, "two\nlines BatchHost=x");
    let description = scontrol::parse(&output, &env()).unwrap();
    assert_eq!(description.job.array_task, Some(ArrayTask { array: JobId(12), task: 2 }));
    assert_eq!(description.job.name.unwrap(), "two\nlines BatchHost=x");
    assert_eq!((description.job.start, description.batch_host.unwrap()), (Some(172), "n2".into()));
    assert!(scontrol::parse(&entry(120, 1, "other"), &env()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_host_list_gives_the_names_that_it_was_made_of(
        groups in prop::collection::vec(("[a-z][a-z0-9-]{0,9}", 0..2000_usize, 0..40_usize, 1..6_usize), 1..6),
    ) {
        let (mut list, mut names) = (Vec::new(), Vec::new());
        for (prefix, first, more, width) in groups {
            list.push(format!("{prefix}[{first:0width$}-{:0width$}]", first + more));
            names.extend((first..=first + more).map(|number| format!("{prefix}{number:0width$}")));
        }
        prop_assert_eq!(hostlist::expand(&list.join(",")).unwrap(), names);
    }

    #[test]
    fn a_host_list_of_any_size_is_expanded_up_to_the_limit_and_refused_past_it(
        patterns in prop::collection::vec(prop::collection::vec((0..500_usize, 1..400_usize), 1..4), 1..3),
    ) {
        let range = |&(first, count): &(usize, usize)| format!("x[{first}-{}]", first + count - 1);
        let list: Vec<String> = patterns.iter().map(|ranges| ranges.iter().map(range).collect()).collect();
        let size = |ranges: &Vec<(usize, usize)>| ranges.iter().map(|(_, count)| count).product::<usize>();
        let hosts = Some(patterns.iter().map(size).sum()).filter(|&hosts| hosts <= hostlist::MAX_HOSTS);
        prop_assert_eq!(hostlist::expand(&list.join(",")).ok().map(|names| names.len()), hosts);
    }

    #[test]
    fn junk_between_two_hosts_is_refused_or_costs_neither(junk in "([n\\[\\],é-]|[0-9]{1,7}|\\[[0-9]-[0-9]{1,3}\\]){0,6}") {
        let Ok(hosts) = hostlist::expand(&format!("first,{junk},last")) else {
            prop_assert!(junk.contains(['[', ']', 'é']), "plain names were refused");
            return Ok(());
        };
        prop_assert_eq!([&hosts[0], &hosts[hosts.len() - 1]], ["first", "last"]);
        prop_assert!(hosts.iter().all(|host| (1..=hostlist::MAX_NAME_BYTES).contains(&host.len()) && !host.contains(['[', ']', ','])));
    }

    #[test]
    fn a_stdout_pattern_keeps_the_users_text_and_pads_numbers(text in "[^%\\\\/][^%\\\\]{0,20}", width in 0..30_usize) {
        let expected = format!("/home/a/{text}{:0width$}%%j", 12, width = width.min(10));
        prop_assert_eq!(stdout(format!("{text}%{width}j%%%x").as_bytes(), "%j").unwrap(), Path::new(&expected));
    }

    #[test]
    fn a_stdout_pattern_is_expanded_up_to_the_limit_and_refused_past_it(
        pieces in prop::collection::vec(prop::sample::select(vec![&b"%x"[..], b"%9j", b"%%", b"\xff", b"a/"]), 1..400),
        name in "[a-zé]{0,120}",
    ) {
        let size = |piece: &&[u8]| match *piece {
            b"%x" => name.len(),
            b"%9j" => 9,
            b"%%" => 1,
            text => text.len(),
        };
        let bytes = Some(pieces.iter().map(size).sum()).filter(|&bytes| bytes <= stdout_pattern::MAX_BYTES);
        let found = stdout(&pieces.concat(), &name).map(|path| path.as_os_str().len() - "/home/a/".len());
        prop_assert_eq!(found, bytes);
    }

    #[test]
    fn any_short_stdout_pattern_names_a_file_and_any_long_one_is_refused(
        pattern in prop::collection::vec(prop::sample::select(b"%%%xj9\\\xff/".to_vec()), 1..300),
    ) {
        prop_assert!(stdout(&pattern, "name").is_some());
        prop_assert!(stdout(&pattern.repeat(stdout_pattern::MAX_BYTES / pattern.len() + 1), "").is_none());
    }
}
