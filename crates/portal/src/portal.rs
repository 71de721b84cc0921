//! All that the feeds write and the pages read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use gpuacct_slurm::sacctmgr::{NodeEvent, Role};
use gpuacct_slurm::sinfo::GpuNode;
use gpuacct_slurm::sshare::Share;
use gpuacct_views::table::Table;
use gpuacct_views::totals::Totals;
use nix::unistd::{User, getuid};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::fact::Fact;
use crate::scope::Scope;
use crate::site::{Site, now};
use crate::store::database::open_to_read;
use crate::store::notes_db::NotesDb;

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
    pub shares: Fact<Vec<Share>>,
    pub events: Fact<Vec<NodeEvent>>,
    pub nodes: Fact<Vec<GpuNode>>,
    pub history: Fact<Reach>,
    /// The queue itself is on its index.
    pub queue: Fact<()>,
    pub relay: Fact<()>,
    pub moment: Fact<Moment>,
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
}

/// The cluster at the last look.
#[derive(Default)]
pub struct Moment {
    pub gpus: Table,
    /// This is unknown without the relay.
    pub failed_gpus: Option<Table>,
    pub waiting: Table,
}

/// What takes a pass over the last weeks' jobs.
#[derive(Default)]
pub struct Studies {
    pub suspects: Table,
    pub faults: Table,
    pub faults_by_node: BTreeMap<String, u64>,
    pub mig_profiles: Table,
    pub mig_plans: Table,
    pub mig_advice: Vec<String>,
    /// These are the keys of the most wasteful jobs that fit an instance, the worst first.
    pub mig_candidates: Vec<i64>,
    pub interventions: Vec<String>,
}

/// One thread's connections.
pub struct Readers {
    pub index: Connection,
    pub queue: Connection,
    pub readings: Connection,
}

/// It fills the pool that the server's threads take their connections from.
pub struct OpenReaders(pub std::sync::Arc<Portal>);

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
        Ok(Self {
            site,
            folder: folder.to_owned(),
            own_name: user.map_or_else(|| getuid().to_string(), |user| user.name),
            notes_db: NotesDb::open(&folder.join("notes.db"))?,
            roles: Fact::kept_in(folder.join("roles.json")),
            shares: Fact::kept_in(folder.join("shares.json")),
            events: Fact::kept_in(folder.join("events.json")),
            nodes: Fact::kept_in(folder.join("nodes.json")),
            history: Fact::kept_in(folder.join("history.json")),
            queue: Fact::kept_in(folder.join("queue.json")),
            relay: Fact::default(),
            moment: Fact::default(),
            studies: Fact::default(),
            public_days: Fact::default(),
            changes: AtomicU64::new(0),
        })
    }

    pub fn readers(&self) -> Result<Readers, Error> {
        let open = |name| open_to_read(&self.folder.join(name));
        Ok(Readers { index: open(INDEX)?, queue: open(QUEUE)?, readings: open(READINGS)? })
    }

    pub fn role_of(&self, user: &str) -> Role {
        let is_recent = self.roles.age().as_of > Some(now() - ROLES_LAST_SECS);
        self.roles.get().get(user).filter(|_| is_recent).cloned().unwrap_or_default()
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
