//! The controls that several pages have.

use gpuacct_views::calendar::Dates;
use maud::{Markup, html};

use super::model::Part;
use crate::visit::Visit;

const PERIODS: [(i64, &str); 4] = [(7, "Week"), (30, "Month"), (91, "Quarter"), (365, "Year")];

/// Keeps the page's other parameters when a form is sent.
pub fn others(visit: &Visit, own: &[&str]) -> Markup {
    html! { @for (name, value) in visit.params.iter().filter(|(name, _)| !own.contains(&name.as_str())) {
        input type="hidden" name=(name) value=(value);
    } }
}

pub fn period(visit: &Visit, dates: Dates) -> Part {
    let today = visit.portal.site.today();
    Part::for_people(
        "",
        html! { form.controls {
            (others(visit, &["from", "to"]))
            label { "From " input type="date" name="from" value=(dates.first); }
            label { "to " input type="date" name="to" value=(dates.last); }
            button { "Show" }
            @for (days, name) in PERIODS {
                @let last = Dates::up_to(today, days);
                a.chip aria-current=[(last == dates).then_some("true")] href=(visit.again_with(&[("from", &last.first.to_string()), ("to", "")])) { (name) }
            }
        } },
    )
}

/// Wraps the controls of a form that changes something.
pub fn post(visit: &Visit, action: &str, controls: Markup) -> Markup {
    html! { form.controls method="post" action=(action) { input type="hidden" name="form" value=(visit.form_token); (controls) } }
}

/// The filters that keep a table's links within the period.
pub fn scope(dates: Dates, more: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    let more = more.iter().map(|&(name, value)| (name, value.to_owned()));
    more.chain([("from", dates.first.to_string()), ("to", dates.last.to_string())]).collect()
}
