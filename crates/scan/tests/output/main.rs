//! Progress and causes in a job's output. The lines are made up in the trainers' formats.

mod bars;
mod causes;
mod silences;

use std::io::{Cursor, Read, Seek, SeekFrom};

use gpuacct_config::OutputSettings;
use gpuacct_record::{Output, Progress};
use gpuacct_scan::output::{Look, Role, Scan};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// This is 2027-01-15T08:00:00 in UTC.
const START: i64 = 1_800_000_000;

fn look<'a>(role: Role, bytes: usize, is_last: bool, reading: &'a OutputSettings) -> Look<'a> {
    static UTC: TimeZone = TimeZone::UTC;
    Look {
        role,
        inode: 1,
        bytes: bytes as u64,
        modified: START + 3600,
        job_start: START,
        now: START + 3600,
        nodes: 1,
        is_last,
        reading,
        zone: &UTC,
    }
}

/// Reads the text as it grows to each of the lengths, and once more at its end.
fn read_in_parts(role: Role, text: &[u8], lengths: &[usize], reading: &OutputSettings) -> Output {
    let mut scan = Scan::default();
    for (length, is_last) in
        lengths.iter().map(|&length| (length, false)).chain([(text.len(), true)])
    {
        scan.look_at(&mut Cursor::new(text), &look(role, length, is_last, reading)).unwrap();
        scan = serde_json::from_slice(&serde_json::to_vec(&scan).unwrap()).unwrap();
    }
    scan.output(role == Role::Own).unwrap_or_default()
}

fn read(role: Role, text: &str) -> Output {
    read_in_parts(role, text.as_bytes(), &[], &OutputSettings::default())
}

fn ten(line: impl Fn(u32) -> String) -> String {
    (1..=10).map(line).collect()
}

/// Gives the source, the iterations, the median in milliseconds to two digits, and the means.
fn gist(output: Output) -> String {
    let Progress { source, iterations, iteration_us, means, .. } =
        output.progress.unwrap_or_default();
    let median = iteration_us
        .map(|times| format!("{:.1e}", times.median as f64 / 1e3).parse::<f64>().unwrap());
    let means: String = means.iter().map(|(name, mean)| format!(" {name}={mean}")).collect();
    let known = |figure: Option<f64>| figure.map_or("-".to_owned(), |figure| figure.to_string());
    format!("{source} {} {}{means}", known(iterations.map(|count| count as f64)), known(median))
}

fn megatron(n: u32) -> String {
    format!(
        " [2027-01-15 08:01:{:02}] iteration {n:8}/     500 | consumed samples: 64 | elapsed time per iteration (ms): {} | \
         throughput per GPU (TFLOP/s/GPU): 410.5 | lm loss: 7.1E+00 | number of nan iterations:   0 |\n",
        n * 2,
        if n == 1 { "9000.0" } else { "2000.0" },
    )
}

fn gromacs(secs: u32, speed: u32) -> String {
    format!(
        "       Time:  {:10}.000  {secs:10}.000      800.0 \n    (ns/day)    (hour/ns)\nPerformance:  {speed:8}.000        0.800\n",
        8 * secs
    )
}

fn lammps(secs: u32, speed: u32) -> String {
    format!(
        "Loop time of {secs} on 4 procs for 9 steps with 32000 atoms\n\nPerformance: {speed} ns/day, 0.5 hours/ns, {speed} timesteps/s\n"
    )
}

