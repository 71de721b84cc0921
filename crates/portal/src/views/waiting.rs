//! Says in plain words why a job waits, or what it is doing.

use gpuacct_advice::format::{count, duration};
use gpuacct_views::table::Cell;

use crate::page::grid::in_words;
use crate::store::stored::InQueue;
use crate::visit::Visit;

/// The first entry that the reason starts with counts.
const REASONS: [(&str, &str); 18] = [
    ("Priority", "Jobs with a higher priority are ahead of it"),
    ("Resources", "It is next in line, and waits for nodes to become free"),
    (
        "DependencyNeverSatisfied",
        "It depends on a job that did not end as it must, so it will never start",
    ),
    ("Dependency", "It depends on a job that has not ended"),
    ("BeginTime", "Its begin time has not come"),
    ("JobHeldUser", "It is held, until its owner runs `scontrol release`"),
    ("JobHeldAdmin", "Staff are holding it"),
    ("JobArrayTaskLimit", "As many tasks of its array are running as the array allows"),
    ("ReqNodeNotAvail", "A node that it needs is down, drained or reserved"),
    (
        "Nodes required for job are",
        "The nodes that it needs are down, drained or kept for other partitions",
    ),
    ("Reservation", "Its reservation has not begun, or is full"),
    ("PartitionTimeLimit", "It asks for more time than its partition allows"),
    ("Partition", "Its partition can't start a job like this now"),
    ("AssocGrp", "It would take its user or account over a limit"),
    ("AssocMax", "It is over a limit of its user or account"),
    ("QOS", "It would go over a limit of its QOS"),
    ("Licenses", "It waits for a licence"),
    ("None", "The scheduler has not looked at it yet"),
];

pub fn why(visit: &Visit, job: &InQueue) -> Option<String> {
    let reason = job.reason.as_ref()?;
    let known = REASONS.iter().find(|(start, _)| reason.starts_with(start));
    let mut text =
        format!("{} ({reason}).", known.map_or("Slurm gives its own reason", |(_, words)| words));
    if let Some(ahead) = job.jobs_ahead.filter(|&ahead| ahead > 0 && reason == "Priority") {
        text += &format!(" Ahead in its partition: {}.", count(ahead, "job"));
    }
    text.extend(job.expected_start.map(|time| {
        format!(" Slurm expects it to start at {}.", in_words(visit, &Cell::Time(time)))
    }));
    Some(text)
}

pub fn in_short(job: &InQueue) -> String {
    let doing = job.now.activity.as_ref().map(|activity| match job.now.idle_secs {
        Some(secs @ 1..) if activity == "idle" => format!("idle for {}", duration(secs)),
        _ => activity.clone(),
    });
    let waits = job
        .reason
        .as_ref()
        .map(|reason| format!("waits: {}", reason.split(',').next().unwrap_or_default()));
    let held_up = job.now.waits_for.as_ref().map(|cause| format!("waits for {cause}"));
    [waits, doing, held_up, job.now.policy.clone()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}
