//! Users' options: words such as `gpuacct:report=off` in the job's comment.

mod idle;

use std::collections::BTreeMap;

use gpuacct_config::Destination;

pub use self::idle::{IdleOptions, Signal, Snooze, parse_secs, with_snooze};

const MAX_LABELS: usize = 8;
const MAX_LABEL_BYTES: usize = 48;
/// A word that is at least this similar to one of ours is taken for a slip of the hand.
const LEAST_LIKENESS: f64 = 0.65;
const PLACES: [(&str, Destination); 11] = [
    ("auto", Destination::Auto),
    ("stdout", Destination::Stdout),
    ("stderr", Destination::Stderr),
    ("file", Destination::File),
    ("off", Destination::None),
    ("none", Destination::None),
    ("no", Destination::None),
    ("false", Destination::None),
    ("on", Destination::Auto),
    ("yes", Destination::Auto),
    ("true", Destination::Auto),
];

#[derive(Debug, PartialEq)]
pub enum Choice<'a> {
    Place(Destination),
    /// The name is a pattern like those of `sbatch -o`.
    File(&'a [u8]),
}

/// If the comment has several words about the report, the last one counts.
pub fn choice(comment: &[u8], of_site: Destination) -> Choice<'_> {
    let mut words = comment.rsplit(u8::is_ascii_whitespace);
    let chosen = words.find_map(|word| read_place(word.strip_prefix(b"gpuacct:report=")?));
    chosen.unwrap_or(Choice::Place(of_site))
}

/// Gives `None` for a misspelt place. A file with such a name can be given as `./NAME`.
fn read_place(value: &[u8]) -> Option<Choice<'_>> {
    let word = String::from_utf8_lossy(value).to_lowercase();
    let is_path = word.contains(['.', '/', '%']);
    match PLACES.iter().find(|(name, _)| *name == word) {
        Some(&(_, place)) => Some(Choice::Place(place)),
        None if value.is_empty() => Some(Choice::Place(Destination::Auto)),
        None if !is_path && PLACES.iter().any(|(name, _)| is_like(&word, name)) => None,
        None => Some(Choice::File(value)),
    }
}

fn is_like(word: &str, name: &str) -> bool {
    word.len() <= 2 * name.len()
        && strsim::normalized_damerau_levenshtein(word, name) >= LEAST_LIKENESS
}

/// Lists the words that were meant as options and are none, each with what came of it.
pub fn mistakes(comment: &[u8]) -> Vec<(String, String)> {
    let mistake = |word: &[u8]| {
        let text = String::from_utf8_lossy(word);
        let is_for_us = text
            .split_once([':', '='])
            .is_some_and(|(start, _)| is_like(&start.to_lowercase(), "gpuacct"));
        let hint = match word.strip_prefix(b"gpuacct:report=") {
            Some(value) if read_place(value).is_some() => return None,
            Some(_) => "Try stdout, stderr, file, off or a file's path.",
            None if !is_for_us
                || is_other_option(word)
                || IdleOptions::of(word) != IdleOptions::default() =>
            {
                return None;
            }
            None if !may_read_output(word) => {
                return Some((text.into_owned(), "was taken for output=off.".to_owned()));
            }
            None if !may_read_stacks(word) => {
                return Some((text.into_owned(), "was taken for stacks=off.".to_owned()));
            }
            None if word.starts_with(b"gpuacct:signal") => {
                "Try gpuacct:signal=USR1@60 or B:USR1@60."
            }
            None => "Try gpuacct:report=, labels=, progress=, snooze= or output=off.",
        };
        Some((text.into_owned(), format!("was ignored. {hint}")))
    };
    comment.split(u8::is_ascii_whitespace).filter_map(mistake).collect()
}

fn is_other_option(word: &[u8]) -> bool {
    [b"gpuacct:labels=".as_slice(), b"gpuacct:progress="]
        .iter()
        .any(|start| word.starts_with(start))
        || ["output=off", "output=on", "stacks=off", "stacks=on"]
            .iter()
            .any(|option| word.eq_ignore_ascii_case(format!("gpuacct:{option}").as_bytes()))
}

fn last_value<'a>(comment: &'a [u8], start: &[u8]) -> Option<&'a [u8]> {
    comment.rsplit(u8::is_ascii_whitespace).find_map(|word| word.strip_prefix(start))
}

