//! How a job in the queue stands now: why it has not started, or what it does and what the policy will do.

use gpuacct_idle::snooze;
use gpuacct_record::State;
use gpuacct_views::table::Cell;
use gpuacct_views::words::length_of_time;
use maud::{Markup, html};
use serde_json::json;

use super::one_job::OneJob;
use super::waiting;
use crate::page::grid::in_words;
use crate::page::{Part, forms};
use crate::site::now;
use crate::store::stored::InQueue;
use crate::visit::Visit;

const USUAL_SNOOZE_MINUTES: u64 = 120;

pub fn part(visit: &Visit, job: &OneJob, queue: &InQueue) -> Part {
    let (facts, why) = (&job.stored.job, waiting::why(visit, queue));
    let blockers = Vec::from_iter(
        waiting::blockers_in_sight(visit, queue).into_iter().map(|other| &other.job),
    );
    let data = json!({"reason": queue.reason, "why": why, "expected_start": queue.expected_start, "jobs_ahead": queue.jobs_ahead, "blockers": blockers, "now": queue.now});
    if why.is_none() {
        return Part::both("queue", "", running(visit, job, queue), data);
    }
    let markup = html! { p { (waiting::why_with_links(visit, facts, queue)) } @if let Some(sentence) = waiting::request(facts) { p { (sentence) } } };
    Part::both("queue", "Why it waits", markup, data)
}

fn running(visit: &Visit, job: &OneJob, queue: &InQueue) -> Markup {
    let (status, time) = (&queue.now, |secs| in_words(visit, &Cell::Time(secs)));
    let tone = match status.activity.as_deref() {
        Some("working" | "busy") => "efficient",
        Some("idle") => "wasteful",
        Some("hung" | "waiting") => "hung",
        Some("faulty") => "failed",
        _ => "not_measurable",
    };
    html! { div.card.(tone) #now {
        p {
            @if let Some(age) = status.age_secs {
                strong { "Now: " (waiting::doing(queue).unwrap_or_default()) ". " }
                @if let Some(cause) = &status.waits_for { "It waits for " (cause) ". " }
                @if let Some(pct) = status.recent_working_pct { "Its GPUs worked for " (pct) " % of the last ten minutes. " }
                @let since = visit.portal.home().queue.age().as_of.map_or(0, |then| now().abs_diff(then));
                span.soft { "Measured at " (time(now().saturating_sub_unsigned(age + since))) "." }
            } @else if job.stored.job.end.is_some() { "The job has just ended. Its record is not stored yet." }
            @else { "There are no figures of this running job now. Its record comes when it ends." }
        }
        @if status.is_snoozed() {
            p #policy { strong { "It is snoozed" @if let Some(end) = status.snoozed_until { " until " (time(end)) } ". " }
                @if status.snoozed_until.is_some() { "It is neither warned nor cancelled before then." } @else { "Each time that it stands idle, it gets the time that its comment asks for." } }
        } @else if let Some(due) = status.cancel_at {
            p #policy { strong { "It will be cancelled at " (time(due)) } ", unless it works or is snoozed." }
        } @else if status.policy.is_some() { p #policy { "It has been warned that its GPUs did no work." } }
        (snooze_forms(visit, job, queue))
    } }
}

fn snooze_forms(visit: &Visit, job: &OneJob, InQueue { now: status, .. }: &InQueue) -> Markup {
    let facts = &job.stored.job;
    let may_snooze = visit.is_or_is_staff(&facts.user)
        && visit.may_order
        && job.other_cluster().is_none()
        && facts.is(State::Running);
    let Some(cap) = snooze::cap_secs(facts, &visit.config).filter(|&cap| may_snooze && cap > 0)
    else {
        return html! {};
    };
    let (action, minutes) = (job.link(visit, Some("snooze")), (cap / 60).min(USUAL_SNOOZE_MINUTES));
    let usual = match minutes {
        0 => format!("{cap}s"),
        _ if minutes % 60 == 0 => format!("{}h", minutes / 60),
        _ => format!("{minutes}m"),
    };
    html! { div.controls #snooze {
        (forms::post(visit, &action, html! {
            input.short name="time" value=(usual) aria-label="How long to snooze, such as 2h" required;
            button { @if status.is_snoozed() { "Snooze anew" } @else { "Snooze" } }
        }))
        @if status.is_snoozed() { (forms::post(visit, &action, html! { input type="hidden" name="time" value="off"; button #wake { "End the snooze" } })) }
        span.soft { "A snooze keeps an idle job, for " (length_of_time(cap)) " at most." }
    } }
}
