//! One request: who asks, with which parameters, and what they may see.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use gpuacct_config::Config;
use gpuacct_slurm::sacctmgr::Role;
use gpuacct_views::calendar::Dates;
use jiff::civil::Date;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cluster::{Cluster, Studies};
use crate::error::Refusal;
use crate::fact::Fact;
use crate::orders::Orders;
use crate::portal::{Portal, Readers};

use crate::store::choice::Choice;
use crate::store::search::Search;
use crate::store::words;

const LONGEST_PERIOD_DAYS: usize = 3660;
/// The parameter `cluster` has this value for all of them together.
pub const ALL_CLUSTERS: &str = "all";
pub const PLACES_IN_A_LIST: [&str; 4] = ["page", "queue_page", "cursor", "queue_cursor"];
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Parameters that are empty are left out.
pub type Params = BTreeMap<String, String>;

pub struct Visit<'a> {
    pub portal: &'a Portal,
    pub db: &'a Readers,
    pub orders: &'a Orders,
    pub config: Arc<Config>,
    pub user: Option<String>,
    pub role: Role,
    /// The path within the portal, as it was sent, without `/api`.
    pub path: &'a str,
    /// The id or the name in the path.
    pub subject: &'a str,
    pub params: Params,
    /// Those that the visitor has chosen, and the same as numbers and names.
    pub clusters: Vec<Arc<Cluster>>,
    pub cluster_names: Vec<(u32, String)>,
    /// The way from this page to the portal's root, such as `../`. All links begin with it, so any
    /// proxy's prefix works.
    pub root: String,
    /// Forms send this back, to show that they came from the portal.
    pub form_token: String,
    /// Whether the portal may change a job on this visitor's behalf.
    pub may_order: bool,
    pub can_log_out: bool,
    /// Tells whether the page with that path takes a parameter.
    pub page_takes: fn(&[&str], &str) -> bool,
    pub is_api: bool,
    pub has_script_token: bool,
    /// What is wrong with the parameters, while the form is shown again.
    pub mistake: Option<String>,
}

