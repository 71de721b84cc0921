//! The record's way into slurmdbd, and who else writes there.

use std::path::{Path, PathBuf};

use gpuacct_advice::format::count;
use gpuacct_delivery::spool::{self, Spool};
use gpuacct_os::paths::{RUN, SPOOL};
use gpuacct_record::{JobId, Run, Source};
use gpuacct_slurm::libslurm::LibSlurm;
use gpuacct_slurm::listing::{self, Query};
use gpuacct_slurm::prologs::matching;
use gpuacct_slurm::sacct;
use nix::sys::statfs::{self, FsType};
use nix::sys::statvfs::FsFlags;

use super::checks::Checks;
use super::host::{ANSWER_LIMIT, Host};
use super::{privacy, relay};

/// Lustre's and GPFS's magic numbers, which nix doesn't name.
const SHARED_FILE_SYSTEMS: [FsType; 3] =
    [statfs::NFS_SUPER_MAGIC, FsType(0x0BD0_0BD0), FsType(0x4750_4653)];
const JOBS_NAMED: usize = 20;
const LEAST_FREE_BYTES: u64 = 1 << 20;

pub fn check(host: &Host, checks: &mut Checks) {
    if host.runs_jobs {
        match LibSlurm::check(&host.slurm) {
            Ok(path) => checks.pass("libslurm", path.display().to_string()),
            Err(error) => checks.fail(
                "libslurm",
                error.to_string(),
                "until then nodes can't merge, and records wait in the spool",
            ),
        }
        spool(host, checks);
    }
    let is_relayed = relay::check(host, checks);
    let is_reached = slurmdbd(host, is_relayed, checks);
    other_writers(host, is_reached, checks);
    if is_reached {
        privacy::check(host, checks);
    }
}

/// `is_relayed` says that this host's records go to a relay, as far as is known.
fn slurmdbd(host: &Host, is_relayed: bool, checks: &mut Checks) -> bool {
    const TOPIC: &str = "slurmdbd";
    if !host.setting("AccountingStorageType").is_some_and(|plugin| plugin.ends_with("slurmdbd")) {
        let fix = "set AccountingStorageType=accounting_storage/slurmdbd, and run slurmdbd";
        checks.fail(TOPIC, "Slurm keeps no accounting, so records have no place", fix);
        return false;
    }
    if let Err(error) = sacct::rows(&host.slurm, &[JobId(1)], ANSWER_LIMIT) {
        let fix = "start slurmdbd, and let this host reach its port";
        let other_way = match &host.config.relay {
            _ if !host.runs_jobs || host.is_relay() => "",
            relay if relay.hosts.is_empty() => {
                "; or run `gpuacct relay` on a host that can, and name it in `hosts` under [relay]"
            }
            relay if !relay.records => "; or set `records = true` under [relay]",
            _ => "; or mend the relay",
        };
        if is_relayed && !host.is_relay() {
            checks.pass(TOPIC, "this node can't reach it, and need not, since it has a relay");
        } else {
            checks.fail(TOPIC, error.to_string(), format!("{fix}{other_way}"));
        }
        return false;
    }
    let counted = host.setting("AccountingStorageTRES").unwrap_or_default();
    if !counted.split(',').any(|tres| tres.eq_ignore_ascii_case("gres/gpu")) {
        let text = "Slurm's accounting doesn't count GPUs, so a job without a record seems to have had none";
        checks.warn(TOPIC, text, "add gres/gpu to AccountingStorageTRES");
    }
    checks.pass(TOPIC, "it answers");
    true
}

