//! Whether a job may be waiting for a file server. Lustre and FUSE wait in states other than `D`.

use std::path::Path;

use gpuacct_os::read;
use procfs::process::Stat;

/// The kernel's functions for such waits start so. A FUSE server that has nothing to do sleeps in
/// `fuse_dev_do_read`, which is not among them.
const WAITS: &[&str] = &[
    "ptlrpc_",
    "sptlrpc_",
    "cl_sync_io_wait",
    "ldlm_",
    "obd_get_",
    "osc_",
    "mdc_",
    "ll_",
    "lov_",
    "lu_object_find",
    "seq_client_",
    "revalidate_statahead",
    "start_statahead",
    "request_wait_answer",
    "fuse_simple_request",
    "__fuse_simple_request",
    "__fuse_request_send",
    "fuse_chan_send",
    "fuse_get_req",
    "fuse_wait_",
    "rpc_wait_",
    "nfs_wait_",
    "ceph_mdsc_",
    "cxiWait",
];
/// Lustre sleeps here while it waits for a reply, but so do terminals and sockets.
const COMMON_WAIT: &str = "wait_woken";
/// Lustre 2.17 moved its servers' folders to the last of these.
const LUSTRE: [&str; 3] = ["proc/fs/lustre", "sys/fs/lustre", "sys/kernel/debug/lustre"];
/// Each server of a Lustre client has a folder in one of these, with the file named beside it.
const IMPORTS: [(&str, &str); 2] = [("osc", "ost_server_uuid"), ("mdc", "mds_server_uuid")];

pub(crate) fn has_waiting_thread(root: &Path, pid: u32) -> bool {
    let threads = read::entries(&root.join(format!("proc/{pid}/task")));
    threads.map(|thread| thread.path()).any(|thread| is_waiting(&thread))
}

fn is_waiting(thread: &Path) -> bool {
    let is_wait = |function: &str| WAITS.iter().any(|wait| function.starts_with(wait));
    // A line of the stack reads as `[<0>] ptlrpc_set_wait+0x1d0/0x7a0 [ptlrpc]`.
    let has_wait =
        |stack: String| stack.lines().filter_map(|line| line.split(' ').nth(1)).any(is_wait);
    let sleeps_in_wait = |function: String| match function.trim() {
        COMMON_WAIT => read::text(&thread.join("stack")).is_some_and(has_wait),
        function => is_wait(function),
    };
    // `I` is `D` that doesn't count towards the load.
    read::parsed::<Stat>(&thread.join("stat")).is_some_and(|stat| matches!(stat.state, 'D' | 'I'))
        || read::text(&thread.join("wchan")).is_some_and(sleeps_in_wait)
}

/// A kernel may hide where threads sleep, so a server that is away spares all jobs of the node.
pub(crate) fn lacks_a_lustre_server(root: &Path) -> bool {
    let files = LUSTRE.into_iter().flat_map(|top| {
        IMPORTS.into_iter().flat_map(move |(kind, file)| {
            let folders = read::entries(&root.join(top).join(kind));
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
    use crate::made_up::Root;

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

    #[test]
    fn a_server_is_also_found_in_debugfs() {
        let root = Root::new();
        let file = "sys/kernel/debug/lustre/mdc/scratch-MDT0000-mdc-ffff8800/mds_server_uuid";
        root.write(file, "scratch-MDT0000_UUID\tREPLAY_WAIT");
        assert!(lacks_a_lustre_server(root.path()));
    }

    #[test]
    fn a_thread_waits_by_its_state_by_where_it_sleeps_or_by_what_called_that() {
        let root = Root::new();
        let waits = |state: char, function: &str, caller: &str| {
            root.stat("9/task/10", &format!("10 (python) {state}"), 1, 0, 2);
            root.write("proc/9/task/10/wchan", function);
            let stack = format!("[<0>] {function}+0x50/0x60\n[<0>] {caller}+0x1d0/0x7a0 [module]");
            root.write("proc/9/task/10/stack", stack);
            has_waiting_thread(root.path(), 9)
        };
        assert!(waits('D', "0", "") && waits('I', "0", ""));
        for function in ["cl_sync_io_wait", "lov_layout_wait.isra.0", "request_wait_answer"] {
            assert!(waits('S', function, ""), "{function}");
        }
        assert!(waits('S', "wait_woken", "ptlrpc_set_wait"));
        assert!(!waits('S', "wait_woken", "sk_wait_data"));
        assert!(!waits('S', "fuse_dev_do_read", "fuse_dev_read"));
    }
}
