//! Gets the job's report to the node that must write it.

use std::time::Instant;

use gpuacct_record::{Booking, Job, Record, Run};
use gpuacct_report::{Report, TimeZone};
use gpuacct_slurm::sacct::CLOCK_SLACK_SECS;
use gpuacct_slurm::scontrol::{self, Description};

use super::Ending;
use crate::delivery::Ended;
use crate::helper::{Helper, SEND_LIMIT};
use crate::inbox::Inbox;
use crate::message::{Message, ReportOrder};
use crate::site::Site;
use crate::{files, log, report};

/// For the collector. `ended` is the job's row, if slurmdbd gave it in time.
pub fn write_report(site: &Site, ending: &Ending, record: &Record, ended: Option<Ended>) {
    let job = &ending.job;
    if !ending.may_report || ended.as_ref().is_some_and(|it| it.superseded) {
        return;
    }
    // A stand-in has not asked yet, and must not be told of a later attempt.
    let is_this_attempt = |it: &Description| it.job.start <= Some(ending.epilog + CLOCK_SLACK_SECS);
    let ask = || scontrol::describe(&job.slurm, &job.env).ok()?.filter(is_this_attempt);
    let description = ending.description.clone().or_else(ask);
    let batch_host = match &description {
        _ if ending.is_batch_host => Some(job.env.node.clone()),
        Some(description) => description.batch_host.clone(),
        None => None,
    };
    let mut facts: Job = description.map_or_else(|| job.env.to_job(), |it| it.job);
    let row = ended.as_ref().map(|it| &it.row);
    facts.array_task = facts.array_task.or(row.and_then(|row| row.array_task));
    facts.start = facts.start.or(ending.prolog);
    facts.end = row.and_then(|row| row.end).or(Some(ending.epilog));
    let booking = Booking {
        state: row.map(|row| row.state.clone()),
        cpus: job.env.cpus(job.node_count),
        ..Booking::default()
    };
    let record = ended.map_or_else(|| record.clone(), |it| it.record);
    let order = ReportOrder { job: facts, record, booking };
    let written = match batch_host {
        Some(host) if host != job.env.node && job.node_names().contains(&host) => {
            let (socket, order) = (files::report_socket(job.id()), Message::Report(order.into()));
            Helper::this_program().send(&job.slurm, &host, socket, &order, SEND_LIMIT)
        }
        host => report::write(&site.config, &job.env, order, host.map(|_| &ending.stdout)),
    };
    log::or_log(job.id(), "write the report", written);
}

/// What a site sees of a job on trial. A line of the log has room for the record's totals.
pub fn log_trial(site: &Site, ending: &Ending, record: Record) {
    let mut run = Run::of_record(ending.job.env.to_job(), Booking::default(), record);
    let report = Report { run: &run, config: &site.config, zone: &TimeZone::system() };
    let findings = gpuacct_report::findings(&run, &site.config.advice);
    let findings = findings.iter().map(|finding| format!("{}.", finding.text));
    let gist: Vec<_> = report.verdict_lines().into_iter().chain(findings).collect();
    log::job(run.job.id, format_args!("trial: the report would say: {}", gist.join(" ")));
    run.record.shrink_to(0);
    log::job(run.job.id, format_args!("trial: the record would be: {}", run.record.to_json()));
}

/// For a batch host that isn't the collector.
pub fn await_report(site: &Site, ending: &mut Ending, mut inbox: Inbox, deadline: Instant) {
    let epilog_returns = Instant::now() + site.config.deadlines.delivery * 3 / 4;
    while Instant::now() < deadline && site.may_write() {
        let is_early = Instant::now() < epilog_returns;
        if !is_early {
            ending.stdout.let_go();
        }
        inbox.wait(if is_early { epilog_returns } else { deadline });
        for (message, _) in inbox.take() {
            if let Message::Report(order) = message {
                let written =
                    report::write(&site.config, &ending.job.env, *order, Some(&ending.stdout));
                log::or_log(ending.job.id(), "write the report", written);
                return;
            }
        }
    }
}
