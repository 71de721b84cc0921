//! A page as HTML.

use gpuacct_views::table::Cell;
use gpuacct_views::{calendar, glossary};
use maud::{DOCTYPE, Markup, html};
use serde_json::{Value, json};

use super::grid::{Grid, in_words, part_class};
use super::model::{Body, Page, Part};
use super::{assets, freshness, menu, terms, wording};
use crate::site::now;
use crate::visit::{ALL_CLUSTERS, Visit};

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
                (menu::banner(visit))
                main #main data-time=(in_words(visit, &Cell::Time(now()))) data-refresh-secs=[is_live.then_some(visit.config.portal.refresh_secs)] {
                    h1 { bdi { (title) } }
                    (cluster_choice(visit))
                    @for notice in freshness::notices(visit).iter().filter(|_| may_know) { p.card.stale data-key="notice" { (notice) } }
                    @for row in parts.chunk_by(|a, b| a.is_half && b.is_half) {
                        @if row.len() > 1 { div.row.halves { @for one in row { (part(visit, one)) } } } @else { (part(visit, &row[0])) }
                    }
                }
                footer.soft {
                    @if let Some(time) = visit.portal.history.age().as_of.filter(|_| may_know) {
                        "Figures as of " (in_words(visit, &Cell::Time(time))) ". "
                    }
                    "Times are in " (calendar::zone_name(&visit.portal.site.zone, now())) ". A dash is an unknown figure. "
                    a href=(visit.link(&["api", "openapi.json"], &[])) { "API" }
                    @if visit.user.is_some() { " · " a href=(visit.link(&["tokens"], &[])) { "Tokens for scripts" } }
                }
            }
        }
    };
    page.into_string()
}

/// Another cluster's job or node of the same name is another thing, so those pages lead to their list.
fn cluster_choice(visit: &Visit) -> Markup {
    let (clusters, page) =
        (visit.portal.clusters(), visit.path.split('/').nth(1).unwrap_or_default());
    let to = |name: &str| match page {
        "compare" => visit.link(&["jobs"], &[("cluster", name)]),
        "jobs" | "nodes" if !visit.subject.is_empty() => visit.link(&[page], &[("cluster", name)]),
        _ => visit.again_from_the_start(&[("cluster", name)]),
    };
    let is_all = visit.clusters.len() > 1;
    html! { @if clusters.len() > 1 && !visit.clusters.is_empty() && visit.mistake.is_none() && !matches!(page, "public" | "notes" | "tokens") {
        div.controls #clusters role="group" aria-label="Cluster" {
            @for cluster in &clusters {
                @let is_chosen = !is_all && visit.clusters[0].number == cluster.number;
                a.chip href=(to(cluster.other_name.as_deref().unwrap_or_default())) aria-current=[is_chosen.then_some("true")] { bdi { (cluster.name()) } }
            }
            a.chip href=(to(ALL_CLUSTERS)) aria-current=[is_all.then_some("true")] { "All clusters" }
        }
    } }
}

fn part(visit: &Visit, part @ Part { key, title, hint, body, .. }: &Part) -> Markup {
    let content = match body {
        Body::Grid(grid) => grid.html(visit, key, title),
        Body::Chart(kind, grid, more) => chart(visit, part, (kind, grid, more)),
        Body::Tiles(grid) => tiles(visit, key, grid),
        Body::Other(markup, _) => markup.clone(),
    };
    let grid = body.grid().filter(|grid| !grid.table.rows.is_empty());
    html! {
        @if title.is_empty() { (content) } @else {
            section.card id=[Some(key).filter(|key| !key.is_empty())] data-key=(title) {
                div.heading {
                    h2 { (title) }
                    @if let Some(grid) = grid {
                        (explanations(key, title, grid))
                        a.soft href=(visit.again_from_the_start(&[("csv", key)])) aria-label={ (title) " as CSV" } { "CSV" }
                    }
                }
                @if !hint.is_empty() { p.soft { (hint) } }
                (content)
            }
        }
    }
}

/// A finger can't rest on a heading to get its tooltip.
fn explanations(key: &str, title: &str, grid: &Grid) -> Markup {
    let has_parts = grid.table.columns.iter().any(|column| column.key == "unmeasured_gpu_hours");
    html! {
        button popovertarget={ "terms-" (key) } aria-label={ "Terms of " (title) } { "Terms" }
        dl popover id={ "terms-" (key) } tabindex="0" {
            @for (_, column) in grid.in_sight() {
                @if let Some(meaning) = terms::meaning(column.key) { dt { (wording::heading(column)) } dd { (meaning) } }
            }
            @for part in gpuacct_record::Part::ALL.into_iter().filter(|_| has_parts) {
                dt { span.swatch.(part_class(part)) {} (glossary::word_for(part)) }
                dd { (terms::meaning(&format!("{}_gpu_hours", part.name())).unwrap_or_default()) }
            }
        }
    }
}

/// The table under a chart has the same figures and links, for a keyboard or a screen reader.
fn chart(
    visit: &Visit,
    Part { key, title, .. }: &Part,
    (kind, grid, more): (&str, &Grid, &Value),
) -> Markup {
    let links: Vec<_> = grid.table.rows.iter().map(|row| grid.link_of(visit, row, 0)).collect();
    let mut figures = json!({"rows": grid.table, "zone": gpuacct_views::pages::zone_at(Some(now()), &visit.portal.site.zone), "links": links});
    more.as_object().into_iter().flatten().for_each(|(name, value)| figures[name] = value.clone());
    html! {
        @if !links.is_empty() || more.is_object() { div data-chart=(kind) data-figures=(figures) {} }
        @if links.is_empty() { (grid.html(visit, key, title)) } @else {
            details open[grid.order.is_some()] { summary { "Show as a table" } (grid.html(visit, key, title)) }
        }
    }
}

fn tiles(visit: &Visit, key: &str, grid: &Grid) -> Markup {
    html! {
        @for row in &grid.table.rows { div.tiles data-key=(key) { @for (place, column) in grid.in_sight() {
            @let id = format!("term-{key}-{}", column.key);
            div.card data-key=(column.key) {
                p.soft { button.term popovertarget=(id) { (wording::heading(column)) } }
                p popover id=(id) { (terms::meaning(column.key).unwrap_or_default()) }
                @if row[place] == Cell::Unknown { p.big.missing { "unknown" } } @else { p.big { (grid.cell(visit, row, place)) } }
            }
        } } }
        @if !grid.table.notes.is_empty() { p.soft data-key=(key) { (grid.table.notes.join(" ")) } }
    }
}
