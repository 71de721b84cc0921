//! What is done about an idle job, second by second.

use gpuacct_config::{Config, Subject, Terms};
use gpuacct_idle::{Episode, Situation, Step};
use gpuacct_protocol::idle::Pulse;
use gpuacct_record::{OpenStall, Quiet};
use gpuacct_scan::comment::{self, IdleOptions, Signal, Snooze};
use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};

fn terms(more: &str) -> Terms {
    let policy = format!(
        "[idle]\nwarn_secs = 100\ncancel_secs = 250\nloading_grace_secs = 300\nmax_snooze_secs = 400\n{more}"
    );
    Config::parse(&policy).unwrap().0.idle.terms_for(&Subject::default()).unwrap()
}

/// A job that has done nothing at all for that long.
fn idle_for(secs: u64) -> Pulse {
    let ms = secs * 1000;
    Pulse {
        gpus: 2,
        stall: Some(OpenStall::of_length(ms)),
        quiet: Some(Quiet { cpu_ms: ms, io_ms: ms }),
        ..Pulse::default()
    }
}

fn changed(secs: u64, change: impl FnOnce(&mut Pulse, &mut OpenStall)) -> Pulse {
    let mut pulse = idle_for(secs);
    let mut stall = pulse.stall.unwrap();
    change(&mut pulse, &mut stall);
    Pulse { stall: Some(stall), ..pulse }
}

fn hung_for(secs: u64) -> Pulse {
    changed(secs, |pulse, stall| {
        (stall.idle_ms, stall.waiting_pct, stall.no_kernel_ms) = (0, 100, Some(0));
        pulse.quiet = Some(Quiet { cpu_ms: 0, io_ms: secs * 1000 });
    })
}

/// Follows a job for 2,000 s, and looks at it only when told to. Gives each deed with its second.
fn deeds(terms: Terms, comment: &str, pulse_at: impl Fn(u64) -> Pulse) -> String {
    let (mut episode, mut deeds, mut secs) = (Episode::default(), Vec::new(), 1);
    while secs < 2000 {
        let (now_ms, options) = (secs as i64 * 1000, &IdleOptions::of(comment.as_bytes()));
        let situation = Situation {
            terms: &terms,
            pulse: &pulse_at(secs),
            options,
            now_ms,
            wall_secs: secs as i64,
        };
        match episode.next(&situation) {
            Step::Wait(ms, _) => secs += ms.div_ceil(1000),
            Step::Warn(warning) => {
                episode.note_warning(&warning, now_ms);
                deeds.push(format!(
                    "{secs} {}",
                    warning.end.map_or_else(<&str>::from, |_| "threat")
                ));
            }
            Step::WarnOfUnused(gpus) => {
                episode.note_warning_of_unused();
                deeds.push(format!("{secs} {gpus} unused"));
            }
            Step::Signal { signal, .. } => {
                episode.note_signal(&signal, now_ms);
                deeds.push(format!("{secs} signal"));
            }
            Step::Cancel { .. } => return format!("{}, {secs} cancel", deeds.join(", ")),
        }
    }
    deeds.join(", ")
}

