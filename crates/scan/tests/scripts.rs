//! What a script says of its sleeps, its purpose, its components and its steps' files.

use gpuacct_record::{Purpose, Script};
use gpuacct_scan::script::{Surroundings, scan, sizes, step_files};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(script: &str) -> Script {
    sizes(script, Surroundings { counts: Vec::new(), home: None, is_program: &|_| true })
}

fn sleeps(script: &str) -> Vec<u32> {
    scan(script, &[], 1).remove("sleep").unwrap_or_default()
}

#[test]
fn only_a_sleep_that_holds_the_job_is_idle() {
    for (script, lines, secs) in [
        ("./train\nsleep 10m", [2], Some(600)),
        ("sleep 2\n./train && /bin/sleep 1h 30", [2], Some(3632)),
        ("nvidia-smi -l 5 &\nsleep infinity", [2], None),
        ("./train &\nwait; srun -n1 sleep $PAUSE", [2], None),
        ("while true; do\n sleep 60\ndone", [2], None),
    ] {
        assert_eq!((sleeps(script), read(script).sleep_secs), (lines.to_vec(), secs), "{script}");
    }
    for script in [
        "trap 'kill $PID; sleep 30' TERM\n./train",
        "stop() {\n sleep 30\n}\ntrap stop USR1",
        "until curl -s localhost:8000; do sleep 5; done",
        "while [ ! -e ready ]\ndo\n  sleep 5\ndone",
        "for try in 1 2 3; do nc -z n1 80 && break; sleep 60; done",
        "./server &\nsleep 120\n./client",
        "(sleep 3600; scancel 1) &",
        "while true; do sleep 60; done &",
        "sleep 600 &",
        "echo sleep 600; sleep 0.5",
    ] {
        assert_eq!(sleeps(script), [0; 0], "{script}");
    }
}

#[test]
fn a_server_and_a_notebook_are_known_by_their_commands() {
    for (script, purpose) in [
        ("srun vllm serve model --port 8000", Some(Purpose::Server)),
        ("./mine &\nuntil curl localhost:80/health; do sleep 1; done", Some(Purpose::Server)),
        ("apptainer exec x.sif jupyter lab --no-browser", Some(Purpose::Interactive)),
        ("jupyter nbconvert --execute a.ipynb\n# vllm serve\necho start jupyter lab next", None),
        ("python observer.py --data /data/healthcare", None),
    ] {
        assert_eq!(read(script).purpose, purpose, "{script}");
    }
}

#[test]
fn each_component_keeps_its_own_options() {
    let script =
        read("#!/bin/sh\n#SBATCH --mem=1G\n#SBATCH hetjob\n#SBATCH -G2 --mem=3G\nsrun a : b");
    assert_eq!(
        (script.options, script.later_options),
        (vec!["--mem=1G".to_owned()], vec![vec!["-G2".to_owned(), "--mem=3G".to_owned()]])
    );
}

#[test]
fn steps_on_different_components_do_not_run_side_by_side() {
    let is_tied =
        |second| !read(&format!("srun --het-group=1 a &\n{second}\nwait")).ties.unwrap().is_empty();
    assert_eq!(
        ["srun --het-group=0 b &", "srun --het-group=1 b", "srun --het-group=0,1 b", "b"]
            .map(is_tied),
        [false, true, true, true]
    );
}

#[test]
fn the_files_of_sruns_are_named_where_the_script_tells() {
    let patterns = |script| {
        let files = step_files::of_script(script, Some("/home/a")).into_iter();
        files
            .map(|file| format!("{} {}", file.line, file.pattern.unwrap_or("?".into())))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        patterns("srun -n4 -o a-%t.out --error=/x/%j.err ./run -o result"),
        ["1 ./a-%t.out", "1 /x/%j.err"]
    );
    assert_eq!(
        patterns(
            "D=~/logs/$SLURM_JOB_ID\nexport D=$HOME/l\ncd work\nsrun --output \"$D/${SLURM_JOB_ID}\" \\\n -ee a"
        ),
        ["4 /home/a/l/%j", "4 ./work/e"]
    );
    assert_eq!(
        patterns("srun -o $SCRATCH/a a\nsrun -o $(date) a\nsrun -o none a\ncat <<END"),
        ["1 ?", "2 ?", "4 ?"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_script_names_only_its_own_lines(script in "((srun|sleep|-o|-e|while|for|do|done|cd|A=|\\$A|9e99|[(){}&;\n'\"]) ?){0,40}") {
        let files = step_files::of_script(&script, None);
        let mut lines = sleeps(&script).into_iter().chain(files.iter().map(|file| file.line));
        prop_assert!(files.len() <= 8 && lines.all(|line| line as usize <= script.split('\n').count()));
    }
}
