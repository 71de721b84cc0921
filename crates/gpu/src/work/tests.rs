use super::*;
use crate::nvidia::models::held_power_mw;

/// A name as NVML gives it, and the default power limit in watts.
type Model = (&'static str, u64);

const H100: Model = ("NVIDIA H100 80GB HBM3", 700);
const UNKNOWN: Model = ("NVIDIA X9", 400);
const FIXED_SHARE: WaitingRule =
    WaitingRule { least_util_pct: 95, most_memory_pct: 2, most_power_pct: Some(30) };

/// Public readings of hung GPUs, in watts. Those of the L4 and the GB200, and the T4's first, are
/// of idle ones.
const HUNG: [(Model, &[u64]); 8] = [
    (("Tesla T4", 70), &[34, 40, 41]),
    (("NVIDIA L4", 72), &[35, 41]),
    (("NVIDIA L40S", 350), &[94, 97]),
    (("Tesla V100-PCIE-32GB", 250), &[44]),
    (("Tesla V100-SXM2-16GB", 300), &[65, 76]),
    (("NVIDIA A100 80GB PCIe", 300), &[69]),
    (H100, &[100, 135, 152]),
    (("NVIDIA GB200", 1200), &[166]),
];

fn sample(util_pct: u64, memory_pct: u64, watts: u64) -> Sample {
    Sample {
        util_pct: Some(util_pct),
        mem_busy_pct: Some(memory_pct),
        power_mw: Some(watts * 1000),
        ..Sample::default()
    }
}

fn meter((name, watts): Model) -> WorkMeter {
    let power_limit_mw = Some(watts * 1000);
    let held_power_mw = held_power_mw(name, power_limit_mw);
    let rating = Rating { power_limit_mw, held_power_mw, ..Rating::default() };
    WorkMeter { rating, ..WorkMeter::default() }
}

impl WorkMeter {
    fn says(&self, util_pct: u64, memory_pct: u64, watts: u64) -> Doing {
        self.judge(&WaitingRule::default(), &sample(util_pct, memory_pct, watts), &BTreeMap::new())
    }

    /// Takes a reading each second, and goes through a checkpoint after each.
    fn after(mut self, samples: impl IntoIterator<Item = Sample>, is_held: bool) -> Self {
        for sample in samples {
            let doing = self.judge(&WaitingRule::default(), &sample, &BTreeMap::new());
            self.add(doing, &sample, 1_000_000);
            self.note_power(doing, &sample, is_held, 1_000_000);
            self = serde_json::from_str(&serde_json::to_string(&self).unwrap()).unwrap();
        }
        self
    }

    /// Has it work, and then rest with those readings.
    fn rested(self, watts: &[u64]) -> Self {
        let rest = watts.iter().map(|&watts| sample(0, 0, watts));
        self.after([sample(100, 50, 390)].into_iter().chain(rest), true)
    }
}

fn judged(util_pct: u64, memory_pct: u64, watts: u64, pipes: &[(Pipe, u64)]) -> Doing {
    let sample = sample(util_pct, memory_pct, watts);
    meter(H100).judge(&FIXED_SHARE, &sample, &pipes.iter().copied().collect())
}

#[test]
fn a_gpu_waits_only_if_nothing_speaks_for_work() {
    assert_eq!(judged(0, 0, 130, &[]), Doing::Nothing);
    assert_eq!(judged(95, 2, 210, &[(Pipe::Sm, 24), (Pipe::Integer, 3)]), Doing::Waiting);
    let working = [
        judged(94, 2, 210, &[]),
        judged(95, 3, 210, &[]),
        judged(95, 2, 211, &[]),
        judged(100, 0, 150, &[(Pipe::Tensor, 1)]),
        judged(100, 0, 150, &[(Pipe::NvlinkRx, 5000)]),
        judged(100, 0, 150, &[(Pipe::Integer, 11)]),
        judged(100, 0, 150, &[(Pipe::C2cRx, 5000)]),
    ];
    assert_eq!(working, [Doing::Working; 7]);
}

#[test]
fn each_models_hang_is_waiting_and_its_work_is_not() {
    for (model @ (name, limit), readings) in HUNG {
        // A rest at lowered clocks changes nothing.
        for meter in [meter(model), meter(model).rested(&[limit / 10; 9])] {
            for &watts in readings {
                assert_eq!(meter.says(100, 0, watts), Doing::Waiting, "{name} at {watts} W");
                assert_eq!(meter.says(100, 5, watts), Doing::Working, "{name} at {watts} W");
                assert_eq!(meter.says(9, 2, watts), Doing::Working, "{name} at {watts} W");
            }
            for watts in [readings[0].midpoint(limit), limit] {
                assert_eq!(meter.says(100, 0, watts), Doing::Working, "{name} at {watts} W");
            }
        }
    }
}

#[test]
fn a_sites_share_of_the_limit_holds_on_any_model() {
    let says = |model, watts| meter(model).judge(&FIXED_SHARE, &sample(100, 0, watts), &[].into());
    assert_eq!(says(("Tesla T4", 70), 34), Doing::Working);
    assert_eq!([says(UNKNOWN, 120), says(UNKNOWN, 121)], [Doing::Waiting, Doing::Working]);
}

#[test]
fn an_unknown_model_is_told_only_where_it_plainly_works() {
    let meter = meter(UNKNOWN);
    assert_eq!([40, 100, 299].map(|watts| meter.says(100, 0, watts)), [Doing::Unknown; 3]);
    let with_gpm = [(Pipe::Fp64, 30)].into();
    let working = [
        meter.says(100, 0, 300),
        meter.says(100, 3, 100),
        meter.says(90, 0, 100),
        meter.judge(&WaitingRule::default(), &sample(100, 0, 100), &with_gpm),
    ];
    assert_eq!(working, [Doing::Working; 4]);
}

#[test]
fn an_unknown_model_waits_at_the_power_that_it_was_seen_to_rest_at() {
    // The power lags behind the work, and falls further once the clocks are lowered.
    let meter = meter(UNKNOWN).rested(&[380, 250, 92, 90, 91, 90, 20, 20, 20, 20, 20, 20]);
    assert_eq!(meter.held_power.mw(), Some(90_000));
    let said = [110, 200, 350].map(|watts| meter.says(100, 0, watts));
    assert_eq!(said, [Doing::Waiting, Doing::Unknown, Doing::Working]);
}

#[test]
fn a_rest_at_lowered_clocks_never_turns_a_wait_into_work() {
    assert_eq!(meter(UNKNOWN).rested(&[20; 9]).says(100, 0, 110), Doing::Unknown);
}

#[test]
fn only_a_long_steady_rest_of_a_held_gpu_is_believed() {
    let doubtful = [
        (0..20).fold(meter(UNKNOWN), |meter, _| meter.rested(&[200; 4])),
        meter(UNKNOWN).rested(&[200, 120, 200, 120, 200, 120, 200, 120]),
        meter(UNKNOWN).rested(&[280; 9]),
        meter(UNKNOWN).after(vec![sample(0, 0, 90); 9], false),
        meter(UNKNOWN).after(vec![sample(0, 8, 90); 9], true),
    ];
    assert_eq!(doubtful.map(|meter| meter.says(100, 0, 100)), [Doing::Unknown; 5]);
}

#[test]
fn one_odd_rest_is_outvoted() {
    let rests = [90, 220, 91, 20, 92];
    let meter = rests.iter().fold(meter(UNKNOWN), |meter, &watts| meter.rested(&[watts; 6]));
    assert_eq!(meter.held_power.mw(), Some(91_000));
}

#[test]
fn a_hot_gpu_of_a_known_model_may_wait_at_more_power_but_not_at_any() {
    assert_eq!(meter(H100).says(100, 0, 200), Doing::Working);
    assert_eq!(meter(H100).rested(&[170; 6]).says(100, 0, 200), Doing::Waiting);
    assert_eq!(meter(H100).rested(&[400; 6]).says(100, 0, 300), Doing::Working);
}

#[test]
fn waiting_is_unknown_where_a_notable_part_could_not_be_told() {
    let split = |working: usize, waiting: usize, untold: usize| {
        let parts = [(390, working), (100, waiting), (200, untold)];
        let samples = parts.map(|(watts, secs)| vec![sample(100, 0, watts); secs]).concat();
        let ms = samples.len() as u64 * 1000;
        let mut meter = meter(UNKNOWN).rested(&[90; 6]);
        meter.working_us = 0;
        let work = meter.after(samples, true).split(ms, ms, ms);
        [work.working, work.waiting, work.unknown].map(|ms| ms.map(|ms| ms / 1000))
    };
    assert_eq!(split(99, 0, 1), [Some(99), Some(0), Some(1)]);
    assert_eq!(split(90, 1, 9), [Some(90), None, Some(10)]);
    assert_eq!(split(9700, 0, 300), [Some(9700), None, Some(300)]);
    assert_eq!(split(10, 80, 10), [Some(10), Some(80), Some(10)]);
}

#[test]
fn without_the_power_limit_nothing_is_called_waiting() {
    let sample = Sample { power_mw: Some(1), ..sample(100, 0, 0) };
    let mut meter = WorkMeter::default();
    let doing = meter.judge(&WaitingRule::default(), &sample, &BTreeMap::new());
    meter.add(doing, &sample, 5_000_000);
    let expected = Work {
        idle: Some(2000),
        held: Some(3000),
        waiting: None,
        working: None,
        unknown: Some(5000),
    };
    assert_eq!(meter.split(10_000, 8000, 5000), expected);
}

#[test]
fn earlier_releases_and_this_one_read_each_others_rule() {
    let earlier = r#"{"least_util_pct":95,"most_memory_pct":2,"most_power_pct":30}"#;
    assert_eq!(serde_json::from_str::<WaitingRule>(earlier).unwrap(), FIXED_SHARE);
    assert_eq!(serde_json::to_string(&FIXED_SHARE).unwrap(), earlier);
    let ours = serde_json::to_string(&WaitingRule::default()).unwrap();
    assert!(ours.starts_with(earlier.trim_end_matches('}')), "{ours}");
    assert_eq!(serde_json::from_str::<WaitingRule>(&ours).unwrap(), WaitingRule::default());
}
