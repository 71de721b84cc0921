//! Follows a job's files from look to look. Each look reads a bounded part, however they grow.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use gpuacct_config::OutputSettings;
use gpuacct_record::{Cause, Output};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::cause::{self, FileEnd};
use super::counts::Counts;
use super::progress::{Counters, Parser, Writing};
use super::text::{is_line_end, text_of};
use crate::script::StepFile;

/// Of what is new in a file, this much of its start and of its end is parsed.
const HEAD_BYTES: u64 = 32 << 10;
const TAIL_BYTES: u64 = 96 << 10;
/// If more than this is new, the file's lines are no longer counted.
const COUNTED_BYTES: u64 = 32 << 20;
/// So many of the files that srun writes are read at each look.
pub const MAX_STEP_FILES: usize = 4;
/// A file server's clock may lag by this much.
const CLOCK_SLACK_SECS: i64 = 10;
/// A job has outlived a file's last error if it ran on for this long, or if it wrote of its work
/// to another file that much later.
const SILENT_SECS: i64 = 120;
const ELSEWHERE_SECS: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Output,
    Errors,
    /// The job writes this one for gpuacct.
    Own,
    /// The srun on that line of the script writes it, perhaps for one task.
    Step {
        script_line: u32,
        task: Option<u32>,
    },
}

/// What one look knows of a file. Times are epoch seconds.
pub struct Look<'a> {
    pub role: Role,
    pub inode: u64,
    pub bytes: u64,
    pub modified: i64,
    pub job_start: i64,
    pub now: i64,
    pub nodes: u32,
    /// The job has ended.
    pub is_last: bool,
    pub reading: &'a OutputSettings,
    pub zone: &'a TimeZone,
}

