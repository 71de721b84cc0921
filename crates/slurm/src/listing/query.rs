//! Which jobs to list. sacct gets the words as they were typed, and a dump is sifted the same way.

use jiff::Zoned;

use super::columns::{Column, Columns};
use super::listed::Listed;
use super::problem::Problem;
use super::time;

const STATES: [(&str, &str); 14] = [
    ("BF", "BOOT_FAIL"),
    ("CA", "CANCELLED"),
    ("CD", "COMPLETED"),
    ("DL", "DEADLINE"),
    ("F", "FAILED"),
    ("NF", "NODE_FAIL"),
    ("OOM", "OUT_OF_MEMORY"),
    ("PD", "PENDING"),
    ("PR", "PREEMPTED"),
    ("R", "RUNNING"),
    ("RQ", "REQUEUED"),
    ("RV", "REVOKED"),
    ("S", "SUSPENDED"),
    ("TO", "TIMEOUT"),
];

const STATES_BEFORE_THE_END: [&str; 3] = ["PENDING", "RUNNING", "SUSPENDED"];

/// Which jobs are wanted. An empty list leaves nothing out.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub jobs: Vec<String>,
    pub users: Vec<String>,
    pub all_users: bool,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub qos: Vec<String>,
    pub states: Vec<String>,
    pub clusters: Vec<String>,
    pub start: Option<String>,
    pub end: Option<String>,
}

/// A query with its times and states spelt out.
pub(super) struct Sieve {
    query: Query,
    window: [Option<i64>; 2],
}

impl Query {
    /// Asks for all users' jobs that ended between those epoch seconds, both included.
    pub fn ended_between(start: i64, end: i64) -> Self {
        let endings = STATES.iter().filter(|(_, state)| !STATES_BEFORE_THE_END.contains(state));
        Self {
            all_users: true,
            states: endings.map(|&(short, _)| short.to_owned()).collect(),
            start: Some(at_epoch(start)),
            end: Some(at_epoch(end)),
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
        let is_unended = |word: &String| {
            state_named(word).is_some_and(|state| STATES_BEFORE_THE_END.contains(&state))
        };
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

    /// Gives the start and the end in epoch seconds, where they are set. sacct takes a few rare
    /// spellings that this refuses.
    pub fn window(&self, now: &Zoned) -> Result<[Option<i64>; 2], crate::Error> {
        Ok(self.times(now)?)
    }

    fn times(&self, now: &Zoned) -> Result<[Option<i64>; 2], Problem> {
        let time =
            |text: &String| time::in_option(text, now).ok_or(Problem::NotATime(text.clone()));
        Ok([self.start.as_ref().map(time).transpose()?, self.end.as_ref().map(time).transpose()?])
    }

    /// For RUNNING, sacct lists every job that ran at some time in the period, so its rows are
    /// checked again. A state that only sacct knows is left to sacct.
    pub(super) fn wants_state(&self, state: Option<&str>) -> bool {
        let is_it = |word: &String| state_named(word).is_none_or(|wanted| state == Some(wanted));
        self.states.is_empty() || self.states.iter().any(is_it)
    }

    fn week_before_the_end(&self) -> String {
        let now = Zoned::now();
        let end = self.end.as_ref().and_then(|end| time::in_option(end, &now));
        let ago = end.map_or(0, |end| now.timestamp().as_second().saturating_sub(end).max(0));
        format!("now-{}", ago.saturating_add(7 * 86_400))
    }

    pub(super) fn sieve(&self, columns: &Columns, now: &Zoned) -> Result<Sieve, Problem> {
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
            return Err(Problem::NeedsColumn { option, column });
        }
        let state = |word: &String| {
            state_named(word).map(str::to_owned).ok_or(Problem::NotAState(word.clone()))
        };
        let mut query = self.clone();
        query.states = self.states.iter().map(state).collect::<Result<_, _>>()?;
        query.clusters.retain(|name| !matches!(name.as_str(), "all" | "-1"));
        Ok(Sieve { query, window: self.times(now)? })
    }
}

/// Spells a time for sacct. A time of day would name two moments when the clocks go back.
pub fn at_epoch(secs: i64) -> String {
    format!("uts{secs}")
}

fn state_named(word: &str) -> Option<&'static str> {
    let is_it = |name: &str| name.eq_ignore_ascii_case(word);
    STATES.iter().find(|(short, long)| is_it(short) || is_it(long)).map(|&(_, long)| long)
}

impl Sieve {
    pub fn keeps(&self, Listed { job, booking, qos, .. }: &Listed) -> bool {
        let query = &self.query;
        let is_in = |list: &[String], value: Option<&String>| {
            list.is_empty() || value.is_some_and(|value| list.contains(value))
        };
        // Slurm keeps these names in lower case, and sacct takes them in any.
        let is_named = |list: &[String], value: Option<&String>| {
            list.is_empty()
                || value
                    .is_some_and(|value| list.iter().any(|name| name.eq_ignore_ascii_case(value)))
        };
        // An array's or a heterogeneous job's id names all its parts.
        let names_it = |wanted: &String| {
            let id = booking.id.as_deref().unwrap_or_default();
            *wanted == id
                || *wanted == job.id.to_string()
                || id.split(['_', '+']).next() == Some(wanted)
        };
        let [from, to] = self.window;
        (query.jobs.is_empty() || query.jobs.iter().any(names_it))
            && is_in(&query.users, Some(&job.user))
            && is_named(&query.accounts, job.account.as_ref())
            && is_in(&query.partitions, job.partition.as_ref())
            && is_named(&query.qos, qos.as_ref())
            && is_in(&query.states, booking.state.as_ref())
            && is_in(&query.clusters, Some(&job.cluster))
            && from.zip(job.end).is_none_or(|(from, end)| from <= end)
            && to.zip(job.start.or(job.submit)).is_none_or(|(to, start)| start <= to)
    }
}
