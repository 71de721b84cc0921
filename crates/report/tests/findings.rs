//! Each finding has a job that triggers it, and a near miss that doesn't.

use gpuacct_config::{Advice, Config, FINDINGS};
use gpuacct_lab::story::Story;
use gpuacct_record::{Beat, IterationTimes, Output, Progress, Reason};
use gpuacct_report::{Cost, GpuTime, MAX_COLUMNS, Verdict, findings, script};

fn names(story: &Story, advice: &Advice) -> Vec<String> {
    findings(&story.run(), advice).into_iter().map(|finding| finding.name).collect()
}

fn advice(toml: &str) -> Advice {
    let (config, bad_keys) = Config::parse(toml).unwrap();
    assert_eq!(bad_keys, []);
    config.advice
}

fn with_script(story: &mut Story, text: &str) {
    story.script = script::scan(
        &format!("#!/bin/bash\n#SBATCH -N {}\n{text}\n", story.gpus.len()),
        &[],
        story.gpus.len() as u32,
    );
}

fn on_mig_site(story: &mut Story, pct: u64, mib: u64) {
    (story.gpus, story.gpu_mib, story.limit_secs) = (vec![vec![Some(pct)]], mib, 21_000);
    story.limits.as_mut().unwrap().mig = ["1g.10gb", "1g.20gb", "3g.40gb"].map(String::from).into();
}

/// The finding, the line to paste (if it has one), and a job made of a figure: the one that triggers and the one that misses.
type Case = (&'static str, &'static str, fn(&mut Story, u64), u64, u64);

