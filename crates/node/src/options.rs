//! Users' options: words such as `gpuacct:report=off` in the job's comment.

use std::collections::BTreeMap;

const MAX_LABELS: usize = 8;
const MAX_LABEL_BYTES: usize = 48;

#[derive(Debug, PartialEq)]
pub enum Destination<'a> {
    Stdout,
    Nowhere,
    /// The name is a pattern like those of `sbatch -o`.
    File(&'a [u8]),
}

/// If the comment has several words about the report, the last one counts.
pub fn destination(comment: &[u8]) -> Destination<'_> {
    let mut words = comment.rsplit(u8::is_ascii_whitespace);
    match words.find_map(|word| word.strip_prefix(b"gpuacct:report=")) {
        None | Some(b"" | b"on") => Destination::Stdout,
        Some(word) if word.eq_ignore_ascii_case(b"off") => Destination::Nowhere,
        Some(pattern) => Destination::File(pattern),
    }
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

    #[test]
    fn options_are_whole_words_among_the_users_own() {
        assert_eq!(destination(b""), Destination::Stdout);
        assert_eq!(destination(b"run 7\tgpuacct:report=off"), Destination::Nowhere);
        assert_eq!(destination(b"no-gpuacct:report=off"), Destination::Stdout);
        assert_eq!(destination(b"gpuacct:report=off gpuacct:report=on"), Destination::Stdout);
        assert_eq!(destination(b"gpuacct:report=r\xff-%j x"), Destination::File(b"r\xff-%j"));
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
