//! What scripts rely on. A later release may add to these snapshots, and never take from them.

use gpuacct_lab::layout;

use crate::{command, json, printed, site};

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
    let dump = std::fs::read_to_string(layout::workspace().join("tests/fixtures/records-v1.sacct"))
        .unwrap();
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
    insta::assert_snapshot!(shown);
}
