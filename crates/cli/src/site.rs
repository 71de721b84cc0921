//! The site's settings, as a user's command sees them.

use std::path::Path;

use gpuacct_config::Config;
use gpuacct_report::TimeZone;

use crate::error::{Error, at, say};

/// What every view of jobs needs.
pub struct Site {
    pub config: Config,
    pub zone: TimeZone,
    /// The clock is read once, so that `now` means one moment throughout a command.
    pub now: jiff::Zoned,
}

impl Site {
    /// A user can't mend the site's file, so only a file that they named can stop them.
    pub fn load(named: Option<&Path>) -> Result<Self, Error> {
        let path = named.unwrap_or(Path::new(gpuacct_config::PATH));
        named.map(|path| path.metadata().map_err(at(path))).transpose()?;
        let config = match Config::load(path) {
            Ok((config, bad_keys)) => {
                bad_keys.iter().for_each(|bad| say(format_args!("{}: {bad}", path.display())));
                config
            }
            Err(error) if named.is_some() => return Err(at(path)(error)),
            Err(error) => {
                say(format_args!("{}: {error}; using the defaults", path.display()));
                Config::default()
            }
        };
        let zone = TimeZone::system();
        Ok(Self { config, now: jiff::Timestamp::now().to_zoned(zone.clone()), zone })
    }

    pub fn slurm(&self, program: &str) -> std::process::Command {
        gpuacct_slurm::Installation::users_command(self.config.slurm_prefix.as_deref(), program)
    }
}
