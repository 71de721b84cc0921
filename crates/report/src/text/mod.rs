//! The Batch Job Summary Report.

mod blocks;
mod notes;
mod pictures;
mod quota;
mod table;

use gpuacct_config::Config;
use gpuacct_record::Run;
use jiff::tz::TimeZone;

pub use self::pictures::{Bar, bars};
pub use self::quota::{FileUsage, Quota};
pub use self::table::MAX_COLUMNS;
use crate::{Cost, Finding, Verdict, findings, format};

pub const MAX_LINES: usize = 50;
/// The table of nodes needs this many lines for its heading, the worst nodes, the best one and a
/// note.
const FEWEST_NODE_LINES: usize = 6;

/// Its text is plain ASCII apart from the job's name, and within [`MAX_COLUMNS`].
pub struct Report<'a> {
    pub run: &'a Run,
    pub config: &'a Config,
    pub zone: &'a TimeZone,
}

type Block = Vec<String>;

impl Report<'_> {
    /// Writes the report within [`MAX_LINES`]. If not all fits, the pictures are left out first,
    /// and then most of the notes.
    pub fn text(&self, quotas: &[Quota]) -> String {
        let (head, quotas) = (self.head(), blocks::quotas(quotas));
        let [cost, advice] = [self.cost(), self.advice()];
        let tail = |(with_pictures, notes_of_a_kind): (bool, usize)| {
            let pictures = if with_pictures { pictures::lines(self.run) } else { Vec::new() };
            let notes = notes::notes(self.run, self.zone, notes_of_a_kind);
            [quotas.clone(), pictures, notes, cost.clone(), advice.clone()]
        };
        let room = |tail: &[Block]| {
            let blocks = head.iter().chain(tail).filter(|block| !block.is_empty());
            MAX_LINES.saturating_sub(blocks.map(|block| block.len() + 1).sum())
        };
        let fewest = blocks::nodes(self.run, FEWEST_NODE_LINES).len();
        let mut tails = [(true, 3), (true, 1), (false, 1)].into_iter().map(tail);
        let tail = tails.find(|tail| room(tail) > fewest).unwrap_or_else(|| tail((false, 0)));
        let nodes = match room(&tail) {
            room if room >= fewest => blocks::nodes(self.run, room),
            _ => Vec::new(),
        };
        join(head.iter().chain([&nodes]).chain(&tail))
    }

    /// With every node, GPU, figure and fault that the record has, however long that gets.
    pub fn full_text(&self) -> String {
        let rest = [
            blocks::nodes(self.run, usize::MAX),
            blocks::gpus(self.run),
            blocks::figures(self.run),
            pictures::lines(self.run),
            notes::notes(self.run, self.zone, usize::MAX),
            self.cost(),
            self.advice(),
        ];
        join(self.head().iter().chain(&rest))
    }

    /// Gives the verdict, and what it rests on.
    pub fn verdict_lines(&self) -> Vec<String> {
        let verdict = Verdict::of(self.run, &self.config.advice).sentence(self.run, self.zone);
        [verdict].into_iter().chain(notes::summary(self.run)).collect()
    }

    /// Says what the figures lack, and what happened to the job.
    pub fn notes(&self) -> Vec<String> {
        notes::notes(self.run, self.zone, usize::MAX)
    }

    fn head(&self) -> [Block; 4] {
        let verdict =
            self.verdict_lines().into_iter().map(|line| format::ascii(&line, MAX_COLUMNS));
        [
            [blocks::title(&self.run.job)].into_iter().chain(verdict).collect(),
            blocks::times(self.run, self.zone),
            blocks::owner(&self.run.job, &self.run.record),
            blocks::totals(&self.run.record),
        ]
    }

    fn cost(&self) -> Block {
        blocks::cost(&Cost::of(self.run, &self.config.rates).cells(&self.config.rates))
    }

    fn advice(&self) -> Block {
        let findings = findings(self.run, &self.config.advice);
        (1..)
            .zip(&findings)
            .flat_map(|(rank, finding)| finding.lines(&format!("{rank}. ")))
            .collect()
    }
}

impl Finding {
    /// The line to paste isn't indented, since sbatch ignores an indented option.
    pub fn lines(&self, prefix: &str) -> Vec<String> {
        let label = if self.serious { "Serious" } else { "Advice" };
        let end = if self.fix.is_some() { ':' } else { '.' };
        let lines = [
            Some(format!("{prefix}{label}: {}{end}", self.text)),
            self.fix.clone(),
            self.link.as_ref().map(|link| format!("   See {link}")),
        ];
        lines.iter().flatten().map(|line| format::ascii(line, MAX_COLUMNS)).collect()
    }
}

fn join<'a>(blocks: impl Iterator<Item = &'a Block>) -> String {
    let blocks = blocks.filter(|block| !block.is_empty());
    blocks.map(|block| block.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}
