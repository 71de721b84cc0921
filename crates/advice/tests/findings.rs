//! The verdict and the findings that a job gets.

mod finding_cases;

use finding_cases::{CASES, over_ethernet};
use gpuacct_advice::{Extras, MAX_COLUMNS, Report, TimeZone, Verdict, findings};
use gpuacct_config::{Advice, Config, FINDINGS};
use gpuacct_lab::nvidias_words;
use gpuacct_lab::story::Story;
use gpuacct_record::{Cause, GpuTime, Output, Reason, Vendor};
use gpuacct_scan::script;

fn names(story: &Story, advice: &Advice) -> Vec<String> {
    findings(&story.run(), advice).into_iter().map(|finding| finding.name).collect()
}

fn advice(toml: &str) -> Advice {
    let (config, bad_keys) = Config::parse(toml).unwrap();
    assert_eq!(bad_keys, []);
    config.advice
}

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
        (run.job.end, run.job.elapsed_secs) = (run.job.end.map(|end| end + 3600), Some(13_600));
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
fn no_finding_or_cause_gives_an_amd_job_nvidias_words_or_a_blank() {
    let causes = [
        "illegal_memory_access",
        "device_assert",
        "driver_too_old",
        "no_cuda_device",
        "nccl_timeout",
        "nccl_error",
    ];
    let failed = causes.map(|kind| {
        let cause = Some(Cause { kind: kind.to_owned(), ..Cause::default() });
        Story {
            state: "FAILED",
            output: Some(Output { cause, ..Output::default() }),
            ..Story::default()
        }
    });
    // This one rests on counters that only NVIDIA's GPUs have.
    let cases = CASES.iter().filter(|case| case.0 != "no_tensor_cores");
    let stories = cases.map(|&(.., make, trigger, _)| Story::with(|story| make(story, trigger)));
    let mut said = String::new();
    for story in stories.chain(failed) {
        let mut run = story.run();
        run.record.gpuacct.vendors = [Vendor::Amd].into();
        run.record.gpuacct.software.loaded_rocm =
            run.record.gpuacct.software.loaded_cuda == Some(true);
        said += &Report { run: &run, config: &Config::default(), zone: &TimeZone::UTC }
            .text(&Extras::default());
    }
    for word in
        ["ROCm", "RCCL", "rocprofv3", "pmemd.hip", "AMD_SERIALIZE_KERNEL=3", "ROCR_VISIBLE_DEVICES"]
    {
        assert!(said.contains(word), "{word} is not in {said}");
    }
    // RCCL reads this variable under NCCL's name.
    assert_eq!(nvidias_words(&said.replace("NCCL_DEBUG", "")), [""; 0]);
    assert!(!said.replace("${", "").contains('{'), "{said}");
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
fn the_counters_of_a_shared_node_feed_no_finding() {
    let mut story = Story::default();
    over_ethernet(&mut story, 900, Some(0));
    story.gpus = vec![vec![Some(30); 4]; 2];
    story.use_scratch(900_000, 1 << 30, 9000);
    assert_eq!(names(&story, &Advice::default()), ["small_files", "ethernet"]);
    story.share_nodes();
    assert_eq!(names(&story, &Advice::default()), [""; 0]);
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
