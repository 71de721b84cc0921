//! Takes in what is new about a node's GPUs, and acts on it.

use gpuacct_config::Faults;
use gpuacct_gpu::Condition;
use gpuacct_os::{clock, log};
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_record::Fault;

use crate::drain::{self, Drain, headline};
use crate::memory::{Memory, Survey};
use crate::this_node::ThisNode;
use crate::{logged, store};

#[derive(Default)]
pub struct News {
    pub survey: Option<Survey>,
    /// Failures of whole GPUs that a job's watcher has seen, each with its GPU.
    pub faults: Vec<(Fault, Condition)>,
    pub job: String,
}

pub struct Outcome {
    pub failed: Vec<FailedGpu>,
    /// The list of failed GPUs is another than before.
    pub has_changed: bool,
    pub drain: Option<Drain>,
}

/// Without `faults`, whether the node is drained is left to the caller. The GPUs for which `clears`
/// holds are forgotten, unless the driver shows that they still fail.
pub fn update(
    node: &ThisNode,
    news: &News,
    faults: Option<&Faults>,
    clears: impl Fn(&FailedGpu) -> bool,
) -> Outcome {
    let (_held, mut before) = (store::hold_news(), Vec::new());
    let memory = store::edit(|memory| {
        before = memory.list().gpus;
        memory.node = node.clone();
        take_in(memory, news, clears);
    });
    let failed = memory.list().gpus;
    let lacks = |list: &[FailedGpu], gpu: &FailedGpu| !list.iter().any(|other| is_same(gpu, other));
    for gpu in failed.iter().filter(|gpu| lacks(&before, gpu)) {
        log::warn(format_args!("a GPU of {} has failed: {}", node.name, headline(gpu)));
    }
    for gpu in before.iter().filter(|gpu| lacks(&failed, gpu)) {
        log::warn(format_args!(
            "a GPU of {} no longer counts as failed: {}",
            node.name,
            headline(gpu)
        ));
    }
    // After a reboot, the GPU may well be sound.
    let certain = memory.failed.iter().filter(|entry| !entry.is_in_doubt);
    let certain: Vec<_> = certain.map(|entry| entry.gpu.clone()).collect();
    let drain =
        faults.filter(|_| !certain.is_empty()).map(|faults| drain::drain(node, &certain, faults));
    drain.iter().for_each(|drain| note(drain, node));
    Outcome { has_changed: failed != before, failed, drain }
}

/// Gives the GPUs that the driver itself shows to have failed. It reads and changes nothing.
pub fn by_survey_alone(node: &ThisNode, survey: Option<&Survey>) -> Vec<FailedGpu> {
    let mut memory = Memory::default();
    memory.node = node.clone();
    survey.iter().for_each(|survey| memory.add_survey(survey, clock::epoch_secs()));
    memory.list().gpus
}

fn take_in(memory: &mut Memory, news: &News, clears: impl Fn(&FailedGpu) -> bool) {
    let (now, uptime_ms) = (clock::epoch_secs(), clock::uptime().as_millis() as u64);
    news.survey.iter().for_each(|survey| memory.add_survey(survey, now));
    for (fault, gpu) in &news.faults {
        memory.add_fault(fault, gpu, &news.job, uptime_ms);
    }
    logged::catch_up(memory, now);
    let is_ailing = |gpu: &FailedGpu| {
        let mut seen = news.survey.iter().flat_map(|survey| &survey.gpus);
        seen.any(|seen| seen.is_ailing() && Some(seen.ticket.gpu) == gpu.fault.gpu)
    };
    memory.failed.retain(|entry| !clears(&entry.gpu) || is_ailing(&entry.gpu));
}

/// An entry learns its index or its address later, and never both.
pub(crate) fn is_same(one: &FailedGpu, other: &FailedGpu) -> bool {
    match one.ticket.pci.as_ref().zip(other.ticket.pci.as_ref()) {
        Some((one, other)) => one == other,
        None => one.fault.gpu == other.fault.gpu,
    }
}

/// A health check comes every few minutes, so the log gets only what differs from the last time.
fn note(drain: &Drain, node: &ThisNode) {
    let mut is_new = *drain == Drain::Drained;
    store::edit(|memory| {
        for known in memory.failed.iter_mut().map(|entry| &mut entry.drain) {
            let is_still_ours = *known == Some(Drain::Drained) && *drain == Drain::AlreadyOut;
            if !is_still_ours && known.as_ref() != Some(drain) {
                (is_new, *known) = (true, Some(drain.clone()));
            }
        }
    });
    if is_new {
        log::warn(drain.sentence(&node.name));
    }
}
