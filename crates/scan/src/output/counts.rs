//! Notices any count in a job's output that rises, as those of progress bars do.
//!
//! This only ever spares a job, so it takes any number for a count, apart from times of day.

use serde::{Deserialize, Serialize};

use super::text::hash;

const KINDS_KEPT: usize = 16;
const NUMBERS_KEPT: usize = 6;
/// gpuacct's own warnings start so.
const OWN_LINE: &str = "gpuacct: ";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// For each kind of line, a hash of the letters before its first number, and its last numbers.
    last: Vec<(u32, Vec<u64>)>,
    pub rises: u64,
}

impl Counts {
    pub fn add(&mut self, line: &str) {
        let figures =
            line.split(|letter: char| !letter.is_ascii_digit() && !":.,".contains(letter));
        let is_time = |figure: &&str| figure.trim_matches(':').contains(':');
        let digits = figures
            .filter(|figure| !is_time(figure))
            .map(|figure| figure.split('.').next().unwrap_or_default().replace([',', ':'], ""));
        let numbers: Vec<u64> =
            digits.filter_map(|digits| digits.parse().ok()).take(NUMBERS_KEPT).collect();
        if numbers.is_empty() || line.starts_with(OWN_LINE) {
            return;
        }
        let letters = line.bytes().take_while(|byte| !byte.is_ascii_digit());
        let kind = hash(letters.filter(u8::is_ascii_alphabetic));
        if let Some(at) = self.last.iter().position(|(known, _)| *known == kind) {
            let (_, before) = self.last.remove(at);
            self.rises += u64::from(numbers.iter().zip(before).any(|(now, then)| *now > then));
        }
        self.last.insert(0, (kind, numbers));
        self.last.truncate(KINDS_KEPT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rises(lines: &[&str]) -> u64 {
        let mut counts = Counts::default();
        lines.iter().for_each(|line| counts.add(line));
        counts.rises
    }

    #[test]
    fn a_bar_or_a_count_of_any_name_rises_and_a_heartbeat_does_not() {
        for lines in [
            ["Evaluating:   0%|  | 1/900 [00:06<?]", "Evaluating:   0%|▏ | 2/900 [00:12<1:29:48]"],
            ["wrote 999 of 4,000 a.png", "wrote 1,000 of 4,000 b.png"],
            ["2026-12-31 10:00:01,120 served: 7", "2026-12-31 10:00:09,003 served: 8"],
        ] {
            assert_eq!(rises(&lines), 1, "{lines:?}");
        }
        for lines in [
            ["2026-12-31 10:00:01,120 alive", "2026-12-31 10:00:09,999 alive"],
            ["Thu Dec 31 10:00:01 UTC 2026", "Thu Dec 31 10:01:01 UTC 2026"],
            ["gpuacct: job 7 has left 1 idle", "gpuacct: job 7 has left 2 idle"],
            ["loaded 3", "batch size 64"],
        ] {
            assert_eq!(rises(&lines), 0, "{lines:?}");
        }
    }
}
