//! Carries out the policy for one job. It runs as root, on a background task's thread, so it may wait.
//!
//! Each round reads the settings anew, asks slurmctld, and gets fresh figures from every node. If
//! any of that fails, nothing is done to the job.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use gpuacct_advice::TimeZone;
use gpuacct_config::{Config, Site, Terms};
use gpuacct_os::background::Unfinished;
use gpuacct_os::clock::{Clock, epoch_secs};
use gpuacct_os::log;
use gpuacct_protocol::idle::Answer;
use gpuacct_protocol::running::Marks;
use gpuacct_record::{Intervention, Spared};
use gpuacct_scan::comment::Signal;
use gpuacct_slurm::{LocalJob, conf, orders};
use serde_json::{Value, json};

use super::countdown::Shown;
use super::hangs::LastLook;
use super::messenger::Messenger;
use super::view::View;
use super::{events, notices};
use crate::notice::Notice;
use crate::{Episode, Error, Situation, Step, Warning, notice};

const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub struct Enforcer {
    messenger: Messenger,
    clock: Clock,
    marks: Marks,
    last_look: LastLook,
    /// A job that the policy leaves alone is looked at this often, in case that changes.
    usual_pause: Duration,
    episode: Episode,
    done: Intervention,
    /// What the watchers may have been given for the record.
    kept: Intervention,
    suspended_secs: u64,
    shown: Shown,
    /// The job requeued itself when gpuacct ended its last attempt.
    follows_an_ending: bool,
    /// A terminal that may not be there has been told that the job is idle.
    has_tried_terminal: bool,
}

/// What one round knows.
struct Round<'a> {
    config: &'a Config,
    view: &'a View,
    terms: Terms,
    is_looping: bool,
}

impl Enforcer {
    pub fn new(
        job: LocalJob,
        clock: Clock,
        marks: Marks,
        answers: Receiver<Answer>,
        last_look: LastLook,
        usual_pause: Duration,
    ) -> Self {
        let (episode, done, kept) = Default::default();
        Self {
            messenger: Messenger::new(job, answers),
            clock,
            marks,
            last_look,
            usual_pause,
            episode,
            done,
            kept,
            suspended_secs: 0,
            shown: Shown::default(),
            follows_an_ending: false,
            has_tried_terminal: false,
        }
    }

    /// Whether the rounds must go on even if the job works again, to take something back.
    pub fn is_counting_down(&self) -> bool {
        self.episode.has_threat() || self.shown.is_up
    }

    pub fn may_warn_of_unused(&self) -> bool {
        self.episode.may_warn_of_unused()
    }

    /// Returns the time until the next round, or `None` if no more are needed.
    pub fn make_round(&mut self) -> Option<Duration> {
        self.try_round().unwrap_or_else(|error| {
            let id = self.messenger.job.id();
            log::once(
                &error.to_string(),
                format_args!("job {id}: it is left alone, idle or not: {error}"),
            );
            self.episode.note_outage(self.now_ms());
            Some(self.usual_pause.min(LONGEST_RETRY) / 2)
        })
    }

    fn try_round(&mut self) -> Result<Option<Duration>, Error> {
        let Some(view) = View::ask(&self.messenger.job, self.marks)? else { return Ok(None) };
        self.follows_an_ending |= view.follows_an_ending();
        self.shown.begin_round();
        let config = &Site::load().config;
        let terms = view.terms(&config.idle).filter(|_| config.enabled);
        let terms = terms.map(|terms| Terms { dry_run: terms.dry_run || config.trial, ..terms });
        let Some(pause) = self.decide(&view, config, terms)? else { return Ok(None) };
        self.done.due = self.done.due.filter(|_| self.episode.has_threat());
        if self.done != self.kept {
            self.keep(&view, self.done.clone())?;
        }
        let snoozes_end = terms.and_then(|terms| self.snoozes_end(&terms));
        let is_ending = self.episode.has_signalled() && !self.done.dry_run;
        self.shown.set(&self.messenger.job.slurm, &view, snoozes_end, is_ending)?;
        Ok(Some(pause))
    }

    fn keep(&mut self, view: &View, mark: Intervention) -> Result<(), Error> {
        self.kept = mark;
        self.messenger.keep(&view.parts, &self.kept)
    }

    fn snoozes_end(&self, terms: &Terms) -> Option<i64> {
        let end_ms = self.episode.snoozes_end_ms(terms).filter(|_| !terms.dry_run)?;
        Some(end_ms / 1000)
    }

