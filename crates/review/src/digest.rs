//! A note for each user whose jobs wasted GPU time.

use std::collections::BTreeMap;

use gpuacct_config::Advice;
use gpuacct_report::format::{self, ascii, count};
use gpuacct_report::{Finding, Verdict, findings};

use crate::Judged;
use crate::table::{Cell, Field, Table};

const JOBS_NAMED: usize = 5;

struct Example {
    wasted_secs: u64,
    heading: String,
    finding: Option<Finding>,
}

#[derive(Default)]
struct User {
    jobs: u64,
    wasteful_jobs: u64,
    /// This is the user's figure in `top`, which includes the idle time of efficient jobs.
    wasted_secs: u64,
    in_wasteful_secs: u64,
    /// The worst job comes first.
    examples: Vec<(String, Example)>,
}

/// Only jobs with the verdict "wasteful" earn their user a note.
#[derive(Default)]
pub struct Digest(BTreeMap<String, User>);

pub struct Note {
    pub user: String,
    pub wasted_secs: u64,
    pub subject: String,
    /// The body is plain ASCII.
    pub body: String,
}

impl Digest {
    pub fn add(&mut self, job: &Judged, advice: &Advice) {
        if !job.run.may_have_gpus() || job.run.job.user.is_empty() {
            return;
        }
        let user = self.0.entry(job.run.job.user.clone()).or_default();
        user.jobs += 1;
        let wasted_secs = job.counted(job.time.wasted.unwrap_or_default());
        user.wasted_secs = user.wasted_secs.saturating_add(wasted_secs);
        if job.verdict != Verdict::Wasteful {
            return;
        }
        user.wasteful_jobs += 1;
        user.in_wasteful_secs = user.in_wasteful_secs.saturating_add(wasted_secs);
        let rank = user.examples.partition_point(|(_, example)| example.wasted_secs >= wasted_secs);
        if rank < JOBS_NAMED {
            let name = job.run.job.name.as_ref().map(|name| format!(" \"{}\"", ascii(name, 30)));
            let heading = format!(
                "Job {}{} left {} GPU-hours unused.",
                ascii(&job.run.id(), 24),
                name.unwrap_or_default(),
                format::hours(wasted_secs),
            );
            let finding = findings(&job.run, advice).into_iter().next();
            user.examples.insert(rank, (job.run.id(), Example { wasted_secs, heading, finding }));
            user.examples.truncate(JOBS_NAMED);
        }
    }

    /// Gives the notes, the most wasteful user's first. `period` is a phrase such as "in the last 7
    /// days".
    pub fn notes(&self, least_secs: u64, period: &str) -> Vec<Note> {
        let users = self
            .0
            .iter()
            .filter(|(_, user)| user.wasteful_jobs > 0 && user.in_wasteful_secs >= least_secs);
        let mut notes: Vec<_> = users.map(|(name, user)| note(name, user, period)).collect();
        notes.sort_by_key(|note| std::cmp::Reverse(note.wasted_secs));
        notes
    }
}

fn note(name: &str, user: &User, period: &str) -> Note {
    let (hours, period) = (format::hours(user.wasted_secs), ascii(period, 80));
    let has_more = user.wasted_secs > user.in_wasteful_secs;
    let in_all =
        if has_more { format!(" All of them together left {hours}.") } else { String::new() };
    let mut lines = vec![
        format!("Hello {},", ascii(name, 64)),
        String::new(),
        format!(
            "{} of your {} {period} left {} GPU-hours unused.{in_all}",
            user.wasteful_jobs,
            count(user.jobs, "GPU job"),
            format::hours(user.in_wasteful_secs),
        ),
        "Other jobs could have had those GPUs, and yours start sooner when they ask for less."
            .to_owned(),
    ];
    for (_, example) in &user.examples {
        lines.extend([String::new(), example.heading.clone()]);
        lines.extend(example.finding.iter().flat_map(|finding| finding.lines("")));
    }
    let worst = ascii(&user.examples[0].0, 24);
    lines.extend([String::new(), format!("For a job's whole report, run: gpuacct show {worst}")]);
    Note {
        user: name.to_owned(),
        wasted_secs: user.wasted_secs,
        subject: format!("Your jobs left {hours} GPU-hours unused {period}"),
        body: lines.join("\n") + "\n",
    }
}

pub fn table(notes: &[Note]) -> Table {
    const FIELDS: &[Field<Note>] = &[
        ("user", "User", 0, |note| Cell::Text(note.user.clone())),
        ("wasted_gpu_hours", "GPU-h\nwasted", 0, |note| Cell::hours(Some(note.wasted_secs as f64))),
        ("subject", "Subject", 0, |note| Cell::Text(note.subject.clone())),
        ("body", "Body", 0, |note| Cell::Text(note.body.clone())),
    ];
    Table::of(FIELDS, notes)
}
