//! The right GPUs. The workload finds its own as CUDA does, through the job's device cgroup.

use gpuacct_lab::{Install, Lab, Outcome};
use gpuacct_record::{Method, Reason, Status};
use gpusim::spec::GpuSpec;

use crate::assert_near;

/// Jobs that hold `gres` side by side each read their own load. Returns their GPUs' indices.
fn each_job_reads_its_own(lab: &Lab, gres: &[&str]) -> Vec<u32> {
    let submit = |(n, gres): (u64, &&str)| {
        let job = lab
            .submit(&format!("--gres={gres}"), &format!("pause; gpuload --secs {n} --mib {n}00"));
        job.await_pause();
        job
    };
    let jobs: Vec<_> = (1..).zip(gres).map(submit).collect();
    jobs.iter().for_each(|job| _ = job.resume());
    let outcomes: Vec<Outcome> = jobs.iter().map(|job| job.completed()).collect();
    (1..).zip(&outcomes).for_each(|(n, outcome)| outcome.assert_exact([n, n, n * 100, n * 100]));
    outcomes.iter().map(|outcome| outcome.gpu().index).collect()
}

/// Slurm names GPUs by UUID only when it has detected them through NVML itself, and Debian's
/// can't. So these hooks and tasks get the variable that it would set, from the job's comment.
pub fn with_uuids_from_the_comment(setup: gpuacct_lab::Setup) -> Lab {
    let prolog =
        "#!/bin/sh\nCUDA_VISIBLE_DEVICES=$SLURM_JOB_COMMENT exec /usr/libexec/gpuacct/prolog\n";
    let hooks = "PrologFlags=Alloc\nProlog=/etc/slurm/prolog\nEpilog=/usr/libexec/gpuacct/epilog";
    setup.install(Install::None).file("/etc/slurm/prolog", prolog).slurm_conf(hooks).start()
}

fn run_on(lab: &Lab, uuids: &[&str], script: &str) -> Outcome {
    let (count, list) = (uuids.len(), uuids.join(","));
    let script = format!("export CUDA_VISIBLE_DEVICES={list}; {script}");
    lab.submit(&format!("--gres=gpu:{count} --comment={list}"), &script).completed()
}

pub fn mig_uuid(gpu: u32, instance: usize) -> String {
    let mut spec = GpuSpec::h100(1, gpu);
    spec.split(instance + 1);
    spec.mig.remove(instance)
}

#[test]
fn minors_out_of_nvmls_order_with_cgroups() {
    let lab = Lab::of(1).each_gpu(|gpu| gpu.minor = [2, 3, 1, 0][gpu.minor as usize]).start();
    assert_eq!(each_job_reads_its_own(&lab, &["gpu:1"; 3]), [3, 2, 0]);
}

#[test]
fn a_partial_gres_conf_in_its_own_order_with_cgroups() {
    let gres_conf = "NodeName=other Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia1\n";
    // GPUs that Slurm doesn't list are open to every job, unless the site locks them.
    let lab = Lab::of(1).gres("gpu:2", gres_conf).on_head("chmod 600 /dev/nvidia[02]").start();
    assert_eq!(each_job_reads_its_own(&lab, &["gpu:1"; 2]), [3, 1]);
}

#[test]
fn types_in_another_order_than_slurm_confs_with_cgroups() {
    let gres_conf = "Name=gpu Type=old File=/dev/nvidia0\nName=gpu Type=new File=/dev/nvidia[1-2]\n\
                     Name=gpu Type=old File=/dev/nvidia3\n";
    let lab = Lab::of(1).gres("gpu:new:2,gpu:old:2", gres_conf).start();
    assert_eq!(each_job_reads_its_own(&lab, &["gpu:old:1", "gpu:new:1", "gpu:old:1"]), [0, 1, 3]);
}

#[test]
fn hooks_that_start_inside_the_jobs_devices_with_cgroups() {
    let flags = "PrologFlags=Alloc,Contain,RunInJob";
    let lab = Lab::of(2).release("26.05").install(Install::Both).slurm_conf(flags).start();
    assert_eq!(each_job_reads_its_own(&lab, &["gpu:1 -w n1"; 2]), [0, 1]);
    lab.submit("-N2 --gres=gpu:1", crate::LOAD_BY_NODE).completed().assert_exact([3, 2, 200, 300]);
    lab.assert_unharmed();
}

