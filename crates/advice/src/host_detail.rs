//! The job's file systems and software in words, for `show --all` and the page.

use gpuacct_record::units::round_secs;
use gpuacct_record::{FileSystem, Run};

use crate::format::{self, or_unknown};

pub const FILE_SYSTEM_HEADINGS: [&str; 8] =
    ["File system", "Read", "Written", "Reads", "Writes", "Metadata", "Time", "Whose"];

/// Gives a row for each file system, the busiest first.
pub fn file_system_rows(run: &Run) -> Vec<[String; 8]> {
    let mut all: Vec<_> = run.record.gpuacct.file_systems.iter().collect();
    all.sort_by_key(|(_, used)| std::cmp::Reverse(used.load()));
    let row = |(name, used): (&String, &FileSystem)| {
        let count = |count: Option<u64>| or_unknown(count.map(|count| count.to_string()));
        [
            format!("{name} ({})", used.kind),
            or_unknown(used.read_bytes.map(format::size)),
            or_unknown(used.written_bytes.map(format::size)),
            count(used.reads),
            count(used.writes),
            count(used.metadata_ops),
            or_unknown(used.wait_ms.map(|ms| format::duration(round_secs(ms)))),
            if used.shared { "shared" } else { "the job's" }.to_owned(),
        ]
    };
    all.into_iter().map(row).collect()
}

/// Gives a label and the names for each kind of software that was found.
pub fn software_rows(run: &Run) -> Vec<[String; 2]> {
    const LABELS: [&str; 6] =
        ["Applications", "Frameworks", "CUDA", "NCCL", "Containers", "Modules"];
    let software = &run.record.gpuacct.software;
    let found =
        LABELS.into_iter().zip(software.kinds()).filter(|(_, (_, names))| !names.is_empty());
    let rows = found.map(|(label, (_, names))| {
        [label.to_owned(), Vec::from_iter(names.iter().cloned()).join(", ")]
    });
    let vendor = run.record.gpuacct.vendor();
    let loaded = software.loaded_runtime(vendor).map(|loaded| {
        [vendor.fill("Loaded {runtime}"), if loaded { "yes" } else { "not seen" }.to_owned()]
    });
    rows.chain(loaded).collect()
}
