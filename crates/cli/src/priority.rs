//! `gpuacct priority`. It keeps no state: a user whose default is the lower QOS has been moved.

use std::collections::BTreeMap;
use std::io::Write;

use clap::Args;
use gpuacct_advice::format::{self, count};
use gpuacct_config::is_address;
use gpuacct_os::child;
use gpuacct_slurm::listing::Query;
use gpuacct_slurm::sacctmgr::{self, Association};
use gpuacct_slurm::scontrol;
use gpuacct_views::Judged;
use gpuacct_views::priority::{Priority, Standing, WEEK_SECS, Week};
use gpuacct_views::table::{Cell, Field, Table};

use crate::error::{Error, say};
use crate::origin::Origin;
use crate::output::Format;
use crate::site::Site;

#[derive(Args)]
pub struct Options {
    /// Run the commands too, which needs an operator's rights [default: only print them]
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    format: Format,
}

struct Move {
    association: Association,
    is_down: bool,
    last_week: Week,
    /// What sacctmgr is to set.
    changes: [String; 2],
}

const FIELDS: &[Field<Move>] = &[
    ("user", "", 0, |step| Cell::text(Some(&step.association.user))),
    ("account", "", 0, |step| Cell::text(Some(&step.association.account))),
    ("action", "", 0, |step| Cell::text(Some(if step.is_down { "lower" } else { "restore" }))),
    ("wasted_pct", "", 0, |step| Cell::of(Cell::Percent, step.last_week.wasted_pct())),
    ("wasted_gpu_hours", "", 0, |step| {
        Cell::hours(step.last_week.wasted_pct().map(|_| step.last_week.wasted))
    }),
    ("command", "", 0, |step| Cell::Text(step.command())),
];

impl Move {
    fn arguments(&self) -> Vec<String> {
        let Association { cluster, account, user, .. } = &self.association;
        let words =
            format!("-i modify user where name={user} account={account} cluster={cluster} set");
        words.split(' ').map(str::to_owned).chain(self.changes.clone()).collect()
    }

    fn command(&self) -> String {
        format!("sacctmgr {}", self.arguments().join(" "))
    }

    fn reason(&self, weeks: u64) -> String {
        let Association { account, user, .. } = &self.association;
        let last_week = match self.last_week.wasted_pct() {
            Some(pct) => format!(
                "wasted {pct} % of their GPU time, {},",
                format::gpu_time(self.last_week.wasted as u64)
            ),
            None => "had no measured GPU time".to_owned(),
        };
        let action = if self.is_down {
            format!("Lower, after {} of waste", count(weeks, "week"))
        } else {
            "Restore".to_owned()
        };
        format!("# {action}: {user} in {account} {last_week} in the last week.")
    }
}

pub fn run(
    Options { apply, format }: &Options,
    site: &Site,
    out: &mut impl Write,
) -> Result<(), Error> {
    let (rule, limit) = (&site.config.staff.priority, site.config.deadlines.listing);
    if !site.has_read("priority") {
        return Err(Error::BadSettings("priority"));
    }
    let qos = rule.qos.as_deref().ok_or(Error::NoLowerQos)?;
    if !sacctmgr::has_qos(site.slurm("sacctmgr"), qos, limit).map_err(Error::Slurm)? {
        return Err(Error::NoSuchQos(qos.to_owned()));
    }
    let mut priority = Priority::new(rule.clone(), site.now.timestamp().as_second());
    let start = Some(format!("now-{}", rule.weeks as i64 * WEEK_SECS));
    let query = Query { all_users: true, start, ..Query::default() };
    Origin::default().list(site, &query, Judged::new, |job| priority.add(&job))?;
    let moves: Vec<_> = associations(site)?
        .into_values()
        .filter_map(|rows| plan(rows, &priority, qos, rule.strict))
        .collect();
    if !format.is_for_people() {
        format.print(&Table::of(FIELDS, &moves), "", &site.zone, out)?;
    } else if moves.is_empty() {
        writeln!(out, "# Nobody is to be moved.")?;
    } else {
        moves.iter().try_for_each(|step| {
            writeln!(out, "{}\n{}", step.reason(rule.weeks), step.command())
        })?;
    }
    out.flush()?;
    if !apply {
        return Ok(());
    }
    let mut failed = 0;
    for step in &moves {
        if let Err(error) = child::run(site.slurm("sacctmgr").args(step.arguments()), &[], limit) {
            failed += 1;
            say(format_args!("{} was not moved: {error}", step.association.user));
        }
    }
    say(format_args!("{} applied", count(moves.len() as u64 - failed, "command")));
    if failed == 0 { Ok(()) } else { Err(Error::SomeFailed(failed, "command")) }
}

/// Gives the rows of each user and account of this cluster.
fn associations(site: &Site) -> Result<BTreeMap<(String, String), Vec<Association>>, Error> {
    let cluster = scontrol::cluster_name(site.slurm("scontrol")).map_err(Error::Slurm)?;
    let all = sacctmgr::associations(site.slurm("sacctmgr"), site.config.deadlines.listing);
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for row in all.map_err(Error::Slurm)?.into_iter().filter(|row| row.cluster == cluster) {
        by_name.entry((row.user.clone(), row.account.clone())).or_default().push(row);
    }
    Ok(by_name)
}

/// Only settings that are inherited can be restored without a record of them.
fn plan(
    mut rows: Vec<Association>,
    priority: &Priority,
    qos: &str,
    is_strict: bool,
) -> Option<Move> {
    let is_lowered = rows.iter().all(|row| row.default_qos.as_deref() == Some(qos));
    let has_own =
        rows.iter().any(|row| row.default_qos.is_some() || (is_strict && !row.qos.is_empty()));
    let association = rows.pop()?;
    let Association { cluster, account, user, .. } = &association;
    let (standing, last_week) = priority.standing(user, account);
    let changes = match (standing, is_lowered) {
        (Standing::SteadyWaster, false) if has_own => {
            say(format_args!(
                "{user} in {account} wastes steadily, but has QOS settings of their own; move them by hand"
            ));
            return None;
        }
        (Standing::SteadyWaster, false) => {
            [format!("qos{}={qos}", if is_strict { "" } else { "+" }), format!("defaultqos={qos}")]
        }
        (Standing::Mended, true) => ["defaultqos=-1".to_owned(), format!("qos-={qos}")],
        _ => return None,
    };
    if ![cluster, account, user].iter().all(|name| is_address(name)) {
        say(format_args!(
            "no command for {user:?} in {account:?}, since a shell could misread those names"
        ));
        return None;
    }
    Some(Move { association, is_down: !is_lowered, last_week, changes })
}
