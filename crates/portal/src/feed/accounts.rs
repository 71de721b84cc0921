//! Roles, fair shares and nodes' events, which change slowly.

use std::time::Duration;

use gpuacct_slurm::{sacctmgr, sshare};

use crate::portal::Portal;

pub const EVENT_DAYS: u64 = 90;
const LIMIT: Duration = Duration::from_secs(60);
const ROLES_EVERY: u64 = 2;
/// slurmctld works shares out every five minutes by default.
const THE_REST_EVERY: u64 = 10;

#[derive(Default)]
pub struct Feed {
    rounds: u64,
}

impl Feed {
    pub fn round(&mut self, Portal { site, roles, shares, events, .. }: &Portal) {
        site.reload();
        if self.rounds.is_multiple_of(ROLES_EVERY) {
            roles.learn_and_save(sacctmgr::roles(site.slurm("sacctmgr"), None, LIMIT));
        }
        if self.rounds.is_multiple_of(THE_REST_EVERY) {
            events.learn_and_save(sacctmgr::node_events(site.slurm("sacctmgr"), EVENT_DAYS, LIMIT));
            shares.learn_and_save(sshare::list(site.slurm("sshare"), LIMIT));
        }
        self.rounds += 1;
    }
}
