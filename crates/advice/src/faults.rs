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
