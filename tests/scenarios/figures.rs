//! The four figures are what the workload was told to do.

use gpuacct_lab::Lab;
use gpuacct_record::{Method, Status};

use crate::LOAD_BY_NODE;

#[test]
fn one_node() {
    let lab = Lab::of(1).start();
    let job = lab.submit("--gres=gpu:1", "gpuload --util 50 --secs 4 --mib 1536");
    let outcome = job.completed();
    outcome.assert_exact([2, 2, 1536, 1536]);
    let details = &outcome.record.gpuacct;
    assert_eq!((details.v, details.status), (1, Status::Used));
    assert_eq!((details.nodes, details.reported, details.gpus), (1, 1, Some(1)));
    assert_eq!(details.methods, [Method::Accounting].into());
    let held = details.end.unwrap().abs_diff(details.start.unwrap());
    assert!(held >= 4 && details.allocsecs.unwrap().abs_diff(held) <= 1, "{}", outcome.comment);
    assert!(outcome.comment.len() <= 3072, "{} bytes", outcome.comment.len());
    assert_eq!(lab.driver("n1").monitors, 0, "NVML was open after the epilog");
    lab.assert_unharmed();
    assert_eq!(lab.syslog(), [""; 0]);
}

#[test]
fn several_nodes_with_unequal_loads() {
    let lab = Lab::of(3).start();
    let outcome = lab.submit("-N3 --gres=gpu:1", LOAD_BY_NODE).completed();
    outcome.assert_exact([6, 3, 300, 600]);
    assert_eq!((outcome.record.gpuacct.reported, outcome.record.gpuacct.gpus), (3, Some(3)));
    assert_eq!(outcome.node("n2").peak_bytes, Some(200 << 20));
    lab.assert_unharmed();
}

#[test]
fn several_gpus_add_up_on_their_node() {
    let lab = Lab::of(1).start();
    let script = "gpuload --gpu 0 --secs 2 --mib 100; gpuload --gpu 2 --util 25 --secs 4 --mib 300";
    let outcome = lab.submit("--gres=gpu:3", script).completed();
    outcome.assert_exact([3, 3, 400, 400]);
    let used: Vec<_> = outcome.node("n1").per_gpu.iter().map(|gpu| gpu.used).collect();
    assert_eq!(used, [Some(true), Some(false), Some(true)]);
}

#[test]
fn memory_adds_up_for_processes_together_and_not_in_turn() {
    let lab = Lab::of(2).start();
    let in_turn =
        lab.submit("--gres=gpu:1", "gpuload --secs 1 --mib 700; gpuload --secs 2 --mib 500");
    let together =
        "gpuload --util 50 --secs 4 --mib 700 & gpuload --util 25 --secs 4 --mib 500; wait";
    let together = lab.submit("--gres=gpu:1", together);
    in_turn.completed().assert_exact([3, 3, 700, 700]);
    together.completed().assert_exact([3, 3, 1200, 1200]);
}

#[test]
fn two_users_jobs_side_by_side_on_a_node() {
    let lab = Lab::of(1).start();
    let alices = lab.submit("--gres=gpu:1", "pause; gpuload --secs 2 --mib 200");
    let bobs = lab.submit_as("bob", "--gres=gpu:2", "pause; gpuload --gpu 1 --secs 3 --mib 900");
    bobs.await_pause();
    alices.resume();
    bobs.resume();
    alices.completed().assert_exact([2, 2, 200, 200]);
    bobs.completed().assert_exact([3, 3, 900, 900]);
    assert!(alices.report().contains("\nalice ") && bobs.report().contains("\nbob "));
}

#[test]
fn a_job_after_another_on_the_same_gpu() {
    let lab = Lab::of(1).each_gpu(|gpu| gpu.persistence = true).start();
    let first = lab.submit("--gres=gpu:1", "gpuload --secs 3 --mib 900").completed();
    let second = lab.submit("--gres=gpu:1", "gpuload --secs 1 --mib 100").completed();
    assert_eq!(first.gpu().uuid, second.gpu().uuid);
    first.assert_exact([3, 3, 900, 900]);
    second.assert_exact([1, 1, 100, 100]);
}

#[test]
fn an_unused_gpu_reads_0_and_a_job_without_one_has_no_figures() {
    let lab = Lab::of(1).start();
    let (unused, cpu_only) = (lab.submit("--gres=gpu:1", "true"), lab.submit("", "true"));
    unused.completed().assert_exact([0; 4]);
    assert_eq!(unused.completed().record.gpuacct.status, Status::Unused);
    assert!(unused.report().contains("It had 1 GPU and used none"));

    let outcome = cpu_only.completed();
    let details = &outcome.record.gpuacct;
    assert_eq!((details.status, details.nodes_have_gpus), (Status::NoGpu, Some(true)));
    assert_eq!(outcome.figures(), [None; 4]);
    assert!(cpu_only.report().contains("It had no GPU"));
}

#[test]
fn jq_and_mysql_read_the_record() {
    let lab = Lab::of(2).start();
    lab.submit("-N2 --gres=gpu:1", LOAD_BY_NODE).completed();
    let jq = "sacct -j 1 -XnP -o AdminComment | jq -c '[.gpusecs, .maxmem, .gpuacct.status]'";
    assert_eq!(lab.alice(jq), r#"[3,209715200,"used"]"#);
    let sql = "select json_extract(admin_comment, '$.gpusecs'), json_extract(admin_comment, '$.summem') \
               from lab_job_table where id_job = 1";
    assert_eq!(lab.root(&format!("mariadb -N slurm_acct_db <<'END'\n{sql}\nEND")), "3\t314572800");
}
