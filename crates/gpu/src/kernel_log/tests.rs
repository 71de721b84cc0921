use gpuacct_record::{Blame, Harm, Ticket};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::nvidia::kernel_log::event;

const REGISTERS: &str = "XC0 i0 Link 03 (0x0409a0c2 0x00000008 0x00000001 0x00000000)";
const NOW: i64 = 1000;

fn xid(rest: &str) -> String {
    format!("NVRM: Xid (PCI:0000:c0:00): {rest}")
}

fn xid_of_instance(instance: u32, rest: &str) -> String {
    format!("NVRM: Xid (PCI:0000:c0:00 GPU-I:{instance:02} GPU-CI:00): {rest}")
}

fn heard(code: u64) -> Fault {
    Fault { gpu: Some(0), ..Fault::of_xid(code, None, NOW - 3, "n1".into()) }
}

fn log_of(lines: &[impl AsRef<str>]) -> LoggedFaults {
    let mut log = LoggedFaults::default();
    lines.iter().for_each(|line| _ = log.add(&format!("4,1,2,-;{}", line.as_ref()), NOW));
    log
}

/// The faults of a job that has those instances of GPU 0, or else all of it.
fn faults_of(instances: &[u32], heard: &[Fault], log: &LoggedFaults) -> Vec<Fault> {
    let mut usage = NodeUsage { faults: heard.to_vec(), ..NodeUsage::default() };
    usage.node.name = "n1".into();
    let whole = instances.is_empty().then_some(None);
    for instance in instances.iter().copied().map(Some).chain(whole) {
        let uuid = if instance.is_some() { "MIG-1" } else { "GPU-1" }.to_owned();
        usage.node.per_gpu.push(Gpu { uuid, ..Gpu::default() });
        let pci = Some("0000:c0:00.0".to_owned());
        usage.course.tickets.push(Ticket { pci, instance, ..Ticket::default() });
    }
    let checkpoint = serde_json::to_string(log).unwrap();
    serde_json::from_str::<LoggedFaults>(&checkpoint).unwrap().add_to(&mut usage);
    usage.faults.sort();
    usage.faults
}

fn told(instances: &[u32], heard: &[Fault], lines: &[impl AsRef<str>]) -> Vec<String> {
    let tell = |fault: &Fault| {
        let code = fault.xid.or(fault.sxid).map(|code| format!(" {code}")).unwrap_or_default();
        let bystander = if fault.bystander { " bystander" } else { "" };
        format!("{}{code} {}{bystander}", fault.kind, fault.blame_name())
    };
    faults_of(instances, heard, &log_of(lines)).iter().map(tell).collect()
}

#[test]
fn only_the_kernels_own_lines_are_read() {
    let read = |record| LoggedFaults::default().add(record, NOW);
    assert!(read("4,812,5090,-;NVRM: Xid (PCI:0000:CB:00): 109, pid=7"));
    assert!(read("4,1,2,-,caller=T7;NVRM: Xid (0009:01:00): 31"));
    for record in [
        "12,1,2,-;NVRM: Xid (PCI:0000:cb:00): 79, from a process",
        "12,1,2,-;NVRM: GPU 0000:c0:00.0: GPU has fallen off the bus.",
        "11,1,2,-;nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48",
        "6,1,2,-;a.out[7]: ;NVRM: Xid (PCI:0000:cb:00): 79, a program's name",
        "6,1,2,-;nvidia-nvswitch[7]: SXid (PCI:0000:06:00.0): 20034, Fatal, a program's name",
        "4,1,2,-;NVRM: GPU 0000:c0:00.0: name=GPU has fallen off the bus",
    ] {
        assert!(!read(record), "{record}");
    }
}

#[test]
fn an_nvlink_xid_has_the_class_of_its_lines_severity() {
    for (line, class) in [
        (format!("145, RLW_RXPIPE Nonfatal {REGISTERS}"), "corrected"),
        (format!("145, pid=7, name=ray::WorkerDict, RLW_RXPIPE Nonfatal {REGISTERS}"), "corrected"),
        (
            format!("145, pid='<unknown>', name=<unknown>, RLW_REMAP  Fatal   {REGISTERS}"),
            "hardware",
        ),
        ("145, pid=7, name=a Fatal".to_owned(), "unclear"),
        ("145, in words that no driver has yet".to_owned(), "unclear"),
    ] {
        for heard in [&[][..], &[heard(145)]] {
            assert_eq!(told(&[], heard, &[xid(&line)]), [format!("xid 145 {class}")], "{line}");
        }
    }
    assert_eq!(told(&[], &[heard(145)], &[""]), ["xid 145 unclear"]);
}

