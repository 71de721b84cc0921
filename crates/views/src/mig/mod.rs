//! How many GPUs to split into MIG instances, for the small jobs that had whole ones.

mod demand;
mod geometry;
mod plan;

use std::collections::BTreeMap;

use gpuacct_advice::format::count;
use gpuacct_advice::mig;
use gpuacct_config::{Advice, MigProfile};
use gpuacct_record::units::GIB;

use self::demand::Demand;
use self::geometry::SHAPES;
pub use self::plan::{Plan, table};
use crate::Judged;
use gpuacct_record::Period;

/// The small jobs of one cluster's GPUs of one model.
#[derive(Default)]
struct Pool {
    profiles: [Option<MigProfile>; SHAPES],
    /// Each has its shape, and the time in which it ran.
    jobs: Vec<(usize, Period)>,
}

pub struct SmallJobs {
    advice: Advice,
    /// The key has the cluster and the model.
    pools: BTreeMap<(String, String), Pool>,
    without_times: u64,
}

impl SmallJobs {
    pub fn new(advice: &Advice) -> Self {
        // The site's list has the profiles that it offers today, and a plan may want others.
        let advice = Advice { mig_profiles: Vec::new(), ..advice.clone() };
        Self { advice, pools: BTreeMap::new(), without_times: 0 }
    }

    pub fn add(&mut self, job: &Judged) {
        let Some((_, gpu)) = job.run.record.gpuacct.each_gpu().next() else { return };
        let fits = mig::candidate(&job.run, &self.advice).and_then(|candidate| candidate.fits);
        let Some((profile, gpu_bytes)) = fits.zip(gpu.total_bytes) else { return };
        let Some(shape) = geometry::shape_of(profile, gpu_bytes) else { return };
        let Some(span) = job.span() else {
            self.without_times += 1;
            return;
        };
        // jobstats names no model, and one of Slurm's types may stand for GPUs of several sizes.
        let model = gpu.model.clone().unwrap_or_else(|| {
            let kind = job.run.job.gpu_type.as_deref().unwrap_or("GPU");
            format!("{} GiB {kind}", gpu_bytes.div_ceil(GIB))
        });
        let pool = self.pools.entry((job.run.job.cluster.clone(), model)).or_default();
        pool.profiles[shape] = Some(profile);
        pool.jobs.push((shape, span));
    }

    /// Gives a plan for each model. It frees the most GPU time, unless it is for the peak.
    pub fn plans(self, period: Period, is_for_peak: bool) -> Vec<Plan> {
        let plan = |((cluster, model), pool): (_, Pool)| {
            let demand = Demand::of(&pool.jobs, period);
            let instances = if is_for_peak { demand.peaks() } else { demand.best() };
            let (jobs, profiles) = (pool.jobs.len() as u64, pool.profiles);
            Plan { cluster, model, period, jobs, profiles, demand, instances }
        };
        self.pools.into_iter().map(plan).collect()
    }

    /// Says what the plans leave out.
    pub fn note(&self) -> Option<String> {
        (self.without_times > 0).then(|| {
            let jobs = count(self.without_times, "small job");
            format!("the plan leaves out {jobs} whose times are unknown; save Start and End too")
        })
    }
}
