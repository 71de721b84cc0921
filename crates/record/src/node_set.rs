//! Which of a job's nodes a tally covers.

use serde::{Deserialize, Serialize};

/// Positions in the job's node list, as sorted, inclusive, separate ranges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeSet(Vec<(u32, u32)>);

impl NodeSet {
    pub fn single(position: u32) -> Self {
        Self(vec![(position, position)])
    }

    pub fn count(&self) -> u64 {
        let size = |&(first, last): &(u32, u32)| u64::from(last.saturating_sub(first)) + 1;
        self.0.iter().map(size).sum()
    }

    pub fn contains(&self, position: u32) -> bool {
        let next = self.0.partition_point(|&(_, last)| last < position);
        self.0.get(next).is_some_and(|&(first, _)| first <= position)
    }

    pub fn union(&self, other: &Self) -> Self {
        let mut ranges = [self.0.as_slice(), other.0.as_slice()].concat();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(ranges)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.union(other).count() == self.count()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.union(other).count() < self.count() + other.count()
    }
}
