//! One plan for a job: what it changes, and where it gives words and no line.

use gpuacct_advice::{Counsel, Plan, Verdict, plan_for_array};
use gpuacct_config::Advice;
use gpuacct_lab::story::Story;
use gpuacct_record::{ArrayTask, EarlierAttempts, JobId, Run};
use gpuacct_scan::script;
use gpuacct_scan::script::Surroundings;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The options that go, and after an arrow those that come.
fn change(plan: Option<Plan>) -> String {
    let Some(Plan { script, .. }) = plan else { return "none".into() };
    format!("{} > {}", script.remove.join(" "), script.add.join(" "))
}

fn counsel(run: &Run) -> Counsel {
    Counsel::of(run, &Advice::default())
}

fn job(options: &'static str, gpus: &[&[Option<u64>]], more: impl FnOnce(&mut Story)) -> Story {
    Story::with(|story| {
        story.gpus = gpus.iter().map(|node| node.to_vec()).collect();
        story.options = Some(options);
        more(story);
    })
}

#[track_caller]
fn assert_plan(story: &Story, expected: &str) {
    let counsel = counsel(&story.run());
    assert_eq!(change(counsel.plan), expected, "{:#?}", counsel.findings);
}

#[track_caller]
fn assert_words(story: &Story, words: &str) {
    let counsel = counsel(&story.run());
    let text = counsel.lines().join("\n");
    assert!(counsel.plan.is_none() && !text.contains("#SBATCH") && text.contains(words), "{text}");
}

const BUSY: Option<u64> = Some(90);
const HALF_USED: &[&[Option<u64>]] = &[&[BUSY, BUSY, None, None]];
const HARDLY_USED: &[&[Option<u64>]] = &[&[Some(10); 4]];

#[test]
fn the_change_keeps_the_jobs_own_style_type_and_other_resources() {
    for (options, expected) in [
        ("--gres=gpu:4 -c8", "--gres=gpu:4 > --gres=gpu:2"),
        ("--gres gpu:h100:4,tmp:9G -c8", "--gres gpu:h100:4,tmp:9G > --gres=gpu:h100:2,tmp:9G"),
        ("-G 4 -c8", "-G 4 > --gpus=2"),
        ("--gpus-per-node=h100:4 -c8", "--gpus-per-node=h100:4 > --gpus-per-node=h100:2"),
        ("-n2 --gpus-per-task=h100:2 -c4", "--gpus-per-task=h100:2 > --gpus-per-task=h100:1"),
    ] {
        assert_plan(&job(options, HALF_USED, |_| {}), expected);
    }
}

#[test]
fn cores_and_memory_that_came_with_the_gpus_stay_as_far_as_they_were_used() {
    // 5.6 cores and 60 GiB were in use.
    assert_plan(
        &job("-G4 --cpus-per-gpu=2 --mem-per-gpu=25G", HALF_USED, |_| {}),
        "-G4 --cpus-per-gpu=2 --mem-per-gpu=25G > --gpus=2 --cpus-per-gpu=4 --mem-per-gpu=36G",
    );
    assert_plan(
        &job("-G2 --cpus-per-gpu=4 --mem-per-gpu=50G", &[&[None, None]], |_| {}),
        "-G2 --cpus-per-gpu=4 --mem-per-gpu=50G > --cpus-per-task=8 --mem=100G",
    );
}

#[test]
fn fewer_gpus_must_hold_the_data_and_get_the_time_that_they_need() {
    let holding = |mib| job("--gres=gpu:4 -c8 -t 200", HARDLY_USED, |story| story.gpu_mib = mib);
    assert_words(&holding(69_888), "would not fit on fewer GPUs");
    // Two GPUs take 1000 s longer, and one takes 3000 s longer.
    assert_plan(&holding(30_000), "--gres=gpu:4 > --gres=gpu:2");
    assert_plan(&holding(10_000), "--gres=gpu:4 -t 200 > --gres=gpu:1 --time=04:20:00");
    let mut capped = holding(10_000);
    capped.limits.as_mut().unwrap().minutes = Some(200);
    assert_words(&capped, "longer than its time limit");
}

#[test]
fn packed_tasks_keep_their_number_and_their_memory() {
    let spread = |options| {
        job(options, &[&[BUSY], &[BUSY]], |story| (story.memory_gib, story.peak_mib) = (4, 200))
    };
    assert_plan(
        &spread("-N2 --ntasks-per-node=1 -c8 --gpus-per-task=h100:1 --mem=4G"),
        "-N2 --ntasks-per-node=1 --mem=4G > --nodes=1 --ntasks-per-node=2 --mem=500M",
    );
    // On one node, both tasks would see both GPUs.
    assert_plan(
        &spread("-N2 --ntasks-per-node=1 -c8 --gres=gpu:1 --mem=4G"),
        "--mem=4G > --mem=300M",
    );
}

