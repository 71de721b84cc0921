//! A job as slurmctld has it at this moment, with all its components.

use std::time::Duration;

use gpuacct_config::{Idle, Subject, Terms};
use gpuacct_os::clock::epoch_secs;
use gpuacct_protocol::running::{Marks, Slot};
use gpuacct_record::{Job, State};
use gpuacct_scan::comment::IdleOptions;
use gpuacct_slurm::{LocalJob, queue};

use crate::Error;

const LIMIT: Duration = Duration::from_secs(20);
/// squeue and this process read the clock a moment apart, and both round it.
const SUSPENSION_SLACK_SECS: u64 = 2;

pub struct View {
    /// This node's own component comes first.
    pub parts: Vec<Job>,
    /// This is unknown while this node's clock is behind the job's start.
    suspended_secs: Option<u64>,
}

impl View {
    /// Gives `None` if this attempt is over, or if another component decides for the job.
    pub fn ask(job: &LocalJob, marks: Marks) -> Result<Option<Self>, Error> {
        let id = job.id();
        // An array's own id also lists its other tasks.
        let mut parts = queue::list(job.slurm.command("squeue"), &[format!("--jobs={id}")], LIMIT)?;
        let now_secs = epoch_secs();
        parts.retain(|part| part.id == id || part.leader == Some(id));
        parts.sort_by_key(|part| (part.id != id, part.id));
        for part in parts.iter_mut().filter(|part| !is_real_name(&part.user)) {
            if !is_real_name(&job.env.user) {
                return Err(Error::NoUserName(job.env.uid));
            }
            part.user.clone_from(&job.env.user);
        }
        let is_ours = |own: &Job| {
            own.id == id
                && own.uid == Some(job.env.uid)
                && own.leader.is_none_or(|leader| leader == id)
                && marks.fit(Slot::of(own))
        };
        let suspended: Option<Vec<_>> =
            parts.iter().map(|part| queue::suspended_secs(part, now_secs)).collect();
        let suspended_secs = suspended.and_then(|each| each.into_iter().max());
        Ok(parts.first().is_some_and(is_ours).then_some(Self { parts, suspended_secs }))
    }

    pub fn own(&self) -> &Job {
        &self.parts[0]
    }

    /// Gives the id that names the whole job, and no other.
    pub fn id(&self) -> String {
        self.own().label()
    }

    /// Whether the job is suspended, or has been for longer than `known_secs`, which is updated.
    pub fn shows_suspension(&self, known_secs: &mut u64) -> bool {
        let has_grown =
            self.suspended_secs.is_none_or(|secs| secs > *known_secs + SUSPENSION_SLACK_SECS);
        if has_grown {
            *known_secs = self.suspended_secs.unwrap_or(*known_secs);
        }
        has_grown || !self.parts.iter().all(|part| part.is(State::Running))
    }

    /// Whether the attempt before this one was requeued while gpuacct was ending it.
    pub fn follows_an_ending(&self) -> bool {
        let own = self.own();
        let is_of_last = |restarts: u32| own.restarts == restarts.checked_add(1);
        own.any_countdown().is_some_and(|last| last.is_ending && is_of_last(last.restarts))
    }

    /// Whether nothing has changed that a decision rests on.
    pub fn is_like(&self, other: &Self) -> bool {
        let timeless = |view: &Self| -> Vec<_> {
            view.parts
                .iter()
                .map(|part| Job { elapsed_secs: None, admin_comment: Vec::new(), ..part.clone() })
                .collect()
        };
        timeless(self) == timeless(other)
    }

    /// A heterogeneous job is left alone if any of its components is.
    pub fn terms(&self, idle: &Idle) -> Option<Terms> {
        let terms = |job: &Job| {
            idle.terms_for(&Subject::of(&job.user, [&job.account, &job.partition, &job.qos]))
        };
        self.parts.iter().map(terms).reduce(|a, b| Some(a?.gentler(b?)))?
    }

    pub fn options(&self, now_secs: i64) -> IdleOptions {
        let each = self.parts.iter().map(|part| IdleOptions::of(&part.comment));
        each.reduce(|a, b| a.and(b, now_secs)).unwrap_or_default()
    }
}

/// Where Slurm can't look a user up, it gives their uid or `nobody`, which no exemption would match.
fn is_real_name(name: &str) -> bool {
    name != "nobody" && !name.bytes().all(|byte| byte.is_ascii_digit())
}
