//! Staff's notes on users, jobs and nodes. Nobody else sees them.

use gpuacct_views::table::Cell;
use maud::{Markup, html};
use serde_json::json;

use super::one_job::OneJob;
use crate::error::Refusal;
use crate::page::grid::in_words;
use crate::page::{Page, Part, Reply, forms, links};
use crate::site::now;
use crate::store::notes::{Note, Topic, UNDO_DAYS};
use crate::visit::Visit;

const MOST_CHARACTERS: usize = 2000;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    Page::reply("Notes", part(visit, &Topic::default(), None)?)
}

pub fn link(visit: &Visit, Topic { user, job, node, cluster }: &Topic) -> String {
    let cluster = cluster.as_deref().unwrap_or_default();
    match (job, node) {
        (Some(id), _) => links::to_job(visit, Some(cluster), id, None),
        (_, Some(name)) => visit.link(&["nodes", name], &[("cluster", cluster)]),
        _ => visit.link(&["users", user.as_deref().unwrap_or_default()], &[]),
    }
}

/// A new note is sent to `action`.
pub fn part(visit: &Visit, topic: &Topic, action: Option<String>) -> Result<Option<Part>, Refusal> {
    if !visit.role.is_staff {
        return Ok(None);
    }
    let notes = visit.portal.notes_db.notes(topic)?;
    let back = match topic {
        Topic { job: None, node: None, user, .. } => {
            if user.is_some() {
                "user"
            } else {
                "notes"
            }
        }
        _ => "",
    };
    let markup = html! {
        @if notes.is_empty() && action.is_none() { p { "There are none yet. Write one on the page of a user, a job or a node." } }
        @for note in &notes { (shown(visit, note, back)) }
        @if let Some(action) = &action { div data-key="new" { (forms::post(visit, action, html! {
            textarea name="text" rows="2" maxlength=(MOST_CHARACTERS) aria-label="A new note" required {}
            button { "Add a note" }
        })) } }
    };
    let kept: Vec<_> = notes.iter().filter(|note| note.deleted_by.is_none()).collect();
    Ok(Some(Part::both("notes", "Staff's notes", markup, kept).hint("Only staff see these.")))
}

fn shown(visit: &Visit, note @ Note { topic, .. }: &Note, back: &str) -> Markup {
    let (action, label) =
        if note.deleted_by.is_some() { ("restore", "Undo") } else { ("delete", "Delete") };
    html! { div.note.deleted[note.deleted_by.is_some()] id={ "note-" (note.id) } {
        p.soft {
            bdi { (note.author) } ", " (in_words(visit, &Cell::Time(note.time))) ", on "
            a href=(link(visit, topic)) { bdi {
                @if let Some(id) = &topic.job { "job " (id) " of " }
                @if let Some(name) = &topic.node { "node " (name) }
                (topic.user.as_deref().unwrap_or_default())
                @if let Some(name) = &topic.cluster { " on " (name) }
            } }
        }
        p { @match &note.deleted_by {
            Some(user) => { "Deleted by " bdi { (user) } ". It is erased " (UNDO_DAYS) " days after that." }
            None => (note.text),
        } }
        (forms::post(visit, &visit.link(&["notes", &note.id.to_string(), action], &[("back", back)]), html! { button { (label) } }))
    } }
}

pub fn add_to_job(visit: &Visit) -> Result<Reply, Refusal> {
    let job = OneJob::of_the_path(visit)?;
    add(visit, &job.topic(), job.link(visit, None))
}

pub fn add_to_user(visit: &Visit) -> Result<Reply, Refusal> {
    let topic = Topic { user: Some(visit.subject.to_owned()), ..Topic::default() };
    add(visit, &topic, link(visit, &topic))
}

pub fn add(visit: &Visit, topic: &Topic, page: String) -> Result<Reply, Refusal> {
    // A browser counts a line break as one character, and sends it as two.
    let text = visit
        .param("text")
        .map(|text| text.replace("\r\n", "\n"))
        .filter(|text| text.chars().count() <= MOST_CHARACTERS);
    let text = text.ok_or_else(|| {
        Refusal::bad(format_args!("A note needs a `text` of 1 to {MOST_CHARACTERS} characters."))
    })?;
    let id = visit.portal.notes_db.add_note(topic, visit.name(), &text, now())?;
    Ok(Reply::Done { back: format!("{page}#notes"), answer: json!({"added": id}) })
}

/// Gives the id of the note that the address names, and the place on which the visitor saw it.
fn of_the_path(visit: &Visit) -> Result<(i64, String), Refusal> {
    let note =
        visit.subject.parse().ok().map(|id| visit.portal.notes_db.note(id)).transpose()?.flatten();
    let Note { id, topic, .. } = note.ok_or_else(|| Refusal::no_such("note"))?;
    let page = match visit.param("back") {
        Some("notes") => visit.link(&["notes"], &[]),
        Some("user") if topic.user.is_some() => {
            link(visit, &Topic { user: topic.user, ..Topic::default() })
        }
        _ => link(visit, &topic),
    };
    Ok((id, format!("{page}#note-{id}")))
}

pub fn delete(visit: &Visit) -> Result<Reply, Refusal> {
    let (id, back) = of_the_path(visit)?;
    visit.portal.notes_db.delete_note(id, visit.name(), now())?;
    Ok(Reply::Done { back, answer: json!({"deleted": id}) })
}

pub fn restore(visit: &Visit) -> Result<Reply, Refusal> {
    let (id, back) = of_the_path(visit)?;
    visit.portal.notes_db.restore_note(id)?;
    Ok(Reply::Done { back, answer: json!({"restored": id}) })
}
