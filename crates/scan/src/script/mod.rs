//! Finds patterns and sizes in a job's script. Of a pattern, only its name and line numbers are kept.

mod options;
pub mod purpose;
mod shell;
mod sleeps;
pub mod step_files;
pub mod ties;
mod vocabulary;

use gpuacct_config::Pattern;
use gpuacct_record::{Purpose, Request, Script, ScriptLines};
use gpuacct_slurm::sbatch::{self, Name, Spelled};
use regex_lite::Regex;

pub use self::step_files::StepFile;
pub use self::ties::Surroundings;

pub const MAX_SCRIPT_BYTES: u64 = 256 << 10;
const MAX_LINES_KEPT: usize = 3;

/// The options of so many components of a heterogeneous job are kept.
const MAX_COMPONENTS: usize = 8;

const HABITS: [(&str, &str); 3] = [
    ("cpu_gromacs", MDRUN),
    ("gromacs_grompp", r"\bgmx\w*\s+grompp\b"),
    ("cpu_amber", r"(^|[\s/])(pmemd|sander)(\.MPI|\.OMP)?(\s|$)"),
];
const MDRUN: &str = r"\b(gmx\w*\s+mdrun|mdrun_mpi)\b";
const SEVERAL_TASKS: &str = r"^#SBATCH\s(.*\s)?(-n|--ntasks(-per-node)?)[= ]?([2-9]|[1-9]\d)";
const LAUNCHER: &str = r"\b(srun|mpirun|mpiexec|orterun|charmrun|aprun|ibrun|ssh|pdsh|deepspeed)\b";
const STEP: &str = r"\bsrun\s";
/// This is tried once Slurm's own variables, which follow the job's size, are out of the line.
const FIXED_RANKS: &str = r#"(\b(mpirun|mpiexec)\b.*\s--?np?|\s-(tp|ntmpi)|--(nproc.per.node|nnodes|num.gpus|num.processes|devices|gpus|n.gpus?|world.size|\w+.(model.)?parallel.size))[= ]\s*["']?[\d$]"#;
const NODES_OPTION: &str = r"^#SBATCH\s.*(-N|--nodes)";

pub fn scan(script: &str, site_patterns: &[Pattern], nodes: u32) -> ScriptLines {
    let lines = || (1..).zip(script.lines());
    let commands = || commands(script);
    // A site's pattern may be about an option.
    let with_options = || lines().filter(|(_, line)| line.starts_with("#SBATCH")).chain(commands());
    let habits = HABITS.map(|(name, regex)| (name, matches(regex, commands())));
    let own = site_patterns
        .iter()
        .map(|pattern| (pattern.name.as_str(), matches(&pattern.regex, with_options())));
    let sleeps = sleeps::of_script(script).lines.into_iter().take(MAX_LINES_KEPT).collect();
    let found = habits
        .into_iter()
        .chain([("sleep", sleeps)])
        .chain(own)
        .filter(|(_, lines)| !lines.is_empty());
    let mut found: ScriptLines = found.map(|(name, lines)| (name.to_owned(), lines)).collect();
    if nodes > 1 && matches(LAUNCHER, commands()).is_empty() {
        found.insert("no_srun".to_owned(), matches(NODES_OPTION, lines()));
    }
    found
}

/// Finds calls of GROMACS that don't fit the job. `cores` are those of the script's own node.
pub fn scan_gromacs(script: &str, nodes: u32, cores: Option<u64>) -> ScriptLines {
    let [launcher, mdrun, threads] = [LAUNCHER, MDRUN, r"\s-nt\s+(\d+)(\s|$)"]
        .map(|regex| Regex::new(regex).expect("it is valid"));
    let is_launched = commands(script).any(|(_, line)| launcher.is_match(line));
    let has_ranks = nodes > 1 || !matches(SEVERAL_TASKS, (1..).zip(script.lines())).is_empty();
    let mut found = ScriptLines::new();
    for (number, line) in commands(script) {
        let Some(call) = mdrun.find(line) else { continue };
        let has_mpi = call.as_str().contains("_mpi");
        let set = threads
            .captures(line)
            .and_then(|groups| groups[1].parse::<u64>().ok())
            .filter(|&set| set > 0);
        // Runs in the background or under srun may each be meant to take a part of the job.
        let is_only_run = !is_launched && !line.trim_end().ends_with('&');
        let rules = [
            ("gromacs_launcher", has_mpi && has_ranks && !is_launched),
            (
                "gromacs_threads",
                is_only_run && set.zip(cores).is_some_and(|(set, cores)| set != cores),
            ),
            ("gromacs_nodes", !has_mpi && nodes > 1 && !is_launched),
        ];
        for (name, _) in rules.into_iter().filter(|&(_, applies)| applies) {
            let lines = found.entry(name.to_owned()).or_default();
            lines.extend((lines.len() < MAX_LINES_KEPT).then_some(number));
        }
    }
    found
}

