//! A job's ranks on all its nodes, grouped by where they are.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Process;
use crate::place::Place;
use crate::process::plain;
use crate::ranks::{self, Kind};

/// Besides the largest group, the smallest ones are named.
const ODD_GROUPS: usize = 2;
const MEMBERS_NAMED: usize = 3;
const COLUMNS: usize = 100;

/// Nodes of different versions exchange this, so a field may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Whereabouts {
    groups: Vec<(Place, Vec<Member>)>,
    /// How many of the job's nodes gave no answer.
    pub silent_nodes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Member {
    rank: Option<u32>,
    node: String,
    pid: u32,
    kind: Kind,
}

impl Whereabouts {
    pub fn of_node(node: &str, processes: &[Process]) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (process, rank) in ranks::pick(processes) {
            let pid = process.pid;
            let member = Member { rank, node: plain(node), pid, kind: ranks::kind(process) };
            groups.entry(Place::of(process)).or_default().push(member);
        }
        Self { groups: groups.into_iter().collect(), silent_nodes: 0 }
    }

    pub fn add(&mut self, other: Self) {
        self.groups.extend(other.groups);
        self.silent_nodes += other.silent_nodes;
    }

    /// Says where the ranks are, in a few lines. `is_hung` says that they are known to wait.
    pub fn lines(&self, is_hung: bool) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        for sentence in self.sentences(is_hung) {
            match lines.last_mut().filter(|line| line.len() + sentence.len() < COLUMNS) {
                Some(line) => *line += &format!(" {sentence}"),
                None => lines.push(sentence),
            }
        }
        lines
    }

    fn sentences(&self, is_hung: bool) -> Vec<String> {
        let groups = self.of_workers();
        let members = || groups.iter().flat_map(|(_, members)| members);
        // Numbers that repeat are those of several steps, or of launchers.
        let ranks: Option<BTreeSet<_>> = members().map(|member| member.rank).collect();
        let names =
            Names { has_ranks: ranks.is_some_and(|ranks| ranks.len() == members().count()) };
        let Some((largest, others)) = groups.split_first() else { return Vec::new() };
        let (unnamed, odd) = others.split_at(others.len().saturating_sub(ODD_GROUPS));
        let words = |place: &Place| {
            place.words(groups.iter().map(|(other, _)| *other).filter(|other| *other != place))
        };
        let is_majority = largest.1.len() > others.first().map_or(1, |(_, next)| next.len());
        let mut sentences = Vec::new();
        for (nth, (place, members)) in [largest].into_iter().chain(odd).enumerate() {
            let subject = if nth == 0 && is_majority {
                let all = if others.is_empty() && self.silent_nodes == 0 { "All " } else { "" };
                let waits = is_hung && matches!(place, Place::Python { .. });
                format!(
                    "{all}{} {}",
                    names.count(members.len()),
                    if waits { "wait" } else { "are" }
                )
            } else {
                names.list(members)
            };
            sentences.push(format!("{subject} {}.", words(place)));
        }
        let more: usize = unnamed.iter().map(|(_, members)| members.len()).sum();
        sentences.extend((more > 0).then(|| format!("Elsewhere: {}.", names.count(more))));
        let is_unread = |(place, members): &(&Place, Vec<&Member>)| {
            matches!(place, Place::Kernel { .. })
                && members.iter().any(|member| member.kind == Kind::Python)
        };
        let which = if groups.iter().all(is_unread) { "The" } else { "Some" };
        sentences.extend(
            groups
                .iter()
                .any(is_unread)
                .then(|| format!("{which} Python stacks could not be read.")),
        );
        let plural = if self.silent_nodes == 1 { "" } else { "s" };
        sentences.extend(
            (self.silent_nodes > 0)
                .then(|| format!("{} node{plural} gave no answer.", self.silent_nodes)),
        );
        sentences
    }

    /// Gives the groups, the largest first. Beside ranks or Python, the script's other commands are
    /// left out.
    fn of_workers(&self) -> Vec<(&Place, Vec<&Member>)> {
        let members = || {
            self.groups
                .iter()
                .flat_map(|(place, members)| members.iter().map(move |member| (place, member)))
        };
        let ranked = || members().map(|(_, member)| member).filter(|member| member.rank.is_some());
        let best = members().map(|(_, member)| member.kind).max();
        // A lone task may be only a shell or a monitor, beside what the script runs itself.
        let may_be_elsewhere =
            ranked().all(|member| member.rank == Some(0) && Some(member.kind) < best);
        let works = |member: &Member| {
            member.rank.is_some() || (may_be_elsewhere && Some(member.kind) == best)
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (place, member) in members().filter(|(_, member)| works(member)) {
            groups.entry(place).or_default().push(member);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.iter_mut().for_each(|(_, members)| members.sort());
        groups.sort_by(|(_, a), (_, b)| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        groups
    }
}

/// Processes are named by their ranks where those are known, and by their ids otherwise.
struct Names {
    has_ranks: bool,
}

impl Names {
    fn count(&self, count: usize) -> String {
        let [one, several] =
            if self.has_ranks { ["rank", "ranks"] } else { ["process", "processes"] };
        format!("{count} {}", if count == 1 { one } else { several })
    }

    /// Gives a sentence's start, such as `Ranks 3 and 4 on n1 are`.
    fn list(&self, members: &[&Member]) -> String {
        let node = members.first().map(|first| &first.node);
        let node = node.filter(|&node| members.iter().all(|member| member.node == *node));
        let name = |member: &&Member| {
            let number = member.rank.filter(|_| self.has_ranks).unwrap_or(member.pid);
            if node.is_some() { number.to_string() } else { format!("{number} on {}", member.node) }
        };
        let mut named: Vec<_> = members.iter().take(MEMBERS_NAMED).map(name).collect();
        named.extend(
            (members.len() > MEMBERS_NAMED)
                .then(|| format!("{} more", members.len() - MEMBERS_NAMED)),
        );
        let (last, place) = (
            named.pop().unwrap_or_default(),
            node.map(|node| format!(" on {node}")).unwrap_or_default(),
        );
        let [one, several] =
            if self.has_ranks { ["Rank", "Ranks"] } else { ["Process", "Processes"] };
        if named.is_empty() {
            format!("{one} {last}{place} is")
        } else {
            format!("{several} {} and {last}{place} are", named.join(", "))
        }
    }
}
