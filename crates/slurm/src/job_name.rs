//! The two ways in which Slurm names a job on a node.

use gpuacct_record::JobId;

use crate::HookEnv;

/// A job as cgroups and process titles name it.
#[derive(Clone, Debug, PartialEq)]
pub enum JobName {
    Id(JobId),
    Sluid(String),
}

impl JobName {
    pub fn parse(text: &str) -> Option<Self> {
        let is_sluid = |rest: &str| {
            let base32 = |b: u8| b.is_ascii_digit() || b.is_ascii_uppercase();
            rest.len() == 13 && rest.bytes().all(base32)
        };
        match text.strip_prefix('s') {
            Some(rest) => is_sluid(rest).then(|| Self::Sluid(text.to_owned())),
            None => text.parse().ok().map(|id| Self::Id(JobId(id))),
        }
    }

    /// Says whether this names the hook's job. That is unknown for a SLUID if the hook wasn't told
    /// its own.
    pub fn is(&self, env: &HookEnv) -> Option<bool> {
        match self {
            Self::Id(id) => Some(*id == env.job),
            Self::Sluid(sluid) => env.sluid.as_ref().map(|own| own == sluid),
        }
    }
}
