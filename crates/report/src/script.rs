//! Finds patterns in a job's script. Only their names and line numbers are kept, never its text.

use gpuacct_config::Pattern;
use gpuacct_record::ScriptLines;
use regex_lite::Regex;

pub const MAX_SCRIPT_BYTES: u64 = 256 << 10;
const MAX_LINES_KEPT: usize = 3;

/// A sleep of under a second is a wait for something.
const HABITS: [(&str, &str); 3] = [
    ("sleep", r"(^|[;&|(]|\b(do|then|else|srun))\s*(\S*/)?sleep\s+[^0.\s]"),
    ("cpu_gromacs", r"\b(gmx\w*\s+mdrun|mdrun_mpi)\b"),
    ("cpu_amber", r"(^|[\s/])(pmemd|sander)(\.MPI|\.OMP)?(\s|$)"),
];
const LAUNCHER: &str = r"\b(srun|mpirun|mpiexec|orterun|charmrun|aprun|ibrun|ssh|pdsh|deepspeed)\b";
const NODES_OPTION: &str = r"^#SBATCH\s.*(-N|--nodes)";

pub fn scan(script: &str, site_patterns: &[Pattern], nodes: u32) -> ScriptLines {
    let lines = || (1..).zip(script.lines());
    let commands = || lines().filter(|(_, line)| !line.trim_start().starts_with('#'));
    let commands = || commands().map(|(at, line)| (at, line.split(" #").next().unwrap_or(line)));
    // A site's pattern may be about an option.
    let with_options = || lines().filter(|(_, line)| line.starts_with("#SBATCH")).chain(commands());
    let habits = HABITS.map(|(name, regex)| (name, matches(regex, commands())));
    let own = site_patterns
        .iter()
        .map(|pattern| (pattern.name.as_str(), matches(&pattern.regex, with_options())));
    let found = habits.into_iter().chain(own).filter(|(_, lines)| !lines.is_empty());
    let mut found: ScriptLines = found.map(|(name, lines)| (name.to_owned(), lines)).collect();
    if nodes > 1 && matches(LAUNCHER, commands()).is_empty() {
        found.insert("no_srun".to_owned(), matches(NODES_OPTION, lines()));
    }
    found
}

fn matches<'a>(regex: &str, lines: impl Iterator<Item = (u32, &'a str)>) -> Vec<u32> {
    let Ok(regex) = Regex::new(regex) else { return Vec::new() };
    let matching = lines.filter(|(_, line)| regex.is_match(line));
    matching.map(|(number, _)| number).take(MAX_LINES_KEPT).collect()
}
