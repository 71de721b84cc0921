//! Terminals, pipes and spreadsheets.

use std::process::{Command, Stdio};

use gpuacct_lab::story::{Story, week};
use unicode_width::UnicodeWidthStr;

use crate::{command, dump_of, feed, printed, site};

/// Runs a shell line with a terminal as its output. `$G` is the command.
fn in_terminal(line: &str, dump: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dump).unwrap();
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", line, "/dev/null"]).stdin(Stdio::null());
    script.env_remove("NO_COLOR").env_remove("COLUMNS").env("TERM", "xterm");
    let output =
        script.env("G", env!("CARGO_BIN_EXE_gpuacct")).env("DUMP", file.path()).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn tables_fit_the_width_and_keep_what_matters() {
    let wide = Story::with(|story| story.name = "訓練".repeat(30));
    let dump = site() + &wide.row(&wide.json());
    for words in ["jobs", "top", "top --by model", "summary", "faults --all"] {
        for width in [50, 80, 132] {
            let text = String::from_utf8(
                feed(command(words).env("COLUMNS", width.to_string()), &dump).stdout,
            )
            .unwrap();
            assert!(text.lines().all(|line| line.width() <= width), "{text}");
            assert!(text.contains("wasted") || text.contains("Jobs hit"), "{text}");
        }
    }
    let narrow = in_terminal("stty cols 60 rows 20; NO_COLOR=1 $G top --from $DUMP", &dump);
    assert!(
        narrow.lines().all(|line| line.width() <= 60) && narrow.contains("columns left out"),
        "{narrow}"
    );
}

#[test]
fn colour_is_only_for_a_terminal_that_has_not_refused_it() {
    let has_colour = |line| in_terminal(line, &site()).contains('\x1b');
    assert!(has_colour("$G jobs --from $DUMP"));
    assert!(
        !has_colour("NO_COLOR=1 $G jobs --from $DUMP") && !has_colour("$G jobs --from $DUMP | cat")
    );
}

#[test]
fn a_slow_source_shows_progress_on_a_terminal() {
    // The source holds its end back until the progress is on the screen. The log starts with this
    // command line, which the brackets keep from matching.
    let line = "script -qfc '(cat $DUMP; until grep -q Readin[g] $DUMP.log || [ $((n += 1)) = 600 ]; do sleep 0.1; done) | $G top --from -' $DUMP.log; rm $DUMP.log";
    assert!(in_terminal(line, &site()).contains("Reading jobs: "));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, week(300)).unwrap();
    for words in
        ["jobs", "jobs --csv", "jobs --json", "top", "summary", "show 100001", "digest", "html"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(words).arg("--from").arg(file.path()).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}

#[test]
fn users_text_is_never_a_formula_or_an_escape_code() {
    let named = |name: &str| dump_of(&[Story::with(|story| story.name = name.to_owned())]);
    let cell = |name| {
        let csv = printed("jobs --csv", &named(name));
        csv::Reader::from_reader(csv.as_bytes()).records().next().unwrap().unwrap()[2].to_owned()
    };
    assert_eq!(
        ["=1+1", " @x", "-a,\"b\"", "a;=b", "a-b"].map(cell),
        ["'=1+1", "' @x", "'-a,\"b\"", "a;'=b", "a-b"]
    );
    for words in ["jobs", "jobs --csv", "jobs --json", "show 4242", "show 4242 --all"] {
        assert!(!printed(words, &named("a\x1b[2Jb")).contains('\x1b'), "{words}");
    }
}
