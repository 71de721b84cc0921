//! What is known of a job once it has ended on this node. Nothing changes it after that.

use gpuacct_gpu::Now;
use gpuacct_protocol::Pending;
use gpuacct_protocol::message::Sender;
use gpuacct_record::Tally;
use gpuacct_slurm::scontrol::Description;

use crate::job::LocalJob;
use crate::site::Site;
use crate::state::State;

pub struct Ending {
    pub site: Site,
    pub job: LocalJob,
    /// This and the next are epoch seconds.
    pub prolog: Option<i64>,
    pub epilog: i64,
    /// This is false for what may be a late epilog, whose job has long gone on without this node.
    pub may_report: bool,
    pub description: Option<Description>,
    pub is_batch_host: bool,
}

impl Ending {
    pub fn new(state: &State, ended: Now) -> Self {
        Self {
            // The site may have switched gpuacct off since the job began.
            site: Site::load(),
            job: state.job.clone(),
            prolog: state.began.map(Now::secs),
            epilog: ended.secs(),
            may_report: state.began.is_some() || state.checkpoint_lost,
            description: state.description.clone(),
            is_batch_host: state.is_batch_host,
        }
    }

    pub fn pending(&self, tally: &Tally) -> Pending {
        self.job.pending(self.job.attempt(self.prolog, self.epilog), tally)
    }

    pub fn sender(&self) -> Sender {
        let env = &self.job.env;
        Sender {
            node_list: env.node_list.clone(),
            restarts: self.prolog.and(env.restarts),
            start: env.start,
            prolog: self.prolog,
            epilog: Some(self.epilog),
        }
    }
}
