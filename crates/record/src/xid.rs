//! What each of NVIDIA's Xid codes means, by the action that NVIDIA's catalogue gives it.
//!
//! The catalogue ends at 172. Later codes are classed by their names in the open kernel modules.

use crate::{Blame, Harm, Severity};

/// Gives `None` for a code that is unused, or that says too little to be classed. Those include the
/// engines' exceptions, for which the catalogue says only to run the program again.
pub(crate) fn class(xid: u64, severity: Option<Severity>) -> Option<(Blame, Harm)> {
    let failure = (Blame::Hardware, Harm::Hardware);
    let corrected = (Blame::Hardware, Harm::Corrected);
    Some(match xid {
        _ if xid_has_severity(xid) => match severity {
            Some(Severity::Fatal) => failure,
            Some(Severity::Nonfatal) => corrected,
            _ => (Blame::Unclear, Harm::Unclear),
        },
        // Check the program.
        11 | 13 | 25 | 31 | 32 | 37 | 43 | 69 | 80 => (Blame::Application, Harm::Application),
        // Reset the GPU, or restart or inspect the node.
        46 | 54 | 62 | 64 | 79 | 95 | 109 | 136 | 140 | 143 | 156 | 158 => failure,
        // Memory, a link or a controller failed, and the action depends on more than the code.
        48 | 74 | 94 | 167 | 169 | 171..=173 | 175 => failure,
        // Reset the GPU, and investigate the software.
        110 | 119 | 120 | 155 => (Blame::Hardware, Harm::Driver),
        // Ignore it, though it tells of wear.
        63 | 92 | 93 | 121 | 157 | 160 | 161 | 176 => corrected,
        // Ignore it.
        14 | 38 | 44 | 66 | 67 | 106..=108 | 137 | 141 | 152 | 153 => {
            (Blame::Unclear, Harm::Corrected)
        }
        // These only inform: of a killed program, of another Xid's cure, and of power smoothing.
        45 | 154 | 162..=165 => (Blame::Unclear, Harm::Corrected),
        // The GPU has less memory than it should, which need not have harmed a job.
        168 => (Blame::Hardware, Harm::Unclear),
        _ => return None,
    })
}

/// Whether the code stands for both fatal and harmless errors, as Blackwell's NVLink Xids do.
pub fn xid_has_severity(xid: u64) -> bool {
    (144..=150).contains(&xid)
}

/// Whether the error hits every MIG instance of its GPU, whichever of them the driver names.
pub fn xid_hits_whole_gpu(xid: u64, severity: Option<Severity>) -> bool {
    let is_failure = class(xid, severity).is_some_and(|(_, harm)| harm <= Harm::Driver);
    is_failure && !matches!(xid, 48 | 94 | 109 | 171 | 172)
}

/// Whether the error may have hit only the program that ran into it. A program can cause Xid 109.
pub(crate) fn may_be_contained(xid: u64) -> bool {
    matches!(xid, 94 | 109)
}

/// Says what NVIDIA's driver means by an Xid that failed a job. The words fit after "Xid 79 means
/// that".
pub fn xid_meaning(xid: u64) -> &'static str {
    match xid {
        46 => "the GPU stopped answering",
        48 | 171 | 172 => "the GPU's memory had an error that it could not correct",
        54 => "a power cable of the GPU is not connected",
        62 | 169 => "a controller inside the GPU halted",
        64 => "the GPU could not replace a faulty part of its memory",
        74 | 136 | 144..=150 => "an NVLink between GPUs failed",
        79 => "the GPU fell off the bus",
        94 | 95 | 140 => "a memory error in the GPU spoilt a program's data",
        109 => "the GPU hung while it switched between programs",
        110 => "the GPU's firmware reported a security fault",
        119 => "the GPU's firmware did not answer",
        120 => "the GPU's firmware failed",
        143 => "the GPU could not be started",
        155 => "software took an NVLink between GPUs down",
        158 => "the GPU timed out and can't go on",
        167 => "the GPU's link to the PCIe bus timed out",
        173 => "the link between the GPU and its CPU failed",
        175 => "the GPU's memory system failed",
        _ => "the GPU failed, and needs a reset",
    }
}
