use std::io::Write;

use base64::Engine;
use gpuacct_record::comment::{MAX_COMMENT_BYTES, read, write};
use gpuacct_record::{Details, Error, FileSystem, Node, Record, Request, Script, Status};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn record(reported: u64) -> Record {
    let node = Node { name: "a|b".repeat(100), ..Node::default() };
    let gpuacct = Details {
        v: 1,
        status: Status::Used,
        nodes: 3,
        reported,
        per_node: vec![node],
        ..Details::default()
    };
    Record { gpusecs: Some(reported), gpuacct, ..Record::default() }
}

fn written(comment: &str, reported: u64) -> String {
    write(comment, &record(reported), None).unwrap().unwrap()
}

fn js1(json: &[u8]) -> String {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(json).unwrap();
    format!("JS1:{}", base64::engine::general_purpose::STANDARD.encode(packer.finish().unwrap()))
}

#[test]
fn a_fuller_record_is_never_replaced_by_a_thinner_or_an_equal_one() {
    for theirs in ["", "text", r#"{"a":1}"#, &js1(br#"{"gpus":true}"#)] {
        let two = written(theirs, 2);
        assert_eq!(
            [write(&two, &record(1), None), write(&two, &record(2), None)],
            [Ok(None), Ok(None)]
        );
        assert_eq!(written(&two, 3), written(theirs, 3));
    }
}

#[test]
fn another_writers_values_keep_their_spelling_on_one_line() {
    let comment =
        written("{\"big\": 123456789012345678901234567890,\n\"list\": [1.50,\n \"a|b\"]}", 1);
    assert!(
        comment.starts_with(
            r#"{"big":123456789012345678901234567890,"list":[1.50, "a\u007cb"],"gpusecs":1,"#
        ),
        "{comment}"
    );
}

#[test]
fn keys_that_clash_with_ours_are_kept_inside_the_record() {
    let stored = read(&written(r#"{"gpusecs":9,"maxmem":7,"other":1}"#, 1)).unwrap().unwrap();
    assert_eq!((stored.gpusecs, stored.maxmem), (Some(1), None));
    assert_eq!(stored.gpuacct.prior_comment.unwrap(), r#"{"gpusecs":9,"maxmem":7}"#);
}

#[test]
fn detail_gives_way_to_a_long_comment_and_nothing_is_ever_cut() {
    let long = "x".repeat(MAX_COMMENT_BYTES - 400);
    let stored = read(&written(&long, 1)).unwrap().unwrap().gpuacct;
    assert_eq!((stored.prior_comment, stored.truncated), (Some(long), true));
    assert!(matches!(
        write(&"x".repeat(MAX_COMMENT_BYTES), &record(1), None),
        Err(Error::CommentTooLong(_))
    ));
    assert_eq!(
        read(&"{".repeat(MAX_COMMENT_BYTES + 1)),
        Err(Error::CommentTooLong(MAX_COMMENT_BYTES + 1))
    );
}

#[test]
fn a_js1_record_that_unpacks_without_end_is_only_text() {
    let bomb = js1(&[b" ".repeat(9 << 20).as_slice(), b"{}"].concat());
    assert_eq!(read(&written(&bomb, 1)).unwrap().unwrap().gpuacct.prior_comment, Some(bomb));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_other_text_is_kept_whole(text in prop_oneof!["(?s)[^{ \t\r\n].{0,200}", "JS1:[A-Za-z0-9+/=]{0,60}", "\\[{1,500}"]) {
        let comment = written(&text, 1);
        prop_assert!(!comment.contains(['|', '\n']));
        prop_assert_eq!(read(&comment).unwrap().unwrap().gpuacct.prior_comment, Some(text));
    }

    #[test]
    fn a_damaged_record_can_be_written_over(at in any::<prop::sample::Index>(), byte in 32..127_u8) {
        let mut damaged = written("", 1).into_bytes();
        let at = at.index(damaged.len());
        damaged[at] = byte;
        let damaged = String::from_utf8(damaged).unwrap();
        let comment = write(&damaged, &record(99), None).unwrap().unwrap();
        prop_assert_eq!(read(&comment).unwrap().unwrap().gpusecs, Some(99));
    }
}

#[test]
fn without_names_no_mount_or_path_is_left_and_the_figures_stay() {
    let mut private = record(3);
    for mount in ["/projects/secret", "/home/secret"] {
        let used = FileSystem { kind: "nfs".into(), read_bytes: Some(5), ..FileSystem::default() };
        private.gpuacct.file_systems.insert(mount.into(), used);
    }
    let script = Script {
        options: ["--exclude=/home/secret/bad", "-N$secret", "-c8"].map(String::from).into(),
        ..Script::default()
    };
    private.gpuacct.request = Some(Request { script: Some(script), ..Request::default() });
    assert_eq!(private.to_json().matches("secret").count(), 4);
    private.drop_names();
    assert!(!private.to_json().contains("secret") && private.to_json().contains("-c8"));
    assert_eq!(private.gpuacct.file_systems["nfs"].read_bytes, Some(10));
}
