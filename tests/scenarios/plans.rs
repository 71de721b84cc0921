//! A job's plan is applied as its user would, and the job is submitted again.

use std::{fs, thread};

use gpuacct_lab::{Job, Lab, Setup, await_spare_cpu};
use gpuacct_marks::scenario;
use serde_json::Value;

use crate::{ADVISE_ALL, gpuacct};

/// With `use-2 at-90`, this keeps at most 2 of the GPUs that it sees 90 % busy, and holds 60 MiB of main memory.
const WORK: &str = r#"#!/usr/bin/perl
my ($most, $util) = map { s/\D//gr } @ARGV;
my $memory = "x";
$memory x= 60 << 20;
my $seen = () = $ENV{CUDA_VISIBLE_DEVICES} =~ /[^,]+/g;
my $gpus = $seen < $most ? $seen : $most;
fork or exec "gpuload --gpu $_ --util $util --secs 5" for 0 .. $gpus - 1;
sleep 5 unless $gpus;
1 while wait > 0;
"#;
const WAYS_BACK: [&str; 4] =
    ["out_of_memory", "time_limit_reached", "starved_gpu", "gpu_memory_full"];

fn site(nodes: usize) -> Setup {
    // On a busy host, a job of some seconds can spend most of them on starting.
    let config = format!(
        "{ADVISE_ALL}low_gpu_pct = 15\noff = ['slow_start', 'idle_tail', 'straggler', 'idle_cpu']"
    );
    let gres = Lab::of(nodes).gres("gpu:h100:4", "Name=gpu Type=h100 File=/dev/nvidia[0-3]\n");
    gres.file("/srv/work", WORK).config(&config)
}

/// A job as its user keeps it.
#[derive(Clone, Debug)]
struct Submission {
    directives: String,
    command_line: String,
    body: &'static str,
}

impl Submission {
    fn submit<'a>(&self, lab: &'a Lab, name: &str) -> Job<'a> {
        let script = format!("#!/bin/bash\n{}\n{}\n", self.directives, self.body);
        fs::write(lab.path(&format!("/srv/{name}")), script).unwrap();
        await_spare_cpu();
        lab.job(lab.alice(&format!("sbatch --parsable {} /srv/{name}", self.command_line)))
    }

    /// Follows the lines of the report itself.
    fn apply(&self, report: &str) -> Self {
        let mut new = self.clone();
        let without = |text: &str, options: &str| {
            options.split(" -").skip(1).fold(text.to_owned(), |text, option| {
                assert!(text.contains(&format!("-{option}")), "-{option} is not in {text}");
                text.replacen(&format!("-{option}"), "", 1)
            })
        };
        for line in report.lines() {
            match line.split_once(':') {
                _ if line.starts_with("#SBATCH") => new.directives += &format!("\n{line}"),
                Some(("Take this out of the script", old)) => {
                    new.directives = without(&new.directives, old)
                }
                Some(("Take this off the command line", old)) => {
                    new.command_line = without(&new.command_line, old)
                }
                Some(("Put this on the command line", options)) => new.command_line += options,
                _ => {}
            }
        }
        new
    }
}

/// A report that was written before slurmdbd knew the job's end sends its reader to `show`.
fn advice(lab: &Lab, job: &Job) -> String {
    let report = job.report();
    if !report.contains("Slurm's database has not said yet") {
        return report;
    }
    job.outcome();
    lab.alice(&format!("gpuacct show {}", job.id))
}

fn plan_of(lab: &Lab, job: &Job) -> Value {
    gpuacct(lab, "alice", &format!("show {}", job.id))[0].clone()
}

