//! Finds the lines of a script that could depend on the job's sizes.
//!
//! A line is free of them only if it is understood. What is not understood could depend on any.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_record::{Tie, TiedBy, TiedSize};
use gpuacct_slurm::sbatch::{self, Name};

use super::shell::{self, Command};
use super::vocabulary::{self as known, size_of_name, size_of_variable};

/// A number without a name could be a count or a device up to here.
const LARGEST_BARE_COUNT: u64 = 64;
/// A longer value of a variable counts as unknown, so that a script can't make it grow for ever.
const MAX_VALUE_BYTES: usize = 1024;

/// What the script's text doesn't tell.
pub struct Surroundings<'a> {
    /// The job's numbers of GPUs, nodes and tasks, as far as they are known.
    pub counts: Vec<u64>,
    pub home: Option<String>,
    /// Tells whether a file is a program, and no shell script. The path may be relative to the
    /// folder in which the job starts.
    pub is_program: &'a dyn Fn(&str) -> bool,
}

/// Whether a file that starts like this is compiled, or is in a language other than the shell's.
pub fn starts_a_program(start: &str) -> bool {
    start.starts_with("\x7fELF") || known::INTERPRETER.is_match(start)
}

pub fn of_script(script: &str, surroundings: &Surroundings) -> Vec<Tie> {
    // sbatch runs a script in any language.
    if starts_a_program(script) {
        return vec![Tie { line: Some(1), by: TiedBy::Unclear, size: TiedSize::Any }];
    }
    Reader::new(surroundings, true).read(script)
}

/// Reads a whole command such as `srun -G4 ./solver`, whose own options are the job's request.
pub fn of_command(command: &str, surroundings: &Surroundings) -> Vec<Tie> {
    Reader::new(surroundings, false).read(command)
}

struct Reader<'a> {
    surroundings: &'a Surroundings<'a>,
    is_script: bool,
    line: u32,
    variables: BTreeMap<String, String>,
    functions: BTreeSet<String>,
    /// The components of a heterogeneous job on which a step runs in the background.
    busy_components: BTreeSet<u32>,
    ties: Vec<Tie>,
}

impl<'a> Reader<'a> {
    fn new(surroundings: &'a Surroundings<'a>, is_script: bool) -> Self {
        let folders = ["PWD", "SLURM_SUBMIT_DIR"].map(|name| (name.to_owned(), ".".to_owned()));
        let home = surroundings.home.clone().map(|home| ("HOME".to_owned(), home));
        let variables = folders.into_iter().chain(home).collect();
        Self {
            surroundings,
            is_script,
            line: 0,
            variables,
            functions: BTreeSet::new(),
            busy_components: BTreeSet::new(),
            ties: Vec::new(),
        }
    }

    fn read(mut self, script: &str) -> Vec<Tie> {
        let (commands, unclear) = shell::commands(script);
        for command in commands {
            self.line = command.line;
            self.command(&command);
            if self.is_tied(TiedSize::Any) {
                break;
            }
        }
        if let Some(line) = unclear {
            self.line = line;
            self.tie(TiedBy::Unclear, TiedSize::Any);
        }
        self.ties
    }

    fn is_tied(&self, size: TiedSize) -> bool {
        self.ties.iter().any(|tie| tie.size == size || tie.size == TiedSize::Any)
    }

    fn tie(&mut self, by: TiedBy, size: TiedSize) {
        if !self.is_tied(size) {
            self.ties.push(Tie { line: self.is_script.then_some(self.line), by, size });
        }
    }

    fn tie_layout_and_cores(&mut self, by: TiedBy) {
        self.tie(by, TiedSize::Layout);
        self.tie(by, TiedSize::Cores);
    }

    fn command(&mut self, command: &Command) {
        let only_prints =
            matches!(command.words.first(), Some(&("echo" | "printf"))) && !command.is_captured;
        if command.is_definition {
            return self.functions.extend(command.words.last().map(|&name| name.to_owned()));
        } else if only_prints {
            return;
        }
        let mut words = Vec::new();
        for raw in &command.words {
            self.any_word(raw);
            words.push(known::expand(raw, &self.variables));
        }
        let is_export = matches!(command.words.first(), Some(&("export" | "readonly" | "declare")));
        let words = &words[usize::from(is_export)..];
        let assigned = words.iter().take_while(|word| known::ASSIGNMENT.is_match(word)).count();
        words[..assigned].iter().for_each(|word| self.assign(word));
        let starts_program = !is_export && self.run(&words[assigned..]);
        // Steps on different components share nothing.
        let group = words.iter().find_map(|word| word.strip_prefix("--het-group="));
        let component = group.and_then(|group| group.parse().ok()).filter(|_| !command.is_nested);
        let is_crowded = match component {
            Some(nth) if command.is_in_background => !self.busy_components.insert(nth),
            Some(nth) => self.busy_components.contains(&nth),
            None => command.is_in_background || !self.busy_components.is_empty(),
        };
        // A bare `&` follows a whole loop or group.
        if is_crowded && (starts_program || command.words.is_empty()) {
            self.tie_layout_and_cores(TiedBy::Background);
        }
    }

