//! `gpuacct selftest`, against the simulated NVML and CUDA.

use gpuacct_lab::Lab;
use gpuacct_marks::scenario;

fn line<'a>(output: &'a str, start: &str) -> Vec<&'a str> {
    let rest = output.lines().find_map(|line| line.strip_prefix(start));
    rest.unwrap_or_else(|| panic!("no `{start}` in {output}")).split_whitespace().collect()
}

#[scenario(slow)]
fn it_prints_measured_beside_expected_and_changes_no_setting_unless_asked() {
    let lab = Lab::of(1).hardware(|_, gpus| gpus[1].gpm = false).start();
    let sampled = lab.run("n1", "alice", "gpuacct selftest --seconds 3 --mib 2000");
    assert_eq!(line(&sampled, "Peak memory")[..4], ["2000", "MiB", "2300", "MiB"]);
    assert_eq!(line(&sampled, "Busy time").last(), Some(&"ok"));
    assert_eq!(
        [line(&sampled, "Source of busy time"), line(&sampled, "SM and pipes (GPM)")],
        [["sampling"], ["yes"]]
    );
    assert!(sampled.contains("The rule tells work from waiting on this GPU."), "{sampled}");
    assert_eq!(lab.driver("n1").settings_changed, 0);

    let accounted = lab.on("n1", "gpuacct selftest --seconds 3 --gpu 1 --enable-accounting");
    assert_eq!(
        [line(&accounted, "Source of busy time"), line(&accounted, "SM and pipes (GPM)")],
        [["accounting"], ["no"]]
    );
    assert_eq!(lab.driver("n1").settings_changed, 1);
}

#[scenario(slow)]
fn it_fails_and_says_why() {
    let lab = Lab::of(1).start();
    let failure = |host: &str, command: &str| {
        let output = lab.try_run(host, "root", command);
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    assert!(failure("head", "gpuacct selftest").contains("no NVIDIA driver"));
    assert!(
        failure("n1", "gpuacct selftest --gpu 9")
            .contains("there is no GPU 9; choose from 0 (GPU-")
    );
    let blind = failure(
        "n1",
        "gpusim sentinel nvmlDeviceGetUtilizationRates; gpuacct selftest --seconds 3",
    );
    assert_eq!(
        (line(&blind, "Busy time")[2], line(&blind, "Busy time").last()),
        ("unknown", Some(&"FAILED"))
    );
    assert!(failure("n1", "rm /usr/lib/libcuda.so.1; gpuacct selftest").contains("libcuda.so.1"));
}