#[test]
fn each_kind_of_job_gets_its_due() {
    let busy_cpu = Some(Quiet { cpu_ms: 0, io_ms: u64::MAX });
    let usual = |pulse_at: &dyn Fn(u64) -> Pulse| deeds(terms(""), "", pulse_at);
    assert_eq!(usual(&idle_for), "100 threat, 250 cancel");
    assert_eq!(
        usual(&|secs| idle_for(secs % 200)),
        "100 threat, 300 threat, 500 threat, 700 threat, 900 threat, 1100 threat, 1300 threat, 1500 threat, 1700 threat, 1900 threat"
    );
    assert_eq!(
        usual(&|secs| Pulse { quiet: busy_cpu, ..idle_for(secs) }),
        "400 threat, 550 cancel"
    );
    assert_eq!(
        usual(&|secs| Pulse { progress_ms: Some(0), ..idle_for(secs) }),
        "400 threat, 550 cancel"
    );
    assert_eq!(usual(&|secs| Pulse { quiet: None, ..idle_for(secs) }), "100 host_unmeasured");
    assert_eq!(usual(&|secs| Pulse { stall: None, ..idle_for(secs) }), "");
    assert_eq!(usual(&|secs| Pulse { gpus: 0, ..idle_for(secs) }), "");
    assert_eq!(usual(&|secs| Pulse { has_fault: secs > 200, ..idle_for(secs) }), "100 threat");
    assert_eq!(
        usual(&|secs| Pulse { is_blocked: secs < 300, ..idle_for(secs) }),
        "100 blocked, 300 threat, 450 cancel"
    );
    assert_eq!(usual(&hung_for), "100 hung");
    assert_eq!(deeds(terms("cancel_hung = true"), "", hung_for), "100 threat, 250 cancel");
    let light_work = |secs| Pulse { progress_ms: Some(0), ..hung_for(secs) };
    assert_eq!(deeds(terms("cancel_hung = true"), "", light_work), "");

    assert_eq!(
        usual(&|secs| changed(secs, |_, stall| stall.is_in_blip = secs < 253)),
        "100 threat, 254 cancel"
    );

    let one_works = |secs| Pulse { unused_gpus: u64::from(secs >= 100), ..idle_for(0) };
    assert_eq!(
        [usual(&one_works), deeds(terms("warn_unused_gpus = true"), "", one_works)],
        ["", "131 1 unused"]
    );
}

/// Its GPUs have run a short burst every ten seconds.
fn blips_for(secs: u64) -> Pulse {
    changed(secs, |_, stall| {
        (stall.blip_permille, stall.no_kernel_ms) = (30, Some(secs % 10 * 1000))
    })
}

#[test]
fn by_default_a_job_is_cancelled_only_after_a_whole_stretch_without_any_kernel() {
    let usual = |pulse_at: &dyn Fn(u64) -> Pulse| deeds(terms(""), "", pulse_at);
    assert_eq!(usual(&blips_for), "100 blips");
    let one_burst_at = |at: u64| {
        move |secs: u64| match secs.checked_sub(at) {
            Some(since) => changed(secs, |_, stall| {
                (stall.blip_permille, stall.no_kernel_ms) = (1, Some(since * 1000))
            }),
            None => idle_for(secs),
        }
    };
    assert_eq!(usual(&one_burst_at(50)), "100 blips, 200 threat, 350 cancel");
    assert_eq!(usual(&one_burst_at(110)), "100 threat, 250 threat, 400 cancel");
    let open_until = |end: u64| {
        move |secs: u64| {
            changed(secs, |_, stall| stall.none_hidden_ms = Some(secs.saturating_sub(end) * 1000))
        }
    };
    assert_eq!(usual(&open_until(9999)), "100 sampled");
    assert_eq!(usual(&open_until(300)), "100 sampled, 400 threat, 550 cancel");
    let of_an_older_node = |secs| {
        let older = OpenStall {
            no_kernel_ms: None,
            none_hidden_ms: None,
            ..OpenStall::of_length(u64::MAX)
        };
        changed(secs, |_, stall| *stall = stall.and(older))
    };
    assert_eq!(usual(&of_an_older_node), "100 sampled");
}

#[test]
fn a_site_that_cancels_for_blips_still_spares_progress_and_work_that_goes_round_the_nodes() {
    let strict =
        |pulse_at: &dyn Fn(u64) -> Pulse| deeds(terms("cancel_blips = true"), "", pulse_at);
    assert_eq!(strict(&blips_for), "100 threat, 250 cancel");
    let busy_cpu = Some(Quiet { cpu_ms: 0, io_ms: u64::MAX });
    assert_eq!(strict(&|secs| Pulse { quiet: busy_cpu, ..blips_for(secs) }), "400 light_work");
    assert_eq!(strict(&|secs| Pulse { count_ms: Some(5000), ..blips_for(secs) }), "");
    assert_eq!(strict(&|secs| blips_for(secs).and(blips_for(secs))), "");
    let chatty = |secs| Pulse { count_ms: Some(0), ..hung_for(secs) };
    assert_eq!(deeds(terms("cancel_hung = true"), "", chatty), "100 threat, 250 cancel");
}

