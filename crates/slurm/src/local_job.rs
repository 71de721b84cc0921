//! A job as one of its nodes sees it.

use gpuacct_os::as_user::User;
use gpuacct_record::JobId;
use serde::{Deserialize, Serialize};

use crate::{Error, HookEnv, Installation, hostlist};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalJob {
    pub env: HookEnv,
    pub slurm: Installation,
    /// This node's place in the node list.
    pub position: u32,
    pub node_count: u32,
}

impl LocalJob {
    pub fn new(env: HookEnv, slurm: Installation) -> Result<Self, Error> {
        let nodes = hostlist::expand(&env.node_list)?;
        let position = nodes.iter().position(|name| *name == env.node);
        let position = position.ok_or_else(|| Error::NotInJob {
            node: env.node.clone(),
            list: env.node_list.clone(),
        })?;
        Ok(Self { env, slurm, position: position as u32, node_count: nodes.len() as u32 })
    }

    pub fn id(&self) -> JobId {
        self.env.job
    }

    /// The list is made anew each time, so that a large job's watchers don't each hold it.
    pub fn node_names(&self) -> Vec<String> {
        hostlist::expand(&self.env.node_list).unwrap_or_default()
    }

    pub fn owner(&self) -> User {
        User { uid: self.env.uid, gid: self.env.gid, name: self.env.user.clone() }
    }
}
