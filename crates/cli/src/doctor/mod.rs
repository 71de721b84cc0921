//! `gpuacct doctor`. It only reads.
//!
//! An error is a fault in the config, or whatever would lose or falsify records. The rest are warnings.

mod delivery;
mod gpus;
mod hooks;
mod plugin;
mod settings;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use gpuacct_config::Config;
use gpuacct_report::TimeZone;
use gpuacct_report::format::count;
use gpuacct_review::table::{Cell, Field, Table};
use gpuacct_slurm::conf::{self, Line};
use gpuacct_slurm::process::{self, Process};
use gpuacct_slurm::{HookEnv, Installation, child};
pub use gpus::probe;

use crate::Error;
use crate::output::{Format, Terminal, Tone};

const ANSWER_LIMIT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Options {
    /// Check this host as that compute node [default: the one with the host's name, if any]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Skipped,
    Warning,
    Error,
}

struct Check {
    topic: &'static str,
    level: Level,
    text: String,
    fix: Option<String>,
}

const FIELDS: &[Field<Check>] = &[
    ("check", "", 0, |it| Cell::text(Some(it.topic))),
    ("level", "", 0, |it| Cell::text(Some(it.level.word().0))),
    ("text", "", 0, |it| Cell::Text(it.text.clone())),
    ("fix", "", 0, |it| Cell::text(it.fix.as_ref())),
];

impl Level {
    fn word(self) -> (&'static str, Tone) {
        match self {
            Self::Ok => ("ok", Tone::Good),
            Self::Skipped => ("skipped", Tone::Heading),
            Self::Warning => ("warning", Tone::Doubtful),
            Self::Error => ("error", Tone::Bad),
        }
    }
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(
        &mut self,
        level: Level,
        topic: &'static str,
        text: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let fix = Some(fix.into()).filter(|fix| !fix.is_empty());
        self.0.push(Check { topic, level, text: text.into(), fix });
    }

    fn warn(&mut self, topic: &'static str, text: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Warning, topic, text, fix);
    }

    fn fail(&mut self, topic: &'static str, text: impl Into<String>, fix: impl Into<String>) {
        self.add(Level::Error, topic, text, fix);
    }

    fn skip(&mut self, topic: &'static str, why: impl Into<String>) {
        self.add(Level::Skipped, topic, why, "");
    }

    /// Counts only if nothing else has been said on the topic.
    fn pass(&mut self, topic: &'static str, text: impl Into<String>) {
        if self.0.iter().all(|check| check.topic != topic) {
            self.add(Level::Ok, topic, text, "");
        }
    }

    fn count(&self, level: Level) -> u64 {
        self.0.iter().filter(|check| check.level == level).count() as u64
    }
}

/// What the checks have in common.
struct Host {
    config: Config,
    slurm: Installation,
    /// Such as `24.11`.
    release: String,
    slurm_conf: Vec<Line>,
    /// As a hook would be told of this node.
    env: HookEnv,
    slurmd: Option<Process>,
    runs_jobs: bool,
}

impl Host {
    fn setting(&self, key: &str) -> Option<&str> {
        conf::setting(&self.slurm_conf, key)
    }

    fn beside_slurm_conf(&self, name: &str) -> PathBuf {
        conf::slurm_conf_path(&self.env).with_file_name(name)
    }
}

pub fn run(options: &Options, config: Option<&Path>, out: &mut impl Write) -> Result<(), Error> {
    let checks = &mut Checks::default();
    let config = settings::load(config, checks);
    if let Some(host) = find_slurm(config, options, checks) {
        settings::check(&host, checks);
        hooks::check(&host, checks);
        match host.runs_jobs {
            true => gpus::check(&host, checks),
            false => checks
                .skip("driver", "no jobs run here, so GPUs, libslurm and the spool don't matter"),
        }
        delivery::check(&host, checks);
    }
    match options.format.is_for_people() {
        true => print(checks, out)?,
        false => options.format.print(&Table::of(FIELDS, &checks.0), "", &TimeZone::UTC, out)?,
    }
    match checks.count(Level::Error) {
        0 => Ok(()),
        errors => Err(Error::Failed(format!("{} must be mended", count(errors, "error")))),
    }
}

