//! Verdict, findings and cost, from what the nodes really measured and read.

use gpuacct_lab::{Install, Job, Lab, until};

use crate::{ADVISE_ALL, gpuacct};

fn findings(lab: &Lab, id: &str) -> String {
    gpuacct(lab, "alice", &format!("show {id}"))[0]["findings"].to_string().replace('"', "")
}

#[test]
fn the_report_has_verdict_findings_and_cost_and_show_prints_the_same() {
    let config = format!(
        "{ADVISE_ALL}off = ['idle_cpu', 'memory_over_asked']\n[cost]\ncurrency = 'EUR'\ncloud_per_gpu_hour = 900"
    );
    let lab = Lab::of(1).config(&config).start();
    let good = lab.submit("--gres=gpu:1", "gpuload --secs 8 --util 95");
    let wasteful = lab.submit("--gres=gpu:2 -t 60", "gpuload --secs 6");
    let unlucky = lab
        .submit("--gres=gpu:1", "gpuload --secs 2; gpusim xid $SLURM_JOB_GPUS 48; sampled; exit 1");
    let verdict = |report: String| report.lines().nth(1).unwrap().to_owned();
    assert!(verdict(good.report()).starts_with("Efficient: "), "{}", good.report());
    assert!(!good.report().contains("#SBATCH"), "{}", good.report());
    assert!(verdict(wasteful.report()).starts_with("Wasteful: "), "{}", wasteful.report());
    assert!(
        unlucky.report().contains("an error.\nHit by a hardware fault: Xid 48 on n1 GPU 3 at 20")
    );
    assert!(
        wasteful
            .report()
            .contains("\nPut this on the command line: --gres=gpu:1 --time=00:05:00\n")
    );
    assert!(wasteful.report().contains("Cloud equivalent"));
    for job in [good, wasteful, unlucky] {
        job.outcome();
        assert_eq!(lab.alice(&format!("gpuacct show {}", job.id)), job.report().trim());
    }
    lab.assert_unharmed();
}

#[test]
fn a_short_job_gets_a_verdict_and_no_findings_and_its_script_is_not_read() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1", "sleep 2");
    assert!(job.completed().record.gpuacct.script.is_empty());
    assert!(job.report().contains("\nWasteful: ") && !job.report().contains("#SBATCH"));
}

#[test]
fn gromacs_is_checked_against_the_cores_that_slurm_gave() {
    let lab = Lab::of(1).config(ADVISE_ALL).start();
    let [fitting, other] = [2, 1].map(|threads| {
        let script = format!("gmx() {{ gpuload --secs 5; }}\ngmx mdrun -nt {threads}");
        lab.submit("--gres=gpu:1 -c2", &script)
    });
    let is_found =
        |job: &Job| job.completed().record.gpuacct.script.contains_key("gromacs_threads");
    assert_eq!([&fitting, &other].map(is_found), [false, true]);
    let report = lab.alice(&format!("gpuacct show {}", other.id));
    assert!(report.contains("gmx mdrun -nt $SLURM_CPUS_ON_NODE"), "{report}");
}

#[test]
fn a_script_that_could_not_be_read_at_first_is_read_later() {
    let lab = Lab::of(1).config("advice.min_secs = 24").start();
    let script = r"#!/bin/sh\nchmod 0 $0\nuntil [ -e /srv/go ]; do sleep 0.1; done\nsleep 1\n";
    lab.alice(&format!("printf '{script}' >job.sh; sbatch --gres=gpu:1 job.sh"));
    lab.await_log("can't read the job's script");
    lab.on("n1", "chmod 500 /var/spool/slurmd/job00001/slurm_script");
    until("the watcher to note the script's lines", || {
        lab.on("n1", "cat /run/gpuacct/job-1/state.json").contains(r#""sleep":["#)
    });
    lab.root("touch /srv/go");
    assert_eq!(lab.job(1).completed().record.gpuacct.script["sleep"], [4]);
    lab.assert_unharmed();
}

#[test]
fn script_habits_and_a_sites_patterns_come_with_line_numbers() {
    let config = format!(
        "{ADVISE_ALL}off = ['unused_gpu', 'idle_cpu', 'memory_over_asked', 'spread_thin', 'idle_tail', 'slow_start']\n\
         [[advice.patterns]]\nname = 'tmp'\nregex = 'cd /tmp'\ntext = 'That is small.'\nfix = 'cd /scratch'"
    );
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(2).install(install).config(&config).start();
        lab.alice("printf '#!/bin/sh\\n#SBATCH -N 2 --gres=gpu:1\\ncd /tmp # hunter2\\ngpuload --secs 2\\nsleep 2\\n' >job.sh; sbatch job.sh");
        let job = lab.job(1);
        assert!(!job.completed().comment.contains("hunter2"));
        let report = job.report();
        for line in [
            "Script line 2: with no srun",
            "Script line 3: That is small:\ncd /scratch",
            "Script line 5: a sleep",
        ] {
            assert!(report.contains(line), "{report}");
        }
        assert_eq!(findings(&lab, "1"), "[no_srun,tmp,sleep]");
        lab.assert_unharmed();
        assert_eq!(lab.syslog(), [""; 0]);
    }
}

