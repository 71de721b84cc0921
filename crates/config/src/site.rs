//! The site's settings, and what they allow.

use std::path::Path;

use gpuacct_os::log;

use crate::{Config, Faults, PATH};

pub struct Site {
    pub config: Config,
    /// The file can't be read at all, so nobody knows what the site allows. Jobs are still
    /// measured, but their records stay in the spool.
    broken: bool,
    complaints: Vec<String>,
}

/// Changes no GPU setting, and reads neither a job's output nor its processes.
fn cautious() -> Config {
    let mut config = Config { change_accounting_mode: false, stacks: false, ..Config::default() };
    (config.output.progress, config.output.causes) = (false, false);
    config
}

impl Site {
    pub fn load() -> Self {
        match Config::load(Path::new(PATH)) {
            Ok((config, bad_keys)) => Self {
                config,
                broken: false,
                complaints: bad_keys.iter().map(ToString::to_string).collect(),
            },
            Err(error) => Self {
                config: cautious(),
                broken: true,
                complaints: vec![format!("{error}; records stay on this node until it is mended")],
            },
        }
    }

    pub fn load_and_complain() -> Self {
        let site = Self::load();
        for complaint in &site.complaints {
            log::warn(format_args!("{PATH}: {complaint}"));
        }
        site
    }

    /// Says what may be done about a failed GPU. On trial, that is a dry run at most.
    pub fn faults(&self) -> Faults {
        let Config { faults, enabled, trial, .. } = &self.config;
        Faults { drain: faults.drain && *enabled, dry_run: faults.dry_run || *trial, ..*faults }
    }

    /// Whether the database and users' files may be written.
    pub fn may_write(&self) -> bool {
        self.config.enabled && !self.config.trial && !self.broken
    }
}