/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scan {
    places: [Place; 3],
    /// Those of srun's files, the latest first.
    step_places: Vec<Place>,
    /// This is unknown until the script has been read.
    pub step_files: Option<Vec<StepFile>>,
    #[serde(flatten)]
    counters: Counters,
    counts: Counts,
    job_secs: u64,
    ended_with: Option<Cause>,
    /// srun said at the end that a task failed.
    has_failed_step: bool,
    /// The last look fills these in, file by file.
    #[serde(skip)]
    ends: Vec<End>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Place {
    inode: u64,
    /// An earlier job wrote this much of the file.
    earlier: u64,
    /// Progress has been read up to here, and lines counted up to `counted`.
    parsed: u64,
    counted: u64,
    lines: u64,
    lost_count: bool,
    /// When the file had last been written at the look before.
    modified: i64,
    /// When that look was.
    looked: i64,
}

#[derive(Clone, Debug)]
struct End {
    file: FileEnd,
    role: Role,
    modified: i64,
    lines: Option<u64>,
}

impl Scan {
    pub fn look_at(&mut self, file: &mut (impl Read + Seek), look: &Look) -> io::Result<()> {
        let mut place = *self.place_of(look);
        if place.inode != look.inode || look.bytes < place.counted {
            let is_earlier = look.modified < look.job_start - CLOCK_SLACK_SECS;
            let earlier = if is_earlier { look.bytes } else { 0 };
            place = Place { inode: look.inode, earlier, parsed: earlier, ..Place::default() };
        }
        self.job_secs = look.now.saturating_sub(look.job_start).max(0) as u64;
        place.count_lines(file, look)?;
        if look.reading.progress {
            self.read_progress(file, &mut place, look)?;
        }
        if look.is_last && look.reading.causes && look.role != Role::Own {
            let start = look.bytes.saturating_sub(TAIL_BYTES).max(place.earlier);
            let file = cause::read_end(&piece(file, start, look.bytes - start)?);
            let lines = (!place.lost_count).then_some(place.lines);
            self.ends.push(End { file, role: look.role, modified: look.modified, lines });
            self.settle_cause(look.now);
        }
        *self.place_of(look) = Place { modified: look.modified, looked: look.now, ..place };
        Ok(())
    }

    fn place_of(&mut self, look: &Look) -> &mut Place {
        match look.role {
            Role::Output => &mut self.places[0],
            Role::Errors => &mut self.places[1],
            Role::Own => &mut self.places[2],
            Role::Step { .. } => {
                let known = self.step_places.iter().position(|place| place.inode == look.inode);
                let place = known.map(|at| self.step_places.remove(at)).unwrap_or_default();
                self.step_places.insert(0, place);
                self.step_places.truncate(4 * MAX_STEP_FILES);
                &mut self.step_places[0]
            }
        }
    }

    fn read_progress(
        &mut self,
        file: &mut (impl Read + Seek),
        place: &mut Place,
        look: &Look,
    ) -> io::Result<()> {
        let parser = Parser::new(&look.reading.patterns);
        let writing = Writing {
            job_start: look.job_start,
            after: place.modified,
            looked: place.looked,
            by: look.modified,
            nodes: look.nodes,
        };
        self.counters.begin_look(writing);
        let add_lines = |scan: &mut Self, bytes: &[u8]| {
            for line in bytes.split(is_line_end).map(text_of) {
                scan.counts.add(&line);
                if look.role != Role::Own {
                    scan.counters.add_output(&line, &parser, writing, look.zone);
                } else if let Some(told) = parser.of_own_file(&line) {
                    scan.counters.add(&told, writing, look.zone);
                }
            }
        };
        let tail_start = look.bytes.saturating_sub(TAIL_BYTES).max(place.parsed);
        if tail_start > place.parsed + HEAD_BYTES {
            add_lines(self, whole_lines(&piece(file, place.parsed, HEAD_BYTES)?));
            self.counters.skip_lines();
            place.parsed = tail_start + cut_line(&piece(file, tail_start, TAIL_BYTES)?);
        }
        let new = piece(file, place.parsed, look.bytes - place.parsed.min(look.bytes))?;
        // The job may be in the middle of its last line.
        let whole = if look.is_last { &new } else { whole_lines(&new) };
        add_lines(self, whole);
        place.parsed += whole.len() as u64;
        // A bar's latest count is on that line.
        self.counts.add(&text_of(&new[whole.len()..]));
        Ok(())
    }

    /// Takes the error that says most from those that the files end with.
    fn settle_cause(&mut self, now: i64) {
        let is_outlived = |end: &&End| {
            let works_on = |other: &End| {
                other.file.is_at_work && other.modified >= end.modified + ELSEWHERE_SECS
            };
            now - end.modified > SILENT_SECS || self.ends.iter().any(works_on)
        };
        let errors = self.ends.iter().filter(|end| !is_outlived(end));
        let best = errors
            .filter_map(|end| Some((end.file.error?, end)))
            .min_by_key(|(error, _)| error.weight);
        self.has_failed_step = self.ends.iter().any(|end| end.file.has_failed_step);
        self.ended_with = best.and_then(|(error, end)| {
            let (script_line, task) = match end.role {
                Role::Step { script_line, task } => (Some(script_line), task),
                _ => (None, None),
            };
            Some(Cause {
                kind: error.kind?.to_owned(),
                in_error_file: end.role == Role::Errors,
                line: end.lines.map(|lines| lines.saturating_sub(error.breaks_after) + 1),
                script_line,
                task,
            })
        });
    }

    /// Says how often any count in the files has risen so far.
    pub fn rises(&self) -> u64 {
        self.counts.rises
    }

    /// `has_own_file` says that the job named a file for its progress.
    pub fn output(&self, has_own_file: bool) -> Option<Output> {
        let progress = self.counters.progress(self.job_secs);
        let may_have_step_files = self.step_files.as_ref().is_none_or(|files| !files.is_empty());
        let output = Output {
            serves: self.counters.serves && progress.is_none(),
            progress,
            cause: self.ended_with.clone(),
            reason_elsewhere: self.has_failed_step
                && self.ended_with.is_none()
                && may_have_step_files,
            own_file_unread: has_own_file && !self.counters.has_own_file(),
        };
        (output != Output::default()).then_some(output)
    }
}

impl Place {
    fn count_lines(&mut self, file: &mut (impl Read + Seek), look: &Look) -> io::Result<()> {
        let new = look.bytes - self.counted;
        self.lost_count |= new > COUNTED_BYTES || !look.reading.causes;
        if !self.lost_count {
            file.seek(SeekFrom::Start(self.counted))?;
            let mut blocks = BufReader::with_capacity(1 << 16, file.take(new));
            while let block @ [_, ..] = blocks.fill_buf()? {
                let length = block.len();
                self.lines += block.iter().filter(|&&byte| byte == b'\n').count() as u64;
                blocks.consume(length);
            }
        }
        self.counted = look.bytes;
        Ok(())
    }
}

fn piece(file: &mut (impl Read + Seek), start: u64, bytes: u64) -> io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(bytes.min(HEAD_BYTES + TAIL_BYTES)).read_to_end(&mut piece)?;
    Ok(piece)
}

fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(is_line_end).map_or(0, |last| last + 1)]
}

/// Gives the length of the line that the bytes start in the middle of.
fn cut_line(bytes: &[u8]) -> u64 {
    bytes.iter().position(is_line_end).unwrap_or(bytes.len()) as u64
}