/// Any value but `on` counts as `off`, so that a slip of the hand can't have anything read.
fn is_on(comment: &[u8], start: &[u8]) -> bool {
    last_value(&comment.to_ascii_lowercase(), start).is_none_or(|value| value == b"on")
}

pub fn may_read_output(comment: &[u8]) -> bool {
    is_on(comment, b"gpuacct:output=")
}

pub fn may_read_stacks(comment: &[u8]) -> bool {
    is_on(comment, b"gpuacct:stacks=")
}

/// The name is a pattern like those of `sbatch -o`.
pub fn progress_file(comment: &[u8]) -> Option<&[u8]> {
    last_value(comment, b"gpuacct:progress=").filter(|name| !name.is_empty())
}

/// Reads the labels from each word like `gpuacct:labels=exp=a,run=2`. A name alone has an empty
/// value.
pub fn labels(comment: &[u8]) -> BTreeMap<String, String> {
    let comment = String::from_utf8_lossy(comment);
    let lists = comment.split_whitespace().filter_map(|word| word.strip_prefix("gpuacct:labels="));
    let pairs = lists
        .flat_map(|list| list.split(','))
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let clean = |text: &str| {
        let fits = text.char_indices().take_while(|(at, c)| at + c.len_utf8() <= MAX_LABEL_BYTES);
        fits.map(|(_, c)| if c.is_control() { '?' } else { c }).collect::<String>()
    };
    let pairs = pairs.filter(|(name, _)| !name.is_empty()).take(MAX_LABELS);
    pairs.map(|(name, value)| (clean(name), clean(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remarks(comment: &[u8]) -> Vec<String> {
        mistakes(comment)
            .iter()
            .map(|(word, outcome)| format!("The option `{word}` {outcome}"))
            .collect()
    }

    #[test]
    fn options_are_whole_words_among_the_users_own() {
        let chosen = |comment| choice(comment, Destination::Stderr);
        assert_eq!(chosen(b""), Choice::Place(Destination::Stderr));
        assert_eq!(chosen(b"run 7\tgpuacct:report=OFF"), Choice::Place(Destination::None));
        assert_eq!(chosen(b"no-gpuacct:report=off"), Choice::Place(Destination::Stderr));
        assert_eq!(
            chosen(b"gpuacct:report=off gpuacct:report=on"),
            Choice::Place(Destination::Auto)
        );
        assert_eq!(chosen(b"gpuacct:report=r\xff-%j x"), Choice::File(b"r\xff-%j"));
        assert_eq!(chosen(b"gpuacct:report=usage"), Choice::File(b"usage"));
        assert_eq!(chosen(b"gpuacct:report=./stderr"), Choice::File(b"./stderr"));
    }

    #[test]
    fn a_mistyped_option_is_named_and_changes_nothing() {
        for word in [
            "gpuacct:report=sterr",
            "gpuacct:report=of",
            "gpuacct:reprot=off",
            "gpuact:report=off",
            "GPUACCT:report=off",
            "gpuacct:label=a",
            "gpuacct=off",
        ] {
            assert_eq!(
                choice(word.as_bytes(), Destination::Auto),
                Choice::Place(Destination::Auto)
            );
            assert!(remarks(word.as_bytes())[0].contains(&format!("`{word}` was ignored")));
        }
        assert_eq!(
            remarks(b"gpuacct:output=no"),
            ["The option `gpuacct:output=no` was taken for output=off."]
        );
        assert_eq!(
            remarks(b"gpuacct:stacks=no"),
            ["The option `gpuacct:stacks=no` was taken for stacks=off."]
        );
        assert_eq!(
            remarks(
                b"gpu:4 gpuacct:stacks=off gpuacct test a=b gpuacct:report=x.txt gpuacct:labels=a"
            ),
            [""; 0]
        );
    }

    #[test]
    fn labels_are_bounded_and_free_of_control_characters() {
        let pairs = |comment: &[u8]| format!("{:?}", labels(comment));
        assert_eq!(
            pairs(b"x gpuacct:labels=exp=a=b,,=z,solo gpuacct:labels=run=\x1b\xff"),
            r#"{"exp": "a=b", "run": "?\u{fffd}", "solo": ""}"#.replace("\\u{fffd}", "\u{fffd}")
        );
        let many: String = (0..20).map(|n| format!("{n}={},", "é".repeat(99))).collect();
        let kept = labels(format!("gpuacct:labels={many}").as_bytes());
        assert_eq!((kept.len(), kept["0"].len()), (8, 48));
    }
}