impl Visit<'_> {
    /// It is empty for a visitor who has not logged in.
    pub fn name(&self) -> &str {
        self.user.as_deref().unwrap_or_default()
    }

    pub fn is(&self, user: &str) -> bool {
        self.user.as_deref() == Some(user)
    }

    pub fn is_or_is_staff(&self, user: &str) -> bool {
        self.role.is_staff || self.is(user)
    }

    pub fn sees_account(&self, account: &str) -> bool {
        self.role.is_staff || self.role.accounts.iter().any(|own| own == account)
    }

    pub fn sees_job(&self, user: &str, account: Option<&str>) -> bool {
        self.is_or_is_staff(user) || account.is_some_and(|account| self.sees_account(account))
    }

    pub fn sees_others(&self) -> bool {
        self.role.is_staff || !self.role.accounts.is_empty()
    }

    /// Without the parameter `cluster`, a page is about the home cluster.
    pub fn choose_clusters(&mut self) -> Result<(), Refusal> {
        let (mut clusters, wanted) =
            (self.portal.clusters(), self.param("cluster").map(str::to_lowercase));
        match wanted.as_deref() {
            None => clusters.truncate(1),
            Some(ALL_CLUSTERS) => {}
            Some(name) => clusters.retain(|cluster| cluster.name() == name),
        }
        self.cluster_names =
            clusters.iter().map(|cluster| (cluster.number, cluster.name())).collect();
        self.clusters = clusters;
        if self.clusters.is_empty() {
            self.params.remove("cluster");
            return Err(Refusal::no_such("cluster"));
        }
        Ok(())
    }

    pub fn studies(&self) -> &Fact<Studies> {
        if let [only] = &self.clusters[..] { &only.studies } else { &self.portal.studies }
    }

    /// Every sum starts here.
    pub fn sums<'a>(&'a self, kind: &'a str, dates: Dates) -> Choice<'a> {
        Choice {
            clusters: &self.cluster_names,
            running: Some(&self.portal.running),
            ..Choice::all(kind, dates)
        }
    }

    pub fn on_chosen_clusters(&self, search: Search) -> Search {
        if let [only] = &self.clusters[..] { search.on_cluster(only.number) } else { search }
    }

    /// Every search for jobs starts here.
    pub fn jobs(&self) -> Search {
        if self.role.is_staff {
            return self.on_chosen_clusters(Search::among(vec![words::EVERY_JOB.to_owned()]));
        }
        let accounts = self.role.accounts.iter().map(|account| words::charged_to(account));
        // Slurm has no user with this name, so a visitor without one sees nothing.
        let own = words::owned_by(self.user.as_deref().unwrap_or("\0"));
        self.on_chosen_clusters(Search::among(accounts.chain([own]).collect()))
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    /// A refusal names each parameter that is wrong between backticks.
    pub fn is_mistaken(&self, name: &str) -> bool {
        self.mistake.as_ref().is_some_and(|message| message.contains(&format!("`{name}`")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let bad = |_| Refusal::bad(format_args!("`{name}` must be a whole number."));
        self.param(name).map(|text| text.parse().map_err(bad)).transpose()
    }

    pub fn date(&self, name: &str) -> Result<Option<Date>, Refusal> {
        let read =
            |text: &str| text.parse().ok().filter(|day: &Date| (1970..3000).contains(&day.year()));
        let bad = |text| {
            Refusal::bad(format_args!(
                "`{name}` must be a day of the calendar, such as 2026-03-14, and not {text}."
            ))
        };
        self.param(name).map(|text| read(text).ok_or_else(|| bad(text))).transpose()
    }

    /// Gives the days that the visitor has typed.
    pub fn days(&self) -> Result<(Option<Date>, Option<Date>), Refusal> {
        match (self.date("from")?, self.date("to")?) {
            (Some(first), Some(last)) if first > last => {
                Err(Refusal::bad("`from` must not be after `to`."))
            }
            days => Ok(days),
        }
    }

    /// Gives the first day whose jobs the portal has.
    pub fn earliest_day(&self) -> Date {
        self.portal.site.day_of(self.portal.history.get().oldest)
    }

    /// Without `from`, the period has so many days. It begins no earlier than the index does, since
    /// the days before that would look empty.
    pub fn dates(&self, usual_days: i64) -> Result<Dates, Refusal> {
        let ((first, last), earliest) = (self.days()?, self.earliest_day());
        let usual = Dates::up_to(last.unwrap_or(self.portal.site.today()), usual_days);
        let dates = Dates { first: first.unwrap_or(usual.first), ..usual };
        if dates.first > dates.last {
            Err(Refusal::bad("`from` must not be after today."))
        } else if dates.each().nth(LONGEST_PERIOD_DAYS).is_some() {
            Err(Refusal::bad(format_args!("A period has {LONGEST_PERIOD_DAYS} days at most.")))
        } else if dates.last < earliest {
            Err(Refusal::bad(format_args!("The portal knows no jobs from before {earliest}.")))
        } else {
            Ok(Dates { first: dates.first.max(earliest), ..dates })
        }
    }

    /// Makes a link to a page. `path` has its parts, such as `["users", name]`. It keeps the
    /// choice of clusters and the period, unless `params` has others. What that page doesn't take is left out.
    pub fn link(&self, path: &[&str], params: &[(&str, &str)]) -> String {
        let parts: Vec<_> =
            path.iter().map(|part| utf8_percent_encode(part, IN_A_PATH).to_string()).collect();
        let (home, own) =
            (self.portal.home().name(), params.iter().find(|(name, _)| *name == "cluster"));
        let cluster =
            own.map(|(_, name)| *name).or(self.param("cluster")).filter(|name| *name != home);
        let keeps_period =
            self.mistake.is_none() && params.iter().all(|(name, _)| !["from", "to"].contains(name));
        let period = ["from", "to"]
            .into_iter()
            .filter(|_| keeps_period)
            .filter_map(|name| Some((name, self.param(name)?)));

        let params = (params.iter().copied().filter(|(name, _)| *name != "cluster"))
            .chain(period)
            .chain(cluster.map(|name| ("cluster", name)))
            .filter(|(name, _)| (self.page_takes)(path, name));
        with_query(format!("{}{}", self.root, parts.join("/")), &params.collect::<Vec<_>>())
    }

    /// Makes a link to this page, with some parameters changed. An empty value takes one away.
    pub fn again_with(&self, changes: &[(&str, &str)]) -> String {
        let is_kept = |(name, _): &(&str, &str)| changes.iter().all(|(changed, _)| changed != name);
        let kept =
            self.params.iter().map(|(name, value)| (name.as_str(), value.as_str())).filter(is_kept);
        let path = format!("{}{}", self.root, self.path.trim_start_matches('/'));
        with_query(path, &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
    }

    /// Works like [`Self::again_with`] for a change after which a list's present page means nothing.
    pub fn again_from_the_start(&self, changes: &[(&str, &str)]) -> String {
        self.again_with(&[changes, &PLACES_IN_A_LIST.map(|name| (name, ""))].concat())
    }
}

fn with_query(path: String, params: &[(&str, &str)]) -> String {
    let params: Vec<_> = params.iter().filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(params).expect("they are pairs of text");
    if query.is_empty() { path } else { format!("{path}?{query}") }
}
