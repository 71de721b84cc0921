//! Decides which stretch of time sacct is asked for next.
//!
//! A job's end can reach slurmdbd long after it happened, as when slurmdbd was down. So each
//! stretch is read at once, and again by three later passes.

use serde::{Deserialize, Serialize};

use crate::scope::Scope;

/// How far each pass is behind the present, in rounds. At 30 s a round, the last is a day behind.
const LAGS: [i64; 4] = [0, 20, 240, 2880];
/// This allows for slurmctld's clock, and for the moment that it takes to tell slurmdbd.
const OVERLAP_SECS: i64 = 10;
const ROWS_IN_A_SLICE: i64 = 10_000;
const SHORTEST_SECS: i64 = 60;
const LONGEST_SECS: i64 = 7 * 86_400;

/// It is stored with the jobs that it vouches for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The history has been read back to this time.
    pub oldest: i64,
    passes: [i64; LAGS.len()],
    slice_secs: i64,
    /// Slurm may have hidden jobs from the portal before this became true.
    was_operator: bool,
    #[serde(default)]
    scope: Scope,
    /// The other clusters whose jobs are read. It is absent where an earlier release read the history,
    /// which then lacks the jobs' billing.
    #[serde(default)]
    clusters: Option<Vec<String>>,
    /// What was read before that changed is read again, and has been back to this time.
    #[serde(default)]
    pub again: Option<i64>,
    /// slurmctld may still hold back the ends of jobs since this time.
    #[serde(default)]
    pub missing_since: Option<i64>,
    /// It has handed them over, so none is missing once the first pass has reached this time.
    #[serde(default)]
    whole_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slice {
    pub start: i64,
    pub end: i64,
    /// `None` is the history.
    pass: Option<usize>,
    is_again: bool,
}

impl Progress {
    pub fn new(now: i64, round_secs: i64) -> Self {
        let passes = LAGS.map(|rounds| now - rounds * round_secs);
        let (was_operator, scope, again) = Default::default();
        Self {
            oldest: now,
            passes,
            slice_secs: 3600,
            was_operator,
            scope,
            clusters: Some(Vec::new()),
            again,
            missing_since: None,
            whole_at: None,
        }
    }

    pub fn note_clusters(&mut self, others: Vec<String>, now: i64) {
        let has_all = self
            .clusters
            .as_ref()
            .is_some_and(|known| others.iter().all(|name| known.contains(name)));
        self.again = if has_all { self.again } else { Some(now).filter(|&now| self.oldest < now) };
        self.clusters = Some(others);
    }

    pub fn clusters(&self) -> &[String] {
        self.clusters.as_deref().unwrap_or_default()
    }

    pub fn note_operator(&mut self, now: i64) {
        if !std::mem::replace(&mut self.was_operator, true) {
            self.oldest = now;
        }
    }

    /// The history that was read under another scope may lack jobs of this one.
    pub fn note_scope(&mut self, scope: Scope, now: i64) {
        if std::mem::replace(&mut self.scope, scope) != self.scope {
            self.oldest = now;
        }
    }

    /// Gives the time up to which the first pass has read.
    pub fn newest(&self) -> i64 {
        self.passes[0]
    }

    /// The outage began at some time in the round before the last answer.
    pub fn note_outage(&mut self, round_secs: i64) {
        let since = self.passes[0] - round_secs;
        (self.missing_since, self.whole_at) =
            (Some(self.missing_since.unwrap_or(since).min(since)), None);
    }

    pub fn awaits_handover(&self) -> bool {
        self.missing_since.is_some() && self.whole_at.is_none()
    }

