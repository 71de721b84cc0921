//! Accounts' and users' fair shares, as sshare lists them.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use serde::{Deserialize, Serialize};

use crate::Error;

/// An account, or a user in one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub account: String,
    pub user: Option<String>,
    /// How many accounts lie above it. Those under it follow it in the list.
    pub depth: usize,
    /// Shares and usage are from 0 to 1. Under Fair Tree they are relative to its siblings'.
    pub shares: Option<f64>,
    pub usage: Option<f64>,
    pub fair_share: Option<f64>,
    /// It is unknown without Fair Tree, and infinite without any usage.
    pub level_fs: Option<f64>,
    /// For each resource with a GrpTRESMins, the minutes that count as used and those allowed.
    pub minutes: BTreeMap<String, (Option<u64>, u64)>,
}

pub fn list(mut sshare: Command, limit: Duration) -> Result<Vec<Share>, Error> {
    sshare.args(["--all", "--noheader", "--parsable2", "--format"]);
    sshare.arg("Account,User,NormShares,EffectvUsage,FairShare,LevelFS,GrpTRESMins,GrpTRESRaw");
    Ok(String::from_utf8_lossy(&child::run(&mut sshare, &[], limit)?)
        .lines()
        .filter_map(share)
        .collect())
}

fn share(line: &str) -> Option<Share> {
    let fields: Vec<_> = line.split('|').collect();
    let [account, user, shares, usage, fair_share, level_fs, limits, used] = fields[..] else {
        return None;
    };
    let [shares, usage, fair_share, level_fs] = [shares, usage, fair_share, level_fs]
        .map(|text| text.trim().parse().ok().filter(|figure: &f64| figure.is_finite()));
    // Until slurmctld has first worked them out, these are 0 even for one who has used nothing.
    let [fair_share, level_fs] = [fair_share, level_fs]
        .map(|rank| rank.filter(|&rank| rank > 0.0 || usage > Some(0.0) || shares == Some(0.0)));
    let used: BTreeMap<_, _> = minutes(used).collect();
    let against = |(name, limit): (&str, u64)| (name.to_owned(), (used.get(name).copied(), limit));
    Some(Share {
        account: account.trim().to_owned(),
        user: (!user.is_empty()).then(|| user.to_owned()),
        depth: account.len() - account.trim_start().len(),
        shares,
        usage,
        fair_share,
        level_fs,
        minutes: minutes(limits).map(against).collect(),
    })
}

fn minutes(list: &str) -> impl Iterator<Item = (&str, u64)> {
    let entries = list.split(',').filter_map(|entry| entry.split_once('='));
    entries.filter_map(|(name, minutes)| Some((name, minutes.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_blank_or_infinite_figure_is_unknown() {
        let account =
            share("  optics||0.500000|0.000000||inf|gres/gpu=600|cpu=4,gres/gpu=90").unwrap();
        assert_eq!((account.depth, account.shares, account.usage), (2, Some(0.5), Some(0.0)));
        assert_eq!((account.user, account.fair_share, account.level_fs), (None, None, None));
        let rank = |line| share(line).unwrap().fair_share;
        assert_eq!(
            ["a|b|0.2|0.0|0.000000|||", "a|b|0.2|0.9|0.000000|||"].map(rank),
            [None, Some(0.0)]
        );
        assert_eq!(account.minutes, [("gres/gpu".to_owned(), (Some(90), 600))].into());
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

        #[test]
        fn only_a_line_of_eight_fields_is_a_share(fields in prop::collection::vec("[ a=,.0-9é]{0,6}", 0..10)) {
            prop_assert_eq!(share(&fields.join("|")).is_some(), fields.len() == 8);
        }
    }
}
