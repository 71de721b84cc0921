//! Says in plain words why a job has not started, or what it is doing.

use gpuacct_advice::format::{count, size};
use gpuacct_record::Job;
use gpuacct_views::table::Cell;
use gpuacct_views::words::{self, length_of_time};
use maud::{Markup, html};

use crate::page::grid::in_words;
use crate::page::links;
use crate::site::Site;
use crate::store::stored::{Blocker, InQueue};
use crate::visit::Visit;

const FOR_NODES: (&str, &str) = ("waits for nodes", "The nodes that it needs are not free");

/// The first entry that the reason starts with counts. Each has a few words, and a sentence.
const REASONS: [(&str, (&str, &str)); 20] = [
    ("Priority", ("behind other jobs", "Jobs with a higher priority are ahead of it")),
    ("Resources", ("next in line", "It is next in line, and waits for nodes to become free")),
    (
        "DependencyNeverSatisfied",
        (
            "can never start",
            "It depends on a job that did not end as it must, so it will never start",
        ),
    ),
    ("Dependency", ("waits for another job", "It depends on a job that has not ended")),
    ("BeginTime", ("waits for its begin time", "Its begin time has not come")),
    ("JobHeldUser", ("held by its owner", "It is held, until its owner runs `scontrol release`")),
    ("JobHeldAdmin", ("held by staff", "Staff are holding it")),
    (
        "JobArrayTaskLimit",
        ("waits for its other tasks", "As many tasks of its array are running as the array allows"),
    ),
    (
        "ReqNodeNotAvail, Reserved for maintenance",
        ("waits for maintenance", "It would not end before its nodes go into maintenance"),
    ),
    ("ReqNodeNotAvail", FOR_NODES),
    ("Nodes required for job are", FOR_NODES),
    ("Reservation", ("waits for its reservation", "Its reservation has not begun, or is full")),
    (
        "PartitionTimeLimit",
        ("asks for too much time", "It asks for more time than its partition allows"),
    ),
    (
        "Partition",
        ("its partition is not open to it", "Its partition can't start a job like this now"),
    ),
    ("AssocGrp", ("at a limit", "It would take its user or account over a limit")),
    ("AssocMax", ("at a limit", "It is over a limit of its user or account")),
    ("QOS", ("at a limit", "It would go over a limit that the site has set for such jobs")),
    ("Licenses", ("waits for a licence", "It waits for a licence")),
    ("Prolog", ("starting", "Its nodes are being made ready")),
    ("None", ("just submitted", "The scheduler has not looked at it yet")),
];

/// Slurm's reasons about nodes say "down" also where the nodes are only taken, so that needs sinfo's word too.
fn worded(reason: &str, lacks_nodes: bool) -> Option<(&'static str, &'static str)> {
    match REASONS.iter().find(|(start, _)| reason.starts_with(start))?.1 {
        FOR_NODES if lacks_nodes => {
            Some(("its nodes are out of service", "A node that it needs is down or drained"))
        }
        words => Some(words),
    }
}

pub fn reason_in_short(reason: &str, lacks_nodes: bool) -> &str {
    worded(reason, lacks_nodes)
        .map_or(reason.split(',').next().unwrap_or_default(), |(words, _)| words)
}

pub fn why(visit: &Visit, job: &InQueue) -> Option<String> {
    let reason = job.reason.as_ref()?;
    let mut text = worded(reason, job.lacks_nodes).map_or_else(
        || format!("Slurm's own reason is: {reason}."),
        |(_, words)| format!("{words}."),
    );
    if let Some(ahead) = job.jobs_ahead.filter(|&ahead| ahead > 0 && reason == "Priority") {
        text += &format!(" Ahead in its partition: {}.", count(ahead, "job"));
    }
    text.extend(job.expected_start.map(|time| {
        format!(" Slurm expects it to start at {}.", in_words(visit, &Cell::Time(time)))
    }));
    Some(text)
}

pub fn blockers_in_sight<'a>(visit: &Visit, job: &'a InQueue) -> Vec<&'a Blocker> {
    job.blockers
        .iter()
        .filter(|other| visit.sees_job(&other.user, other.account.as_deref()))
        .collect()
}

/// Works like [`why`], and names the jobs that it waits for.
pub fn why_with_links(visit: &Visit, job: &Job, queue: &InQueue) -> Markup {
    let named = blockers_in_sight(visit, queue);
    html! {
        (why(visit, queue).unwrap_or_default())
        @if queue.blocker_count > 0 {
            " It waits for "
            @for (nth, other) in named.iter().enumerate() {
                @if nth > 0 { ", " }
                @if visit.is(&other.user) { "your " }
                a href=(links::to_job(visit, Some(&job.cluster), &other.job, None)) { "job " (other.job) }
            }
            @if named.is_empty() { "jobs of other users" } @else if queue.blocker_count > named.len() as u64 { " and others" }
            "."
        }
    }
}

pub fn request(job: &Job) -> Option<String> {
    let sizes = [
        job.gpus.filter(|&gpus| gpus > 0).map(|gpus| match &job.gpu_type {
            _ if job.has_shards() => "a share of a GPU".to_owned(),
            Some(kind) => format!("{} of type {kind}", count(gpus, "GPU")),
            None => count(gpus, "GPU"),
        }),
        job.nodes.map(|nodes| count(nodes, "node")),
        job.cpus.map(|cores| count(cores, "core")),
        job.mem_bytes.map(|bytes| format!("{} of memory", size(bytes))),
    ];
    let sizes: Vec<_> = sizes.into_iter().flatten().collect();
    let time = job
        .time_limit_secs()
        .map(|secs| format!(", for {}", length_of_time(secs)))
        .unwrap_or_default();
    (!sizes.is_empty()).then(|| format!("It asks for {}{time}.", sizes.join(", ")))
}

pub fn doing(job: &InQueue) -> Option<String> {
    let (now, activity) = (&job.now, job.now.activity.as_ref()?);
    let secs = match activity.as_str() {
        "idle" => now.idle_secs,
        "hung" | "waiting" => now.hung_secs,
        "unknown" => return Some("no reading".to_owned()),
        "faulty" => return Some("hit by a fault".to_owned()),
        _ => None,
    };
    Some(
        secs.filter(|&secs| secs > 0)
            .map_or(activity.clone(), |secs| format!("{activity} for {}", length_of_time(secs))),
    )
}

pub fn in_short(job: &InQueue, site: &Site) -> String {
    let at = |secs| {
        let time = words::in_words(&Cell::Time(secs), "", &site.zone);
        time.strip_prefix(&format!("{} ", site.today())).unwrap_or(&time).to_owned()
    };
    let waits =
        job.reason.as_deref().map(|reason| reason_in_short(reason, job.lacks_nodes).to_owned());
    let held_up = job.now.waits_for.as_ref().map(|cause| format!("waits for {cause}"));
    let policy =
        job.now.policy.as_ref().map(|policy| match (job.now.snoozed_until, job.now.cancel_at) {
            (Some(end), _) => format!("{policy} until {}", at(end)),
            (_, Some(time)) => format!("{policy} at {}", at(time)),
            _ => policy.clone(),
        });
    Vec::from_iter([waits, doing(job), held_up, policy].into_iter().flatten()).join(", ")
}
