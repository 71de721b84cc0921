//! The Batch Job Summary Report.

mod blocks;
mod components;
mod course;
mod extras;
mod headline;
mod intervention;
mod notes;
mod pictures;
mod quota;
mod table;

use gpuacct_config::Config;
use gpuacct_record::Run;
use jiff::tz::TimeZone;

pub use self::components::Components;
pub use self::course::step_report;
pub use self::extras::Extras;
pub use self::headline::one_line;
pub use self::intervention::idle_state;
pub use self::notes::option_remarks;
pub use self::pictures::{Bar, bars};
pub use self::quota::{FileUsage, Quota};
pub use self::table::MAX_COLUMNS;
use crate::plan::Obstacle;
use crate::{Cost, Counsel, Finding, Hang, Plan, bad_ending, format};

pub const MAX_LINES: usize = 50;
const MAX_REMARKS: usize = 2;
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
    /// then most of the notes, and then the quotas. Each remark on the user's options gets a line.
    pub fn text(&self, extras: &Extras) -> String {
        let counsel = Counsel::of(self.run, &self.config.advice);
        let (head, quotas) = (self.head(&counsel, extras), blocks::quotas(extras.quotas));
        let [cost, advice, foot] = [self.cost(), counsel.lines(), self.foot(extras.remarks)];
        // How far the job got matters only if it didn't get to its end.
        let is_cut_short =
            bad_ending(self.run).is_some() || Hang::of(self.run, &self.config.advice).is_some();
        let last_progress = course::last_progress(self.run, self.zone).filter(|_| is_cut_short);
        let tail = |(with_pictures, notes_of_a_kind, with_quotas): (bool, usize, bool)| {
            let pictures = if with_pictures { pictures::lines(self.run) } else { Vec::new() };
            let quotas = if with_quotas { quotas.clone() } else { Vec::new() };
            let mut notes = wrapped(notes::notes(self.run, self.zone, notes_of_a_kind));
            notes.extend(last_progress.clone().filter(|_| notes_of_a_kind > 0));
            [quotas, pictures, notes, cost.clone(), advice.clone(), foot.clone()]
        };
        let room = |tail: &[Block]| {
            let blocks = head.iter().chain(tail).filter(|block| !block.is_empty());
            MAX_LINES.saturating_sub(blocks.map(|block| block.len() + 1).sum())
        };
        let fewest = blocks::nodes(self.run, FEWEST_NODE_LINES).len();
        let mut tails = [(true, 3, true), (true, 1, true), (false, 1, true), (false, 0, true)]
            .into_iter()
            .map(tail);
        let tail =
            tails.find(|tail| room(tail) > fewest).unwrap_or_else(|| tail((false, 0, false)));
        let nodes = match room(&tail) {
            room if room >= fewest => blocks::nodes(self.run, room),
            _ => Vec::new(),
        };
        join(head.iter().chain([&nodes]).chain(&tail))
    }

    /// With every node, GPU, figure and fault that the record has, however long that gets.
    pub fn full_text(&self) -> String {
        let counsel = Counsel::of(self.run, &self.config.advice);
        let rest = [
            blocks::account(self.run),
            blocks::nodes(self.run, usize::MAX),
            blocks::gpus(self.run),
            course::steps(self.run, |_| true),
            blocks::figures(self.run),
            blocks::file_systems(self.run),
            blocks::software(self.run),
            self.course(),
            pictures::lines(self.run),
            wrapped(self.notes()),
            self.cost(),
            counsel.lines(),
        ];
        join(self.head(&counsel, &Extras::default()).iter().chain(&rest))
    }

    /// Says how the job ended, the verdict, and what that rests on.
    pub fn verdict_lines(&self) -> Vec<String> {
        headline::lines(self.run, &self.config.advice, self.zone)
    }

    /// Says how the job progressed, and when it stalled.
    pub fn course(&self) -> Vec<String> {
        course::sentences(self.run, self.zone)
    }

    /// Says what the figures lack, and what happened to the job.
    pub fn notes(&self) -> Vec<String> {
        notes::notes(self.run, self.zone, usize::MAX)
    }

    fn head(&self, counsel: &Counsel, extras: &Extras) -> [Block; 4] {
        let part = self.run.component().map(|nth| {
            format!("These are the figures of component {nth} alone. `gpuacct show {}` has the whole job.", self.run.job.whole_id())
        });
        let verdict = self.verdict_lines().into_iter().chain(part).collect();
        let verdict = wrapped(extras.add_to(verdict, counsel.next_step.as_deref()));
        [
            [blocks::title(self.run)].into_iter().chain(verdict).collect(),
            blocks::times(self.run, self.zone),
            blocks::owner(self.run),
            blocks::totals(&self.run.record),
        ]
    }

    fn cost(&self) -> Block {
        blocks::cost(&Cost::of(self.run, &self.config.rates).cells(&self.config.rates))
    }

    fn foot(&self, remarks: &[String]) -> Block {
        if self.run.record.gpuacct.command {
            return vec!["By gpuacct run. For more, save the record with --json FILE, and run `gpuacct show --from FILE --all`.".to_owned()];
        }
        let last = format!(
            "By gpuacct. For more, run `gpuacct show {} --all`. To turn it off: --comment=gpuacct:report=off",
            self.run.id()
        );
        let lines = remarks.iter().take(MAX_REMARKS).chain([&last]);
        lines.map(|line| format::ascii(line, MAX_COLUMNS)).collect()
    }
}

