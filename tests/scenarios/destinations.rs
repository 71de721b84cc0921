//! Where a report goes, so that it never breaks a pipeline.

use gpuacct_lab::{Install, Lab};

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