    fn decide(
        &mut self,
        view: &View,
        config: &Config,
        terms: Option<Terms>,
    ) -> Result<Option<Duration>, Error> {
        let Some(terms) = terms else {
            self.episode.forget();
            return Ok(Some(self.usual_pause));
        };
        // A warning in a dry run was never delivered, so nothing may rest on it.
        if terms.dry_run != self.done.dry_run {
            self.episode.forget();
            // What was really done stays in the record.
            if terms.dry_run && self.done != Intervention::default() {
                return Ok(Some(self.usual_pause));
            }
            self.done = Intervention::default();
        }
        if view.shows_suspension(&mut self.suspended_secs) {
            self.episode.note_suspension(self.now_ms());
            return Ok(Some(Duration::from_secs(terms.warn_secs)));
        }
        if self.done.cancelled.is_some() {
            return Ok(Some(self.usual_pause));
        }
        let mut pulse = self.messenger.pulse(&view.parts, terms.warn_secs * 1000)?;
        // A node with no step counts as quiet, but only cgroups keep a job's processes in its steps.
        pulse.quiet.take_if(|_| !conf::uses_cgroups(&conf::of_job(&self.messenger.job.env)));
        if pulse.gpus == 0 && pulse.stall.is_some() {
            return Ok(None);
        }
        // If the two clocks differ, a snooze lasts until both have passed its end.
        let now_ms = self.now_ms();
        let wall_secs = epoch_secs().min(now_ms / 1000);
        let mut options = view.options(wall_secs);
        let worked_ms = (view.own().elapsed_secs.unwrap_or_default() * 1000)
            .saturating_sub(pulse.stall.map_or(0, |stall| stall.stopped_ms));
        // A job that answers its end with a requeue, and is soon idle again, would go on for ever.
        let is_looping = self.follows_an_ending && Some(worked_ms / 1000) < terms.cancel_secs;
        options.signal.take_if(|_| is_looping);
        let step = self.episode.next(&Situation {
            terms: &terms,
            pulse: &pulse,
            options: &options,
            now_ms,
            wall_secs,
        });
        let round = Round { config, view, terms, is_looping };
        let pause_ms = match step {
            Step::Wait(ms, spared) => {
                if spared.is_some() {
                    self.done.blips |= spared == Some(Spared::Blips);
                    (self.done.spared, self.done.dry_run) = (spared, terms.dry_run);
                }
                ms
            }
            Step::Warn(warning) => self.warn(&round, &warning),
            Step::WarnOfUnused(unused) => self.warn_of_unused(&round, unused, pulse.gpus),
            Step::Signal { signal, idle_secs } => self.signal(&round, &signal, idle_secs)?,
            Step::Cancel { idle_secs, is_hang } => return self.cancel(&round, idle_secs, is_hang),
        };
        Ok(Some(Duration::from_millis(self.episode.watchful(pause_ms))))
    }

    fn warn(&mut self, round: &Round, warning: &Warning) -> u64 {
        let terms = &round.terms;
        let mut stacks = Vec::new();
        if warning.is_hang && !terms.dry_run {
            let times = (self.now_ms(), warning.idle_secs * 1000);
            stacks = self.last_look.lines(&mut self.messenger, round.view, round.config, times);
        }
        let notice = warning.notice(&round.view.id(), terms, epoch_secs(), &TimeZone::system());
        let notice = Notice { stacks, ..notice };
        // A job that pauses again and again gets one mail, unless it is to be cancelled.
        if !self.deliver(round, notice, warning.end.is_ok() || self.done.warnings == 0) {
            if !std::mem::replace(&mut self.has_tried_terminal, true) {
                let mut harmless = *warning;
                harmless.end = warning.end.and(Err(Spared::Undelivered));
                let notice =
                    harmless.notice(&round.view.id(), terms, epoch_secs(), &TimeZone::system());
                notices::try_terminal(&self.messenger.job, round.view.own(), &notice);
            }
            self.done.spared = Some(Spared::Undelivered);
            return terms.warn_secs * 1000;
        }
        let now_ms = self.now_ms();
        self.episode.note_warning(warning, now_ms);
        self.done = Intervention {
            dry_run: terms.dry_run,
            warnings: self.done.warnings + 1,
            warned: Some(now_ms / 1000),
            due: warning.end.ok().map(|secs| (now_ms / 1000).saturating_add_unsigned(secs)),
            is_final: warning.end.is_ok() && warning.snooze_left_secs == 0,
            idle_secs: Some(warning.idle_secs),
            hung: warning.is_hang,
            blips: warning.has_blips,
            spared: warning.end.err(),
            unused_gpus: self.done.unused_gpus,
            ..Intervention::default()
        };
        self.log(round, "warned", warning.idle_secs);
        let figures = json!({"idle_secs": warning.idle_secs, "hung": warning.is_hang, "cancel_at": self.done.due});
        self.send_event(round, "job_warned", figures);
        warning.end.unwrap_or(terms.warn_secs) * 1000
    }