const CASES: &[Case] = &[
    ("hung", "", |story, n| story.hang(n), 300, 299),
    (
        "hung",
        "",
        |story, n| {
            story.gpus = vec![vec![Some(100); 4]; 2];
            story.hang(6000);
            story.course.stalls.as_mut().unwrap()[0].traffic = n > 0;
        },
        0,
        1,
    ),
    ("waiting", "", |story, n| story.waiting_secs = Some(n), 1500, 1400),
    (
        "slow_gpu",
        "#SBATCH --exclude=n2",
        |story, n| {
            (story.gpus, story.waiting_secs, story.slow_clock_pct) =
                (vec![vec![Some(99); 4]; 2], Some(0), Some(n));
        },
        80,
        90,
    ),
    (
        "slow_gpu",
        "#SBATCH --exclude=n16",
        |story, n| {
            (story.gpus, story.waiting_secs, story.slow_clock_pct) =
                (vec![vec![Some(99); 4]; 16], Some(0), Some(60));
            // A GPU that has less to do than the others lowers its clock, and holds nobody back.
            story.gpus[15][3] = Some(n);
        },
        100,
        80,
    ),
    (
        "regular_pauses",
        "",
        |story, n| story.course.beat = Some(Beat { paused_secs: n, pauses: 10, every_secs: 1000 }),
        1500,
        1400,
    ),
    (
        "slow_input",
        "",
        |story, n| {
            let times = IterationTimes { median: 1_000_000, ..IterationTimes::default() };
            let progress = Progress {
                iteration_us: Some(times),
                means: [("data_ms".into(), n as f64)].into(),
                ..Progress::default()
            };
            story.output = Some(Output { progress: Some(progress), ..Output::default() });
            story.gpus = vec![vec![Some(85)]];
        },
        150,
        140,
    ),
    (
        "no_tensor_cores",
        "",
        |story, n| (story.gpus, story.tensor_pct) = (vec![vec![Some(100)]], n),
        0,
        1,
    ),
    (
        "no_tensor_cores",
        "",
        |story, n| {
            (story.gpus, story.tensor_pct, story.program) =
                (vec![vec![Some(100)]], 0, ["python3", "gmx"][n as usize]);
        },
        0,
        1,
    ),
    ("idle_step", "", |story, n| story.pipeline(n), 9, 10),
    ("idle_step", "", |story, n| story.pipeline(n), 0, 10),
    (
        "unused_gpu",
        "#SBATCH --gres=gpu:1",
        |story, n| story.gpus = vec![vec![Some(90), (n > 0).then_some(90)]],
        0,
        1,
    ),
    (
        "unused_gpu",
        "#SBATCH --gres=none",
        |story, n| story.gpus = vec![vec![(n > 0).then_some(n)]],
        0,
        1,
    ),
    (
        "unused_gpu",
        "#SBATCH --gres=gpu:3",
        |story, n| story.gpus = vec![vec![Some(90), Some(90), Some(90), (n > 0).then_some(90)]; 2],
        0,
        1,
    ),
    (
        "low_gpu_use",
        "srun nsys profile --stats=true PROGRAM",
        |story, n| story.gpus = vec![vec![Some(n)]],
        24,
        25,
    ),
    (
        "low_gpu_use",
        "#SBATCH --gres=gpu:2 --time=04:08:00",
        |story, n| (story.gpus, story.gpu_mib) = (vec![vec![Some(n); 4]], 9000),
        24,
        25,
    ),
    ("mig_fits", "#SBATCH --gres=gpu:1g.10gb:1", |story, n| on_mig_site(story, n, 9536), 14, 15),
    (
        "mig_fits",
        "#SBATCH --gres=gpu:1g.20gb:1",
        |story, n| on_mig_site(story, 14, n),
        9537,
        38_147,
    ),
    (
        "mig_fits",
        "#SBATCH --gres=gpu:3g.40gb:1 --time=03:58:00",
        |story, n| on_mig_site(story, 14, n),
        38_146,
        38_147,
    ),
    (
        "slow_start",
        "sbatch --dependency=afterok:$(sbatch --parsable prepare.sh) job.sh",
        |story, n| story.idle_start_secs = n,
        2000,
        1900,
    ),
    (
        "idle_tail",
        "sbatch --dependency=afterok:$SLURM_JOB_ID finish.sh",
        |story, n| story.idle_tail_secs = n,
        2000,
        1900,
    ),
    (
        "straggler",
        "",
        |story, n| {
            story.gpus = vec![vec![Some(90); 4], vec![Some(90), Some(n), Some(90), Some(90)]]
        },
        65,
        66,
    ),
    (
        "starved_gpu",
        "#SBATCH --cpus-per-task=12",
        |story, n| (story.gpus, story.cpu_pct) = (vec![vec![Some(30)]], n),
        90,
        89,
    ),
    (
        "starved_gpu",
        "#SBATCH --cpus-per-task=12",
        |story, n| (story.gpus, story.cpu_pct) = (vec![vec![Some(n)]], 99),
        49,
        50,
    ),
    ("throttled", "#SBATCH --exclude=n1", |story, n| story.hot_secs = n, 2000, 1900),
    ("gpu_memory_full", "", |story, n| story.gpu_mib = 81_920 * n / 100, 95, 94),
    (
        "spread_thin",
        "#SBATCH --nodes=1 --ntasks-per-node=4 --gres=gpu:4 --mem=144G",
        |story, n| {
            (story.gpus, story.node_gpus) = (vec![vec![Some(90); 2]; 2], n);
            story.options = Some("-N2 --ntasks-per-node=2 -c4 --gres=gpu:2 --mem=100G");
        },
        4,
        3,
    ),
    ("many_cores", "#SBATCH --cpus-per-task=11", |story, n| story.cores = n, 13, 12),
    ("idle_cpu", "#SBATCH --cpus-per-task=5 --time=03:50:00", |story, n| story.cpu_pct = n, 49, 50),
    (
        "serial",
        "#SBATCH --cpus-per-task=1 --time=04:37:00",
        |story, n| (story.gpus, story.cores, story.cpu_pct) = (vec![vec![]], 10, n),
        11,
        12,
    ),
    ("memory_over_asked", "#SBATCH --mem=11G", |story, n| story.peak_mib = n << 10, 9, 10),
    (
        "out_of_memory",
        "#SBATCH --mem=150G",
        |story, n| story.state = ["OUT_OF_MEMORY", "FAILED"][n as usize],
        0,
        1,
    ),
    ("time_over_asked", "#SBATCH --time=03:20:00", |story, n| story.limit_secs = n, 16_980, 16_680),
    (
        "time_over_asked",
        "#SBATCH --time=03:20:00",
        |story, n| (story.limit_secs, story.state) = (99_000, ["COMPLETED", "FAILED"][n as usize]),
        0,
        1,
    ),
    (
        "time_limit_reached",
        "#SBATCH --time=05:00:00",
        |story, n| story.state = ["TIMEOUT", "CANCELLED"][n as usize],
        0,
        1,
    ),
    (
        "sleep",
        "",
        |story, n| {
            story.idle_start_secs = 1000;
            with_script(
                story,
                ["make && sleep 600", "./train --sleep 6 # sleep 5\n# sleep 1\nsleep 0.1"]
                    [n as usize],
            )
        },
        0,
        1,
    ),
    (
        "sleep",
        "",
        |story, n| {
            story.idle_tail_secs = n;
            with_script(story, "sleep 5");
        },
        1100,
        900,
    ),
    (
        "sleep",
        "",
        |story, n| {
            (story.gpus, story.cores, story.cpu_pct) = (vec![vec![]], 1, n);
            with_script(story, "sleep 5");
        },
        90,
        91,
    ),
    (
        "no_srun",
        "#SBATCH --nodes=1",
        |story, n| {
            (story.gpus, story.cpu_pct) = (vec![vec![Some(90); 4], vec![None; 4]], 1);
            with_script(story, ["./train # srun", "srun ./train"][n as usize]);
        },
        0,
        1,
    ),
    (
        "no_srun",
        "#SBATCH --nodes=1",
        |story, n| {
            (story.gpus, story.cpu_pct) =
                (vec![vec![Some(90); 4], vec![(n > 0).then_some(90); 4]], 1);
            with_script(story, "./launch.sh");
        },
        0,
        1,
    ),
    (
        "cpu_gromacs",
        "gmx mdrun -nb gpu",
        |story, n| {
            story.gpus = vec![vec![(n > 0).then_some(90)]];
            with_script(story, "srun gmx_mpi mdrun -s in.tpr");
        },
        0,
        1,
    ),
    (
        "cpu_amber",
        "pmemd.cuda",
        |story, n| {
            story.gpus = vec![vec![None]];
            with_script(
                story,
                ["$AMBERHOME/bin/pmemd.MPI -O", "$AMBERHOME/bin/pmemd.cuda -O"][n as usize],
            );
        },
        0,
        1,
    ),
];

