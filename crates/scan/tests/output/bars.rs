//! Progress bars, drawn as tqdm draws them, with a rate that is always wrong.

use super::*;

/// Draws a bar once for each iteration, which takes as long as `secs` says.
fn bar(label: &str, total: u32, secs: impl Fn(u32) -> f64) -> String {
    let mut clock = 0.0;
    let draw = |n: u32| {
        clock += if n > 0 { secs(n) } else { 0.0 };
        let (minutes, secs) = (clock as u32 / 60, clock as u32 % 60);
        format!(
            "\r{label}{:3}%|##  | {n}/{total} [{minutes:02}:{secs:02}<01:00, 77.00it/s, loss=0.3]",
            100 * n / total
        )
    };
    (0..=total).map(draw).collect::<String>() + "\n"
}

/// Reads the text at the end of a job of that length and size.
fn progress(text: &str, job_secs: i64, nodes: u32) -> Option<Progress> {
    let (mut scan, reading) = (Scan::default(), OutputSettings::default());
    let (modified, now) = (START + job_secs, START + job_secs);
    let look = Look { modified, now, nodes, ..look(Role::Output, text.len(), true, &reading) };
    scan.look_at(&mut Cursor::new(text), &look).unwrap();
    scan.output(false)?.progress
}

fn count(text: &str, job_secs: i64, nodes: u32) -> String {
    let Progress { iterations, at_least, .. } = progress(text, job_secs, nodes).unwrap();
    format!("{}{}", if at_least { "at least " } else { "" }, iterations.unwrap())
}

#[test]
fn times_come_from_counts_and_the_clock() {
    let times = |text: String| {
        let times = progress(&text, 500, 1).unwrap().iteration_us;
        times.map(|times| (times.median / 1000, times.slowest / 1000))
    };
    assert_eq!(
        times(bar("Epoch 0: ", 60, |n| if n == 30 { 300.0 } else { 1.0 })),
        Some((1000, 300_000))
    );
    assert_eq!(times(bar("", 20, |_| 0.474)), Some((473, 473)));
    assert_eq!(times(bar("", 40, |n| if n == 1 { 90.0 } else { 8.0 })), Some((8000, 90_000)));
    // Whole seconds say too little of so short a bar.
    assert_eq!(times(bar("", 2, |_| 0.7)), None);
}

#[test]
fn any_unit_and_style_is_read() {
    let plain = bar("", 20, |_| 6.0);
    let no_total: String = (0..=20)
        .map(|n| format!("\r{n}batch [{:02}:{:02},  9.00s/batch]", n / 10, n % 10 * 6))
        .collect();
    let rich: String = (0..=20)
        .map(|n| {
            format!("\rEpoch 0/9 ━━━━ {n}/20 0:{:02}:{:02} • 0:01:00 9.00it/s", n / 10, n % 10 * 6)
        })
        .collect();
    for text in [
        plain.replace("it/s", "batch/s"),
        plain.replace("it/s", " examples/s"),
        plain.replace("it/s", "s/step"),
        plain.replace("|##  |", ""),
        plain.replace("|##  |", "|\x1b[32m█▌ \x1b[0m|"),
        plain.replace(", 77.00it/s, loss=0.3", ""),
        bar("Retrieval val_loss=0.2: ", 20, |_| 6.0),
        no_total,
        rich,
    ] {
        let progress = progress(&text, 200, 1).expect(&text);
        assert_eq!(
            (progress.iterations, progress.iteration_us.unwrap().median),
            (Some(20), 6_000_000),
            "{text}"
        );
    }
    assert_eq!(progress(&plain.replace("it/s", "MB/s"), 200, 1), None);
}

