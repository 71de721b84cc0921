//! Accounts, for their coordinators and for staff. Each includes its sub-accounts.

use std::collections::BTreeMap;

use gpuacct_record::Period;
use gpuacct_slurm::accounts::ROOT;
use gpuacct_views::table::{Cell, Column};
use gpuacct_views::totals::Totals;
use maud::html;

use super::{gpu_time, grants};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, forms};
use crate::site::now;
use crate::store::choice::{Choice, Key, Names, Row};
use crate::store::search::Search;
use crate::store::{sums, words};
use crate::visit::Visit;

const NO_JOBS: &str = "No GPU job ran in this period.";

pub fn ranking(visit: &Visit) -> Result<Reply, Refusal> {
    if !visit.sees_others() {
        return Err(Refusal::forbidden("This is for accounts' coordinators and for staff."));
    }
    let (dates, tree) = (visit.dates(30)?, visit.portal.accounts.get());
    let shares: Vec<_> = visit.clusters.iter().map(|cluster| cluster.shares.get()).collect();
    let open = shares
        .iter()
        .flat_map(|shares| shares.iter())
        .filter(|share| share.user.is_none() && share.account != ROOT);
    let levels: BTreeMap<_, _> =
        open.map(|share| (share.account.as_str(), share.level_fs)).collect();
    let known = levels.keys().map(|name| (*name).to_owned()).chain(visit.role.accounts.clone());
    let mut rows: BTreeMap<_, _> = known.map(|name| (name, Totals::default())).collect();
    for (cluster, choice) in visit.sums(sums::ACCOUNT, dates).each_cluster() {
        for (names, totals) in choice.with_cpu_rows(&visit.db.index, &[Key::Name])? {
            let above = tree.including(cluster, &names[0], &[]);
            names
                .into_iter()
                .chain(above)
                .for_each(|name| rows.entry(name).or_default().add(&totals));
        }
    }
    let rows = rows.into_iter().filter(|(name, _)| visit.sees_account(name));
    let mut table = gpu_time::table(
        &[("account", "Account")],
        rows.map(|(name, totals)| (vec![name], totals)).collect(),
    );
    // Each cluster has its own fair shares.
    let level = |name: &str| {
        Cell::of(Cell::Figure, levels.get(name).copied().flatten().filter(|_| shares.len() == 1))
    };
    gpu_time::add_column(&mut table, ("level_fs", "LevelFS", 1), level);
    table.columns.push(Column { key: "parent", heading: "Part of", rank: 2 });
    for row in &mut table.rows {
        let name = row[0].clone().names().concat();
        let parent = visit
            .cluster_names
            .iter()
            .find_map(|(_, cluster)| tree.including(cluster, &name, &[]).into_iter().next());
        row.push(Cell::text(parent.filter(|parent| visit.sees_account(parent))));
    }
    table.hide_if_empty(&["parent"]);
    let grid = Grid::of(table, NO_JOBS).sortable(visit, "-wasted_gpu_hours")?.showing(200);
    let hint = "Each row includes its sub-accounts. A LevelFS below 1 means that an account has used more than its share. One without any usage has none.";
    Page::reply(
        "Accounts",
        [
            forms::period(visit, dates),
            Part::grid("accounts", "GPU time by account", grid).hint(hint),
        ],
    )
}

/// Gives the account that the address names, if the visitor may see it.
pub fn of_the_path<'a>(visit: &Visit<'a>) -> Result<&'a str, Refusal> {
    let account = visit.subject;
    let has_jobs = || {
        Search::among(vec![words::charged_to(account)])
            .latest(&visit.db.index, 1)
            .map(|keys| !keys.is_empty())
    };
    if visit.sees_account(account)
        && (!visit.role.is_staff || visit.portal.accounts.get().has(account) || has_jobs()?)
    {
        Ok(account)
    } else {
        Err(Refusal::no_such("account"))
    }
}

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (account, tree, index) =
        (of_the_path(visit)?, visit.portal.accounts.get(), &visit.db.index);
    let dates = visit.dates(365)?;
    let choice =
        Choice { names: Names::Within(account, &tree), ..visit.sums(sums::ACCOUNT, dates) };
    let scope = forms::scope(dates, &[("account", account)]);
    let grid = |table| Grid::of(table, NO_JOBS).within(&scope);
    let mut by_both = gpu_time::table(
        &[("month", "Month"), ("user", "User")],
        choice.by(index, &[Key::Month, Key::Second])?,
    );
    by_both.sort("month", true).expect("it is among the columns");
    let mut parts = BTreeMap::<_, Totals>::new();
    for (cluster, choice) in choice.each_cluster() {
        for (names, totals) in choice.with_cpu_rows(index, &[Key::Name])? {
            let chain =
                [names.clone(), tree.including(cluster, &names[0], &[account.to_owned()])].concat();
            parts
                .entry(vec![chain[chain.len().saturating_sub(2)].clone()])
                .or_default()
                .add(&totals);
        }
    }
    let has_parts = parts.keys().any(|names| names[0] != account);
    let by_account = gpu_time::ranking(("account", "Account"), Vec::<Row>::from_iter(parts));
    let statement = visit.link(&["accounts", account, "statement"], &[]);
    Page::reply(
        format!("Account {account}"),
        [
            forms::period(visit, dates),
            gpu_time::tiles(visit, choice)?,
            allocation(visit, account)?,
            Part::for_people("", html! { p { a href=(statement) { "Monthly statement" } } }),
            gpu_time::chart("by_month", "By month", grid(gpu_time::by_time(visit, choice, true)?)),
            Part::grid(
                "by_user",
                "By user",
                grid(gpu_time::ranking(("user", "User"), choice.by(index, &[Key::Second])?))
                    .showing(100),
            ),
            if has_parts {
                Part::grid("by_account", "By account", grid(by_account).showing(100))
                    .hint("All figures include the sub-accounts. Here, the account's own row has only its own jobs.")
            } else {
                Part::for_scripts("by_account", by_account)
            },
            Part::grid("by_month_and_user", "By month and user", grid(by_both).showing(50)),
        ],
    )
}

fn allocation(visit: &Visit, account: &str) -> Result<Part, Refusal> {
    let balances = grants::balances(visit, account, Period { start: now(), end: now() + 1 })?;
    let if_none = if visit.portal.accounts.age().as_of.is_some() {
        "No grant is known for this account or for one above it."
    } else {
        "It is unknown, since sacctmgr has not listed the accounts."
    };
    let footer = html! { @for balance in &balances { p { (balance.in_words(account)) } } };
    Ok(Part::grid(
        "allocation",
        "Grants",
        Grid { footer, ..Grid::of(gpuacct_views::grants::table(&balances), if_none) },
    ))
}
