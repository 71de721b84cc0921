//! The site's settings and accounts, as a user's command sees them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use gpuacct_advice::TimeZone;
use gpuacct_config::{BadKey, Config};
use gpuacct_slurm::accounts::AccountTree;
use gpuacct_slurm::sacctmgr;

use crate::error::{Error, at, say};

pub const SACCTMGR_LIMIT: Duration = Duration::from_secs(60);

/// What every view of jobs needs.
pub struct Site {
    pub config: Config,
    pub zone: TimeZone,
    /// The clock is read once, so that `now` means one moment throughout a command.
    pub now: jiff::Zoned,
    /// The keys that were ignored, or `None` if the whole file was.
    bad_keys: Option<Vec<BadKey>>,
    /// sacctmgr is asked for these when they are first needed.
    tree: OnceLock<AccountTree>,
    usage_factors: OnceLock<BTreeMap<String, f64>>,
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
        let (now, tree, usage_factors) =
            (jiff::Timestamp::now().to_zoned(zone.clone()), OnceLock::new(), OnceLock::new());
        Ok(Self { config, now, zone, bad_keys, tree, usage_factors })
    }

    /// Works like [`Self::accounts`], for a command that must not go on without the tree.
    pub fn all_accounts(&self) -> Result<&AccountTree, Error> {
        let tree =
            AccountTree::ask(self.slurm("sacctmgr"), SACCTMGR_LIMIT).map_err(Error::AccountTree)?;
        Ok(self.tree.get_or_init(|| tree))
    }

    pub fn accounts(&self) -> &AccountTree {
        self.tree.get_or_init(|| {
            let tree = AccountTree::ask(self.slurm("sacctmgr"), SACCTMGR_LIMIT);
            tree.inspect_err(|error| {
                say(format_args!("accounts leave out their sub-accounts, since {error}"))
            })
            .unwrap_or_default()
        })
    }

    pub fn usage_factor(&self, qos: &str) -> Option<f64> {
        let ask =
            || sacctmgr::usage_factors(self.slurm("sacctmgr"), SACCTMGR_LIMIT).unwrap_or_default();
        self.usage_factors.get_or_init(ask).get(qos).copied()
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
