//! The union of time spans, in constant space.

use gpuacct_record::Activity;
use serde::{Deserialize, Serialize};

/// A start and an end, in microseconds on the steady clock.
pub type Span = (i64, i64);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    bounds: Option<Span>,
    covered_us: u64,
    longest_gap_us: u64,
}

impl Coverage {
    /// Takes the spans of one interval. Intervals come in order.
    pub fn add(&mut self, spans: &[Span]) {
        let mut spans = spans.to_vec();
        spans.sort_unstable();
        for (from, to) in spans {
            let (_, until) = self.bounds.get_or_insert((from, from));
            self.longest_gap_us = self.longest_gap_us.max(length_us((*until, from)));
            self.covered_us += length_us((from.max(*until), to));
            *until = to.max(*until);
        }
    }

    pub fn covered_ms(&self) -> Option<u64> {
        self.bounds.map(|_| self.covered_us / 1000)
    }

    pub fn activity(&self) -> Option<Activity> {
        self.bounds.map(|(first, last)| Activity {
            first_ms: first / 1000,
            last_ms: last / 1000,
            longest_gap_ms: self.longest_gap_us / 1000,
        })
    }
}

pub fn length_us((from, to): Span) -> u64 {
    to.saturating_sub(from).max(0) as u64
}

/// Finds the largest total of amounts whose spans overlap. Spans that only touch count as one after
/// the other.
pub fn peak_together(amounts: impl IntoIterator<Item = (Span, u64)>) -> u64 {
    let edges = |((from, to), amount): (Span, u64)| {
        [(from, i128::from(amount)), (to.max(from + 1), -i128::from(amount))]
    };
    let mut edges: Vec<_> = amounts.into_iter().flat_map(edges).collect();
    edges.sort_unstable();
    let totals = edges.into_iter().scan(0, |total, (_, change)| {
        *total += change;
        Some(*total)
    });
    u64::try_from(totals.max().unwrap_or_default()).unwrap_or(u64::MAX)
}
