//! Which jobs a command looks at, and where they come from.

use clap::Args;
use gpuacct_record::{Period, Run};
use gpuacct_slurm::listing::Query;
use gpuacct_views::Judged;

use crate::cutting::Cutter;
use crate::error::Error;
use crate::filter::FilterOptions;
use crate::models::Models;
use crate::origin::{Origin, own_name};
use crate::site::Site;

const WEEK_SECS: i64 = 7 * 86_400;
/// sacct reads the clock a moment after this command does, so it is asked for a little more.
const CLOCK_MARGIN_SECS: i64 = 60;

// These options suit running jobs too.
#[derive(Args, Default)]
#[command(next_help_heading = "Which jobs, as for sacct")]
pub struct Who {
    /// These jobs, such as 123, 123_4 or 123+1
    #[arg(short, long, value_delimiter = ',', value_parser = job_id)]
    pub jobs: Vec<String>,
    /// These users' jobs
    #[arg(short, long = "user", value_delimiter = ',')]
    pub users: Vec<String>,
    /// Your own jobs
    #[arg(long, conflicts_with_all = ["users", "allusers"])]
    me: bool,
    /// All users' jobs, as far as Slurm lets you see them
    #[arg(short, long)]
    allusers: bool,
    /// The jobs of these accounts and of their sub-accounts
    #[arg(short = 'A', long, alias = "account", value_delimiter = ',')]
    pub accounts: Vec<String>,
    /// Jobs in these partitions
    #[arg(short = 'r', long = "partition", value_delimiter = ',')]
    partitions: Vec<String>,
    /// Jobs with one of these QOS
    #[arg(short, long, value_delimiter = ',')]
    qos: Vec<String>,
}

impl Who {
    /// Whether other users' jobs may be meant.
    pub fn names_others(&self) -> bool {
        self.allusers
            || [&self.jobs, &self.users, &self.accounts].iter().any(|list| !list.is_empty())
    }

    pub fn query(&self) -> Query {
        Query {
            jobs: self.jobs.clone(),
            users: if self.me { vec![own_name()] } else { self.users.clone() },
            all_users: self.allusers || !self.accounts.is_empty(),
            accounts: self.accounts.clone(),
            partitions: self.partitions.clone(),
            qos: self.qos.clone(),
            ..Query::default()
        }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Which jobs, as for sacct")]
pub struct Selection {
    #[command(flatten)]
    pub who: Who,
    /// Jobs that are now in these states, such as R, CD or TIMEOUT
    #[arg(short, long = "state", value_delimiter = ',')]
    states: Vec<String>,
    /// Jobs since then, such as 2026-03-14 or now-30days [default: a week ago; all of a file]
    #[arg(short = 'S', long, value_name = "TIME")]
    pub starttime: Option<String>,
    /// Jobs until then [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    endtime: Option<String>,
    /// Count only a job's share between -S and -E [default, except for jobs, faults and digest]
    #[arg(short = 'T', long)]
    truncate: bool,
    /// Count a job whole even if it reaches beyond the period, so that two periods may both have it
    #[arg(long, conflicts_with = "truncate")]
    whole_jobs: bool,
    #[command(flatten)]
    pub origin: Origin,
    #[command(flatten)]
    pub filter: FilterOptions,
}

/// Whose jobs are meant when nobody is named.
#[derive(PartialEq)]
pub enum Whose {
    Own,
    Everyones,
}

/// How jobs are read.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub is_everyones: bool,
    /// It stands in for `-S`, and a few earlier jobs may come with it.
    pub since: Option<i64>,
    /// Hours are added up, so each size of a resized job counts for its own time.
    pub is_for_sums: bool,
    /// Each job is to know the accounts above its own.
    pub has_tree: bool,
}

/// sacct would take a typing error for a step's name, or ignore it.
pub fn job_id(text: &str) -> Result<String, String> {
    let mut numbers = text.splitn(2, ['_', '+']);
    if numbers.all(|number| {
        number.bytes().all(|byte| byte.is_ascii_digit()) && number.parse::<u32>().is_ok()
    }) {
        Ok(text.to_owned())
    } else {
        Err("a job's id is like 123, 123_4 or 123+1".to_owned())
    }
}

impl Selection {
    /// Chooses all jobs of those accounts, or of all.
    pub fn of(
        origin: &Origin,
        accounts: Vec<String>,
        starttime: Option<String>,
        endtime: Option<String>,
    ) -> Self {
        let who = Who { accounts, ..Who::default() };
        Self { who, starttime, endtime, origin: origin.clone(), ..Self::default() }
    }

    /// Sets the usual period, for when none is given.
    pub fn look_back_days(&mut self, days: u64) {
        if self.origin.from.is_none() && self.who.jobs.is_empty() && self.endtime.is_none() {
            self.starttime.get_or_insert(format!("now-{days}days"));
        }
    }

    /// Whether a command that adds hours up cuts jobs to the period.
    pub fn cuts_sums(&self) -> bool {
        !self.whole_jobs
    }