#[scenario(slow, each_release)]
fn each_style_of_options_gets_a_plan_that_runs_and_is_not_taken_back() {
    // The options, those on the command line, the script, and the GPUs and nodes afterwards.
    let styles = [
        ("--gres=gpu:4 --mem=2G -t 60", "", "/srv/work use-2 at-90", (2, 1)),
        ("--gres gpu:h100:4 -c 2", "", "/srv/work use-1 at-90", (1, 1)),
        // Without -N1, Slurm spreads the GPUs over whichever nodes have one free.
        ("-N1 -G 4 --mem-per-gpu=100M", "", "/srv/work use-1 at-90", (1, 1)),
        ("--gpus-per-node=h100:2 --cpus-per-gpu=1", "", "/srv/work use-0 at-0", (0, 1)),
        ("--gres=gpu:1", "-J 'my job' --gres=gpu:3 -t 1:00:00", "/srv/work use-2 at-90", (2, 1)),
        ("-N1 -n2 --gpus-per-task=h100:2", "", "srun /srv/work use-1 at-90", (2, 1)),
        ("-N1 -n4 --gpus-per-task=h100:1", "", "srun /srv/work use-1 at-5", (1, 1)),
        ("-N1 -n4 --gpus-per-task=h100:1", "", "/srv/work use-2 at-90", (2, 1)),
        ("-N1 --gpus=4 --ntasks-per-gpu=1", "", "/srv/work use-4 at-5", (1, 1)),
        (
            "-N2 --ntasks-per-node=1 --gpus-per-task=1 --mem=2000",
            "",
            "srun /srv/work use-1 at-90",
            (2, 1),
        ),
        ("-N2 --gres=gpu:2", "", "srun /srv/work use-1 at-90", (2, 2)),
        ("-N2 --gres=gpu:2", "", "/srv/work use-2 at-90", (2, 1)),
        ("--exclusive --gres=gpu:1", "", "/srv/work use-1 at-90", (1, 1)),
        ("-p defaults --gres=gpu:2 -c2 --mem=2G", "", "/srv/work use-1 at-90", (1, 1)),
        ("-p defaults --gres=gpu:2 -c2", "--mem=2G", "/srv/work use-1 at-90", (1, 1)),
    ];
    let lab = &site(6)
        .slurm_conf("PartitionName=defaults Nodes=ALL DefMemPerGPU=500 DefCpuPerGPU=2")
        .start();
    let try_style = |nth: usize| {
        let (options, command_line, body, expected) = styles[nth];
        // On Slurm 22.05 the lab's tasks find no GPU if they ask for a type.
        let options = if lab.release == "22.05" {
            options.replace("task=h100:", "task=")
        } else {
            options.to_owned()
        };
        let first = Submission {
            directives: format!("#SBATCH {options} # mine"),
            command_line: command_line.into(),
            body,
        };
        let job = first.submit(lab, &format!("first-{nth}"));
        let (before, report) = (job.completed(), advice(lab, &job));
        let second = first.apply(&report);
        let job = second.submit(lab, &format!("second-{nth}"));
        let (after, shown) = (job.completed().record.gpuacct, plan_of(lab, &job));
        let story = format!(
            "{first:?}\n{:?}\n{report}\n{second:?}\n{}",
            before.record.gpuacct.request,
            job.report()
        );
        assert_eq!((after.gpus.unwrap(), after.nodes), expected, "{story}");
        assert_eq!(after.used_gpus.unwrap_or(0), expected.0, "{story}");
        assert!(
            !WAYS_BACK.iter().any(|name| shown["findings"].to_string().contains(name)),
            "{story}"
        );
        let further = shown["plan"].to_string();
        assert!(
            !["gpu", "--nodes", "--time"].iter().any(|option| further.contains(option)),
            "{story}"
        );
    };
    thread::scope(|scope| {
        (0..styles.len()).for_each(|nth| drop(scope.spawn(move || try_style(nth))))
    });
    lab.assert_unharmed();
}

#[scenario(slow)]
fn where_no_change_is_safe_there_are_words_and_no_line() {
    let lab = site(4).slurm_conf("PartitionName=whole Nodes=n4 OverSubscribe=EXCLUSIVE").start();
    let cases = [
        ("-p whole --gres=gpu:1 --mem=100", "/srv/work use-1 at-90", "more than it asked for"),
        ("--gres=gpu:1", "sleep 3; exit 1", "This run ended early"),
        (
            "--gres=gpu:2 --mem=100",
            "for gpu in 0 1; do gpuload --gpu $gpu --util 10 --secs 4 --mib 70000 & done; wait",
            "would not fit",
        ),
        (
            "--gres=gpu:2 --mem=100",
            "srun --gres=gpu:2 /srv/work use-1 at-90",
            "spells out a number",
        ),
        (
            "-N2 --ntasks-per-node=1 --gres=gpu:1 --mem=100",
            "srun /srv/work use-1 at-90",
            "must pick a GPU of its own",
        ),
        ("--gres=gpu:1 --mem=100", "gpuload --util 90 --secs 20 --mib 30000", "\nEfficient: "),
    ];
    let jobs = cases.map(|(options, script, words)| (lab.submit(options, script), words));
    for (job, words) in &jobs {
        let report = advice(&lab, job);
        assert!(
            report.contains(words) && !report.contains("#SBATCH") && !report.contains("Put this"),
            "{report}"
        );
    }
    let of_the_failed_job = advice(&lab, &jobs[1].0);
    assert!(!of_the_failed_job.contains("Serious"), "{of_the_failed_job}");
}

