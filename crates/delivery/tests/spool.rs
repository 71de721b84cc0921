use std::time::Duration;

use gpuacct_delivery::Error;
use gpuacct_delivery::spool::{Entry, Spool};
use gpuacct_protocol::Pending;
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
    gpuacct_lab::assert_opens_whole::<Pending>(include_str!(
        "../../../tests/fixtures/f412653/spool.json"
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
fn a_full_spool_keeps_the_totals_of_more_records_before_it_refuses_one() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool { folder: folder.path().into(), max_bytes: 4 * STORED.len() as u64 };
    let taken = (1..100).take_while(|&job| spool.put(&pending(job)).is_ok()).count();
    assert!((5..50).contains(&taken), "{taken}");
    assert!(matches!(spool.put(&pending(100)), Err(Error::SpoolFull)));
    spool.put(&pending(2)).unwrap();
    let paths = spool.paths();
    assert_eq!(paths.len(), taken);
    assert!(
        paths.iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() <= spool.max_bytes
    );
    for path in paths {
        let (short, whole) =
            (Entry::lock(&path).unwrap().read().unwrap().record, pending(1).record);
        assert_eq!((short.gpusecs, short.maxmem), (whole.gpusecs, whole.maxmem));
        assert!(short.gpuacct.truncated && short.gpuacct.per_node.is_empty());
    }
}

#[test]
fn delivering_an_entry_that_was_replaced_meanwhile_leaves_the_new_one() {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool { folder: folder.path().into(), max_bytes: 1 << 20 };
    let earlier = spool.put(&pending(1)).unwrap();
    let mut fuller = pending(1);
    fuller.record.gpusecs = Some(77);
    drop(spool.put(&fuller).unwrap());
    assert_eq!(earlier.read().unwrap(), pending(1));
    earlier.remove();
    assert_eq!(Entry::lock(&spool.paths()[0]).unwrap().read().unwrap(), fuller);
}

#[test]
fn an_entry_of_a_later_format_is_refused_and_stays_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("1-1.json");
    let later = r#"{"v":2,"records":["in a new form"]}"#;
    std::fs::write(&path, later).unwrap();
    assert!(matches!(
        Entry::lock(&path).unwrap().read(),
        Err(Error::Protocol(gpuacct_protocol::Error::LaterFormat(2)))
    ));
    assert_eq!(std::fs::read_to_string(path).unwrap(), later);
}
