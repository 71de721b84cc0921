//! The GPUs that count as failed now, with what a repair ticket needs.

use gpuacct_advice::{explain_fault, fault_meaning};
use gpuacct_protocol::failed::FailedGpu;
use jiff::tz::TimeZone;

use crate::table::{Cell, DATA_ONLY, Field, Table};

const FIELDS: &[Field<FailedGpu>] = &[
    ("node", "Node", 0, |gpu| Cell::text(Some(&gpu.fault.node))),
    ("gpu", "GPU", 0, |gpu| Cell::of(Cell::Count, gpu.fault.gpu.map(u64::from))),
    ("kind", "Fault", DATA_ONLY, |gpu| Cell::Text(gpu.fault.kind.name())),
    ("xid", "Xid", 1, |gpu| Cell::of(Cell::Count, gpu.fault.xid)),
    ("meaning", "Meaning", 0, |gpu| Cell::text(fault_meaning(&gpu.fault))),
    ("failed_at", "Since", 2, |gpu| Cell::Time(gpu.fault.time)),
    ("serial", "Serial", 1, |gpu| Cell::text(gpu.ticket.serial.as_ref())),
    ("pci", "PCI", 3, |gpu| Cell::text(gpu.ticket.pci.as_ref())),
    ("uuid", "UUID", DATA_ONLY, |gpu| Cell::text(gpu.uuid.as_ref())),
    ("model", "Model", 5, |gpu| Cell::text(gpu.model.as_ref())),
    ("driver", "Driver", 6, |gpu| Cell::text(gpu.ticket.driver.as_ref())),
    ("vbios", "VBIOS", 7, |gpu| Cell::text(gpu.ticket.vbios.as_ref())),
    ("recovery", "Recovery", 4, |gpu| Cell::text(gpu.ticket.recovery.as_ref())),
    ("jobs", "Jobs hit", 4, |gpu| Cell::List(gpu.jobs[..].into())),
];

pub fn table(gpus: &[FailedGpu]) -> Table {
    Table::of(FIELDS, gpus)
}

/// Says in one line what happened, and which GPU to ask the vendor about.
pub fn line(FailedGpu { fault, ticket, .. }: &FailedGpu, zone: &TimeZone) -> String {
    let known = [("serial", &ticket.serial), ("PCI", &ticket.pci), ("recovery", &ticket.recovery)];
    let known =
        known.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?)));
    let known = Some(known.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty());
    explain_fault(fault, zone) + &known.map(|list| format!(" ({list})")).unwrap_or_default()
}

/// Writes what a vendor's repair ticket needs, with a line for each fact that is known.
pub fn repair_ticket(
    FailedGpu { fault, ticket, uuid, model, jobs }: &FailedGpu,
    zone: &TimeZone,
) -> String {
    let facts = [
        ("Node", Some(fault.node.clone())),
        ("GPU", fault.gpu.map(|index| index.to_string())),
        ("Model", model.clone()),
        ("Serial number", ticket.serial.clone()),
        ("PCI address", ticket.pci.clone()),
        ("UUID", uuid.clone()),
        ("Driver", ticket.driver.clone()),
        ("VBIOS", ticket.vbios.clone()),
        ("Fault", Some(explain_fault(fault, zone))),
        ("Time zone", Some(crate::calendar::zone_name(zone, fault.time))),
        ("Recovery that the driver asks for", ticket.recovery.clone()),
        ("Jobs hit", (!jobs.is_empty()).then(|| jobs.join(", "))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}\n", value?))).collect()
}

/// Gives a note for under a table.
pub(crate) fn note(gpu: &FailedGpu, zone: &TimeZone) -> String {
    format!("Failed now: {}.", line(gpu, zone))
}
