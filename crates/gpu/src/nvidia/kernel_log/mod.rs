//! NVIDIA's errors in the kernel's log. The gravest ones often never reach NVML's listener, and only
//! the log gives a severity.

pub mod instances;
mod message;

use gpuacct_record::{FaultKind, Severity, xid_has_severity};

use self::message::Message;
use crate::logged::{BURST_SECS, Event, Subject};

const PROGRAM_ENDED: u64 = 45;
pub const FELL_OFF_BUS: u64 = 79;

pub fn event(text: &str, now: i64, subject: &mut Subject) -> Option<Event> {
    let of = |pci, xid, kind| Event {
        pci,
        xid,
        kind,
        severity: None,
        instance: None,
        may_be_graphics: false,
    };
    let lost = |pci| of(pci, FELL_OFF_BUS, Some(FaultKind::GpuLost));
    Some(match message::parse(text)? {
        Message::Xid { pci, instance, code, severity } => {
            Event { severity, instance, ..of(pci, code, None) }
        }
        Message::Aborted { pci, instance, cause } if xid_has_severity(cause) => {
            Event { severity: Some(Severity::Aborted), instance, ..of(pci, cause, None) }
        }
        Message::Aborted { pci, instance, .. } => {
            Event { instance, ..of(pci, PROGRAM_ENDED, None) }
        }
        Message::Sxid { code, severity } => {
            Event { severity, ..of(String::new(), code, Some(FaultKind::Nvswitch)) }
        }
        Message::FellOffBus { pci } => lost(pci),
        Message::AboutGpu { pci } => {
            *subject = Some((pci, now));
            return None;
        }
        Message::ThatGpuFellOffBus => {
            lost(subject.take().filter(|(_, at)| now - at <= BURST_SECS)?.0)
        }
    })
}