#[test]
fn a_site_with_no_gpu_gres_gives_a_job_its_nodes_gpus() {
    let second_has_none = |node, gpus: &mut Vec<GpuSpec>| gpus.retain(|_| node == 1);
    let lab = Lab::of(2).gres("", "").hardware(second_has_none).start();
    let with_gpus =
        lab.submit("-w n1 --exclusive", "gpuload --gpu 3 --secs 2 --mib 300").completed();
    with_gpus.assert_exact([2, 2, 300, 300]);
    assert_eq!(with_gpus.record.gpuacct.gpus, Some(4));
    let without = lab.submit("-w n2 --exclusive", "true").completed().record.gpuacct;
    assert_eq!((without.status, without.nodes_have_gpus), (Status::NoGpu, Some(false)));
    assert_eq!(lab.syslog(), [""; 0]);
}

#[test]
fn a_gpu_that_cannot_be_identified_is_not_guessed() {
    let lab = Lab::of(1)
        .gres("gpu:2", "Name=gpu File=/dev/accel[0-1]")
        .on_head("mknod -m 666 /dev/accel0 c 60 10; mknod -m 666 /dev/accel1 c 60 11")
        .start();
    let job = lab.submit("--gres=gpu:1", "gpuload");
    let outcome = job.completed();
    assert_eq!((outcome.record.gpuacct.status, outcome.figures()), (Status::Unknown, [None; 4]));
    outcome.assert_lacks(Reason::MappingAmbiguous);
    assert!(job.report().contains("it is not certain which GPUs were the job's"));
}

#[test]
fn a_uuid_outranks_the_position() {
    let lab = with_uuids_from_the_comment(Lab::of(1).without_cgroups());
    let outcome = run_on(&lab, &[&GpuSpec::h100(1, 2).uuid], "gpuload --secs 2");
    outcome.assert_exact([2, 2, 100, 100]);
    assert_eq!(outcome.gpu().index, 2);
}

#[test]
fn mig_instances_beside_whole_gpus() {
    let hardware = |_, gpus: &mut Vec<GpuSpec>| {
        gpus[1].split(2);
        gpus[2].split(2);
        gpus[2].gpm = false;
    };
    let lab = with_uuids_from_the_comment(Lab::of(1).without_cgroups().hardware(hardware));
    let neighbour = format!("CUDA_VISIBLE_DEVICES={} gpuload --secs 6 --mib 900 &", mig_uuid(1, 0));
    let with_gpm = run_on(
        &lab,
        &[&mig_uuid(1, 1)],
        &format!("{neighbour} gpuload --util 50 --secs 6 --mib 300; wait"),
    );
    assert_near(with_gpm.record.gpusecs, 3, 1, &with_gpm);
    assert_eq!(
        (with_gpm.record.maxmem, with_gpm.gpu().method),
        (Some(300 << 20), Some(Method::Gpm))
    );
    assert!(with_gpm.record.gpuacct.energy.unwrap().shared);

    let without_gpm = run_on(&lab, &[&mig_uuid(2, 0)], "gpuload --secs 2 --mib 400");
    assert_eq!(without_gpm.record.gpuacct.status, Status::Used);
    assert_eq!(without_gpm.figures(), [None, None, Some(400), Some(400)]);
    without_gpm.assert_lacks(Reason::MigWithoutGpm);

    let whole = GpuSpec::h100(1, 3).uuid;
    let both = run_on(
        &lab,
        &[&whole, &mig_uuid(2, 1)],
        "gpuload --secs 2 --mib 100 & gpuload --gpu 1 --secs 2 --mib 200; wait",
    );
    assert_eq!(both.figures(), [2, 2, 300, 300].map(Some));
    both.assert_lacks(Reason::MigWithoutGpm);
    run_on(&lab, &[&whole], "gpuload").assert_exact([1, 1, 100, 100]);
}
