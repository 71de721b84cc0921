//! The search of the list of jobs: from its address to the index, and its form.

use gpuacct_advice::Verdict;
use gpuacct_record::State;
use gpuacct_views::outcome::{state_in_words, verdict_in_words};
use maud::{Markup, html};

use crate::error::Refusal;
use crate::page::forms;
use crate::store::search::Search;
use crate::store::typed::{STATES, typed_words};
use crate::store::words::{ACCOUNT, FLAGS, Field};
use crate::visit::Visit;

const MOST_WORDS: usize = 20;
const IN_THE_FORM: [&str; 5] = ["q", "state", "verdict", "from", "to"];

/// A value that no job can have is a slip, and must not look like a search that found nothing.
fn check(name: &str, value: &str) -> Result<(), Refusal> {
    let known: Vec<String> = match name {
        "verdict" => Verdict::ALL.map(|verdict| verdict.name().to_owned()).into(),
        "has" => FLAGS.map(str::to_owned).into(),
        "when" => ["ran", "ended"].map(str::to_owned).into(),
        "state" if matches!(State::read(value), Some(State::Other(_))) => {
            STATES.map(|state| state.to_string().to_lowercase()).into()
        }
        _ => return Ok(()),
    };
    if known.contains(&value.to_lowercase()) {
        Ok(())
    } else {
        Err(Refusal::bad(format_args!("`{name}` takes {}, and not {value}.", known.join(", "))))
    }
}

/// It has no period yet.
pub fn of(visit: &Visit) -> Result<Search, Refusal> {
    let typed = visit.param("q").unwrap_or_default();
    let is_no_id = |word: &&str| word.contains(|c: char| !c.is_ascii_digit() && !"_+".contains(c));
    if typed_words(typed).filter(is_no_id).count() > MOST_WORDS {
        return Err(Refusal::bad(format_args!(
            "A search takes {MOST_WORDS} words at most, besides ids."
        )));
    }
    let params = visit.params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    params
        .chain(typed_words(typed).filter_map(|word| word.split_once(':')))
        .try_for_each(|(name, value)| check(name, value))?;
    let accounts: Vec<_> = typed_words(typed)
        .filter_map(|word| Some((ACCOUNT, word.strip_prefix("account:")?)))
        .collect();
    let rest = if accounts.is_empty() {
        typed.to_owned()
    } else {
        Vec::from_iter(typed_words(typed).filter(|word| !word.starts_with("account:"))).join(" ")
    };
    let filters = Field::filters().filter_map(|field| Some((field, visit.param(field.0)?)));
    let search = filters.chain(accounts).fold(visit.jobs(), |search, (field, value)| match field {
        ACCOUNT => search
            .with_any(&field, &visit.portal.accounts.get().with_those_below(&[value.to_owned()])),
        _ => search.with(&field, value),
    });
    Ok(search.with_typed(&rest, &[&visit.db.queue, &visit.db.index])?)
}

/// A job's name may have a colon, so this is only a hint for a search that found nothing.
pub fn unknown_field(visit: &Visit) -> Option<String> {
    let (name, _) = typed_words(visit.param("q")?)
        .filter_map(|word| word.split_once(':'))
        .find(|(name, _)| Field::named(name).is_none())?;
    Some(format!(
        "There is no field {name}. Before a colon, these can stand: {}.",
        Vec::from_iter(Field::filters().map(|field| field.0)).join(", ")
    ))
}

pub fn form(visit: &Visit) -> Markup {
    let choice = |name: &str, label: &str, values: &[(String, String)]| {
        let other = visit
            .param(name)
            .filter(|own| values.iter().all(|(value, _)| !own.eq_ignore_ascii_case(value)));
        html! { select name=(name) aria-label=(label) {
            option value="" { "Any " (name) }
            @for (value, words) in values { option value=(value) selected[visit.param(name).is_some_and(|own| own.eq_ignore_ascii_case(value))] { (words) } }
            @if let Some(value) = other { option selected { (value) } }
        } }
    };
    let filters = Field::filters()
        .map(|field| field.0)
        .chain(["when"])
        .filter(|name| !IN_THE_FORM.contains(name) && !visit.is_mistaken(name));
    html! { form.controls role="search" {
        (forms::others(visit, &IN_THE_FORM))
        input type="search" name="q" value=[visit.param("q")] aria-label="Search" placeholder="Id, name, user or node";
        (choice("state", "State", &STATES.map(|state| (state.to_string(), state_in_words(&state)))))
        (choice("verdict", "Verdict", &Verdict::ALL.map(|verdict| (verdict.name().to_owned(), verdict_in_words(verdict)))))
        (forms::days(visit, None))
        button { "Search" }
        @for name in filters { (forms::filter(visit, name)) }
        @if let Some(user) = visit.param("user").filter(|user| visit.role.is_staff && !visit.is(user) && visit.portal.roles.get().contains_key(*user)) {
            a href=(visit.link(&["users", user], &[])) { "The page of " bdi { (user) } }
        }
    } }
}
