//! Which processes are named, and in what words.

use gpuacct_stacks::{Frame, Process, Thread, Whereabouts};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const ALL_REDUCE: &str = "all_reduce@T/distributed_c10d.py:2806 wrapper@T/c10d_logger.py:81";

/// A stack reads as `function@file:line`, innermost first. `T` is torch's folder, and `P` Python's.
fn python(pid: u32, parent: u32, rank: Option<u32>, stack: &str) -> Process {
    let frame = |text: &str| {
        let (function, place) = text.split_once('@').unwrap();
        let (file, line) = place.split_once(':').unwrap();
        let file =
            file.replace("T/", "P/site-packages/torch/").replace("P/", "/opt/lib/python3.12/");
        Frame { function: function.to_owned(), file, line: line.parse().unwrap() }
    };
    let frames = stack.split_whitespace().map(frame).collect();
    Process { is_python: true, frames, ..program(pid, parent, rank, "python3", "S") }
}

fn program(pid: u32, parent: u32, rank: Option<u32>, name: &str, states: &str) -> Process {
    let wchan = |state| Some(if state == 'D' { "nfs_wait" } else { "futex_wait" }.to_owned());
    let threads = states.chars().map(|state| Thread { state, wchan: wchan(state) }).collect();
    Process { pid, parent, rank, name: name.to_owned(), threads, ..Process::default() }
}

fn of_nodes(nodes: &[Vec<Process>]) -> Whereabouts {
    let mut all = Whereabouts::default();
    (1..)
        .zip(nodes)
        .for_each(|(nth, node)| all.add(Whereabouts::of_node(&format!("n{nth}"), node)));
    all
}

fn said(nodes: &[Vec<Process>]) -> String {
    of_nodes(nodes).lines(true).join(" ")
}

#[test]
fn torchruns_ranks_are_grouped_without_their_launchers_and_data_loaders() {
    let node = |node: u32| {
        let mut processes = vec![
            program(1, 0, None, "slurm_script", "S"),
            program(2, 1, None, "srun", "SSS"),
            program(3, 1, None, "nvidia-smi", "SS"),
            python(4, 0, Some(node), "_invoke_run@T/distributed/elastic/agent/server/api.py:870"),
        ];
        for rank in node * 8..node * 8 + 8 {
            let stack = match rank {
                17 => "wait@P/threading.py:3 get@P/queue.py:9 load_batch@/w/data.py:88 <module>@/w/train.py:200".to_owned(),
                _ => format!("{ALL_REDUCE} <module>@/w/train.py:212"),
            };
            processes.push(python(100 + rank, 4, Some(rank), &stack));
            processes.push(python(
                200 + rank,
                100 + rank,
                Some(rank),
                "_worker_loop@T/worker.py:3",
            ));
        }
        processes
    };
    assert_eq!(
        of_nodes(&[0, 1, 2, 3].map(node)).lines(true),
        [
            "31 ranks wait in all_reduce (train.py:212). Rank 17 on n3 is in load_batch (data.py:88)."
        ]
    );
}

#[test]
fn torchruns_only_rank_on_a_node_is_told_from_a_helper_though_both_have_their_parents_number() {
    let node = |rank| {
        let agent =
            "_invoke_run@T/distributed/elastic/agent/server/api.py:870 <module>@/bin/torchrun:8";
        let started = |process| Process { is_under_torchrun: true, ..process };
        vec![
            python(1, 0, Some(rank), agent),
            started(python(2, 1, Some(rank), &format!("{ALL_REDUCE} run@t.py:5"))),
            started(python(3, 2, Some(rank), "main@T/_inductor/compile_worker.py:3")),
        ]
    };
    assert_eq!(said(&[0, 1].map(node)), "All 2 ranks wait in all_reduce (t.py:5).");
}

#[test]
fn a_rank_that_starts_the_others_as_under_lightning_is_one_of_them() {
    let fit = "fit@P/site-packages/lightning/pytorch/trainer.py:5 <module>@t.py:9";
    let waiting = format!("{ALL_REDUCE} step@t.py:5 {fit}");
    let helper = |pid, parent, rank| python(pid, parent, rank, "_worker_loop@T/worker.py:3");
    let first = [python(1, 0, None, &waiting), helper(4, 1, None), helper(5, 1, Some(0))];
    let others = [
        python(2, 1, Some(1), &waiting),
        python(3, 1, Some(2), &format!("step@t.py:4 {fit}")),
        helper(6, 3, Some(2)),
    ];
    assert_eq!(
        said(&[[first.clone(), others].concat()]),
        "2 ranks wait in all_reduce (t.py:5). Rank 2 on n1 is in step (t.py:4)."
    );
    assert_eq!(said(&[first.into()]), "Process 1 on n1 is in all_reduce (t.py:5).");
}

