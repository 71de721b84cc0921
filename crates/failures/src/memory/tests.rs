use super::*;

const NOW: i64 = 1_000_000;

fn sound(index: u32) -> Condition {
    Condition {
        ticket: Ticket {
            gpu: index,
            serial: Some(format!("S{index}")),
            pci: Some(pci(index)),
            recovery: Some("none".to_owned()),
            ..Ticket::default()
        },
        uuid: Some(format!("GPU-{index}")),
        energy_mj: Some(5000),
        ..Condition::default()
    }
}

fn pci(index: u32) -> String {
    format!("0000:c{index}:00.0")
}

fn refused(gpu: u32, error: Error) -> Condition {
    let ticket = Ticket { gpu, ..Ticket::default() };
    Condition { ticket, error: Some(error), ..Condition::default() }
}

fn asking(action: &str, gpu: Condition) -> Condition {
    Condition { ticket: Ticket { recovery: Some(action.to_owned()), ..gpu.ticket }, ..gpu }
}

/// Each step is an update of its own, so the memory goes through its stored form.
#[derive(Default)]
struct Node(Memory);

impl Node {
    fn surveyed() -> Self {
        let mut node = Self::default();
        node.survey([sound(0), sound(1)]);
        node
    }

    fn with_xid_48() -> Self {
        let mut node = Self::surveyed();
        let fault = Fault { gpu: Some(1), ..Fault::of_xid(48, None, NOW, String::new()) };
        node.0.add_fault(&fault, &Condition { energy_mj: Some(9000), ..sound(1) }, "7", 50);
        node
    }

    fn survey<const N: usize>(&mut self, gpus: [Condition; N]) -> &mut Self {
        self.0 = serde_json::from_str(&serde_json::to_string(&self.0).unwrap()).unwrap();
        self.0.add_survey(&Survey { gpus: gpus.into(), uptime_ms: self.0.uptime_ms + 1 }, NOW);
        self
    }

    fn log(&mut self, index: u32, xid: u64, age_secs: i64) -> &mut Self {
        let (fault, last) =
            (Fault::of_xid(xid, None, NOW - age_secs, String::new()), NOW - age_secs);
        self.0.add_logged(
            LoggedFailure { pci: pci(index), fault, last, may_be_graphics: false },
            NOW,
        );
        self
    }

