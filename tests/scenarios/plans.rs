//! A job's plan is applied as its user would, and the job is submitted again.

use std::{fs, thread};

use gpuacct_lab::{Job, Lab, Setup, await_spare_cpu};
use serde_json::Value;

use crate::{ADVISE_ALL, gpuacct};

/// Keeps at most `$1` of the GPUs that it sees `$2` % busy, and holds 60 MiB of main memory.
const WORK: &str = r#"#!/bin/bash
# dd keeps its buffer until the pipe closes.
exec 3< <(dd if=/dev/zero bs=60M count=1 2>/dev/null)
read -rd '' -u3
gpus=$(tr , ' ' <<<"$CUDA_VISIBLE_DEVICES" | wc -w)
for ((gpu = 0; gpu < gpus && gpu < $1; gpu++)); do gpuload --gpu $gpu --util $2 --secs 5 & loads+=($!); done
if ((gpus * $1 > 0)); then wait "${loads[@]}"; else read -rt 5 <> <(:) || true; fi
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

#[test]
fn each_style_of_options_gets_a_plan_that_runs_and_is_not_taken_back() {
    // The options, those on the command line, the script, and the GPUs and nodes afterwards.
    let styles = [
        ("--gres=gpu:4 --mem=2G -t 60", "", "/srv/work 2 90", (2, 1)),
        ("--gres gpu:h100:4 -c 2", "", "/srv/work 1 90", (1, 1)),
        // Without -N1, Slurm spreads the GPUs over whichever nodes have one free.
        ("-N1 -G 4 --mem-per-gpu=100M", "", "/srv/work 1 90", (1, 1)),
        ("--gpus-per-node=h100:2 --cpus-per-gpu=1", "", "/srv/work 0 0", (0, 1)),
        ("--gres=gpu:1", "-J 'my job' --gres=gpu:3 -t 1:00:00", "/srv/work 2 90", (2, 1)),
        ("-N1 -n2 --gpus-per-task=h100:2", "", "srun /srv/work 1 90", (2, 1)),
        ("-N1 -n4 --gpus-per-task=h100:1", "", "srun /srv/work 1 5", (1, 1)),
        ("-N1 -n4 --gpus-per-task=h100:1", "", "/srv/work 2 90", (2, 1)),
        ("-N1 --gpus=4 --ntasks-per-gpu=1", "", "/srv/work 4 5", (1, 1)),
        ("-N2 --ntasks-per-node=1 --gpus-per-task=1 --mem=2000", "", "srun /srv/work 1 90", (2, 1)),
        ("-N2 --gres=gpu:2", "", "srun /srv/work 1 90", (2, 2)),
        ("-N2 --gres=gpu:2", "", "/srv/work 2 90", (2, 1)),
        ("--exclusive --gres=gpu:1", "", "/srv/work 1 90", (1, 1)),
        ("-p defaults --gres=gpu:2 -c2 --mem=2G", "", "/srv/work 1 90", (1, 1)),
        ("-p defaults --gres=gpu:2 -c2", "--mem=2G", "/srv/work 1 90", (1, 1)),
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

#[test]
fn where_no_change_is_safe_there_are_words_and_no_line() {
    let lab = site(4).slurm_conf("PartitionName=whole Nodes=n4 OverSubscribe=EXCLUSIVE").start();
    let cases = [
        ("-p whole --gres=gpu:1 --mem=100", "/srv/work 1 90", "more than it asked for"),
        ("--gres=gpu:1", "sleep 3; exit 1", "This run ended early"),
        (
            "--gres=gpu:2 --mem=100",
            "for gpu in 0 1; do gpuload --gpu $gpu --util 10 --secs 4 --mib 70000 & done; wait",
            "would not fit",
        ),
        ("--gres=gpu:2 --mem=100", "srun --gres=gpu:2 /srv/work 1 90", "change them together"),
        (
            "-N2 --ntasks-per-node=1 --gres=gpu:1 --mem=100",
            "srun /srv/work 1 90",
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

#[test]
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
