//! Follows every counter in a job's output, and picks the one that is the job's progress.

mod bar;
mod draw;
mod silences;
mod times;
mod track;
mod trainers;
mod writing;

use std::cmp::Reverse;

use gpuacct_record::Progress;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use self::bar::Bar;
pub use self::draw::Draw;
use self::silences::Silences;
use self::track::Track;
pub use self::trainers::Parser;
use self::trainers::{OF_SITE, OWN_FILE, Told};
pub use self::writing::Writing;
use self::writing::Written;
use super::text::END_OF_REPORT;

/// So many counters of each sort are followed.
const MAX_COUNTERS: usize = 6;
/// A server says one of these once it takes requests.
const SERVER_IS_UP: &[&str] = &[
    "Application startup complete",
    "Uvicorn running on",
    "server is fired up",
    "Started HTTPService at",
    "Started GRPCInferenceService at",
    "server is listening on",
    "Running on local URL",
];
/// This is part of the watcher's checkpoint, so a field may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    tracks: Vec<Track>,
    bars: Vec<Bar>,
    /// The length of the simulation whose speed is about to be told.
    run_secs: Option<f64>,
    /// The epoch that Keras last announced, as every rank may do.
    epoch: Option<u64>,
    /// Some lines were not read.
    is_sampled: bool,
    silences: Silences,
    pub serves: bool,
}

impl Counters {
    pub fn add_output(&mut self, line: &str, parser: &Parser, writing: Writing, zone: &TimeZone) {
        let of_site = parser.of_site(line);
        if let Some(draw) = Draw::any_in(line).filter(|_| of_site.is_none()) {
            return self.add_draw(&draw, writing);
        }
        if line.contains(char::is_alphabetic) {
            self.bars.iter_mut().for_each(|bar| bar.is_interrupted = true);
        }
        if let Some(told) = of_site.or_else(|| parser.of_trainer(line)) {
            self.add(&told, writing, zone);
        } else if line.starts_with(END_OF_REPORT) {
            *self = Self::default();
        } else if SERVER_IS_UP.iter().any(|words| line.contains(words)) {
            // The bars that ran until now were part of its start.
            self.bars.retain(|bar| !bar.ran_once());
            self.serves = true;
        } else if let Some(epoch) = trainers::keras_epoch(line)
            && self.epoch.replace(epoch) != Some(epoch)
        {
            self.tracks.iter_mut().for_each(Track::begin_epoch);
        }
    }

    fn add_draw(&mut self, draw: &Draw, writing: Writing) {
        let is_own = |bar: &Bar| bar.follows(draw);
        if draw.is_of_iterations && !self.bars.iter().any(is_own) {
            self.bars.sort_by_key(|bar| Reverse(bar.covered_secs()));
            self.bars.truncate(MAX_COUNTERS - 1);
            self.bars.push(Bar::new(draw, writing));
        }
        for bar in &mut self.bars {
            if is_own(bar) {
                bar.add(draw, writing)
                    .into_iter()
                    .for_each(|more| self.silences.add(more, writing));
            } else {
                bar.is_interrupted = true;
            }
        }
    }

    pub fn add(&mut self, told: &Told, writing: Writing, zone: &TimeZone) {
        if told.run_secs.is_some() {
            self.run_secs = told.run_secs;
            return;
        }
        // A log in another time zone than the node's has times outside the job.
        let own_time = told.time.and_then(|time| Some(zone.to_timestamp(time).ok()?.as_second()));
        let own_time =
            own_time.filter(|time| (writing.job_start - 1..=writing.by + 1).contains(time));
        if !self.tracks.iter().any(|track| track.follows(told)) {
            self.tracks.sort_by_key(|track| Reverse(rank(track)));
            self.tracks.truncate(MAX_COUNTERS - 1);
            self.tracks.push(Track::new(told));
        }
        let written = own_time.map_or(Written::NoLaterThan(writing.by), Written::At);
        if let Some(track) = self.tracks.iter_mut().find(|track| track.follows(told))
            && let Some(advance) = track.add(told, written, self.run_secs.take())
        {
            self.silences.add(advance, writing);
        }
    }

    pub fn begin_look(&mut self, writing: Writing) {
        self.silences.begin_look(writing);
    }

    pub fn skip_lines(&mut self) {
        (self.is_sampled, self.silences.has_gap, self.run_secs) = (true, true, None);
        self.bars.iter_mut().for_each(Bar::skip_lines);
    }

    pub fn has_own_file(&self) -> bool {
        self.tracks.iter().any(|track| track.source == OWN_FILE)
    }

    pub fn progress(&self, job_secs: u64) -> Option<Progress> {
        let bars = self.bars.iter().filter(|bar| !bar.only_sets_up(job_secs));
        let bars = bars.filter_map(|bar| Some((bar.covered_secs(), bar.progress()?)));
        let bar = bars
            .max_by_key(|(secs, progress)| (*secs, progress.iterations))
            .map(|(_, progress)| progress);
        let track = self.tracks.iter().max_by_key(|track| rank(track));
        let is_first =
            |track: &&Track| track.counts() || [OWN_FILE, OF_SITE].contains(&track.source.as_str());
        let mut progress =
            track.filter(is_first).map(Track::progress).or(bar).or(track.map(Track::progress))?;
        // Timers and final figures stand on lines of their own.
        for (name, mean) in self
            .tracks
            .iter()
            .filter(|track| !track.counts())
            .flat_map(|track| track.progress().means)
        {
            progress.means.entry(name).or_insert(mean);
        }
        progress.at_least |= self.is_sampled;
        progress.silences = self.silences.list();
        progress.pace_secs = self.silences.pace_secs();
        Some(progress)
    }
}

/// The job's own file comes first, then the site's lines, and then the counter that ran longest.
fn rank(track: &Track) -> (bool, bool, bool, u64) {
    let source = track.source.as_str();
    (source == OWN_FILE, source == OF_SITE, track.counts(), track.covered_secs())
}
