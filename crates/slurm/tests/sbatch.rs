//! The options for a job's size, in each spelling that sbatch takes.

use gpuacct_slurm::sbatch::{self, Name};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(line: &str) -> Vec<(Name, Option<u64>, String)> {
    let options = sbatch::options(line.split(' '));
    options.into_iter().map(|option| (option.name, option.number(), option.text)).collect()
}

#[test]
fn each_spelling_gives_its_size() {
    for (text, name, number) in [
        ("-N2", Name::Nodes, 2),
        ("--nodes 2-4", Name::Nodes, 2),
        ("--tasks-per-node=3", Name::NtasksPerNode, 3),
        ("--cpus-per-t=6", Name::CpusPerTask, 6),
        ("--gres=gpu", Name::Gres, 1),
        ("--gres=tmp:2,gpu:1g.10gb", Name::Gres, 1),
        ("--gres=gpu:a100:3", Name::Gres, 3),
        ("-G h100:8", Name::Gpus, 8),
        ("--mem=16gb", Name::Mem, 16_384),
        ("--mem-per-cpu 1500K", Name::MemPerCpu, 2),
        ("-t 90", Name::Time, 90),
        ("-t 1:01", Name::Time, 2),
        ("-t 2:00:00", Name::Time, 120),
        ("--time=1-2", Name::Time, 1560),
        ("--time=1-2:30", Name::Time, 1590),
    ] {
        assert_eq!(read(text), [(name, Some(number), text.to_owned())]);
    }
}

#[test]
fn other_options_and_odd_values_leave_no_text() {
    assert_eq!(read("--mem-bind=local --gres-flags=x -J n -é --export=ALL --gpu=1 -- -"), []);
    let kept: Vec<_> = read("-w secret --mem=\x1b[2J --exclusive job.sh")
        .into_iter()
        .map(|option| option.2)
        .collect();
    assert_eq!(kept, ["-w", "--mem", "--exclusive"]);
}

#[test]
fn gpus_are_read_as_each_release_of_scontrol_prints_them() {
    assert_eq!(sbatch::gpus_in("gres:gpu:2"), Some((None, 2)));
    assert_eq!(sbatch::gpus_in("cpu=4,gres/gpu:h100=2"), Some((Some("h100"), 2)));
    assert_eq!(sbatch::gpus_in("gres/gpu=2"), Some((None, 2)));
    assert_eq!(
        ["gres/shard:2", "gres/gpumem:2", "gpu:a:1,gpu:b:1"].map(sbatch::gpus_in),
        [None; 3]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_option_is_found_after_any_words_and_all_text_is_plain(noise in "(-{0,2}(mem|N|t|gres)?=?\\PC{0,8} ){0,6}", count in 0..9999_u64) {
        let found = read(&format!("{noise}--ntasks={count}"));
        prop_assert_eq!(found.last(), Some(&(Name::Ntasks, Some(count), format!("--ntasks={count}"))));
        prop_assert!(found.iter().all(|option| option.2.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')));
    }
}