#[test]
fn a_job_that_went_well_has_none() {
    assert_eq!(names(&Story::default(), &Advice::default()), [""; 0]);
}

#[test]
fn the_year_that_backfill_gives_a_job_without_a_limit_is_not_over_asked() {
    let story = Story::with(|story| story.limit_secs = 365 * 86_400);
    assert_eq!(names(&story, &Advice::default()), [""; 0]);
}

#[test]
fn a_step_of_the_clock_is_no_allocated_time() {
    let allocated = |reasons| {
        let mut run = Story { reasons, ..Story::default() }.run();
        (run.job.end, run.booking.elapsed_secs) = (run.job.end.map(|end| end + 3600), Some(13_600));
        run.correct();
        (GpuTime::of(&run).allocated, run.record.gpuacct.complete)
    };
    assert_eq!(allocated(vec![Reason::ClockStep]), (Some(10_000), true));
    assert_eq!(allocated(vec![]), (Some(13_600), false));
}

#[test]
fn training_at_its_power_cap_has_none() {
    let mut run = Story::default().run();
    run.record.gpuacct.per_node[0].per_gpu[0].throttle_ms.as_mut().unwrap().power = Some(9_000_000);
    assert_eq!(findings(&run, &Advice::default()), []);
}

#[test]
fn each_has_a_trigger_and_a_near_miss_and_can_be_turned_off() {
    for name in FINDINGS {
        assert!(CASES.iter().any(|case| case.0 == name), "{name} has no case");
    }
    let (mut printed, mut fixes) = (String::new(), Vec::new());
    for &(name, fix, make, trigger, miss) in CASES {
        let [trigger, miss] =
            [trigger, miss].map(|figure| Story::with(|story| make(story, figure)));
        let found = findings(&trigger.run(), &Advice::default());
        let finding = found
            .iter()
            .find(|finding| finding.name == name)
            .unwrap_or_else(|| panic!("no {name} in {found:?}"));
        fixes.push((name, finding.fix.clone().unwrap_or_default(), fix));
        assert!(
            !names(&miss, &Advice::default()).contains(&name.into()),
            "{name} on its near miss"
        );
        assert!(
            !names(&trigger, &advice(&format!("advice.off = ['{name}']"))).contains(&name.into())
        );
        let lines = finding.lines("1. ");
        assert!(
            lines.iter().all(|line| line.len() + 2 < MAX_COLUMNS),
            "{lines:?} has no room to spare"
        );
        printed += &(lines.join("\n") + "\n");
    }
    fixes.retain(|(_, given, right)| given != right);
    assert_eq!(fixes, []);
    insta::assert_snapshot!(printed);
}

