//! Follows a job's files from look to look. Each look reads a bounded part, however they grow.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use gpuacct_config::OutputSettings;
use gpuacct_record::{Cause, Output};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::causes::{Weight, class_of};
use super::counts::Counts;
use super::lines::{OF_SITE, OWN_FILE, Parser, Told};
use super::track::{Track, Written};

/// Of what is new in a file, this much of its start and of its end is parsed.
const HEAD_BYTES: u64 = 32 << 10;
const TAIL_BYTES: u64 = 96 << 10;
/// If more than this is new, the file's lines are no longer counted.
const COUNTED_BYTES: u64 = 32 << 20;
const MAX_LINE_BYTES: usize = 1024;
const MAX_TRACKS: usize = 6;
/// An error that jobs often survive counts only within this many lines of the end.
const VERY_END_LINES: u64 = 100;
/// A bar is drawn once more as its program dies, so only this many new counts show progress.
const BAR_COUNTS: usize = 3;
/// A file server's clock may lag by this much.
const CLOCK_SLACK_SECS: i64 = 10;
/// The report's last line starts so. What stands before it is an earlier job's.
const END_OF_REPORT: &str = "By gpuacct.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Output,
    Errors,
    /// The job writes this one for gpuacct.
    Own,
}

/// What one look knows of a file. Times are epoch seconds.
pub struct Look<'a> {
    pub role: Role,
    pub inode: u64,
    pub bytes: u64,
    pub modified: i64,
    pub job_start: i64,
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
    tracks: Vec<Track>,
    counts: Counts,
    /// The best error so far.
    cause: Option<(Cause, Weight)>,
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
}

impl Scan {
    pub fn look_at(&mut self, file: &mut (impl Read + Seek), look: &Look) -> io::Result<()> {
        let mut place = self.places[look.role as usize];
        if place.inode != look.inode || look.bytes < place.counted {
            let is_earlier = look.modified < look.job_start - CLOCK_SLACK_SECS;
            let earlier = if is_earlier { look.bytes } else { 0 };
            place = Place { inode: look.inode, earlier, parsed: earlier, ..Place::default() };
        }
        let parser = Parser::new(&look.reading.patterns);
        place.count_lines(file, look)?;
        if look.reading.progress {
            let tail_start = look.bytes.saturating_sub(TAIL_BYTES).max(place.parsed);
            if tail_start > place.parsed + HEAD_BYTES {
                self.add_lines(whole_lines(&piece(file, place.parsed, HEAD_BYTES)?), &parser, look);
                place.parsed = tail_start + cut_line(&piece(file, tail_start, TAIL_BYTES)?);
            }
            let new = piece(file, place.parsed, look.bytes - place.parsed.min(look.bytes))?;
            // The job may be in the middle of its last line.
            let whole = if look.is_last { &new } else { whole_lines(&new) };
            self.add_lines(whole, &parser, look);
            place.parsed += whole.len() as u64;
            // A bar's latest count is on that line.
            self.counts.add(&text_of(&new[whole.len()..]));
        }
        if look.is_last && look.reading.causes && look.role != Role::Own {
            let start = look.bytes.saturating_sub(TAIL_BYTES).max(place.earlier);
            self.find_cause(&piece(file, start, look.bytes - start)?, &place, &parser, look.role);
        }
        self.places[look.role as usize] = place;
        Ok(())
    }

    fn add_lines(&mut self, bytes: &[u8], parser: &Parser, look: &Look) {
        for line in bytes.split(is_line_end).map(text_of) {
            self.counts.add(&line);
            let told = if look.role == Role::Own {
                parser.of_own_file(&line)
            } else {
                parser.of_output(&line)
            };
            match told {
                Some(told) => self.add(&told, look),
                None if line.starts_with(END_OF_REPORT) => self.tracks.clear(),
                None if line.contains("Epoch ") && line.contains('/') => {
                    self.tracks
                        .iter_mut()
                        .filter(|track| track.source == "keras")
                        .for_each(Track::begin_epoch);
                }
                None => {}
            }
        }
    }