#[test]
fn a_bar_that_every_node_draws_counts_once() {
    let one = bar("", 40, |_| 10.0);
    assert_eq!(count(&one.repeat(4), 420, 4), "40");
    assert_eq!(count(&format!("{one}rank done\n").repeat(4), 420, 4), "40");
    // With time for more, they could be epochs.
    assert_eq!(count(&one.repeat(4), 4000, 4), "at least 40");
    // srun passes each node's drawings on in blocks, so they lag behind each other.
    for label in ["", "Epoch N: "] {
        let epochs: String = (0..3)
            .map(|n| bar(&label.replace('N', &n.to_string()), 40, |_| 10.0) + "saved\n")
            .collect();
        let draws: Vec<_> = epochs.split_inclusive('\r').collect();
        let mixed: String = draws.chunks(13).map(|block| block.concat().repeat(3)).collect();
        assert_eq!(count(&mixed, 1230, 3).replace("at least ", ""), "120", "{label}");
    }
}

#[test]
fn epochs_add_up_and_a_resumed_run_counts_from_where_it_began() {
    let one = bar("", 40, |_| 10.0);
    assert_eq!(count(&one.repeat(3), 1230, 1), "120");
    assert_eq!(count(&format!("{one}loss 0.3\n").repeat(3), 1230, 4), "120");
    let epoch = |n| bar(&format!("Epoch {n}: "), 40, |_| 10.0) + &bar("Validation: ", 40, |_| 1.0);
    assert_eq!(count(&(0..3).map(epoch).collect::<String>(), 1400, 4), "120");
    let resumed: String = [0]
        .into_iter()
        .chain(501..=520)
        .map(|n: u32| format!("\r{n}/900 [00:{:02}<09:00, 9it/s]", n.saturating_sub(500) * 2))
        .collect();
    let progress = progress(&resumed, 60, 1).unwrap();
    assert_eq!((progress.iterations, progress.iteration_us.unwrap().median), (Some(20), 2_000_000));
}

#[test]
fn a_log_that_was_only_sampled_gives_at_least() {
    let epochs = |label: &str| {
        (0..30).map(|n| bar(&label.replace('N', &n.to_string()), 200, |_| 0.01)).collect::<String>()
    };
    assert_eq!(count(&epochs("Epoch N: "), 62, 1), "at least 6000");
    let unnamed = progress(&epochs(""), 62, 1).unwrap();
    assert!(unnamed.at_least && (1000..6000).contains(&unnamed.iterations.unwrap()), "{unnamed:?}");
}

#[test]
fn the_bars_of_a_start_are_no_progress() {
    let odd = bar("Tuning kernels: ", 35, |_| 0.4);
    let server = format!(
        "{}{odd}INFO:     Application startup complete.\n",
        bar("Loading shards: ", 4, |_| 1.5)
    );
    assert_eq!(read(Role::Output, &server), Output { serves: true, ..Output::default() });
    assert_eq!(progress(&bar("Capturing CUDA graph shapes: ", 35, |_| 0.4), 20, 1), None);
    assert_eq!(progress(&odd, 36_000, 1), None);
    assert_eq!(progress(&bar("Unpacking: ", 90, |_| 0.01), 100, 1), None);
    // Debuggers and launchers listen too.
    assert!(!read(Role::Output, "Listening on 0.0.0.0:5678\n").serves);
    let trainer = read(Role::Output, &(server + &bar("", 90, |_| 30.0)));
    assert_eq!((trainer.serves, trainer.progress.unwrap().iterations), (false, Some(90)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_steady_bar_gives_its_count_and_its_time_to_a_tenth(total in 60..300_u32, secs in 0.2..20.0_f64, nodes in 1..4_u32) {
        let text = bar("", total, |_| secs).repeat(nodes as usize);
        let progress = progress(&text, (f64::from(total) * secs) as i64 + 2, nodes).unwrap();
        prop_assert_eq!(progress.iterations, Some(total.into()));
        let median = progress.iteration_us.unwrap().median as f64 / 1e6;
        prop_assert!((median / secs - 1.0).abs() < 0.1, "{}", median);
    }

    #[test]
    fn no_drawing_overflows_a_figure(draws in prop::collection::vec("(Epoch [0-9]{1,20}: |é)?[0-9]{1,16}/(9|999999999999999) \\[[0-9]{1,9}:[0-9]{2}<0\\](\nx)?", 1..30)) {
        let counted = progress(&draws.join("\r"), 100, 1).map(|progress| progress.last_iteration);
        prop_assert!(counted.is_none_or(|last| last < Some(10_u64.pow(15))));
    }
}
