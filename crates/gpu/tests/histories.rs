//! Random process histories, measured against their known truth.

mod rig;

use gpuacct_record::{Reason, Record, Tally};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rig::{History, Process};

fn record(history: &History) -> Record {
    Tally::of_node(0, history.measure().0).record(&["n1".to_owned()])
}

fn within_stated_error(record: &Record, history: &History) -> bool {
    let truth = history.true_busy_ms();
    (record.gpusecs.unwrap() * 1000).abs_diff(truth) <= 1000 + truth / 100
}

/// Runs of like processes, one after another: first start, count, length, utilisation and MiB.
/// Together the runs never ask for more than all of the GPU.
fn runs(min_length_ms: i64, max_runs: usize) -> impl Strategy<Value = Vec<Process>> {
    let length = prop_oneof![min_length_ms..min_length_ms + 40, 50..2000_i64, 2000..20_000_i64];
    let run = (1..60_000_i64, 1..400_i64, length, 0..=100_u64, 1..9000_u64, any::<bool>());
    prop::collection::vec(run, 1..=max_runs).prop_map(|runs| {
        let (mut processes, side_by_side) = (Vec::new(), runs.len() as u64);
        for (first_ms, count, length_ms, util_pct, mib, ours) in runs {
            let util_pct = util_pct / side_by_side;
            for nth in 0..count.min(60_000 / length_ms) {
                let (pid, start_ms) = (processes.len() as u32 + 1, first_ms + nth * length_ms);
                processes.push(Process { pid, start_ms, length_ms, util_pct, mib, ours });
            }
        }
        processes
    })
}

fn all_ours(mut processes: Vec<Process>) -> History {
    processes.iter_mut().for_each(|process| process.ours = true);
    History { processes, ..History::default() }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Three runs of 30 ms processes are 100 exits a second.
    #[test]
    fn up_to_100_exits_a_second_all_is_exact(processes in runs(30, 3)) {
        let history = all_ours(processes);
        let record = record(&history);
        prop_assert!(within_stated_error(&record, &history), "{record:?}");
        prop_assert_eq!(record.maxmem, Some(history.true_peak_mib() << 20));
        let only_idle_ones = |reason: &Reason| *reason == Reason::ShortProcesses;
        prop_assert!(record.gpuacct.reasons.keys().all(only_idle_ones), "{record:?}");
    }

    #[test]
    fn at_any_rate_and_with_a_coarse_driver_a_shortfall_is_flagged(
        processes in runs(1, 6),
        sample_ms in prop_oneof![Just(0), Just(167), Just(1000)],
    ) {
        let history = History { sample_ms, ..all_ours(processes) };
        let record = record(&history);
        let (measured, truth) = (record.gpusecs.unwrap() * 1000, history.true_busy_ms());
        prop_assert!(measured <= truth + 1000 + truth / 100, "{record:?}");
        let within_margin = record.gpuacct.marginsecs.is_some_and(|secs| truth <= measured + secs * 1000 + 500);
        let overflowed = record.gpuacct.reasons.contains_key(&Reason::BufferOverflow);
        prop_assert!(within_stated_error(&record, &history) || within_margin || overflowed, "{record:?}");
    }

    #[test]
    fn on_a_shared_gpu_no_other_jobs_work_is_charged_and_none_of_ours_is_lost(processes in runs(30, 3)) {
        let history = History { processes, shared: true, ..History::default() };
        let gpu = history.measure().0.node.per_gpu.remove(0);
        let (charged, truth) = (gpu.busy_ms.unwrap_or(0), history.true_busy_ms());
        let rounding = history.processes.len() as u64;
        prop_assert!(charged <= truth + rounding, "{gpu:?}");
        prop_assert!(charged + gpu.unattributed_ms.unwrap_or(0) + rounding >= truth, "{gpu:?}");
        prop_assert!(gpu.peak_bytes.unwrap_or(0) <= history.true_peak_mib() << 20);
    }

    #[test]
    fn a_clock_step_changes_nothing(
        processes in runs(50, 2),
        at_ms in 1..60_000_i64,
        by_ms in prop_oneof![-4_000_000..-2000_i64, 2000..4_000_000_i64],
    ) {
        let history = History { clock_step_ms: Some((at_ms, by_ms)), ..all_ours(processes) };
        let record = record(&history);
        prop_assert!(within_stated_error(&record, &history), "{record:?}");
        let stepped_in_job = history.processes.iter().any(|process| process.end_ms() > at_ms);
        prop_assert!(!stepped_in_job || record.gpuacct.reasons.contains_key(&Reason::ClockStep));
    }

    #[test]
    fn going_on_from_a_checkpoint_counts_nothing_twice(processes in runs(50, 2), at_ms in 1..60_000_i64) {
        let history = History { crash_ms: Some(at_ms), ..all_ours(processes) };
        prop_assert_eq!(record(&history).gpusecs, record(&History { crash_ms: None, ..history }).gpusecs);
    }

    #[test]
    fn reused_pids_count_each_time(pids in 1..4_u32, length_ms in 1200..5000_i64, util_pct in 1..=100_u64) {
        let process = |nth: u32| Process {
            pid: 1 + nth % pids, start_ms: 1 + i64::from(nth) * length_ms, length_ms, util_pct, mib: 1, ours: true,
        };
        let history = all_ours((0..20).map(process).collect());
        let record = record(&history);
        prop_assert!(within_stated_error(&record, &history) && record.gpuacct.complete, "{record:?}");
    }
}

