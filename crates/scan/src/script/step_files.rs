//! Finds the files to which a script's sruns send their output.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ties::count_options;
use super::{shell, vocabulary as known};

/// A script's last so many are kept, since it ends with those.
const MAX_FILES: usize = 8;
const MAX_PATTERN_BYTES: usize = 512;
/// These variables have the values of wildcards in a file's name.
const WILDCARDS: [(&str, &str); 6] = [
    ("SLURM_JOB_ID", "%j"),
    ("SLURM_JOBID", "%j"),
    ("SLURM_JOB_NAME", "%x"),
    ("SLURM_ARRAY_JOB_ID", "%A"),
    ("SLURM_ARRAY_TASK_ID", "%a"),
    ("USER", "%u"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepFile {
    pub line: u32,
    /// Its name with Slurm's wildcards. It is unknown if it rests on something that we can't see.
    pub pattern: Option<String>,
    /// The script can't be followed from this line on, so it may have no such file at all.
    #[serde(default)]
    pub is_in_doubt: bool,
}

pub fn of_script(script: &str, home: Option<&str>) -> Vec<StepFile> {
    let (commands, unclear) = shell::commands(script);
    let folders = [("PWD", "."), ("SLURM_SUBMIT_DIR", ".")]
        .into_iter()
        .chain(home.map(|home| ("HOME", home)));
    let mut variables: BTreeMap<_, _> =
        folders.chain(WILDCARDS).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let mut files = Vec::new();
    for command in commands {
        let words: Vec<_> =
            command.words.iter().map(|raw| known::expand(raw, &variables)).collect();
        let words: Vec<_> =
            words.iter().map(String::as_str).skip_while(|&word| word == "export").collect();
        let in_folder = |path: &str| {
            if path.starts_with('/') {
                path.to_owned()
            } else {
                format!("{}/{path}", variables["PWD"])
            }
        };
        let assigned = match words[..] {
            ["cd" | "pushd", ..] => Some(("PWD", in_folder(words.get(1).unwrap_or(&"$HOME")))),
            ["for", name, ..] => Some((name, "$UNKNOWN".to_owned())),
            [word] => word.split_once('=').map(|(name, value)| (name, value.to_owned())),
            _ => None,
        };
        if let Some(srun) = words.iter().position(|&word| word == "srun") {
            let options = &words[srun + 1..];
            for name in names_in(&options[..count_options(options)]) {
                let is_known =
                    |path: &String| !path.contains(['$', '`']) && path.len() <= MAX_PATTERN_BYTES;
                files.push(StepFile {
                    line: command.line,
                    pattern: Some(in_folder(name)).filter(is_known),
                    is_in_doubt: false,
                });
            }
        }
        if let Some((name, value)) = assigned {
            let value =
                if value.len() <= MAX_PATTERN_BYTES { value } else { "$UNKNOWN".to_owned() };
            variables.insert(name.to_owned(), value);
        }
    }
    files.extend(unclear.map(|line| StepFile { line, pattern: None, is_in_doubt: true }));
    let mut last = files.split_off(files.len().saturating_sub(MAX_FILES));
    // One without a name stands for all that are left out.
    if !files.is_empty() {
        last[0].pattern = None;
    }
    last
}

fn names_in<'a>(options: &[&'a str]) -> Vec<&'a str> {
    let name = |(at, option): (usize, &&'a str)| match *option {
        "-o" | "-e" | "--output" | "--error" => options.get(at + 1).copied(),
        _ => ["--output=", "--error=", "-o", "-e"]
            .iter()
            .find_map(|start| option.strip_prefix(start)),
    };
    // These name no file, and neither does a task's number.
    let is_file =
        |name: &&str| !["all", "none", "/dev/null"].contains(name) && name.parse::<u32>().is_err();
    options.iter().enumerate().filter_map(name).filter(is_file).collect()
}
