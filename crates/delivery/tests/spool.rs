use std::time::Duration;

use gpuacct_delivery::spool::{Entry, Spool};
use gpuacct_protocol::{Error, Pending};
use gpuacct_record::JobId;

const STORED: &str = include_str!("../../../tests/fixtures/spool-v1.json");

fn pending(job: u32) -> Pending {
    let mut pending: Pending = serde_json::from_str(STORED).unwrap();
    pending.attempt.job = JobId(job);
    pending
}

#[test]
fn a_version_1_entry_opens_whole() {
    let stored: serde_json::Value = serde_json::from_str(STORED).unwrap();
    assert_eq!(serde_json::to_value(pending(1)).unwrap(), stored);
    gpuacct_lab::assert_opens_whole::<Pending>(include_str!(
        "../../../tests/fixtures/spool-v1-js1.json"
    ));
}

#[test]
fn an_entry_has_one_holder_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool { folder: folder.path().join("spool"), max_bytes: 1 << 20 };
    let held = spool.put(&pending(1)).unwrap();
    let path = &spool.paths()[0];
    assert!(Entry::lock(path).is_none());
    drop(held);
    let entry = Entry::lock(path).unwrap();
    assert_eq!((entry.read().unwrap(), entry.is_due()), (pending(1), true));
    entry.postpone(Duration::from_secs(600));
    assert!(!entry.is_due());
    entry.remove();
    assert!(spool.paths().is_empty());
}

#[test]
fn a_full_spool_keeps_what_it_has_and_can_still_update_it() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool { folder: folder.path().into(), max_bytes: 2 * STORED.len() as u64 };
    for job in [1, 2, 2] {
        spool.put(&pending(job)).unwrap();
    }
    assert!(matches!(spool.put(&pending(3)), Err(Error::SpoolFull)));
    assert_eq!(spool.paths().len(), 2);
}

#[test]
fn an_entry_of_a_later_format_is_refused_and_stays_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("1-1.json");
    let later = r#"{"v":2,"records":["in a new form"]}"#;
    std::fs::write(&path, later).unwrap();
    assert!(matches!(Entry::lock(&path).unwrap().read(), Err(Error::LaterFormat(2))));
    assert_eq!(std::fs::read_to_string(path).unwrap(), later);
}