#[scenario(slow)]
fn an_arrays_plan_holds_its_largest_task_with_cgroups() {
    let lab = site(1).start();
    let body = "head -c $((35 * SLURM_ARRAY_TASK_ID))M /dev/zero | tail | (gpuload --secs 3; cat >/dev/null)";
    let first = Submission {
        directives: "#SBATCH -a 1-3 --gres=gpu:1 --mem=1300".into(),
        command_line: String::new(),
        body,
    };
    let run = |submission: &Submission| {
        let array = submission.submit(&lab, "array").id;
        let tasks = [1, 2, 3].map(|task| lab.job(format!("{array}_{task}")));
        tasks.iter().for_each(|task| drop(task.completed()));
        assert!(!tasks[0].report().contains("#SBATCH"), "{}", tasks[0].report());
        lab.alice(&format!("gpuacct show {array}"))
    };
    let summary = run(&first);
    assert!(summary.contains("\n#SBATCH --mem=2"), "{summary}");
    assert!(!run(&first.apply(&summary)).contains("#SBATCH"));
}

#[scenario(slow)]
fn a_script_that_depends_on_a_size_gets_its_line_named_and_no_new_size() {
    let wrapper = "#!/bin/bash\nCUDA_VISIBLE_DEVICES=3 gpuload --secs 5\n";
    let lab = site(5).file("/srv/wrapper", wrapper).start();
    let seeds = "for g in 0 1 2; do CUDA_VISIBLE_DEVICES=$g gpuload --secs 6 --util 5 & done; wait";
    let cases = [
        ("--gres=gpu:4", "CUDA_VISIBLE_DEVICES=3 gpuload --secs 5", "picks devices by number"),
        ("--gres=gpu:3", seeds, "picks devices by number"),
        (
            "-N2 -n4 --gpus-per-task=1",
            "srun /srv/work use-1 at-90 --num_nodes 2",
            "spells out a number",
        ),
        ("--gres=gpu:4", "/srv/wrapper", "runs a script or launcher"),
    ];
    let jobs = (0..).zip(cases).map(|(nth, (options, body, words))| {
        let directives = format!("#SBATCH {options} --mem=200");
        let submission = Submission { directives, command_line: String::new(), body };
        (submission.submit(&lab, &format!("job-{nth}")), words)
    });
    for (job, words) in jobs.collect::<Vec<_>>() {
        let report = advice(&lab, &job);
        assert!(report.contains(&format!("   Line 3 of the script {words}")), "{report}");
        assert!(!report.contains("#SBATCH") && !report.contains("new options"), "{report}");
    }
}

#[scenario(slow, each_release)]
fn an_srun_of_one_program_gets_its_plan_and_one_of_a_shell_script_does_not() {
    let lab = site(1).file("/srv/wrapper", "#!/bin/sh\ngpuload --secs 5\n").start();
    for (command, words) in [
        ("/srv/work use-1 at-90", "Put this on the command line: --gres=gpu:1"),
        ("gpuload --gpu 1 --secs 5", "The command picks devices by number"),
        ("/srv/wrapper", "The command runs a script or launcher"),
    ] {
        let id = lab
            .alice(&format!("srun --gres=gpu:2 --mem=200 {command}; sacct -nXo jobid | tail -1"));
        lab.job(id.trim()).completed();
        let shown = lab.alice(&format!("gpuacct show {}", id.trim()));
        assert!(shown.contains(words), "{shown}");
    }
}

#[scenario(slow)]
fn a_requeued_jobs_plan_holds_its_largest_attempt_with_cgroups() {
    let lab = site(1).start();
    let body = "if [ ! -e cache ]; then\n perl -e '$x = q(x); $x x= 400 << 20; sleep 2'\n\
        gpuload --secs 3; touch cache; scontrol requeue $SLURM_JOB_ID; sleep 60\nfi\ngpuload --secs 5";
    let directives = "#SBATCH --gres=gpu:1 --mem=3G --open-mode=append".to_owned();
    let job = Submission { directives, command_line: String::new(), body }.submit(&lab, "job");
    job.outcomes(2);
    let shown = lab.alice(&format!("gpuacct show {}", job.id));
    let plans: Vec<_> =
        shown.lines().filter_map(|line| line.strip_prefix("#SBATCH --mem=")).collect();
    let mibs: Vec<u64> =
        plans.iter().map(|size| size.trim_end_matches('M').parse().unwrap()).collect();
    assert!(matches!(mibs[..], [500..600]), "{shown}");
}
