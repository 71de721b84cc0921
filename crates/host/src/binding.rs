//! Which cores a process may use, and whether any is near a device.

use std::collections::BTreeSet;
use std::path::Path;

use gpuacct_os::read;

const MAX_CPUS: usize = 8192;

/// Reads the kernel's lists such as `0-3,8`. An empty one gives `None`.
pub(crate) fn cpu_list(text: &str) -> Option<BTreeSet<usize>> {
    let mut cpus = BTreeSet::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(
            first.parse::<usize>().ok()?
                ..=last.parse::<usize>().ok().filter(|&last| last < MAX_CPUS)?,
        );
    }
    Some(cpus)
}

/// Says whether the process may run on none of the cores that are near that PCI device.
pub fn is_bound_far_from(root: &Path, pid: u32, pci: &str) -> Option<bool> {
    let near = read::text(&root.join(format!("sys/bus/pci/devices/{pci}/local_cpulist")))?;
    let status = read::text(&root.join(format!("proc/{pid}/status")))?;
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    Some(cpu_list(&near)?.is_disjoint(&cpu_list(allowed)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::Root;

    #[test]
    fn a_process_is_far_only_if_none_of_its_cores_is_near() {
        let root = Root::new();
        let is_far = |near: &str, allowed: &str| {
            root.write("sys/bus/pci/devices/0000:cb:00.0/local_cpulist", near);
            root.write(
                "proc/9/status",
                format!("Cpus_allowed:\tff\nCpus_allowed_list:\t{allowed}"),
            );
            is_bound_far_from(root.path(), 9, "0000:cb:00.0")
        };
        assert_eq!(is_far("0-15,32-47", "16-31"), Some(true));
        assert_eq!(is_far("0-15,32-47", "16-31,47"), Some(false));
        assert_eq!(is_far("", "0"), None);
    }
}