/// This host's own, not a container's.
fn slurmd() -> Option<Process> {
    process::all().find(|it| it.is_daemon("slurmd") && !it.is_nested())
}

/// Finds Slurm as the hooks would. They have slurmd's prefix and slurm.conf, and no PATH.
fn find_slurm(config: Config, options: &Options, checks: &mut Checks) -> Option<Host> {
    let slurmd = slurmd();
    let on_path = std::env::var_os("PATH").and_then(|path| {
        let sacct =
            std::env::split_paths(&path).find_map(|it| it.join("sacct").canonicalize().ok())?;
        Some(sacct.parent()?.parent()?.to_owned())
    });
    let prefix =
        config.slurm_prefix.clone().or(slurmd.as_ref().and_then(Process::prefix)).or(on_path);
    let mut slurm = Installation::find(prefix.as_deref(), None);
    let usual = ["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf"].map(PathBuf::from);
    let usual = [slurm.prefix.join("etc")].into_iter().chain(usual).map(|it| it.join("slurm.conf"));
    let told = std::env::var_os("SLURM_CONF").map(PathBuf::from);
    slurm.conf = told.or_else(|| usual.into_iter().find(|path| path.exists())).or_else(|| {
        let shown =
            child::run(slurm.command("scontrol").args(["show", "config"]), &[], ANSWER_LIMIT);
        let shown = String::from_utf8(shown.ok()?).ok()?;
        shown
            .lines()
            .find_map(|line| Some(line.strip_prefix("SLURM_CONF")?.split_once("= ")?.1.into()))
    });
    let mut env = HookEnv { slurm_conf: slurm.conf.clone(), ..HookEnv::default() };
    let path = conf::slurm_conf_path(&env);
    let slurm_conf = conf::read_slurm_conf(&path).map_err(|error| {
        let fix = "install Slurm, or say where its file is with SLURM_CONF";
        checks.fail("slurm", format!("can't read {}: {error}", path.display()), fix);
    });
    let slurm_conf = slurm_conf.ok()?;
    let version =
        child::run(slurm.command("sacct").arg("--version"), &[], ANSWER_LIMIT).map_err(|error| {
            let fix =
                "install Slurm's commands here, or set slurm.prefix to the folder above their bin/";
            checks.fail("slurm", format!("under {}: {error}", slurm.prefix.display()), fix);
        });
    let release = String::from_utf8_lossy(&version.ok()?)
        .split_whitespace()
        .nth(1)?
        .chars()
        .take(5)
        .collect();

    let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let short = host.split('.').next().unwrap_or_default();
    let listed = [&host, short]
        .into_iter()
        .find_map(|it| gpuacct_slurm::cluster::node_of_host(&slurm_conf, it));
    let runs_jobs = options.node.is_some() || listed.is_some() || slurmd.is_some();
    env.node = options.node.clone().or(listed).unwrap_or_else(|| short.to_owned());
    env.cluster = conf::setting(&slurm_conf, "ClusterName").unwrap_or_default().to_lowercase();
    let role =
        if runs_jobs { format!("compute node {}", env.node) } else { "a login node".to_owned() };
    checks.pass("slurm", format!("{release} under {}; this is {role}", slurm.prefix.display()));
    Some(Host { config, slurm, release, slurm_conf, env, slurmd, runs_jobs })
}

fn print(checks: &Checks, out: &mut impl Write) -> std::io::Result<()> {
    const INDENT: usize = 24;
    let terminal = Terminal::of_stdout();
    for check in &checks.0 {
        let (word, tone) = check.level.word();
        let word = terminal.paint(tone, &format!("{word:<9}"));
        writeln!(out, "{word}{:<15}{}", check.topic, terminal.wrap(&check.text, INDENT))?;
        if let Some(fix) = &check.fix {
            writeln!(
                out,
                "{:INDENT$}{}",
                "",
                terminal.wrap(&format!("To mend it: {fix}"), INDENT)
            )?;
        }
    }
    let [errors, warnings] = [Level::Error, Level::Warning].map(|level| checks.count(level));
    writeln!(out, "\n{}, {}", count(errors, "error"), count(warnings, "warning"))
}
