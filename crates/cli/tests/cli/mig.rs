//! The MIG plan.

use gpuacct_lab::story::{START, Story};

use crate::{dump_of, json, printed, rows};

/// The jobs start at 08:00, and this is the ten hours from then on.
const TEN_HOURS: &str = "-S 2027-01-15T08:00 -E 2027-01-15T18:00";
const FREED: [&str; 5] =
    ["layouts", "hosted_pct", "freed_gpus", "least_freed_gpus", "most_freed_gpus"];

/// So many jobs run side by side, each on one GPU that is `pct` busy and holds `gib`.
fn jobs(count: usize, (pct, gib): (u64, u64), [from, to]: [u64; 2]) -> Vec<Story> {
    let story = Story::with(|story| {
        (story.gpus, story.gpu_mib) = (vec![vec![Some(pct)]], gib << 10);
        (story.start, story.secs) = (START + from as i64 * 3600, (to - from) * 3600);
    });
    vec![story; count]
}

/// Such jobs fit 1g.10gb, 1g.20gb, 2g.20gb and 3g.40gb.
const TINY: (u64, u64) = (10, 4);
const ROOMY: (u64, u64) = (10, 16);
const MIDDLING: (u64, u64) = (20, 16);
const LARGE: (u64, u64) = (40, 30);

fn dump(groups: &[Vec<Story>]) -> String {
    let numbered = (1..).zip(groups.concat()).map(|(id, story)| Story { id, ..story });
    dump_of(&numbered.collect::<Vec<_>>())
}

fn plan(words: &str, groups: &[Vec<Story>]) -> Vec<String> {
    rows(&json(&format!("mig {words}"), &dump(groups)), &FREED)
}

#[test]
fn the_same_hours_free_gpus_only_if_the_jobs_ran_at_once() {
    assert_eq!(plan("", &[jobs(14, TINY, [0, 1])]), ["2 GPUs into 7 x 1g.10gb 100 12.0 12.0 12.0"]);
    let in_turn: Vec<_> = (0..14).map(|hour| jobs(1, TINY, [hour, hour + 1])).collect();
    assert_eq!(plan("", &in_turn), [" 0 0.0 0.0 0.0"]);
    assert!(printed("mig", &dump(&in_turn)).contains("at most 1 GPU at once.\nSplit none"));
}

#[test]
fn a_short_burst_gets_instances_only_in_a_plan_for_the_peak() {
    // A second GPU would be taken for 10 hours, and host 7. Of the 84 hours, 70 are hosted.
    let groups = [jobs(7, TINY, [0, 10]), jobs(14, TINY, [4, 5])];
    assert_eq!(plan("", &groups), ["1 GPU into 7 x 1g.10gb 83 6.0 6.0 6.0"]);
    assert_eq!(plan("--peak", &groups), ["3 GPUs into 7 x 1g.10gb 100 5.4 4.0 18.0"]);
}

#[test]
fn profiles_share_a_gpu_as_far_as_its_slices_go() {
    let all_day = |count, kind| jobs(count, kind, [0, 10]);
    assert_eq!(
        plan("", &[all_day(1, LARGE), all_day(1, MIDDLING), all_day(2, TINY)]),
        ["1 GPU into 1 x 3g.40gb + 1 x 2g.20gb + 2 x 1g.10gb 100 3.0 3.0 3.0"]
    );
    // A GPU holds four of the first kind, or three of the second. One job alone gains nothing.
    assert_eq!(plan("", &[all_day(8, ROOMY)]), ["2 GPUs into 4 x 1g.20gb 100 6.0 6.0 6.0"]);
    assert_eq!(plan("", &[all_day(7, MIDDLING)]), ["2 GPUs into 3 x 2g.20gb 86 4.0 4.0 4.0"]);
}

#[test]
fn only_the_period_counts_with_its_quiet_hours() {
    // In the period, each job has 2 hours.
    let groups = [jobs(7, TINY, [8, 30])];
    assert_eq!(plan(TEN_HOURS, &groups), ["1 GPU into 7 x 1g.10gb 100 0.4 -1.0 6.0"]);
    assert_eq!(plan("-S 2027-01-15 -E 2027-01-15T18:00", &groups), [" 0 0.0 0.0 0.0"]);
    // Without -S and -E, a job that needs its whole GPU still shows how long the period is.
    let groups = [jobs(7, TINY, [0, 2]), jobs(1, (90, 60), [0, 10])];
    assert_eq!(plan("", &groups), ["1 GPU into 7 x 1g.10gb 100 0.4 -1.0 6.0"]);
    let csv = printed("mig --csv", &dump(&groups));
    assert!(csv.ends_with(",100,4.0,0.4,-1.0,6.0\n"), "{csv}");
}

#[test]
fn each_model_has_its_own_plan_and_other_jobs_are_left_out() {
    let changed = |count, change: fn(&mut Story)| {
        let mut stories = jobs(count, TINY, [0, 10]);
        stories.iter_mut().for_each(change);
        stories
    };
    let left_out = [
        changed(3, |story| story.model = "Tesla V100"),
        changed(3, |story| story.gpus = vec![vec![Some(10); 2]]),
        changed(3, |story| story.gpus = vec![vec![None]]),
        changed(3, |story| story.gpu_mib = 50 << 10),
    ];
    assert!(printed("mig", &dump(&left_out)).starts_with("There is nothing to split"));
    let small = [
        changed(1, |story| story.model = "A100\x1b[2J"),
        jobs(9, TINY, [0, 10]),
        jobs(2, LARGE, [0, 6]),
    ];
    assert_eq!(
        printed("mig", &dump(&[left_out.concat(), small.concat()])),
        "Period: 2027-01-15T08:00:00 to 2027-01-15T18:00:00.

A100?[2J on alps
1 job would have fitted an instance, for 10.0 GPU-hours in all and at most 1 GPU at once.
Split none, since a split GPU would have held one job or fewer on average.

NVIDIA H100 80GB HBM3 on alps
11 jobs would have fitted an instance, for 102 GPU-hours in all and at most 11 GPUs at once.
Split 2 GPUs:
- 1 GPU into 7 x 1g.10gb
- 1 GPU into 1 x 3g.40gb + 2 x 1g.10gb
Those instances would have taken 94 % of these jobs' time.
On average that frees 7.6 GPUs, or 76.0 GPU-hours in all.
At best it frees 8 GPUs, and at worst it frees 7 GPUs.
"
    );
}
