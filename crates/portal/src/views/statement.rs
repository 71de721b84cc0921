//! An account's month, as `gpuacct statement` has it.

use gpuacct_record::Period;
use gpuacct_views::Frame;
use gpuacct_views::calendar::Dates;
use gpuacct_views::groups::{month_name, month_named};
use gpuacct_views::statement::Ledger;
use jiff::ToSpan;
use maud::html;

use super::{accounts, gpu_time, grants};
use crate::error::Refusal;

use crate::page::{Page, Part, Reply, Source};
use crate::site::now;
use crate::store::choice::{Choice, Key, Names};
use crate::store::sums;
use crate::visit::Visit;

const MONTHS_OFFERED: i32 = 6;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (account, site, tree) =
        (accounts::of_the_path(visit)?, &visit.portal.site, visit.portal.accounts.get());
    let month_ago = |months: i32| site.today().first_of_month().saturating_sub(months.months());
    let day = visit
        .param("month")
        .map_or(Some(month_ago(1)), month_named)
        .filter(|day| day.year() >= 1970 && *day <= site.today());
    let dates = Dates::month_of(
        day.ok_or_else(|| Refusal::bad("`month` must be one that has begun, such as 2026-03."))?,
    );
    let (whole, oldest) = (dates.period(&site.zone), visit.portal.history.get().oldest);
    let period = Period { end: whole.end.min(now() + 1), ..whole };
    if period.start < oldest {
        return Err(Refusal::bad(format_args!(
            "The portal knows no jobs from before {}. Use `gpuacct statement`.",
            site.day_of(oldest)
        )));
    }
    let (mut ledger, choice) = (
        Ledger::default(),
        Choice { names: Names::Within(account, &tree), ..visit.sums(sums::ACCOUNT, dates) },
    );
    for (cluster, choice) in choice.each_cluster() {
        for (names, totals) in choice.with_cpu_rows(&visit.db.index, &[Key::Name, Key::Second])? {
            ledger.add([cluster, &names[0], &names[1]], &totals);
        }
    }
    let mut statements = ledger.statements(&[account.to_owned()], &tree, &[]).into_iter();
    let mut statement =
        statements.find(|own| own.account == account).ok_or_else(|| Refusal::no_such("account"))?;
    statement.balances = grants::balances(visit, account, period)?;
    let frame =
        Frame { period: Some(period), ..Frame::new(&visit.config.rates, site.zone.clone()) };
    let about = html! {
        p { (frame.heading().unwrap_or_default()) }
        div.controls { @for day in (0..MONTHS_OFFERED).map(month_ago).filter(|day| *day >= visit.earliest_day()) {
            a.chip href=(visit.again_with(&[("month", &month_name(day))])) aria-current=[(day == dates.first).then_some("true")] { (day.strftime("%B %Y")) }
        } }
    };
    let by_account = statement.by_account(true, &frame);
    let grid = |table| gpu_time::grid(table).within(&[("account", account)]);
    let parts = [
        Part::for_people("", about),
        Part::for_scripts("total", statement.total(&frame).records().next()),
        Part::grid("by_user", "By user", grid(statement.by_user(true, &frame))),
        if statement.has_sub_accounts() {
            Part::grid("by_account", "By account", grid(by_account))
        } else {
            Part::for_scripts("by_account", by_account)
        },
        Part::for_scripts("grants", gpuacct_views::grants::table(&statement.balances)),
        Part::lines(
            "notes",
            "Grants and notes",
            &statement.remarks(&frame.rates),
            Source::Accounts.none("It has no grant.").words(visit),
        ),
    ];
    Page::reply(statement.title(), parts.map(|part| part.during(dates)))
}
