//! Nodes in the shapes of real ones. Their GPUs are listed in the topology's order.

use crate::card::Card;
use crate::spec::{Accounting, GpuSpec, Slot};

/// As on real nodes, the PCI bus has them in another order than their render nodes.
pub fn mi210(node: usize, gpus: usize) -> Vec<GpuSpec> {
    let buses = [0x65, 0x45, 0x05, 0x25, 0xe5, 0xc5, 0x85, 0xa5].into_iter().take(gpus);
    (128..).zip(buses).map(|(minor, bus)| gpu(Card::Mi210, minor, whole(node, bus, 3))).collect()
}

pub fn mi250x(node: usize, modules: u32) -> Vec<GpuSpec> {
    let die = |nth: u32| {
        let sensor_bus = 0xc1 + nth / 2 * 8;
        let slot = Slot { sensor_bus, ..whole(node, sensor_bus + nth % 2 * 5, 3) };
        gpu(Card::Mi250x, 128 + nth, slot)
    };
    (0..modules * 2).map(die).collect()
}

/// Each board takes eight render nodes, however many partitions it has.
pub fn mi300(node: usize, card: Card, boards: u32, partitions: u32, revision: u8) -> Vec<GpuSpec> {
    let part = |nth: u32| {
        let (board, partition) = (nth / partitions, nth % partitions);
        let slot = Slot { partition, partitions, ..whole(node, 0x0a + board * 0x1c, revision) };
        gpu(card, 128 + board * 8 + partition, slot)
    };
    (0..boards * partitions).map(part).collect()
}

fn whole(node: usize, bus: u32, table_revision: u8) -> Slot {
    let unique_id = 0xa3d0_0000_0000_0000 | u64::from(bus) << 32 | node as u64;
    Slot { bus, unique_id, partition: 0, partitions: 1, sensor_bus: bus, table_revision }
}

fn gpu(card: Card, minor: u32, slot: Slot) -> GpuSpec {
    let mut gpu = GpuSpec::h100(0, minor);
    gpu.turn_into(card);
    GpuSpec {
        uuid: format!("GPU-{:016x}", slot.unique_id),
        total_mib: gpu.total_mib.map(|mib| mib / u64::from(slot.partitions)),
        accounting: Accounting::Unsupported,
        amd: Some(slot),
        ..gpu
    }
}
