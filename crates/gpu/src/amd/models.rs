//! AMD's models, by their PCI device ids. The names are those of libdrm's list.

const NAMES: [(u64, &str); 11] = [
    (0x7408, "MI250X"),
    (0x740c, "MI250X / MI250"),
    (0x740f, "MI210"),
    (0x74a0, "MI300A"),
    (0x74a1, "MI300X"),
    (0x74a2, "MI308X"),
    (0x74a5, "MI325X"),
    (0x74a8, "MI308X HF"),
    (0x74a9, "MI300X HF"),
    (0x75a0, "MI350X"),
    (0x75a3, "MI355X"),
];

fn known_name(device_id: u64) -> Option<&'static str> {
    NAMES.iter().find(|(id, _)| *id == device_id).map(|&(_, name)| name)
}

pub fn name(device_id: u64) -> String {
    match known_name(device_id) {
        Some(name) => format!("AMD Instinct {name}"),
        None => format!("AMD GPU {device_id:#06x}"),
    }
}

/// Only these are measured. Other models' sensors differ, and so do those of a virtual function.
pub fn is_known(device_id: u64) -> bool {
    known_name(device_id).is_some()
}

/// Each die is a PCI device of its own, and the first one's sensor measures both.
pub fn has_two_dies(device_id: u64) -> bool {
    matches!(device_id, 0x7408 | 0x740c)
}

pub fn is_apu(device_id: u64) -> bool {
    device_id == 0x74a0
}
