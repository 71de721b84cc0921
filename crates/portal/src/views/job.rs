//! One job's page, and what can be done from it.

use axum::http::StatusCode;
use gpuacct_advice::format::count;
use gpuacct_idle::snooze;
use gpuacct_os::log;
use gpuacct_record::State;
use gpuacct_views::bundle::{self, FromSlurm};
use gpuacct_views::in_full;
use gpuacct_views::pages::job_view;
use gpuacct_views::table::{Cell, DATA_ONLY, Field, Table};
use maud::{Markup, html};
use serde_json::json;

use super::one_job::OneJob;
use super::{notes, waiting};
use crate::error::Refusal;
use crate::page::grid::{Grid, in_words};
use crate::page::{Page, Part, Reply, forms, links};
use crate::store::readings;
use crate::store::stored::Stored;
use crate::visit::Visit;

/// More lines than these nodes have can't be told apart.
const NODES_DRAWN: usize = 2;
/// A record comes within this long of its job's end, unless it has to wait in a spool.
const RECORD_DUE_SECS: i64 = 600;
const NODES_OFFERED: usize = 64;

pub fn page(visit: &Visit) -> Result<Reply, Refusal> {
    let job = match OneJob::of_the_path(visit) {
        Err(Refusal(StatusCode::MULTIPLE_CHOICES, _)) => {
            return Ok(Reply::Elsewhere(visit.link(&["jobs"], &[("q", visit.subject)])));
        }
        found => found?,
    };
    let (run, zone) = (&job.judged.run, &visit.portal.site.zone);
    let mut parts =
        vec![Part::for_people("", facts(visit, &job)), Part::for_people("", actions(visit, &job))];
    if let Some(queue) = &job.stored.queue {
        parts.push(match waiting::why(visit, queue) {
            Some(why) => Part::both("queue", "Why it waits", html! { p { (why) } }, queue),
            None => Part::both("queue", "", now(visit, &job.stored), queue),
        });
    }
    parts.push(Part::for_scripts(
        "job",
        in_full::to_json(std::slice::from_ref(&job.judged), &visit.config, zone)[0].take(),
    ));
    if run.has_started() {
        parts.extend(figures(visit, &job)?);
    }
    if job.attempts.len() > 1 {
        parts.push(Part::grid(
            "attempts",
            "All runs with this id",
            Grid::of(Table::of(ATTEMPT, &job.attempts), ""),
        ));
    }
    parts.extend(notes::part(
        visit,
        Some(&run.job.user),
        Some(&job),
        Some(job.link(visit, Some("notes"))),
    )?);
    let name = run.job.name.as_ref().map(|name| format!(": {name}")).unwrap_or_default();
    let awaits_record =
        !run.has_record() && run.job.end > Some(crate::site::now() - RECORD_DUE_SECS);
    Page::live_if(
        job.stored.queue.is_some() || awaits_record,
        format!("Job {}{name}", job.id()),
        parts,
    )
}

const ATTEMPT: &[Field<Stored>] = &[
    ("job", "Job", 0, |row| Cell::text(row.job.printed_id.as_ref())),
    ("state", "State", 0, |row| Cell::text(row.job.state_name())),
    ("start", "Start", 0, |row| Cell::of(Cell::Time, row.job.start)),
    ("end", "End", 2, |row| Cell::of(Cell::Time, row.job.end)),
    ("cluster", "Cluster", DATA_ONLY, |row| Cell::text(Some(&row.job.cluster))),
];

/// The script that draws the pages of `gpuacct html` draws these.
fn figures(visit: &Visit, job: &OneJob) -> Result<[Part; 2], Refusal> {
    let mut view = job_view(&job.judged, &visit.config, &visit.portal.site.zone);
    let mut nodes = Vec::from_iter(job.judged.nodes());
    alphanumeric_sort::sort_str_slice(&mut nodes);
    let first = visit
        .param("node")
        .and_then(|wanted| nodes.iter().position(|node| node == wanted))
        .unwrap_or(0);
    let drawn = &nodes[first..nodes.len().min(first + NODES_DRAWN)];
    let mut lines = None;
    if let Some((start, end)) =
        view["start"].as_i64().zip(view["end"].as_i64()).filter(|(start, end)| start < end)
    {
        let from = visit.number("zoom_from")?.unwrap_or(start).clamp(start, end - 1);
        let to = visit.number("zoom_to")?.unwrap_or(end).clamp(from + 1, end);
        // Another cluster's job may have the id and the start of one that has readings.
        if job.other_cluster().is_none() {
            lines = readings::lines(&visit.db.readings, &job.stored.job, drawn, (from, to))?;
        }
        view["zoom"] = json!({"start": from, "end": to});
    }
    let named = job.judged.run.record.gpuacct.per_node.iter();
    view["nodeLinks"] = named
        .map(|node| {
            (
                node.name.clone(),
                json!(links::to(
                    visit,
                    "node",
                    &node.name,
                    &[("cluster", job.stored.job.cluster.clone())]
                )),
            )
        })
        .collect();
    view["readings"] = json!(lines);
    let has_choice = nodes.len() > NODES_DRAWN && (lines.is_some() || first > 0);
    let choice = nodes.chunks(NODES_DRAWN).take(NODES_OFFERED).filter(|_| has_choice);
    view["nodeChoice"] = choice
        .map(|some| {
            json!([some.join(", "), visit.again_with(&[("node", &some[0])]), some == drawn])
        })
        .collect();
    Ok([
        Part::for_people("", html! { div.stack data-chart="job" data-figures=(view) {} }),
        Part::for_scripts("readings", lines),
    ])
}

