//! Writes `gpu_metrics`. It lays the fields out in their order as a C compiler would, so it shares
//! no offset with the reader.

/// Each field has a name if we fill it, the bytes of one value, and the number of its values.
type Field = (&'static str, usize, usize);

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub busy_pct: u64,
    pub memory_pct: u64,
    pub watts: u64,
    /// In units of 2^-16 J.
    pub energy: u64,
    /// For each partition, how busy each of its dies is.
    pub dies_pct: Vec<Vec<u64>>,
}

const START: [Field; 4] = [("", 2, 3), ("watts", 2, 1), ("busy", 2, 1), ("memory", 2, 1)];
const COUNTERS: [Field; 2] = [("energy", 8, 1), ("", 8, 1)];

fn fields(revision: u8) -> Vec<Field> {
    let gap = |bytes, count| ("", bytes, count);
    let (links, clocks) = ([gap(2, 4), gap(4, 2), gap(8, 5)], [gap(8, 1), gap(2, 21)]);
    let partitions = |jpeg: usize, sums: usize| {
        let one = [gap(8, 0), ("dies", 4, 8), gap(2, jpeg + 4), gap(8, 8 * sums)];
        [&[("partitions", 2, 1)][..], &one.repeat(8), &[gap(4, 1)]].concat()
    };
    let later = |link_states| {
        [
            &COUNTERS[..],
            &[gap(4, 7)],
            &links,
            &[gap(4, 2), gap(8, 16), gap(2, link_states)],
            &clocks,
        ]
        .concat()
    };
    match revision {
        3 => vec![
            gap(2, 6),
            ("busy", 2, 1),
            ("memory", 2, 1),
            gap(2, 1),
            ("watts", 2, 1),
            COUNTERS[0],
            gap(8, 1),
            gap(2, 14),
            gap(4, 1),
            gap(2, 4),
            gap(4, 2),
            gap(2, 4),
            gap(8, 1),
            gap(2, 4),
            gap(8, 1),
        ],
        4 => [
            &START[..],
            &[gap(2, 4)],
            &COUNTERS,
            &[gap(4, 2)],
            &links,
            &[gap(8, 16)],
            &clocks,
            &[gap(2, 1)],
        ]
        .concat(),
        5 => [
            &START[..],
            &[gap(2, 36)],
            &COUNTERS,
            &[gap(4, 2)],
            &links,
            &[gap(4, 2), gap(8, 16)],
            &clocks,
            &[gap(2, 1)],
        ]
        .concat(),
        6 => [&START[..], &later(0), &partitions(32, 1)].concat(),
        7 => [&START[..], &[gap(8, 1)], &later(9), &partitions(32, 2)].concat(),
        8 => [&START[..], &[gap(8, 1)], &later(9), &partitions(40, 5)].concat(),
        _ => panic!("revision 1.{revision} has no fixed layout"),
    }
}

impl Figures {
    /// All that we don't fill is all ones, as the driver leaves it.
    pub fn table(&self, revision: u8) -> Vec<u8> {
        let mut table = vec![0, 0, 1, revision];
        if revision == 9 {
            self.add_tagged(&mut table)
        } else {
            self.add_fixed(&mut table, revision)
        }
        let size = table.len() as u16;
        table[..2].copy_from_slice(&size.to_le_bytes());
        table
    }

    fn add_fixed(&self, table: &mut Vec<u8>, revision: u8) {
        let mut partitions = self.dies_pct.iter().cloned();
        for (name, bytes, count) in fields(revision) {
            let values = match name {
                "busy" => vec![self.busy_pct],
                "memory" => vec![self.memory_pct],
                "watts" => vec![self.watts],
                "energy" => vec![self.energy],
                "partitions" => vec![self.dies_pct.len() as u64],
                "dies" => partitions.next().unwrap_or_default(),
                _ => Vec::new(),
            };
            table.resize(table.len().next_multiple_of(bytes), 0xff);
            add(table, &values, bytes, count);
        }
        table.resize(table.len().next_multiple_of(8), 0xff);
    }

    fn add_tagged(&self, table: &mut Vec<u8>) {
        // Each has its id, the bytes of one value, the number of its values, and those that we fill.
        let tags: [(u64, usize, usize, &[u64]); 9] = [
            (0, 2, 1, &[45]),
            (3, 2, 1, &[self.watts]),
            (4, 2, 1, &[self.busy_pct]),
            (5, 2, 1, &[self.memory_pct]),
            (7, 8, 1, &[self.energy]),
            (8, 8, 1, &[]),
            (29, 8, 8, &[]),
            (40, 4, 8, &self.dies_pct.concat()),
            (41, 2, 40, &[]),
        ];
        table.extend((tags.len() as u32).to_le_bytes());
        for (id, bytes, count, values) in tags {
            let unsigned_type = u64::from(bytes.ilog2()) * 2;
            table.extend((unsigned_type << 20 | id << 10 | count as u64).to_le_bytes());
            add(table, values, bytes, count);
        }
    }
}

fn add(table: &mut Vec<u8>, values: &[u64], bytes: usize, count: usize) {
    for nth in 0..count {
        table.extend(&values.get(nth).unwrap_or(&u64::MAX).to_le_bytes()[..bytes]);
    }
}
