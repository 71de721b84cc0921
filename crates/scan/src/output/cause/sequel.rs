//! Judges what follows an error: the usual noise of an ending, or signs that the job went on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::classes::has_any;
use super::tail::Line;
use crate::output::progress::Draw;
use crate::output::text::hash;

/// A bar is drawn once more as its program dies, so only this many counts show progress.
const BAR_COUNTS: usize = 3;
/// So many lines that differ only in their numbers are work, unless each rank may have printed one.
const COUNTED_LINES: usize = 3;
/// An ending prints one of these for each frame, rank, process or tensor.
const LISTS: &[&str] = &[
    "^file \"",
    "^frame #",
    "^#",
    "^@ ",
    "0x",
    " 0000",
    "^^",
    "~^",
    "nccl",
    "cpp:",
    ".cu:",
    ".cc:",
    "^srun",
    "slurmstepd",
    "elastic",
    "^[*]:$",
    "^rank  ",
    "^time  ",
    "^host  ",
    "^exitcode ",
    "^traceback :",
    "^error_file",
    "killing subprocess",
    "signal",
    "mpi_",
    "size mismatch",
    "^process *:$",
    "^wandb",
    "comet ",
    "[neptune]",
    "resource_tracker",
    "^forrtl",
];
/// Runtimes, launchers and scripts print these as a program ends.
const NOISE: &[&str] = &[
    "traceback",
    "during handling of",
    "was the direct cause",
    "backtrace",
    "stack trace",
    "stacktrace",
    "^in expression starting at",
    "^stop ",
    "^fortran stop",
    "exception",
    "error:",
    "^what():",
    "^current thread",
    "^extension modules",
    "warn",
    "cuda_launch_blocking",
    "torch_use_cuda_dsa",
    "amd_serialize_kernel",
    "torch_use_hip_dsa",
    "search for `hip",
    "gpu core dump",
    "asynchronously reported",
    "search for `cuda",
    "hydra_full_error",
    "error executing job",
    "^failures:",
    "failed",
    "mpirun",
    "with errorcode",
    "you may or may not see",
    "mca parameter",
    "open mpi",
    "abort",
    "core dumped",
    "exit",
    "terminat",
    "shutting down",
    "shutdown",
    "cleaning up",
    "cleanup",
    "^real\t",
    "^user\t",
    "^sys\t",
    "inputs+",
    "elapsed",
    "duration",
    "runtime",
    "^failing in thread",
    "^last command:",
    "for more information",
    "website at",
    "^execution halted",
    "successful operations",
    "derived errors",
    "call stack",
    " -> ",
    "^hint: ",
];
/// A script's last lines often say that the job has ended, and when.
const FAREWELL: &str = concat!(
    r"\b(job|script|run)\b.*\b(finish|end|done|complet)|^\W*(finish|end|done|complet)\w*( (at|on|time)\b.*|\W*)$",
    r"|^(\w{3},? ){2}[ \d]\d [\d:]{8}|^[\d:t .+-]+$"
);
/// What follows such a heading is a site's account of the job.
const SUMMARY: &str = concat!(
    r"epilog|\b(job|resources?|gpu) (statistics|summary|report|efficiency|usage|used|utili[sz]ation|feedback|stats)\b",
    r"|^\W*(slurm )?job ?id\b"
);
/// With these a program says that it goes on.
const GOING_ON: &str = concat!(
    r"\b(retry|retrying|falling back|continuing|skipping|resuming|recovered|restarting)\b",
    r"|\b(epoch|step|iter|iteration|batch|episode)\W{0,3}\d.*\b(loss|acc|reward|lr)"
);

/// Whether one of the lines tells of trouble of its own, and not just of the job's exit.
pub fn has_other_trouble(lines: &[Line]) -> bool {
    lines.iter().filter(|line| !line.is_indented() && !line.is_of_traceback()).any(|line| {
        has_any(&line.text, &["fail", "error", "fatal", "exception"])
            && !has_any(&line.text, &["exit", "hydra_full_error", "exception ignored", "warn"])
            && !has_any(&line.text, LISTS)
    })
}

/// Gives how many of the lines are not known to belong to an ending, or `None` if they show that
/// the job went on. Each of so many `writers` may have printed the same line.
pub fn other_lines(lines: &[Line], writers: usize) -> Option<usize> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [FAREWELL, SUMMARY, GOING_ON].map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    let [farewell, summary, going_on] = &*PATTERNS;
    let (mut others, mut bar_counts) = (BTreeMap::<_, usize>::new(), BTreeSet::new());
    let mut by_letters = BTreeMap::<_, BTreeSet<_>>::new();
    let mut is_in_summary = false;
    for (at, line) in lines.iter().enumerate() {
        let text = line.text.trim_start();
        // Julia gives each frame's place on the line below it.
        let is_frame =
            lines.get(at + 1).is_some_and(|next| next.text.trim_start().starts_with("@ "));
        if let Some(draw) = Draw::any_in(text) {
            bar_counts.insert(draw.count);
            if bar_counts.len() >= BAR_COUNTS {
                return None;
            }
        } else if !text.contains(char::is_alphanumeric)
            || line.is_of_traceback()
            || is_frame
            || has_any(text, LISTS)
        {
            continue;
        } else if !line.is_indented() && !text.contains("error") && going_on.is_match(text) {
            return None;
        } else if is_in_summary || summary.is_match(text) {
            is_in_summary = true;
        } else {
            let alike =
                by_letters.entry(hash(text.bytes().filter(u8::is_ascii_alphabetic))).or_default();
            alike.insert(text);
            if alike.len() >= COUNTED_LINES.max(writers + 1) {
                return None;
            }
            let is_noise = line.is_indented()
                || has_any(text, NOISE)
                || line.logger.starts_with(['e', 'w', 'f'])
                || farewell.is_match(text);
            *others.entry(text).or_default() += usize::from(!is_noise);
        }
    }
    Some(others.values().map(|times| times.div_ceil(writers.max(1))).sum())
}
