//! One process, as it was seen at one moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MAX_NAME_CHARS: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub rank: Option<u32>,
    /// torchrun has started it, or one of its ancestors.
    pub is_under_torchrun: bool,
    pub is_python: bool,
    /// The main thread's Python stack, innermost first. It is empty if it could not be read.
    pub frames: Vec<Frame>,
    /// The main thread comes first.
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The kernel's letter.
    pub state: char,
    /// The kernel's function in which it sleeps, unless the kernel hides that.
    pub wchan: Option<String>,
}

/// Makes a name of the user's short, and harmless on a terminal.
pub(crate) fn plain(name: &str) -> String {
    let printable = |c: char| if c.is_ascii_graphic() || c == ' ' { c } else { '?' };
    name.chars().take(MAX_NAME_CHARS).map(printable).collect()
}

impl Frame {
    /// Gives its place, as in `train.py:212`.
    pub(crate) fn place(&self) -> String {
        format!("{}:{}", plain(self.file.rsplit('/').next().unwrap_or_default()), self.line)
    }

    pub(crate) fn is_of_package(&self) -> bool {
        self.file.contains("/site-packages/") || self.file.contains("/dist-packages/")
    }

    pub(crate) fn is_of_python_itself(&self) -> bool {
        let is_in_library =
            ["/lib/python", "/lib64/python"].iter().any(|lib| self.file.contains(lib));
        self.file.starts_with("<frozen ") || (is_in_library && !self.is_of_package())
    }
}

impl Thread {
    /// Such a sleep can't be interrupted, as when a file server or a driver doesn't answer.
    pub(crate) fn is_held_up(&self) -> bool {
        self.state == 'D'
    }

    pub(crate) fn is_stopped(&self) -> bool {
        matches!(self.state, 'T' | 't')
    }

    /// The words fit after "is".
    pub(crate) fn doing(&self) -> String {
        let place = self.wchan.as_ref().map(|name| format!(" in the kernel's {}", plain(name)));
        match self.state {
            'R' => "running".to_owned(),
            _ if self.is_stopped() => "stopped".to_owned(),
            _ if self.is_held_up() => {
                format!("held up{}", place.as_deref().unwrap_or(" in the kernel"))
            }
            _ => format!("asleep{}", place.unwrap_or_default()),
        }
    }
}

impl Process {
    /// Gives all that is known of it, in lines.
    pub fn in_full(&self, node: &str) -> Vec<String> {
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        let mut states = BTreeMap::<_, u64>::new();
        self.threads.iter().for_each(|thread| *states.entry(thread.doing()).or_default() += 1);
        let states: Vec<_> =
            states.iter().map(|(doing, count)| format!("{count} {doing}")).collect();
        let frames = self
            .frames
            .iter()
            .map(|frame| format!("  {} ({})", plain(&frame.function), frame.place()));
        let unread = (self.is_python && self.frames.is_empty())
            .then(|| "  Its Python stack could not be read.".to_owned());
        [format!("Process {} on {}{rank}: {}", self.pid, plain(node), plain(&self.name))]
            .into_iter()
            .chain(frames)
            .chain(unread)
            .chain([format!("  Threads: {}", states.join(", "))])
            .collect()
    }
}