#[test]
fn a_fatal_error_after_a_harmless_one_keeps_its_own_time() {
    let mut log = log_of(&[xid(&format!("149, NETIR_BER_EVENT Nonfatal {REGISTERS}"))]);
    log.add(&format!("4,1,2,-;{}", xid(&format!("149, NETIR Fatal {REGISTERS}"))), NOW + 900);
    let faults = faults_of(&[], &[Fault { count: 2, ..heard(149) }], &log);
    let faults: Vec<_> =
        faults.iter().map(|fault| (fault.harm(), fault.time, fault.count)).collect();
    assert_eq!(faults, [(Harm::Hardware, NOW + 900, 1), (Harm::Corrected, NOW - 3, 1)]);
}

#[test]
fn a_nonfatal_error_for_which_the_driver_ended_a_program_was_not_harmless() {
    let ended = xid("45, pid=7, name=python3, Ch 00000001 caused by previous Xid 145");
    let after =
        |severity| [xid(&format!("145, RLW_SRC_TRACK {severity} {REGISTERS}")), ended.clone()];
    assert_eq!(told(&[], &[heard(145)], &after("Nonfatal")), ["xid 145 unclear"]);
    assert_eq!(told(&[], &[heard(145)], &after("Fatal")), ["xid 145 hardware"]);
    assert_eq!(
        told(&[], &[], &[xid("45, pid=7, name=python3, Ch 00000001")]),
        ["xid 45 corrected"]
    );
}

#[test]
fn a_gpu_that_fell_off_the_bus_is_one_fault_in_any_wording() {
    let plain = "NVRM: GPU 0000:c0:00.0: GPU has fallen off the bus.";
    let long = [
        "NVRM: The NVIDIA GPU 0000:c0:00.0",
        "NVRM: (PCI ID: 10de:2330) installed in this system has",
        "NVRM: fallen off the bus and is not responding to commands.",
    ];
    let lost = Fault {
        gpu: Some(0),
        ..Fault::of_node(Blame::Hardware, FaultKind::GpuLost, NOW, "n1".into())
    };
    for lines in [
        &[plain][..],
        &["NVRM: GPU at 0000:C0:00.0 has fallen off the bus."],
        &[&long.join("\\x0a")],
        &long,
    ] {
        assert_eq!(told(&[], &[], lines), ["gpu_lost hardware"], "{lines:?}");
        assert_eq!(told(&[1], std::slice::from_ref(&lost), lines), ["gpu_lost hardware"]);
    }
    let with_xid = [&xid("79, GPU has fallen off the bus."), plain];
    assert_eq!(told(&[], &[heard(79)], &with_xid), ["xid 79 hardware"]);
    assert_eq!(told(&[], &[heard(79)], &[plain]), ["xid 79 hardware"]);
    for lines in [&[&*plain.replace("c0", "c1")][..], &long[..2], &long[1..]] {
        assert_eq!(told(&[], &[], lines), [""; 0], "{lines:?}");
    }
}

#[test]
fn a_switchs_error_counts_once_and_is_not_yet_the_jobs() {
    let lines = [
        "20034, Fatal, Link 48 LTSSM Fault Up",
        "20034, Severity 1 Engine instance 48 Sub-engine instance 00",
        "20034, Data {0x10000000, 0x10000000}",
        "12028, Non-fatal, Link 32 egress non-posted PRIV error (First)",
        "10004, NVSWITCH Temperature 102C | TSENSE WARN Threshold 102C",
        "26006, SOE HALTED",
    ];
    let lines = lines.map(|line| format!("nvidia-nvswitch1: SXid (PCI:0000:06:00.0): {line}"));
    let classes = ["20034 hardware", "26006 unclear", "12028 corrected"];
    assert_eq!(told(&[], &[], &lines), classes.map(|class| format!("nvswitch {class} bystander")));
}

