//! The replay against the live policy, on the same readings.

use gpuacct_config::{Config, Subject};
use gpuacct_gpu::{Load, Stalls};
use gpuacct_host::HostActivity;
use gpuacct_idle::{Episode, Situation, Step, replay};
use gpuacct_lab::story::{START, Story};
use gpuacct_protocol::idle::Pulse;
use gpuacct_record::{Course, Host};
use gpuacct_scan::comment::IdleOptions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// What each of two nodes does for some seconds: its GPU's load, and whether its CPUs are busy.
type Phase = (u64, [(Load, bool); 2]);

#[derive(Default)]
struct Node {
    stalls: Stalls,
    host: HostActivity,
    cpu_ms: u64,
}

impl Node {
    fn read(&mut self, now_ms: i64, (load, uses_cpu): (Load, bool), config: &Config) -> Pulse {
        self.stalls.add(((now_ms - 1000) * 1000, now_ms * 1000), &[(0, load)]);
        self.cpu_ms += u64::from(uses_cpu) * 1000;
        self.host.add(
            now_ms,
            &Host { cpu_ms: Some(self.cpu_ms), ..Host::default() },
            true,
            &config.idle,
        );
        let is_unused = self.stalls.of_gpu(0).is_some_and(|own| own.idle_ms >= 60_000);
        let (stall, quiet) = (self.stalls.of_all(), self.host.quiet(now_ms));
        Pulse { gpus: 1, stall, quiet, unused_gpus: is_unused.into(), ..Pulse::default() }
    }

    fn course(&self) -> Course {
        let mut stalls = self.stalls.longest("n1");
        stalls.iter_mut().for_each(|stalls| self.host.report(stalls));
        Course {
            stalls,
            idlest_gpu: self.stalls.idlest_gpu(),
            prolog_ms: Some(0),
            ..Course::default()
        }
    }
}

/// Gives the job as it is stored, and whether the live policy warned it and cancelled it.
fn live(phases: &[Phase], config: &Config) -> (Story, bool, bool) {
    let terms = config.idle.terms_for(&Subject::default()).unwrap();
    let (mut nodes, mut episode) = (<[Node; 2]>::default(), Episode::default());
    let (mut secs, mut warned, mut cancelled) = (0, false, false);
    for [first, second] in phases.iter().flat_map(|&(secs, doings)| (0..secs).map(move |_| doings))
    {
        secs += 1;
        let (wall_secs, now_ms) = (START + secs, (START + secs) * 1000);
        let pulse = nodes[0].read(now_ms, first, config).and(nodes[1].read(now_ms, second, config));
        let options = &IdleOptions::default();
        match episode.next(&Situation { terms: &terms, pulse: &pulse, options, now_ms, wall_secs })
        {
            Step::Warn(warning) => {
                episode.note_warning(&warning, now_ms);
                warned = true;
            }
            Step::WarnOfUnused(_) => warned = true,
            Step::Cancel { .. } => {
                cancelled = true;
                break;
            }
            _ => {}
        }
    }
    let (course, other_course) = (nodes[0].course(), Some(nodes[1].course()));
    let gpus = vec![vec![Some(10)]; 2];
    (Story { secs: secs as u64, gpus, course, other_course, ..Story::default() }, warned, cancelled)
}

fn phase() -> impl Strategy<Value = Phase> {
    use Load::*;
    let loads = [Idle, Idle, Idle, Open, Visited, Waiting(100), Working(1), Working(100), Unknown];
    let doing = (prop::sample::select(loads.to_vec()), prop::bool::weighted(0.3));
    let secs = prop_oneof![1..4_u64, 1..40_u64, 40..200_u64];
    (secs, doing.clone(), prop::option::weighted(0.3, doing))
        .prop_map(|(secs, first, second)| (secs, [first, second.unwrap_or(first)]))
}

#[test]
fn the_replay_lists_every_job_that_the_live_policy_acts_on() {
    let runs = ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let cancellations = std::cell::Cell::new(0);
    proptest!(runs, |(phases in prop::collection::vec(phase(), 1..24), flags: [bool; 3])| {
            let [blips, hung, unused] = flags;
            let (config, bad_keys) = Config::parse(&format!(
                "[idle]\nwarn_secs = 60\ncancel_secs = 120\nloading_grace_secs = 100\n\
                 cancel_blips = {blips}\ncancel_hung = {hung}\nwarn_unused_gpus = {unused}"
            )).unwrap();
            assert_eq!(bad_keys, []);
            let (story, warned, cancelled) = live(&phases, &config);
            let terms = config.idle.terms_for(&Subject::default()).unwrap();
            let run = story.run();
    let replayed = replay(&run, &config.idle, &terms).unwrap();
    let stalls: Vec<_> = run.all_stalls().collect();
            prop_assert!(!warned || replayed.is_some(), "{:?}", stalls);
            prop_assert!(!cancelled || replayed.unwrap().cancelled.is_some(), "{:?} {:?}", replayed, stalls);
            cancellations.set(cancellations.get() + u32::from(cancelled));
        });
    assert!((500..4500).contains(&cancellations.get()), "{cancellations:?}");
}
