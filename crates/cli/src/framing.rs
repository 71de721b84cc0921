//! Reads the jobs of a period and of the one before it in one pass, and finds what their figures are
//! set against.

use std::thread;
use std::time::Duration;

use clap::Args;
use gpuacct_record::Period;
use gpuacct_record::units::combine;
use gpuacct_slurm::sinfo;
use gpuacct_views::{Frame, Judged, calendar};

use crate::error::Error;
use crate::selection::{Reading, Selection};
use crate::site::Site;

const SINFO_LIMIT: Duration = Duration::from_secs(5);
/// A dump doesn't say when it starts. It is taken to cover a period if one of its jobs ended in this
/// first part of it, or earlier.
const FIRST_PART: u64 = 20;
const FIRST_PART_OF_A_MONTH_SECS: i64 = 31 * 86_400 / FIRST_PART as i64;
const OPEN: Period = Period { start: i64::MIN, end: i64::MAX };

#[derive(Args)]
#[command(next_help_heading = "What the figures are set against")]
pub struct Framing {
    /// Compare with the period before even without -S, or if a dump seems not to cover it
    #[arg(long)]
    compare: bool,
    /// Don't compare with the period before, which halves sacct's work
    #[arg(long, conflicts_with = "compare")]
    no_compare: bool,
    /// How many GPUs the cluster has [default: capacity.gpus, or else what sinfo lists]
    #[arg(long, value_name = "GPUS", value_parser = clap::value_parser!(u64).range(1..))]
    capacity: Option<u64>,
}

/// Two of one view: for the period, and for the one before it.
pub struct Both<T> {
    pub now: T,
    pub before: T,
}

/// The time for which a job is passed on.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Now,
    Before,
    /// Every job comes once like this too, whole, even if it only waited in the period.
    Any,
}

impl<T> Both<T> {
    pub fn new(make: impl Fn() -> T) -> Self {
        Self { now: make(), before: make() }
    }

    pub fn of(&mut self, when: When) -> Option<&mut T> {
        match when {
            When::Now => Some(&mut self.now),
            When::Before => Some(&mut self.before),
            When::Any => None,
        }
    }
}

impl Framing {
    /// With `has_tree`, each job knows the accounts above its own.
    pub fn read(
        &self,
        selection: &Selection,
        site: &Site,
        has_tree: bool,
        add: impl FnMut(When, &Judged) + Send,
    ) -> Result<Frame, Error> {
        thread::scope(|scope| {
            let count = || self.gpus(selection, site);
            let counting = thread::Builder::new().spawn_scoped(scope, count);
            let frame = self.read_jobs(selection, site, has_tree, add)?;
            let counted = counting.ok().and_then(|thread| thread.join().ok());
            Ok(Frame { gpus: counted.unwrap_or_else(count), ..frame })
        })
    }

