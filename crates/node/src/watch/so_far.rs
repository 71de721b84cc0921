//! What the watcher tells of a job that is still running.

use gpuacct_gpu::Meter;
use gpuacct_record::NodeUsage;

use super::Watcher;
use super::exporting::{Exporter, Reading};
use super::state::State;
use crate::live::{self, SoFar};

impl Watcher {
    pub(super) fn export(&mut self, exporter: &mut Exporter) {
        let meter = self.sampler.meter();
        let reading = Reading {
            checkpoints: self.sampler.checkpoints(),
            usage: &self.usage_so_far(meter.as_ref()),
            meter: meter.as_ref(),
            census: self.host.census(),
        };
        exporter.export(&self.site.config, &mut self.state, reading);
    }

    pub(super) fn answer_callers(&mut self) {
        let callers = self.window.callers();
        if callers.is_empty() {
            return;
        }
        self.sample_host(false);
        let State { job, description, .. } = &self.state;
        let so_far = SoFar {
            job: description.as_ref().map_or_else(|| job.env.to_job(), |it| it.job.clone()),
            node: job.env.node.clone(),
            node_list: job.env.node_list.clone(),
            tally: self.state.tally(self.usage_so_far(self.sampler.meter().as_ref())),
        };
        live::answer(callers, &so_far);
    }

    fn usage_so_far(&self, meter: Option<&Meter>) -> NodeUsage {
        let mut usage = self.sampler.so_far(meter, &self.state);
        self.state.complete(&mut usage, self.state.clock.now());
        usage
    }
}
