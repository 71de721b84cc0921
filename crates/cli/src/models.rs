//! Gives jobs without a record the GPU model of their nodes, so that they get its rate.

use gpuacct_views::Judged;
use gpuacct_views::node_models::{NodeModels, lacks_its_model};

use crate::clusters::Cluster;
use crate::origin::Origin;
use crate::site::Site;

/// So many jobs can wait for a later record of their nodes.
const MOST_HELD: usize = 5000;

pub struct Models<'a> {
    site: &'a Site,
    origin: &'a Origin,
    /// sinfo is asked when the first job needs it.
    by_slurm: Option<NodeModels>,
    by_records: NodeModels,
    held: Vec<Judged>,
}

impl<'a> Models<'a> {
    pub fn new(site: &'a Site, origin: &'a Origin) -> Self {
        Self { site, origin, by_slurm: None, by_records: NodeModels::default(), held: Vec::new() }
    }

    /// Gives the job back, unless it has to wait for [`Self::finish`].
    pub fn take(&mut self, job: Judged) -> Option<Judged> {
        if !self.site.config.rates.go_by_model() {
            return Some(job);
        } else if !lacks_its_model(&job.run) {
            self.by_records.add_record(&job.run);
            return Some(job);
        }
        let job = self.with_model(job);
        if lacks_its_model(&job.run) && self.held.len() < MOST_HELD {
            self.held.push(job);
            return None;
        }
        Some(job)
    }

    pub fn finish(mut self) -> impl Iterator<Item = Judged> {
        std::mem::take(&mut self.held).into_iter().map(move |job| self.with_model(job))
    }

    fn with_model(&mut self, mut job: Judged) -> Judged {
        let by_slurm = self.by_slurm.get_or_insert_with(|| {
            let mut models = NodeModels::default();
            for cluster in Cluster::all_of(self.origin, self.site) {
                models.add_nodes(&cluster.name, &cluster.gpu_nodes(self.site).unwrap_or_default());
            }
            models
        });
        job.run.job.gpu_type =
            by_slurm.of_job(&job.run.job).or_else(|| self.by_records.of_job(&job.run.job));
        job.price_anew(&self.site.config);
        job
    }
}
