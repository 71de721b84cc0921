//! Whose jobs a user may see. Slurm's own roles and its PrivateData decide.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use gpuacct_os::log;
use gpuacct_slurm::sacctmgr::{self, Role};
use gpuacct_slurm::{Installation, privacy};
use nix::unistd::User;

/// However often a user asks, slurmdbd is asked about them once in this time.
const KEPT_FOR: Duration = Duration::from_secs(30);
/// No role can be taken away while slurmdbd is down, so the last one holds for this long.
const HOLDS_UNCONFIRMED_FOR: Duration = Duration::from_secs(86_400);
/// That is only for a caller who keeps asking, as the portal does. In a longer pause, slurmdbd may have
/// been up and have taken the role away.
const LONGEST_PAUSE: Duration = Duration::from_secs(150);
const LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Sight {
    pub role: Role,
    /// Why the user is shown only their own jobs, whatever their role.
    pub doubt: Option<String>,
}

/// The role that slurmdbd gave a user last.
struct Confirmed {
    role: Role,
    given: Instant,
    last_asked: Instant,
}

pub struct Rights {
    slurm: Installation,
    slurm_user: Option<String>,
    known: Mutex<BTreeMap<u32, (Sight, Instant)>>,
    confirmed: Mutex<BTreeMap<String, Confirmed>>,
    /// Whether PrivateData hides nobody's jobs, and until when that is taken to hold.
    are_public: Mutex<Option<(bool, Instant)>>,
}

impl Rights {
    pub fn new(slurm: Installation, slurm_user: Option<String>) -> Self {
        let (known, confirmed, are_public) = Default::default();
        Self { slurm, slurm_user, known, confirmed, are_public }
    }

    /// Whatever can't be told counts as private.
    pub fn are_jobs_public(&self) -> bool {
        let mut known = self.are_public.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|(_, until)| *until <= Instant::now());
        let ask = || match privacy::are_jobs_public(&self.slurm, LIMIT) {
            Ok(Some(are_public)) => (are_public, Instant::now() + KEPT_FOR),
            // The cluster's first job may reach slurmdbd at any moment.
            Ok(None) => (false, Instant::now() + Duration::from_secs(1)),
            Err(error) => {
                log::once("private", format_args!("can't tell whether jobs are private: {error}"));
                (false, Instant::now() + KEPT_FOR)
            }
        };
        known.get_or_insert_with(ask).0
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
        let role = sacctmgr::role(self.slurm.command("sacctmgr"), &name, LIMIT);
        let mut confirmed = self.confirmed.lock().unwrap_or_else(PoisonError::into_inner);
        confirmed.retain(|_, last| {
            last.given.elapsed() < HOLDS_UNCONFIRMED_FOR
                && last.last_asked.elapsed() < LONGEST_PAUSE
        });
        let role = match role {
            Ok(role) => {
                confirmed.insert(
                    name,
                    Confirmed {
                        role: role.clone(),
                        given: Instant::now(),
                        last_asked: Instant::now(),
                    },
                );
                role
            }
            Err(error) => {
                let last = confirmed.get_mut(&name).ok_or_else(|| error.to_string())?;
                last.last_asked = Instant::now();
                last.role.clone()
            }
        };
        Ok(Sight { role, doubt: None })
    }
}
