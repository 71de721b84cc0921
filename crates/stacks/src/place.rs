//! Where one process is, in a form that is equal for processes that are in the same place.

use serde::{Deserialize, Serialize};

use crate::process::plain;
use crate::{Frame, Process};

const MAX_LINES: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Python {
        function: String,
        /// The lines of the user's own code that led there, innermost first.
        lines: Vec<String>,
        /// This says if the process is stopped, or a thread is held up in the kernel.
        trouble: Option<String>,
    },
    Kernel {
        program: String,
        doing: String,
    },
}

impl Place {
    pub fn of(process: &Process) -> Self {
        let troubled =
            process.threads.iter().find(|thread| thread.is_held_up() || thread.is_stopped());
        let Some(innermost) = process.frames.first() else {
            let doing = troubled.or(process.threads.first()).map(|thread| thread.doing());
            return Self::Kernel {
                program: plain(&process.name),
                doing: doing.unwrap_or_default(),
            };
        };
        let outside_python = || process.frames.iter().filter(|frame| !frame.is_of_python_itself());
        // A package's private functions mean nothing to its user.
        let is_telling = |frame: &&Frame| {
            let is_private = frame.function.starts_with('_') && !frame.function.ends_with("__");
            !(frame.is_of_package() && is_private)
        };
        let named = outside_python().find(is_telling).unwrap_or(innermost);
        let own = outside_python().filter(|frame| !frame.is_of_package());
        let mut lines: Vec<_> = own.take(MAX_LINES).map(Frame::place).collect();
        // The user's program may be an installed package too.
        if lines.is_empty() {
            let from_named = process.frames.iter().skip_while(|frame| !std::ptr::eq(*frame, named));
            lines = from_named.take(MAX_LINES).map(Frame::place).collect();
        }
        Self::Python {
            function: plain(&named.function),
            lines,
            trouble: troubled.map(|thread| thread.doing()),
        }
    }

    /// The words fit after "is". Where one of `others` would read the same, they name the caller
    /// in which the two differ.
    pub fn words<'a>(&self, mut others: impl Iterator<Item = &'a Self>) -> String {
        let (function, lines, trouble) = match self {
            Self::Kernel { program, doing } => return format!("{doing} ({program})"),
            Self::Python { function, lines, trouble } => (function, lines, trouble),
        };
        let caller = others.find_map(|other| match other {
            Self::Python { function: same, lines: theirs, .. }
                if same == function && theirs.first() == lines.first() =>
            {
                let differs = |&(nth, line): &(usize, &String)| theirs.get(nth) != Some(line);
                Some(format!(", called from {}", lines.iter().enumerate().find(differs)?.1))
            }
            _ => None,
        });
        let trouble = trouble.as_ref().map(|doing| format!(", and {doing}"));
        let line = lines.first().map_or("", String::as_str);
        format!(
            "in {function} ({line}{}){}",
            caller.unwrap_or_default(),
            trouble.unwrap_or_default()
        )
    }
}