    /// Looks for what ties a size wherever it stands.
    fn any_word(&mut self, raw: &str) {
        if known::DEVICES.is_match(raw) && !known::GRES.is_match(raw) {
            self.tie(TiedBy::Devices, TiedSize::Layout);
        }
        let variables = known::SLURM_VARIABLE.find_iter(raw);
        for size in variables.filter_map(|name| size_of_variable(name.as_str())) {
            self.tie(TiedBy::Query, size);
        }
        if known::SIZE_QUERY.is_match(raw) {
            self.tie(TiedBy::Query, TiedSize::Any);
        } else if known::SUBSTITUTION.is_match(&known::PLAIN_SUBSTITUTION.replace_all(raw, "")) {
            self.tie(TiedBy::Unclear, TiedSize::Any);
        }
    }

    fn assign(&mut self, word: &str) {
        let Some((name, value)) = word.split_once('=') else { return };
        self.named_value(name, value);
        self.set(name, value);
    }

    fn set(&mut self, name: &str, value: &str) {
        let value = if value.len() <= MAX_VALUE_BYTES { value } else { "$UNKNOWN" };
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    /// Returns whether the words start a program that may use GPUs.
    fn run(&mut self, words: &[String]) -> bool {
        // A variable may hold a whole command, or several of its options.
        let words: Vec<_> = words.iter().flat_map(|word| word.split_whitespace()).collect();
        let Some((&first, rest)) = words.split_first() else { return false };
        match (first, rest) {
            ("for", [name, "in", values @ ..]) => self.set(name, values.first().unwrap_or(&"")),
            ("cd", _) => {
                let folder = self.path_of(rest.first().unwrap_or(&"$HOME"));
                self.set("PWD", &folder);
            }
            ("source" | ".", _) if rest.iter().any(|file| known::SET_UP.is_match(file)) => {}
            ("source" | ".", _) => self.tie(TiedBy::HandOver, TiedSize::Any),
            ("eval", ["$(conda" | "$(mamba" | "$(micromamba", ..]) | ("env", []) => {}
            ("for" | "case" | "select" | "function" | "read" | "pushd" | "alias" | "trap", _) => {
                self.tie(TiedBy::Unclear, TiedSize::Any);
            }
            _ => return self.unwrap(&words),
        }
        false
    }

    /// Goes past srun and the like to the program.
    fn unwrap(&mut self, mut words: &[&str]) -> bool {
        while let Some(first) = words.first() {
            let name = first.rsplit('/').next().unwrap_or(first);
            let with_next = format!("{name} {}", words.get(1).unwrap_or(&""));
            let own_words = if known::SUBCOMMAND_WRAPPER.is_match(&with_next) {
                2
            } else if known::WRAPPER.is_match(name) {
                1
            } else {
                return self.program(first, name, &words[1..]);
            };
            let (options, rest) = words[own_words..].split_at(count_options(&words[own_words..]));
            match name {
                "srun" if self.is_script => self.step_options(options),
                "env" => options.iter().for_each(|word| self.assign(word)),
                _ => {}
            }
            // The image comes before the command, and the length before timeout's.
            let skipped = usize::from(matches!(name, "apptainer" | "singularity" | "timeout"));
            words = rest.get(skipped..).unwrap_or_default();
            if words.is_empty() && name != "exec" {
                self.tie(TiedBy::Unclear, TiedSize::Any);
            }
        }
        false
    }

    fn step_options(&mut self, words: &[&str]) {
        for option in sbatch::options(words.iter().copied()) {
            let size = match option.name {
                Name::CpusPerTask | Name::CpusPerGpu | Name::Mincpus => TiedSize::Cores,
                Name::Mem | Name::MemPerCpu | Name::MemPerGpu => TiedSize::Memory,
                Name::Time | Name::TimeMin | Name::Signal | Name::Exclusive => continue,
                _ => TiedSize::Layout,
            };
            self.tie(TiedBy::Count, size);
        }
        for word in words {
            if word.contains("map_cpu") || word.contains("mask_cpu") {
                self.tie_layout_and_cores(TiedBy::Devices);
            } else if word.starts_with("-r") || word.starts_with("--relative") {
                self.tie(TiedBy::Count, TiedSize::Layout);
            } else if *word == "--multi-prog" || word.starts_with("--task-prolog") {
                self.tie(TiedBy::HandOver, TiedSize::Any);
            }
        }
    }

    fn program(&mut self, path: &str, name: &str, arguments: &[&str]) -> bool {
        if self.functions.contains(path) {
            self.tie(TiedBy::Unclear, TiedSize::Any);
        } else if known::HOUSEKEEPING.is_match(name) {
            return false;
        }
        let runs_launcher = arguments
            .windows(2)
            .any(|pair| pair[0] == "-m" && known::LAUNCHER_MODULE.is_match(pair[1]));
        let names_script = arguments.iter().any(|word| word.ends_with(".sh"));
        if known::PINNER.is_match(name) {
            self.tie(TiedBy::Devices, TiedSize::Any);
        }
        // A count is named first, since it tells the user more.
        self.arguments(arguments);
        if known::LAUNCHER.is_match(name) || runs_launcher || names_script {
            self.tie(TiedBy::HandOver, TiedSize::Any);
        } else if name.contains('$') {
            self.tie(TiedBy::Unclear, TiedSize::Any);
        } else if path.contains('/') && !name.starts_with("python") {
            let path = self.path_of(path);
            if path.contains('$') || !(self.surroundings.is_program)(&path) {
                self.tie(TiedBy::HandOver, TiedSize::Any);
            }
        }
        true
    }

    fn path_of(&self, path: &str) -> String {
        let folder = self.variables.get("PWD").filter(|_| !path.starts_with(['/', '$']));
        folder.map_or(path.to_owned(), |folder| format!("{folder}/{path}"))
    }

    fn arguments(&mut self, words: &[&str]) {
        let mut option = None;
        for word in words {
            if known::SCRIPT_ARGUMENT.is_match(word) {
                self.tie(TiedBy::Unclear, TiedSize::Any);
            }
            let is_option = word.starts_with(['-', '+']) && word.contains(char::is_alphabetic);
            // Besides `--gpus=4` and `trainer.gpus=4`, there are `-j4`, `+p4` and `-Xmx4g`.
            let attached = word.find(|letter: char| letter.is_ascii_digit());
            let attached = attached.filter(|_| is_option && !word.starts_with("--"));
            match (word.split_once('=').or(attached.map(|at| word.split_at(at))), option.take()) {
                (Some((name, value)), _) => self.named_value(name, value),
                _ if is_option => option = Some(word),
                (_, Some(name)) => self.named_value(name, word),
                _ => self.named_value("", word),
            }
        }
    }

    fn named_value(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase().replace(['-', '.', '+'], "_");
        let name = name.trim_start_matches('_');
        let is_numbers = known::NUMBERS.is_match(value);
        let first = value.split(|letter: char| !letter.is_ascii_digit()).find(|n| !n.is_empty());
        let number = first.filter(|_| is_numbers).and_then(|digits| digits.parse::<u64>().ok());
        let is_unknown = value.starts_with('$') && !value.contains("SLURM_");
        match (size_of_name(name), number) {
            (Some(TiedSize::Memory), _) if first.is_some() => {
                self.tie(TiedBy::Count, TiedSize::Memory);
            }
            (Some(size), _) if is_numbers || is_unknown => {
                let is_pick = known::DEVICE_NAME.is_match(name);
                self.tie(if is_pick { TiedBy::Devices } else { TiedBy::Count }, size);
            }
            // `--gpu $SLURM_ARRAY_TASK_ID` picks a device, though the variable is no size.
            (Some(size), _) if value.starts_with('$') && known::DEVICE_NAME.is_match(name) => {
                self.tie(TiedBy::Devices, size);
            }
            _ if known::SIZELESS_NAME.is_match(name) => {}
            (_, Some(..=LARGEST_BARE_COUNT)) if name.len() <= 1 => {
                self.tie_layout_and_cores(TiedBy::Count);
            }
            (_, Some(number @ 2..)) if self.surroundings.counts.contains(&number) => {
                self.tie(TiedBy::Count, TiedSize::Layout);
            }
            _ => {}
        }
    }
}

/// Counts the words before the wrapped command.
pub(super) fn count_options(words: &[&str]) -> usize {
    let mut count = 0;
    while let Some(word) = words.get(count) {
        let lacks_value = word.len() == 2 || (word.starts_with("--") && !word.contains('='));
        count += match word.starts_with('-') {
            true if lacks_value && *word != "--" && !known::FLAG.is_match(word) => 2,
            true => 1,
            false if known::ASSIGNMENT.is_match(word) => 1,
            false => break,
        };
    }
    count.min(words.len())
}
