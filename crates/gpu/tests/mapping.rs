//! Numberings that need Slurm's AutoDetect, which Debian's Slurm lacks. The lab has the others.

use gpuacct_gpu::numbering::{Allocation, Numbering, select};
use gpuacct_gpu::{Device, Error};
use gpuacct_record::Reason;

fn gpu(index: u32, minor: u32, instances: u32) -> Result<Device, Error> {
    let device = |uuid| Device { index, uuid, minor: Some(minor), ..Device::default() };
    let instances = (0..instances).map(|nth| device(format!("MIG-{index}.{nth}"))).collect();
    Ok(Device { instances, ..device(format!("GPU-{index}")) })
}

fn found(
    inventory: &[Result<Device, Error>],
    numbering: Numbering,
    positions: &[u32],
    uuids: &[&str],
) -> Result<String, Reason> {
    let uuids = uuids.iter().map(|uuid| uuid.to_string()).collect();
    let selection =
        select(&Allocation::Listed { positions: positions.to_vec(), uuids, numbering }, inventory);
    let names: Vec<_> = selection.devices.iter().map(|device| device.uuid.as_str()).collect();
    selection.shortfall.map_or(Ok(names.join(" ")), Err)
}

fn nvml(minors: &[u32], count: u64) -> Numbering {
    Numbering::Driver { minors: minors.to_vec(), count: Some(count) }
}

#[test]
fn autodetect_follows_nvmls_order_whatever_the_minors() {
    let shuffled = [gpu(0, 2, 0), gpu(1, 3, 0), gpu(2, 1, 0), gpu(3, 0, 0)];
    assert_eq!(found(&shuffled, nvml(&[], 4), &[0, 3], &[]).unwrap(), "GPU-0 GPU-3");
    assert_eq!(found(&shuffled, nvml(&[0, 3], 2), &[1], &[]).unwrap(), "GPU-3");
    assert_eq!(found(&shuffled, nvml(&[], 2), &[0], &[]).unwrap(), "GPU-2");
    assert_eq!(found(&shuffled, Numbering::Minors { minors: vec![] }, &[0], &[]).unwrap(), "GPU-3");
}

#[test]
fn a_gpu_that_has_vanished_since_slurm_counted_shifts_the_others_so_none_is_guessed() {
    assert_eq!(
        found(&[gpu(0, 0, 0), gpu(1, 2, 0)], nvml(&[], 3), &[1], &[]),
        Err(Reason::MappingAmbiguous)
    );
    let one_lost = [Err(Error::Lost), gpu(1, 1, 0)];
    assert_eq!(found(&one_lost, nvml(&[], 2), &[1], &[]).unwrap(), "GPU-1");
    assert_eq!(found(&one_lost, nvml(&[], 2), &[0], &[]), Err(Reason::GpuLost));
}

#[test]
fn a_whole_gpu_beside_mig_is_found_only_where_every_releases_order_agrees() {
    let mixed = [gpu(0, 0, 2), gpu(1, 1, 0)];
    assert_eq!(found(&mixed, nvml(&[], 3), &[0], &[]).unwrap(), "GPU-1");
    assert_eq!(found(&mixed, nvml(&[], 3), &[2], &[]).unwrap(), "GPU-1");
    assert_eq!(found(&mixed, nvml(&[], 3), &[1], &[]), Err(Reason::MappingAmbiguous));
    assert_eq!(found(&mixed, nvml(&[], 3), &[0, 2], &["MIG-0.1"]).unwrap(), "MIG-0.1 GPU-1");
    let either = [gpu(0, 0, 1), gpu(1, 1, 0), gpu(2, 2, 0)];
    assert_eq!(found(&either, nvml(&[], 3), &[1], &[]), Err(Reason::MappingAmbiguous));
}

#[test]
fn inside_a_device_cgroup_the_visible_gpus_are_the_jobs_if_their_number_fits() {
    let visible = [gpu(0, 3, 0)];
    assert_eq!(found(&visible, Numbering::Confined, &[3], &[]).unwrap(), "GPU-0");
    assert_eq!(
        found(&[gpu(0, 0, 0), gpu(1, 1, 0)], Numbering::Confined, &[1], &[]),
        Err(Reason::MappingAmbiguous)
    );
}