#[test]
fn the_three_costliest_come_in_order() {
    let story = Story::with(|story| {
        story.gpus = vec![vec![Some(90), Some(90), None, None]];
        (story.idle_start_secs, story.idle_tail_secs, story.peak_mib, story.limit_secs) =
            (2000, 3000, 100, 99_000);
    });
    assert_eq!(names(&story, &Advice::default()), ["unused_gpu", "idle_tail", "slow_start"]);
    let fewer = advice("advice.off = ['idle_tail', 'slow_start']");
    assert_eq!(names(&story, &fewer), ["unused_gpu", "memory_over_asked", "time_over_asked"]);
}

#[test]
fn short_incomplete_and_faulted_jobs_get_none_and_only_a_whole_and_sound_jobs_waste_counts() {
    let idle = |change: fn(&mut Story)| {
        let mut story = Story::with(|story| story.gpus = vec![vec![Some(5); 4]; 2]);
        change(&mut story);
        let run = story.run();
        let advice = Advice::default();
        (!findings(&run, &advice).is_empty(), Verdict::of(&run, &advice), GpuTime::of(&run).wasted)
    };
    assert_eq!(idle(|story| story.secs = 300), (true, Verdict::Wasteful, Some(2280)));
    assert_eq!(idle(|story| story.secs = 299), (false, Verdict::Wasteful, Some(2272)));
    assert_eq!(idle(|story| story.missing_nodes = 1), (false, Verdict::NotMeasurable, None));
    assert_eq!(
        idle(|story| story.reasons = vec![Reason::BufferOverflow]),
        (false, Verdict::NotMeasurable, None)
    );
    assert_eq!(
        idle(|story| story.reasons = vec![Reason::AccountingOff]),
        (true, Verdict::Wasteful, Some(76_000))
    );
    assert_eq!(idle(|story| story.xids = vec![79]), (false, Verdict::HardwareFault, None));
    assert_eq!(idle(|story| story.xids = vec![13]), (true, Verdict::Wasteful, Some(76_000)));

    let sampled = Story::with(|story| {
        (story.gpus, story.reasons) = (vec![vec![None]], vec![Reason::AccountingOff])
    });
    assert_eq!(names(&sampled, &Advice::default()), ["unused_gpu"]);
    assert_eq!(names(&sampled, &advice("advice.trust_samples = false")), [""; 0]);
}

#[test]
fn the_verdict_turns_at_the_sites_threshold_and_at_one_unused_gpu() {
    let verdict = |gpus: &[Option<u64>], toml| {
        Verdict::of(&Story::with(|story| story.gpus = vec![gpus.to_vec()]).run(), &advice(toml))
    };
    assert_eq!(verdict(&[Some(50)], ""), Verdict::Efficient);
    assert_eq!(verdict(&[Some(49)], ""), Verdict::Wasteful);
    assert_eq!(verdict(&[Some(49)], "advice.efficient_pct = 40"), Verdict::Efficient);
    assert_eq!(verdict(&[Some(99), Some(99), Some(99), None], ""), Verdict::Wasteful);
    assert_eq!(verdict(&[], ""), Verdict::NoGpu);
}

#[test]
fn a_site_can_spare_a_job_that_needs_its_gpus_memory() {
    let judged = |gpus: Vec<Option<u64>>, toml| {
        let (story, advice) = (Story::with(|story| story.gpus = vec![gpus]), advice(toml));
        (Verdict::of(&story.run(), &advice), names(&story, &advice).join(" "))
    };
    let [at_75, at_76] = ["advice.spare_memory_pct = 75", "advice.spare_memory_pct = 76"];
    assert_eq!(judged(vec![Some(10); 4], at_75), (Verdict::Efficient, String::new()));
    assert_eq!(judged(vec![Some(10); 4], at_76), (Verdict::Wasteful, "low_gpu_use".into()));
    assert_eq!(judged(vec![Some(90), None], at_75), (Verdict::Wasteful, "unused_gpu".into()));
}

#[test]
fn idle_time_on_a_shared_gpu_is_nobodys_waste() {
    let mut run =
        Story::with(|story| (story.gpus, story.gpu_mib) = (vec![vec![Some(5)]], 100)).run();
    run.record.gpuacct.per_node[0].per_gpu[0].shared = true;
    assert_eq!(Verdict::of(&run, &Advice::default()), Verdict::NotMeasurable);
    assert_eq!((GpuTime::of(&run).wasted, findings(&run, &Advice::default())), (None, vec![]));
}