    fn warn_of_unused(&mut self, round: &Round, unused: u64, gpus: u64) -> u64 {
        if self.deliver(
            round,
            notice::unused_gpus(&round.view.id(), unused, gpus, &round.terms),
            true,
        ) {
            (self.done.unused_gpus, self.done.dry_run) = (Some(unused), round.terms.dry_run);
            self.log_deed(
                round,
                format_args!("warned it that it leaves {unused} of its {gpus} GPUs idle"),
            );
            self.send_event(round, "job_warned_of_unused_gpus", json!({"unused_gpus": unused}));
        }
        self.episode.note_warning_of_unused();
        round.terms.warn_secs * 1000
    }

    fn deliver(&mut self, round: &Round, notice: Notice, by_mail_too: bool) -> bool {
        round.terms.dry_run
            || notices::deliver(
                &mut self.messenger,
                round.view.own(),
                notice,
                round.config,
                by_mail_too,
            )
    }

    fn signal(&mut self, round: &Round, signal: &Signal, idle_secs: u64) -> Result<u64, Error> {
        if !self.still_holds(round)? {
            return Ok(0);
        }
        // The job may exit at once, so its record is marked first.
        let marked = Intervention {
            signalled: Some(self.now_ms() / 1000),
            idle_secs: Some(idle_secs),
            ..self.done.clone()
        };
        self.keep(round.view, marked.clone())?;
        if !round.terms.dry_run {
            let own = round.view.own();
            let to_script = signal.to_script && own.batch_host.is_some();
            orders::signal(&self.messenger.job.slurm, own, signal.name, to_script)?;
        }
        self.done = marked;
        self.episode.note_signal(signal, self.now_ms());
        self.log(round, &format!("sent SIG{} to", signal.name), idle_secs);
        Ok(signal.secs * 1000)
    }

    fn cancel(
        &mut self,
        round: &Round,
        idle_secs: u64,
        is_hang: bool,
    ) -> Result<Option<Duration>, Error> {
        let (view, job) = (round.view, self.messenger.job.clone());
        if !self.still_holds(round)? {
            return Ok(Some(Duration::ZERO));
        }
        let cancelled = Some(self.now_ms() / 1000);
        let marked = Intervention {
            cancelled,
            idle_secs: Some(idle_secs),
            hung: is_hang,
            spared: None,
            ..self.done.clone()
        };
        // The mark stays if scancel fails, since slurmctld may still act on it. A later round, or
        // else the job's state in slurmdbd, takes a false one away.
        self.keep(view, marked.clone())?;
        if round.terms.dry_run {
            // The rounds go on, since the site may end its dry run.
            self.done = marked;
            self.episode.forget();
            self.log(round, "cancelled", idle_secs);
            return Ok(Some(self.usual_pause));
        }
        if view.own().batch_host.is_none() {
            let _ =
                orders::notify(&job.slurm, view.own(), &notice::cancellation(&view.id(), &marked));
        } else if round.is_looping {
            log::or_log(
                job.id(),
                "forbid its requeue",
                orders::forbid_requeue(&job.slurm, view.own()),
            );
        }
        // The watcher may be done with the job before this thread has seen it go.
        let _unfinished = Unfinished::begin();
        orders::cancel(&job.slurm, view.own())?;
        if let Ok(Some(_)) = View::ask(&job, self.marks) {
            log::job(job.id(), "scancel did not cancel it");
            return Ok(Some(self.usual_pause));
        }
        self.log(round, "cancelled", idle_secs);
        self.send_event(round, "job_cancelled", json!({"idle_secs": idle_secs, "hung": is_hang}));
        Ok(None)
    }

    /// The nodes' answers took some time, in which the user may have snoozed the job. The ending is
    /// shown before this last look, so whoever snoozes too late for it sees that.
    fn still_holds(&mut self, Round { view, terms, .. }: &Round) -> Result<bool, Error> {
        let snoozes_end = self.snoozes_end(terms);
        self.shown.set(&self.messenger.job.slurm, view, snoozes_end, !terms.dry_run)?;
        let now = View::ask(&self.messenger.job, self.marks)?;
        Ok(now.is_some_and(|now| {
            now.is_like(view) && !now.shows_suspension(&mut self.suspended_secs.clone())
        }))
    }

    fn send_event(&self, Round { config, view, terms, .. }: &Round, name: &str, figures: Value) {
        if !terms.dry_run {
            events::send(name, figures, &self.messenger.job, view, config);
        }
    }

    fn log(&self, round: &Round, deed: &str, idle_secs: u64) {
        self.log_deed(
            round,
            format_args!("{deed} it, after {idle_secs} s without work on its GPUs"),
        );
    }

    fn log_deed(&self, round: &Round, deed: std::fmt::Arguments) {
        let would = if round.terms.dry_run { "dry run: would have " } else { "" };
        log::job(self.messenger.job.id(), format_args!("{would}{deed}"));
    }

    fn now_ms(&self) -> i64 {
        self.clock.now().ms()
    }
}
