//! The controls that several pages have.

use gpuacct_views::calendar::Dates;
use jiff::civil::Date;
use maud::{Markup, html};

use super::model::Part;
use super::{links, wording};
use crate::visit::{PLACES_IN_A_LIST, Visit};

/// Keeps the page's other parameters when a form is sent. One that is wrong is shown, to be mended.
pub fn others(visit: &Visit, own: &[&str]) -> Markup {
    let is_other = |name: &str| !own.contains(&name) && !PLACES_IN_A_LIST.contains(&name);
    html! { @for (name, value) in visit.params.iter().filter(|(name, _)| is_other(name)) {
        @if visit.is_mistaken(name) { label { (name) " " input name=(name) value=(value) aria-invalid="true"; } }
        @else { input type="hidden" name=(name) value=(value); }
    } }
}

/// A browser's field for dates would drop one that is wrong.
fn day(visit: &Visit, name: &str, usual: Option<Date>) -> Markup {
    let kind = if visit.date(name).is_ok() { "date" } else { "text" };
    let value = usual.or(visit.date(name).ok().flatten()).map(|day| day.to_string());
    html! { input type=(kind) name=(name) value=[value.as_deref().or(visit.param(name))] aria-invalid=[visit.is_mistaken(name).then_some("true")]; }
}

/// Without `dates`, the fields have what the visitor has typed.
pub fn days(visit: &Visit, dates: Option<Dates>) -> Markup {
    html! {
        label { "From " (day(visit, "from", dates.map(|dates| dates.first))) }
        label { "to " (day(visit, "to", dates.map(|dates| dates.last))) }
    }
}

pub fn period(visit: &Visit, dates: Option<Dates>) -> Part {
    let (today, earliest) = (visit.portal.site.today(), visit.earliest_day());
    let last_month = Dates::month_of(today.first_of_month().yesterday().unwrap_or(today));
    let months = [
        (Dates { first: today.first_of_month(), last: today }, "This month"),
        (last_month, "Last month"),
    ];
    let latest = [(7, "7 days"), (30, "30 days"), (91, "91 days"), (365, "365 days")]
        .map(|(days, name)| (Dates::up_to(today, days), name));
    let choices: Vec<_> =
        months.into_iter().chain(latest).filter(|(days, _)| days.last >= earliest).collect();
    let asked = dates.map(|dates| Dates {
        first: visit.date("from").ok().flatten().unwrap_or(dates.first),
        ..dates
    });
    let chosen = choices.iter().position(|(days, _)| Some(*days) == asked);
    let form = html! {
        form.controls {
            (others(visit, &["from", "to"]))
            @for (nth, (days, name)) in choices.iter().enumerate() {
                @let [(_, from), (_, to)] = links::period(*days);
                a.chip aria-current=[(chosen == Some(nth)).then_some("true")] href=(visit.again_with(&[("from", &from), ("to", if days.last == today { "" } else { &to })])) { (name) }
            }
            (days(visit, dates))
            button { "Show" }
        }
    };
    Part { dates, ..Part::for_people("", form) }
}

/// Shows a filter that is in force, as a link that takes it away.
pub fn filter(visit: &Visit, name: &str) -> Markup {
    html! { @if let Some(value) = visit.param(name) {
        a.chip href=(visit.again_from_the_start(&[(name, "")])) title="Remove this filter" {
            @if name != "has" { (name.replace('_', " ")) ": " }
            bdi { (wording::usual(name, value).as_deref().unwrap_or(value)) } " ✕"
        }
    } }
}

/// Wraps the controls of a form that changes something.
pub fn post(visit: &Visit, action: &str, controls: Markup) -> Markup {
    html! { form.controls method="post" action=(action) { input type="hidden" name="form" value=(visit.form_token); (controls) } }
}