#[test]
fn a_shell_in_a_side_step_does_not_hide_the_scripts_program_and_a_monitor_is_no_rank() {
    let own = || python(1, 0, None, "step@t.py:4");
    assert_eq!(
        said(&[vec![own(), program(2, 0, Some(0), "bash", "S")]]),
        "Process 1 on n1 is in step (t.py:4). Process 2 on n1 is asleep in the kernel's futex_wait (bash)."
    );
    let rank = |rank| program(2 + rank, 0, Some(rank), "lmp", "RS");
    assert_eq!(said(&[vec![own(), rank(0), rank(1)]]), "All 2 ranks are running (lmp).");
}

#[test]
fn ranks_in_one_helper_are_told_apart_by_their_callers() {
    let rank = |rank, line| {
        python(rank + 10, 0, Some(rank), &format!("{ALL_REDUCE} sync@u.py:5 main@t.py:{line}"))
    };
    assert_eq!(
        said(&[vec![rank(0, 40), rank(1, 90), rank(2, 90)]]),
        "2 ranks wait in all_reduce (u.py:5, called from t.py:90). \
         Rank 0 on n1 is in all_reduce (u.py:5, called from t.py:40)."
    );
}

#[test]
fn spawned_children_that_share_a_rank_are_named_by_their_ids() {
    let parent = "wait@P/multiprocessing/connection.py:9 join@T/multiprocessing/spawn.py:144 <module>@t.py:9";
    let loader = "wait@P/multiprocessing/connection.py:9 _try_get_data@T/dataloader.py:5 __next__@T/dataloader.py:7 run@t.py:3";
    let node = vec![
        python(1, 0, Some(0), parent),
        python(2, 1, Some(0), &format!("{ALL_REDUCE} run@t.py:5")),
        python(3, 1, Some(0), loader),
        python(4, 3, Some(0), "_worker_loop@T/worker.py:3"),
    ];
    assert_eq!(
        said(&[node]),
        "Process 2 on n1 is in all_reduce (t.py:5). Process 3 on n1 is in __next__ (t.py:3)."
    );
}

#[test]
fn without_python_stacks_the_threads_states_stand_alone() {
    let rank = |rank: u32, states| {
        let shell = 10 * rank + 1;
        [
            program(shell, 0, Some(rank), "bash", "S"),
            program(shell + 1, shell, Some(rank), "lmp", states),
            program(shell + 2, shell, Some(rank), "tee", "S"),
        ]
    };
    let nodes = [[rank(0, "RS"), rank(1, "RS")].concat(), rank(2, "SD").into()];
    assert_eq!(
        said(&nodes),
        "2 ranks are running (lmp). Rank 2 on n2 is held up in the kernel's nfs_wait (lmp)."
    );
    assert_eq!(
        said(&[vec![python(7, 0, None, "")]]),
        "Process 7 on n1 is asleep in the kernel's futex_wait (python3). The Python stacks could not be read."
    );
}

#[test]
fn all_ranks_are_spoken_of_only_if_every_node_answered_and_waiting_only_in_a_hang() {
    let rank = |rank| vec![python(9, 0, Some(rank), "step@t.py:4")];
    let mut all = of_nodes(&[rank(0), rank(1)]);
    assert_eq!(all.lines(true), ["All 2 ranks wait in step (t.py:4)."]);
    all.silent_nodes = 1;
    assert_eq!(all.lines(false), ["2 ranks are in step (t.py:4). 1 node gave no answer."]);
    assert_eq!(said(&[Vec::new()]), "");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(26), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_processes_give_a_few_printable_lines_in_any_order_of_nodes(
        seen in prop::collection::vec((0..12_u32, prop::option::of(0..6_u32), "\\PC{0,60}|[ab\n\x1b]", 0..3_u32), 0..24),
    ) {
        let process = |(pid, (parent, rank, name, line)): (u32, (u32, Option<u32>, String, u32))| {
            let frames = vec![Frame { function: name.clone(), file: name.clone(), line }; line as usize];
            Process { frames, is_python: line > 0, ..program(pid % 12, parent, rank, &name, "SD") }
        };
        let all: Vec<_> = (0..).zip(seen).map(process).collect();
        let nodes: Vec<_> = (1..).zip(all.chunks(12)).map(|(nth, node)| Whereabouts::of_node(&format!("n{nth}"), node)).collect();
        let lines = |nodes: &mut dyn Iterator<Item = &Whereabouts>| {
            let mut sum = Whereabouts::default();
            nodes.for_each(|node| sum.add(node.clone()));
            sum.lines(true)
        };
        let forwards = lines(&mut nodes.iter());
        prop_assert_eq!(&forwards, &lines(&mut nodes.iter().rev()));
        prop_assert!(forwards.len() <= 4, "{forwards:?}");
        prop_assert!(forwards.concat().chars().all(|c| c.is_ascii_graphic() || c == ' '));
    }
}
