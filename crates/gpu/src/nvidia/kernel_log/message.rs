//! Reads one message of the kernel's log, as NVIDIA's drivers write them.
//!
//! An Xid's line may hold a program's name, which is the user's text. The driver's own words come
//! before and after it, so the address and the instance are read from the line's start, and the
//! severity and the cause from its end.

use gpuacct_record::{Severity, xid_has_severity};

/// These SXids have no severity in their line: a switch that shut down from heat, and one whose
/// controller halted or stopped answering.
const GRAVE_SXIDS: [u64; 3] = [10006, 26006, 26008];

/// A GPU's address is given without its function, such as `0000:cb:00`.
#[derive(Debug, PartialEq)]
pub enum Message {
    Xid {
        pci: String,
        instance: Option<u32>,
        code: u64,
        severity: Option<Severity>,
    },
    /// This is Xid 45 with the earlier Xid for which the driver ended a program.
    Aborted {
        pci: String,
        instance: Option<u32>,
        cause: u64,
    },
    Sxid {
        code: u64,
        severity: Option<Severity>,
    },
    FellOffBus {
        pci: String,
    },
    /// This begins a message of several lines, whose rest may come in later records.
    AboutGpu {
        pci: String,
    },
    /// This ends such a message.
    ThatGpuFellOffBus,
}

/// Takes a text such as `NVRM: Xid (PCI:0000:cb:00): 79, pid=7`.
pub fn parse(text: &str) -> Option<Message> {
    match text.strip_prefix("NVRM: ") {
        Some(text) => text.strip_prefix("Xid (").map_or_else(|| lost_gpu(text), xid),
        None => sxid(text.strip_prefix("nvidia-nvswitch")?),
    }
}

fn xid(text: &str) -> Option<Message> {
    let (place, rest) = text.split_once("): ")?;
    let mut place = place.trim_start_matches("PCI:").split(' ');
    let pci = address(place.next()?)?;
    let instance = match place.find_map(|word| word.strip_prefix("GPU-I:")) {
        Some(number) => Some(number.parse().ok()?),
        None => None,
    };
    let (code, rest) = rest.split_once(',').unwrap_or((rest, ""));
    let (code, words) = (code.trim().parse().ok()?, last_clause(rest));
    let cause = words.rsplit_once(" caused by previous Xid ").filter(|_| code == 45);
    if let Some(cause) = cause.and_then(|(_, cause)| cause.parse().ok()) {
        return Some(Message::Aborted { pci, instance, cause });
    }
    let severity = words.split(' ').find_map(severity).filter(|_| xid_has_severity(code));
    Some(Message::Xid { pci, instance, code, severity })
}

/// Gives what follows the last comma, without the registers in brackets. The driver puts a comma
/// after a program's name, so no part of the name is in it.
fn last_clause(text: &str) -> &str {
    let text = text.trim_end();
    let before_registers = text.strip_suffix(')').and_then(|text| text.rsplit_once('('));
    let text = before_registers.map_or(text, |(before, _)| before);
    let clause = text.rsplit(',').next().unwrap_or_default().trim();
    if clause.starts_with("name=") { "" } else { clause }
}

/// Each error is followed by lines of registers under the same code, which are no errors.
fn sxid(text: &str) -> Option<Message> {
    let text = text.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(": SXid (")?;
    let mut clauses = text.split_once("): ")?.1.split(',').map(str::trim);
    let code = clauses.next()?.parse().ok()?;
    let severity = clauses.next()?.split(' ').next().and_then(severity);
    (severity.is_some() || GRAVE_SXIDS.contains(&code)).then_some(Message::Sxid { code, severity })
}

fn lost_gpu(text: &str) -> Option<Message> {
    const FELL: &str = "fallen off the bus";
    if text.starts_with(FELL) {
        return Some(Message::ThatGpuFellOffBus);
    }
    if let Some(rest) = text.strip_prefix("The NVIDIA GPU ") {
        // The kernel keeps a message of several lines in one record, with `\x0a` between them.
        let pci = address(rest)?;
        let has_fallen = rest.contains(FELL);
        return Some(if has_fallen {
            Message::FellOffBus { pci }
        } else {
            Message::AboutGpu { pci }
        });
    }
    // The driver begins other messages in this way too, and some of them name a program.
    let (place, rest) = text.strip_prefix("GPU ")?.trim_start_matches("at ").split_once(' ')?;
    let pci = address(place)?;
    let has_fallen = rest.trim_start_matches("GPU ").strip_prefix("has ")?.starts_with(FELL);
    has_fallen.then_some(Message::FellOffBus { pci })
}

/// Reads the address with which the text begins.
fn address(text: &str) -> Option<String> {
    let numbers = text.split('.').next()?.split(':').map(|hex| u32::from_str_radix(hex, 16).ok());
    match numbers.collect::<Option<Vec<_>>>()?[..] {
        [domain, bus, device] => Some(format!("{domain:04x}:{bus:02x}:{device:02x}")),
        [bus, device] => Some(format!("0000:{bus:02x}:{device:02x}")),
        _ => None,
    }
}

fn severity(word: &str) -> Option<Severity> {
    match word {
        "Fatal" => Some(Severity::Fatal),
        "Nonfatal" | "Non-fatal" => Some(Severity::Nonfatal),
        _ => None,
    }
}