#[test]
fn a_contained_error_is_its_instances_alone_with_all_that_comes_with_it() {
    let counted = Fault { kind: FaultKind::EccUncorrected, xid: None, ..heard(48) };
    let heard = [heard(94), heard(48), counted];
    let lines =
        [xid("48, pid=7, DBE"), xid_of_instance(5, "94, pid=7, Contained: SM (0x1). RST: No")];
    let hit = ["xid 48 hardware", "xid 94 hardware", "ecc_uncorrected hardware"];
    assert_eq!(told(&[5], &heard, &lines), hit);
    assert_eq!(told(&[4, 5], &heard, &lines), hit);
    assert_eq!(told(&[4], &heard, &lines), [""; 0]);
    assert_eq!(faults_of(&[5], &heard, &log_of(&lines))[1].instance, Some(5));
    // Nothing shows that these were contained.
    assert_eq!(told(&[4], &heard[1..], &lines[..1]), [hit[0], hit[2]]);
    let long_before = Fault { time: NOW - 600, ..heard[2].clone() };
    assert_eq!(told(&[4], &[long_before], &lines), [hit[2]]);
}

#[test]
fn an_uncontained_error_hits_every_instance_and_an_unplaced_one_accuses_none() {
    for line in [xid("95, pid=7, Uncontained: LTC TAG"), xid_of_instance(5, "95, Uncontained")] {
        let faults = faults_of(&[3, 4], &[heard(95)], &log_of(&[line]));
        assert_eq!(faults, [heard(95)]);
    }
    assert_eq!(told(&[4], &[], &[xid("94, Contained: MMU")]), ["xid 94 hardware bystander"]);
    assert_eq!(told(&[], &[], &[xid("94, Contained: MMU")]), ["xid 94 hardware"]);
    assert_eq!(told(&[4], &[heard(13)], &[xid("13, pid=7"), xid("45, pid=7")]), [""; 0]);
    assert_eq!(told(&[4], &[], &[xid_of_instance(4, "13, pid=7")]), ["xid 13 application"]);
    let placed = Fault { instance: Some(4), ..heard(94) };
    for line in [xid("94, Contained"), xid_of_instance(5, "94, Contained")] {
        assert_eq!(told(&[4], std::slice::from_ref(&placed), &[line]), ["xid 94 hardware"]);
    }
}

#[test]
fn a_storm_leaves_room_for_a_failure() {
    let mut lines: Vec<_> =
        (0..200).map(|instance| xid_of_instance(instance, "13, pid=7")).collect();
    lines.push(xid("79, GPU has fallen off the bus."));
    assert_eq!(log_of(&lines).entries.len(), MAX_KEPT);
    assert_eq!(told(&[], &[], &lines)[0], "xid 79 hardware");
}

#[test]
fn an_earlier_releases_checkpoint_opens() {
    let checkpoint = r#"[{"pci":"0000:c0:00","xid":79,"first":997,"last":999,"count":1}]"#;
    assert_eq!(faults_of(&[], &[], &serde_json::from_str(checkpoint).unwrap()), [heard(79)]);
}

/// Text from the words that the parser looks for.
fn likely_text() -> impl Strategy<Value = String> {
    let words = vec![
        "Fatal",
        "Nonfatal",
        " ",
        ",",
        ", ",
        "(",
        ")",
        "): ",
        ";",
        " GPU-I:05",
        " XC0",
        "\\x0a",
        "é",
        "name=",
        " caused by previous Xid 145",
        "NVRM: ",
        "Xid (",
        "GPU ",
        "0000:c0:00",
        ".0",
        "79",
        "The NVIDIA GPU ",
        "fallen off the bus",
        "nvidia-nvswitch0: SXid (",
        "99999999999999999999",
    ];
    prop::collection::vec(prop::sample::select(words), 0..9).prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_programs_name_changes_nothing(
        name in likely_text(),
        code in prop::sample::select(vec![13, 45, 94, 145]),
        words in prop::sample::select(vec![
            format!("RLW_RXPIPE Nonfatal {REGISTERS}"),
            format!("RLW_REMAP Fatal {REGISTERS}"),
            "Ch 00000008".to_owned(),
            "Contained: SM (0x1)".to_owned(),
            String::new(),
        ]),
    ) {
        let read = |name| event(&xid(&format!("{code}, pid=7, name={name}, {words}")), NOW, &mut None);
        prop_assert!(read("python3").is_some());
        prop_assert_eq!(read(&name), read("python3"));
    }

    #[test]
    fn no_text_after_another_beginning_is_a_fault_and_none_panics(text in likely_text()) {
        for start in ["", "NVRM: ", "NVRM: Xid (", "nvidia-nvswitch0: SXid ("] {
            let log = log_of(&[format!("{start}{text}")]);
            prop_assert!(faults_of(&[], &[], &log).len() <= 1);
            let forged = format!("a.out[7]: {start}{text}");
            prop_assert!(log_of(&[forged]).entries.is_empty());
        }
    }
}
