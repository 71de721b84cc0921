//! Which jobs a command looks at, and where they come from.

use clap::Args;
use gpuacct_record::Period;
use gpuacct_slurm::listing::Query;
use gpuacct_views::Judged;

use crate::error::Error;
use crate::filter::FilterOptions;
use crate::origin::{Origin, own_name};
use crate::site::Site;

const WEEK_SECS: i64 = 7 * 86_400;
/// sacct reads the clock a moment after this command does, so it is asked for a little more.
const CLOCK_MARGIN_SECS: i64 = 60;

// These options suit running jobs too.
#[derive(Args)]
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
    /// These accounts' jobs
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

#[derive(Args)]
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
    /// Count only a job's share between -S and -E, so that periods add up
    #[arg(short = 'T', long)]
    pub truncate: bool,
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
    pub fn each(
        &self,
        site: &Site,
        whose: Whose,
        mut take: impl FnMut(Judged) + Send,
    ) -> Result<(), Error> {
        let cut = self.truncate.then(|| self.bounds(site)).transpose()?;
        let take = |job| {
            let job = Judged { cut, ..job };
            if job.share() > 0.0 {
                take(job);
            }
        };
        self.each_whole(site, whose, None, take).map(drop)
    }

    /// Passes jobs on without heeding `-T`. `since` stands in for `-S`, and a few earlier jobs may
    /// come with it. For a dump, it gives the earliest end among all its jobs.
    pub fn each_whole(
        &self,
        site: &Site,
        whose: Whose,
        since: Option<i64>,
        mut take: impl FnMut(Judged) + Send,
    ) -> Result<Option<i64>, Error> {
        let filter = self.filter.check(&site.config.advice)?;
        let mut query = self.query(whose);
        if let Some(since) = since {
            let offset = since.max(2 * CLOCK_MARGIN_SECS) - site.now.timestamp().as_second();
            query.start = Some(format!("now{:+}", offset - CLOCK_MARGIN_SECS));
        }
        self.origin.list(site, &query, Judged::new, |job| {
            if filter.keeps(&job, &site.config.advice) {
                take(job);
            }
        })
    }

    /// Whether it is about this cluster as it is now, and picks jobs by their nodes at most.
    pub fn is_of_all_jobs_until_now(&self) -> bool {
        let Who { jobs, users, me, accounts, partitions, qos, allusers: _ } = &self.who;
        let lists = [jobs, users, accounts, partitions, qos, &self.states, &self.origin.clusters];
        lists.iter().all(|list| list.is_empty())
            && !me
            && self.endtime.is_none()
            && self.origin.from.is_none()
            && !self.filter.looks_at_records()
    }

    /// Gives the period that was asked for. An end that is left open is the least or the greatest
    /// number.
    pub fn bounds(&self, site: &Site) -> Result<Period, Error> {
        let mut period = self.query(Whose::Own).period(&site.now).map_err(Error::BadPeriod)?;
        if self.starttime.is_none() && self.origin.from.is_none() && self.who.jobs.is_empty() {
            period.start =
                period.end.min(site.now.timestamp().as_second()).saturating_sub(WEEK_SECS);
        }
        Ok(period)
    }

    fn query(&self, whose: Whose) -> Query {
        let who = self.who.query();
        Query {
            all_users: who.all_users || whose == Whose::Everyones,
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
