//! Finds the sleeps that hold a job idle.
//!
//! One in a trap, a function, a polling loop or the background does not, and neither does one that
//! waits for a program in the background.

use super::shell::{self, Command};
use super::vocabulary as known;

/// Beside the longest sleep, one that is this many times shorter is not worth a word.
const SHORTER: u64 = 10;

#[derive(Default)]
pub struct Sleeps {
    pub lines: Vec<u32>,
    /// How long they take together. That is unknown if one is endless or has a variable.
    pub secs: Option<u64>,
}

pub fn of_script(script: &str) -> Sleeps {
    let (commands, _) = shell::commands(script);
    let (mut found, mut has_background) = (Vec::<(u32, Option<u64>, bool)>::new(), false);
    for block in commands.chunk_by(|one, next| one.is_nested && next.is_nested) {
        let is_last_in_background = |after: &Command| after.words.is_empty();
        let only_sleeps =
            |command: &Command| matches!(program(command), ["sleep" | "true" | ":", ..]);
        for command in block {
            match program(command) {
                ["wait", ..] => has_background = false,
                // A bare `&` follows the block before it.
                _ if is_last_in_background(command) => {
                    found.retain(|&(_, _, is_nested)| !is_nested);
                    has_background = true;
                }
                [name, ..] if command.is_in_background => {
                    has_background |= !known::HOUSEKEEPING.is_match(name)
                }
                [name, lengths @ ..]
                    if name.rsplit('/').next() == Some("sleep") && !has_background =>
                {
                    if !command.is_nested {
                        found.push((command.line, secs_of(lengths), false));
                    } else if block.iter().all(only_sleeps) {
                        found.push((command.line, None, true));
                    }
                }
                _ => {}
            }
        }
    }
    found.retain(|&(_, secs, _)| secs != Some(0));
    let longest = found.iter().filter_map(|&(_, secs, _)| secs).max().unwrap_or(0);
    let notable =
        found.iter().filter(|(_, secs, _)| secs.is_none_or(|secs| secs >= longest / SHORTER));
    Sleeps {
        lines: notable.map(|&(line, ..)| line).collect(),
        secs: found
            .iter()
            .try_fold(0_u64, |all, &(_, secs, _)| Some(all.saturating_add(secs?)))
            .filter(|&secs| secs > 0),
    }
}

/// Gives the command's words without an srun in front of a sleep.
fn program<'a>(command: &'a Command) -> &'a [&'a str] {
    let words = command.words.as_slice();
    let sleep = words.iter().position(|&word| word == "sleep");
    &words[sleep.filter(|_| words[0] == "srun").unwrap_or(0)..]
}

fn secs_of(lengths: &[&str]) -> Option<u64> {
    let secs = |length: &&str| {
        let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
        let unit =
            units.iter().find_map(|&(letter, unit)| Some((length.strip_suffix(letter)?, unit)));
        let (number, unit) = unit.unwrap_or((length, 1.0));
        Some(number.parse::<f64>().ok()? * unit).filter(|secs| secs.is_finite())
    };
    lengths.iter().map(secs).sum::<Option<f64>>().map(|secs| secs as u64)
}
