//! One job's page, and its bundle.

use axum::http::StatusCode;
use gpuacct_advice::format::count;

use gpuacct_views::bundle::{self, FromSlurm};
use gpuacct_views::in_full;
use gpuacct_views::outcome::state_in_words;
use gpuacct_views::pages::job_view;
use gpuacct_views::table::{Cell, DATA_ONLY, Field, Table};
use gpuacct_views::words::length_of_time;
use maud::{Markup, html};
use serde_json::json;

use super::one_job::OneJob;
use super::{compare, job_now, notes};
use crate::error::Refusal;
use crate::page::grid::{Grid, in_words};
use crate::page::{Page, Part, Reply, Source, links};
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
            return Ok(Reply::Elsewhere(
                visit
                    .link(&["jobs"], &[("q", visit.subject.split('_').next().unwrap_or_default())]),
            ));
        }
        found => found?,
    };
    let (run, zone) = (&job.judged.run, &visit.portal.site.zone);
    let mut parts = vec![Part::for_people("", subtitle(&job))];
    parts.extend(job.stored.queue.as_ref().map(|queue| job_now::part(visit, &job, queue)));
    parts.push(Part::for_scripts(
        "job",
        in_full::to_json(std::slice::from_ref(&job.judged), &visit.config, zone)[0].take(),
    ));
    if run.has_started() {
        parts.extend(figures(visit, &job)?);
    }
    parts.push(Part::for_people(
        "About this job",
        html! { (facts(visit, &job)) (actions(visit, &job)?) },
    ));
    if job.attempts.len() > 1 {
        parts.push(Part::grid(
            "attempts",
            "All attempts with this id",
            Grid::of(Table::of(ATTEMPT, &job.attempts), Source::Portal.none("")),
        ));
    }
    parts.extend(notes::part(visit, &job.topic(), Some(job.link(visit, Some("notes"))))?);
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
        ("State", "", job.state.as_ref().map(state_in_words)),
        ("Submitted", "", time(job.submit)),
        ("Start", "", time(job.start)),
        ("Elapsed", "", run.elapsed_secs().filter(|_| has_run).map(length_of_time)),
        ("Time limit", "", job.time_limit_secs().map(length_of_time)),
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

fn actions(visit: &Visit, job: &OneJob) -> Result<Markup, Refusal> {
    Ok(html! {
        div.controls {
            @if visit.is_or_is_staff(&job.stored.job.user) { a.chip href=(job.link(visit, Some("script"))) { "Script and submit line" } }
            a.chip href=(job.link(visit, Some("bundle"))) { "Support bundle" }
        }
        @if job.judged.run.has_started() { (compare::offer(visit, job)?) }
    })
}

/// Says in one line whose job it is, and how large.
fn subtitle(OneJob { judged, .. }: &OneJob) -> Markup {
    let (run, job) = (&judged.run, &judged.run.job);
    let gpus = judged.gpus().filter(|&gpus| gpus > 0).map(|gpus| count(gpus, "GPU"));
    let elapsed = run.elapsed_secs().filter(|_| run.has_started()).map(length_of_time);
    let words = [Some(job.user.clone()), job.state.as_ref().map(state_in_words), gpus, elapsed];
    html! { p.soft.subtitle { bdi { (Vec::from_iter(words.into_iter().flatten()).join(" · ")) } } }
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
