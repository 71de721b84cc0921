//! Sorts jobs into bands by their waste, so that the worst are found without reading the others.
//!
//! A widest band ends at four times its start. It has eight parts, and each of those has eight too.

use super::words::Field;

const PARTS: u32 = 8;
const NARROWEST_IN_A_DOUBLING: f64 = 32.0;
const WIDEST: u32 = PARTS * PARTS;
/// The widest bands go from 256 GPU-seconds to 136 GPU-years.
const FIRST: u32 = 4 * WIDEST;
const END: u32 = 16 * WIDEST;

/// Both numbers count narrowest bands.
#[derive(Clone, Copy)]
pub struct Band {
    start: u32,
    width: u32,
}

impl Band {
    /// A job that wasted hardly anything is in no band.
    pub fn all_holding(wasted_secs: u64) -> impl Iterator<Item = Self> {
        let place = (((wasted_secs as f64).log2() * NARROWEST_IN_A_DOUBLING) as u32).min(END - 1);
        let band = move |width| Self { start: place - place % width, width };
        [WIDEST, PARTS, 1].into_iter().filter(move |_| place >= FIRST).map(band)
    }

    /// The least wasteful comes first.
    pub fn widest() -> impl Iterator<Item = Self> {
        (FIRST..END).step_by(WIDEST as usize).map(|start| Self { start, width: WIDEST })
    }

    /// The least wasteful comes first.
    pub fn parts(self) -> Option<impl Iterator<Item = Self>> {
        let width = self.width / PARTS;
        let part = move |nth| Self { start: self.start + nth * width, width };
        (width > 0).then(|| (0..PARTS).map(part))
    }

    pub fn least_secs(self) -> u64 {
        (f64::from(self.start) / NARROWEST_IN_A_DOUBLING).exp2().ceil() as u64
    }

    pub fn word(self, field: &Field) -> String {
        field.word(&format!("{}+{}", self.start, self.width))
    }
}