#[test]
fn tasks_with_gpus_of_their_own_are_dropped_only_if_nothing_starts_them() {
    let options = "-n4 -c2 --gpus-per-task=h100:1";
    assert_words(&job(options, HALF_USED, |_| {}), "must then start fewer tasks");
    let unlaunched = job(options, HALF_USED, |story| story.commands.launches = false);
    assert_plan(&unlaunched, "-n4 -c2 > --ntasks=2 --cpus-per-task=4");
}

fn running(options: &'static str, gpus: &[&[Option<u64>]], script: &str) -> Story {
    let surroundings = Surroundings { counts: vec![4], home: None, is_program: &|_| true };
    job(options, gpus, |story| {
        (story.commands, story.gpu_mib) = (script::sizes(script, surroundings), 100)
    })
}

#[test]
fn sizes_in_the_scripts_own_commands_hold_the_plan_back() {
    let running = |script: &str| running("--gres=gpu:4 -n4 -c2", HARDLY_USED, script);
    for script in [
        "srun --gres=gpu:4 ./a",
        "srun \\\n -n 4 ./a",
        "mpirun -np 4 ./a",
        "srun -n ${NP} ./a",
        "srun -n \"$SLURM_NTASKS\" ./a",
        "torchrun --nproc_per_node=$NGPU a.py",
        "vllm serve --tensor-parallel-size 4",
        "torchrun --nproc_per_node=4 a.py",
    ] {
        assert_words(&running(script), "Line 1 of the script ");
        assert_words(&running(script), " before you ask for 1 GPU.");
    }
    assert_plan(
        &running("srun ./a\n# srun -n4"),
        "-n4 --gres=gpu:4 -c2 > --ntasks=1 --gres=gpu:1 --cpus-per-task=7",
    );
}

#[test]
fn next_names_the_line_and_other_cuts_wait_only_if_the_gpus_must_change() {
    let script = "#!/bin/bash\nCUDA_VISIBLE_DEVICES=2,3 python a.py";
    let mut story = running("--gres=gpu:4 -c8 -t 1440", HALF_USED, script);
    story.limit_secs = 86_400;
    assert_words(&story, "Settle the GPUs and nodes first");
    let mut sound = story.clone();
    sound.gpus = vec![vec![BUSY; 4]];
    assert_plan(&sound, "-t 1440 > --time=03:20:00");
    assert_eq!(
        counsel(&story.run()).next_step.unwrap(),
        "Line 2 of the script picks devices by number, so change it before you ask for 2 GPUs."
    );
}

#[test]
fn a_requeued_job_gets_one_plan_that_suits_all_its_attempts() {
    let after = |gpus, earlier: EarlierAttempts| {
        let story = job("--gres=gpu:4 -c8 --mem=4G -t 1440", gpus, |story| {
            (story.memory_gib, story.peak_mib, story.limit_secs) = (4, 10, 86_400)
        });
        let mut run = story.run();
        run.record.gpuacct.request.as_mut().unwrap().earlier = Some(earlier);
        change(counsel(&run).plan)
    };
    let earlier = |mib: u64, gpus| EarlierAttempts {
        secs: Some(10_000),
        hostmem: Some(mib << 20),
        used_gpus: Some(gpus),
    };
    assert_eq!(
        after(HALF_USED, earlier(700, 2)),
        "--gres=gpu:4 --mem=4G -t 1440 > --gres=gpu:2 --mem=840M --time=06:40:00"
    );
    assert_eq!(after(HALF_USED, earlier(4000, 4)), "-t 1440 > --time=06:40:00");
    assert_eq!(after(HALF_USED, EarlierAttempts::default()), "none");
    let first = job("--gres=gpu:4 -c8", HALF_USED, |story| story.state = "REQUEUED");
    assert_words(&first, "its last attempt gets one plan for all");
}

