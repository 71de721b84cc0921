//! Slurm's own configuration files, read in place so that slurmctld isn't asked.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use gpuacct_os::log;

use crate::{HookEnv, hostlist};

const MAX_INCLUDE_DEPTH: usize = 8;
const DEFAULT_MIN_JOB_AGE_SECS: u64 = 300;
const DEFAULT_KILL_WAIT_SECS: u64 = 30;

/// The `Key=value` pairs of one line.
#[derive(Debug)]
pub struct Line(Vec<(String, String)>);

impl Line {
    pub fn get(&self, key: &str) -> Option<&str> {
        let pair = self.0.iter().find(|pair| pair.0.eq_ignore_ascii_case(key));
        pair.map(|(_, value)| value.as_str())
    }

    pub fn names_node(&self, node: &str) -> bool {
        (self.get("NodeName")).is_some_and(|list| hostlist::contains(list, node))
    }
}

pub fn slurm_conf_path(env: &HookEnv) -> PathBuf {
    (env.slurm_conf.clone()).unwrap_or_else(|| "/etc/slurm/slurm.conf".into())
}

/// Finds slurm.conf for a program that slurmd did not start.
pub fn find_slurm_conf(prefix: &Path) -> Option<PathBuf> {
    let usual = ["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf"].map(PathBuf::from);
    let mut paths = [prefix.join("etc")].into_iter().chain(usual).map(|at| at.join("slurm.conf"));
    std::env::var_os("SLURM_CONF").map(PathBuf::from).or_else(|| paths.find(|path| path.exists()))
}

/// Of two values for a key, Slurm takes the later.
pub fn setting<'a>(slurm_conf: &'a [Line], key: &str) -> Option<&'a str> {
    slurm_conf.iter().rev().find_map(|line| line.get(key))
}

/// Gives a setting of the line at `own`, or else that of an earlier line where `kind` is `DEFAULT`.
pub(crate) fn own_or_default<'a>(
    lines: &'a [Line],
    own: usize,
    kind: &str,
    key: &str,
) -> Option<&'a str> {
    let is_default =
        |line: &&Line| line.get(kind).is_some_and(|name| name.eq_ignore_ascii_case("default"));
    let defaults = lines[..own].iter().rev().filter(is_default);
    [&lines[own]].into_iter().chain(defaults).find_map(|line| line.get(key))
}

/// Reads the job's slurm.conf. If that fails, the failure is logged and the result is empty.
pub fn of_job(env: &HookEnv) -> Vec<Line> {
    let path = slurm_conf_path(env);
    read(&path, &env.cluster).unwrap_or_else(|error| {
        log::once("slurm.conf", format_args!("can't read {}: {error}", path.display()));
        Vec::new()
    })
}

/// Whether Slurm puts jobs into cgroups.
pub fn uses_cgroups(slurm_conf: &[Line]) -> bool {
    // Slurm's own default for the first of these is its cgroup plugin.
    let has = |key, usual: &str| setting(slurm_conf, key).unwrap_or(usual).contains("cgroup");
    !slurm_conf.is_empty()
        && (has("ProctrackType", "cgroup") || has("TaskPlugin", "") || has("JobAcctGatherType", ""))
}

/// Whether prologs run when a job gets its nodes, and not at its first step. Each of these flags
/// implies `Alloc`.
pub fn runs_prologs_at_once(slurm_conf: &[Line]) -> bool {
    let flags = setting(slurm_conf, "PrologFlags").unwrap_or_default().to_lowercase();
    flags.split(',').any(|flag| {
        matches!(
            flag,
            "alloc"
                | "contain"
                | "runinjob"
                | "x11"
                | "deferbatch"
                | "nohold"
                | "forcerequeueonfail"
        )
    })
}

/// How long Slurm lets a job's processes live after it has told them to end.
pub fn kill_wait(slurm_conf: &[Line]) -> Duration {
    let secs = setting(slurm_conf, "KillWait").and_then(|secs| secs.parse::<u16>().ok());
    Duration::from_secs(secs.map_or(DEFAULT_KILL_WAIT_SECS, u64::from))
}

/// How long after a job's end slurmctld has forgotten it at the latest. It purges jobs that are
/// MinJobAge old, and looks for those every 10 to 60 s. With MinJobAge=0 it never does.
pub fn forgets_after(slurm_conf: &[Line]) -> Option<Duration> {
    let secs = setting(slurm_conf, "MinJobAge").and_then(|secs| secs.parse::<u32>().ok());
    let secs = secs.map_or(DEFAULT_MIN_JOB_AGE_SECS, u64::from);
    (secs > 0).then(|| Duration::from_secs(secs + secs.clamp(10, 60)))
}

/// Reads slurm.conf when the cluster's name isn't known yet. The names of included files may hold
/// it, so it is looked up first.
pub fn read_slurm_conf(path: &Path) -> io::Result<Vec<Line>> {
    let mut first_lines = Vec::new();
    let _ = read_into(&mut first_lines, path, "", 0);
    read(path, &setting(&first_lines, "ClusterName").unwrap_or_default().to_lowercase())
}

/// Reads a file's lines, with those of the files that it includes in their place.
pub fn read(path: &Path, cluster: &str) -> io::Result<Vec<Line>> {
    let mut lines = Vec::new();
    read_into(&mut lines, path, cluster, 0)?;
    Ok(lines)
}

fn read_into(lines: &mut Vec<Line>, path: &Path, cluster: &str, depth: usize) -> io::Result<()> {
    if depth > MAX_INCLUDE_DEPTH {
        return Err(io::Error::other("includes are nested too deeply"));
    }
    let mut joined = String::new();
    for physical in String::from_utf8_lossy(&fs::read(path)?).lines() {
        let code = physical.split('#').next().unwrap_or_default().trim_end();
        joined.push_str(code.trim_end_matches('\\'));
        if code.ends_with('\\') {
            continue;
        }
        let text = std::mem::take(&mut joined);
        match text.trim_start().split_once(char::is_whitespace) {
            // Slurm has no wildcards here, and skips such a line.
            Some((word, name)) if word.eq_ignore_ascii_case("include") && name.contains('*') => {}
            Some((word, name)) if word.eq_ignore_ascii_case("include") => {
                let folder = path.parent().unwrap_or(path);
                let included = folder.join(name.trim().replace("%c", cluster));
                read_into(lines, &included, cluster, depth + 1)?;
            }
            _ if text.is_empty() => {}
            _ => lines.push(parse_line(&text)),
        }
    }
    Ok(())
}

fn parse_line(text: &str) -> Line {
    let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let pairs = tight.split_whitespace().filter_map(|pair| pair.split_once('='));
    let owned = |(key, value): (&str, &str)| (key.to_owned(), value.trim_matches('"').to_owned());
    Line(pairs.map(owned).collect())
}

/// Whether cgroup.conf has Slurm keep a job from other GPUs than its own.
pub fn constrains_devices(env: &HookEnv) -> bool {
    let lines = read(&slurm_conf_path(env).with_file_name("cgroup.conf"), &env.cluster);
    let is_on = |value: &str| ["yes", "true", "up", "1"].contains(&&*value.to_lowercase());
    lines.is_ok_and(|lines| setting(&lines, "ConstrainDevices").is_some_and(is_on))
}
