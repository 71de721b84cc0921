//! The tokens with which a visitor's scripts use the API.

use gpuacct_os::log;
use gpuacct_views::table::{Cell, Field, Table};
use maud::html;
use serde_json::json;

use crate::error::Refusal;
use crate::login::{SCRIPT_TOKEN_START, secrets};
use crate::page::grid::in_words;
use crate::page::{Page, Part, Reply, forms};
use crate::site::now;
use crate::store::tokens::Token;
use crate::visit::Visit;

const USUAL_DAYS: i64 = 90;
const MOST_DAYS: i64 = 366;
const MOST_OF_A_USER: usize = 20;
const LONGEST_NAME: usize = 60;

const FIELDS: &[Field<Token>] = &[
    ("id", "", 0, |token| Cell::Count(token.id.unsigned_abs())),
    ("user", "", 0, |token| Cell::text(Some(&token.user))),
    ("name", "", 0, |token| Cell::text(Some(&token.name))),
    ("created", "", 0, |token| Cell::Time(token.created)),
    ("expires", "", 0, |token| Cell::Time(token.expires)),
    ("last_used", "", 0, |token| Cell::of(Cell::Time, token.last_used)),
];

/// Staff can see and revoke everybody's, as when somebody leaves.
fn owner<'a>(visit: &'a Visit) -> Option<&'a str> {
    (!visit.role.is_staff).then(|| visit.name())
}

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let (tokens, time) = (visit.portal.notes_db.tokens(owner(visit), now())?, |secs| {
        in_words(visit, &Cell::Time(secs))
    });
    let list = html! {
        @if tokens.is_empty() { p { "There are none." } }
        @for token in &tokens { div.note {
            p { strong { bdi { (token.name) } } @if !visit.is(&token.user) { ", of " bdi { (token.user) } } }
            p.soft { "It works until " (time(token.expires)) ", and was " (token.last_used.map_or("never used".to_owned(), |secs| format!("last used at {}", time(secs)))) "." }
            (forms::post(visit, &visit.link(&["tokens", &token.id.to_string(), "revoke"], &[]), html! { button { "Revoke" } }))
        } }
    };
    let form = forms::post(
        visit,
        &visit.link(&["tokens", "new"], &[]),
        html! {
            input name="name" maxlength=(LONGEST_NAME) aria-label="What it is for" placeholder="What it is for" required;
            label { "Days " input.short type="number" name="days" min="1" max=(MOST_DAYS) value=(USUAL_DAYS); }
            button { "Make a token" }
        },
    );
    let parts = [
        Part::for_people("A new token", form)
            .hint("With a token, a script can do under /api all that you can do here."),
        Part::both("tokens", "Tokens", list, Table::of(FIELDS, &tokens)),
    ];
    Page::reply("Tokens for scripts", parts)
}

pub fn add(visit: &Visit) -> Result<Reply, Refusal> {
    let (kept, days) = (&visit.portal.notes_db, visit.number("days")?.unwrap_or(USUAL_DAYS));
    let name = visit.param("name").filter(|name| name.chars().count() <= LONGEST_NAME);
    if visit.has_script_token {
        return Err(Refusal::forbidden(
            "A token can't make another, which would outlast its revoking.",
        ));
    } else if !(1..=MOST_DAYS).contains(&days) {
        return Err(Refusal::bad(format_args!("`days` must be 1 to {MOST_DAYS}.")));
    } else if kept.tokens(Some(visit.name()), now())?.len() >= MOST_OF_A_USER {
        return Err(Refusal::bad(format_args!(
            "A user can have {MOST_OF_A_USER} tokens. Revoke one first."
        )));
    }
    let name = name.ok_or_else(|| {
        Refusal::bad(format_args!("A token needs a `name` of 1 to {LONGEST_NAME} characters."))
    })?;
    let token = format!("{SCRIPT_TOKEN_START}{}", secrets::random());
    let id = kept.add_token(&secrets::digest(&token), visit.name(), name, now(), days * 86_400)?;
    let id = id.ok_or_else(|| {
        Refusal::bad(
            "You have a token with that `name` already. Choose another, or revoke that one.",
        )
    })?;
    log::warn(format_args!("{} made token {id}", visit.name()));
    let markup = html! {
        code.to-copy { (token) }
        p { "Send it in the header Authorization, after the word Bearer." }
        p { a href=(visit.link(&["tokens"], &[])) { "← All tokens" } }
    };
    Page::reply(
        "Tokens for scripts",
        [Part::both("token", "Your new token", markup, &token)
            .hint("Copy it now. It is not shown again.")],
    )
}

pub fn revoke(visit: &Visit) -> Result<Reply, Refusal> {
    match visit.subject.parse() {
        Ok(id) if visit.portal.notes_db.revoke_token(id, owner(visit))? => {
            log::warn(format_args!("{} revoked token {id}", visit.name()));
            Ok(Reply::Done { back: visit.link(&["tokens"], &[]), answer: json!({"revoked": id}) })
        }
        _ => Err(Refusal::no_such("token")),
    }
}