    fn read_jobs(
        &self,
        selection: &Selection,
        site: &Site,
        has_tree: bool,
        mut add: impl FnMut(When, &Judged) + Send,
    ) -> Result<Frame, Error> {
        let is_cut = selection.cuts_sums();
        let bounds = match selection.bounds(site) {
            Err(error) if is_cut || self.compare => return Err(error),
            // sacct knows more spellings of a time, and has the last word.
            bounds => bounds.unwrap_or(OPEN),
        };
        let asked = up_to_now(bounds, selection, site);
        let mut before = self.period_before(asked, selection, site);

        let mut ran = None;
        let since = before.ok().map(|before| before.start);
        let mut add = |when, job: &Judged| {
            ran = if when == When::Now { widened(ran, job) } else { ran };
            add(when, job);
        };
        let periods = before
            .ok()
            .map(|before| (When::Before, before))
            .into_iter()
            .chain([(When::Now, bounds)]);
        let mut cutters: Vec<_> =
            periods.map(|(when, period)| (when, selection.cutter(site, period, is_cut))).collect();
        let reading = Reading { is_everyones: true, since, is_for_sums: is_cut, has_tree };
        let first_end = selection.each_whole(site, reading, |mut job| {
            add(When::Any, &job);
            cutters
                .iter_mut()
                .for_each(|(when, cutter)| cutter.offer(&mut job, &mut |job| add(*when, job)));
        })?;
        cutters
            .into_iter()
            .try_for_each(|(when, cutter)| cutter.finish(&mut |job| add(when, job)))?;

        let is_in_doubt = selection.origin.from.is_some() && !self.compare;
        let covers = |period: Period| {
            first_end.is_some_and(|end| {
                end <= period.start.saturating_add_unsigned(period.secs() / FIRST_PART)
            })
        };
        if is_in_doubt && before.is_ok_and(|before| !covers(before)) {
            before =
                Err("the dump seems not to cover the period before; --compare uses what it has");
        }
        let period = ends_filled_in(asked, ran);
        // Where the jobs alone give an end, they stop a little short of the dump's own.
        let known = period.map(|period| {
            let slack = |is_open| if is_open { FIRST_PART_OF_A_MONTH_SECS } else { 0 };
            let start = before
                .map_or(period.start.saturating_sub(slack(asked.start == OPEN.start)), |before| {
                    before.start
                });
            let reach =
                first_end.filter(|_| is_in_doubt).map(|end| end.saturating_sub(slack(true)));
            Period {
                start: start.max(reach.unwrap_or(start)),
                end: period.end.saturating_add(slack(asked.end == OPEN.end)),
            }
        });
        let has_overhang =
            !is_cut && ran.is_some_and(|ran| ran.start < bounds.start || ran.end > bounds.end);
        let blank = Frame::new(&site.config.rates, site.zone.clone());
        Ok(Frame { period, has_overhang, before, known, ..blank })
    }

    /// The period before doubles sacct's work, so a quick look at the last week goes without it.
    fn period_before(
        &self,
        asked: Period,
        selection: &Selection,
        site: &Site,
    ) -> Result<Period, &'static str> {
        if self.no_compare {
            Err("--no-compare leaves out the period before")
        } else if asked.start == OPEN.start || asked.end == OPEN.end {
            Err("it takes -S and -E to tell which period came before")
        } else if selection.starttime.is_none() && !self.compare {
            Err("the period before is read only with -S or --compare")
        } else {
            calendar::period_before(asked, &site.zone).ok_or("the period has no length")
        }
    }

    fn gpus(&self, selection: &Selection, site: &Site) -> Result<u64, String> {
        let (origin, cure) = (&selection.origin, "give it with --capacity");
        // The setting is about this cluster, and -M may name another.
        let configured = site.config.staff.capacity_gpus.filter(|_| origin.clusters.is_empty());
        match self.capacity.or(configured) {
            Some(gpus) => Ok(gpus),
            None if origin.from.is_some() => Err(format!("a dump doesn't tell it; {cure}")),
            None => match sinfo::count_gpus(site.slurm("sinfo"), &origin.clusters, SINFO_LIMIT) {
                Ok(0) => Err(format!("sinfo shows you no GPU; {cure}")),
                Ok(gpus) => Ok(gpus),
                Err(error) => Err(format!("sinfo gave no answer ({error}); {cure}")),
            },
        }
    }
}

/// sacct knows nothing of the future, so its period ends now at the latest. So does a dump's that is
/// counted back from now.
pub fn up_to_now(bounds: Period, selection: &Selection, site: &Site) -> Period {
    let is_from_now = selection.starttime.iter().any(|time| time.starts_with("now"));
    let is_from_sacct = selection.origin.from.is_none();
    if (is_from_sacct && bounds != OPEN) || (is_from_now && bounds.end == OPEN.end) {
        Period { end: bounds.end.min(site.now.timestamp().as_second()), ..bounds }
    } else {
        bounds
    }
}

/// Widens the time in which GPU jobs ran, so that it holds this job too.
pub fn widened(ran: Option<Period>, job: &Judged) -> Option<Period> {
    let span = job.span().filter(|_| job.run.may_have_gpus());
    combine(ran, span, |ran, span| Period {
        start: ran.start.min(span.start),
        end: ran.end.max(span.end),
    })
}

/// An end that was left open is that of the time in which the jobs ran.
pub fn ends_filled_in(asked: Period, ran: Option<Period>) -> Option<Period> {
    let start = if asked.start == OPEN.start { ran?.start } else { asked.start };
    let end = if asked.end == OPEN.end { ran?.end } else { asked.end };
    (start < end).then_some(Period { start, end })
}
