//! Reads `gpu_metrics`, a binary table whose layouts are in the kernel's `kgd_pp_interface.h`.
//!
//! It starts with its size, its format and its revision. A field of all ones is unknown.

#[cfg(test)]
mod tests;

/// Each partition has room for this many dies, and each GPU for this many partitions.
const SLOTS: usize = 8;

/// Where a fixed layout has its fields, in bytes from its start.
struct Layout {
    revision: u8,
    size: usize,
    /// The memory's activity follows it.
    busy: usize,
    watts: usize,
    energy: usize,
    /// The first partition's figures, and the distance to the next one's.
    partitions: Option<(usize, usize)>,
}

#[rustfmt::skip]
const LAYOUTS: [Layout; 6] = [
    Layout { revision: 3, size: 120, busy: 16, watts: 22, energy: 24, partitions: None },
    Layout { revision: 4, size: 288, busy: 12, watts: 10, energy: 24, partitions: None },
    Layout { revision: 5, size: 360, busy: 12, watts: 10, energy: 88, partitions: None },
    Layout { revision: 6, size: 1664, busy: 12, watts: 10, energy: 16, partitions: Some((312, 168)) },
    Layout { revision: 7, size: 2208, busy: 12, watts: 10, energy: 24, partitions: Some((344, 232)) },
    Layout { revision: 8, size: 3872, busy: 12, watts: 10, energy: 24, partitions: Some((344, 440)) },
];

/// This revision is a list of tagged values. These are the ids of those that we read.
const TAGGED: u8 = 9;
const WATTS: u64 = 3;
const BUSY: u64 = 4;
const MEMORY_BUSY: u64 = 5;
const ENERGY: u64 = 7;
const DIES_BUSY: u64 = 40;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub busy_pct: Option<u64>,
    pub memory_busy_pct: Option<u64>,
    /// These two are 0 on a die without a sensor.
    pub watts: Option<u64>,
    pub millijoules: Option<u64>,
    /// How busy each compute die is.
    dies_pct: Vec<Option<u64>>,
    /// Each partition takes all its slots in that list, and not just one for each of its dies.
    is_padded: bool,
}

impl Table {
    /// Gives nothing for a table that is cut, or of a revision or size that we don't know.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..number(bytes, 0, 2)? as usize)?;
        match *bytes.get(2..4)? {
            [1, TAGGED] => Self::of_tags(bytes),
            [1, revision] => {
                let fits =
                    |layout: &&Layout| (layout.revision, layout.size) == (revision, bytes.len());
                LAYOUTS.iter().find(fits).map(|layout| Self::of_layout(bytes, layout))
            }
            _ => None,
        }
    }

    fn of_layout(bytes: &[u8], layout: &Layout) -> Self {
        let dies = layout.partitions.into_iter().flat_map(|(first, distance)| {
            (0..SLOTS * SLOTS).map(move |slot| first + slot / SLOTS * distance + slot % SLOTS * 4)
        });
        Self {
            busy_pct: percent(number(bytes, layout.busy, 2)),
            memory_busy_pct: percent(number(bytes, layout.busy + 2, 2)),
            watts: number(bytes, layout.watts, 2),
            millijoules: number(bytes, layout.energy, 8).map(millijoules),
            dies_pct: dies.map(|at| percent(number(bytes, at, 4))).collect(),
            is_padded: true,
        }
    }

    /// After the count of tags, each tag gives the id, the type and the number of its values.
    fn of_tags(bytes: &[u8]) -> Option<Self> {
        let (mut table, mut at) = (Self::default(), 8);
        for _ in 0..number(bytes, 4, 4)? {
            let tag = number(bytes, at, 8)?;
            let (kind, id, count) = (tag >> 20 & 0xf, tag >> 10 & 0x3ff, (tag & 0x3ff) as usize);
            // The types are u8, i8, u16 and so on up to i64.
            let width = [1, 2, 4, 8].get(kind as usize / 2)?;
            let data = bytes.get(at + 8..at + 8 + width * count)?;
            let mut values = data.chunks(*width).map(|value| number(value, 0, *width));
            match id {
                WATTS => table.watts = values.next()?,
                BUSY => table.busy_pct = percent(values.next()?),
                MEMORY_BUSY => table.memory_busy_pct = percent(values.next()?),
                ENERGY => table.millijoules = values.next()?.map(millijoules),
                DIES_BUSY => table.dies_pct = values.map(percent).collect(),
                _ => {}
            }
            at += 8 + data.len();
        }
        (at == bytes.len()).then_some(table)
    }

    /// Gives the mean of a partition's dies, where each partition has that many.
    pub fn partition_busy_pct(&self, partition: usize, dies: usize) -> Option<u64> {
        let first = partition.checked_mul(if self.is_padded { SLOTS } else { dies })?;
        let own = self.dies_pct.get(first..first.checked_add(dies)?)?;
        let sum: u64 = own.iter().copied().sum::<Option<_>>()?;
        // One die's light work must not round to idle.
        (dies > 0).then(|| sum.div_ceil(dies as u64))
    }

    pub fn dies(&self) -> usize {
        self.dies_pct.iter().flatten().count()
    }
}

/// Reads a little-endian number of that many bytes, unless it is all ones.
fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let field = bytes.get(at..at + width).filter(|field| field.iter().any(|&byte| byte != 0xff))?;
    Some(field.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

pub fn percent(value: Option<u64>) -> Option<u64> {
    value.filter(|&pct| pct <= 100)
}

/// The counter's unit is 2^-16 J.
fn millijoules(count: u64) -> u64 {
    ((u128::from(count) * 1000) >> 16) as u64
}
