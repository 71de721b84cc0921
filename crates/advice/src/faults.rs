//! Faults in words.

use gpuacct_record::{Fault, FaultKind, Harm};
use jiff::tz::TimeZone;

use crate::format::{self, count};

pub fn fault_label(fault: &Fault) -> &'static str {
    match (fault.harm(), fault.kind) {
        (_, FaultKind::ImexDown | FaultKind::ImexFailed | FaultKind::ImexNoChannel) => {
            "NVLink between nodes"
        }
        (_, FaultKind::LinkDown | FaultKind::LinkErrors) => "Network fault",
        (Harm::Corrected, _) => "Corrected by the hardware",
        (Harm::Hardware, _) => "Hardware fault",
        (Harm::Driver, _) => "Driver or firmware fault",
        (Harm::Application, _) if fault.shared => "Fault of a program on a shared GPU",
        (Harm::Application, _) => "Application fault",
        (Harm::Unclear, _) => "Fault",
    }
}

/// Says what happened, where and when.
pub fn describe_fault(fault: &Fault, zone: &TimeZone) -> String {
    let what = match fault.kind {
        FaultKind::GpuLost => "GPU lost".to_owned(),
        FaultKind::Xid => {
            let times = (fault.count > 1).then(|| format!(", {} times,", fault.count));
            let code = format::or_unknown(fault.xid.map(|code| code.to_string()));
            format!("Xid {code}{}", times.unwrap_or_default())
        }
        FaultKind::EccUncorrected => count(fault.count, "uncorrected ECC error"),
        FaultKind::OomKill => count(fault.count, "out-of-memory kill"),
        FaultKind::RemappedRows => count(fault.count, "remapped memory row"),
        FaultKind::NvlinkErrors => count(fault.count, "NVLink error"),
        FaultKind::EccCorrected => count(fault.count, "ECC error"),
        FaultKind::PcieReplays => count(fault.count, "PCIe replay"),
        FaultKind::ImexDown => "the IMEX domain was not up".to_owned(),
        FaultKind::ImexFailed => "the IMEX service could not be started or stopped".to_owned(),
        FaultKind::ResetRequired => "GPU in need of a reset".to_owned(),
        FaultKind::ImexNoChannel => "there was no IMEX channel device".to_owned(),
        FaultKind::LinkDown => format!("a link went down {}", count(fault.count, "time")),
        FaultKind::LinkErrors => count(fault.count, "link error"),
        FaultKind::Other => count(fault.count, "error"),
    };
    let gpu = fault.gpu.map(|gpu| format!(" GPU {gpu}")).unwrap_or_default();
    let time = format::or_unknown(format::time(fault.time, zone));
    format!("{what} on {}{gpu} at {time}", fault.node)
}

/// Says what NVIDIA's driver means by an Xid. The words fit after "Xid 79 means that".
pub(crate) fn xid_meaning(xid: u64) -> &'static str {
    match xid {
        46 => "the GPU stopped answering",
        48 | 171 | 172 => "the GPU's memory had an error that it could not correct",
        54 => "a power cable of the GPU is not connected",
        62 => "a controller inside the GPU halted",
        64 => "the GPU could not replace a faulty part of its memory",
        74 | 144..=150 => "an NVLink between GPUs failed",
        79 => "the GPU fell off the bus",
        94 | 95 | 140 => "a memory error in the GPU spoilt a program's data",
        109 => "the GPU hung while it switched between programs",
        110 => "the GPU's firmware reported a security fault",
        119 => "the GPU's firmware did not answer",
        120 => "the GPU's firmware failed",
        143 => "the GPU could not be started",
        _ => "the GPU failed, and needs a reset",
    }
}