    fn failed(&self) -> String {
        let describe = |FailedGpu { fault, ticket, .. }: FailedGpu| {
            let what = fault.xid.map_or(fault.kind.name(), |xid| xid.to_string());
            format!("{:?} {what} {}", fault.gpu, ticket.serial.unwrap_or("-".to_owned()))
        };
        self.0.list().gpus.into_iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn a_failed_gpu_that_answers_stays_failed_until_it_shows_a_reset() {
    let used = |energy_mj| Condition { energy_mj: Some(energy_mj), ..sound(1) };
    let mut node = Node::with_xid_48();
    assert_eq!(node.survey([sound(0), used(9500)]).failed(), "Some(1) 48 S1");
    assert_eq!(node.survey([sound(0), asking("reboot", used(10))]).failed(), "Some(1) 48 S1");
    assert_eq!(node.survey([sound(0), used(20)]).failed(), "");
    assert_eq!(Node::with_xid_48().survey([sound(0), used(6000)]).failed(), "");
}

#[test]
fn a_survey_from_before_the_fault_is_no_sign_of_a_reset() {
    let mut node = Node::with_xid_48();
    node.0.add_survey(&Survey { gpus: vec![sound(0), sound(1)], uptime_ms: 49 }, NOW);
    assert_eq!(node.failed(), "Some(1) 48 S1");
}

#[test]
fn a_sound_node_is_surveyed_after_each_boot_and_then_once_an_hour() {
    let mut node = Node::surveyed();
    assert!(!node.0.is_survey_due(3_000_000) && node.0.is_survey_due(4_000_000));
    node.0.note_boot("another");
    assert!(node.0.is_survey_due(5));
}

#[test]
fn a_reboot_clears_a_gpu_only_once_it_answers_and_asks_for_nothing() {
    let after_boot = |gpus: &dyn Fn(&mut Node)| {
        let mut node = Node::with_xid_48();
        node.0.note_boot("another");
        assert!(node.0.failed[0].is_in_doubt);
        gpus(&mut node);
        assert!(node.0.failed.iter().all(|entry| !entry.is_in_doubt));
        node.failed()
    };
    assert_eq!(after_boot(&|node| _ = node.survey([sound(0), sound(1)])), "");
    let stays = "Some(1) 48 S1";
    assert_eq!(after_boot(&|node| _ = node.survey([sound(0), asking("reset", sound(1))])), stays);
    assert_eq!(after_boot(&|node| _ = node.survey([sound(0), refused(1, Error::Lost)])), stays);
    assert_eq!(after_boot(&|node| _ = node.survey([sound(0)])), stays);
}

#[test]
fn a_replaced_gpu_is_forgotten_and_one_that_took_its_index_is_not_taken_for_it() {
    let new = Condition { uuid: Some("GPU-new".to_owned()), energy_mj: Some(99_999), ..sound(1) };
    assert_eq!(Node::with_xid_48().survey([sound(0), new]).failed(), "");
    let moved_up = Condition { ticket: Ticket { gpu: 1, ..sound(2).ticket }, ..sound(2) };
    let mut node = Node::with_xid_48();
    assert_eq!(node.survey([sound(0), moved_up]).log(1, 79, 0).failed(), "None 48 S1");
    assert_eq!(
        node.survey([sound(0), asking("reset", sound(1)), sound(2)]).failed(),
        "Some(1) 48 S1"
    );
}

#[test]
fn a_lost_gpu_keeps_its_ticket_gets_its_xid_and_counts_once() {
    let mut node = Node::surveyed();
    let lost = || [refused(0, Error::Lost), refused(1, Error::Lost)];
    assert_eq!(node.survey(lost()).failed(), "Some(0) gpu_lost S0, Some(1) gpu_lost S1");
    node.log(1, 79, 90_000).survey(lost());
    assert_eq!(node.failed(), "Some(0) gpu_lost S0, Some(1) 79 S1");
    assert_eq!(node.survey([sound(0), refused(1, Error::Lost)]).failed(), "Some(1) 79 S1");

    let mut never_seen = Node::default();
    never_seen.survey([sound(0), refused(1, Error::Lost)]).log(1, 79, 5);
    assert_eq!(never_seen.survey([sound(0), refused(1, Error::Lost)]).failed(), "Some(1) 79 -");
    assert_eq!(never_seen.survey([sound(0), sound(1)]).failed(), "");
}

#[test]
fn what_is_no_failure_of_a_whole_gpu_is_not_remembered() {
    let unclear = || refused(1, Error::Failed("unknown error".to_owned()));
    assert_eq!(Node::surveyed().survey([asking("reboot", sound(0)), unclear()]).failed(), "");
    assert_eq!(Node::surveyed().survey([sound(0)]).failed(), "");
    for (xid, age_secs) in [(94, 0), (109, 0), (13, 0), (63, 0), (48, FRESH_LINE_SECS + 1)] {
        assert_eq!(Node::surveyed().log(1, xid, age_secs).failed(), "", "{xid}");
    }
    let partitioned = || [sound(0), Condition { is_partitioned: true, ..sound(1) }];
    assert_eq!(Node::default().survey(partitioned()).log(1, 48, 0).failed(), "");
    let reset_since = [sound(0), Condition { energy_mj: Some(1), ..sound(1) }];
    assert_eq!(Node::surveyed().survey(reset_since).log(1, 48, 0).failed(), "");

    assert_eq!(Node::default().survey(partitioned()).log(1, 95, 0).failed(), "Some(1) 95 S1");
    assert_eq!(Node::surveyed().log(1, 48, FRESH_LINE_SECS).failed(), "Some(1) 48 S1");
    let confirmed = Node::surveyed().survey([sound(0), unclear()]).log(1, 79, 90_000).failed();
    assert_eq!(confirmed, "Some(1) 79 S1");
    let asked =
        Node::surveyed().survey([sound(0), asking("reset", sound(1))]).log(1, 109, 0).failed();
    assert_eq!(asked, "Some(1) 109 S1");
}

#[test]
fn a_count_of_uncorrected_errors_fails_a_gpu_when_it_rises_within_one_boot() {
    // These are two partitions of one GPU.
    let gpus = |uncorrected| {
        let gpu = Condition { energy_mj: None, uncorrected, ..sound(0) };
        [gpu.clone(), Condition { ticket: Ticket { gpu: 1, ..gpu.ticket.clone() }, ..gpu }]
    };
    let mut node = Node::default();
    let mut failed_after = |count| node.survey(gpus(count)).0.failed.len();
    assert_eq!([Some(3), Some(3), None, Some(4), Some(4)].map(&mut failed_after), [0, 0, 0, 1, 1]);
    node.0.note_boot("another");
    assert_eq!(node.survey(gpus(Some(5))).0.failed.len(), 0);
}

#[test]
fn a_gpu_that_is_reset_unasked_stays_failed_under_another_name_and_its_silence_confirms_an_old_line()
 {
    let gpu = |uuid: &str, is_silent| {
        let uuid = Some(uuid.to_owned());
        [Condition { goes_by_address: true, energy_mj: None, uuid, is_silent, ..sound(0) }]
    };
    let lost_long_ago = |node: &mut Node| {
        let last = NOW - 2 * FRESH_LINE_SECS;
        let fault = Fault::of_node(Blame::Hardware, FaultKind::GpuLost, last, String::new());
        node.0.add_logged(LoggedFailure { pci: pci(0), fault, last, may_be_graphics: true }, NOW);
        node.0.failed.len()
    };
    let mut node = Node::default();
    assert_eq!(lost_long_ago(node.survey(gpu("GPU-a", false))), 0);
    assert_eq!(node.survey(gpu("GPU-a", true)).0.failed.len(), 0, "silence alone is no failure");
    assert_eq!(lost_long_ago(&mut node), 1);
    assert_eq!(node.survey(gpu("GPU-b", false)).0.failed.len(), 1);
}
