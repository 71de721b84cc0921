//! Fetches a running job's figures from its watchers: on this node directly, and on others through
//! a step that overlaps the job's own.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use gpuacct_os::child;
use gpuacct_protocol::live::{self, SoFar};
use gpuacct_record::{JobId, Run, State};
use gpuacct_slurm::hostlist;
use gpuacct_views::Judged;
use nix::unistd::{User, getuid};

use crate::error::{Error, say};
use crate::origin::Origin;
use crate::site::Site;

/// srun keeps tasks' lines apart only up to 1 KiB.
const PIECE_BYTES: usize = 600;
const STEP_LIMIT: Duration = Duration::from_secs(60);
/// A step that fails would change the job's derived exit code.
const STEP_SCRIPT: &str = r#""$0" live-part "$1" || /usr/bin/gpuacct live-part "$1"; exit 0"#;

/// Fetches the figures of the running components or tasks of a job.
pub fn of_job(site: &Site, origin: &Origin, id: &str) -> Result<Vec<Judged>, Error> {
    let mut runs: Vec<_> = origin.one_job(site, id)?.into_iter().map(|job| job.run).collect();
    runs.retain(|run| run.job.is(State::Running));
    match runs.as_slice() {
        [] => Err(Error::NotRunning(id.to_owned())),
        [first, _, ..] if first.job.array_task.is_some() => Err(Error::WholeArray(first.id())),
        _ => {
            runs.into_iter().map(|run| Ok(Judged::new(so_far(site, run)?, &site.config))).collect()
        }
    }
}

pub fn on_this_node(site: &Site) -> Result<Vec<Judged>, Error> {
    // Other users' watchers refuse, as they should.
    let missed = |job, error| {
        getuid().is_root().then(|| say(format_args!("job {job} gave no answer: {error}")))
    };
    let parts = live::jobs()
        .into_iter()
        .filter_map(|job| live::ask(job).map_err(|error| missed(job, error)).ok());
    let jobs: Vec<_> = parts
        .filter_map(|part| part.alone(None))
        .map(|run| Judged::new(run, &site.config))
        .collect();
    if jobs.is_empty() { Err(Error::NoJobHere { own: !getuid().is_root() }) } else { Ok(jobs) }
}

fn so_far(site: &Site, run: Run) -> Result<Run, Error> {
    let id = run.id();
    let own_name = User::from_uid(getuid()).ok().flatten().map(|user| user.name);
    let is_owner = own_name.as_ref() == Some(&run.job.user);
    let merge = |parts: Vec<SoFar>, job| {
        let names = hostlist::expand(&parts.first()?.node_list).ok()?;
        SoFar::merge(parts, &names, Some(job))
    };
    let found = match live::ask(run.job.id) {
        Ok(part) if part.node == part.node_list => merge(vec![part], run.job),
        _ if is_owner => merge(from_all_nodes(site, &run)?, run.job),
        Ok(part) => {
            say(format_args!("these are the figures of {} alone", part.node));
            part.alone(Some(run.job))
        }
        Err(_) => {
            return Err(Error::NotYours { id, owner: run.job.user });
        }
    };
    found.ok_or(Error::NotWatched(id))
}

fn from_all_nodes(site: &Site, run: &Run) -> Result<Vec<SoFar>, Error> {
    let (mut srun, nodes) = (site.slurm("srun"), run.job.nodes.unwrap_or(1));
    forget_other_jobs(&mut srun);
    srun.args(["--overlap", "--gres=none", "--mem=0", "--mpi=none", "--export=NONE", "--quiet"]);
    srun.args(["--chdir=/", "--job-name=gpuacct", "--cpus-per-task=1", "--ntasks-per-node=1"]);
    // A heterogeneous component is named by its own raw id.
    srun.args([
        format!("--jobid={}", run.job.id),
        format!("--nodes={nodes}"),
        format!("--ntasks={nodes}"),
    ]);
    srun.args(["/bin/sh", "-c", STEP_SCRIPT])
        .arg(std::env::current_exe()?)
        .arg(run.job.id.to_string());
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

/// Prints this node's figures. The step runs this on each node.
pub fn print_part(job: u32, out: &mut impl Write) -> Result<(), Error> {
    let part = live::ask(JobId(job))?;
    for piece in serde_json::to_vec(&part).map_err(std::io::Error::from)?.chunks(PIECE_BYTES) {
        out.write_all(&[part.node.as_bytes(), b" ", piece, b"\n"].concat())?;
    }
    Ok(())
}