#[test]
fn a_settled_job_is_exact_through_a_sudden_75_exits_a_second_and_flagged_beyond() {
    let burst = |per_sec: i64, at_ms: i64| {
        let process = |nth: i64| Process {
            pid: 1 + nth as u32,
            start_ms: at_ms + nth * 1000 / per_sec,
            length_ms: 1000 / per_sec,
            util_pct: 50,
            mib: 1,
            ours: true,
        };
        all_ours((0..10 * per_sec).map(process).collect())
    };
    let overflows =
        |history: &History| record(history).gpuacct.reasons.contains_key(&Reason::BufferOverflow);
    for at_ms in (400_000..401_600).step_by(200) {
        let history = burst(75, at_ms);
        assert!(!overflows(&history) && within_stated_error(&record(&history), &history));
        // A burst that starts just before a reading is seen in time, and the readings speed up.
        let faster = burst(250, at_ms);
        assert!(overflows(&faster) || within_stated_error(&record(&faster), &faster), "{at_ms}");
        assert!(overflows(&burst(1000, at_ms)));
    }
}

#[test]
fn a_gpu_is_never_busy_for_longer_than_it_was_held() {
    let process =
        |pid| Process { pid, start_ms: 1000, length_ms: 20_000, util_pct: 95, mib: 1, ours: true };
    let record = record(&all_ours((1..=4).map(process).collect()));
    assert_eq!((record.gpusecs, record.gpuacct.heldsecs), (Some(20), Some(20)));
}

#[test]
fn the_meters_state_does_not_grow_with_the_job() {
    let checkpoint_bytes = |hours: i64| {
        let process = |nth: i64| Process {
            pid: 1_000_000 + nth as u32,
            start_ms: 1 + nth * 20_000,
            length_ms: 15_000,
            util_pct: 80,
            mib: 4000,
            ours: true,
        };
        all_ours((0..hours * 180).map(process).collect()).measure().1
    };
    // By six hours, the timeline has been full at some checkpoint.
    let (short, long) = (checkpoint_bytes(6), checkpoint_bytes(24));
    assert!(long < short + short / 10, "{short} bytes, then {long}");
}

#[test]
fn hidden_processes_are_the_jobs_if_it_has_the_gpu_alone_and_they_take_memory() {
    let measured = |mib, shared| {
        let process =
            Process { pid: 1, start_ms: 2000, length_ms: 600_000, util_pct: 95, mib, ours: true };
        let history = History { hides_processes: true, shared, ..all_ours(vec![process]) };
        history.measure().0.node.per_gpu.remove(0)
    };
    let alone = measured(8192, false);
    assert!(alone.busy_ms.unwrap().abs_diff(570_000) < 5000, "{alone:?}");
    assert_eq!((alone.peak_bytes, alone.unattributed_ms), (Some(8192 << 20), None));
    for unclear in [measured(8192, true), measured(0, false)] {
        assert!(unclear.busy_ms.is_none() && unclear.unattributed_ms.is_some(), "{unclear:?}");
    }
}

#[test]
fn an_energy_that_no_gpu_can_have_used_is_unknown() {
    let process =
        Process { pid: 1, start_ms: 1, length_ms: 600_000, util_pct: 90, mib: 9, ours: true };
    let joules = |watts| {
        History { watts: Some(watts), ..all_ours(vec![process]) }.measure().0.node.per_gpu[0].joules
    };
    assert!((380_000..430_000).contains(&joules(700).unwrap()), "{:?}", joules(700));
    assert_eq!(joules(4_294_967), None);
}
