//! A node's block, from topology.conf and topology.yaml.

use std::fs;

use gpuacct_slurm::{HookEnv, cluster};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SLURM_CONF: &str = "NodeName=n[1-4]\nNodeName=n5 Topology=halls:x,racks:spare\n\
    PartitionName=plain\nPartitionName=wide Topology=halls\nPartitionName=loose Topology=none\n";
const YAML: &str = "---
- topology: halls
  block:
    blocks: [{block: 7, nodes: 'n[1-4]'}, {block: x}]
- topology: racks # the usual one
  cluster_default: true
  block:
    block_sizes:
      - 2
    blocks:
      - block: a
        nodes: n[1-2]
      - block: b
        nodes: n3,n4
      - block: spare
- topology: none
  flat: true
";

fn block(yaml: Option<&str>, partition: &str, node: &str) -> Option<String> {
    let etc = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(etc.path().join(name), text).unwrap();
    write("slurm.conf", SLURM_CONF);
    write("topology.conf", "BlockName=old Nodes=n[1-5]\n");
    yaml.into_iter().for_each(|yaml| write("topology.yaml", yaml));
    cluster::block(&HookEnv {
        node: node.into(),
        partition: Some(partition.into()),
        slurm_conf: Some(etc.path().join("slurm.conf")),
        ..HookEnv::default()
    })
}

#[test]
fn the_partitions_topology_in_the_yaml_file_decides() {
    assert_eq!(block(None, "plain", "n1").as_deref(), Some("old"));
    for yaml in [YAML.to_owned(), format!("\u{feff}{}", YAML.replace('\n', "\r\n"))] {
        for (partition, node, expected) in [
            ("plain", "n1", Some("a")),
            ("plain", "n4", Some("b")),
            ("plain", "n5", Some("spare")),
            ("plain", "n6", None),
            ("wide", "n1", Some("7")),
            ("wide", "n5", Some("x")),
            ("loose", "n1", None),
        ] {
            assert_eq!(
                block(Some(&yaml), partition, node).as_deref(),
                expected,
                "{partition} {node}"
            );
        }
    }
}

#[test]
fn the_default_topology_is_marked_by_any_of_slurms_words() {
    for (words, expected) in [("TRUE t Yes y on", "a"), ("false F no n Off", "7")] {
        for word in words.split(' ') {
            let yaml = YAML.replace("default: true", &format!("default: {word}"));
            assert_eq!(block(Some(&yaml), "plain", "n1").as_deref(), Some(expected), "{word}");
        }
    }
}

#[test]
fn a_yaml_file_that_cannot_be_read_gives_no_block() {
    for yaml in ["topology: racks", "- [", &"[".repeat(100_000)] {
        assert_eq!(block(Some(yaml), "plain", "n1"), None);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_never_gives_a_block_that_it_does_not_name(at in 0..YAML.len(), noise in "[-:,&*!#\\[\\]{}' \n]{0,4}") {
        let yaml = format!("{}{noise}{}", &YAML[..at], &YAML[at + 1..]);
        let found = block(Some(&yaml), "plain", "n3").unwrap_or_default();
        prop_assert!(found != "old" && found != "a", "{found}");
    }
}
