use gpusim::amd::table::Figures;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn figures() -> impl Strategy<Value = Figures> {
    let dies = prop::sample::select(vec![(1, 8), (2, 4), (3, 2), (4, 1), (8, 1)]).prop_flat_map(
        |(partitions, dies)| {
            prop::collection::vec(prop::collection::vec(0..=100_u64, dies), partitions)
        },
    );
    (0..=100_u64, 0..=100_u64, 0..2000_u64, 0..u64::MAX, dies).prop_map(
        |(busy_pct, memory_pct, watts, energy, dies_pct)| Figures {
            busy_pct,
            memory_pct,
            watts,
            energy,
            dies_pct,
        },
    )
}

#[test]
fn a_field_of_all_ones_is_unknown() {
    let ones = Figures {
        busy_pct: 0xffff,
        memory_pct: 0xffff,
        watts: 0xffff,
        energy: u64::MAX,
        dies_pct: vec![],
    };
    for revision in 3..=9 {
        let table = Table::parse(&ones.table(revision)).unwrap();
        let figures = [
            table.busy_pct,
            table.memory_busy_pct,
            table.watts,
            table.millijoules,
            table.partition_busy_pct(0, 1),
        ];
        assert_eq!(figures, [None; 5], "1.{revision}");
    }
}

#[test]
fn energy_counts_in_65536ths_of_a_joule() {
    let table = Figures { energy: 3 << 15, ..Figures::default() }.table(3);
    assert_eq!(Table::parse(&table).unwrap().millijoules, Some(1500));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_revision_gives_back_what_was_written(figures in figures(), revision in 3..=9_u8) {
        let table = Table::parse(&figures.table(revision)).unwrap();
        prop_assert_eq!(
            [table.busy_pct, table.memory_busy_pct, table.watts, table.millijoules],
            [figures.busy_pct, figures.memory_pct, figures.watts, millijoules(figures.energy)].map(Some)
        );
        for (partition, dies) in figures.dies_pct.iter().enumerate() {
            let mean = dies.iter().sum::<u64>().div_ceil(dies.len() as u64);
            prop_assert_eq!(table.partition_busy_pct(partition, dies.len()), Some(mean).filter(|_| revision >= 6));
        }
        prop_assert_eq!(table.partition_busy_pct(figures.dies_pct.len(), figures.dies_pct[0].len()), None);
    }

    #[test]
    fn a_table_that_is_cut_resized_or_of_another_revision_gives_nothing(
        figures in figures(),
        revision in 3..=9_u8,
        cut in any::<prop::sample::Index>(),
        other in any::<[u8; 2]>(),
    ) {
        let whole = figures.table(revision);
        let mut part = whole[..cut.index(whole.len())].to_vec();
        prop_assert_eq!(Table::parse(&part), None);
        if let Some(size) = (part.len() as u16).to_le_bytes().get(..part.len().min(2)) {
            part[..size.len()].copy_from_slice(size);
        }
        prop_assert_eq!(Table::parse(&part), None);
        for header in [other, [1, other[1]], [other[0], revision]] {
            let table = [&whole[..2], &header, &whole[4..]].concat();
            prop_assert_eq!(Table::parse(&table).is_some(), header == [1, revision]);
        }
    }

    #[test]
    fn no_bytes_make_it_panic_or_give_over_100_per_cent(
        figures in figures(),
        revision in 3..=9_u8,
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..60),
        (partition, dies) in (0..70_usize, 0..70_usize),
    ) {
        let mut bytes = figures.table(revision);
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        let table = Table::parse(&bytes).unwrap_or_default();
        prop_assert!(table.busy_pct.max(table.memory_busy_pct).max(table.partition_busy_pct(partition, dies)) <= Some(100));
    }
}
