//! Passes the failures that a job's watcher sees on to the node's memory, which acts on them.

use std::time::{Duration, Instant};

use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;
use gpuacct_failures::drain::Drain;
use gpuacct_failures::{News, ThisNode, tell, update};
use gpuacct_gpu::{Condition, Meter};
use gpuacct_os::background::{BackgroundTask, Unfinished, Waker};
use gpuacct_record::{Fault, FaultKind, NodeUsage};
use gpuacct_slurm::LocalJob;

use crate::sampler::SamplerLink;
use crate::state::State;

/// A drain that is under way waits less than this for its lock.
const TASK_LIMIT: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct FailureWatch {
    checkpoints_seen: u64,
    /// How often the kernel has logged a failure of any of the node's GPUs.
    logged_seen: u64,
    /// Each fault is passed on once, so that root can clear it while the job runs.
    passed_on: Vec<(Option<u32>, FaultKind, Option<u64>)>,
    /// There has been a sign that some GPU of the node has failed.
    pub saw_failure: bool,
    task: Option<BackgroundTask<()>>,
}

impl FailureWatch {
    pub fn attend(&mut self, state: &State, sampler: &mut SamplerLink, waker: &Waker) {
        BackgroundTask::take_result(&mut self.task);
        if self.task.is_some() {
            return;
        }
        let checkpoints = sampler.checkpoints();
        let is_fresh = std::mem::replace(&mut self.checkpoints_seen, checkpoints) != checkpoints;
        let is_logged = logged_failures(state) > 0;
        let may_have_failed = (is_fresh && (sampler.has_failures() || is_logged))
            || logged_failures(state) > self.logged_seen;
        let mut usage = NodeUsage::default();
        if may_have_failed {
            usage = sampler.so_far(sampler.meter().as_ref(), state);
            state.logged_xids.add_to(&mut usage);
        }
        if let Some(news) = self.news(state, sampler, &usage) {
            let (job, unfinished) = (state.job.clone(), Unfinished::begin());
            self.task = Some(waker.spawn(move || {
                act(&job, &news);
                drop(unfinished);
            }));
        }
    }

    /// Gives what has not been passed on yet, if there is any.
    pub fn news(
        &mut self,
        state: &State,
        sampler: &mut SamplerLink,
        usage: &NodeUsage,
    ) -> Option<News> {
        let failures: Vec<_> =
            usage.faults.iter().filter(|fault| fault.is_hardware_failure()).collect();
        let meter = (!failures.is_empty()).then(|| sampler.meter()).flatten();
        let mut faults: Vec<_> =
            failures.iter().filter_map(|fault| of_whole_gpu(fault, meter.as_ref()?)).collect();
        let key = |fault: &Fault| (fault.gpu, fault.kind, fault.xid);
        faults.retain(|(fault, _)| !self.passed_on.contains(&key(fault)));
        // The first Xid names the failure, and the later ones follow from it.
        faults.sort_by_key(|(fault, _)| fault.time);
        self.passed_on.extend(faults.iter().map(|(fault, _)| key(fault)));

        let (logged, survey) = (logged_failures(state), sampler.take_survey());
        let is_logged = std::mem::replace(&mut self.logged_seen, logged) < logged;
        let is_ailing = survey.iter().flat_map(|survey| &survey.gpus).any(Condition::is_ailing);
        self.saw_failure |= !failures.is_empty() || is_logged || is_ailing;
        let job = state.description.as_ref().map(|known| known.job.label());
        let job = job.unwrap_or_else(|| state.job.id().to_string());
        (!faults.is_empty() || is_logged || survey.is_some()).then_some(News {
            survey,
            faults,
            job,
        })
    }

    /// Takes the job's last news. After a failure it returns only once the node is drained or
    /// can't be, and says whether the node is out of service.
    pub fn finish(&mut self, job: &LocalJob, news: Option<News>) -> bool {
        if !self.saw_failure {
            if let Some((news, job)) = news.map(|news| (news, job.clone())) {
                Unfinished::spawn(move || _ = act(&job, &news));
            }
            return false;
        }
        self.task.take().map(|task| task.wait_until(Instant::now() + TASK_LIMIT));
        matches!(act(job, &news.unwrap_or_default()), Some(Drain::Drained | Drain::AlreadyOut))
    }
}

fn logged_failures(state: &State) -> u64 {
    state.logged_xids.failures().map(|failure| failure.fault.count).sum()
}

fn of_whole_gpu(fault: &Fault, meter: &Meter) -> Option<(Fault, Condition)> {
    let gpu = meter.condition(fault.gpu?)?;
    fault.fails_whole_gpu(gpu.is_partitioned, Some(&gpu.ticket)).then(|| (fault.clone(), gpu))
}

/// The settings are read anew, since a site may have switched draining off after the job's start.
fn act(LocalJob { env, slurm, .. }: &LocalJob, news: &News) -> Option<Drain> {
    let (name, cluster, site) = (env.node.clone(), env.cluster.clone(), Site::load());
    let node = ThisNode { name, cluster, slurm: slurm.clone() };
    let outcome = update(&node, news, Some(&site.faults()), |_| false);
    if outcome.has_changed || !outcome.failed.is_empty() {
        Unfinished::spawn(move || tell(&site, &Helper::this_program()));
    }
    outcome.drain
}