#[test]
fn users_options_are_granted_within_the_sites_caps() {
    let with = |comment| deeds(terms(""), comment, idle_for);
    assert_eq!(with("gpuacct:snooze=2m"), "220 threat, 370 cancel");
    assert_eq!(with("gpuacct:snooze=1970-01-01T00:05:00Z"), "300 threat, 450 cancel");
    for comment in [
        "gpuacct:snooze=9h",
        "gpuacct:snooze",
        "GPUACCT:Snooze=2hh",
        "gpuacct:snooze=2999-01-01T00:00:00Z",
    ] {
        assert_eq!(with(comment), "500 threat, 650 cancel", "{comment}");
    }
    assert_eq!(with("gpuacct:snooze=9h gpuacct:snooze=off"), "100 threat, 250 cancel");
    assert_eq!(with("gpuacct:signal=USR1"), "100 threat, 250 signal, 310 cancel");
    assert_eq!(with("gpuacct:signal=B:sigterm@99999"), "100 threat, 250 signal, 850 cancel");
    assert_eq!(with("gpuacct:signal=STOP"), "100 threat, 250 cancel");
    assert_eq!(
        deeds(terms("max_signal_secs = 0"), "gpuacct:signal=10", idle_for),
        "100 threat, 250 cancel"
    );
    assert_eq!(
        IdleOptions::of(b"gpuacct:signal=b:12@2m").signal,
        Some(Signal { name: "USR2", to_script: true, secs: 120 })
    );
    for text in
        ["90m", "90", "1.5h", "1H30M", "1 hour 30 mins", "01:30:00", "90:00", "0-01:30:00", "5400s"]
    {
        assert_eq!(comment::parse_secs(text), Some(5400), "{text}");
    }
    assert_eq!(
        ["1d", "-2h", "1 month", ""].map(comment::parse_secs),
        [Some(86_400), None, None, None]
    );
}

#[test]
fn after_an_outage_of_slurmctld_users_get_time_to_snooze() {
    let (terms, mut episode) = (terms(""), Episode::default());
    let at = |episode: &mut Episode, secs: u64| {
        let (pulse, options) = (&idle_for(secs), &IdleOptions::default());
        episode.next(&Situation {
            terms: &terms,
            pulse,
            options,
            now_ms: secs as i64 * 1000,
            wall_secs: 0,
        })
    };
    let Step::Warn(warning) = at(&mut episode, 100) else { panic!() };
    assert!(matches!(at(&mut episode, 900), Step::Warn(_)), "it was not delivered");
    episode.note_warning(&warning, 900_000);
    assert_eq!(
        [1_800_000, 300_000, 9000].map(|ms| episode.watchful(ms)),
        [1_500_000, 60_000, 9000]
    );
    episode.note_outage(1_200_000);
    assert_eq!(at(&mut episode, 1230), Step::Wait(120_000, None));
    episode.note_suspension(1_300_000);
    assert_eq!(at(&mut episode, 1350), Step::Wait(50_000, None));
}

