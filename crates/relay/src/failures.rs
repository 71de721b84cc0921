//! The failed GPUs of all nodes. They are kept on disk, since a drained node has no job that would
//! tell a restarted relay of them again.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use gpuacct_os::{files, log};
use gpuacct_protocol::failed::{FailedGpu, FailedGpus};

pub struct Failures {
    path: PathBuf,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    by_node: BTreeMap<String, FailedGpus>,
    is_unsaved: bool,
}

impl Failures {
    pub fn load(path: PathBuf) -> Self {
        let read = std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let by_node = read.unwrap_or_else(|error: io::Error| {
            if error.kind() != ErrorKind::NotFound {
                log::warn(format_args!("can't read {}: {error}", path.display()));
            }
            BTreeMap::new()
        });
        Self { path, known: Mutex::new(Known { by_node, is_unsaved: false }) }
    }

    /// Succeeds once the node's list, or a later one, is on this host's disk.
    pub fn put(&self, node: &str, failed: FailedGpus) -> io::Result<()> {
        let Known { by_node, is_unsaved } =
            &mut *self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let known = by_node.entry(node.to_owned()).or_default();
        if failed.changed_ms > known.changed_ms {
            *is_unsaved |= failed.gpus != known.gpus;
            *known = failed;
        }
        if *is_unsaved {
            let kept: BTreeMap<_, _> =
                by_node.iter().filter(|(_, failed)| !failed.gpus.is_empty()).collect();
            files::replace_durably(&self.path, &serde_json::to_vec(&kept)?)?;
            *is_unsaved = false;
        }
        Ok(())
    }

    pub fn all(&self) -> Vec<FailedGpu> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.by_node.values().flat_map(|failed| failed.gpus.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use gpuacct_record::Fault;

    use super::*;

    #[test]
    fn a_nodes_latest_list_counts_in_any_order_and_after_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let load = || Failures::load(folder.path().join("failures.json"));
        let (ticket, uuid, model, jobs) = Default::default();
        let fault = Fault::of_xid(79, None, 5, "n1".to_owned());
        let gpus = vec![FailedGpu { fault, ticket, uuid, model, jobs }];
        let list = |changed_ms, gpus: &[_]| FailedGpus { changed_ms, gpus: gpus.to_vec() };
        let failures = load();
        failures.put("n1", list(2, &gpus)).unwrap();
        failures.put("n1", list(1, &[])).unwrap();
        failures.put("n2", list(9, &[])).unwrap();
        assert_eq!((failures.all(), load().all()), (gpus.clone(), gpus.clone()));
        failures.put("n1", list(3, &[])).unwrap();
        failures.put("n1", list(2, &gpus)).unwrap();
        assert_eq!((failures.all(), load().all()), (vec![], vec![]));
    }
}
