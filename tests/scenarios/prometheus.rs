//! Debian's node_exporter and Prometheus scrape running jobs, and answer the dashboards' queries.

use std::ops::RangeInclusive;

use gpuacct_lab::{Lab, Setup, layout, until};
use gpuacct_marks::scenario;
use serde_json::Value;

use crate::{IMPATIENT, kill};

const EXAMPLES: &str = "/usr/share/gpuacct/slurm-conf-examples";
const EXPORTER: &str = "mkdir /tmp/textfile; setsid -f setpriv --reuid prometheus prometheus-node-exporter \
    --web.listen-address 127.0.1.${NODE#n}:9100 --collector.disable-defaults --collector.textfile --collector.textfile.directory /tmp/textfile";
const JOB_FILE: &str = "/tmp/textfile/gpuacct-job-1.prom";
const MIB: f64 = 1_048_576.0;

fn exporting(nodes: usize) -> Setup {
    let config = format!(
        "[prometheus]\ntextfile_dir = '/tmp/textfile'\ndcgm_job_map_dir = '/tmp/map'\n{IMPATIENT}"
    );
    Lab::of(nodes).release(layout::USUAL_RELEASE).config(&config).on_each_node(EXPORTER)
}

/// The values, largest first.
fn query(lab: &Lab, expression: &str) -> Vec<f64> {
    let answer = lab.root(&format!(
        "curl -sS 127.0.0.1:9090/api/v1/query --data-urlencode query@- <<'END'\n{expression}\nEND"
    ));
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let series =
        answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{expression}: {answer}"));
    let mut values: Vec<f64> =
        series.iter().map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}

type Expected = Vec<RangeInclusive<f64>>;

fn exactly<const N: usize>(values: [f64; N]) -> Expected {
    values.map(|value| value - 1e-6..=value + 1e-6).into()
}

/// Job 1 has a GPU on each node, 60 % busy with 1,000 MiB. Job 2 has two on n1, and opens none.
fn expected(name: &str) -> Vec<Expected> {
    let twice = |range: RangeInclusive<f64>| vec![vec![range.clone(), range]];
    match name {
        "GPUs allocated" | "GPUs measured" => vec![exactly([4.0])],
        "Busy, of those measured" => vec![exactly([30.0])],
        "Jobs with GPUs" | "GPUs" => vec![exactly([2.0])],
        "GPUs allocated and used" => vec![exactly([4.0]), exactly([2.0]), exactly([1.2])],
        "Users with the most idle GPUs" => vec![exactly([2.0, 0.8])],
        "Users with the most GPUs"
        | "slurmjob:gpus_allocated:sum"
        | "slurmjob:gpus_measured:count" => vec![exactly([2.0, 2.0])],
        "Hardware faults by node"
        | "Hardware faults"
        | "Records that wait in spools"
        | "GpuacctUndeliveredRecords" => vec![exactly([1.0])],
        "Faults by node and GPU" => vec![exactly([5.0, 1.0])],
        // `increase` extrapolates.
        "Failed deliveries, in an hour" => vec![vec![1.0..=2.0]],
        "Deadlines missed, in an hour" => vec![exactly([0.0, 0.0])],
        "Mean GPU use" => vec![vec![40.0..=60.0]],
        "Peak memory on one GPU" => vec![exactly([1000.0 * MIB])],
        "Peak main memory on one node" => vec![vec![MIB..=400.0 * MIB]],
        "GPU use and pipes" => [60.0, 24.0, 6.0, 18.0].map(|pct| exactly([pct])).into(),
        "Cores allocated and used" => vec![exactly([4.0]), vec![1e-6..=1.0]],
        "Faults of the program, and unclear ones" => vec![exactly([2.0])],
        "Errors that the hardware corrected" => vec![exactly([5.0])],
        "Utilisation" => vec![exactly([60.0, 60.0])],
        "GPU memory" => vec![exactly([1000.0 * MIB; 2])],
        "Power" => vec![exactly([232_000.0; 2])],
        "Main memory" => twice(0.1 * MIB..=400.0 * MIB),
        "NVLink traffic" => twice(1790.0 * MIB..=1810.0 * MIB),
        "PCIe traffic" => twice(178.0 * MIB..=182.0 * MIB),
        "instance_slurmjob:gpuacct_fresh:age_seconds" => vec![vec![0.0..=17.0; 3]],
        "slurmjob:gpus_opened:count" => vec![exactly([2.0, 0.0])],
        "slurmjob:gpus_busy:sum" => vec![exactly([1.2, 0.0])],
        "GpuacctIdleGpuJob" => vec![exactly([0.0])],
        "GpuacctHardwareFault" => vec![vec![0.0..=600.0]],
        _ => panic!("nothing is expected of {name}"),
    }
}