#[test]
fn a_plan_leaves_cores_for_the_nodes_other_gpus() {
    let on_a_small_node = |options, gpus, cores, cpu_pct| {
        job(options, gpus, |story| {
            (story.cores, story.cpu_pct) = (cores, cpu_pct);
            story.limits.as_mut().unwrap().cpus = Some(16);
        })
    };
    let starved: &[&[Option<u64>]] = &[&[Some(40)]];
    assert_plan(&on_a_small_node("-G1 -c3", starved, 3, 100), "-c3 > --cpus-per-task=4");
    assert_words(&on_a_small_node("-G1 -c4", starved, 4, 100), "its fair share of cores");
    assert_plan(
        &on_a_small_node("-G4 -c16", HALF_USED, 16, 30),
        "-G4 -c16 > --gpus=2 --cpus-per-task=8",
    );
    assert_words(&on_a_small_node("-G4 -c16", HALF_USED, 16, 80), "the node's other GPUs need");
}

#[test]
fn a_job_that_got_more_than_it_asked_for_never_gets_the_line_that_it_has() {
    let one_used: &[&[Option<u64>]] = &[&[BUSY, None, None, None]];
    assert_words(&job("--gres=gpu:1 -c8", one_used, |_| {}), "more than it asked for");
    assert_words(
        &job("--gres=gpu:1 -c1", &[&[BUSY]], |story| story.cpu_pct = 5),
        "more than it asked for",
    );
    assert_plan(
        &job("--gres=gpu:1 --exclusive", one_used, |_| {}),
        "--exclusive > --cpus-per-task=7",
    );
    assert_plan(&job("--exclusive -c8", one_used, |_| {}), "--exclusive > --gres=gpu:1");
    let forced = |story: &mut Story| story.limits.as_mut().unwrap().whole_nodes = true;
    assert_words(&job("--gres=gpu:1 --exclusive", one_used, forced), "more than it asked for");
}

#[test]
fn nothing_is_taken_from_a_job_that_did_not_complete() {
    for state in ["FAILED", "CANCELLED", "NODE_FAIL"] {
        let story = job("--gres=gpu:1 --mem=100G", &[&[None]], |story| {
            (story.state, story.peak_mib) = (state, 9)
        });
        assert_words(&story, "1. Advice: The job never used its 1 GPU.\n   This run ended early");
        assert_eq!(counsel(&story.run()).findings.len(), 1);
    }
    assert_words(
        &job("--gres=gpu:1 -t 200", &[&[None]], |story| story.state = "TIMEOUT"),
        "idle by then",
    );
}

#[test]
fn what_grows_fits_the_partition() {
    let limited = |state, mem_mib, minutes| {
        job("--gres=gpu:1 -c8 --mem-per-cpu=12800 -t 200", &[&[BUSY]], |story| {
            story.state = state;
            let limits = story.limits.as_mut().unwrap();
            (limits.mem_mib, limits.minutes) = (Some(mem_mib), Some(minutes));
        })
    };
    assert_plan(
        &limited("OUT_OF_MEMORY", 120_000, 200),
        "--mem-per-cpu=12800 > --mem-per-cpu=15000M",
    );
    assert_words(&limited("OUT_OF_MEMORY", 102_400, 200), "The partition doesn't allow");
    assert_plan(&limited("TIMEOUT", 120_000, 240), "-t 200 > --time=04:00:00");
    assert_words(&limited("TIMEOUT", 120_000, 200), "The partition doesn't allow");
    let alone =
        Story::with(|story| (story.hot_secs, story.limits.as_mut().unwrap().nodes) = (5000, 1));
    assert_words(&alone, "too few other nodes");
}

#[test]
fn cores_are_cut_only_as_far_as_the_sites_memory_for_each_allows() {
    let serial = |peak_mib| {
        job("--gres=gpu:1 -c16 --mem-per-cpu=4G", &[&[BUSY]], |story| {
            (story.cores, story.cpu_pct, story.memory_gib, story.peak_mib) = (16, 6, 64, peak_mib);
            story.limits.as_mut().unwrap().mem_per_cpu_mib = Some(4096);
        })
    };
    assert_plan(&serial(20 << 10), "-c16 > --cpus-per-task=6");
    assert_words(&serial(60 << 10), "ties memory to cores");
}

#[test]
fn a_report_that_slurmdbd_was_too_slow_for_guesses_no_ending() {
    let story = job("--gres=gpu:1", &[&[None]], |story| story.state = "COMPLETING");
    assert_words(
        &story,
        "1. Advice: The job never used its 1 GPU. If the program needs no GPU, ask for none.\n   New options depend",
    );
}

