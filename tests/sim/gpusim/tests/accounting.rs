//! Each test names a behaviour of the real driver that the model must have.

use gpusim::model::{Gpu, Time};
use gpusim::spec::{GpuSpec, Pids};

fn at(ms: i64) -> Time {
    Time { us: ms * 1000, wall_us: 1_800_000_000_000_000 + ms * 1000 }
}

fn gpu(change: impl FnOnce(&mut GpuSpec)) -> Gpu {
    let mut spec = GpuSpec::h100(1, 0);
    change(&mut spec);
    let mut gpu = Gpu::new(spec);
    gpu.set_accounting(true);
    gpu
}

fn begin(gpu: &mut Gpu, context: u64, pid: u32, ms: i64, busy_ms: i64) {
    gpu.attach(context, pid, None, false, at(ms));
    gpu.live.get_mut(&context).unwrap().bytes = 4096;
    gpu.run(context, Default::default(), 100, busy_ms * 1000, at(ms));
}

fn pids(gpu: &Gpu) -> Vec<u32> {
    gpu.records(at(10_000)).iter().map(|record| record.pid).collect()
}

#[test]
fn utilisation_is_whole_per_cent_of_the_lifetime_rounded_down_and_time_is_0_while_running() {
    let mut gpu = gpu(|_| {});
    begin(&mut gpu, 0, 7, 0, 2000);
    assert_eq!(
        gpu.stats(7, at(2500)).map(|stats| (stats.running, stats.lifetime_ms)),
        Some((true, 0))
    );
    gpu.detach(0, at(3000));
    let stats = gpu.stats(7, at(9000)).unwrap();
    assert_eq!((stats.util_pct, stats.lifetime_ms, stats.peak_bytes), (66, 3000, 4096));
}

#[test]
fn a_process_in_which_no_sample_fell_reads_0() {
    let mut gpu = gpu(|spec| spec.sample_ms = 1000);
    begin(&mut gpu, 0, 7, 100, 679);
    gpu.detach(0, at(779));
    assert_eq!(gpu.stats(7, at(2000)).unwrap().util_pct, 0);
}

#[test]
fn only_128_finished_processes_are_kept_and_they_are_listed_first() {
    let mut gpu = gpu(|_| {});
    begin(&mut gpu, 0, 1, 0, 1);
    for pid in 2..=131 {
        begin(&mut gpu, pid.into(), pid, pid.into(), 1);
        gpu.detach(pid.into(), at(i64::from(pid) + 1));
    }
    assert_eq!(pids(&gpu), (4..=131).chain([1]).collect::<Vec<_>>());
}

#[test]
fn a_reused_pid_is_listed_twice_gives_the_old_record_and_replaces_it_at_exit() {
    let mut gpu = gpu(|_| {});
    begin(&mut gpu, 0, 7, 0, 100);
    gpu.detach(0, at(100));
    begin(&mut gpu, 1, 7, 200, 300);
    assert_eq!((pids(&gpu), gpu.stats(7, at(300)).unwrap().lifetime_ms), (vec![7, 7], 100));
    gpu.detach(1, at(500));
    assert_eq!((pids(&gpu), gpu.stats(7, at(600)).unwrap().lifetime_ms), (vec![7], 300));
}

#[test]
fn a_process_attached_before_the_mode_went_on_is_not_tracked() {
    let mut gpu = Gpu::new(GpuSpec::h100(1, 0));
    begin(&mut gpu, 0, 7, 0, 100);
    gpu.set_accounting(true);
    begin(&mut gpu, 1, 8, 0, 100);
    assert_eq!(pids(&gpu), [8]);
}

#[test]
fn clearing_drops_finished_processes_for_every_reader() {
    let mut gpu = gpu(|_| {});
    begin(&mut gpu, 0, 7, 0, 100);
    begin(&mut gpu, 1, 8, 0, 100);
    gpu.detach(0, at(100));
    gpu.clear();
    assert_eq!(pids(&gpu), [8]);
}

#[test]
fn the_mps_server_is_charged_for_its_clients() {
    let mut gpu = gpu(|_| {});
    begin(&mut gpu, 0, 7, 0, 0);
    gpu.attach(1, 8, None, true, at(0));
    gpu.run(1, Default::default(), 50, 1_000_000, at(0));
    assert_eq!((pids(&gpu), gpu.stats(7, at(1000)).unwrap().util_pct), (vec![7], 50));
}

#[test]
fn pid_namespaces_hide_the_peak_and_finished_processes() {
    let mut gpu = gpu(|spec| (spec.peak_reads_zero, spec.hides_finished) = (true, true));
    begin(&mut gpu, 0, 7, 0, 100);
    assert_eq!(gpu.stats(7, at(50)).unwrap().peak_bytes, 0);
    gpu.detach(0, at(100));
    assert_eq!(pids(&gpu), [0; 0]);
}

#[test]
fn a_container_sees_other_pids_or_none_but_the_whole_gpus_utilisation() {
    for (word, expected) in [
        ("own", vec![7, 8]),
        ("hidden", vec![]),
        ("foreign", vec![3_000_007, 3_000_008]),
        ("1", vec![1, 1]),
    ] {
        let mut gpu = gpu(|spec| spec.pids = word.parse::<Pids>().unwrap());
        begin(&mut gpu, 0, 7, 0, 1000);
        begin(&mut gpu, 1, 8, 0, 1000);
        let sampled: Vec<_> =
            gpu.process_utilization(0, at(500)).iter().map(|sample| sample.pid).collect();
        assert_eq!((&pids(&gpu), &sampled), (&expected, &expected));
        assert!(expected.iter().all(|&pid| gpu.stats(pid, at(500)).is_some()));
        assert_eq!(
            (gpu.stats(7, at(500)).is_some(), gpu.utilization(at(500))),
            (word == "own", 100)
        );
    }
}

#[test]
fn process_utilisation_names_those_that_were_busy_since_the_last_look_without_accounting() {
    let mut gpu = Gpu::new(GpuSpec::h100(1, 0));
    begin(&mut gpu, 0, 7, 0, 1500);
    begin(&mut gpu, 1, 8, 0, 0);
    let shares = |since_wall_us: i64, ms| -> Vec<_> {
        let samples = gpu.process_utilization(since_wall_us as u64, at(ms));
        samples.iter().map(|sample| (sample.pid, sample.sm_pct)).collect()
    };
    assert_eq!(shares(at(1000).wall_us, 2000), [(7, 50)]);
    assert_eq!(shares(at(1500).wall_us, 2000), []);
    assert_eq!(shares(at(3000).wall_us, 2000), []);
    assert_eq!(shares(0, 3000), [(7, 50)]);
    assert_eq!(shares(0, 10_000), []);
}
