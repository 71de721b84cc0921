//! Reads whatever an AdminComment holds: our record, or that of a tool that the site had before.

use serde_json::Value;

use crate::comment::{FIGURE_KEYS, unwrap};
use crate::packing::JS1_PREFIX;
use crate::{Booking, Details, FORMAT_VERSION, Job, Record, Run, Source, Status, jobstats};

impl Run {
    pub fn from_comment(job: Job, booking: Booking, admin_comment: &str) -> Self {
        let mut run = Self { job, booking, ..Self::default() };
        run.record = run.unmeasured();
        let (source, record) = read_any(admin_comment, &run);
        Self { source, record: record.unwrap_or(run.record), ..run }
    }

    fn unmeasured(&self) -> Record {
        let gpus = self.booking.gpus.filter(|&gpus| gpus > 0);
        let gpuacct = Details {
            v: FORMAT_VERSION,
            nodes: self.booking.nodes.unwrap_or_default(),
            gpus,
            allocsecs: gpus.zip(self.elapsed_secs()).map(|(gpus, secs)| gpus.saturating_mul(secs)),
            ..Details::default()
        };
        Record { gpuacct, ..Record::default() }
    }
}

/// `run` has Slurm's facts, which other tools' records leave out, and a record without figures.
fn read_any(comment: &str, run: &Run) -> (Source, Option<Record>) {
    if comment.trim().is_empty() {
        return (Source::None, None);
    }
    let Some(json) = unwrap(comment) else { return (Source::Foreign, None) };
    if let Ok(record) = serde_json::from_str(&json) {
        return (Source::Gpuacct, Some(record));
    }
    let object: Value = serde_json::from_str(&json).unwrap_or_default();
    if json.contains("\"gpuacct\"") {
        // The version tells a record of a later format from a damaged one.
        let mut record = run.record.clone();
        let version = object["gpuacct"]["v"].as_u64().and_then(|version| version.try_into().ok());
        record.gpuacct.v = version.unwrap_or(FORMAT_VERSION);
        return (Source::Unreadable, Some(record));
    }
    let found = if comment.starts_with(JS1_PREFIX) {
        jobstats::to_record(&object, run).map(|record| (Source::Jobstats, record))
    } else {
        bare_figures(&object, run).map(|record| (Source::Cscs, record))
    };
    found.map_or((Source::Foreign, None), |(source, record)| (source, Some(record)))
}

/// CSCS's record says nothing of what was allocated, so its zeros count only beside Slurm's GPUs.
fn bare_figures(object: &Value, run: &Run) -> Option<Record> {
    let [gpusecs, maxgpusecs, maxmem, summem] = FIGURE_KEYS.map(|key| object[key].as_u64());
    let allocated = &run.record.gpuacct;
    let status = match gpusecs?.max(maxmem.unwrap_or_default()) {
        1.. => Status::Used,
        0 if allocated.gpus.is_some() => Status::Unused,
        0 => return Some(run.record.clone()),
    };
    let peak = |bytes: Option<u64>| bytes.filter(|&bytes| bytes > 0 || status == Status::Unused);
    let gpuacct =
        Details { status, complete: true, reported: allocated.nodes, ..allocated.clone() };
    Some(Record { gpusecs, maxgpusecs, maxmem: peak(maxmem), summem: peak(summem), gpuacct })
}
