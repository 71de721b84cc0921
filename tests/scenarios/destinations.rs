//! Where a report goes, so that it never breaks a pipeline.

use gpuacct_lab::{Install, Lab, until};

use crate::TITLE;

#[test]
fn output_that_is_data_stays_as_the_job_wrote_it() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(1).install(install).start();
        for _ in 0..2 {
            lab.submit("-o times.csv -e /dev/null --open-mode=append", "echo a,0.5").completed();
        }
        let job = lab.submit("-o result-%j.JSON -e errors-%j.log", "echo {}");
        job.report_in("errors-3.log");
        lab.assert_unharmed();
        assert_eq!(lab.alice("cat times.csv result-3.JSON"), "a,0.5\na,0.5\n{}");
        assert_eq!(job.report_in("times.csv.gpuacct.txt").matches(TITLE).count(), 2);
    }
}

#[test]
fn only_a_file_that_is_plainly_a_log_is_written_to() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(1).install(install).start();
        lab.alice("mkdir logs; touch linked.txt; ln -s linked.txt link.out");
        let packed = "echo 0.5 | gzip";
        for (options, script, place) in [
            ("-o preds.txt", "echo 0.5", "preds.txt.gpuacct.txt"),
            ("-o scores -e times.txt", "echo 0.5", "scores.gpuacct.txt"),
            ("-o link.out", "echo 0.5", "linked.txt.gpuacct.txt"),
            ("-o packed.out -e packed.err", packed, "packed.err"),
            ("-o logs/run.txt", "echo 0.5", "logs/run.txt"),
            ("-o run.o%j", "echo 0.5", "run.o6"),
            ("-o %j", "echo 0.5", "7"),
        ] {
            lab.submit(options, script).report_in(place);
        }
        lab.assert_unharmed();
        let results = lab.alice("cat preds.txt scores times.txt linked.txt; gunzip <packed.out");
        assert_eq!(results, ["0.5"; 4].join("\n"));
    }
}

#[test]
fn a_warning_never_lands_in_results() {
    let lab = Lab::of(1).config("[idle]\nwarn_secs = 4").start();
    let script = "mkdir -p data; echo 0.5 >data/a; tar cz data; pause; tar cz data";
    let cases = [
        ("-o res.tgz -e res.err --comment=gpuacct:report=off", "res.tgz", "res.tgz.gpuacct.txt"),
        ("-o more.tgz -e more.err", "more.tgz", "more.err"),
        ("-o packed.out", "packed.out", "packed.out.gpuacct.txt"),
    ];
    let jobs = cases.map(|(options, ..)| lab.submit(&format!("--gres=gpu:1 {options}"), script));
    for (job, (_, archive, place)) in jobs.iter().zip(cases) {
        until("the warning", || {
            lab.alice(&format!("cat {place} 2>/dev/null || true")).contains("gpuacct: WARNING")
        });
        job.resume().completed();
        assert_eq!(lab.alice(&format!("tar xzOi <{archive}")), "0.5\n0.5");
    }
    lab.assert_unharmed();
    assert_eq!(lab.alice("cat res.err"), "");
}

#[test]
fn users_choose_a_place_and_hear_of_a_mistake() {
    let lab = Lab::of(1).start();
    let with = |option: &str, more: &str| {
        lab.submit(&format!("--comment=gpuacct:{option} {more}"), "true")
    };
    with("report=stderr", "-e errors").report_in("errors");
    with("report=stderr", "").report();
    with("report=file", "").report_in("gpuacct-3.txt");
    with("report=stdout", "-o forced.csv").report_in("forced.csv");
    for (option, remark) in [
        ("report=sterr", "The option `gpuacct:report=sterr` was ignored."),
        ("reprot=off", "The option `gpuacct:reprot=off` was ignored."),
        ("report=/srv", "could not go to its file: /srv: is a directory"),
        ("report=/etc/mine.txt", "could not go to its file: /etc/mine.txt: Permission denied"),
    ] {
        let report = with(option, "").report();
        assert!(report.contains(remark), "{report}");
    }
    lab.assert_unharmed();
    assert_eq!(
        lab.alice("cat slurm-1.out slurm-3.out; ls | grep -v slurm-"),
        "errors\nforced.csv\ngpuacct-3.txt"
    );
}

#[test]
fn a_site_can_store_records_first_and_send_reports_only_to_those_who_ask() {
    let lab = Lab::of(1).config("report.destination = 'none'").start();
    let silent = lab.submit("--gres=gpu:1", "gpuload");
    lab.submit("--comment=gpuacct:report=on", "true").report();
    silent.completed().assert_exact([1, 1, 100, 100]);
    lab.assert_unharmed();
    assert_eq!(silent.output(), "");
}

#[test]
fn labels_and_the_reports_place_can_be_changed_until_the_job_ends() {
    for install in [Install::Plugin, Install::Scripts] {
        let lab = Lab::of(2).install(install).start();
        let relabel = "scontrol update JobId=$SLURM_JOB_ID Comment='gpuacct:labels=loss=0.3 gpuacct:report=file'";
        let job = lab.submit("-N2 --comment=gpuacct:labels=early", relabel);
        assert_eq!(format!("{:?}", job.completed().record.gpuacct.labels), r#"{"loss": "0.3"}"#);
        job.report_in("gpuacct-1.txt");
    }
}