#[test]
fn a_jobs_shape_placement_and_throttling_reach_its_findings() {
    let lab = Lab::of(2).config(&format!("{ADVISE_ALL}off = ['idle_cpu', 'memory_over_asked', 'low_gpu_use', 'sleep', 'many_cores']\nmig_profiles = ['1g.20gb']")).start();
    let cases = [
        ("--gres=gpu:1", "gpuload --idle-before 4 --secs 8", "[slow_start]"),
        ("--gres=gpu:1", "gpuload --secs 8 --idle-after 4", "[idle_tail]"),
        ("--gres=gpu:1", "gpuload --secs 12 --util 10 --mib 15000", "[mig_fits]"),
        (
            "--gres=gpu:1",
            "gpuload --secs 12 --mib 81000; gpusim count $SLURM_JOB_GPUS 75 6000000000",
            "[throttled,gpu_memory_full]",
        ),
        (
            "-N2 --gres=gpu:1",
            "srun sh -c 'gpuload --secs 12 --util $((100 - 60 * SLURM_NODEID))'",
            "[straggler,spread_thin]",
        ),
    ];
    // The job on both nodes comes first, so that all start at once.
    let jobs: Vec<_> = cases
        .iter()
        .rev()
        .map(|(options, script, expected)| (lab.submit(options, script), expected))
        .collect();
    for (job, expected) in jobs {
        let outcome = job.completed();
        assert_eq!(findings(&lab, &job.id), *expected, "{}", outcome.comment);
    }
}

#[test]
fn running_out_of_memory_or_time_is_the_first_finding_with_cgroups() {
    let lab = Lab::of(1).config(ADVISE_ALL).start();
    let greedy =
        lab.submit("--gres=gpu:1 --mem=60", "gpuload --secs 3; head -c 300M /dev/zero | tail");
    let slow = lab.submit("--gres=gpu:1 -t 2", "gpuload --secs 900 & sampled; pause");
    lab.root(&format!("scontrol update JobId={} EndTime=now+3", slow.await_pause().id));
    assert!(
        greedy.report().contains(
            "1. Serious: A process ran out of main memory, and was killed. Ask for more memory.\n"
        ),
        "{}",
        greedy.report()
    );
    assert!(greedy.report().contains("line: --mem=90M\n"), "{}", greedy.report());
    slow.outcome();
    assert!(findings(&lab, &slow.id).starts_with("[time_limit_reached"));
}

#[test]
fn a_server_is_not_blamed_for_loading_its_model_or_for_polling() {
    let lab = Lab::of(2).config(ADVISE_ALL).start();
    let submit = |mib| {
        let script = format!(
            "gpuload --idle-before 6 --secs 7 --mib {mib} &\nuntil [ $SECONDS -ge 5 ]; do sleep 1; done\nwait"
        );
        lab.submit("--gres=gpu:1 --mem=200M --time=5", &script)
    };
    let [large, small] = [72_000, 100].map(submit).map(|job| job.report());
    assert!(
        !large.contains("Prepare in") && !large.contains("sleep") && !large.contains("less memory"),
        "{large}"
    );
    assert!(small.contains("Prepare in") && !small.contains("sleep"), "{small}");
}
