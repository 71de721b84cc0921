//! Runs one of our hidden commands on each node of a running job, in a step that overlaps the job's
//! own. Slurm allows that only to the job's owner.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_record::Job;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::site::Site;

/// srun keeps tasks' lines apart only up to 1 KiB.
const PIECE_BYTES: usize = 600;
const STEP_LIMIT: Duration = Duration::from_secs(60);
/// A step that fails would change the job's derived exit code.
const STEP_SCRIPT: &str = r#""$0" "$@" || /usr/bin/gpuacct "$@"; exit 0"#;

/// The command gets the job's id after `words`. Returns the answers that came.
pub fn ask_all_nodes<T: DeserializeOwned>(
    site: &Site,
    job: &Job,
    words: &[&str],
) -> Result<Vec<T>, Error> {
    let (mut srun, nodes) = (site.slurm("srun"), job.nodes.unwrap_or(1));
    forget_other_jobs(&mut srun);
    srun.args(["--overlap", "--gres=none", "--mem=0", "--mpi=none", "--export=NONE", "--quiet"]);
    srun.args(["--chdir=/", "--job-name=gpuacct", "--cpus-per-task=1", "--ntasks-per-node=1"]);
    // A heterogeneous component is named by its own raw id.
    srun.args([
        format!("--jobid={}", job.id),
        format!("--nodes={nodes}"),
        format!("--ntasks={nodes}"),
    ]);
    srun.args(["/bin/sh", "-c", STEP_SCRIPT])
        .arg(std::env::current_exe()?)
        .args(words)
        .arg(job.id.to_string());
    let output =
        child::run(&mut srun, &[], STEP_LIMIT).map_err(|error| Error::Srun(error.into()))?;
    let mut texts = BTreeMap::<&[u8], Vec<u8>>::new();
    for line in output.split(|&byte| byte == b'\n') {
        let mut words = line.splitn(2, |&byte| byte == b' ');
        if let Some((node, piece)) = words.next().zip(words.next()) {
            texts.entry(node).or_default().extend(piece);
        }
    }
    Ok(texts.values().filter_map(|json| serde_json::from_slice(json).ok()).collect())
}

/// Inside a job, srun would take that job's shape for the step's.
fn forget_other_jobs(srun: &mut Command) {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_kept = |name: &str| name.starts_with("SLURM_CONF") || name == "SLURM_JWT";
    for name in names
        .filter(|name| (name.starts_with("SLURM_") || name.starts_with("SRUN_")) && !is_kept(name))
    {
        srun.env_remove(name);
    }
}

/// The hidden command gives its answer with this.
pub fn answer(node: &str, value: &impl Serialize, out: &mut impl Write) -> Result<(), Error> {
    for piece in serde_json::to_vec(value).map_err(std::io::Error::from)?.chunks(PIECE_BYTES) {
        out.write_all(&[node.as_bytes(), b" ", piece, b"\n"].concat())?;
    }
    Ok(())
}
