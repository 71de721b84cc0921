//! A stretch of time.

/// It runs from `start` up to `end`, which is the next period's first second. Both are epoch seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub start: i64,
    pub end: i64,
}

impl Period {
    /// An end that is `None` is left open.
    pub fn between(start: Option<i64>, end: Option<i64>) -> Self {
        Self { start: start.unwrap_or(i64::MIN), end: end.unwrap_or(i64::MAX) }
    }

    pub fn secs(self) -> u64 {
        self.end.saturating_sub(self.start).max(0) as u64
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let both = Self { start: self.start.max(other.start), end: self.end.min(other.end) };
        (both.start < both.end).then_some(both)
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}
