//! Gets a warning to a job's owner.

use gpuacct_config::Config;
use gpuacct_delivery::Outbox;
use gpuacct_delivery::helper::Helper;
use gpuacct_os::log;
use gpuacct_record::Job;
use gpuacct_slurm::{LocalJob, orders};

use super::messenger::Messenger;
use crate::notice::Notice;

/// Returns whether the notice has surely reached the job's log, its terminal or the mailer.
pub fn deliver(
    messenger: &mut Messenger,
    own: &Job,
    mut notice: Notice,
    config: &Config,
    by_mail_too: bool,
) -> bool {
    let job = messenger.job.clone();
    notice.lines.extend(gpuacct_advice::option_remarks(&own.comment).into_iter().take(2));
    let is_shown = match &own.batch_host {
        // Slurm's own message is lost without a word if the script isn't on the first node.
        Some(host) => {
            let printed = messenger.print(own, host, notice.for_job());
            log::or_log(job.id(), "show it its warning", printed).is_some()
        }
        None => job.env.is_on_terminal && try_terminal(&job, own, &notice),
    };
    let has_mailer = config.mail.sendmail.is_some() && (by_mail_too || !is_shown);
    let mail = || log::or_log(job.id(), "mail its warning", mail(&job, &own.user, &notice, config));
    let is_mailed = has_mailer && mail().is_some();
    if is_mailed && !job.env.is_on_terminal {
        try_terminal(&job, own, &notice);
    }
    is_shown || is_mailed
}

/// Returns whether slurmctld took the notice. It does so even if nobody will ever see it.
pub fn try_terminal(job: &LocalJob, own: &Job, notice: &Notice) -> bool {
    let notify = || orders::notify(&job.slurm, own, notice.for_terminal(&own.label()).trim_end());
    own.batch_host.is_none() && log::or_log(job.id(), "show it its warning", notify()).is_some()
}

fn mail(
    job: &LocalJob,
    user: &str,
    notice: &Notice,
    config: &Config,
) -> Result<(), gpuacct_delivery::Error> {
    let lines: String = notice.all_lines().map(|line| format!("{line}\n")).collect();
    let body = format!("{lines}\nThis mail is from gpuacct on cluster {}.\n", job.env.cluster);
    let helper = &Helper::this_program();
    Outbox { config, slurm: &job.slurm, node: &job.env.node, helper }.mail(
        user,
        &notice.subject,
        &body,
    )
}
