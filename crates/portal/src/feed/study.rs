//! The command's own views of one cluster's jobs, or of all clusters'.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpuacct_config::Config;
use gpuacct_record::Period;
use gpuacct_views::Judged;
use gpuacct_views::demand::{Demand, Supply};
use gpuacct_views::faults::Faults;
use gpuacct_views::interventions::Interventions;
use gpuacct_views::mig::SmallJobs;
use gpuacct_views::summary::Summary;
use gpuacct_views::suspects::Suspects;
use gpuacct_views::table::Table;
use jiff::tz::TimeZone;

use crate::cluster::{Cluster, Studies};
use crate::store::entry::fits_mig;

const MOST_FAULTS: usize = 500;
const MOST_MIG_CANDIDATES: usize = 25;

pub struct Study<'a> {
    config: &'a Config,
    suspects: Suspects,
    faults: Faults,
    small_jobs: SmallJobs,
    interventions: Interventions,
    summary: Summary,
    mig_candidates: BTreeSet<(Option<u64>, i64)>,
}

impl<'a> Study<'a> {
    pub fn new(config: &'a Config, zone: &TimeZone) -> Self {
        let (suspects, interventions, mig_candidates) = Default::default();
        let (faults, small_jobs, summary) =
            (Faults::new(false), SmallJobs::new(&config.advice), Summary::new(zone.clone()));
        Self { config, suspects, faults, small_jobs, interventions, summary, mig_candidates }
    }

    /// `key` is the job's in the index.
    pub fn add(&mut self, job: &Judged, key: i64) {
        self.suspects.add(job);
        self.faults.add(job);
        self.small_jobs.add(job);
        self.interventions.add(job);
        self.summary.add(job, &self.config.advice);
        self.mig_candidates.extend(fits_mig(job, self.config).then_some((job.time.wasted, key)));
        if self.mig_candidates.len() > MOST_MIG_CANDIDATES {
            self.mig_candidates.pop_first();
        }
    }

    pub fn finish(self, period: Period, demand: Table) -> Studies {
        let (plans, mut faults) = (self.small_jobs.plans(period, false), self.faults.table());
        faults.keep_first(MOST_FAULTS, 0);
        Studies {
            suspects: self.suspects.above_the_fleet(),
            faults,
            faults_by_node: self.faults.totals_by_node(),
            mig_profiles: self.summary.mig_profiles(),
            mig_plans: plans,
            mig_candidates: self.mig_candidates.into_iter().rev().map(|(_, key)| key).collect(),
            interventions: self.interventions.lines(),
            demand,
        }
    }
}

pub fn demand_of(cluster: &Arc<Cluster>, demand: &Demand, period: Period) -> Table {
    let supply = Supply {
        cluster: cluster.name(),
        nodes: cluster.nodes.get().to_vec(),
        events: cluster.events.get().to_vec(),
    };
    demand.table(period, &[supply], None, &[])
}
