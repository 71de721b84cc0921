//! Tells staff once of each failed GPU, and keeps the relays' lists up to date. Whatever fails is
//! tried again at the next call.

use std::time::Instant;

use gpuacct_advice::{TimeZone, explain_fault, fault_meaning};
use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;
use gpuacct_delivery::{Error, Outbox, events, mail};
use gpuacct_os::{clock, files, log, paths};
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_protocol::relay::RelayRequest;
use serde_json::{Value, json};

use crate::drain::{Drain, headline};
use crate::memory::Entry;
use crate::store;
use crate::this_node::ThisNode;
use crate::updating::is_same;

/// A mailer that ran out of time may have sent the mail, so each pause is four times the last.
const FIRST_PAUSE_SECS: i64 = 600;

/// Whether anybody has yet to be told.
pub fn is_news_owed(site: &Site) -> bool {
    let (Ok(Some(memory)), config) = (store::load(), &site.config) else { return false };
    let is_untold = |entry: &Entry| {
        to_be_mailed(entry, site).next().is_some()
            || (config.notify.program.is_some() && !entry.is_passed_on)
    };
    config.relay.hosts.iter().any(|relay| !memory.relays_told.contains(relay))
        || (site.may_write() && memory.failed.iter().any(is_untold))
}

fn to_be_mailed<'a>(entry: &'a Entry, site: &'a Site) -> impl Iterator<Item = &'a String> {
    let is_due = clock::epoch_secs() >= entry.slow_mails.1;
    site.config.notify.staff.iter().filter(move |address| is_due && !entry.mailed.contains(address))
}

pub fn tell(site: &Site, helper: &Helper) {
    if !is_news_owed(site) {
        return;
    }
    // Two jobs can end on one GPU at the same moment.
    let Ok(_lock) = files::lock(&paths::in_run("telling.lock")) else { return };
    let Ok(Ok(Some(memory))) = store::hold_news().map(|_held| store::load()) else { return };
    let (config, node) = (&site.config, &memory.node);
    let outbox = Outbox { config, slurm: &node.slurm, node: &node.name, helper };
    for relay in config.relay.hosts.iter().filter(|relay| !memory.relays_told.contains(relay)) {
        let told = outbox.ask(std::slice::from_ref(relay), &RelayRequest::Failed(memory.list()));
        if or_log("tell a relay of the failed GPUs", told) {
            store::edit(|now| {
                now.relays_told.extend((now.changed_ms == memory.changed_ms).then(|| relay.clone()))
            });
        }
    }
    for entry in memory.failed.iter().filter(|_| site.may_write()) {
        let mark = |mark: &dyn Fn(&mut Entry)| {
            store::edit(|now| {
                now.failed.iter_mut().filter(|now| is_same(&now.gpu, &entry.gpu)).for_each(mark)
            });
        };
        let (subject, body) = letter(entry, node);
        for address in to_be_mailed(entry, site) {
            let began = Instant::now();
            if or_log("mail staff about a failed GPU", outbox.mail(address, &subject, &body)) {
                mark(&|entry| entry.mailed.push(address.clone()));
            } else if began.elapsed() >= mail::LIMIT {
                let tries = entry.slow_mails.0;
                let next = clock::epoch_secs() + (FIRST_PAUSE_SECS << (2 * tries.min(8)));
                mark(&|entry| entry.slow_mails = (tries + 1, next));
            }
        }
        let is_due = config.notify.program.is_some() && !entry.is_passed_on;
        if is_due && or_log("pass a failed GPU to notify.program", outbox.event(event(entry, node)))
        {
            mark(&|entry| entry.is_passed_on = true);
        }
    }
}

fn or_log(what: &str, outcome: Result<(), Error>) -> bool {
    outcome.inspect_err(|error| log::once(what, format_args!("can't {what}: {error}"))).is_ok()
}

/// Gives what a repair ticket needs, each with its name for people and for programs.
fn ticket(FailedGpu { ticket, uuid, model, .. }: &FailedGpu) -> [(&str, &str, &Option<String>); 7] {
    [
        ("Model", "model", model),
        ("Serial number", "serial", &ticket.serial),
        ("UUID", "uuid", uuid),
        ("PCI address", "pci", &ticket.pci),
        ("Driver", "driver", &ticket.driver),
        ("VBIOS", "vbios", &ticket.vbios),
        ("Recovery", "recovery", &ticket.recovery),
    ]
}

fn letter(Entry { gpu, drain, .. }: &Entry, node: &ThisNode) -> (String, String) {
    let ThisNode { name, cluster, .. } = node;
    let jobs = Some(gpu.jobs.join(", ")).filter(|jobs| !jobs.is_empty());
    let facts = ticket(gpu).map(|(label, _, value)| (label, value.as_deref().unwrap_or("unknown")));
    let facts = facts.into_iter().chain(jobs.as_deref().map(|jobs| ("Jobs hit", jobs)));
    let facts: Vec<_> = facts.map(|(label, value)| format!("{label:<15}{value}")).collect();
    let what = format!("A GPU has failed. {}.", explain_fault(&gpu.fault, &TimeZone::system()));
    let drain = drain.as_ref().map(|drain| format!("\n{}.", drain.sentence(name)));
    let body = format!(
        "{what}{}\n\n{}\n\nReset or replace the GPU, and then run `gpuacct check` on {name}. gpuacct never resumes a node.\n\n\
         This mail is from gpuacct on cluster {cluster}.\n",
        drain.unwrap_or_default(),
        facts.join("\n")
    );
    (format!("{name} of {cluster}, {}", headline(gpu)), body)
}

fn event(Entry { gpu, drain, .. }: &Entry, node: &ThisNode) -> Value {
    let fault = &gpu.fault;
    let mut details = json!({
        "node": node.name,
        "gpu": fault.gpu,
        "kind": fault.kind,
        "xid": fault.xid,
        "meaning": fault_meaning(fault),
        "failed_at": fault.time,
        "jobs": gpu.jobs,
        "drain": drain.as_ref().map(Drain::name),
    });
    ticket(gpu).into_iter().for_each(|(_, key, value)| details[key] = json!(value));
    events::event("gpu_failed", &node.cluster, details)
}
