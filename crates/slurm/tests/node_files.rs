//! Slurm's configuration and cgroups, as nodes have them.

use std::fs;
use std::process::Command;

use gpuacct_record::JobId;
use gpuacct_record::Limits;
use gpuacct_slurm::cgroup::JobCgroup;
use gpuacct_slurm::gres::NodeGres;
use gpuacct_slurm::libslurm::LibSlurm;
use gpuacct_slurm::process::JobName;
use gpuacct_slurm::{HookEnv, Installation, conf};

#[test]
fn gres_and_kill_wait_come_from_includes_defaults_and_continued_lines() {
    let etc = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(etc.path().join(name), text).unwrap();
    write("slurm.conf", "killwait = 45 # seconds\r\ninclude %c-nodes.conf\r\nInclude more/*\n");
    write(
        "alps-nodes.conf",
        "NodeName=DEFAULT Gres=gpu:a100:2(S:0,1),gpu:t4,shard:8\nNodeName=g[1-4] \\\n CPUs=8\n",
    );
    write(
        "gres.conf",
        "NodeName=g2 AutoDetect=NVML\nAutoDetect=off\nNodeName=g1 Name=gpu File=/x/nvidia0\n\
        NodeName=g2 Name=gpu Type=t4 MultipleFiles=/x/nvidia1,/x/nvidia-caps/nvidia-cap12\n\
        NodeName=g2 Name=gpu Type=a100 File=\"/x/nvidia[2-3]\"\n",
    );
    let path = etc.path().join("slurm.conf");
    let env = HookEnv {
        cluster: "alps".into(),
        node: "g2".into(),
        slurm_conf: Some(path.clone()),
        ..HookEnv::default()
    };
    let expected = NodeGres {
        autodetect: Some("nvml".into()),
        files: vec![
            vec!["/x/nvidia2".into()],
            vec!["/x/nvidia3".into()],
            vec!["/x/nvidia1".into(), "/x/nvidia-caps/nvidia-cap12".into()],
        ],
        declared: Some(3),
    };
    assert_eq!(NodeGres::read(&env).unwrap(), expected);
    assert_eq!(conf::kill_wait(&conf::read(&path, "alps").unwrap()).as_secs(), 45);
    write("slurm.conf", "include slurm.conf");
    assert!(NodeGres::read(&env).is_err());
}

#[test]
fn a_jobs_cgroup_is_known_in_each_naming_and_users_cannot_forge_it() {
    let job = |text: &str| JobCgroup::parse(text).map(|cgroup| cgroup.job);
    let twelve = Some(JobName::Id(JobId(12)));
    assert_eq!(job("7:blkio:/\n6:freezer:/slurm_n1/uid_1000/job_12/step_0\n0::/"), twelve);
    assert_eq!(
        job("0::/system.slice/slurmstepd.scope/job_12/step_0/user/task_0/uid_1/job_9"),
        twelve
    );
    assert_eq!(
        job("0::/system.slice/n1_slurmstepd.scope/sDGSMAPBVRT900/step_0"),
        Some(JobName::Sluid("sDGSMAPBVRT900".into()))
    );
    assert_eq!(job("0::/system.slice/slurmstepd.scope/system"), None);
    assert_eq!(
        job("0::/user.slice/user-1000.slice/user@1000.service/slurmstepd.scope/job_12"),
        None
    );
}

#[test]
fn cgroup_v2_without_a_peak_or_a_limit() {
    let root = tempfile::tempdir().unwrap();
    let job = root.path().join("system.slice/slurmstepd.scope/job_12");
    fs::create_dir_all(job.join("step_0")).unwrap();
    for (file, text) in [
        ("cpu.stat", "usage_usec 2500000\nuser_usec 1\n"),
        ("memory.current", "4096\n"),
        ("memory.max", "max\n"),
        ("memory.events", "oom 5\noom_kill 2\noom_group_kill 9\n"),
        ("step_0/cgroup.procs", "41\n42\n"),
    ] {
        fs::write(job.join(file), text).unwrap();
    }
    let cgroup = JobCgroup::parse("0::/system.slice/slurmstepd.scope/job_12/step_0").unwrap();
    let reading = cgroup.read(root.path()).unwrap();
    assert_eq!(
        (reading.cpu_ms, reading.peak_bytes, reading.limit_bytes),
        (Some(2500), Some(4096), None)
    );
    assert_eq!((reading.oom_kills[0].1, reading.pids), (2, [41, 42].into()));
    fs::remove_dir_all(job).unwrap();
    assert_eq!(cgroup.read(root.path()), None);
}