/// Reads what the script says of the job's size. Of its text, only those options are kept.
pub fn sizes(script: &str, mut surroundings: Surroundings) -> Script {
    // sbatch reads options only up to the first command.
    let is_comment = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let directives =
        script.lines().take_while(is_comment).filter_map(|line| line.strip_prefix("#SBATCH"));
    let words: Vec<_> =
        directives.flat_map(|line| shlex::Shlex::new(line).collect::<Vec<_>>()).collect();
    let layout = sbatch::options(words.iter().map(String::as_str));
    let components =
        words.split(|word| ["hetjob", "packjob"].contains(&word.as_str())).take(MAX_COMPONENTS);
    let mut components =
        components.map(|words| options::texts(&sbatch::options(words.iter().map(String::as_str))));
    let runs = commands(script).filter(|(_, line)| !line.trim_start().starts_with("echo "));
    let mut sizes = Script {
        options: components.next().unwrap_or_default(),
        later_options: components.collect(),
        sleep_secs: sleeps::of_script(script).secs,
        purpose: runs.filter_map(|(_, line)| purpose::of_command(line)).max(),
        ..Script::default()
    };
    let layout = layout.iter().filter(|option| option.name.is_about_layout());
    surroundings.counts.extend(layout.filter_map(Spelled::number));
    sizes.ties = Some(ties::of_script(script, &surroundings));
    let [launcher, step, ranks] =
        [LAUNCHER, STEP, FIXED_RANKS].map(|regex| Regex::new(regex).expect("it is valid"));
    for command in script.replace("\\\n", " ").lines().filter(|line| !is_comment(line)) {
        let command = &command.replace(['{', '}'], "").replace("$SLURM_", "SLURM_");
        sizes.launches |= launcher.is_match(command);
        let own =
            step.find(command).map(|srun| step_options(&command[srun.end()..])).unwrap_or_default();
        let names = own.iter().map(|option| option.name.as_slurm_keeps_it());
        let of_ranks = [Name::Ntasks, Name::Nodes].into_iter().filter(|_| ranks.is_match(command));
        sizes.fixed.extend(names.chain(of_ranks).map(|name| name.long().to_owned()));
    }
    sizes
}

/// Adds what the arguments of srun's or salloc's command depend on. The job's first node has looked
/// at the program's file, but only slurmdbd has the whole line.
pub fn add_command(request: &mut Request, submit_line: &str) {
    options::add_options(request, submit_line);
    let program = submit_line.split_whitespace().next().and_then(|path| path.rsplit('/').next());
    if let Some(script) = request.script.as_mut().filter(|_| request.inline) {
        let has_terminal = submit_line.split_whitespace().any(|word| word == "--pty");
        script.purpose = purpose::of_command(submit_line)
            .or(has_terminal.then_some(Purpose::Interactive))
            .or(script.purpose);
    }
    let ties = request.script.as_mut().and_then(|script| script.ties.as_mut());
    let Some(ties) = ties.filter(|_| matches!(program, Some("srun" | "salloc"))) else { return };
    let is_layout = |name: &str| name.parse().is_ok_and(Name::is_about_layout);
    let counts = request.sizes.iter().filter(|(name, _)| is_layout(name)).map(|(_, &count)| count);
    let surroundings = Surroundings { counts: counts.collect(), home: None, is_program: &|_| true };
    ties.splice(..0, ties::of_command(submit_line, &surroundings));
}

/// Lists the sizes that an srun sets. A variable of the user's counts as a fixed size.
fn step_options(arguments: &str) -> Vec<Spelled> {
    let mut options =
        sbatch::options(arguments.split_whitespace().map(|word| word.trim_matches(['"', '\''])));
    options.retain(|option| {
        option.name < Name::Time && (option.number().is_some() || option.value.contains('$'))
    });
    options
}

/// Numbers the script's lines, and leaves the comments out.
fn commands(script: &str) -> impl Iterator<Item = (u32, &str)> {
    let lines = (1..).zip(script.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'));
    lines.map(|(at, line)| (at, line.split(" #").next().unwrap_or(line)))
}

fn matches<'a>(regex: &str, lines: impl Iterator<Item = (u32, &'a str)>) -> Vec<u32> {
    let Ok(regex) = Regex::new(regex) else { return Vec::new() };
    let matching = lines.filter(|(_, line)| regex.is_match(line));
    matching.map(|(number, _)| number).take(MAX_LINES_KEPT).collect()
}
