//! Who reports to whom. Nodes are their positions in the job's list, and the first is the root.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Tree {
    pub nodes: u32,
    pub fan_in: u32,
}

impl Tree {
    pub fn parent(self, node: u32) -> Option<u32> {
        Some(node.checked_sub(1)? / self.fan_in)
    }

    pub fn children(self, node: u32) -> Range<u32> {
        self.below(&(node..node + 1))
    }

    /// Gives the node itself, and then each level under it.
    pub fn levels(self, node: u32) -> impl Iterator<Item = Range<u32>> {
        let levels =
            std::iter::successors(Some(node..node + 1), move |level| Some(self.below(level)));
        levels.take_while(|level| !level.is_empty())
    }

    fn below(self, level: &Range<u32>) -> Range<u32> {
        let first_child =
            |node: u32| node.saturating_mul(self.fan_in).saturating_add(1).min(self.nodes);
        first_child(level.start)..first_child(level.end)
    }
}
