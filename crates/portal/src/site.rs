//! The site's settings, which the portal reads again while it runs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use gpuacct_config::Config;
use gpuacct_os::log;
use gpuacct_slurm::Installation;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::error::Error;

pub struct Site {
    path: PathBuf,
    /// It has Slurm's usage factors among its rates, so that a change of one has all jobs judged anew.
    config: RwLock<Arc<Config>>,
    usage_factors: RwLock<BTreeMap<String, f64>>,
    pub zone: TimeZone,
}

impl Site {
    /// A bad key may have been meant to keep visitors out, so it stops the portal from starting.
    pub fn load(named: Option<PathBuf>) -> Result<Self, Error> {
        named.as_ref().map(|path| path.metadata().map_err(Error::at(path))).transpose()?;
        let path = named.unwrap_or(gpuacct_config::PATH.into());
        let (config, bad_keys) = Config::load(&path).map_err(Error::at(&path))?;
        for bad in bad_keys {
            if bad.key.starts_with("portal") {
                return Err(Error::at(&path)(format!(
                    "line {}: `{}`: {}",
                    bad.line, bad.key, bad.cause
                )));
            }
            log::warn(format_args!("{}: {bad}", path.display()));
        }
        Ok(Self {
            path,
            config: RwLock::new(config.into()),
            usage_factors: RwLock::default(),
            zone: TimeZone::system(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_usage_factors(&self, factors: &BTreeMap<String, f64>) {
        self.usage_factors.write().unwrap_or_else(PoisonError::into_inner).clone_from(factors);
        self.reload();
    }

    /// The keys under `[portal]` stay as they were at the start.
    pub fn reload(&self) {
        match Config::load(&self.path) {
            Ok((config, _)) => {
                let mut config = Config { portal: self.config().portal.clone(), ..config };
                for (qos, &factor) in
                    self.usage_factors.read().unwrap_or_else(PoisonError::into_inner).iter()
                {
                    config.rates.usage_factors.entry(qos.clone()).or_insert(factor);
                }
                *self.config.write().unwrap_or_else(PoisonError::into_inner) = config.into();
            }
            Err(error) => {
                let message =
                    format!("{}: {error}; keeping the last settings", self.path.display());
                log::once(&message, &message);
            }
        }
    }

    pub fn refresh(&self) -> Duration {
        Duration::from_secs(self.config().portal.refresh_secs)
    }

    /// A command that hangs has not failed yet, so this long without news counts as a failure.
    pub fn late_secs(&self) -> u64 {
        (4 * self.refresh().as_secs()).max(20)
    }

    pub fn slurm(&self, program: &str) -> Command {
        Installation::users_command(self.config().slurm_prefix.as_deref(), program)
    }

    pub fn today(&self) -> Date {
        self.day_of(now())
    }

    pub fn day_of(&self, epoch_secs: i64) -> Date {
        self.zone.to_datetime(Timestamp::from_second(epoch_secs).unwrap_or_default()).date()
    }
}

pub fn now() -> i64 {
    Timestamp::now().as_second()
}