#[test]
fn each_trainers_lines_give_its_figures() {
    let timers = "    forward-compute ......: (590.10, 600.00)\n    backward-compute .....: (1100.00, 1200.00)\n    batch-generator ......: (1.00, 50.00)\n";
    let cases = [
        (ten(|n| megatron(n) + timers), "megatron 10 2000 backward_ms=1200 data_ms=50 forward_ms=600 tflops=410.5"),
        (
            ten(|n| format!(" 0: Training epoch 0, iteration {n}/99 | lr: 1e-05 | global_step: {n} | reduced_train_loss: 3.1 | train_step_timing in s: 1.5 | tokens_per_sec_per_gpu: 1.2e+04\n")),
            "nemo 10 1500 tokens_per_sec=12000",
        ),
        (
            ten(|n| format!("[titan] 2027-01-15 08:01:{:02},500 - root - INFO - \x1b[31mstep: {:2}  \x1b[32mloss:  8.1234  \x1b[34mtps: 6,100  \x1b[36mtflops: 353.20  \x1b[35mmfu: 35.71%\x1b[39m\n", n * 5, n * 10).repeat(8)),
            "torchtitan 100 500 mfu_pct=35.71 tflops=353.2 tokens_per_sec=6100",
        ),
        (
            "step:  1  loss: 12.5  tps: 3,000\nstep: 10  loss: 8.4  tps: 10,000\n".to_owned(),
            "torchtitan 10 - tokens_per_sec=9300",
        ),
        (ten(|n| format!("iter {n}: loss 3.1000, time 250.00ms, mfu 30.50%\n")), "nanogpt 10 250 mfu_pct=30.5"),
        (
            ten(|n| format!("[2027-01-15 08:01:{:02},000] [INFO] [timer.py:260:stop] epoch=0/micro_step={n}/global_step={n}, RunningAvgSamplesPerSec=70.1, CurrSamplesPerSec=64.0, MemAllocated=5GB\n\
                [INFO] [Rank 0] time (ms) | fwd: 700.00 | bwd: 2000.00 | bwd_inner: 1.00 | step: 90.00\n", n * 3)),
            "deepspeed 10 3000 backward_ms=2000 forward_ms=700 samples_per_sec=64",
        ),
        (ten(|n| format!("[default7]: iteration {n:8}/  120 | elapsed time per iteration (s): 15.23 | TFLOPs: 8.04 |\n")), "megatron 10 15000 tflops=8.04"),
        (ten(|n| format!("completed step: {}, seconds: 1.341, TFLOP/s/device: 257.9, loss: 9.1\n", n - 1)), "maxtext 10 1300 tflops=257.9"),
        (ten(|n| format!("Step {n}/10 | loss 2.1 | step_time: 420 ms\n")), "steps 10 420"),
        (ten(|n| format!("step {n} | loss 2.1 | time: {n}.0 s\n")), " - -"),
        (ten(|n| format!("Epoch {n}/10\n50/50 - 1s - 20ms/step\n").repeat(4)), "keras 500 20"),
        (ten(|n| format!("Epoch 1/1\n{n}/99 ━━━━ 9s 70ms/step\n")), "keras 10 -"),
        (ten(|n| format!("\x08\r{n:3}/99 [=>...] - ETA: 8s - loss: 0.3")), "keras 10 -"),
        (gromacs(60, 30) + &gromacs(60, 36) + &gromacs(36_000, 240), "gromacs - - ns_per_day=239.312"),
        (lammps(1, 10) + &lammps(900, 250), "lammps - 4 ns_per_day=249.734"),
        (ten(|n| format!("Epoch {n}/10\n50/50 - 1s - 20ms/step - loss: 0.3\n")), "keras 500 20"),
        (ten(|n| format!("\x08\x08\r{n}/10 [==>...] - 0s 800us/step - loss: 0.3")), "keras 10 0.8"),
        ("               (ns/day)    (hour/ns)\nPerformance:      120.500        0.199\n".to_owned(), "gromacs - - ns_per_day=120.5"),
        ("Performance: 43.200 ns/day, 0.556 hours/ns, 250.000 timesteps/s\n".to_owned(), "lammps - 4 ns_per_day=43.2"),
        (ten(|n| format!("TIMING: {n}00  CPU: 1.9, 0.002/step  Wall: 2.0, 0.002/step, 0.1 hours remaining\n")), "namd 1000 2"),
        ("Loading checkpoint shards: 100%|#| 4/4 [00:08<00:00,  2.00s/it]\nstep 3 of the recipe\n".to_owned(), " - -"),
    ];
    let (read, expected): (Vec<_>, Vec<_>) =
        cases.iter().map(|(text, expected)| (gist(read(Role::Output, text)), *expected)).unzip();
    assert_eq!(read, expected);
}

#[test]
fn the_logs_own_times_count_unless_they_are_of_another_zone() {
    let progress = read(Role::Output, &ten(megatron)).progress.unwrap();
    assert_eq!(
        (progress.first, progress.last, progress.timed_by_log),
        (Some(START + 62), Some(START + 80), true)
    );
    assert_eq!(
        (progress.planned_iterations, progress.iteration_us.unwrap().slowest),
        (Some(500), 9_000_000)
    );
    let progress = read(Role::Output, &ten(megatron).replace(" 08:", " 13:")).progress.unwrap();
    assert_eq!((progress.last, progress.timed_by_log), (Some(START + 3600), false));
}

