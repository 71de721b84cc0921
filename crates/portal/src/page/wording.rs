//! Plain words for the codes of Slurm and of gpuacct. JSON and CSV keep the codes.

use gpuacct_record::State;
use gpuacct_views::outcome::state_in_words;
use gpuacct_views::table::Column;

/// Gives the words for a column's value, if it is a code.
pub type Wording = fn(key: &str, value: &str) -> Option<String>;

/// Each follows "mostly".
const FINDINGS: [(&str, &str); 30] = [
    ("hung", "hangs"),
    ("waiting", "GPUs that wait for each other"),
    ("slow_gpu", "one slow GPU"),
    ("regular_pauses", "regular pauses"),
    ("slow_input", "slow loading of data"),
    ("small_files", "many small files"),
    ("file_wait", "waits for files"),
    ("few_cores", "too few cores"),
    ("memory_pressure", "too little main memory"),
    ("ethernet", "traffic over Ethernet"),
    ("far_from_gpu", "cores far from their GPU"),
    ("idle_step", "a step that needs no GPU"),
    ("unused_gpu", "GPUs that were never used"),
    ("low_gpu_use", "low use of the GPUs"),
    ("mig_fits", "jobs too small for a whole GPU"),
    ("slow_start", "a slow start"),
    ("idle_tail", "idle time at the end"),
    ("straggler", "one GPU with less work"),
    ("starved_gpu", "GPUs that wait for the cores"),
    ("throttled", "hot GPUs"),
    ("spread_thin", "more nodes than needed"),
    ("many_cores", "more cores than needed"),
    ("idle_cpu", "idle cores"),
    ("serial", "a program that uses one core"),
    ("memory_over_asked", "more memory than needed"),
    ("time_over_asked", "a longer time limit than needed"),
    ("sleep", "sleeps in the script"),
    ("no_srun", "nodes that got no work"),
    ("cpu_gromacs", "GROMACS without a GPU"),
    ("cpu_amber", "AMBER without a GPU"),
];

const FLAGS: [(&str, &str); 7] = [
    ("fault", "with a fault"),
    ("warning", "warned as idle"),
    ("mig", "would fit a MIG instance"),
    ("waste", "with some waste"),
    ("gpu", "with GPUs"),
    ("low_use", "working too little now"),
    ("standstill", "idle or hung now"),
];

const OTHERS: [(&str, &str); 8] = [
    ("gres/gpu", "GPU-hours"),
    ("billing", "billing hours"),
    ("cpu", "core-hours"),
    ("xid", "driver's error"),
    ("gpu_lost", "GPU lost"),
    ("ecc_uncorrected", "memory error"),
    ("ecc_corrected", "corrected memory error"),
    ("oom_kill", "out of main memory"),
];

pub fn usual(key: &str, value: &str) -> Option<String> {
    let among = |list: &[(&str, &'static str)]| {
        list.iter().find(|(code, _)| *code == value).map(|(_, words)| *words)
    };
    let known = match key {
        "state" => return State::read(value).as_ref().map(state_in_words),
        "finding" | "main_finding" | "mostly" => among(&FINDINGS),
        "has" => among(&FLAGS),
        "resource" | "kind" => among(&OTHERS),
        "verdict" | "recovery" | "status" => None,
        _ => return None,
    };
    Some(known.map_or_else(|| value.replace('_', " "), str::to_owned))
}

/// sinfo has states such as `drained*`, and sacctmgr such as `IDLE+DRAIN`.
pub fn of_nodes(key: &str, value: &str) -> Option<String> {
    const STATES: [(&str, &str); 11] = [
        ("draining", "takes no new jobs"),
        ("drain", "drained"),
        ("down", "down"),
        ("fail", "failing"),
        ("maint", "in maintenance"),
        ("inval", "wrongly set up"),
        ("mix", "partly in use"),
        ("alloc", "in use"),
        ("comp", "ending a job"),
        ("plan", "kept for a job"),
        ("idle", "free"),
    ];
    if key != "state" {
        return usual(key, value);
    }
    let state = value.to_lowercase();
    let is_off = state.contains("powered_down") || state.ends_with('~');
    let known = STATES.iter().find(|(code, _)| state.contains(code)).map(|(_, words)| *words);
    let words = if is_off {
        "powered off"
    } else {
        known.unwrap_or(state.trim_end_matches(|c: char| !c.is_alphabetic()))
    };
    Some(format!(
        "{}{}",
        words.replace('_', " "),
        if state.contains('*') { ", not answering" } else { "" }
    ))
}

/// The command shortens its headings to fit a terminal.
pub fn heading(column: &Column) -> String {
    let word = |word| match word {
        "GPU-h" => "GPU-hours",
        "CPU-h" => "Core-hours",
        "alloc" => "allocated",
        word => word,
    };
    Vec::from_iter(column.heading.split_whitespace().map(word)).join(" ")
}
