//! The events that the kernel describes for a unit such as a memory controller.
//!
//! The perf-event2 crate can't read a field that is in two pieces, as on Sapphire Rapids, nor an
//! event that leaves a field unset.

use std::path::Path;

use gpuacct_os::read;

/// The `type` and `config` that perf_event_open takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnitEvent {
    pub unit: u32,
    pub config: u64,
}

/// An event reads as `event=0x05,umask=0xcf`, and the unit's `format` has a file for each field.
pub fn event(unit: &Path, name: &str) -> Option<UnitEvent> {
    let mut config = 0;
    for term in read::text(&unit.join("events").join(name))?.trim().split(',') {
        let (field, value) = term.split_once("=0x")?;
        let format = read::text(&unit.join("format").join(field))?;
        config |= place(u64::from_str_radix(value, 16).ok()?, &format)?;
    }
    Some(UnitEvent { unit: read::number(&unit.join("type"))?.try_into().ok()?, config })
}

/// Spreads a value over the bits of a format such as `config:8-15,32-55`, the lowest first.
fn place(mut value: u64, format: &str) -> Option<u64> {
    let mut config = 0;
    for piece in format.trim().strip_prefix("config:")?.split(',') {
        let (first, last) = piece.split_once('-').unwrap_or((piece, piece));
        for bit in first.parse().ok()?..=last.parse().ok()? {
            config |= (value & 1).checked_shl(bit)?;
            value >>= 1;
        }
    }
    (value == 0).then_some(config)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_value_fills_its_fields_pieces_in_order_or_is_refused() {
        assert_eq!(place(0x3cf, "config:8-15,32-55\n"), Some(0x3_0000_cf00));
        assert_eq!(place(1, "config:18"), Some(1 << 18));
        assert_eq!([place(0x100, "config:0-7"), place(1, "config1:0-7")], [None; 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_format_upsets_the_reader_or_adds_bits(value in 0..512_u64, format in "config:([0-9]{1,2}|4294967295|[-,]){0,8}") {
            prop_assert!(place(value, &format).is_none_or(|config| config.count_ones() <= value.count_ones()));
        }
    }
}
