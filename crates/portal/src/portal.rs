//! All that the feeds write and the pages read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock};

use gpuacct_slurm::accounts::AccountTree;
use gpuacct_slurm::sacctmgr::Role;
use gpuacct_views::grants::Grant;
use gpuacct_views::node_models::NodeModels;
use gpuacct_views::totals::Totals;
use nix::unistd::{User, getuid};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, HOME, Studies};
use crate::error::Error;
use crate::fact::Fact;
use crate::scope::Scope;
use crate::site::{Site, now};
use crate::snoozes::Snoozes;
use crate::store::database::open_to_read;
use crate::store::notes_db::NotesDb;
use crate::store::sums::Running;

pub const INDEX: &str = "index.db";
pub const QUEUE: &str = "queue.db";
pub const READINGS: &str = "readings.db";
/// Roles that slurmdbd has not confirmed for this long no longer count.
const ROLES_LAST_SECS: i64 = 86_400;

pub struct Portal {
    pub site: Site,
    pub folder: PathBuf,
    /// The portal runs Slurm's commands as this user.
    pub own_name: String,
    pub notes_db: NotesDb,
    pub roles: Fact<BTreeMap<String, Role>>,
    /// The home cluster comes first.
    clusters: RwLock<Vec<Arc<Cluster>>>,
    pub accounts: Fact<AccountTree>,
    pub usage_factors: Fact<BTreeMap<String, f64>>,
    /// Those of the site's own file.
    pub grants: Fact<Vec<Grant>>,
    /// As the records tell them.
    pub models: Fact<NodeModels>,
    pub history: Fact<Reach>,
    pub running: Running,
    pub relay: Fact<()>,
    /// The relay answers, and can't learn from slurmdbd that the portal may see all jobs.
    pub relay_has_doubts: AtomicBool,
    pub snoozes: Snoozes,
    /// Those of all clusters together, if there are several.
    pub studies: Fact<Studies>,
    /// The days on which enough users ran jobs for none to stand out.
    pub public_days: Fact<Vec<(Vec<String>, Totals)>>,
    /// It rises with every change of the index.
    pub changes: AtomicU64,
}

/// How far back the index goes.
#[derive(Default, Serialize, Deserialize)]
pub struct Reach {
    /// It has all jobs that ended since this epoch second.
    pub oldest: i64,
    /// That is as far as the site wants.
    pub is_whole: bool,
    /// Jobs that ended before this are being read again, for their billing or for another cluster.
    #[serde(default)]
    pub lacking_before: Option<i64>,
    /// After an outage, jobs that ended since this time may not have reached slurmdbd yet.
    #[serde(default)]
    pub missing_since: Option<i64>,
    /// The site's limits keep out the jobs that ended before this.
    #[serde(default)]
    pub removed_before: Option<i64>,
}

/// One thread's connections.
pub struct Readers {
    pub index: Connection,
    pub queue: Connection,
    pub readings: Connection,
}

impl Readers {
    pub fn jobs(&self, is_queued: bool) -> &Connection {
        if is_queued { &self.queue } else { &self.index }
    }
}

/// It fills the pool that the server's threads take their connections from.
pub struct OpenReaders(pub Arc<Portal>);

impl r2d2::ManageConnection for OpenReaders {
    type Connection = Readers;
    type Error = Error;

    fn connect(&self) -> Result<Readers, Error> {
        self.0.readers()
    }

    fn is_valid(&self, _: &mut Readers) -> Result<(), Error> {
        Ok(())
    }

    fn has_broken(&self, _: &mut Readers) -> bool {
        false
    }
}

impl Portal {
    pub fn open(site: Site, folder: &Path) -> Result<Self, Error> {
        let user = User::from_uid(getuid()).ok().flatten();
        let portal = Self {
            site,
            folder: folder.to_owned(),
            own_name: user.map_or_else(|| getuid().to_string(), |user| user.name),
            notes_db: NotesDb::open(&folder.join("notes.db"))?,
            roles: Fact::kept_in(folder.join("roles.json")),
            clusters: RwLock::new(vec![Cluster::open(HOME, None, folder).into()]),
            accounts: Fact::kept_in(folder.join("accounts.json")),
            usage_factors: Fact::kept_in(folder.join("usage-factors.json")),
            grants: Fact::default(),
            models: Fact::kept_in(folder.join("models.json")),
            history: Fact::kept_in(folder.join("history.json")),
            running: Running::default(),
            relay: Fact::default(),
            relay_has_doubts: AtomicBool::new(false),
            snoozes: Snoozes::default(),
            studies: Fact::default(),
            public_days: Fact::default(),
            changes: AtomicU64::new(0),
        };
        portal.site.set_usage_factors(&portal.usage_factors.get());
        portal.serve(&[]).map_err(Error::at(folder))?;
        Ok(portal)
    }

    /// Adds those of slurmdbd's other clusters that the site wants. One that slurmdbd has forgotten
    /// stays, since the index has its jobs.
    pub fn serve(&self, others: &[String]) -> rusqlite::Result<()> {
        let config = self.site.config();
        let is_wanted = |name: &String| {
            config.portal.clusters.as_ref().is_none_or(|wanted| wanted.contains(name))
        };
        let known = self.notes_db.clusters(others.iter().filter(|name| is_wanted(name)))?;
        let mut clusters = self.clusters.write().unwrap_or_else(PoisonError::into_inner);
        for (number, name) in known.into_iter().filter(|(_, name)| is_wanted(name)) {
            if clusters.iter().all(|cluster| cluster.number != number) {
                clusters.push(Cluster::open(number, Some(name), &self.folder).into());
            }
        }
        Ok(())
    }

    pub fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.clusters.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn home(&self) -> Arc<Cluster> {
        self.clusters().swap_remove(0)
    }

    pub fn cluster(&self, number: u32) -> Option<Arc<Cluster>> {
        self.clusters().into_iter().find(|cluster| cluster.number == number)
    }

    pub fn readers(&self) -> Result<Readers, Error> {
        let open = |name| open_to_read(&self.folder.join(name));
        Ok(Readers { index: open(INDEX)?, queue: open(QUEUE)?, readings: open(READINGS)? })
    }

    pub fn role_of(&self, user: &str) -> Role {
        let is_recent = self.roles.age().as_of > Some(now() - ROLES_LAST_SECS);
        let role = self.roles.get().get(user).filter(|_| is_recent).cloned().unwrap_or_default();
        // Slurm's list leaves out the sub-accounts that were closed.
        Role { accounts: self.accounts.get().with_those_only_below(&role.accounts), ..role }
    }

    /// Without a log-in, the user who started the portal is its only visitor.
    pub fn scope(&self) -> Scope {
        let role = self.role_of(&self.own_name);
        if role.is_staff || self.site.config().portal.has_login() {
            return Scope::AllJobs;
        }
        Scope::Own { user: self.own_name.clone(), accounts: role.accounts }
    }

    /// Whether Slurm shows the portal's own user everything, whatever PrivateData says.
    pub fn is_operator(&self) -> bool {
        self.role_of(&self.own_name).is_staff
    }
}
