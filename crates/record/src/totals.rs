//! Each declared figure, merged over a job's nodes or GPUs.
//!
//! A total counts the nodes or GPUs that are in it. That is how a figure that some of them lack,
//! perhaps because they run an earlier version, is known to be too low.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Details, Figure, Gpu, Host, Merge, Node, Scope, figures};

/// One figure for the whole job.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Total {
    pub figure: &'static Figure,
    pub value: u64,
    /// How many nodes or GPUs are in it.
    pub from: u64,
    /// Whether those are all that the job had.
    pub is_whole: bool,
}

/// Totals on their way through the merge, by name. Each carries its own rule, so a node can merge
/// and pass on figures that only later versions declare.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subtotals(BTreeMap<Cow<'static, str>, Subtotal>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Subtotal {
    merge: Merge,
    /// For a mean this is the sum, so that merging stays exact.
    value: u64,
    from: u64,
}

impl Subtotal {
    fn result(self) -> Option<u64> {
        match self.merge {
            Merge::Sum | Merge::Largest => Some(self.value),
            Merge::Mean => self.value.saturating_add(self.from / 2).checked_div(self.from),
            Merge::Other => None,
        }
    }
}

impl Subtotals {
    pub fn of(nodes: &[Node]) -> Self {
        let mut totals = Self::default();
        for node in nodes {
            for (figure, value) in node.figures().chain(node.per_gpu.iter().flat_map(Gpu::figures))
            {
                totals.add(figure.name.into(), Subtotal { merge: figure.merge, value, from: 1 });
            }
        }
        totals
    }

    pub fn value(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.result()
    }

    /// Gives a total only if that many nodes or GPUs are in it.
    pub fn value_of_all(&self, name: &str, all: u64) -> Option<u64> {
        self.0.get(name).filter(|subtotal| subtotal.from >= all)?.result()
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, more)| self.add(name, more));
    }

    fn add(&mut self, name: Cow<'static, str>, more: Subtotal) {
        if more.merge == Merge::Other {
            return;
        }
        let kept = self.0.entry(name).or_insert(Subtotal { value: 0, from: 0, ..more });
        kept.from = kept.from.saturating_add(more.from);
        kept.value = match kept.merge {
            Merge::Largest => kept.value.max(more.value),
            _ => kept.value.saturating_add(more.value),
        };
    }

    /// Fills in `totals` and `totals_from`. The record's nodes and GPUs must be counted already.
    pub fn store_in(&self, details: &mut Details) {
        for (name, subtotal) in &self.0 {
            let Some(value) = subtotal.result() else { continue };
            details.totals.insert(name.to_string(), value);
            let figure = figures().iter().find(|figure| figure.name == name);
            if figure.map(|figure| details.reporting(figure.scope)) != Some(subtotal.from) {
                details.totals_from.insert(name.to_string(), subtotal.from);
            }
        }
    }
}

impl Details {
    /// The job's figures that are known, in the order of [`figures`].
    ///
    /// A record of one node, or from an earlier version, stores no totals. They are then merged
    /// from the nodes and GPUs that it has.
    pub fn known_totals(&self) -> Vec<Total> {
        let of_kept_nodes = Subtotals::of(&self.per_node);
        let total = |figure: &'static Figure| {
            let all = self.reporting(figure.scope);
            let (value, from) = match self.totals.get(figure.name) {
                Some(&value) => (value, self.totals_from.get(figure.name).copied().unwrap_or(all)),
                None => {
                    let subtotal = of_kept_nodes.0.get(figure.name)?;
                    (subtotal.result()?, subtotal.from)
                }
            };
            Some(Total {
                figure,
                value,
                from,
                is_whole: from >= all && self.reported >= self.nodes,
            })
        };
        figures().iter().filter_map(total).collect()
    }

    /// Gives the nodes' figures for the whole job. A figure is unknown if some node lacks it, or if
    /// it covers other jobs too.
    pub fn own_host(&self) -> Host {
        let mut host = match &self.per_node[..] {
            _ if self.reported < self.nodes => return Host::default(),
            [only] if self.nodes == 1 => only.host.clone().unwrap_or_default(),
            _ => {
                let mut host = Host::default();
                host.change(|figure, _| {
                    let is_whole = !self.totals_from.contains_key(figure.name);
                    self.totals.get(figure.name).copied().filter(|_| is_whole)
                });
                host
            }
        };
        host.keep_own();
        host
    }

    /// How many nodes reported, or how many GPUs those nodes had.
    fn reporting(&self, scope: Scope) -> u64 {
        match scope {
            Scope::Node => self.reported,
            Scope::Gpu => self.gpus.unwrap_or_default(),
        }
    }
}

impl Host {
    /// Forgets the figures of what the job waited for, and returns whether it had any.
    pub(crate) fn drop_waits(&mut self) -> bool {
        let had_any = self.known().any(|(figure, _)| figure.explains_waits);
        self.change(|figure, value| value.filter(|_| !figure.explains_waits));
        had_any
    }

    /// Makes the figures of the whole node unknown, unless the job is known to have been alone.
    pub fn keep_own(&mut self) {
        if self.shared_nodes != Some(0) {
            self.change(|figure, value| value.filter(|_| !figure.of_whole_node));
        }
    }
}
