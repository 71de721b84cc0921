//! Faults' classes, against the actions in NVIDIA's Xid catalogue.

use gpuacct_lab::story::{START, Story};
use gpuacct_record::{Blame, Fault, FaultKind, Harm, Run, Severity, State};

fn xid(code: u64) -> Fault {
    Fault::of_xid(code, None, START, "n1".into())
}

#[test]
fn what_the_catalogue_says_to_ignore_neither_fails_a_job_nor_spares_it() {
    let ignored = [
        14, 37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160,
        161,
    ];
    for code in ignored.into_iter().chain([45, 154]) {
        assert!(!xid(code).may_stop_work(), "{code}");
    }
}

#[test]
fn what_calls_for_a_reset_fails_the_job() {
    let reset = [46, 62, 64, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158];
    let others = [48, 54, 74, 94, 167, 169, 171, 172, 173, 175];
    for code in 0..400 {
        let is_fatal = reset.contains(&code) || others.contains(&code);
        assert_eq!(xid(code).is_hardware_failure(), is_fatal, "{code}");
    }
}

#[test]
fn a_stored_xid_is_classed_anew_unless_only_a_later_release_knows_it() {
    let stored = |code: u64, blame: &str, more: &str| {
        let json = format!(
            r#"{{"blame":"{blame}","kind":"xid","time":1,"node":"n1","xid":{code},"count":1{more}}}"#
        );
        serde_json::from_str::<Fault>(&json).unwrap().harm()
    };
    assert_eq!(stored(145, "hardware", ""), Harm::Unclear);
    assert_eq!(stored(145, "hardware", r#","severity":"fatal""#), Harm::Hardware);
    assert_eq!(stored(145, "hardware", r#","severity":"of_a_later_kind""#), Harm::Unclear);
    assert_eq!(stored(173, "unclear", ""), Harm::Hardware);
    assert_eq!(stored(45, "unclear", ""), Harm::Corrected);
    assert_eq!(stored(300, "hardware", ""), Harm::Hardware);
}

#[test]
fn a_failed_switch_hits_only_a_job_that_used_nvlink_and_broke_down_with_it() {
    let is_hit = |change: fn(&mut Run)| {
        let mut run = Story::with(|story| story.gpus = vec![vec![Some(90); 2]]).run();
        (run.job.state, run.job.end) = (Some(State::Failed), Some(START + 605));
        let details = &mut run.record.gpuacct;
        details.last_work = Some(START + 598);
        details.per_node[0].per_gpu[0].pipes.as_mut().unwrap().nvlink_mib = Some(900);
        details.faults = vec![Fault {
            sxid: Some(20034),
            severity: Some(Severity::Fatal),
            bystander: true,
            ..Fault::of_node(Blame::Hardware, FaultKind::Nvswitch, START + 600, "n1".into())
        }];
        change(&mut run);
        let reported = Run::of_record(run.job.clone(), run.record.clone());
        run.correct();
        assert_eq!(reported.record.gpuacct.faults, run.record.gpuacct.faults);
        run.record.gpuacct.hardware_failure().is_some()
    };
    assert!(is_hit(|_| ()));
    assert!(is_hit(|run| (run.job.state, run.job.end) = (Some(State::Timeout), Some(START + 900))));
    let without_evidence: [fn(&mut Run); 8] = [
        |run| run.job.state = Some(State::Completed),
        |run| run.job.state = Some(State::Cancelled),
        |run| run.record.gpuacct.used_gpus = Some(1),
        |run| run.record.gpuacct.per_node[0].per_gpu[0].pipes = None,
        |run| run.record.gpuacct.last_work = None,
        |run| run.record.gpuacct.last_work = Some(START + 100),
        |run| run.record.gpuacct.faults[0].time = START + 100,
        |run| run.record.gpuacct.faults[0].severity = Some(Severity::Nonfatal),
    ];
    assert_eq!(without_evidence.map(is_hit), [false; 8]);
}
