//! Whose jobs the portal copies into its files.

use gpuacct_record::Job;
use gpuacct_slurm::listing::Query;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    /// A site's portal has these, and so has one that staff run for themselves.
    #[default]
    AllJobs,
    /// A user's own portal has their jobs, and those of the accounts that they coordinate.
    Own { user: String, accounts: Vec<String> },
}

impl Scope {
    pub fn has(&self, job: &Job) -> bool {
        let Self::Own { user, accounts } = self else { return true };
        job.user == *user || job.account.as_ref().is_some_and(|own| accounts.contains(own))
    }

    /// sacct lists only the jobs that fit all of its filters, so a coordinator needs two questions.
    pub fn narrow(&self, query: Query) -> Vec<Query> {
        let Self::Own { user, accounts } = self else { return vec![query] };
        let coordinated =
            (!accounts.is_empty()).then(|| Query { accounts: accounts.clone(), ..query.clone() });
        [Query { users: vec![user.clone()], ..query }].into_iter().chain(coordinated).collect()
    }
}