    /// Has the first pass read the time of the outage again.
    pub fn note_handover(&mut self, now: i64) {
        if let Some(since) = self.missing_since {
            (self.passes[0], self.whole_at) = (self.passes[0].min(since), Some(now));
        }
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// slurmctld needs a while to hand over what it has held back, so the later passes wait until
    /// slurmdbd has answered for some time. The last two wait longer than the second.
    pub fn next_news(&self, now: i64, round_secs: i64, answering_since: i64) -> Option<Slice> {
        (0..LAGS.len()).find_map(|pass| {
            let (lag, reached) = (LAGS[pass] * round_secs, self.passes[pass]);
            // The clock may have been set back.
            let is_due = (now - lag - reached).abs() > lag / 4
                && now - answering_since >= LAGS[pass.min(2)] * round_secs;
            let start = reached.min(now - lag);
            let end = (start + self.slice_secs).min(now - lag);
            is_due.then_some(Slice {
                start: start - OVERLAP_SECS,
                end,
                pass: Some(pass),
                is_again: false,
            })
        })
    }

    pub fn next_history(&self, earliest: i64) -> Option<Slice> {
        let (end, earliest) =
            self.again.map_or((self.oldest, earliest), |again| (again, self.oldest.min(again - 1)));
        let start = (end - self.slice_secs).max(earliest);
        (end > earliest).then_some(Slice { start, end, pass: None, is_again: self.again.is_some() })
    }

    pub fn done(&mut self, Slice { start, end, pass, is_again }: Slice, rows: usize) {
        match pass {
            Some(pass) => self.passes[pass] = end,
            None if is_again => self.again = Some(start).filter(|&start| self.oldest < start),
            None => self.oldest = start,
        }
        if self.whole_at.take_if(|&mut time| time <= self.passes[0]).is_some() {
            self.missing_since = None;
        }
        if end - start >= self.slice_secs {
            let fitting = self.slice_secs * ROWS_IN_A_SLICE / (rows as i64).max(1);
            self.slice_secs = fitting.min(self.slice_secs * 2).clamp(SHORTEST_SECS, LONGEST_SECS);
        }
    }

    /// `MaxQueryTimeRange` or a time-out may have been the cause.
    pub fn failed(&mut self) {
        self.slice_secs = (self.slice_secs / 2).max(SHORTEST_SECS);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_history_and_every_pass_leave_no_gap(steps in prop::collection::vec((1..40_000_i64, 0..50_000_usize, any::<bool>()), 1..30)) {
            let (born, mut now) = (1_800_000_000, 1_800_000_000);
            let mut progress = Progress::new(born, 30);
            for (pause, rows, fails) in steps {
                now += pause;
                if fails {
                    progress.failed();
                }
                while let Some(slice) = progress.next_news(now, 30, born).or(progress.next_history(born - 86_400)) {
                    let edge = slice.pass.map_or(progress.oldest, |pass| progress.passes[pass]);
                    prop_assert!((slice.start..=slice.end).contains(&edge) && slice.end <= now);
                    progress.done(slice, rows);
                }
                prop_assert_eq!((progress.passes[0], progress.oldest), (now, born - 86_400));
                prop_assert!(now - born < 7200 || progress.passes[3] >= now - 108_000);
            }
        }
    }

    #[test]
    fn a_new_cluster_has_the_history_read_again_and_none_of_it_is_given_up() {
        let mut progress = Progress { oldest: -900_000, ..Progress::new(0, 30) };
        progress.note_clusters(vec!["other".to_owned()], 0);
        let mut reached = 0;
        while let Some(slice) = progress.next_history(-86_400) {
            assert_eq!((slice.end, progress.oldest), (reached, -900_000));
            reached = slice.start;
            progress.done(slice, 0);
        }
        assert_eq!((reached, progress.again), (-900_000, None));
    }

    #[test]
    fn an_earlier_releases_history_is_read_again_once() {
        let saved = r#"{"oldest":-500,"passes":[0,0,0,0],"slice_secs":3600,"was_operator":true}"#;
        let mut progress: Progress = serde_json::from_str(saved).unwrap();
        progress.note_clusters(Vec::new(), 0);
        let slice = progress.next_history(-500).unwrap();
        assert_eq!((slice.start, slice.end), (-500, 0));
        progress.done(slice, 0);
        progress.note_clusters(Vec::new(), 30);
        assert_eq!(progress.next_history(-500), None);
    }

    #[test]
    fn jobs_count_as_missing_until_the_outages_time_has_been_read_after_the_handover() {
        let mut progress = Progress::new(0, 30);
        let read = |progress: &mut Progress, now| {
            let mut seen = Vec::new();
            while let Some(slice) = progress.next_news(now, 30, now) {
                progress.done(slice, ROWS_IN_A_SLICE as usize);
                seen.push((slice.start, progress.missing_since));
            }
            seen
        };
        progress.note_outage(30);
        assert_eq!(read(&mut progress, 5000), [(-10, Some(-30)), (3590, Some(-30))]);
        progress.note_handover(5030);
        assert_eq!(read(&mut progress, 5030), [(-40, Some(-30)), (3560, None)]);
    }

    #[test]
    fn the_later_passes_wait_after_an_outage() {
        let mut progress = Progress::new(0, 30);
        while let Some(slice) = progress.next_news(200_000, 30, 199_990) {
            progress.done(slice, 0);
        }
        assert_eq!(progress.passes, [200_000, -600, -7200, -86_400]);
        while let Some(slice) = progress.next_news(201_000, 30, 199_990) {
            progress.done(slice, 0);
        }
        assert_eq!(progress.passes, [201_000, 200_400, -7200, -86_400]);
    }
}