#[test]
fn a_site_sets_thresholds_profiles_links_and_patterns() {
    let advice = advice(
        "[advice]\nmig_pct = 30\nmig_profiles = ['2g.24gb']\noff = ['low_gpu_use']\n\
         links = { mig_fits = 'https://example.org/mig', home = 'https://example.org/io' }\n\
         [[advice.patterns]]\nname = 'home'\nregex = '/home/'\ntext = 'Home is slow.'\nfix = 'cd $SCRATCH'",
    );
    let story = Story::with(|story| {
        (story.gpus, story.gpu_mib) = (vec![vec![Some(20)]], 20_000);
        (story.limits, story.limit_secs) = (None, 16_020);
        let text = "#!/bin/sh\n#SBATCH -o /home/a/out\n# not /home/ here\ncd /home/a\r\n";
        story.script = script::scan(text, &advice.patterns, 1);
    });
    let lines: Vec<_> =
        findings(&story.run(), &advice).iter().flat_map(|finding| finding.lines("")).collect();
    assert_eq!(
        lines,
        [
            "Advice: At 20 % busy and 19.5 GiB, the job fits the MIG profile 2g.24gb. Ask for a slice of a GPU:",
            "#SBATCH --gres=gpu:2g.24gb:1",
            "   See https://example.org/mig",
            "Advice: Script lines 2, 4: Home is slow:",
            "cd $SCRATCH",
            "   See https://example.org/io",
        ]
    );
}

#[test]
fn advice_on_cores_is_not_given_for_a_number_of_gpus_that_is_to_change() {
    for gpus in [vec![Some(90), None], vec![Some(20); 2]] {
        let story =
            Story::with(|story| (story.gpus, story.cores, story.cpu_pct) = (vec![gpus], 32, 40));
        assert_eq!(names(&story, &Advice::default()).len(), 1);
    }
}

#[test]
fn memory_advice_is_for_the_fullest_node_even_one_that_the_record_dropped() {
    let mut run =
        Story::with(|story| (story.gpus, story.peak_mib) = (vec![vec![Some(90); 4]; 100], 1000))
            .run();
    let fix = |run: &gpuacct_record::Run| {
        findings(run, &Advice::default()).pop().and_then(|finding| finding.fix)
    };
    assert!(fix(&run).unwrap().starts_with("#SBATCH --mem=1200M"));
    run.record.gpuacct.hostmem_max = Some(50 << 30);
    assert!(fix(&run).unwrap().starts_with("#SBATCH --mem=60G"));
    run.record.gpuacct.hostmem_max = None;
    assert_eq!(fix(&run), None);
}

#[test]
fn a_site_without_mig_gets_no_profile() {
    let story = Story::with(|story| (story.gpus, story.gpu_mib) = (vec![vec![Some(5)]], 100));
    assert_eq!(names(&story, &Advice::default()), ["low_gpu_use"]);
}

#[test]
fn costs_follow_the_sites_rates_and_there_are_none_without() {
    let toml = "[cost]\ncurrency = 'CAD'\nelectricity_per_kwh = 0.04158\ncooling_pct = 25\nco2_grams_per_kwh = 0.5\n\
                hardware_per_gpu_hour = 0.6\ncloud_per_gpu_hour = { h100 = 6, 'H100 80GB' = 9, other = 1 }";
    let rates = Config::parse(toml).unwrap().0.rates;
    let mut run = Story::with(|story| story.secs = 7200).run();
    run.record.prefer_slurm_energy(62_280_000);
    let cells = |run: &gpuacct_record::Run| {
        Cost::of(run, &rates).cells(&rates).into_iter().map(|cell| cell.1).collect::<Vec<_>>()
    };
    assert_eq!(
        cells(&run),
        ["17.30 kWh", "8.65 g", "0.72 CAD", "0.18 CAD", "1.20 CAD", "18.00 CAD"]
    );
    assert_eq!(Cost::of(&run, &Default::default()).cells(&Default::default()), []);

    run.record.gpuacct.energy.as_mut().unwrap().shared = true;
    run.record.gpuacct.per_node[0].per_gpu[0].model = Some("Tesla T4".into());
    assert_eq!(cells(&run), ["unknown", "unknown", "unknown", "unknown", "1.20 CAD", "2.00 CAD"]);
}