#[test]
fn a_dynamic_node_without_a_gres_conf_finds_its_gpus_by_itself() {
    let etc = tempfile::tempdir().unwrap();
    let path = etc.path().join("slurm.conf");
    let env = HookEnv { node: "d1".into(), slurm_conf: Some(path.clone()), ..HookEnv::default() };
    for (text, finds_them) in
        [("GresTypes=gpu", true), ("", false), ("GresTypes=gpu\nNodeName=d1", false)]
    {
        fs::write(&path, text).unwrap();
        assert_eq!(NodeGres::read(&env).unwrap().autodetect.is_some(), finds_them, "{text}");
    }
}

#[test]
fn the_library_is_the_one_that_sacct_links_whatever_its_name_and_is_refused_if_unknown() {
    let prefix = tempfile::tempdir().unwrap();
    let build = "mkdir -p bin lib64/slurm; touch lib64/libslurm.so.45
        echo \"long slurm_api_version(void) { return $0 << 16; }\" >l.c; echo 'int main(void) { return 0; }' >m.c
        cc -shared -fPIC l.c -o lib64/slurm/libslurmfull-$0.so
        cc m.c -o bin/sacct -Wl,--no-as-needed -Llib64/slurm -lslurmfull-$0 '-Wl,-rpath,$ORIGIN/../lib64/slurm'";
    let check = |soname: &str| {
        let built = Command::new("sh").args(["-ec", build, soname]).current_dir(&prefix).status();
        assert!(built.unwrap().success());
        LibSlurm::check(&Installation::find(Some(prefix.path()), None))
    };
    assert!(check("42").unwrap().ends_with("lib64/slurm/libslurmfull-42.so"));
    assert!(check("99").unwrap_err().to_string().contains("is not of Slurm 22.05 to 26.05"));
}

#[test]
fn a_partitions_limits_follow_defaults_node_sets_and_caps() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slurm.conf");
    let text = "MaxMemPerNode=900\nNodeName=DEFAULT CPUs=64 RealMemory=1000\n\
                NodeName=a[1-3] Gres=gpu:h100:4 Feature=whole\nNodeName=m1 Gres=gpu:h100_1g.10gb:7\n\
                NodeSet=whole Feature=whole\nPartitionName=DEFAULT MaxTime=1-00:00:00\n\
                PartitionName=big Nodes=whole OverSubscribe=EXCLUSIVE MinNodes=2\n\
                PartitionName=all Nodes=ALL MaxTime=INFINITE MaxMemPerNode=500 MaxCPUsPerNode=32\n";
    std::fs::write(&path, text).unwrap();
    let lines = gpuacct_slurm::conf::read(&path, "lab").unwrap();
    let limits = |name| gpuacct_slurm::partition::limits(&lines, name, "a2");
    let node = Limits { cpus: Some(64), mem_mib: Some(900), gpus: Some(4), ..Limits::default() };
    let big = Limits {
        minutes: Some(1440),
        min_nodes: Some(2),
        nodes: 3,
        whole_nodes: true,
        ..node.clone()
    };
    let all = Limits {
        cpus: Some(32),
        mem_mib: Some(500),
        nodes: 4,
        mig: ["h100_1g.10gb".into()].into(),
        ..node
    };
    assert_eq!(
        [limits("big"), limits("all"), limits("made_with_scontrol")],
        [Some(big), Some(all), None]
    );
}