    pub fn cutter<'a>(&self, site: &'a Site, period: Period, is_cut: bool) -> Cutter<'a> {
        Cutter::new(site, period, is_cut, self.origin.from.is_none())
    }

    /// Passes whole jobs on, unless `-T` is given.
    pub fn each(
        &self,
        site: &Site,
        whose: Whose,
        mut take: impl FnMut(&Judged) + Send,
    ) -> Result<(), Error> {
        let reading = Reading { is_everyones: whose == Whose::Everyones, ..Reading::default() };
        if !self.truncate {
            return self.each_whole(site, reading, |job| take(&job)).map(drop);
        }
        let mut cutter = self.cutter(site, self.bounds(site)?, true);
        self.each_whole(site, reading, |mut job| cutter.offer(&mut job, &mut take))?;
        cutter.finish(&mut take)
    }

    /// Passes jobs on without cutting them. For a dump, it gives the earliest end among all its jobs.
    pub fn each_whole(
        &self,
        site: &Site,
        reading: Reading,
        mut take: impl FnMut(Judged) + Send,
    ) -> Result<Option<i64>, Error> {
        let (filter, is_live) =
            (self.filter.check(&site.config.advice)?, self.origin.from.is_none());
        let mut query = self.query(reading.is_everyones);
        if let Some(since) = reading.since {
            let offset = since.max(2 * CLOCK_MARGIN_SECS) - site.now.timestamp().as_second();
            query.start = Some(format!("now{:+}", offset - CLOCK_MARGIN_SECS));
        }
        // A filter could keep a job's last size and drop its earlier ones.
        query.earlier_sizes =
            reading.is_for_sums && is_live && self.states.is_empty() && self.filter.keeps_all();
        query.waits = reading.is_for_sums;
        let asked = &self.who.accounts;
        let tree = (is_live && (reading.has_tree || !asked.is_empty())).then(|| site.accounts());
        if let Some(tree) = tree.filter(|_| !asked.is_empty()) {
            query.accounts = tree.with_those_below(asked);
        }
        let judge = |mut run: Run, config: &_| {
            let job = &mut run.job;
            if let Some((tree, account)) = tree.zip(job.account.as_ref()) {
                job.accounts_above = tree.including(&job.cluster, account, asked);
            }
            Judged { has_earlier_sizes_apart: query.earlier_sizes, ..Judged::new(run, config) }
        };
        let mut pass_on = |job: Judged| {
            // An account may lie under another parent on another cluster.
            let (own, above) =
                (job.run.job.account.as_deref().unwrap_or_default(), &job.run.job.accounts_above);
            let is_asked = asked.is_empty()
                || !above.is_empty()
                || asked.iter().any(|name| name.eq_ignore_ascii_case(own));
            if is_asked && filter.keeps(&job, &site.config.advice) {
                take(job);
            }
        };
        let mut models = Models::new(site, &self.origin);
        let first_end = self
            .origin
            .list(site, &query, judge, |job| models.take(job).into_iter().for_each(&mut pass_on))?;
        models.finish().for_each(pass_on);
        Ok(first_end)
    }

    /// Whether it has every job of its clusters and its period.
    pub fn is_of_all_jobs(&self) -> bool {
        self.names_nobody() && self.filter.keeps_all()
    }

    /// Whether it is about this cluster as it is now, and picks jobs by their nodes at most.
    pub fn is_of_all_jobs_until_now(&self) -> bool {
        let is_here = self.origin.clusters.is_empty() && self.origin.from.is_none();
        self.names_nobody() && is_here && self.endtime.is_none() && !self.filter.looks_at_records()
    }

    fn names_nobody(&self) -> bool {
        let Who { jobs, users, me, accounts, partitions, qos, allusers: _ } = &self.who;
        [jobs, users, accounts, partitions, qos, &self.states].iter().all(|list| list.is_empty())
            && !me
    }

    /// Gives the period that was asked for. An end that is left open is the least or the greatest
    /// number.
    pub fn bounds(&self, site: &Site) -> Result<Period, Error> {
        let mut period = self.query(false).period(&site.now).map_err(Error::BadPeriod)?;
        if self.starttime.is_none() && self.origin.from.is_none() && self.who.jobs.is_empty() {
            period.start =
                period.end.min(site.now.timestamp().as_second()).saturating_sub(WEEK_SECS);
        }
        Ok(period)
    }

    fn query(&self, is_everyones: bool) -> Query {
        let who = self.who.query();
        Query {
            all_users: who.all_users || is_everyones,
            states: self.states.clone(),
            clusters: self.origin.clusters.clone(),
            start: self.starttime.clone(),
            end: self.endtime.clone(),
            ..who
        }
    }

    /// Describes the period in words, such as "in the last 7 days".
    pub fn period(&self) -> String {
        match (&self.starttime, &self.endtime) {
            (Some(start), Some(end)) => format!("from {start} to {end}"),
            (Some(start), None) => match start.strip_prefix("now-") {
                Some(span) => {
                    let (number, unit) =
                        span.split_at(span.find(char::is_alphabetic).unwrap_or(span.len()));
                    format!(
                        "in the last {number} {}",
                        if unit.is_empty() { "seconds" } else { unit }
                    )
                }
                None => format!("since {start}"),
            },
            _ if self.origin.from.is_some() || !self.who.jobs.is_empty() => {
                "in this period".to_owned()
            }
            (None, Some(end)) => format!("in the 7 days to {end}"),
            (None, None) => "in the last 7 days".to_owned(),
        }
    }

    /// Says what to try when no job was found.
    pub fn hint(&self) -> String {
        match &self.origin.from {
            Some(path) => format!("No job in {} matches.", path.display()),
            None if !self.who.jobs.is_empty() => "No such job matches.".to_owned(),
            None => format!(
                "No job {} matches. -S looks further back, and -a at all users.",
                self.period()
            ),
        }
    }
}
