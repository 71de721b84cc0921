//! Each GPU as a small square, by node.

use gpuacct_views::table::{Cell, Table};
use maud::{Markup, html};

use crate::page::{Source, links, terms};
use crate::visit::Visit;

/// Nobody can take in more squares than these.
const MOST_NODES: usize = 500;
/// If there are more, a node is shown only if it has a GPU in one of these states, the gravest first.
const OF_CONCERN: [&str; 3] = ["faulty", "waiting", "idle"];

pub const STATES: [(&str, &str); 9] = [
    ("working", "Working"),
    ("waiting", "Waiting"),
    ("idle", "Idle in a job"),
    ("shared", "Shared"),
    ("unknown", "In a job, no figures"),
    ("free", "Free"),
    ("faulty", "Failed"),
    ("down", "Down"),
    ("busy", "Busy"),
];

pub struct Gpu<'a> {
    cluster: &'a str,
    node: &'a str,
    index: Option<u64>,
    pub state: &'a str,
    job: Option<&'a String>,
}

impl<'a> Gpu<'a> {
    /// The table is that of `gpuacct now --nodes`.
    pub fn all_in(cluster: &'a str, table: &'a Table) -> impl Iterator<Item = Self> {
        let [node, gpu, state, jobs] =
            ["node", "gpu", "state", "jobs"].map(|key| table.place(key).unwrap_or_default());
        let text = |cell: &'a Cell| if let Cell::Text(text) = cell { text.as_str() } else { "" };
        table.rows.iter().map(move |row| Self {
            cluster,
            node: text(&row[node]),
            index: if let Cell::Count(index) = row[gpu] { Some(index) } else { None },
            state: text(&row[state]),
            job: if let Cell::List(ids) = &row[jobs] { ids.first() } else { None },
        })
    }
}

/// A keyboard stops at each node, whose page has its GPUs and their jobs.
pub fn html(visit: &Visit, gpus: &[Gpu]) -> Markup {
    let mut nodes =
        Vec::from_iter(gpus.chunk_by(|a, b| (a.cluster, a.node) == (b.cluster, b.node)));
    let all = nodes.len();
    if all > MOST_NODES {
        let concern = |own: &&[Gpu]| {
            OF_CONCERN.iter().position(|state| own.iter().any(|gpu| gpu.state == *state))
        };
        nodes.retain(|own| concern(own).is_some());
        nodes.sort_by_cached_key(concern);
        nodes.truncate(MOST_NODES);
    }
    let is_met = |state: &str| nodes.iter().copied().flatten().any(|gpu| gpu.state == state);
    html! {
        @if all == 0 { p { (Source::Nodes.none("Slurm shows no node with GPUs.").words(visit)) } }
        @if nodes.len() < all { p.soft { "Of " (all) " nodes, these are the first " (nodes.len()) " with a GPU that has failed, waits or is idle in a job." } }
        div.map { @for own in &nodes {
            @let Gpu { cluster, node, .. } = own[0];
            @let page = visit.link(&["nodes", node], &[("cluster", cluster)]);
            div data-key={ (cluster) "/" (node) } {
                a href=(page) { @if visit.clusters.len() > 1 { (cluster) "/" } (node) }
                @for gpu in *own {
                    a.gpu.(gpu.state) tabindex="-1" href=(gpu.job.map_or(page.clone(), |id| links::to_job(visit, Some(cluster), id, None)))
                        title={ "GPU" @if let Some(index) = gpu.index { " " (index) } ": " (gpu.state) @if let Some(id) = gpu.job { ", job " (id) } } {}
                }
            }
        } }
        div.legend { @for (state, name) in STATES.into_iter().filter(|(state, _)| is_met(state)) { span title=[terms::meaning(state)] { span.gpu.(state) {} (name) } } }
    }
}
