//! One drawing of a progress bar, in any of tqdm's styles and units, or in Rich's.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::output::text::hash;

/// The groups are the count, its total or its unit, the elapsed time and the rate.
const TQDM: &str = r"([\d.]+[kMG]?)(?:/([\d.]+[kMG]?|\?)|( ?[A-Za-z]+)) ?\[(\d+(?::\d\d)+)(?:<[\d:?]+(?:, *([^,\]]*))?|, *([^,\]]*/[^,\]]*))";
const RICH: &str = r"(\d+)/(\d+)() +(\d+:\d\d:\d\d) • ";
const EPOCH: &str = r"(?i)epoch\W{0,3}(\d+)";
/// A bar with a word that starts so counts something other than the job's iterations.
const OTHER_WORK: &[&str] = &[
    "eval",
    "val",
    "test",
    "sanity",
    "predict",
    "load",
    "download",
    "upload",
    "fetch",
    "map",
    "filter",
    "tokeni",
    "resolv",
    "generating",
    "captur",
    "warm",
    "compil",
    "autotun",
    "profil",
    "prepar",
    "preproc",
    "initiali",
    "build",
    "creat",
    "convert",
    "extract",
    "scan",
    "pars",
    "read",
    "writ",
    "sav",
    "cach",
    "adding",
    "cast",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    pub count: u64,
    pub total: Option<u64>,
    /// The whole seconds since the bar began.
    pub secs: u64,
    pub epoch: Option<u64>,
    /// It has no label, or one that speaks of training.
    pub is_plain: bool,
    /// A hash of its label's first word.
    pub name: u32,
    /// It counts neither bytes nor work such as loading and evaluation.
    pub is_of_iterations: bool,
}

impl Draw {
    pub fn any_in(line: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [TQDM, RICH, EPOCH].map(|pattern| Regex::new(pattern).expect("it is valid"))
        });
        let [tqdm, rich, epoch] = &*PATTERNS;
        // A search from the line's start would cost many times as much.
        let is_clock = |&(at, _): &(usize, &str)| {
            let rest = line[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
            rest.starts_with(['<', ',']) && line.len() - rest.len() > at + 5
        };
        let found = match line.match_indices('[').find(is_clock) {
            Some((at, _)) => {
                let words = line[..at].rmatch_indices([' ', '|']).nth(2);
                tqdm.captures_at(line, words.map_or(0, |(start, _)| start))?
            }
            None => {
                Some(line).filter(|line| line.contains('•')).and_then(|line| rich.captures(line))?
            }
        };
        let group = |nth| found.get(nth).map_or("", |group| group.as_str());
        let add = |secs: u64, part: &str| secs.checked_mul(60)?.checked_add(part.parse().ok()?);
        let label = line[..found.get(0)?.start()].to_lowercase();
        let mut words =
            label.split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != '=');
        // A figure in the label, as in `val_loss`, doesn't name the work.
        let is_other = !label.trim_start().starts_with("train")
            && words.any(|word| {
                !word.contains(['_', '=']) && OTHER_WORK.iter().any(|start| word.starts_with(start))
            });
        let is_bytes =
            [5, 6].iter().any(|&nth| group(nth).ends_with("B/s") || group(nth).ends_with("s/B"));
        let epoch_at = ["Epoch", "epoch", "EPOCH"].iter().find_map(|word| line.find(word));
        Some(Self {
            name: hash(
                label
                    .split(|letter: char| !letter.is_ascii_alphabetic())
                    .find(|word| !word.is_empty())
                    .unwrap_or_default()
                    .bytes(),
            ),
            is_plain: !label.contains(char::is_alphabetic)
                || ["train", "epoch", "step", "iter", "loss"]
                    .iter()
                    .any(|word| label.contains(word)),
            count: scaled(group(1))?,
            total: scaled(group(2)),
            secs: group(4).split(':').try_fold(0, add).filter(|&secs| secs < 1 << 32)?,
            epoch: epoch_at.filter(|&at| at < label.len()).and_then(|at| {
                let found = epoch
                    .captures_at(line, at)
                    .filter(|found| found.get(0).is_some_and(|all| all.start() == at))?;
                // In `Epoch:  30%`, the number is the bar's own.
                found[1].parse().ok().filter(|_| !line[at + found[0].len()..].starts_with('%'))
            }),
            is_of_iterations: !is_other && !is_bytes,
        })
    }
}

fn scaled(text: &str) -> Option<u64> {
    let units = [('k', 1e3), ('M', 1e6), ('G', 1e9)];
    let unit = units.iter().find_map(|&(letter, unit)| Some((text.strip_suffix(letter)?, unit)));
    let (digits, unit) = unit.unwrap_or((text, 1.0));
    Some(digits.parse::<f64>().ok()? * unit)
        .filter(|&count| count < 1e15)
        .map(|count| count.round() as u64)
}
