//! The outcomes of doctor's checks, and how they are printed.

use std::io::Write;

use gpuacct_advice::format::count;
use gpuacct_views::table::{Cell, Field};

use crate::output::{Terminal, Tone};

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    Skipped,
    Warning,
    Error,
}

pub struct Check {
    topic: &'static str,
    level: Level,
    text: String,
    fix: Option<String>,
}

pub const FIELDS: &[Field<Check>] = &[
    ("check", "", 0, |check| Cell::text(Some(check.topic))),
    ("level", "", 0, |check| Cell::text(Some(check.level.to_string()))),
    ("text", "", 0, |check| Cell::Text(check.text.clone())),
    ("fix", "", 0, |check| Cell::text(check.fix.as_ref())),
];

impl Level {
    fn tone(self) -> Tone {
        match self {
            Self::Ok => Tone::Good,
            Self::Skipped => Tone::Heading,
            Self::Warning => Tone::Doubtful,
            Self::Error => Tone::Bad,
        }
    }
}

#[derive(Default)]
pub struct Checks(pub Vec<Check>);

impl Checks {
    pub fn add(
        &mut self,
        level: Level,
        topic: &'static str,
        text: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let fix = Some(fix.into()).filter(|fix| !fix.is_empty());
        self.0.push(Check { topic, level, text: text.into(), fix });
    }

    pub fn warn(&mut self, topic: &'static str, text: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Warning, topic, text, fix);
    }

    pub fn fail(&mut self, topic: &'static str, text: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Error, topic, text, fix);
    }

    pub fn skip(&mut self, topic: &'static str, why: impl Into<String>) {
        self.add(Level::Skipped, topic, why, "");
    }

    /// Records a pass, unless another check has already said something on the topic.
    pub fn pass(&mut self, topic: &'static str, text: impl Into<String>) {
        if self.0.iter().all(|check| check.topic != topic) {
            self.add(Level::Ok, topic, text, "");
        }
    }

    pub fn count(&self, level: Level) -> u64 {
        self.0.iter().filter(|check| check.level == level).count() as u64
    }
}

pub fn print(checks: &Checks, out: &mut impl Write) -> std::io::Result<()> {
    const INDENT: usize = 24;
    let terminal = Terminal::of_stdout();
    for check in &checks.0 {
        let word = terminal.paint(check.level.tone(), &format!("{:<9}", check.level));
        writeln!(out, "{word}{:<15}{}", check.topic, terminal.wrap(&check.text, INDENT))?;
        if let Some(fix) = &check.fix {
            writeln!(
                out,
                "{:INDENT$}{}",
                "",
                terminal.wrap(&format!("To mend it: {fix}"), INDENT)
            )?;
        }
    }
    let [errors, warnings] = [Level::Error, Level::Warning].map(|level| checks.count(level));
    writeln!(out, "\n{}, {}", count(errors, "error"), count(warnings, "warning"))
}
