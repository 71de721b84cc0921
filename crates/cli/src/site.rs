//! The site's settings, as a user's command sees them.

use std::path::Path;

use gpuacct_advice::TimeZone;
use gpuacct_config::{BadKey, Config};

use crate::error::{Error, at, say};

/// What every view of jobs needs.
pub struct Site {
    pub config: Config,
    pub zone: TimeZone,
    /// The clock is read once, so that `now` means one moment throughout a command.
    pub now: jiff::Zoned,
    /// The keys that were ignored, or `None` if the whole file was.
    bad_keys: Option<Vec<BadKey>>,
}

impl Site {
    /// A user can't mend the site's file, so only a file that they named can stop them.
    pub fn load(named: Option<&Path>) -> Result<Self, Error> {
        let path = named.unwrap_or(Path::new(gpuacct_config::PATH));
        named.map(|path| path.metadata().map_err(at(path))).transpose()?;
        let (config, bad_keys) = match Config::load(path) {
            Ok((config, bad_keys)) => {
                bad_keys.iter().for_each(|bad| say(format_args!("{}: {bad}", path.display())));
                (config, Some(bad_keys))
            }
            Err(error) if named.is_some() => return Err(at(path)(error)),
            Err(error) => {
                say(format_args!("{}: {error}; using the defaults", path.display()));
                (Config::default(), None)
            }
        };
        let zone = TimeZone::system();
        Ok(Self { config, now: jiff::Timestamp::now().to_zoned(zone.clone()), zone, bad_keys })
    }

    /// Whether all that the site's file says in that section is in force.
    pub fn has_read(&self, section: &str) -> bool {
        let is_in_it = |bad: &BadKey| bad.key.split('.').next() == Some(section);
        self.bad_keys.as_ref().is_some_and(|bad_keys| !bad_keys.iter().any(is_in_it))
    }

    pub fn slurm(&self, program: &str) -> std::process::Command {
        gpuacct_slurm::Installation::users_command(self.config.slurm_prefix.as_deref(), program)
    }
}
