//! What a job's owner can have the portal ask of Slurm: its script, and a snooze.

use axum::http::StatusCode;
use gpuacct_idle::snooze;
use gpuacct_os::log;
use maud::html;
use serde_json::json;

use super::one_job::OneJob;
use crate::error::Refusal;
use crate::page::{Page, Part, Reply};
use crate::visit::Visit;

/// Scripts often hold secrets, so a coordinator doesn't get them.
fn own_job(visit: &Visit) -> Result<OneJob, Refusal> {
    let job = OneJob::of_the_path(visit)?;
    if visit.is_or_is_staff(&job.stored.job.user) {
        Ok(job)
    } else {
        Err(Refusal::forbidden("This is for the job's owner and for staff."))
    }
}

pub fn script(visit: &Visit) -> Result<Reply, Refusal> {
    let job = own_job(visit)?;
    let cluster =
        visit.portal.cluster(job.stored.cluster).ok_or_else(|| Refusal::no_such("cluster"))?;
    let found = visit.orders.submission(&visit.portal.site, &cluster, visit.name(), &job.stored)?;
    let part = |key, title, text: &Option<String>, if_none: &str| {
        Part::both(
            key,
            title,
            html! { @if let Some(text) = text { pre tabindex="0" { (text) } } @else { p { (if_none) } } },
            text,
        )
    };
    Page::reply(
        format!("Script of job {}", job.id()),
        [
            Part::for_people(
                "",
                html! { p { a href=(job.link(visit, None)) { "← The job's page" } } },
            ),
            part("submit_line", "Submit line", &found.submit_line, "Slurm has none for this job."),
            part(
                "script",
                "Script",
                &found.script,
                "Slurm has none for this job. It keeps ended jobs' scripts only with AccountingStoreFlags=job_script.",
            ),
        ],
    )
}

pub fn snooze(visit: &Visit) -> Result<Reply, Refusal> {
    let job = own_job(visit)?;
    let secs = snooze::secs(visit.param("time").unwrap_or_default())
        .map_err(|why| Refusal::bad(format_args!("`time`: {why}.")))?;
    if !visit.may_order {
        return Err(Refusal::forbidden(
            "This portal runs as root, so it changes no job. Use `gpuacct snooze`.",
        ));
    } else if let Some(name) = job.other_cluster() {
        return Err(Refusal::bad(format_args!(
            "The portal doesn't know the policy of {name}. Use `gpuacct snooze` there."
        )));
    } else if job.stored.queue.is_none() {
        return Err(Refusal(StatusCode::CONFLICT, "The job has ended.".to_owned()));
    }
    let snoozed = visit.orders.snooze(&visit.portal.site, visit.name(), &job.stored.job, secs)?;
    log::job(
        job.stored.job.id,
        format_args!("{} set its snooze to {secs} s in the portal", visit.name()),
    );
    let until = snoozed.map(|snoozed| snoozed.until);
    visit.portal.snoozes.note(&job.stored, until);
    Ok(Reply::Done { back: job.link(visit, None), answer: json!({"snoozed_until": until}) })
}
