//! The rules of the code's layout, as docs/architecture.md states them.

mod imports;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use gpuacct_lab::layout::workspace;
use serde_json::Value;

use self::imports::Imports;

fn cargo(arguments: &[&str]) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.current_dir(workspace()).args(arguments).arg("--locked").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn packages() -> Vec<Value> {
    let metadata = cargo(&["metadata", "--no-deps", "--format-version=1"]);
    serde_json::from_str::<Value>(&metadata).unwrap()["packages"].as_array().unwrap().clone()
}

#[test]
fn no_crates_modules_import_each_other_in_a_circle() {
    let packages = packages();
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    let roots = targets.map(|target| PathBuf::from(target["src_path"].as_str().unwrap()));
    let roots: Vec<_> = roots.filter(|root| root.parent().unwrap().ends_with("src")).collect();
    assert!(roots.len() >= packages.len());
    let circles = roots.iter().filter_map(|root| Some((root, Imports::of(root).circle()?)));
    assert_eq!(circles.collect::<Vec<_>>(), []);
}

#[test]
fn a_circle_is_found_through_re_exports_paths_and_folders() {
    let circle = |files: &[(&str, &str)]| {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("a")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Imports::of(&folder.path().join("lib.rs")).circle()
    };
    let root = ("lib.rs", "mod a; mod b; pub use a::A; pub use self::b::{B};");
    let a = ("a.rs", "use crate::B; pub struct A;");
    assert_eq!(circle(&[root, a, ("b.rs", "pub struct B;")]), None);
    assert_eq!(circle(&[root, a, ("b.rs", "pub struct B(crate::A);")]).unwrap(), "a > b > a");
    let parent = ("a.rs", "mod c; mod d; pub struct A; fn f() { c::g() }");
    let (b, d) = (("b.rs", "use crate::a::d;"), ("a/d.rs", ""));
    assert_eq!(circle(&[root, parent, b, d, ("a/c.rs", "use super::A;")]).unwrap(), "a > a::c > a");
    assert_eq!(circle(&[root, parent, b, d, ("a/c.rs", "use crate::b;")]).unwrap(), "a > b > a");
}

#[test]
fn the_manuals_table_names_what_each_crate_uses() {
    let manual = fs::read_to_string(workspace().join("docs/architecture.md")).unwrap();
    for package in packages() {
        let manifest = PathBuf::from(package["manifest_path"].as_str().unwrap());
        let Ok(inside) = manifest.strip_prefix(workspace().join("crates")) else { continue };
        let name = inside.parent().unwrap().to_str().unwrap();
        if name == "xtask" {
            continue;
        }
        let shipped = package["dependencies"].as_array().unwrap().iter();
        let shipped = shipped.filter(|dependency| dependency["kind"].is_null());
        let used: BTreeSet<_> = shipped
            .filter_map(|dependency| dependency["name"].as_str()?.strip_prefix("gpuacct-"))
            .collect();
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{name}` |")));
        let listed = row.and_then(|row| row.split('|').nth(3)).unwrap_or_else(|| panic!("{name}"));
        let listed = listed.split([',', ' ']).filter(|word| !word.is_empty());
        assert_eq!(listed.collect::<BTreeSet<_>>(), used, "{name}");
    }
}

#[test]
fn roots_programs_leave_out_what_only_the_command_or_the_manual_needs() {
    let libraries = |package| cargo(&["tree", "--edges=normal", "--prefix=none", "-p", package]);
    let has =
        |tree: &str, name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    let (epilog, command) = (libraries("gpuacct-epilog"), libraries("gpuacct"));
    for name in ["encoding_rs", "clap", "csv", "indicatif", "gpuacct-views"] {
        assert!(has(&command, name) && !has(&epilog, name), "{name}");
    }
    assert!(has(&libraries("gpuacct-record"), "schemars"));
    assert!(!has(&epilog, "schemars") && !has(&command, "schemars"));
}
