//! Whose jobs a user may see. Slurm's own roles and its PrivateData decide.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use gpuacct_slurm::Installation;
use gpuacct_slurm::sacctmgr::{self, Role, Settings};
use nix::unistd::User;

/// However often a user asks, slurmdbd is asked about them once in this time.
const KEPT_FOR: Duration = Duration::from_secs(30);
const LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Sight {
    pub role: Role,
    /// PrivateData hides nobody's jobs.
    pub jobs_are_public: bool,
    /// Why the user is shown only their own jobs, whatever their role.
    pub doubt: Option<String>,
}

pub struct Rights {
    slurm: Installation,
    slurm_user: Option<String>,
    known: Mutex<BTreeMap<u32, (Sight, Instant)>>,
}

impl Rights {
    pub fn new(slurm: Installation, slurm_user: Option<String>) -> Self {
        Self { slurm, slurm_user, known: Mutex::default() }
    }

    pub fn of(&self, uid: u32) -> Sight {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known().retain(|_, (_, asked)| asked.elapsed() < KEPT_FOR);
        if let Some((sight, _)) = known().get(&uid) {
            return sight.clone();
        }
        let in_doubt = |why| Sight { doubt: Some(why), ..Sight::default() };
        let sight = self.ask(uid).unwrap_or_else(in_doubt);
        known().insert(uid, (sight.clone(), Instant::now()));
        sight
    }

    fn ask(&self, uid: u32) -> Result<Sight, String> {
        let staff =
            || Sight { role: Role { is_staff: true, accounts: Vec::new() }, ..Sight::default() };
        if uid == 0 {
            return Ok(staff());
        }
        let user = User::from_uid(uid.into()).ok().flatten();
        let name = user.ok_or_else(|| format!("uid {uid} has no name here"))?.name;
        if self.slurm_user.as_ref() == Some(&name) {
            return Ok(staff());
        }
        let (sacctmgr, why) =
            (|| self.slurm.command("sacctmgr"), |error: gpuacct_slurm::Error| error.to_string());
        let role = sacctmgr::role(sacctmgr(), &name, LIMIT).map_err(why)?;
        let settings = Settings::ask(sacctmgr(), LIMIT).map_err(why)?;
        // slurm.conf's setting comes first, and slurmdbd's own is missing if it did not answer.
        let is_told = settings.values("PrivateData").count() >= 2;
        Ok(Sight { role, jobs_are_public: is_told && !settings.has_private_jobs(), doubt: None })
    }
}
