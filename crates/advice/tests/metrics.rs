use gpuacct_advice::metrics::Metrics;
use gpuacct_lab::made_up;

#[test]
fn declared_figures_become_series_and_users_text_stays_text() {
    let mut node = made_up::node(0, 0, 1).node;
    node.host.as_mut().unwrap().net_rx_bytes = None;
    let mut metrics = Metrics::default();
    metrics.add_figures(&vec![("account", "a\"} 1\nb\\".to_owned())], node.figures());
    let text = metrics.text();
    let labels = r#"{account="a\"} 1\nb\\"}"#;
    // Another version's file in the same folder must have the same help.
    for lines in [
        "# HELP slurm_job_memory_max Bytes of main memory at the peak.\n# TYPE slurm_job_memory_max gauge\n",
        "# HELP slurm_job_memory_limit Bytes of main memory allowed.\n",
        "# TYPE gpuacct_job_read_bytes_total counter\n",
        &format!("\ngpuacct_job_read_bytes_total{labels} 1099511627776\n"),
        &format!("\ngpuacct_job_peak_threads{labels} 900\n"),
    ] {
        assert!(text.contains(lines), "{lines} is not in {text}");
    }
    assert!(!text.contains("job_net_rx"), "an unknown figure gives no series");
}