#[test]
fn a_site_adds_lines_and_a_job_writes_its_own() {
    let reading = OutputSettings {
        patterns: vec![r"cycle (?<iteration>\d+) took (?<secs>\S+) s".into()],
        ..OutputSettings::default()
    };
    let text = ten(|n| format!("cycle {n} took 0.5 s\n"));
    assert_eq!(gist(read_in_parts(Role::Output, text.as_bytes(), &[], &reading)), "site 10 500");
    for line in [
        "iteration=N secs=0.5 data_ms=20\n",
        "{\"iteration\": N, \"secs\": 5e-1, \"data_ms\": 20}\r\n",
        "Iteration: N;Secs: 0,5;DATA_MS: 20\n\n",
        "iteration=N,secs=.5,data_ms=20\n",
    ] {
        assert_eq!(
            gist(read(Role::Own, &ten(|n| line.replace('N', &n.to_string())))),
            "file 10 500 data_ms=20",
            "{line}"
        );
    }
    // This could be 12 or 12,500, so it is left out.
    assert_eq!(gist(read(Role::Own, "iteration=1 tokens_per_sec=12,500\n")), "file 1 -");
    assert!(read(Role::Own, "iteration,secs\n1,0.5\n").own_file_unread);
}

#[test]
fn what_an_earlier_job_left_in_a_file_is_not_read() {
    let (mut scan, reading) = (Scan::default(), OutputSettings::default());
    let earlier = ten(megatron) + "Segmentation fault\n";
    let text = earlier.clone() + &megatron(1) + &megatron(2);
    let unchanged =
        Look { modified: START - 60, ..look(Role::Output, earlier.len(), true, &reading) };
    scan.look_at(&mut Cursor::new(&text), &unchanged).unwrap();
    assert_eq!(scan.output(false), None);
    scan.look_at(&mut Cursor::new(&text), &look(Role::Output, text.len(), true, &reading)).unwrap();
    assert_eq!(scan.output(false).unwrap().progress.unwrap().iterations, Some(2));
}

#[test]
fn a_count_may_begin_anew_and_the_first_loading_is_left_out() {
    let epoch = ten(|n| format!("iteration={n} data_ms=20\n"));
    let text = epoch.replacen("=20", "=9000", 1) + &epoch;
    assert_eq!(gist(read(Role::Own, &text)), "file 20 - data_ms=20");
}

/// A file of one endless line, which counts the bytes that are read.
struct Endless(usize);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        buffer.fill(b'x');
        self.0 += buffer.len();
        Ok(buffer.len())
    }
}

impl Seek for Endless {
    fn seek(&mut self, _: SeekFrom) -> std::io::Result<u64> {
        Ok(0)
    }
}

#[test]
fn a_look_at_a_terabyte_reads_little_and_a_replaced_file_is_read_anew() {
    let (mut scan, mut file, reading) = (Scan::default(), Endless(0), OutputSettings::default());
    scan.look_at(&mut file, &look(Role::Output, 1 << 40, true, &reading)).unwrap();
    assert!(file.0 < 512 << 10, "{}", file.0);
    let text = ten(megatron) + "CUDA error: device-side assert triggered\n";
    scan.look_at(&mut Cursor::new(&text), &look(Role::Output, text.len(), true, &reading)).unwrap();
    let output = scan.output(false).unwrap();
    assert_eq!(
        (output.progress.unwrap().iterations, output.cause.unwrap().line),
        (Some(10), Some(11))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_does_not_matter_when_the_file_is_looked_at(mut lengths in prop::collection::vec(0..2000_usize, 0..4)) {
        let text = ten(megatron) + &"\n".repeat(200) + "Segmentation fault\n";
        lengths.sort();
        let in_parts = read_in_parts(Role::Output, text.as_bytes(), &lengths, &OutputSettings::default());
        prop_assert_eq!(in_parts, read(Role::Output, &text));
    }

    #[test]
    fn no_text_of_the_users_is_kept_and_any_number_is_safe(
        lines in prop::collection::vec(("[0-9]{1,22}", "[0-9]{1,9}(\\.[0-9]|e-?[0-9]{1,3})?", any::<Vec<u8>>()), 0..12),
        role in prop::sample::select(vec![Role::Output, Role::Own]),
    ) {
        let line = |(count, figure, noise): &(String, String, Vec<u8>)| {
            let line = format!("secret iteration={count} per_sec={figure} tflops={figure} | {count}/9 [00:01<00:01, {figure}it/s] ");
            [line.as_bytes(), noise, b"\n"].concat()
        };
        let text: Vec<_> = lines.iter().flat_map(line).collect();
        let stored = serde_json::to_string(&read_in_parts(role, &text, &[text.len() / 2], &OutputSettings::default())).unwrap();
        prop_assert!(!stored.contains("secret") && !stored.contains("null") && stored.len() < 600, "{}", stored);
    }
}
