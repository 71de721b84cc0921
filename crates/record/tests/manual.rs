//! The parts of the manual that are made from the code. `UPDATE_SCHEMA=1` rewrites them.

use std::collections::BTreeSet;
use std::fs;

use gpuacct_lab::layout;
use gpuacct_record::{Record, figures};

fn assert_current(file: &str, update: impl FnOnce(&str) -> String) {
    let path = layout::workspace().join(file);
    let wanted = update(&fs::read_to_string(&path).unwrap());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &wanted).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == wanted, "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn the_schema_is_that_of_the_types() {
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Record)).unwrap();
    assert_current("docs/record.schema.json", |_| schema + "\n");
}

#[test]
fn the_table_of_figures_is_that_of_their_declarations() {
    let heading = "| Name | In a node or GPU | Unit | For the job | Meaning | Series |\n";
    let mut table = format!("{heading}| --- | --- | --- | --- | --- | --- |");
    for figure in figures() {
        let series = figure.series.map(|name| format!("`{name}` ")).unwrap_or_default();
        table += &format!(
            "\n| `{}` | `{}` | {} | {} | {} | {series}|",
            figure.name,
            figure.path,
            figure.unit,
            figure.merge,
            figure.meaning()
        );
    }
    assert_current("docs/record.md", |manual| {
        let (before, rest) = manual.split_once(heading).unwrap();
        format!("{before}{table}{}", &rest[rest.find("\n\n").unwrap()..])
    });
}

#[test]
fn no_two_figures_have_one_name() {
    let names: BTreeSet<_> = figures().iter().map(|figure| figure.name).collect();
    assert_eq!(names.len(), figures().len());
}
