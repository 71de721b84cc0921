//! The progress lines of the common trainers.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use gpuacct_config::PROGRESS_FIGURES;
use jiff::civil::DateTime;
use regex_lite::Regex;

/// In a pattern, `#` stands for a number and `(name)` for one that is kept under that name.
const NUMBER: &str = r"\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?";
/// Each has its name, a word that makes it worth trying, the pattern that a line must match, and
/// further ones that may add figures. The first that matches counts.
const TRAINERS: [(&str, &str, &[&str]); 13] = [
    (
        "megatron",
        "per iteration",
        &[
            r"iteration +(iteration)/ *(total) \|.*per iteration \(ms\): (ms)",
            r"(?:TFLOP/s/GPU\)|TFLOPs): (tflops)",
            r"samples per second: (samples_per_sec)",
        ],
    ),
    (
        "nemo",
        "train_step_timing in",
        &[
            r"global_step: (iteration).*train_step_timing in s: (secs)",
            r"TFLOPS_per_GPU: (tflops)",
            r"tokens_per_sec_per_gpu: (tokens_per_sec)",
        ],
    ),
    (
        "torchtitan",
        "tps: ",
        &[
            r"step: +(iteration) +loss:.* tps: (tokens_per_sec)",
            r"tflops: (tflops)",
            r"mfu: (mfu_pct)%",
        ],
    ),
    ("nanogpt", "ms, mfu", &[r"iter (iteration): loss .*time (ms)ms", r"mfu (mfu_pct)%"]),
    (
        "deepspeed",
        "CurrSamplesPerSec",
        &[r"(?:global_step=|\] \d+/)(iteration), .*CurrSamplesPerSec=(samples_per_sec)"],
    ),
    (
        "timers",
        "time (ms) |",
        &[
            r"time \(ms\) \|",
            r"\| (?:fwd|forward|forward-compute): (forward_ms)",
            r"\| (?:bwd|backward|backward-compute): (backward_ms)",
            r"\| batch-generator: (data_ms)",
        ],
    ),
    (
        "timers",
        "....: ",
        &[
            r"forward-compute \.+: (?:\(#, )?(forward_ms)|backward-compute \.+: (?:\(#, )?(backward_ms)|batch-generator \.+: (?:\(#, )?(data_ms)",
        ],
    ),
    ("namd", "TIMING: ", &[r"TIMING: (iteration) .*Wall: #, (secs)/step"]),
    ("namd", "averaging", &[r"PERFORMANCE: \d+ +averaging (ns_per_day) ns/day"]),
    ("lammps", "timesteps/s", &[r"Performance: .*\s(per_sec) timesteps/s", r"(ns_per_day) ns/day"]),
    ("gromacs", "Performance:", &[r"Performance: +(ns_per_day) +#"]),
    ("keras", "s/step", &[r"(iteration)/(total) .*\s(?:(secs)s|(ms)ms|(us)us)/step"]),
    (
        "tqdm",
        "it",
        &[
            r"(?:\| *(iteration)/(total)|(count)it) \[[\d:]+(?:<[\d:?]+)?, +(?:(per_sec)it/s|(secs)s/it)",
        ],
    ),
];
/// A bar with one of these in front counts something other than the job's iterations.
const OTHER_BARS: [&str; 12] = [
    "eval",
    "val",
    "test",
    "sanity",
    "predict",
    "load",
    "fetch",
    "map",
    "filter",
    "token",
    "resolv",
    "generating",
];
pub const OWN_FILE: &str = "file";
pub const OF_SITE: &str = "site";

/// What one line says.
#[derive(Debug, Default)]
pub struct Told {
    pub source: &'static str,
    /// These have the names in [`PROGRESS_FIGURES`].
    pub figures: BTreeMap<&'static str, f64>,
    pub time: Option<DateTime>,
}

pub struct Parser {
    of_site: Vec<Regex>,
    /// A job has one trainer, so the others' patterns are never compiled.
    of_trainers: [OnceCell<Vec<Regex>>; TRAINERS.len()],
    colour: Regex,
    time: Regex,
    pair: OnceCell<Regex>,
}

