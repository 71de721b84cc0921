//! Whether a job may be waiting for a file server. Lustre and FUSE wait in states other than `D`.

use std::path::Path;

use gpuacct_os::{processes, read};

/// The kernel's functions for such waits start so. A FUSE server that has nothing to do sleeps in
/// `fuse_dev_do_read`, which is not among them.
const WAITS: [&str; 17] = [
    "ptlrpc_",
    "cl_sync_io_wait",
    "ldlm_",
    "obd_get_",
    "osc_",
    "mdc_",
    "ll_",
    "request_wait_answer",
    "fuse_simple_request",
    "__fuse_simple_request",
    "__fuse_request_send",
    "fuse_get_req",
    "fuse_wait_",
    "rpc_wait_",
    "nfs_wait_",
    "ceph_mdsc_",
    "cxiWait",
];
/// Each server of a Lustre client has a folder in one of these, with the file named beside it.
const IMPORTS: [(&str, &str); 2] = [("osc", "ost_server_uuid"), ("mdc", "mds_server_uuid")];

pub(crate) fn has_waiting_thread(pid: u32) -> bool {
    // `I` is `D` that doesn't count towards the load.
    processes::thread_states(pid).any(|state| matches!(state, 'D' | 'I'))
        || processes::wait_channels(pid).any(|name| WAITS.iter().any(|wait| name.starts_with(wait)))
}

/// A kernel may hide where threads sleep, so a server that is away spares all jobs of the node.
pub(crate) fn lacks_a_lustre_server(root: &Path) -> bool {
    let files = ["proc", "sys"].into_iter().flat_map(|top| {
        IMPORTS.into_iter().flat_map(move |(kind, file)| {
            let folders = read::entries(&root.join(top).join("fs/lustre").join(kind));
            folders.map(move |folder| folder.path().join(file))
        })
    });
    // The server's name and state may be followed by DEACTIVATED, and then nothing waits for it.
    let is_away = |text: String| matches!(text.split_whitespace().collect::<Vec<_>>()[..], [_, state] if !matches!(state, "FULL" | "IDLE"));
    files.filter_map(|file| read::text(&file)).any(is_away)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_that_is_wanted_and_not_connected_is_away() {
        let root = tempfile::tempdir().unwrap();
        assert!(!lacks_a_lustre_server(root.path()));
        let folder = root.path().join("proc/fs/lustre/osc/scratch-OST0001-osc-ffff8800");
        std::fs::create_dir_all(&folder).unwrap();
        let states = ["FULL", "IDLE", "DISCONN\tDEACTIVATED", "DISCONN", "CONNECTING", "EVICTED"];
        let is_away = states.map(|state| {
            let text = format!("scratch-OST0001_UUID\t{state}\n");
            std::fs::write(folder.join("ost_server_uuid"), text).unwrap();
            lacks_a_lustre_server(root.path())
        });
        assert_eq!(is_away, [false, false, false, true, true, true]);
    }
}
