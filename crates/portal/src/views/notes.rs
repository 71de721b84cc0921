//! Staff's notes on users and jobs. Nobody else sees them.

use gpuacct_views::table::Cell;
use maud::html;
use serde_json::json;

use super::one_job::OneJob;
use crate::error::Refusal;
use crate::page::grid::in_words;
use crate::page::{Page, Part, Reply, forms, links};
use crate::site::now;
use crate::store::notes_db::Note;
use crate::visit::Visit;

const MOST_CHARACTERS: usize = 2000;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    Page::reply("Notes", part(visit, None, None, None)?)
}

/// A new note is sent to `action`.
pub fn part(
    visit: &Visit,
    user: Option<&str>,
    job: Option<&OneJob>,
    action: Option<String>,
) -> Result<Option<Part>, Refusal> {
    if !visit.role.is_staff {
        return Ok(None);
    }
    let id = job.map(OneJob::id);
    let notes =
        visit.portal.notes_db.notes(user, id.as_deref().zip(job.map(OneJob::other_cluster)))?;
    let markup = html! {
        @if notes.is_empty() && action.is_none() { p { "There are none yet. Write one on a user's or a job's page." } }
        @for note in &notes { div.note {
            p.soft {
                bdi { (note.author) } ", " (in_words(visit, &Cell::Time(note.time))) ", on "
                @if let Some(id) = &note.job { a href=(links::to_job(visit, Some(note.cluster.as_deref().unwrap_or_default()), id, None)) { "job " (id) @if let Some(name) = &note.cluster { " on " (name) } } " of " }
                a href=(visit.link(&["users", &note.user], &[])) { bdi { (note.user) } }
            }
            p { (note.text) }
            (forms::post(visit, &visit.link(&["notes", &note.id.to_string(), "delete"], &[]), html! { button { "Delete" } }))
        } }
        @if let Some(action) = &action {
            (forms::post(visit, action, html! {
                textarea name="text" rows="2" maxlength=(MOST_CHARACTERS) aria-label="A new note" required {}
                button { "Add a note" }
            }))
        }
    };
    Ok(Some(Part::both("notes", "Staff's notes", markup, &notes).hint("Only staff see these.")))
}

pub fn add_to_job(visit: &Visit) -> Result<Reply, Refusal> {
    let job = OneJob::of_the_path(visit)?;
    add(visit, &job.stored.job.user, Some(&job), job.link(visit, None))
}

pub fn add_to_user(visit: &Visit) -> Result<Reply, Refusal> {
    add(visit, visit.subject, None, visit.link(&["users", visit.subject], &[]))
}

fn add(visit: &Visit, user: &str, job: Option<&OneJob>, page: String) -> Result<Reply, Refusal> {
    // A browser counts a line break as one character, and sends it as two.
    let text = visit
        .param("text")
        .map(|text| text.replace("\r\n", "\n"))
        .filter(|text| text.chars().count() <= MOST_CHARACTERS);
    let text = text.ok_or_else(|| {
        Refusal::bad(format_args!("A note needs a `text` of 1 to {MOST_CHARACTERS} characters."))
    })?;
    let author = visit.name().to_owned();
    let id = visit.portal.notes_db.add_note(&Note {
        id: 0,
        time: now(),
        author,
        user: user.to_owned(),
        job: job.map(OneJob::id),
        text,
        cluster: job.and_then(OneJob::other_cluster).map(str::to_owned),
    })?;
    Ok(Reply::Done { back: format!("{page}#notes"), answer: json!({"added": id}) })
}

pub fn delete(visit: &Visit) -> Result<Reply, Refusal> {
    match visit.subject.parse() {
        Ok(id) if visit.portal.notes_db.delete_note(id)? => {
            Ok(Reply::Done { back: visit.link(&["notes"], &[]), answer: json!({"deleted": id}) })
        }
        _ => Err(Refusal::no_such("note")),
    }
}
