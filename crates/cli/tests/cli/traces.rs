//! `gpuacct replay`, on the traces in tests/traces and on damaged copies of them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Output;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::Value;

use super::command;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/traces");

/// The file beside a trace.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownLoad {
    gpu: String,
    load: String,
    /// For each pointer into `replay --json`, its value, or its least and its greatest.
    figures: BTreeMap<String, Value>,
    /// Words that the report must have.
    report: Vec<String>,
}

fn traces() -> Vec<PathBuf> {
    let files = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let mut traces: Vec<_> = files.map(|path| path.with_extension("gz")).collect();
    traces.sort();
    traces.dedup();
    traces
}

fn replayed(words: &str, trace: &Path) -> String {
    let output = command(words).arg(trace).output().unwrap();
    assert!(output.status.success(), "{trace:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn text_of(trace: &Path) -> String {
    let mut text = String::new();
    GzDecoder::new(fs::File::open(trace).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn packed(text: &str) -> Vec<u8> {
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    file.write_all(text.as_bytes()).unwrap();
    file.finish().unwrap()
}

fn replay_of(bytes: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::with_suffix("trace.gz").unwrap();
    fs::write(&file, bytes).unwrap();
    command("replay --all").arg(file.path()).output().unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let output = replay_of(bytes);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("trace.gz: ") && said.contains(cause), "{said}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
}

fn hang() -> PathBuf {
    Path::new(FOLDER).join("simulated-t4-hang.gz")
}

#[test]
fn each_trace_gives_the_figures_of_its_known_load() {
    assert!(traces().contains(&hang()));
    for trace in traces() {
        let known = fs::read(trace.with_extension("json"));
        let known = known.unwrap_or_else(|error| panic!("{trace:?} needs its known load: {error}"));
        let KnownLoad { gpu, load, figures, report } = serde_json::from_slice(&known).unwrap();
        assert!(!figures.is_empty(), "{trace:?} is checked against nothing");
        let json: Value = serde_json::from_str(&replayed("replay --json", &trace)).unwrap();
        for (pointer, wanted) in figures {
            let got = json.pointer(&pointer).unwrap_or(&Value::Null);
            let is_right = match serde_json::from_value::<[f64; 2]>(wanted.clone()) {
                Ok([least, most]) => got.as_f64().is_some_and(|got| (least..=most).contains(&got)),
                Err(_) => *got == wanted,
            };
            assert!(is_right, "{trace:?} ({gpu}; {load}): {pointer} is {got}, not {wanted}");
        }
        let text = replayed("replay", &trace);
        assert!(report.iter().all(|words| text.contains(words)), "{trace:?}: {text}");
    }
}

#[test]
fn a_cut_trace_is_refused_wherever_it_is_cut() {
    let bytes = fs::read(hang()).unwrap();
    for length in [0, 5, 100, bytes.len() / 2, bytes.len() - 1] {
        assert_refused(&bytes[..length], "cut short");
    }
    let text = text_of(&hang());
    for lines in [1, 2, 3, 20, text.lines().count() - 1] {
        let start: String = text.split_inclusive('\n').take(lines).collect();
        assert_refused(&packed(&start), "cut short");
    }
}

#[test]
fn a_damaged_trace_is_refused_with_the_cause() {
    let mut bytes = fs::read(hang()).unwrap();
    let checksum = bytes.len() - 6;
    bytes[checksum] ^= 1;
    assert_refused(&bytes, "the trace is damaged");
    let text = text_of(&hang());
    for (sound, damaged, cause) in [
        ("\"util_pct\":73", "\"util_pct\":730", "line 5: util_pct can't be 730"),
        ("{\"xids\"", "{\"xids", "damaged in line 4"),
        ("\"gpuacct_trace\":1", "\"gpuacct_trace\":2", "a later gpuacct wrote this trace"),
        ("\"span_ms\":[1", "\"span_ms\":[9", "times are impossible"),
    ] {
        assert_refused(&packed(&text.replacen(sound, damaged, 1)), cause);
    }
}

#[test]
fn another_kind_of_file_is_refused() {
    assert_refused(text_of(&hang()).as_bytes(), "not unpacked");
    assert_refused(&packed("JobID|AdminComment\n"), "it is no trace");
    assert_refused(&packed(&" ".repeat(65 << 20)), "unpacks to over 64 MiB");
}

#[test]
fn a_replayed_record_can_be_read_like_any_other() {
    let saved = replayed("replay --json", &hang());
    assert_eq!(super::json("show", &saved)[0]["record"]["gpusecs"], 25);
    let indented = format!("{:#}", serde_json::from_str::<Value>(&saved).unwrap());
    assert_eq!(super::printed("show", &indented), super::printed("show", &saved));
    assert_eq!(
        super::json("show", &saved.replace("COMPLETED", "completed"))[0]["state"],
        "COMPLETED"
    );
    let other = replayed("replay --json", &Path::new(FOLDER).join("simulated-h100-container.gz"));
    let joined = [saved.as_str(), &other, &saved].concat();
    assert_eq!(super::json("jobs", &joined).as_array().unwrap().len(), 2);
    assert!(super::refusal("show", &saved[..saved.len() / 2]).contains("EOF"));
}

const NUMBERS: [&str; 9] = [
    "0",
    "-1",
    "100",
    "0.5",
    "null",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_trace_with_any_number_changed_is_replayed_or_refused(
        trace in select(traces()),
        (line, place, number) in (any::<Index>(), any::<Index>(), select(&NUMBERS[..])),
        is_at_an_end: bool,
    ) {
        let mut lines: Vec<_> = text_of(&trace).lines().map(str::to_owned).collect();
        // The start and the ending have kinds of numbers that no other line has.
        let line = if is_at_an_end { *line.get(&[2, lines.len() - 1]) } else { line.index(lines.len()) };
        let line = &mut lines[line];
        let is_digit = |letter: char| letter.is_ascii_digit();
        let starts = line.match_indices([':', '[', ',']).map(|(at, _)| at + 1);
        let starts: Vec<_> = starts.filter(|&at| line[at..].starts_with(is_digit)).collect();
        prop_assume!(!starts.is_empty());
        let from = *place.get(&starts);
        let to = from + line[from..].find(|letter| !is_digit(letter)).unwrap();
        line.replace_range(from..to, number);
        let output = replay_of(&packed(&(lines.join("\n") + "\n")));
        let said = String::from_utf8_lossy(&output.stderr);
        prop_assert!(matches!(output.status.code(), Some(0 | 1)), "{said}");
    }
}