/// The name and the queries of each panel and rule.
fn panels_and_rules(lab: &Lab) -> Vec<(String, Vec<String>)> {
    let panels = format!(
        "jq -c '.panels[] | select(.targets) | [.title, [.targets[].expr]]' {EXAMPLES}/grafana/*.json"
    );
    let rules =
        "curl -sS 127.0.0.1:9090/api/v1/rules | jq -c '.data.groups[].rules[] | [.name, [.query]]'";
    let lines = lab
        .root(&format!("{panels}; {rules}"))
        .replace("$job", "1")
        .replace("$__range", "1h")
        .replace("$__rate_interval", "1m");
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[scenario(slow)]
fn every_panel_and_rule_gives_the_right_values_with_cgroups() {
    let settings = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{EXAMPLES}/prometheus/*.yml]\n\
         scrape_configs: [{{job_name: node, static_configs: [{{targets: ['n1:9100', 'n2:9100']}}]}}]"
    );
    let server = "setsid -f prometheus --config.file /etc/lab/prometheus.yml --storage.tsdb.path /srv/tsdb --web.listen-address 127.0.0.1:9090 2>/lab/log/prometheus.log";
    let lab = exporting(2).file("/etc/lab/prometheus.yml", &settings).on_head(server).start();
    let busy = lab.submit(
        "-A physics -N2 -c 2 --gres=gpu:1",
        "srun gpuload --secs 900 --util 60 --mib 1000 & pause",
    );
    busy.await_pause();
    let idle = lab.submit_as("bob", "-w n1 --gres=gpu:2", "pause");
    idle.await_pause();
    until("Prometheus to see both nodes", || {
        lab.root("curl -s 127.0.0.1:9090/-/ready || true").contains("is Ready")
            && query(&lab, "gpuacct_failed_deliveries_total") == [0.0; 2]
    });
    lab.on("n1", "gpusim xid 0 13; gpusim xid 0 13; gpusim count 0 3 5");
    lab.on("n2", "gpusim xid 0 48");
    lab.root("lab-head stop slurmdbd");
    lab.submit("-w n2", "true");

    let all = panels_and_rules(&lab);
    assert_eq!(all.len(), 35);
    for (name, queries) in all {
        assert_eq!(queries.len(), expected(&name).len(), "{name}");
        for (expression, expected) in queries.iter().zip(expected(&name)) {
            until(&format!("{name}: {expression} to be {expected:?}"), || {
                let values = query(&lab, expression);
                values.len() == expected.len()
                    && values.iter().zip(&expected).all(|(value, range)| range.contains(value))
            });
        }
    }
    for alert in [
        r#"IdleGpuJob", user="bob""#,
        r#"HardwareFault", instance="n2:9100", xid="48", alertstate="firing""#,
        r#"UndeliveredRecords", instance="n2:9100""#,
    ] {
        until(alert, || query(&lab, &format!("ALERTS{{alertname=\"Gpuacct{alert}}}")) == [1.0]);
    }
    assert_eq!(query(&lab, "node_textfile_scrape_error"), [0.0; 2]);

    // The names and labels that TrailblazingTurtle's portal asks for.
    let job = r#"user="alice", account="physics", slurmjobid="1", instance="n2:9100""#;
    let gpu = format!(r#"{job}, gpu="0", gpu_type="Simulated H100 80GB HBM3""#);
    let of_gpu = ["utilization_gpu_memory", "memory_total_gpu", "sm_occupancy_gpu", "fp16_gpu"]
        .map(|name| format!("slurm_job_{name}{{{gpu}}}"));
    let of_job = ["memory_limit", "memory_rss", "process_count"]
        .map(|name| format!("slurm_job_{name}{{{job}}}"));
    let others = [
        format!(r#"slurm_job_pcie_gpu{{{gpu}, direction="RX"}}"#),
        format!(r#"slurm_job_threads_count{{{job}, state="sleeping"}}"#),
        format!("gpuacct_job_read_bytes_total{{{job}}}"),
        format!("gpuacct_job_peak_threads{{{job}}}"),
    ];
    for series in of_gpu.iter().chain(&of_job).chain(&others) {
        assert!(matches!(query(&lab, series)[..], [value] if value > 0.0), "{series}");
    }

    lab.root("lab-head start slurmdbd");
    [busy, idle].iter().for_each(|job| _ = job.resume().await_end());
    for node in ["n1", "n2"] {
        until("the watchers to end", || lab.processes(node).is_empty());
        until("the spool to empty", || lab.try_run(node, "root", "gpuacct flush").status.success());
    }
    until("the jobs' series to leave", || query(&lab, r#"{slurmjobid=~".+"}"#).is_empty());
    assert_eq!(query(&lab, r#"gpuacct_faults_total{xid="48"}"#), [1.0]);
    until("the spool's series to fall", || query(&lab, "gpuacct_spool_records") == [0.0; 2]);
    lab.assert_unharmed();
}

#[scenario(slow)]
fn a_waiting_gpus_time_has_its_own_series() {
    let lab = exporting(1).start();
    lab.submit("--gres=gpu:1", "gpuload --profile waiting --secs 900");
    let ms = |kind: &str| {
        let line = lab.on(
            "n1",
            &format!(
                "grep -hs '^gpuacct_job_gpu_{kind}_milliseconds' /tmp/textfile/*.prom || true"
            ),
        );
        line.rsplit(' ').next()?.parse::<f64>().ok()
    };
    until("five seconds of waiting", || ms("waiting") > Some(5000.0));
    assert!(ms("working").unwrap() < 2000.0);
}

#[scenario(slow)]
fn waiting_that_cannot_be_told_has_no_series() {
    let lab = exporting(1).hardware(|_, gpus| gpus[0].model = "NVIDIA X9".into()).start();
    lab.submit("--gres=gpu:1", "gpuload --profile waiting --secs 900");
    until("the GPU's time to be unknown, and not waiting", || {
        let text = lab.on("n1", "cat /tmp/textfile/*.prom || true");
        let has = |part| text.lines().any(|line| !line.starts_with('#') && line.contains(part));
        has("gpu_unknown_milliseconds") && has(r#"part="working""#) && !has("waiting")
    });
}

#[scenario(slow)]
fn a_hung_driver_gives_a_fresh_file_with_no_gpu_figures_and_counts_as_a_missed_deadline() {
    let lab = exporting(1).start();
    let job = lab.submit("--gres=gpu:1", "gpuload --secs 900 & pause");
    let has = |text: &str| lab.on("n1", "cat /tmp/textfile/*.prom || true").contains(text);
    until("the GPU's series", || has("slurm_job_utilization_gpu{"));
    lab.on("n1", "gpusim hang all");
    until("the stale figures to go", || {
        has("gpuacct_job_gpus{") && !has("slurm_job_utilization_gpu{")
    });
    job.resume().outcome();
    until("the epilog's count", || has("gpuacct_deadlines_missed_total{hook=\"epilog\"} 1"));
    lab.submit("--gres=gpu:1", "true").outcome();
    assert!(has("gpuacct_deadlines_missed_total{hook=\"prolog\"} 1"));
}

#[scenario(slow)]
fn a_jobs_series_leave_after_a_crash_of_its_watcher_or_its_node() {
    // This folder is on a disk that survives the reboot.
    let lab =
        exporting(1).on_each_node("mkdir -p /srv/kept; ln -s /srv/kept /tmp/textfile").start();
    let exists = |path: &str| {
        lab.try_run("n1", "root", &format!("grep -q slurm_job_power_gpu {path}")).status.success()
    };
    let job = lab.submit("--gres=gpu:1", "pause");
    until("the job's file", || exists(JOB_FILE));
    kill(&lab, "n1", "gpuacct-watch");
    until("it to go while the job still runs", || !exists(JOB_FILE));
    job.resume().completed();

    lab.submit("--gres=gpu:1 --no-requeue", "pause");
    until("the next job's file", || exists("/srv/kept/gpuacct-job-2.prom"));
    lab.root("lab-node power_off n1; test -e /srv/kept/gpuacct-job-2.prom; lab-node power_on n1");
    // The timer does this soon after a boot. Any later prolog or epilog would do too.
    until("the node to be back", || lab.try_run("n1", "root", "gpusim status").status.success());
    lab.try_run("n1", "root", "gpuacct flush");
    assert_eq!(lab.root("ls /srv/kept"), "gpuacct.prom");
}

#[scenario(slow)]
fn dcgm_exporters_folder_names_each_gpus_jobs() {
    let lab = exporting(1).start();
    let map = || lab.on("n1", "cd /tmp/map 2>/dev/null && grep -r . | sort | xargs || true");
    let whole = lab.submit("--gres=gpu:2", "pause");
    until("the first job", || map() == "0:1 1:1");
    let shards = [0; 2].map(|_| lab.submit("--gres=shard:1", "pause"));
    until("those that share a GPU", || map() == "0:1 1:1 2:2 2:3");
    for (job, left) in [(&shards[0], "0:1 1:1 2:3"), (&whole, "2:3"), (&shards[1], "")] {
        job.resume().completed();
        until("its id to leave the map", || map() == left);
    }
    lab.assert_unharmed();
}

/// Holding the lock stands in for a folder that hangs under another job's watcher.
#[scenario(slow)]
fn an_export_that_hangs_costs_no_record_and_holds_up_no_hook() {
    let lab = exporting(1).start();
    lab.on("n1", "mkdir -m 700 /run/gpuacct; for it in health job-map; do setsid -f flock /run/gpuacct/$it sleep 900 >/dev/null 2>&1; done");
    let job = lab.submit("--gres=gpu:1", "gpuload");
    job.completed().assert_exact([1, 1, 100, 100]);
    job.report();
    lab.assert_unharmed();
    assert_eq!((lab.syslog(), lab.on("n1", "ls /tmp/textfile")), (vec![], String::new()));

    // The epilog waits for the sampler, which must leave the folder to the writer that hangs.
    lab.on("n1", "touch /tmp/textfile/gpuacct-job-2.prom");
    lab.submit("--gres=gpu:1", "gpuload").completed();
    assert_eq!(lab.on("n1", "ls /tmp/textfile"), "gpuacct-job-2.prom");
}
