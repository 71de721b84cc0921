//! Accounts, for their coordinators and for staff.

use std::collections::{BTreeMap, BTreeSet};

use gpuacct_slurm::sshare::Share;
use gpuacct_views::table::{Cell, Field, Table};
use gpuacct_views::totals::Totals;

use super::gpu_time;
use crate::error::Refusal;
use crate::page::grid::Grid;
use crate::page::{Page, Part, Reply, forms};
use crate::store::search::Search;
use crate::store::sums::{self, Choice, Key};
use crate::store::words;
use crate::visit::Visit;

const NO_JOBS: &str = "No GPU job ended in this period.";

pub fn ranking(visit: &Visit) -> Result<Reply, Refusal> {
    if !visit.sees_others() {
        return Err(Refusal::forbidden("This is for accounts' coordinators and for staff."));
    }
    let (dates, shares) = (visit.dates(30)?, visit.portal.shares.get());
    let shares: BTreeMap<_, _> = shares
        .iter()
        .filter(|share| share.user.is_none() && share.depth > 0)
        .map(|share| (&share.account, share))
        .collect();
    let names = if visit.role.is_staff { &[][..] } else { &visit.role.accounts };
    let known = shares.keys().copied().chain(names).filter(|name| visit.sees_account(name));
    let mut rows: BTreeMap<_, _> =
        known.map(|name| (vec![name.clone()], Totals::default())).collect();
    rows.extend(
        Choice { names, ..Choice::all(sums::ACCOUNT, dates) }.by(&visit.db.index, &[Key::Name])?,
    );
    let mut table = gpu_time::table(&[("account", "Account")], rows.into_iter().collect());
    let level = |name: &str| {
        Cell::of(Cell::Figure, shares.get(&name.to_owned()).and_then(|share| share.level_fs))
    };
    gpu_time::add_column(&mut table, ("level_fs", "LevelFS", 1), level);
    let grid = Grid::of(table, NO_JOBS).sortable(visit, "-wasted_gpu_hours")?.showing(200);
    let hint = "Each row leaves out its sub-accounts. A LevelFS below 1 means that an account has used more than its share. One without any usage has none.";
    Page::reply(
        "Accounts",
        [
            forms::period(visit, dates),
            Part::grid("accounts", "GPU time by account", grid).hint(hint),
        ],
    )
}

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (account, shares, index) = (visit.subject, visit.portal.shares.get(), &visit.db.index);
    let mut from_it =
        shares.iter().skip_while(|share| share.account != account || share.user.is_some());
    let own = from_it.next();
    let has_jobs = || {
        Ok::<_, Refusal>(
            !Search::among(vec![words::charged_to(account)]).latest(index, 1)?.is_empty(),
        )
    };
    if !visit.sees_account(account) || (visit.role.is_staff && own.is_none() && !has_jobs()?) {
        return Err(Refusal::no_such("account"));
    }
    let below = from_it
        .take_while(|share| Some(share.depth) > own.map(|own| own.depth))
        .map(|share| share.account.as_str());
    let names: BTreeSet<_> =
        below.chain([account]).filter(|name| visit.sees_account(name)).collect();
    let names: Vec<_> = names.into_iter().map(str::to_owned).collect();
    let dates = visit.dates(365)?;
    let choice = Choice { names: &names, ..Choice::all(sums::ACCOUNT, dates) };
    // One filter can't name several accounts.
    let scope = forms::scope(dates, &[("account", if names.len() == 1 { account } else { "" })]);
    let grid = |table| Grid::of(table, NO_JOBS).within(&scope);
    let mut by_both = gpu_time::table(
        &[("month", "Month"), ("user", "User")],
        choice.by(index, &[Key::Month, Key::Second])?,
    );
    by_both.sort("month", true).expect("it is among the columns");
    let subs: Vec<_> = names.iter().filter(|name| *name != account).map(String::as_str).collect();
    let covers = if subs.is_empty() {
        String::new()
    } else {
        format!("All figures include the sub-accounts {}.", subs.join(", "))
    };
    Page::reply(
        format!("Account {account}"),
        [
            forms::period(visit, dates),
            gpu_time::tiles(visit, choice)?,
            allocation(own),
            gpu_time::chart("by_month", "By month", grid(gpu_time::by_time(visit, choice, true)?)),
            Part::grid(
                "by_user",
                "By user",
                grid(gpu_time::ranking(("user", "User"), choice.by(index, &[Key::Second])?))
                    .showing(100),
            )
            .hint(covers),
            Part::grid("by_month_and_user", "By month and user", grid(by_both).showing(50)),
        ],
    )
}

fn allocation(share: Option<&Share>) -> Part {
    type Limit = (String, (Option<u64>, u64));
    const FIELDS: &[Field<Limit>] = &[
        ("resource", "Resource", 0, |(name, _)| Cell::text(Some(name))),
        ("allowed_hours", "Hours allowed", 0, |(_, (_, all))| Cell::Figure(*all as f64 / 60.0)),
        ("used_hours", "Hours used", 0, |(_, (used, _))| {
            Cell::of(Cell::Figure, used.map(|used| used as f64 / 60.0))
        }),
        ("used_pct", "Used", 0, |(_, (used, all))| {
            Cell::of(
                Cell::Percent,
                used.and_then(|used| gpuacct_record::units::percent(used, *all)),
            )
        }),
    ];
    let limits: Vec<Limit> = share.iter().flat_map(|share| share.minutes.clone()).collect();
    let if_none = if share.is_some() {
        "Slurm sets this account no limit with GrpTRESMins."
    } else {
        "It is unknown, since sshare doesn't list this account."
    };
    let hint = "Slurm's limit, and the use that it counts against it. That use decays and is reset as the site has set.";
    Part::grid("allocation", "Allocation", Grid::of(Table::of(FIELDS, &limits), if_none))
        .hint(if limits.is_empty() { "" } else { hint })
}
