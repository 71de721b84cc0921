//! The node's own disks, and where the kernel counts their traffic.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpuacct_os::read;

/// Gives the folders of the real disks. RAID, LVM and loop devices repeat the traffic of the disks
/// under them. A multipath device stands for its paths, since cgroups count nothing on those.
fn folders(root: &Path) -> Vec<PathBuf> {
    let all = read::entries(&root.join("sys/block")).map(|entry| entry.path());
    let is_multipath = |disk: &PathBuf| {
        read::text(&disk.join("dm/uuid")).is_some_and(|id| id.starts_with("mpath-"))
    };
    let (multipath, others): (Vec<_>, Vec<_>) = all.partition(is_multipath);
    let paths = multipath.iter().flat_map(|disk| read::entries(&disk.join("slaves")));
    let paths: BTreeSet<_> = paths.map(|path| path.file_name()).collect();
    let is_real = |disk: &PathBuf| {
        disk.join("device").exists() && disk.file_name().is_some_and(|name| !paths.contains(name))
    };
    others.into_iter().filter(is_real).chain(multipath).collect()
}

/// Gives the real disks' device numbers, such as `8:0`. The hidden paths to an NVMe disk have none.
pub fn numbers(root: &Path) -> Vec<String> {
    folders(root).iter().filter_map(|disk| number_of(disk)).collect()
}

fn number_of(disk: &Path) -> Option<String> {
    Some(read::text(&disk.join("dev"))?.trim().to_owned())
}

/// Gives the folders, under `root`, whose `stat` files add up to the disks' traffic. Older kernels
/// leave a multipath NVMe disk at 0, and count only on its hidden paths.
pub fn counting_folders(root: &Path) -> Vec<String> {
    let disks = folders(root);
    let name = |disk: &PathBuf| Some(disk.file_name()?.to_str()?.to_owned());
    let counting = |disk: &PathBuf| {
        let own = format!("sys/dev/block/{}", number_of(disk)?);
        let paths = disks.iter().filter_map(name).filter(|path| disk_behind(path) == name(disk));
        let paths: Vec<_> = paths.map(|path| format!("sys/block/{path}")).collect();
        let is_at_0 = |stat: String| stat.split_whitespace().all(|count| count == "0");
        let is_bypassed = !paths.is_empty() && read::text(&disk.join("stat")).is_some_and(is_at_0);
        Some(if is_bypassed { paths } else { vec![own] })
    };
    disks.iter().filter_map(counting).flatten().collect()
}

/// The path `nvme0c1n2` leads through controller 1 to the disk `nvme0n2`.
fn disk_behind(path: &str) -> Option<String> {
    let (subsystem, rest) = path.strip_prefix("nvme")?.split_once('c')?;
    Some(format!("nvme{subsystem}n{}", rest.split_once('n')?.1))
}

/// Gives the disk's `stat`, unless its counting has been switched off.
pub fn stat(folder: &Path) -> Option<String> {
    let is_off = read::number(&folder.join("queue/iostats")) == Some(0);
    read::text(&folder.join("stat")).filter(|_| !is_off)
}