impl Counsel {
    /// Gives the numbered findings, and then the plan.
    pub fn lines(&self) -> Vec<String> {
        let each = (1..)
            .zip(&self.findings)
            .flat_map(|(rank, finding)| finding.lines_beside_plan(&format!("{rank}. ")));
        let plan = self.plan.iter().flat_map(Plan::lines);
        each.chain(plan.map(|line| format::ascii(&line, MAX_COLUMNS))).collect()
    }
}

impl Finding {
    /// The line to paste isn't indented, since sbatch ignores an indented option.
    pub fn lines(&self, prefix: &str) -> Vec<String> {
        self.lines_with(prefix, self.fix.as_ref())
    }

    /// Works like [`Self::lines`], for a place that shows one plan for the task's whole array.
    pub fn lines_in_array(&self) -> Vec<String> {
        let caveat =
            self.caveat.clone().filter(|caveat| caveat != Obstacle::OneTaskOfMany.sentence());
        Self { caveat, ..self.clone() }.lines_beside_plan("")
    }

    fn lines_beside_plan(&self, prefix: &str) -> Vec<String> {
        self.lines_with(prefix, self.fix.as_ref().filter(|_| !self.in_plan))
    }

    fn lines_with(&self, prefix: &str, fix: Option<&String>) -> Vec<String> {
        let label = if self.serious { "Serious" } else { "Advice" };
        let end = if fix.is_some() { ':' } else { '.' };
        let lines = [
            Some(format!("{prefix}{label}: {}{end}", self.text)),
            fix.cloned(),
            self.caveat.as_ref().map(|caveat| format!("   {caveat}.")),
            self.link.as_ref().map(|link| format!("   See {link}")),
        ];
        // A line to paste must stay one line.
        let [text, fix, caveat, link] = lines;
        let prose = |text: Option<String>| {
            text.into_iter().flat_map(|text| format::wrapped(&text, MAX_COLUMNS))
        };
        let whole = |text: Option<String>| text.map(|text| format::ascii(&text, MAX_COLUMNS));
        prose(text).chain(whole(fix)).chain(prose(caveat)).chain(whole(link)).collect()
    }
}

fn wrapped(sentences: impl IntoIterator<Item = String>) -> Block {
    sentences.into_iter().flat_map(|sentence| format::wrapped(&sentence, MAX_COLUMNS)).collect()
}

fn join<'a>(blocks: impl Iterator<Item = &'a Block>) -> String {
    let blocks = blocks.filter(|block| !block.is_empty());
    blocks.map(|block| block.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}
