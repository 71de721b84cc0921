//! The grants that an account's jobs use, with their balances.

use gpuacct_record::Period;
use gpuacct_views::calendar::Dates;
use gpuacct_views::grants::{self, Balance, Grant};
use gpuacct_views::totals::Totals;
use rusqlite::OptionalExtension;

use crate::error::Refusal;
use crate::store::choice::{Choice, Names};
use crate::store::stored::first_key_at;
use crate::store::sums;
use crate::visit::Visit;

/// If no job ended in so long at the start of the history, none is taken to have ended before it.
const QUIET_SECS: i64 = 30 * 86_400;

/// Gives those that hold at some time in the period, as they stand at its end.
pub fn balances(visit: &Visit, account: &str, period: Period) -> Result<Vec<Balance>, Refusal> {
    let (portal, index) = (visit.portal, &visit.db.index);
    let (site, tree, oldest) = (&portal.site, portal.accounts.get(), portal.history.get().oldest);
    let mut all = portal.grants.get().to_vec();
    for cluster in &visit.clusters {
        let (rules, shares) = (cluster.rules.get(), cluster.shares.get());
        let by_slurmctld = (cluster.rules.age().as_of.map(|_| &*rules), shares.as_slice());
        all.extend(grants::of_slurm(
            &tree,
            &cluster.name(),
            by_slurmctld,
            &visit.config.staff,
            site.day_of(period.end - 1),
        ));
    }
    all.retain(|grant| {
        let covers = |(_, cluster): &(u32, String)| grant.covers(&tree, cluster, account);
        grant.period(&site.zone).overlap(period).is_some() && visit.cluster_names.iter().any(covers)
    });
    let first_key = "SELECT key FROM jobs WHERE key < ? LIMIT 1";
    let early =
        index.query_row(first_key, [first_key_at(oldest + QUIET_SECS)], |_| Ok(())).optional()?;
    let known_from =
        if early.is_none() && portal.history.get().is_whole { i64::MIN } else { oldest };
    let served: Vec<_> =
        portal.clusters().iter().map(|cluster| (cluster.number, cluster.name())).collect();
    let balance = |grant: Grant| {
        let clusters: Vec<_> = served
            .iter()
            .filter(|(_, name)| grant.cluster.as_ref().is_none_or(|own| own == name))
            .cloned()
            .collect();
        let used = |Period { start, end }| -> Result<Totals, Refusal> {
            let dates = Dates { first: site.day_of(start.max(oldest)), last: site.day_of(end - 1) };
            let names = Names::Within(&grant.account, &tree);
            Ok(Choice { names, clusters: &clusters, ..visit.sums(sums::ACCOUNT, dates) }
                .total(index)?)
        };
        let [whole, recent] = grant.counted_until(period.end, &site.zone).map(used);
        let mut balance =
            Balance::of(grant, period.end, &[whole?, recent?], known_from, &site.zone);
        if !visit.sees_account(&balance.grant.account) {
            balance.hide_its_use();
        }
        Ok(balance)
    };
    all.into_iter().map(balance).collect()
}
