//! The site's settings. One bad key costs only that key.
#![forbid(unsafe_code)]

mod advice;
mod document;
mod keys;
mod rates;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

pub use advice::{Advice, FINDINGS, MigProfile, Pattern};
pub use keys::keys;
pub use rates::{ByModel, Rates};

pub const PATH: &str = "/etc/gpuacct/gpuacct.toml";

/// `slurm-conf-examples/gpuacct.toml` explains each setting.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub enabled: bool,
    pub trial: bool,
    /// Empty means all.
    pub partitions: Vec<String>,
    pub gpu_jobs_only: bool,
    pub change_accounting_mode: bool,
    pub quota_file_systems: Vec<PathBuf>,
    pub deadlines: Deadlines,
    pub fan_in: u32,
    pub spool_max_bytes: u64,
    pub slurm_prefix: Option<PathBuf>,
    pub record_format: RecordFormat,
    pub advice: Advice,
    pub rates: Rates,
    pub textfile_dir: Option<PathBuf>,
    pub dcgm_job_map_dir: Option<PathBuf>,
    pub imex: Imex,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordFormat {
    Json,
    Js1,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Imex {
    pub manage: bool,
    pub nodes_file: PathBuf,
    /// How long the domain may take to come up.
    pub wait: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadlines {
    pub prolog: Duration,
    pub epilog: Duration,
    pub delivery: Duration,
    /// Follows Slurm's KillWait when unset.
    pub collect: Option<Duration>,
    pub quota: Duration,
    pub retry: Duration,
    pub orphan: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            enabled: true,
            trial: false,
            partitions: Vec::new(),
            gpu_jobs_only: false,
            change_accounting_mode: true,
            quota_file_systems: Vec::new(),
            deadlines: Deadlines {
                prolog: Duration::from_secs(8),
                epilog: Duration::from_secs(10),
                delivery: Duration::from_secs(2),
                collect: None,
                quota: Duration::from_secs(1),
                retry: Duration::from_secs(60),
                orphan: Duration::from_secs(900),
            },
            fan_in: 32,
            spool_max_bytes: 256 << 20,
            slurm_prefix: None,
            record_format: RecordFormat::Json,
            advice: Advice::default(),
            rates: Rates::default(),
            textfile_dir: None,
            dcgm_job_map_dir: None,
            imex: Imex {
                manage: false,
                nodes_file: "/etc/nvidia-imex/nodes_config.cfg".into(),
                wait: Duration::from_secs(60),
            },
        }
    }
}

/// A key that was ignored.
#[derive(Debug, PartialEq)]
pub struct BadKey {
    pub line: usize,
    pub key: String,
    pub cause: String,
}

impl fmt::Display for BadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: ignored `{}`: {}", self.line, self.key, self.cause)
    }
}

/// Nothing in the file can be trusted.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("line {line}: not valid TOML: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("holds zero bytes, as UTF-16 does: save it as UTF-8")]
    NotText,
}

impl Config {
    /// A missing file gives the defaults.
    pub fn load(path: &Path) -> Result<(Self, Vec<BadKey>), Error> {
        match fs::read(path) {
            Ok(bytes) if bytes.contains(&0) => Err(Error::NotText),
            // Lossy, so that a Latin-1 name in a comment does no harm.
            Ok(bytes) => Self::parse(&String::from_utf8_lossy(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Default::default()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn parse(text: &str) -> Result<(Self, Vec<BadKey>), Error> {
        document::parse(text)
    }
}
