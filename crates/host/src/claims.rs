//! Which jobs hold a GPU or the node. Slurm doesn't tell a shard from a whole GPU, so jobs tell
//! each other: each leaves an empty file in `claims/THING/`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use gpuacct_os::{files, paths};
use gpuacct_record::JobId;

/// Every job claims the thing of this name. The other things are GPUs, named by UUID.
pub const NODE: &str = "node";
/// The most by which a folder's time differs from that of the file whose creation changed it.
const TIMESTAMP_GRAIN: Duration = Duration::from_millis(20);

pub struct Claim {
    folder: PathBuf,
    own: PathBuf,
    /// When the folder last changed. That shows a job that came and went between two looks.
    changed: Option<SystemTime>,
    others: bool,
    /// The last listing came so long after that change that any later one has another time.
    settled: bool,
}

impl Claim {
    /// Makes the claim, or takes up the one that an earlier process of this job made.
    pub fn make(thing: &str, job: JobId) -> Self {
        let folder = paths::in_run("claims").join(thing.replace('/', "_"));
        let own = folder.join(job.to_string());
        // Another job's release may remove the empty folder in between.
        let create = || files::make_folder(&folder).and_then(|()| File::create_new(&own));
        let _ = (0..3).any(|_| own.exists() || create().is_ok());
        let changed = modified(&folder);
        let since_claimed = |(now, then): (SystemTime, SystemTime)| now.duration_since(then).ok();
        let since_claimed = changed.zip(modified(&own)).and_then(since_claimed);
        let mut claim = Self { folder, own, changed, others: false, settled: false };
        claim.others = claim.held_by_others() || since_claimed > Some(TIMESTAMP_GRAIN);
        claim
    }

    /// Whether another job held the thing at any time since this was last asked.
    pub fn was_shared(&mut self) -> bool {
        let before = (self.others, self.changed);
        self.changed = modified(&self.folder);
        if self.changed != before.1 || !self.settled {
            self.settled = self.changed.and_then(|at| at.elapsed().ok()) > Some(TIMESTAMP_GRAIN);
            self.others = self.held_by_others();
        }
        self.others || before != (false, self.changed)
    }

    pub fn held_by_others(&self) -> bool {
        files::list(&self.folder).any(|claim| claim != self.own)
    }
}

/// Lists the jobs that have claimed anything.
pub fn holders() -> BTreeSet<JobId> {
    let claims = files::list(&paths::in_run("claims")).flat_map(|folder| files::list(&folder));
    claims.filter_map(|claim| claim.file_name()?.to_str()?.parse().ok().map(JobId)).collect()
}

pub fn release_all(job: JobId) {
    for folder in files::list(&paths::in_run("claims")) {
        if fs::remove_file(folder.join(job.to_string())).is_ok() {
            let _ = fs::remove_dir(folder);
        }
    }
}

fn modified(path: &PathBuf) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}