#[test]
fn an_array_gets_one_plan_that_holds_its_largest_task() {
    let task = |(task, peak_mib)| {
        let mut run = job("--gres=gpu:1 -c8 --mem=2G", &[&[BUSY]], |story| {
            (story.memory_gib, story.peak_mib) = (2, peak_mib)
        })
        .run();
        run.job.array_task = Some(ArrayTask { array: JobId(7), task });
        run
    };
    let plan = |tasks: &[Run]| change(plan_for_array(tasks, &Advice::default()));
    let mut tasks = [(0, 35), (1, 105), (2, 70)].map(task);
    assert_eq!(change(counsel(&tasks[0]).plan), "none");
    assert_eq!(plan(&tasks), "--mem=2G > --mem=210M");
    tasks[2].job.state = Some(gpuacct_record::State::Failed);
    assert_eq!(plan(&tasks), "none");
    tasks[2] = task((2, 1500));
    assert_eq!(plan(&tasks), "none");
}

#[test]
fn an_option_is_changed_where_it_was_given() {
    let mut run =
        job("--gres=gpu:4 -c8 -t 600", HALF_USED, |story| story.limit_secs = 86_400).run();
    let request = run.record.gpuacct.request.as_mut().unwrap();
    request.sizes.insert("time".into(), 1440);
    script::add_command(request, "sbatch -J my job -t 1-0 job.sh -c 3 -t 5");
    assert_eq!(
        counsel(&run).plan.unwrap().lines(),
        [
            "Take this out of the script: --gres=gpu:4 -t 600",
            "Put this into the script:",
            "#SBATCH --gres=gpu:2",
            "Take this off the command line: -t 1-0",
            "Put this on the command line: --time=03:20:00",
        ]
    );
}

#[test]
fn nothing_is_taken_from_a_job_whose_script_was_not_read() {
    let mut run = job("--gres=gpu:4 -c8", HALF_USED, |story| story.commands.ties = None).run();
    for request in [run.record.gpuacct.request.take(), None] {
        run.record.gpuacct.request = request;
        let Counsel { plan, next_step, .. } = counsel(&run);
        assert_eq!(plan, None);
        assert!(next_step.unwrap().ends_with("before you ask for 2 GPUs."));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_wasteful_job_has_a_next_step_and_no_plan_repeats_an_option(
        options in prop::sample::select(vec!["-N2 --gres=gpu:2 -c8 -t 200", "-G4 -n4 -c4 --mem=0", "-n4 --gpus-per-task=1 --mem-per-cpu=9G", "-G4 --ntasks-per-gpu=2", "--exclusive", ""]),
        gpus in prop::collection::vec(prop::collection::vec(prop::option::of(1..49_u64), 2), 2),
        state in prop::sample::select(vec!["COMPLETED", "COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"]),
        (secs, cpu_pct, peak_mib, gpu_mib) in (10..10_000_u64, 0..100_u64, 1..90_000_u64, 1..80_000_u64),
    ) {
        let run = Story { gpus, state, secs, cpu_pct, peak_mib, gpu_mib, options: Some(options), ..Story::default() }.run();
        prop_assert_eq!(Verdict::of(&run, &Advice::default()), Verdict::Wasteful);
        let Counsel { next_step, plan, .. } = counsel(&run);
        prop_assert!(next_step.is_some());
        let added = plan.map(|plan| plan.script.add).unwrap_or_default();
        prop_assert!(added.iter().all(|new| options.split(' ').all(|old| old != new)), "{added:?}");
    }

    #[test]
    fn a_damaged_request_neither_panics_nor_puts_its_text_into_a_line(
        sizes in prop::collection::btree_map(
            prop::sample::select(vec!["nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "gpus", "gpus-per-node", "gpus-per-task", "cpus-per-task", "cpus-per-gpu", "mem", "mem-per-cpu", "time"]),
            prop::sample::select(vec![0, 1, 4, (1 << 26) - 1, u64::MAX]),
            0..6,
        ),
        text in "[a-z; $]{0,6}",
        gpus in prop::sample::select(vec![HALF_USED, HARDLY_USED]),
    ) {
        let mut run = job("--gres=gpu:4 -G4 --gpus-per-task=1", gpus, |story| (story.gpu_mib, story.peak_mib) = (9, 9)).run();
        let request = run.record.gpuacct.request.as_mut().unwrap();
        request.sizes = sizes.into_iter().map(|(name, size)| (name.to_owned(), size)).collect();
        request.gpu_type = Some(text);
        let added = counsel(&run).plan.map(|plan| plan.script.add).unwrap_or_default();
        prop_assert!(!added.concat().contains([';', ' ', '$']), "{added:?}");
    }
}
