//! Accounts, for their coordinators and for staff. Each includes its sub-accounts.

use std::collections::BTreeMap;

use gpuacct_record::Period;
use gpuacct_slurm::accounts::ROOT;
use gpuacct_views::groups::month_name;
use gpuacct_views::table::{Cell, Column, DATA_ONLY, Table};
use gpuacct_views::totals::{Sum, Totals};
use maud::html;

use super::{gpu_time, grants};
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, Source, forms, menu};
use crate::site::now;
use crate::store::choice::{Choice, Key, Names, Row};
use crate::store::search::Search;
use crate::store::{sums, words};
use crate::visit::Visit;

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
    gpu_time::add_column(&mut table, ("level_fs", "Due / used", 2), level);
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
    let grid = gpu_time::grid(table).sortable(visit, "-wasted_gpu_hours")?.showing(200);
    let hint = "Each row includes its sub-accounts. Where \"Due / used\" is below 1, the account has lately used more than its fair share.";
    let own = if visit.role.is_staff {
        None
    } else {
        Some(allocation(visit, &menu::top_accounts(visit))?)
    };
    Page::reply(
        "Accounts",
        own.into_iter().chain([
            forms::period(visit, Some(dates)),
            Part::grid("accounts", "GPU time by account", grid).hint(hint).during(dates),
        ]),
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
    let grid = |table| gpu_time::grid(table).within(&[("account", account)]);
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
    let is_a_month = dates.first.first_of_month() == dates.last.first_of_month()
        && dates.first.day() == 1
        && dates.first > visit.earliest_day();
    let month = if is_a_month { month_name(dates.first) } else { String::new() };
    let links = html! { p {
        a href=(visit.link(&["accounts", account, "statement"], &[("month", &month)])) { "Monthly statement" } " · "
        a href=(visit.link(&["jobs"], &[("account", account)])) { "All its jobs" }
    } };
    let parts = [
        forms::period(visit, Some(dates)),
        Part::grid("by_user", "Who wastes, and why", grid(by_user(visit, choice)?).showing(100)),
        gpu_time::tiles(visit, choice)?,
        Part::for_people("", links),
        gpu_time::chart("by_month", "By month", grid(gpu_time::by_time(visit, choice, true)?)),
        if has_parts {
            Part::grid("by_account", "By account", grid(by_account).showing(100))
                .hint("All figures include the sub-accounts. Here, the account's own row has only its own jobs.")
        } else {
            Part::for_scripts("by_account", by_account)
        },
        Part::grid("by_month_and_user", "By month and user", grid(by_both).showing(50)),
    ];
    Page::reply(
        format!("Account {account}"),
        [allocation(visit, &[account])?].into_iter().chain(parts.map(|part| part.during(dates))),
    )
}

/// Scripts get the most allocated time first, and people the most waste.
fn by_user(visit: &Visit, choice: Choice) -> Result<Table, Refusal> {
    let mut table =
        gpu_time::ranking(("user", "User"), choice.by(&visit.db.index, &[Key::Second])?);
    let mut costliest = BTreeMap::<String, (f64, String)>::new();
    for (names, totals) in (Choice { kind: sums::ACCOUNT_FINDING, running: None, ..choice })
        .by(&visit.db.index, &[Key::Second])?
    {
        let Some(((finding, user), secs)) = names[0].split_once(' ').zip(totals.get(Sum::Wasted))
        else {
            continue;
        };
        let most = costliest.entry(user.to_owned()).or_default();
        if secs > most.0 {
            *most = (secs, finding.to_owned());
        }
    }
    table.columns.push(Column { key: "mostly", heading: "Mostly through", rank: 0 });
    for row in &mut table.rows {
        row.push(Cell::text(
            costliest.remove(&row[0].clone().names().concat()).map(|(_, finding)| finding),
        ));
    }
    table.set_rank(&["co2_kg"], DATA_ONLY);
    table.set_rank(&["allocated_gpu_hours"], 2);
    if !visit.is_api {
        table.sort("wasted_gpu_hours", false).expect("it is among the columns");
    }
    Ok(table)
}

fn allocation(visit: &Visit, accounts: &[&str]) -> Result<Part, Refusal> {
    let mut each = Vec::new();
    for &account in accounts {
        each.extend(
            grants::balances(visit, account, Period { start: now(), end: now() + 1 })?
                .into_iter()
                .map(|balance| (account, balance)),
        );
    }
    let mut table = gpuacct_views::grants::table(&Vec::from_iter(
        each.iter().map(|(_, balance)| balance.clone()),
    ));
    table.set_rank(&["allowed_hours", "used_hours"], 2);
    let used = table.place("used_pct").expect("it is among the columns");
    let footer = html! { @for ((account, balance), row) in each.iter().zip(&table.rows) {
        @if let Cell::Percent(pct) = row[used] { svg.grant height="14" role="img" aria-label={ (pct) " % used" } { rect.working height="14" width={ (pct.min(100)) "%" } {} } }
        p { (balance.in_words(account)) }
    } };
    let if_none = Source::Accounts.none("No grant is known for this account or for one above it.");
    Ok(Part::grid("allocation", "Grants", Grid { footer, ..Grid::of(table, if_none) }))
}
