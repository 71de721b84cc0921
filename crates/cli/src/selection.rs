//! Which jobs a command looks at, and where they come from.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use gpuacct_config::Config;
use gpuacct_record::Run;
use gpuacct_review::Judged;
use gpuacct_slurm::listing::{self, Listed, Query};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::error::{Error, at};
use crate::filter::Filter;
use crate::parallel;
use crate::site::Site;

/// A command that answers sooner than this shows no progress.
const PROGRESS_AFTER: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(next_help_heading = "Which jobs, as for sacct")]
pub struct Selection {
    /// These jobs, such as 123, 123_4 or 123+1
    #[arg(short, long, value_delimiter = ',', value_parser = job_id)]
    pub jobs: Vec<String>,
    /// These users' jobs
    #[arg(short, long = "user", value_delimiter = ',')]
    pub users: Vec<String>,
    /// All users' jobs, as far as Slurm lets you see them
    #[arg(short, long)]
    allusers: bool,
    /// These accounts' jobs
    #[arg(short = 'A', long, alias = "account", value_delimiter = ',')]
    pub accounts: Vec<String>,
    /// Jobs in these partitions
    #[arg(short = 'r', long = "partition", value_delimiter = ',')]
    partitions: Vec<String>,
    /// Jobs in these states, such as CD, FAILED or TIMEOUT
    #[arg(short, long = "state", value_delimiter = ',')]
    states: Vec<String>,
    /// Jobs since then, such as 2026-03-14 or now-30days [default: a week ago; all of a file]
    #[arg(short = 'S', long, value_name = "TIME")]
    starttime: Option<String>,
    /// Jobs until then [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    endtime: Option<String>,
    #[command(flatten)]
    pub origin: Origin,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
pub struct Origin {
    /// Jobs on these clusters, or `all`
    #[arg(short = 'M', long, alias = "cluster", value_delimiter = ',')]
    pub clusters: Vec<String>,
    /// Read what `sacct -P` printed, with its header, instead of asking sacct (- is standard input)
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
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
        let query = Query {
            jobs: self.jobs.clone(),
            users: self.users.clone(),
            all_users: self.allusers || whose == Whose::Everyones || !self.accounts.is_empty(),
            accounts: self.accounts.clone(),
            partitions: self.partitions.clone(),
            states: self.states.clone(),
            clusters: self.origin.clusters.clone(),
            start: self.starttime.clone(),
            end: self.endtime.clone(),
        };
        self.origin.list(site, &query, Judged::new, |job| {
            if self.filter.keeps(&job, &site.config.advice) {
                take(job);
            }
        })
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
            _ if self.origin.from.is_some() || !self.jobs.is_empty() => "in this period".to_owned(),
            (None, Some(end)) => format!("in the 7 days to {end}"),
            (None, None) => "in the last 7 days".to_owned(),
        }
    }

    /// Says what to try when no job was found.
    pub fn hint(&self) -> String {
        match &self.origin.from {
            Some(path) => format!("No job in {} matches.", path.display()),
            None if !self.jobs.is_empty() => "No such job matches.".to_owned(),
            None => format!(
                "No job {} matches. -S looks further back, and -a at all users.",
                self.period()
            ),
        }
    }
}

impl Origin {
    /// Lists every row of one job: its attempts, tasks and components.
    pub fn one_job(&self, site: &Site, id: &str) -> Result<Vec<Judged>, Error> {
        let query = Query {
            jobs: vec![id.to_owned()],
            clusters: self.clusters.clone(),
            ..Query::default()
        };
        let mut jobs = Vec::new();
        let judge = |run: Run, config: &Config| {
            let stored = Some(run.record.clone());
            Judged { stored, ..Judged::new(run, config) }
        };
        self.list(site, &query, judge, |job| jobs.push(job))?;
        // For one component, sacct gives the whole heterogeneous job.
        jobs.retain(|job| !id.contains('+') || job.run.id() == id);
        match &self.from {
            _ if !jobs.is_empty() => Ok(jobs),
            Some(path) => Err(Error::NotInDump { path: path.clone(), id: id.to_owned() }),
            None => Err(Error::NoSuchJob(id.to_owned())),
        }
    }

    fn list(
        &self,
        site: &Site,
        query: &Query,
        judge: fn(Run, &Config) -> Judged,
        take: impl FnMut(Judged) + Send,
    ) -> Result<(), Error> {
        let progress = progress();
        let read = |pass_on: &mut dyn FnMut(Listed)| {
            let each = &mut |row| {
                progress.inc(1);
                pass_on(row);
            };
            let Some(path) = &self.from else {
                // Whoever sits at a terminal can decide for themselves how long to wait.
                let patience =
                    (!io::stderr().is_terminal()).then_some(site.config.deadlines.listing);
                return listing::list_within(site.slurm("sacct"), query, patience, each)
                    .map_err(Error::Sacct);
            };
            let now = jiff::Timestamp::now().to_zoned(site.zone.clone());
            listing::read_dump(open(path)?, query, &now, each).map_err(at(path))
        };
        let outcome = parallel::map_in_order(read, |row| judge(row.into_run(), &site.config), take);
        progress.finish_and_clear();
        outcome
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>, Error> {
    if path == Path::new("-") {
        Ok(Box::new(io::stdin()))
    } else {
        Ok(Box::new(File::open(path).map_err(at(path))?))
    }
}

/// Makes the progress indicator, which shows only on a terminal.
fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} Reading jobs: {human_pos} in {elapsed}");
    let style = style.expect("the template is valid").tick_chars("-\\|/ ");
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()).with_style(style);
    let later = bar.clone();
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(PROGRESS_AFTER);
        if !later.is_finished() {
            later.set_draw_target(ProgressDrawTarget::stderr());
            later.enable_steady_tick(Duration::from_millis(150));
        }
    });
    bar
}
