//! Faults in words.

use gpuacct_record::{Blame, Fault, FaultKind, Harm, xid_meaning};
use jiff::tz::TimeZone;

use crate::format::{self, count};

pub fn fault_label(fault: &Fault) -> &'static str {
    match (fault.harm(), fault.kind) {
        (_, FaultKind::ImexDown | FaultKind::ImexFailed | FaultKind::ImexNoChannel) => {
            "NVLink between nodes"
        }
        (_, FaultKind::LinkDown | FaultKind::LinkErrors) => "Network fault",
        (Harm::Corrected, _) if fault.blame != Blame::Hardware => "Harmless message of the driver",
        (Harm::Corrected, _) => "Corrected by the hardware",
        (Harm::Hardware, _) if fault.bystander => "Hardware fault, not known to have hit this job",
        (Harm::Hardware, _) => "Hardware fault",
        (Harm::Driver, _) => "Driver or firmware fault",
        (Harm::Application, _) if fault.shared => "Fault of a program on a shared GPU",
        (Harm::Application, _) => "Application fault",
        (_, FaultKind::GpuReset) => "Reset by the driver, which a program can cause",
        (Harm::Unclear, _) => "Fault",
    }
}

/// Says what happened, where and when.
pub fn describe_fault(fault: &Fault, zone: &TimeZone) -> String {
    let what = match fault.kind {
        FaultKind::GpuLost => "GPU lost".to_owned(),
        FaultKind::Xid => with_code("Xid", fault.xid, fault.count),
        FaultKind::Nvswitch if fault.harm() == Harm::Hardware => {
            with_code("an NVSwitch failed with SXid", fault.sxid, fault.count)
        }
        FaultKind::Nvswitch => with_code("an NVSwitch reported SXid", fault.sxid, fault.count),
        FaultKind::EccUncorrected => count(fault.count, "uncorrected ECC error"),
        FaultKind::OomKill => count(fault.count, "out-of-memory kill"),
        FaultKind::RemappedRows => count(fault.count, "remapped memory row"),
        FaultKind::NvlinkErrors => count(fault.count, "NVLink error"),
        FaultKind::EccCorrected => count(fault.count, "ECC error"),
        FaultKind::PcieReplays => count(fault.count, "PCIe replay"),
        FaultKind::ImexDown => "the IMEX domain was not up".to_owned(),
        FaultKind::ImexFailed => "the IMEX service could not be started or stopped".to_owned(),
        FaultKind::ResetRequired => "GPU in need of a reset".to_owned(),
        FaultKind::ResetFailed => "failed reset".to_owned(),
        FaultKind::GpuReset => count(fault.count, "reset"),
        FaultKind::ImexNoChannel => "there was no IMEX channel device".to_owned(),
        FaultKind::LinkDown => format!("a link went down {}", count(fault.count, "time")),
        FaultKind::LinkErrors => count(fault.count, "link error"),
        FaultKind::Other => count(fault.count, "error"),
    };
    let gpu = fault.gpu.map(|gpu| format!(" GPU {gpu}")).unwrap_or_default();
    let time = format::or_unknown(format::time(fault.time, zone));
    let instance = fault.instance.map(|id| format!(" MIG instance {id}")).unwrap_or_default();
    format!("{what} on {}{gpu}{instance} at {time}", fault.node)
}

/// Says in a few words what a failure of a GPU means.
pub fn fault_meaning(fault: &Fault) -> Option<&'static str> {
    let meaning = match fault.kind {
        FaultKind::Xid => xid_meaning(fault.xid?),
        FaultKind::GpuLost => "the GPU no longer answers",
        FaultKind::ResetRequired => "the driver asks for a reset of the GPU",
        FaultKind::ResetFailed => "the driver could not reset the GPU",
        FaultKind::EccUncorrected => "the GPU's memory had an error that it could not correct",
        _ => return None,
    };
    (fault.harm() <= Harm::Driver).then_some(meaning)
}

/// Works like [`describe_fault`], and adds what a failure means.
pub fn explain_fault(fault: &Fault, zone: &TimeZone) -> String {
    let meaning = fault_meaning(fault).map(|meaning| format!(": {meaning}"));
    describe_fault(fault, zone) + &meaning.unwrap_or_default()
}

fn with_code(words: &str, code: Option<u64>, count: u64) -> String {
    let times = if count > 1 { format!(", {count} times,") } else { String::new() };
    format!("{words} {}{times}", format::or_unknown(code.map(|code| code.to_string())))
}
