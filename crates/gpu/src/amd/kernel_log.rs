//! amdgpu's faults in the kernel's log.
//!
//! Other lines of the driver's hold a program's name, which is the user's text. So each message is
//! known by its start.

use gpuacct_record::FaultKind;

use crate::logged::Event;

/// Takes a text such as `amdgpu 0000:c1:00.0: amdgpu: GPU reset(2) failed`.
pub fn event(text: &str) -> Option<Event> {
    let (address, message) = text.strip_prefix("amdgpu ")?.split_once(": ")?;
    let (pci, _function) = address.split_once('.')?;
    // Older kernels name the driver a second time.
    let kind = kind(message.strip_prefix("amdgpu: ").unwrap_or(message))?;
    Some(Event {
        pci: pci.to_owned(),
        xid: 0,
        kind: Some(kind),
        severity: None,
        instance: None,
        may_be_graphics: true,
    })
}

fn kind(message: &str) -> Option<FaultKind> {
    if message.starts_with("device lost from bus") {
        return Some(FaultKind::GpuLost);
    }
    if let Some(rest) = message.strip_prefix("GPU reset(") {
        let outcome = after_number(rest)?.strip_prefix(") ")?;
        let failed = outcome.starts_with("failed").then_some(FaultKind::ResetFailed);
        return failed.or(outcome.starts_with("succeeded").then_some(FaultKind::GpuReset));
    }
    is_uncorrected_error(without_place(message)).then_some(FaultKind::EccUncorrected)
}

/// Skips the event's number and the die, as in `{12}socket: 0, die: 1, `.
fn without_place(message: &str) -> &str {
    let after = |text, before, after: &str| {
        Some(
            after_number(str::strip_prefix(text, before)?)?
                .strip_prefix(after)?
                .trim_start_matches([',', ' ']),
        )
    };
    let message = after(message, "{", "}").unwrap_or(message);
    after(message, "socket: ", "").and_then(|rest| after(rest, "die: ", "")).unwrap_or(message)
}

/// The driver also logs each die's total, whether or not that die has had an error.
fn is_uncorrected_error(message: &str) -> bool {
    let counted = after_number(message).filter(|_| !message.starts_with('0'));
    let is_counted = counted.is_some_and(|rest| {
        let rest = rest.strip_prefix(" new").unwrap_or(rest);
        let place = rest.strip_prefix(" uncorrectable hardware errors detected in ");
        place.is_some_and(|place| !place.starts_with("total"))
    });
    let block = message.strip_suffix(" RAS poison consumption is issued!");
    let block = block.map(|start| start.strip_prefix("GPU reset for ").unwrap_or(start));
    // An MI300 counts a spoilt word of memory only as deferred, and logs when a program reads it.
    let is_consumed = message.starts_with("poison is consumed by ");
    let is_worn_out = message.strip_prefix("Saved bad pages ").and_then(after_number);
    is_counted
        || is_consumed
        || is_worn_out.is_some_and(|rest| rest.starts_with(" reaches threshold"))
        || block.is_some_and(|block| !block.contains(' '))
        || message
            .to_lowercase()
            .starts_with("uncorrectable hardware error(errevent_athub_interrupt)")
}

fn after_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    (rest.len() < text.len()).then_some(rest)
}

#[cfg(test)]
mod tests {
    use FaultKind::{EccUncorrected, GpuLost, GpuReset, ResetFailed};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The kernel's own wordings, from 6.12 and 7.2.
    const MESSAGES: [(&str, Option<FaultKind>); 19] = [
        ("device lost from bus!", Some(GpuLost)),
        ("GPU reset(2) failed", Some(ResetFailed)),
        ("GPU reset(12) failed with error -62", Some(ResetFailed)),
        ("GPU reset(1) succeeded!", Some(GpuReset)),
        ("GPU reset begin!. Source:  1", None),
        ("GPU reset succeeded, trying to resume", None),
        ("{5}poison is consumed by client 10, kick off gpu reset flow", Some(EccUncorrected)),
        ("Saved bad pages 129 reaches threshold value 128", Some(EccUncorrected)),
        ("VRAM is lost due to GPU reset!", None),
        (
            "{7}socket: 0, die: 1, 2 new uncorrectable hardware errors detected in umc block",
            Some(EccUncorrected),
        ),
        (
            "{7} socket: 0, die: 1, 1 new uncorrectable hardware errors detected in gfx block",
            Some(EccUncorrected),
        ),
        (
            "socket: 3, die: 0 10 uncorrectable hardware errors detected in umc block",
            Some(EccUncorrected),
        ),
        ("1 uncorrectable hardware errors detected in sdma block", Some(EccUncorrected)),
        (
            "{3}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
            Some(EccUncorrected),
        ),
        ("{4}GPU reset for gfx RAS poison consumption is issued!", Some(EccUncorrected)),
        ("{4} sdma RAS poison consumption is issued!", Some(EccUncorrected)),
        (
            "{7}socket: 0, die: 2, 3 uncorrectable hardware errors detected in total in umc block",
            None,
        ),
        ("socket: 0, die: 0 0 uncorrectable hardware errors detected in umc block", None),
        ("socket: 0, die: 0, 5 new correctable hardware errors detected in umc block", None),
    ];

    #[test]
    fn each_wording_is_read_with_the_drivers_name_once_or_twice() {
        for (message, kind) in MESSAGES {
            for again in ["", "amdgpu: "] {
                let event = event(&format!("amdgpu 0001:c1:00.0: {again}{message}"));
                let found = event.map(|event| (event.pci, event.kind.unwrap()));
                assert_eq!(found, kind.map(|kind| ("0001:c1:00".to_owned(), kind)), "{message}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_programs_name_is_never_taken_for_a_fault(nth in 0..MESSAGES.len(), noise in "\\PC{0,12}") {
            let name = format!("{noise}{}", MESSAGES[nth].0);
            for start in [" in process ", " Process ", "[gfxhub0] retry page fault for process "] {
                let found = event(&format!("amdgpu 0000:c1:00.0: amdgpu: {start}{name}"));
                prop_assert!(found.is_none());
            }
            event(&format!("amdgpu {noise}: {name}"));
        }
    }
}
