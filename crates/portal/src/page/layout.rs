//! A page as HTML.

use gpuacct_views::table::{Cell, DATA_ONLY, Table};
use maud::{DOCTYPE, Markup, html};
use serde_json::json;

use super::grid::{Grid, in_words};
use super::model::{Body, Page, Part};
use super::{assets, forms, freshness};
use crate::scope::Scope;
use crate::visit::{ALL_CLUSTERS, Visit};

const FOR_STAFF: [(&str, &str); 9] = [
    ("cluster", "Cluster now"),
    ("usage", "Usage"),
    ("demand", "Demand"),
    ("users", "Users"),
    ("nodes", "Nodes"),
    ("software", "Software"),
    ("mig", "MIG"),
    ("warnings", "Warnings"),
    ("notes", "Notes"),
];

pub fn message(visit: &Visit, title: &str, text: &str) -> String {
    let parts = vec![Part::for_people("", html! { div.card { p { (text) } } })];
    html(visit, &Page { title: title.to_owned(), is_live: false, parts })
}

pub fn html(visit: &Visit, Page { title, is_live, parts }: &Page) -> String {
    let asset = |name| visit.link(&["assets", name], &[("v", &assets::VERSION)]);
    let may_know = visit.user.is_some() || visit.config.portal.public;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · gpuacct" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("portal.css"));
                script defer src=(asset("portal.js")) {}
            }
            body {
                (banner(visit))
                main #main data-refresh-secs=[is_live.then_some(visit.config.portal.refresh_secs)] {
                    h1 { bdi { (title) } }
                    (cluster_choice(visit))
                    @for notice in freshness::notices(visit).iter().filter(|_| may_know) { p.card.stale { (notice) } }
                    @for row in parts.chunk_by(|a, b| a.is_half && b.is_half) {
                        @if row.len() > 1 { div.row.halves { @for one in row { (part(visit, one)) } } } @else { (part(visit, &row[0])) }
                    }
                }
                footer.soft {
                    @if let Some(time) = visit.portal.history.age().as_of.filter(|_| may_know) {
                        "Figures as of " (in_words(visit, &Cell::Time(time))) ". "
                    }
                    "A dash is an unknown figure. "
                    a href=(visit.link(&["api", "openapi.json"], &[])) { "API" }
                }
            }
        }
    };
    page.into_string()
}

fn banner(visit: &Visit) -> Markup {
    let mut pages = Vec::new();
    if let Some(user) = &visit.user {
        let only_mine = if visit.sees_others() { user } else { "" };
        pages.extend([
            (visit.link(&["jobs"], &[("user", only_mine)]), "My jobs"),
            (visit.link(&["users", user], &[]), "My efficiency"),
        ]);
    }
    let others = [("jobs", "All jobs"), ("accounts", "Accounts")]
        .into_iter()
        .filter(|_| visit.sees_others());
    let public = [("public", "The cluster")]
        .into_iter()
        .filter(|_| visit.portal.scope() == Scope::AllJobs)
        .filter(|_| !visit.role.is_staff && (visit.user.is_some() || visit.config.portal.public));
    let others = others.chain(FOR_STAFF.into_iter().filter(|_| visit.role.is_staff)).chain(public);
    pages.extend(others.map(|(path, name)| (visit.link(&[path], &[]), name)));
    let places =
        [visit.again_with(&[]), format!("{}{}", visit.root, visit.path.trim_start_matches('/'))];
    let here = places.iter().find(|place| pages.iter().any(|(link, _)| link == *place));
    html! { header.banner {
        a.skip href="#main" { "Skip to the content" }
        a.brand href=(visit.root) { "gpuacct" }
        nav aria-label="Pages" { @for (link, name) in &pages { a href=(link) aria-current=[(here == Some(link)).then_some("page")] { (name) } } }
        @match &visit.user {
            Some(user) => {
                bdi.soft { (user) }
                @if visit.can_log_out { (forms::post(visit, &visit.link(&["logout"], &[]), html! { button { "Log out" } })) }
            }
            None => a href=(visit.link(&["login"], &[])) { "Log in" },
        }
    } }
}

/// Another cluster's job or node of the same name is another thing, so those pages lead to their list.
fn cluster_choice(visit: &Visit) -> Markup {
    let (clusters, page) =
        (visit.portal.clusters(), visit.path.split('/').nth(1).unwrap_or_default());
    let to = |name: &str| match page {
        "compare" => visit.link(&["jobs"], &[("cluster", name)]),
        "jobs" | "nodes" if !visit.subject.is_empty() => visit.link(&[page], &[("cluster", name)]),
        _ => visit.again_with(&[("cluster", name), ("page", ""), ("queue_page", "")]),
    };
    let is_all = visit.clusters.len() > 1;
    html! { @if clusters.len() > 1 && !visit.clusters.is_empty() && !matches!(page, "public" | "notes") {
        div.controls #clusters role="group" aria-label="Cluster" {
            @for cluster in &clusters {
                @let is_chosen = !is_all && visit.clusters[0].number == cluster.number;
                a.chip href=(to(cluster.other_name.as_deref().unwrap_or_default())) aria-current=[is_chosen.then_some("true")] { bdi { (cluster.name()) } }
            }
            a.chip href=(to(ALL_CLUSTERS)) aria-current=[is_all.then_some("true")] { "All clusters" }
        }
    } }
}

fn part(visit: &Visit, Part { key, title, hint, body, .. }: &Part) -> Markup {
    let (content, has_rows) = match body {
        Body::Grid(grid) => (grid.html(visit, title), !grid.table.rows.is_empty()),
        Body::Chart(kind, grid) => (chart(visit, kind, title, grid), !grid.table.rows.is_empty()),
        Body::Tiles(table) => (tiles(visit, table), false),
        Body::Other(markup, _) => (markup.clone(), false),
    };
    html! { @if title.is_empty() { (content) } @else {
        section.card id=[Some(key).filter(|key| !key.is_empty())] {
            div.heading {
                h2 { (title) }
                @if has_rows && !key.is_empty() { a.soft href=(visit.again_with(&[("csv", key)])) aria-label={ (title) " as CSV" } { "CSV" } }
            }
            @if !hint.is_empty() { p.soft { (hint) } }
            (content)
        }
    } }
}

/// The table under a chart has the same figures and links, for a keyboard or a screen reader.
fn chart(visit: &Visit, kind: &str, title: &str, grid: &Grid) -> Markup {
    let links: Vec<_> = grid.table.rows.iter().map(|row| grid.link_of(visit, row, 0)).collect();
    let zone = gpuacct_views::pages::zone_at(Some(crate::site::now()), &visit.portal.site.zone);
    html! { @if links.is_empty() { (grid.html(visit, title)) } @else {
        div data-chart=(kind) data-figures=(json!({"rows": grid.table, "links": links, "zone": zone, "subject": visit.subject})) {}
        details { summary { "Show as a table" } (grid.html(visit, title)) }
    } }
}

fn tiles(visit: &Visit, table: &Table) -> Markup {
    let cells = table.columns.iter().zip(table.rows.iter().flatten());
    html! { div.tiles { @for (column, cell) in cells.filter(|(column, _)| column.rank != DATA_ONLY) {
        div.card { p.soft { (column.heading) } p.big.missing[*cell == Cell::Unknown] { (in_words(visit, cell)) } }
    } } @for note in &table.notes { p.soft { (note) } } }
}