fn valid(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is one of ours")
}

impl Parser {
    pub fn new(site_patterns: &[String]) -> Self {
        Self {
            of_site: site_patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect(),
            of_trainers: Default::default(),
            colour: valid(r"\x1b\[[\d;]*[A-Za-z]"),
            time: valid(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?"),
            pair: OnceCell::new(),
        }
    }

    pub fn of_output(&self, line: &str) -> Option<Told> {
        let line =
            &*if line.contains('\x1b') { self.colour.replace_all(line, "") } else { line.into() };
        let of_site = self
            .of_site
            .iter()
            .find_map(|regex| self.told(OF_SITE, std::slice::from_ref(regex), line));
        of_site.or_else(|| {
            let mut trainers =
                TRAINERS.iter().zip(&self.of_trainers).filter(|((source, word, _), _)| {
                    line.contains(word) && (*source != "tqdm" || is_bar_of_iterations(line))
                });
            trainers.find_map(|((source, _, patterns), regexes)| {
                self.told(
                    source,
                    regexes
                        .get_or_init(|| patterns.iter().map(|pattern| compile(pattern)).collect()),
                    line,
                )
            })
        })
    }

    /// Reads pairs such as `iteration=3` or `"secs": 0.5`, with anything between them.
    pub fn of_own_file(&self, line: &str) -> Option<Told> {
        let pair = self.pair.get_or_init(|| {
            valid(r#"(\w+)["']?\s*[=:]\s*["']?((?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?)"#)
        });
        let figure = |found: regex_lite::Captures| {
            let name =
                PROGRESS_FIGURES.into_iter().find(|name| name.eq_ignore_ascii_case(&found[1]))?;
            // A comma before three digits could part thousands or decimals, so that value is left out.
            let is_ambiguous = found[2]
                .split_once(',')
                .is_some_and(|(whole, rest)| rest.len() == 3 && whole != "0");
            Some((name, number(&found[2].replace(',', ".")).filter(|_| !is_ambiguous)?))
        };
        let figures: BTreeMap<_, _> = pair.captures_iter(line).filter_map(figure).collect();
        (!figures.is_empty()).then(|| Told { source: OWN_FILE, figures, time: self.time_in(line) })
    }

    fn told(&self, source: &'static str, regexes: &[Regex], line: &str) -> Option<Told> {
        let (needed, optional) = regexes.split_first()?;
        let first = needed.captures(line)?;
        let mut figures = BTreeMap::new();
        figures.extend(
            first.name("count").and_then(|count| Some(("iteration", number(count.as_str())?))),
        );
        for found in
            [first].into_iter().chain(optional.iter().filter_map(|regex| regex.captures(line)))
        {
            let figure = |name| Some((name, number(found.name(name)?.as_str())?));
            figures.extend(PROGRESS_FIGURES.into_iter().filter_map(figure));
        }
        (!figures.is_empty()).then(|| Told { source, figures, time: self.time_in(line) })
    }

    fn time_in(&self, line: &str) -> Option<DateTime> {
        self.time.find(line.get(..80).unwrap_or(line))?.as_str().parse().ok()
    }
}

fn compile(pattern: &str) -> Regex {
    let named = PROGRESS_FIGURES.into_iter().chain(["count"]);
    let named = named.fold(pattern.replace(r"\(ms\)", "[(]ms[)]"), |pattern, name| {
        pattern.replace(&format!("({name})"), &format!("(?<{name}>#)"))
    });
    valid(&named.replace('#', &format!("(?:{NUMBER})")))
}

fn is_bar_of_iterations(line: &str) -> bool {
    let label = || line.split(['%', '[']).next().unwrap_or_default().to_lowercase();
    (line.contains("it/s") || line.contains("s/it"))
        && !OTHER_BARS.iter().any(|word| label().contains(word))
}

fn number(text: &str) -> Option<f64> {
    text.replace(',', "").parse().ok().filter(|number| (0.0..1e15).contains(number))
}