    fn add(&mut self, told: &Told, look: &Look) {
        // A log in another time zone than the node's has times outside the job.
        let own_time =
            told.time.and_then(|time| Some(look.zone.to_timestamp(time).ok()?.as_second()));
        let own_time =
            own_time.filter(|time| (look.job_start - 1..=look.modified + 1).contains(time));
        if !self.tracks.iter().any(|track| track.follows(told)) {
            self.tracks.sort_by_key(|track| std::cmp::Reverse(rank(track)));
            self.tracks.truncate(MAX_TRACKS - 1);
            self.tracks.push(Track::new(told));
        }
        let track = self.tracks.iter_mut().find(|track| track.follows(told));
        track.into_iter().for_each(|track| {
            track.add(told, own_time.map_or(Written::NoLaterThan(look.modified), Written::At))
        });
    }

    /// The first error is the cause. One that the job went on from, as its progress shows, is none.
    fn find_cause(&mut self, tail: &[u8], place: &Place, parser: &Parser, role: Role) {
        let mut lines_after = tail.iter().filter(|&&byte| byte == b'\n').count() as u64;
        let mut best: Option<(&str, u64, Weight)> = None;
        let mut bar_counts = BTreeSet::new();
        for line in tail.split(|&byte| byte == b'\n') {
            for part in line.split(is_line_end).map(text_of) {
                // A job that Slurm had to stop has outlived a common error.
                if part.contains("*** JOB ") && part.contains(" CANCELLED AT ") {
                    best.take_if(|(.., weight)| *weight == Weight::Common);
                }
                let class = class_of(&part).filter(|class| {
                    class.weight != Weight::Common || lines_after <= VERY_END_LINES
                });
                match (class, best) {
                    (Some(class), _) if best.is_none_or(|(.., kept)| class.weight < kept) => {
                        best = Some((class.kind, lines_after, class.weight));
                        bar_counts.clear();
                    }
                    (None, Some(_)) if goes_on(&part, parser, &mut bar_counts) => best = None,
                    _ => {}
                }
            }
            lines_after = lines_after.saturating_sub(1);
        }
        let Some((kind, lines_after, weight)) = best else { return };
        if self.cause.as_ref().is_none_or(|&(_, kept)| weight < kept) {
            let line = (!place.lost_count).then(|| place.lines.saturating_sub(lines_after) + 1);
            let in_error_file = role == Role::Errors;
            self.cause = Some((Cause { kind: kind.to_owned(), in_error_file, line }, weight));
        }
    }

    /// Says how often any count in the files has risen so far.
    pub fn rises(&self) -> u64 {
        self.counts.rises
    }

    /// `has_own_file` says that the job named a file for its progress.
    pub fn output(&self, has_own_file: bool) -> Option<Output> {
        let mut progress = self.tracks.iter().max_by_key(|track| rank(track)).map(Track::progress);
        // Timers and final figures stand on lines of their own.
        for (name, mean) in self
            .tracks
            .iter()
            .filter(|track| !track.counts())
            .flat_map(|track| track.progress().means)
        {
            progress
                .iter_mut()
                .for_each(|progress| _ = progress.means.entry(name.clone()).or_insert(mean));
        }
        let own_file_unread =
            has_own_file && self.tracks.iter().all(|track| track.source != OWN_FILE);
        let output =
            Output { progress, cause: self.cause.clone().map(|(cause, _)| cause), own_file_unread };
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

/// Whether the line shows that an error before it did not end the job.
fn goes_on(line: &str, parser: &Parser, bar_counts: &mut BTreeSet<u64>) -> bool {
    match parser.of_output(line) {
        Some(told) if told.source == "tqdm" => {
            bar_counts.extend(told.figures.get("iteration").map(|&count| count as u64));
            bar_counts.len() >= BAR_COUNTS
        }
        told => told.is_some() || line.starts_with(END_OF_REPORT),
    }
}

/// The job's own file comes first, then the site's lines, and then the counter that ran longest.
fn rank(track: &Track) -> (bool, bool, bool, bool, u64) {
    let source = track.source.as_str();
    (source == OWN_FILE, source == OF_SITE, track.counts(), source != "tqdm", track.covered_secs())
}

fn piece(file: &mut (impl Read + Seek), start: u64, bytes: u64) -> io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(bytes.min(HEAD_BYTES + TAIL_BYTES)).read_to_end(&mut piece)?;
    Ok(piece)
}

/// A progress bar ends its lines with a carriage return, and Keras with backspaces.
fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r' | b'\x08')
}

fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(is_line_end).map_or(0, |last| last + 1)]
}

/// Gives the length of the line that the bytes start in the middle of.
fn cut_line(bytes: &[u8]) -> u64 {
    bytes.iter().position(is_line_end).unwrap_or(bytes.len()) as u64
}

fn text_of(line: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)])
}
