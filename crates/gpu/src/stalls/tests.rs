use gpuacct_record::Beat;

use super::Stalls;
use crate::load::Load::{self, Idle, Lost, Open, Unknown, Visited, Waiting, Working};

const WORKING: Load = Working(100);
const WAITING: Load = Waiting(100);

/// Each part is its seconds, and what two GPUs did.
fn after(parts: impl IntoIterator<Item = (i64, [Load; 2])>) -> Stalls {
    let (mut stalls, mut now_us) = (Stalls::default(), 0);
    for (secs, [first, second]) in parts {
        for _ in 0..secs {
            stalls.add((now_us, now_us + 1_000_000), &[(0, first), (1, second)]);
            now_us += 1_000_000;
        }
    }
    stalls
}

fn stopped_secs(parts: &[(i64, [Load; 2])], times: usize) -> Option<u64> {
    Some(after(parts.repeat(times)).of_all()?.stopped_ms / 1000)
}

#[test]
fn a_keep_alive_is_no_work() {
    for (pause, blip) in [(29, Working(100)), (9, Working(1)), (59, Waiting(100))] {
        let stall = after([(pause, [Idle; 2]), (1, [blip, Idle])].repeat(20)).of_all().unwrap();
        assert_eq!(stall.idle_ms, (pause as u64 + 1) * 20_000, "{blip:?}");
        assert!(stall.is_in_blip && !stall.is_waiting());
    }
}

#[test]
fn any_sign_of_a_kernel_is_kept_apart_from_the_stall_that_it_does_not_end() {
    let (long, short) = ((600, [Idle; 2]), (7, [Idle; 2]));
    for (load, expected) in
        [(Working(1), (7, 608)), (Visited, (7, 608)), (Open, (608, 7)), (Idle, (608, 608))]
    {
        let stalls = after([long, (1, [Idle, load]), short]);
        let stall = stalls.of_all().unwrap();
        let secs = |ms: Option<u64>| ms.unwrap() / 1000;
        assert_eq!((secs(stall.no_kernel_ms), secs(stall.none_hidden_ms)), expected, "{load:?}");
        let [longest] = &stalls.longest("n1").unwrap()[..] else { panic!("{stalls:?}") };
        assert_eq!((longest.length_ms(), longest.blips), (608_000, load == Working(1)));
    }
}

#[test]
fn light_steady_work_and_real_bursts_end_a_stall() {
    let idle = (3600, [Idle; 2]);
    assert_eq!(stopped_secs(&[idle, (17, [Working(1), Idle])], 1), Some(0));
    assert_eq!(stopped_secs(&[idle, (5, [Working(100), Idle]), (7, [Idle; 2])], 1), Some(7));
    assert_eq!(stopped_secs(&[(1, [Working(100), Idle]), (9, [Idle; 2])], 50), Some(9));
}

#[test]
fn one_unknown_reading_starts_the_count_anew() {
    let (idle, unknown) = ((3600, [Idle; 2]), (1, [Idle, Unknown]));
    assert_eq!(stopped_secs(&[idle, unknown], 1), None);
    let stalls = after([idle, unknown, (3, [Idle; 2])]);
    assert_eq!(stalls.of_all().unwrap().stopped_ms, 3000);
    assert_eq!(stalls.of_gpu(0).unwrap().idle_ms, 3_604_000);
}

#[test]
fn waiting_is_a_hang_until_the_gpus_fall_idle() {
    let hang = [(60, [Working(90); 2]), (600, [Waiting(100), Idle])];
    let stall = after(hang).of_all().unwrap();
    assert!(stall.is_waiting() && (stall.stopped_ms, stall.idle_ms) == (600_000, 0));
    assert!(!after(hang.into_iter().chain([(40, [Idle; 2])])).of_all().unwrap().is_waiting());
}

/// Gives the longest stall's seconds, whether it was a wait, and the GPU that stopped first.
fn longest(stalls: &Stalls) -> Option<(i64, i64, bool, Option<u32>)> {
    let stall = stalls.longest("n1")?.into_iter().next()?;
    Some((
        stall.from_ms / 1000,
        stall.to_ms / 1000,
        stall.waiting,
        stall.first.map(|first| first.gpu),
    ))
}

#[test]
fn five_minutes_stay_visible_among_two_days_of_short_pauses() {
    let day = || [(50, [WORKING; 2]), (10, [Idle; 2])].into_iter().cycle().take(2 * 1440);
    let hang = [(50, [WORKING; 2]), (300, [WAITING, Idle])];
    let stalls = after(day().chain(hang).chain(day()));
    assert_eq!(longest(&stalls), Some((86_450, 86_750, true, Some(1))));
    let size = |stalls: &Stalls| serde_json::to_vec(stalls).unwrap().len();
    assert!(size(&stalls) < size(&after(day().take(60))) * 11 / 10, "it grows with the job");
}

#[test]
fn a_keep_alive_blip_ends_no_stall_and_one_working_gpu_allows_none() {
    let blips = [(200, [WAITING; 2]), (1, [WORKING, WAITING])].into_iter().cycle().take(5);
    assert_eq!(longest(&after(blips)), Some((0, 602, true, None)));
    assert_eq!(longest(&after([(600, [WAITING, WORKING])])), None);
    assert_eq!(after([(600, [WAITING, Unknown])]).longest("n1"), None);
}

#[test]
fn short_iterations_after_a_long_wait_end_it() {
    let iterations = [(2, [WORKING; 2]), (3, [WAITING; 2])].into_iter().cycle().take(1000);
    let stalls = after([(200, [WAITING; 2])].into_iter().chain(iterations));
    assert_eq!(longest(&stalls), Some((0, 210, true, None)));
}

#[test]
fn a_wait_between_longer_idle_times_is_a_stall_of_its_own() {
    let (work, idle) = ((10, [WORKING; 2]), (1000, [Idle; 2]));
    let stalls = after([work, idle, (400, [WAITING, Idle]), idle, work]);
    let stalls = stalls.longest("n1").unwrap().into_iter();
    let spans: Vec<_> = stalls.map(|stall| (stall.from_ms, stall.to_ms, stall.waiting)).collect();
    assert_eq!(
        spans,
        [(10_000, 1_010_000, false), (1_410_000, 2_410_000, false), (1_010_000, 1_410_000, true)]
    );
}

#[test]
fn only_regular_pauses_are_a_beat() {
    let beat = |work: [i64; 6]| {
        after(work.into_iter().flat_map(|secs| [(20, [Idle; 2]), (secs, [WORKING; 2])])).beat()
    };
    assert_eq!(
        beat([80, 82, 78, 81, 79, 80]),
        Some(Beat { paused_secs: 100, pauses: 5, every_secs: 100 })
    );
    let checkpoint = [(200, [WORKING; 2]), (60, [WAITING, Idle]), (40, [Idle; 2])];
    assert_eq!(
        after(checkpoint.into_iter().cycle().take(16)).beat(),
        Some(Beat { paused_secs: 500, pauses: 5, every_secs: 300 })
    );
    assert_eq!(beat([80, 10, 300, 40, 150, 80]), None);
}

#[test]
fn the_others_stall_when_a_gpu_is_lost() {
    let stalls = after([(10, [WORKING; 2]), (50, [Lost, WAITING])]);
    assert_eq!(
        longest(&stalls).map(|(from, to, waiting, _)| (from, to, waiting)),
        Some((10, 60, true))
    );
    assert_eq!(stalls.last_work_ms(), Some(10_000));
}
