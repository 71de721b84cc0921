//! Which jobs to list. sacct gets the words as they were typed, and a dump is sifted the same way.

use gpuacct_record::{Job, Period, State};
use jiff::Zoned;

use super::columns::{Column, Columns};
use super::problem::Problem;
use super::time;

/// The states that sacct selects by, with their short names.
const STATES: [(&str, State); 15] = [
    ("BF", State::BootFail),
    ("CA", State::Cancelled),
    ("CD", State::Completed),
    ("DL", State::Deadline),
    ("F", State::Failed),
    ("NF", State::NodeFail),
    ("OOM", State::OutOfMemory),
    ("PD", State::Pending),
    ("PR", State::Preempted),
    ("R", State::Running),
    ("RQ", State::Requeued),
    ("RS", State::Resizing),
    ("RV", State::Revoked),
    ("S", State::Suspended),
    ("TO", State::Timeout),
];

/// Which jobs are wanted. An empty list leaves nothing out.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub jobs: Vec<String>,
    pub users: Vec<String>,
    /// `users` is the caller, because they named nobody.
    pub users_are_assumed: bool,
    pub all_users: bool,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub qos: Vec<String>,
    pub states: Vec<String>,
    pub clusters: Vec<String>,
    pub start: Option<String>,
    pub end: Option<String>,
    /// sacct also passes on the rows that a resized job had before its last. They have no record.
    pub earlier_sizes: bool,
    /// A dump also passes on the jobs that only waited in the period, as sacct does.
    pub waits: bool,
}

impl Query {
    /// Asks for all users' jobs that ended between those epoch seconds, both included.
    pub fn ended_between(start: i64, end: i64) -> Self {
        let endings = STATES.into_iter().filter(|(_, state)| state.has_ended());
        Self {
            all_users: true,
            states: endings.map(|(short, _)| short.to_owned()).collect(),
            start: Some(at_epoch(start)),
            end: Some(at_epoch(end)),
            earlier_sizes: true,
            ..Self::default()
        }
    }

    /// Without jobs or a start, sacct is asked for the week up to now. Jobs that have not ended
    /// need no period, since sacct then looks at this moment.
    pub fn arguments(&self) -> Vec<String> {
        let lists = [
            ("jobs", &self.jobs),
            ("user", &self.users),
            ("accounts", &self.accounts),
            ("partition", &self.partitions),
            ("qos", &self.qos),
            ("state", &self.states),
            ("clusters", &self.clusters),
        ];
        let lists = lists.map(|(name, list)| (name, (!list.is_empty()).then(|| list.join(","))));
        let is_unended = |word: &String| state_named(word).is_some_and(|state| !state.has_ended());
        let is_about_now =
            !self.states.is_empty() && self.states.iter().all(is_unended) && self.end.is_none();
        let by_time = self.jobs.is_empty() && !is_about_now;
        let start = self.start.clone().or_else(|| by_time.then(|| self.week_before_the_end()));
        // With a state and no end, sacct would look at one moment only.
        let end = self.end.clone().or(start.as_ref().map(|_| "now".to_owned()));
        let options = lists.into_iter().chain([("starttime", start), ("endtime", end)]);
        let options = options.filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let everyone = (self.all_users && self.users.is_empty()).then(|| "--allusers".to_owned());
        options.chain(everyone).collect()
    }

    /// An end that is not set is left open. sacct takes a few rare spellings that this refuses.
    pub fn period(&self, now: &Zoned) -> Result<Period, crate::Error> {
        let time =
            |text: &String| time::in_option(text, now).ok_or(Problem::NotATime(text.clone()));
        Ok(Period::between(
            self.start.as_ref().map(time).transpose()?,
            self.end.as_ref().map(time).transpose()?,
        ))
    }

    /// For RUNNING, sacct lists every job that ran at some time in the period, so its rows are
    /// checked again. A state that only sacct knows is left to sacct.
    pub(super) fn wants_state(&self, state: Option<&State>) -> bool {
        let is_it = |word: &String| state_named(word).is_none_or(|wanted| state == Some(&wanted));
        self.states.is_empty() || self.states.iter().any(is_it)
    }

