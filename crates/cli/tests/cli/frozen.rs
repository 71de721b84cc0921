//! What scripts rely on, and what earlier releases stored.

use gpuacct_lab::layout;

use crate::{command, json, printed, site};

fn has(value: &serde_json::Value, path: &str) -> bool {
    if let Some(items) = value.as_array() {
        return items.iter().any(|item| has(item, path));
    }
    match path.split_once('.') {
        Some((key, rest)) => has(&value[key], rest),
        None => value.get(path).is_some(),
    }
}

/// This is no snapshot, so that `INSTA_UPDATE` can't drop a name.
#[test]
fn every_released_flag_field_and_column_is_there() {
    let released = include_str!("../../../../tests/fixtures/released-names.txt");
    for line in released.lines().filter(|line| !line.starts_with('#')) {
        let [kind, words, names] = line.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let mut names: Vec<_> = names.split(' ').collect();
        match kind {
            "flags" => {
                let help = command(&format!("{words} --help")).output().unwrap().stdout;
                let help = String::from_utf8(help).unwrap();
                let starts = help.lines().flat_map(|line| line.split_whitespace().take(2));
                let flags: Vec<_> = starts.map(|flag| flag.trim_end_matches(',')).collect();
                names.retain(|name| !flags.contains(name));
            }
            "json" => {
                let value = json(words, &site());
                names.retain(|path| !has(&value, path));
            }
            _ => {
                let csv = printed(&format!("{words} --csv"), &site());
                let mut columns = csv.lines().next().unwrap().split(',');
                names.retain(|&name| columns.next() != Some(name));
            }
        }
        assert!(names.is_empty(), "{kind} of `{words}`: {names:?} are gone or have moved");
    }
}

#[test]
fn the_flags() {
    let help = |words: &str| {
        String::from_utf8(command(&format!("{words} --help")).output().unwrap().stdout).unwrap()
    };
    let top = help("");
    let listed = top
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help");
    insta::assert_snapshot!(names.map(help).fold(top.clone(), |all, one| all + "\n" + &one));
}

#[test]
fn the_json_and_the_csv() {
    let views = [
        "show 2",
        "jobs -j 3,7",
        "top -u bob,dave",
        "summary -j 3",
        "mig",
        "faults",
        "faults --suspects",
        "digest -u bob",
        "policy --warn-secs 60 -j 5",
    ];
    let both = |words: &str| {
        format!(
            "$ {words}\n{:#}\n{}",
            json(words, &site()),
            printed(&format!("{words} --csv"), &site())
        )
    };
    insta::assert_snapshot!(views.map(both).join("\n"));
}

#[test]
fn stored_records_open_whole_and_show() {
    insta::assert_snapshot!(open_and_show("records-v1.sacct"));
}

#[test]
fn records_of_f412653_open_whole_and_show() {
    insta::assert_snapshot!(open_and_show("f412653/records.sacct"));
}

fn open_and_show(fixture: &str) -> String {
    let path = layout::workspace().join("tests/fixtures").join(fixture);
    let dump = std::fs::read_to_string(path).unwrap();
    let mut shown = String::new();
    for row in dump.lines().skip(1) {
        let (id, comment) = (row.split('|').next().unwrap(), row.rsplit('|').next().unwrap());
        let unpacked = comment
            .strip_prefix("JS1:")
            .map(|packed| gpuacct_record::packing::unpack(packed).unwrap());
        let stored: serde_json::Value =
            serde_json::from_str(unpacked.as_deref().unwrap_or(comment)).unwrap();
        let read = &json(&format!("show {id}"), &dump)[0]["record"];
        for key in ["gpusecs", "maxgpusecs", "maxmem", "summem", "gpuacct"] {
            assert_eq!(read[key], stored[key], "job {id}");
        }
        shown += &printed(&format!("show {id} --all"), &dump);
    }
    shown
}
