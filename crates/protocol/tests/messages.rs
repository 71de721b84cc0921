use std::io::{self, Read};

use gpuacct_protocol::message::{MAX_BYTES, Message, Sender};
use gpuacct_record::Tally;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PART: &str = include_str!("../../../tests/fixtures/part-v1.json");

fn frame(uid: u32, length: u32, json: &[u8]) -> Vec<u8> {
    [&uid.to_be_bytes(), &length.to_be_bytes(), json].concat()
}

#[test]
fn nothing_is_read_past_a_header_that_is_refused() {
    for (header, cause) in
        [(frame(1000, 8, &[]), "uid 1000"), (frame(0, MAX_BYTES + 1, &[]), "over 1048576")]
    {
        let mut endless = header.as_slice().chain(io::repeat(b'[').take(u64::MAX));
        assert!(Message::read(&mut endless).unwrap_err().to_string().contains(cause));
        assert_eq!(endless.into_inner().1.limit(), u64::MAX);
    }
    let nested = [br#"{"part":{"x":"#.as_slice(), &[b'['; 100_000]].concat();
    assert!(Message::read(&mut frame(0, nested.len() as u32, &nested).as_slice()).is_err());
}

#[test]
fn each_message_of_an_earlier_release_opens_whole() {
    let messages = include_str!("../../../tests/fixtures/messages-v1.jsonl");
    let later = include_str!("../../../tests/fixtures/f412653/messages.jsonl");
    messages
        .lines()
        .chain([PART])
        .chain(later.lines())
        .for_each(gpuacct_lab::assert_opens_whole::<Message>);
}

#[test]
fn a_part_of_another_attempt_is_told_apart() {
    let own = Sender {
        node_list: "n[1-2]".into(),
        restarts: Some(1),
        start: Some(500),
        prolog: Some(500),
        epilog: Some(600),
    };
    let is_same = |change: fn(&mut Sender)| {
        let mut other = own.clone();
        change(&mut other);
        other.is_same_attempt(&own)
    };
    assert!(
        is_same(|sender| (sender.restarts, sender.start, sender.prolog) = (None, None, None)),
        "its prolog never ran"
    );
    assert!(
        !is_same(|sender| (sender.restarts, sender.start) = (Some(0), Some(100))),
        "an earlier attempt"
    );
    assert!(
        !is_same(|sender| (sender.restarts, sender.start, sender.epilog) = (None, None, Some(400))),
        "one that had ended"
    );
    assert!(!is_same(|sender| sender.node_list = "n2".into()), "a late epilog");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_message_that_is_cut_short_is_refused(at in any::<prop::sample::Index>()) {
        let whole = frame(0, PART.len() as u32, PART.as_bytes());
        let message = Message::read(&mut whole.as_slice()).unwrap();
        prop_assert_eq!(&Message::read(&mut message.to_frame().as_slice()).unwrap(), &message);
        prop_assert!(Message::read(&mut &whole[..at.index(whole.len())]).is_err());
    }

    #[test]
    fn a_message_with_any_number_changed_is_read_if_the_number_fits_and_gives_a_record(
        at in any::<prop::sample::Index>(),
        number in prop::sample::select(vec!["0", "63", "-1", "4294967295", "9223372036854775807", "-9223372036854775808", "18446744073709551615"]),
    ) {
        let bytes = PART.as_bytes();
        let starts: Vec<_> = (1..bytes.len()).filter(|&at| bytes[at].is_ascii_digit() && !bytes[at - 1].is_ascii_digit()).collect();
        let (before, after) = PART.split_at(starts[at.index(starts.len())]);
        let json = format!("{before}{number}{}", after.trim_start_matches(|c: char| c.is_ascii_digit()));
        let read = Message::read(&mut frame(0, json.len() as u32, json.as_bytes()).as_slice());
        // Every field can hold a small number.
        prop_assert!(read.is_ok() || !["0", "63"].contains(&number), "{json}: {read:?}");
        if let Ok(Message::Part(part)) = read {
            let record = Tally::merge_all([part.tally]).record(&["n1".into(), "n2".into()]);
            prop_assert!(record.to_json().len() <= gpuacct_record::MAX_RECORD_BYTES);
            let is_about_busy_time = ["busy_ms", "held_ms", "used_gpus"].iter().any(|key| before.ends_with(&format!("\"{key}\":")));
            prop_assert!(record.gpusecs == Some(2) || is_about_busy_time, "{json}");
        }
    }
}
