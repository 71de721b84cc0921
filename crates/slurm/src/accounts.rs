//! The tree of accounts, with their limits. Each cluster has a tree of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::Job;
use serde::{Deserialize, Serialize};

use crate::{Error, tres};

/// Every other account lies under this one.
pub const ROOT: &str = "root";
/// Closed accounts keep their old parents, which could make a circle.
const MOST_LEVELS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    parent: Option<String>,
    /// Its GrpTRESMins, by resource.
    minutes: BTreeMap<String, u64>,
}

/// The accounts of each cluster, by their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AccountTree(BTreeMap<String, BTreeMap<String, Account>>);

pub struct Limit<'a> {
    pub cluster: &'a str,
    pub account: &'a str,
    pub resource: &'a str,
    pub minutes: u64,
}

impl AccountTree {
    /// slurmdbd keeps a closed account that has had jobs, so its past still counts for its parent.
    pub fn ask(mut sacctmgr: Command, limit: Duration) -> Result<Self, Error> {
        sacctmgr.args([
            "--noheader",
            "--parsable2",
            "show",
            "association",
            "withdeleted",
            "woplimits",
        ]);
        sacctmgr.arg("format=Cluster,Account,User,ParentName,GrpTRESMins");
        Ok(Self::read(&String::from_utf8_lossy(&child::run(&mut sacctmgr, &[], limit)?)))
    }

    pub fn read(listing: &str) -> Self {
        let mut tree = Self::default();
        for line in listing.lines() {
            let [cluster, name, "", parent, limits] = line.split('|').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            let limits = limits.split(',').filter_map(|entry| entry.split_once('='));
            let minutes =
                limits.filter_map(|(name, count)| Some((name.to_owned(), tres::count(count)?)));
            let parent = (!parent.is_empty()).then(|| parent.to_owned());
            let account = Account { parent, minutes: minutes.collect() };
            tree.0.entry(cluster.to_owned()).or_default().insert(name.to_owned(), account);
        }
        tree
    }

    /// Adds the job's account and those above it.
    pub fn add_accounts_of(&mut self, Job { cluster, account, accounts_above, .. }: &Job) {
        if account.as_ref().is_some_and(|own| {
            !accounts_above.is_empty() && self.above(cluster, own).next().is_none()
        }) {
            let under =
                |parent: &String| Account { parent: Some(parent.clone()), ..Account::default() };
            let pairs =
                account.iter().chain(accounts_above).cloned().zip(accounts_above.iter().map(under));
            self.0.entry(cluster.clone()).or_default().extend(pairs);
        }
    }

    /// Adds the accounts that slurmdbd has forgotten since, without their limits.
    pub fn remember(&mut self, earlier: &Self) {
        for (cluster, accounts) in &earlier.0 {
            let known = self.0.entry(cluster.clone()).or_default();
            for (name, Account { parent, .. }) in accounts {
                known
                    .entry(name.clone())
                    .or_insert_with(|| Account { parent: parent.clone(), ..Account::default() });
            }
        }
    }

    /// Lists the accounts above that one, from its parent up to the root.
    pub fn above(&self, cluster: &str, account: &str) -> impl Iterator<Item = &str> + use<'_> {
        let accounts = self.0.get(cluster);
        let parent = move |name: &str| accounts?.get(name)?.parent.as_deref();
        std::iter::successors(parent(account), move |name| parent(name)).take(MOST_LEVELS)
    }

    /// Lists the accounts above that one whose figures include its own, the nearest first. They go up
    /// to the highest of `asked`, or else to just under the root.
    pub fn including(&self, cluster: &str, account: &str, asked: &[String]) -> Vec<String> {
        let mut above: Vec<_> = self.above(cluster, account).map(str::to_owned).collect();
        let is_wanted = |name: &String| {
            if asked.is_empty() {
                name != ROOT
            } else {
                asked.iter().any(|own| own.eq_ignore_ascii_case(name))
            }
        };
        above.truncate(above.iter().rposition(is_wanted).map_or(0, |top| top + 1));
        above
    }

    /// Whether the account is `top`, or lies under it.
    pub fn is_within(&self, cluster: &str, account: &str, top: &str) -> bool {
        account.eq_ignore_ascii_case(top)
            || self.above(cluster, account).any(|name| name.eq_ignore_ascii_case(top))
    }

    /// Whether any cluster has that account, or has had it.
    pub fn has(&self, account: &str) -> bool {
        self.clusters_of(account).next().is_some()
    }

    pub fn clusters_of(&self, account: &str) -> impl Iterator<Item = &str> {
        let having = self.0.iter().filter(move |(_, accounts)| accounts.contains_key(account));
        having.map(|(cluster, _)| cluster.as_str())
    }

    /// Lists each cluster's accounts.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|(cluster, accounts)| {
            accounts.keys().map(move |name| (cluster.as_str(), name.as_str()))
        })
    }

    /// Gives those accounts, and all that lie under them on any cluster.
    pub fn with_those_below(&self, tops: &[String]) -> Vec<String> {
        let mut all: BTreeSet<_> = tops.iter().map(|name| name.to_lowercase()).collect();
        let is_below = |&(cluster, name): &(&str, &str)| {
            self.above(cluster, name).any(|above| all.contains(above))
        };
        let below: Vec<_> = self
            .all()
            .take_while(|_| !tops.is_empty())
            .filter(is_below)
            .map(|(_, name)| name.to_owned())
            .collect();
        all.extend(below.into_iter().chain(tops.iter().cloned()));
        all.into_iter().collect()
    }

    /// Gives those accounts, and the ones that lie under them on every cluster that has them.
    pub fn with_those_only_below(&self, tops: &[String]) -> Vec<String> {
        let is_below = |cluster, name: &str| {
            self.above(cluster, name).any(|above| tops.iter().any(|top| top == above))
        };
        let mut all = self.with_those_below(tops);
        all.retain(|name| {
            tops.contains(name) || self.clusters_of(name).all(|cluster| is_below(cluster, name))
        });
        all
    }

    pub fn limits(&self) -> impl Iterator<Item = Limit<'_>> {
        self.all().flat_map(|(cluster, account)| {
            let minutes = self.0[cluster][account].minutes.iter();
            minutes.map(move |(resource, &minutes)| Limit { cluster, account, resource, minutes })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn each_cluster_has_its_own_tree() {
        let tree = AccountTree::read(
            "a|root|||\na|science||root|gres/gpu=600\na|optics||science|\na|optics|ann||cpu=5\nb|optics||root|\n",
        );
        assert_eq!(Vec::from_iter(tree.above("a", "optics")), ["science", "root"]);
        assert!(
            tree.is_within("a", "optics", "Science") && !tree.is_within("b", "optics", "science")
        );
        assert_eq!(tree.with_those_below(&["science".to_owned()]), ["optics", "science"]);
        assert_eq!(tree.with_those_only_below(&["science".to_owned()]), ["science"]);
        assert_eq!(
            Vec::from_iter(tree.limits().map(|limit| (limit.account, limit.minutes))),
            [("science", 600)]
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(27), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_listing_leads_round_in_a_circle_for_good(listing in "(c\\|[a-c]\\|u?\\|[a-c]?\\|[a=1,]{0,4}\n){0,8}") {
            let tree = AccountTree::read(&listing);
            prop_assert!(tree.above("c", "a").count() <= MOST_LEVELS);
            prop_assert!(tree.with_those_below(&["a".to_owned()]).contains(&"a".to_owned()));
        }
    }
}
