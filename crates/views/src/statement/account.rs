//! One account's statement.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_config::Rates;

use crate::grants::Balance;
use crate::totals::Totals;

pub struct Statement {
    pub account: String,
    /// The accounts that have a statement, from the highest down to this one.
    pub(super) path: Vec<String>,
    pub clusters: BTreeSet<String>,
    pub total: Totals,
    pub(super) users: BTreeMap<String, Totals>,
    /// Its own jobs, and those of each account right under it with all that are under that.
    pub(super) parts: BTreeMap<String, Totals>,
    /// Its own grants, and those of the accounts above it.
    pub balances: Vec<Balance>,
}

impl Statement {
    /// `chain` has the account, and then those above it.
    pub(super) fn new(chain: &[String]) -> Self {
        let (clusters, total, users, parts, balances) = Default::default();
        Self {
            account: chain[0].clone(),
            path: chain.iter().rev().cloned().collect(),
            clusters,
            total,
            users,
            parts,
            balances,
        }
    }

    pub(super) fn add(&mut self, cluster: &str, part: &str, user: &str, totals: &Totals) {
        self.clusters.extend((!cluster.is_empty()).then(|| cluster.to_owned()));
        self.total.add(totals);
        for (sums, name) in [(&mut self.users, user), (&mut self.parts, part)] {
            sums.entry(name.to_owned()).or_insert_with(|| Totals::named(name)).add(totals);
        }
    }

    pub fn parent(&self) -> Option<&String> {
        self.path.iter().rev().nth(1)
    }

    pub fn has_sub_accounts(&self) -> bool {
        self.parts.keys().any(|name| *name != self.account)
    }

    pub fn title(&self) -> String {
        let clusters: Vec<_> = self.clusters.iter().map(String::as_str).collect();
        let place = if clusters.is_empty() {
            String::new()
        } else {
            format!(" on {}", clusters.join(", "))
        };
        format!("Statement for {}{place}", self.account)
    }

    /// Tells what the figures leave out, and how each grant stands.
    pub fn remarks(&self, rates: &Rates) -> Vec<String> {
        let factors = rates
            .per_factored_billing_hour
            .map(|_| "The charge goes by the usage factors that each QOS has today.".to_owned());
        let grants = self.balances.iter().map(|balance| balance.in_words(&self.account));
        self.total.reservations().into_iter().chain(factors).chain(grants).collect()
    }
}
