//! The sums from which all statements are made.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuacct_slurm::accounts::AccountTree;

use super::account::Statement;
use crate::grants::{Balance, Grant};
use crate::totals::{Sum, Totals};
use crate::{Judged, UNKNOWN};

/// It has one sum for each cluster, account and user.
#[derive(Default)]
pub struct Ledger(HashMap<[String; 3], Totals>);

impl Ledger {
    /// `counted` has the sums of the part of the job that counts.
    pub fn add_job(&mut self, job: &Judged, counted: &Totals) {
        let facts = &job.run.job;
        let user = if facts.user.is_empty() { UNKNOWN } else { &facts.user };
        if job.run.has_started() {
            self.add([&facts.cluster, facts.account.as_deref().unwrap_or(UNKNOWN), user], counted);
        }
    }

    pub fn add(&mut self, names: [&str; 3], totals: &Totals) {
        self.0.entry(names.map(str::to_owned)).or_default().add(totals);
    }

    /// Gives a statement for each of those accounts and those under them, or else for all that had
    /// jobs or have a grant. Each comes before its sub-accounts.
    pub fn statements(
        &self,
        asked: &[String],
        tree: &AccountTree,
        balances: &[Balance],
    ) -> Vec<Statement> {
        let mut statements = BTreeMap::<String, Statement>::new();
        let mut sums: Vec<_> = self.0.iter().collect();
        sums.sort_unstable_by_key(|(names, _)| *names);
        for ([cluster, account, user], totals) in sums {
            let (chain, totals) = (chain(tree, cluster, account, asked), in_cents(totals));
            for (nth, name) in chain.iter().enumerate() {
                let statement =
                    statements.entry(name.clone()).or_insert_with(|| Statement::new(&chain[nth..]));
                statement.add(cluster, &chain[nth.saturating_sub(1)], user, &totals);
            }
        }
        for account in balances.iter().map(|balance| &balance.grant.account).chain(asked) {
            let chain =
                chain(tree, tree.clusters_of(account).next().unwrap_or_default(), account, asked);
            if !chain.is_empty() {
                statements.entry(account.clone()).or_insert_with(|| Statement::new(&chain));
            }
        }
        let mut granted = HashMap::<_, Vec<_>>::new();
        balances.iter().for_each(|balance| {
            granted.entry(balance.grant.account.as_str()).or_default().push(balance)
        });
        let mut statements: Vec<_> = statements.into_values().collect();
        for Statement { account, balances, .. } in &mut statements {
            let above: BTreeSet<_> = tree
                .clusters_of(account)
                .flat_map(|cluster| tree.above(cluster, account))
                .collect();
            let is_its = |grant: &Grant| {
                grant.account == *account
                    || tree.clusters_of(account).any(|cluster| grant.covers(tree, cluster, account))
            };
            let near = [account.as_str()]
                .into_iter()
                .chain(above)
                .filter_map(|name| granted.get(name))
                .flatten();
            *balances = near
                .filter(|balance| is_its(&balance.grant))
                .map(|&balance| balance.clone())
                .collect();
        }
        statements.sort_by(|a, b| a.path.cmp(&b.path));
        statements
    }
}

/// Lists the account and those above it that get a statement, the nearest first.
fn chain(tree: &AccountTree, cluster: &str, account: &str, asked: &[String]) -> Vec<String> {
    let above = tree.including(cluster, account, asked);
    let is_wanted = asked.is_empty() || !above.is_empty() || asked.iter().any(|own| own == account);
    is_wanted.then(|| account.to_owned()).into_iter().chain(above).collect()
}

/// Rounding the smallest parts first makes every column of every statement add up.
fn in_cents(totals: &Totals) -> Totals {
    let mut rounded = totals.clone();
    for sum in [Sum::Cost, Sum::Credit] {
        rounded.set(sum, totals.get(sum).map(|amount| (amount * 100.0).round() / 100.0));
    }
    rounded
}
