//! The page for a request that is refused. After a slip, it has the form with all that was typed.

use axum::http::StatusCode;
use maud::{Markup, html};

use crate::page::{Page, Part, forms};
use crate::routes::Route;
use crate::views::job_search;
use crate::visit::Visit;

pub fn page(visit: &mut Visit, route: Option<&Route>, status: StatusCode, message: String) -> Page {
    let is_a_slip = |route: &&Route| {
        status == StatusCode::BAD_REQUEST
            || (status == StatusCode::NOT_FOUND && route.path == "/compare")
    };
    let Some(route) = route.filter(is_a_slip).filter(|_| visit.user.is_some()) else {
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::UNAUTHORIZED => "Please log in",
            StatusCode::FORBIDDEN => "Not open to you",
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => "Please try again",
            _ => "That did not work",
        };
        return Page::of_text(title, &message);
    };
    visit.params.retain(|name, _| route.takes(name) && name != "csv");
    let alert = html! { p.card.mistake role="alert" { @for (nth, piece) in message.split('`').enumerate() {
        @if nth % 2 == 1 { strong { (piece) } } @else { (piece) }
    } } };
    visit.mistake = Some(message);
    let form = match route.path {
        "/jobs" => Part::for_people("", job_search::form(visit)),
        _ if route.takes("from") => forms::period(visit, None),
        _ => Part::for_people("", any_form(visit, route)),
    };
    Page {
        title: "Please mend this".to_owned(),
        is_live: false,
        parts: vec![Part::for_people("", alert), form],
    }
}

fn any_form(visit: &Visit, route: &Route) -> Markup {
    let is_shown = |name: &str| {
        visit.is_mistaken(name)
            || (visit.param(name).is_some() && !name.ends_with("start") && name != "cluster")
    };
    let shown: Vec<_> = route.params().filter(|(name, _)| is_shown(name)).collect();
    let controls = html! {
        (forms::others(visit, &Vec::from_iter(shown.iter().map(|(name, _)| *name))))
        @for (name, meaning) in shown {
            @if name == "text" { textarea name=(name) rows="6" aria-label=(meaning) { (visit.param(name).unwrap_or_default()) } }
            @else { label { (meaning) " " input name=(name) value=[visit.param(name)]; } }
        }
        button { "Try again" }
    };
    let action = format!("{}{}", visit.root, visit.path.trim_start_matches('/'));
    html! { @if route.is_post { (forms::post(visit, &action, controls)) } @else { form.controls { (controls) } } }
}