fn facts(visit: &Visit, OneJob { judged, .. }: &OneJob) -> Markup {
    let (run, job) = (&judged.run, &judged.run.job);
    let time = |time: Option<i64>| time.map(|time| in_words(visit, &Cell::Time(time)));
    let (nodes, has_run) = (judged.nodes(), run.has_started());
    let facts = [
        ("User", "user", Some(job.user.clone())),
        ("Account", "account", job.account.clone()),
        ("Cluster", "", (visit.portal.clusters().len() > 1).then(|| job.cluster.clone())),
        ("Partition", "partition", job.partition.clone()),
        ("State", "", job.state_name()),
        ("Submitted", "", time(job.submit)),
        ("Start", "", time(job.start)),
        (
            "Elapsed",
            "",
            run.elapsed_secs().filter(|_| has_run).map(gpuacct_advice::format::duration),
        ),
        ("Time limit", "", job.time_limit.clone()),
        (
            "Nodes",
            if nodes.len() == 1 { "node" } else { "" },
            run.job.node_list.clone().filter(|_| has_run),
        ),
    ];
    let labels = judged.labels().map(|label| ("Label", "label", Some(label)));
    html! { dl.facts { @for (heading, key, value) in facts.into_iter().chain(labels) { @if let Some(value) = value {
        div { dt { (heading) } dd {
            @if let Some(link) = links::to(visit, key, &value, &[("cluster", job.cluster.clone())]) { a href=(link) { bdi { (value) } } } @else { bdi { (value) } }
        } }
    } } } }
}

fn actions(visit: &Visit, job: &OneJob) -> Markup {
    let facts = &job.stored.job;
    let is_own = visit.is_or_is_staff(&facts.user);
    let has_policy =
        job.other_cluster().is_none() && snooze::cap_secs(facts, &visit.config) > Some(0);
    html! { div.controls {
        @if is_own { a.chip href=(job.link(visit, Some("script"))) { "Script and submit line" } }
        a.chip href=(job.link(visit, Some("bundle"))) { "Support bundle" }
        form.controls action=(visit.link(&["compare"], &[])) {
            input type="hidden" name="a" value=(job.id());
            @if let Some(name) = job.other_cluster() { input type="hidden" name="cluster" value=(name); }
            input type="hidden" name="a_start" value=[facts.start];
            input.short name="b" aria-label="Another job's id" placeholder="Other job" required;
            button { "Compare" }
        }
        @if is_own && has_policy && visit.may_order && job.judged.run.job.is(State::Running) {
            (forms::post(visit, &job.link(visit, Some("snooze")), html! {
                input.short name="time" value="2h" aria-label="How long to snooze, such as 2h, or off" required;
                button { "Snooze" }
            }))
        }
    } }
}

fn now(visit: &Visit, Stored { job, queue, .. }: &Stored) -> Markup {
    let Some(queue) = queue else { return html! {} };
    html! { p.card #now {
        @if let Some(age) = queue.now.age_secs {
            span {
                strong { "Now: " (waiting::in_short(queue)) ". " }
                @if let Some(pct) = queue.now.recent_working_pct { "Its GPUs worked for " (pct) " % of the last ten minutes. " }
                @if let Some(time) = queue.now.cancel_at { "It will be cancelled at " (in_words(visit, &Cell::Time(time))) " unless it works or is snoozed. " }
                @let since = visit.portal.home().queue.age().as_of.map_or(0, |then| crate::site::now().abs_diff(then));
                span.soft { "These figures are " (count(age + since, "second")) " old, and the page follows them." }
            }
        } @else if job.end.is_some() {
            "The job has just ended. This page will show its record as soon as that is stored."
        } @else {
            "There are no figures of this running job. This page will show its record when it ends."
        }
    } }
}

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

pub fn bundle(visit: &Visit) -> Result<Reply, Refusal> {
    let job = OneJob::of_the_path(visit)?;
    let (folder, mut content) = (format!("gpuacct-{}", job.id()), Vec::new());
    let members = bundle::members(
        &[job.judged],
        FromSlurm::default(),
        &visit.config,
        &visit.portal.site.zone,
    );
    bundle::write(&mut content, &folder, &members)
        .map_err(|error| Refusal::failed("The bundle can't be made", error))?;
    Ok(Reply::File { name: format!("{folder}.tar.gz"), kind: "application/gzip", content })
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
    let said = snoozed.map_or("The job is no longer snoozed.".to_owned(), |snoozed| {
        let time = in_words(visit, &Cell::Time(snoozed.until));
        format!("The job is snoozed until {time}{}.", snoozed.why())
    });
    let end = snoozed.map(|snoozed| snoozed.until);
    let back = html! { div.card { p { (said) } p { a href=(job.link(visit, None)) { "← The job's page" } } } };
    Page::reply(format!("Job {}", job.id()), [Part::both("snoozed_until", "", back, end)])
}