#[test]
fn a_snooze_voids_the_warning_that_offered_it_even_if_it_runs_out_unseen() {
    let (terms, mut episode) = (terms(""), Episode::default());
    // The job has long been idle when its first warning gets through.
    let mut after = |secs: u64, snoozed_until: Option<i64>| {
        let options = &IdleOptions { snooze: snoozed_until.map(Snooze::Until), signal: None };
        let (pulse, now_ms) = (&idle_for(9000 + secs), secs as i64 * 1000);
        match episode.next(&Situation {
            terms: &terms,
            pulse,
            options,
            now_ms,
            wall_secs: secs as i64,
        }) {
            Step::Warn(warning) => {
                episode.note_warning(&warning, now_ms);
                warning.notice("7", &terms, 0, &jiff::tz::TimeZone::UTC).lines.remove(2)
            }
            other => format!("{other:?}"),
        }
    };
    assert_eq!(after(0, None), "To keep it, run: gpuacct snooze 7 00:06:40");
    assert_eq!(after(150, Some(60)), "To keep it, run: gpuacct snooze 7 00:04:10");
    assert_eq!(after(300, Some(9999)), "Wait(100000, Some(Snoozed))");
    assert_eq!(after(400, Some(9999)), "It has had all the snoozes that this site allows.");
    assert!(after(550, Some(99_999)).starts_with("Cancel"));
}

#[test]
fn of_two_components_snoozes_the_longer_counts() {
    let [over, fresh] =
        [50, 500].map(|end| IdleOptions { snooze: Some(Snooze::Until(end)), signal: None });
    assert_eq!([over.and(fresh, 100), fresh.and(over, 100)], [fresh; 2]);
}

proptest! {
    #![proptest_config(Runs { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Runs::default() })]

    /// Each event is some seconds, and what the job did in them or what befell it.
    #[test]
    fn no_history_leads_to_a_cancellation_without_full_notice(events in prop::collection::vec((1..90_u64, 0..40_u8), 1..200)) {
        let (terms, mut episode) = (terms(""), Episode::default());
        let (mut now, mut worked, mut suspended, mut threatened) = (0, 0, 0, None);
        for (secs, event) in events {
            now += secs;
            let now_ms = now as i64 * 1000;
            worked = if event <= 1 { now } else { worked };
            let mut pulse = if event == 2 { hung_for(now - worked) } else { idle_for(now - worked) };
            pulse.stall = pulse.stall.filter(|_| event != 1);
            (pulse.has_fault, pulse.is_blocked, pulse.quiet) = (event == 3, event == 4, pulse.quiet.filter(|_| event != 5));
            let options = IdleOptions { snooze: (event == 6 && now - worked < 400).then_some(Snooze::Until(i64::MAX)), signal: None };
            if event == 7 {
                suspended = now;
                episode.note_suspension(now_ms);
            }
            match episode.next(&Situation { terms: &terms, pulse: &pulse, options: &options, now_ms, wall_secs: 0 }) {
                Step::Warn(warning) if event != 8 => {
                    episode.note_warning(&warning, now_ms);
                    threatened = warning.end.ok().map(|_| now);
                }
                Step::Cancel { .. } => {
                    prop_assert!(!(0..=5).contains(&event) && event != 7 && options.snooze.is_none());
                    prop_assert!(threatened.is_some_and(|at| at + 150 <= now && at >= worked.max(suspended) + 100));
                    break;
                }
                _ => {}
            }
        }
    }

    #[test]
    fn a_snooze_leaves_the_rest_of_any_comment_as_it_is(comment in prop::collection::vec(any::<u8>(), 0..60), secs in 0..1_i64 << 34) {
        let snoozed = comment::with_snooze(&comment, jiff::Timestamp::from_second(secs).ok());
        prop_assert_eq!(IdleOptions::of(&snoozed).snooze, Some(Snooze::Until(secs)));
        prop_assert_eq!(comment::with_snooze(&snoozed, None), comment.trim_ascii_end());
    }

    #[test]
    fn no_word_breaks_the_parser(word in "gpuacct:(snooze|signal)=[-0-9a-zB:@.]{0,24}") {
        let signal = IdleOptions::of(word.as_bytes()).signal;
        prop_assert!(signal.is_none_or(|signal| !["KILL", "STOP"].contains(&signal.name)));
        prop_assert!(deeds(terms(""), &word, idle_for).ends_with("cancel"));
    }
}