fn spool(host: &Host, checks: &mut Checks) {
    const TOPIC: &str = "spool";
    if !nix::unistd::geteuid().is_root() {
        return checks.skip(TOPIC, "only root can look into it");
    }
    for folder in [SPOOL, RUN] {
        // gpuacct makes each folder when it first needs it, so the nearest existing one is checked.
        let existing =
            Path::new(folder).ancestors().find(|above| above.exists()).unwrap_or(Path::new("/"));
        let Ok(file_system) = statfs::statfs(existing) else { continue };
        let free_bytes =
            file_system.blocks_free().saturating_mul(file_system.block_size().unsigned_abs());
        if !existing.is_dir()
            || file_system.flags().contains(FsFlags::ST_RDONLY)
            || free_bytes < LEAST_FREE_BYTES
        {
            checks.fail(
                TOPIC,
                format!("{folder} can't be written"),
                format!("make {} a writable folder with room", existing.display()),
            );
        } else if SHARED_FILE_SYSTEMS.contains(&file_system.filesystem_type()) {
            checks.warn(
                TOPIC,
                format!("{folder} is on a network file system"),
                "see that no other node has the same folder",
            );
        } else if folder == SPOOL && file_system.filesystem_type() == statfs::TMPFS_MAGIC {
            checks.warn(
                TOPIC,
                format!("{folder} is in memory, so a reboot loses undelivered records"),
                "put it on the node's disk",
            );
        }
    }
    set_aside(checks);
    let spool = Spool::of_node(&host.config);
    let deliver = "run `gpuacct flush`, which says why any stays";
    match spool.waiting() as u64 {
        _ if spool.is_nearly_full() => checks.fail(
            TOPIC,
            "it has reached spool.max_mib, and keeps only the totals of records",
            deliver,
        ),
        0 => checks.pass(TOPIC, "no record waits"),
        waiting => {
            checks.warn(TOPIC, format!("{} not delivered yet", count(waiting, "record")), deliver)
        }
    }
}

fn set_aside(checks: &mut Checks) {
    let paths = spool::set_aside();
    let Some(folder) = paths.first().and_then(|path| path.parent()) else { return };
    let mut jobs: Vec<_> =
        paths.iter().filter_map(|path| spool::job_of(path)).map(|job| job.to_string()).collect();
    if jobs.len() > JOBS_NAMED {
        jobs.splice(JOBS_NAMED.., ["and more".to_owned()]);
    }
    let (records, folder) = (count(paths.len() as u64, "record"), folder.display());
    checks.warn(
        "spool",
        format!("{folder} has {records} that could not be stored, of these jobs: {}", jobs.join(", ")),
        format!("to try them again, move them to {SPOOL} and run `gpuacct flush`; gpuacct never deletes them"),
    );
}

fn other_writers(host: &Host, ask_slurmdbd: bool, checks: &mut Checks) {
    const TOPIC: &str = "other writers";
    let fix =
        "gpuacct keeps what was there before it; see that they don't write after the job's end";
    let keys = ["PrologSlurmctld", "EpilogSlurmctld", "Prolog", "Epilog"];
    let patterns =
        host.slurm_conf.iter().flat_map(|line| keys.iter().filter_map(|key| line.get(key)));
    let patterns = patterns.map(PathBuf::from).chain([host.beside_slurm_conf("job_submit.lua")]);
    for script in patterns.flat_map(|pattern| matching(&pattern)) {
        let text = std::fs::read_to_string(&script).unwrap_or_default().to_lowercase();
        if text.contains("admincomment") || text.contains("admin_comment") {
            checks.warn(TOPIC, format!("{} uses AdminComment", script.display()), fix);
        }
    }
    if !ask_slurmdbd {
        return checks.skip(TOPIC, "recent jobs can't be looked at without slurmdbd");
    }
    let query = Query { all_users: true, start: Some("now-1hours".to_owned()), ..Query::default() };
    let (mut jobs, mut theirs) = (0, 0);
    let listed =
        listing::list(host.slurm.command("sacct"), &query, Some(ANSWER_LIMIT), &mut |row| {
            let run = Run::of_row(row);
            let is_ours = matches!(run.source, Source::Gpuacct | Source::None);
            jobs += 1;
            theirs += u64::from(!is_ours || run.record.gpuacct.prior_comment.is_some());
        });
    match listed {
        Err(error) => checks.skip(TOPIC, error.to_string()),
        Ok(()) if theirs > 0 => checks.warn(
            TOPIC,
            format!(
                "another tool wrote the AdminComment of {theirs} of the last hour's {jobs} jobs"
            ),
            fix,
        ),
        Ok(()) => {
            checks.pass(TOPIC, format!("none shows in the last hour's {}", count(jobs, "job")))
        }
    }
}
