//! The one line that an srun on a terminal ends with.

use std::io::Write;
use std::os::unix::net::UnixStream;

use gpuacct_advice::one_line;
use gpuacct_config::{Destination, Site};
use gpuacct_protocol::live::SoFar;
use gpuacct_scan::comment;
use gpuacct_scan::comment::Choice;

use crate::sampler::SamplerLink;
use crate::state::State;

/// It uses the sampler's last reading, and so waits for nothing.
pub fn answer(mut plugin: UnixStream, site: &Site, state: &State, sampler: &SamplerLink) {
    let env = &state.job.env;
    let choice = comment::choice(&env.comment, site.config.report_destination);
    if !site.may_write() || choice == Choice::Place(Destination::None) {
        return;
    }
    let mut usage = sampler.so_far(sampler.meter().as_ref(), state);
    state.complete(&mut usage, state.clock.now());
    let so_far = SoFar {
        job: env.to_job(),
        node: env.node.clone(),
        node_list: env.node_list.clone(),
        tally: state.tally(usage),
    };
    let place = (state.job.node_count > 1).then_some(env.node.as_str());
    if let Some(line) = so_far.alone(None).and_then(|run| one_line(&run, place)) {
        let _ = plugin.set_nonblocking(true).and_then(|()| plugin.write_all(line.as_bytes()));
    }
}