    /// With states, sacct goes by when a job ended, or else by when it was in that state.
    pub(super) fn has_only_endings(&self) -> bool {
        self.states.iter().all(|word| state_named(word).is_some_and(|state| state.has_ended()))
    }

    pub(super) fn week_before_the_end(&self) -> String {
        let now = Zoned::now();
        let end = self.end.as_ref().and_then(|end| time::in_option(end, &now));
        let ago = end.map_or(0, |end| now.timestamp().as_second().saturating_sub(end).max(0));
        format!("now-{}", ago.saturating_add(7 * 86_400))
    }

    /// Whether the job is among those that are asked for, whenever it ran.
    pub fn keeps(&self, job: &Job) -> bool {
        let allows = |list: &[String], is_it: &dyn Fn(&str) -> bool| {
            list.is_empty() || list.iter().any(|name| is_it(name))
        };
        // Slurm keeps these names in lower case, and sacct takes them in any.
        let is_named = |name: &str, own: &Option<String>| {
            own.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        allows(&self.jobs, &|id| job.is_named(id))
            && allows(&self.users, &|name| {
                name == job.user || name.parse().is_ok_and(|uid| job.uid == Some(uid))
            })
            && allows(&self.accounts, &|name| is_named(name, &job.account))
            && allows(&self.partitions, &|name| job.partition.as_deref() == Some(name))
            && allows(&self.qos, &|name| is_named(name, &job.qos))
            && allows(&self.clusters, &|name| ["all", "-1", &job.cluster].contains(&name))
            && self.wants_state(job.state.as_ref())
    }

    /// Gives the test for the rows of a dump with those columns.
    pub(super) fn sieve(
        &self,
        columns: &Columns,
        now: &Zoned,
    ) -> Result<impl Fn(&Job) -> bool + use<'_>, crate::Error> {
        // Without the column User, a job's user is its UID.
        let is_by_uid = columns.place(Column::Uid).is_some()
            && self.users.iter().all(|user| user.parse::<u32>().is_ok());
        let needs = [
            (!self.users.is_empty() && !is_by_uid, Column::User, "-u", "User"),
            (!self.accounts.is_empty(), Column::Account, "-A", "Account"),
            (!self.partitions.is_empty(), Column::Partition, "-r", "Partition"),
            (!self.qos.is_empty(), Column::Qos, "-q", "QOS"),
            (!self.states.is_empty(), Column::State, "-s", "State"),
            (!self.clusters.is_empty(), Column::Cluster, "-M", "Cluster"),
            (self.start.is_some(), Column::End, "-S", "End"),
            (self.end.is_some(), Column::Start, "-E", "Start"),
        ];
        if let Some(&(.., option, column)) = needs
            .iter()
            .find(|&&(is_needed, column, ..)| is_needed && columns.place(column).is_none())
        {
            return Err(Problem::NeedsColumn { option, column }.into());
        }
        if let Some(word) = self.states.iter().find(|word| state_named(word).is_none()) {
            return Err(Problem::NotAState(word.clone()).into());
        }
        self.test(now)
    }

    /// Gives the test for jobs of which all is known.
    pub(super) fn test(
        &self,
        now: &Zoned,
    ) -> Result<impl Fn(&Job) -> bool + use<'_>, crate::Error> {
        let period = self.period(now)?;
        Ok(move |job: &Job| {
            self.keeps(job)
                && job.end.is_none_or(|end| period.start <= end)
                && (job.eligible.filter(|_| self.waits).or(job.start).or(job.submit))
                    .is_none_or(|start| start <= period.end)
        })
    }
}

/// Spells a time for sacct. A time of day would name two moments when the clocks go back.
pub fn at_epoch(secs: i64) -> String {
    format!("uts{secs}")
}

fn state_named(word: &str) -> Option<State> {
    let is_it = |name: &str| name.eq_ignore_ascii_case(word);
    STATES
        .into_iter()
        .find(|(short, state)| is_it(short) || is_it(&state.to_string()))
        .map(|(_, state)| state)
}
