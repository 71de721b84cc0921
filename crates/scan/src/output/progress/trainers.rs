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
const TRAINERS: [(&str, &str, &[&str]); 17] = [
    (
        "megatron",
        "per iteration",
        &[
            r"iteration +(iteration)/ *(total) \|.*per iteration \((?:ms\): (ms)|s\): (secs))",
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
    (
        "maxtext",
        "completed step: ",
        &[
            r"completed step: (iteration), seconds: (secs)",
            r"TFLOP/s/device: (tflops)",
            r"Tokens/s/device: (tokens_per_sec)",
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
    ("lammps", "Loop time of", &[r"Loop time of (run_secs) on"]),
    ("gromacs", "   Time: ", &[r"   Time: +# +(run_secs) +#\s*$"]),
    ("lammps", "timesteps/s", &[r"Performance: .*\s(per_sec) timesteps/s", r"(ns_per_day) ns/day"]),
    ("gromacs", "Performance:", &[r"Performance: +(ns_per_day) +#"]),
    ("keras", "s/step", &[r"^[\d: ]*?(iteration)/(total) .*\s(?:(secs)s|(ms)ms|(us)us)/step"]),
    ("keras", "] - ETA: ", &[r"^[\d: ]*?(iteration)/(total) \["]),
    // Other programs' lines count if they name a step, and the time of one with its unit.
    (
        "steps",
        "time",
        &[
            r"(?i)\b(?:global.)?(?:step|iter|iteration)\W{0,3}(iteration)(?: ?/ ?(total))?\W.*\b(?:(?:step|iter|iteration).time|time.per.(?:step|iter|iteration))\W{1,3}(?:(ms) ?ms|(secs) ?s(?:ec|ecs|econds)?)\b",
        ],
    ),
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
    /// The length of a simulation, whose speed follows on another line.
    pub run_secs: Option<f64>,
}

pub struct Parser {
    of_site: Vec<Regex>,
    /// A job has one trainer, so the others' patterns are never compiled.
    of_trainers: [OnceCell<Vec<Regex>>; TRAINERS.len()],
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
            time: valid(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?"),
            pair: OnceCell::new(),
        }
    }

    pub fn of_site(&self, line: &str) -> Option<Told> {
        self.of_site.iter().find_map(|regex| self.told(OF_SITE, std::slice::from_ref(regex), line))
    }

    pub fn of_trainer(&self, line: &str) -> Option<Told> {
        let mut trainers =
            TRAINERS.iter().zip(&self.of_trainers).filter(|((_, word, _), _)| line.contains(word));
        trainers.find_map(|((source, _, patterns), regexes)| {
            let compiled = || patterns.iter().map(|pattern| compile(pattern)).collect();
            self.told(source, regexes.get_or_init(compiled), line)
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
        (!figures.is_empty()).then(|| Told {
            source: OWN_FILE,
            figures,
            time: self.time_in(line),
            run_secs: None,
        })
    }

    fn told(&self, source: &'static str, regexes: &[Regex], line: &str) -> Option<Told> {
        let (needed, optional) = regexes.split_first()?;
        let first = needed.captures(line)?;
        let mut figures = BTreeMap::new();
        let run_secs = first.name("run_secs").and_then(|secs| number(secs.as_str()));
        for found in
            [first].into_iter().chain(optional.iter().filter_map(|regex| regex.captures(line)))
        {
            let figure = |name| Some((name, number(found.name(name)?.as_str())?));
            figures.extend(PROGRESS_FIGURES.into_iter().filter_map(figure));
        }
        (!figures.is_empty() || run_secs.is_some()).then(|| Told {
            source,
            figures,
            time: self.time_in(line),
            run_secs,
        })
    }

    fn time_in(&self, line: &str) -> Option<DateTime> {
        self.time.find(line.get(..80).unwrap_or(line))?.as_str().parse().ok()
    }
}

fn compile(pattern: &str) -> Regex {
    let named = PROGRESS_FIGURES.into_iter().chain(["run_secs"]);
    let named = named.fold(pattern.to_owned(), |pattern, name| {
        pattern.replace(&format!("({name})"), &format!("(?<{name}>#)"))
    });
    valid(&named.replace('#', &format!("(?:{NUMBER})")))
}

/// Reads a line such as `Epoch 3/10`.
pub fn keras_epoch(line: &str) -> Option<u64> {
    line.split_once("Epoch ")?.1.split_once('/')?.0.parse().ok()
}

fn number(text: &str) -> Option<f64> {
    text.replace(',', "").parse().ok().filter(|number| (0.0..1e15).contains(number))
}
