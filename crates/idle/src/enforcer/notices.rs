//! Gets a warning to a job's owner.

use gpuacct_config::Config;
use gpuacct_delivery::helper::Helper;
use gpuacct_delivery::mail;
use gpuacct_delivery::mail::Letter;
use gpuacct_os::log;
use gpuacct_protocol::relay::RelayRequest;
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
    let notify = || orders::notify(&job.slurm, own, notice.for_job().trim_end());
    own.batch_host.is_none() && log::or_log(job.id(), "show it its warning", notify()).is_some()
}

/// Many compute nodes have no mailer, and then a relay sends it.
fn mail(
    job: &LocalJob,
    user: &str,
    notice: &Notice,
    config: &Config,
) -> Result<(), gpuacct_delivery::Error> {
    let body = format!(
        "{}\n\nThis mail is from gpuacct on cluster {}.\n",
        notice.lines.join("\n"),
        job.env.cluster
    );
    let has_own_mailer = config.mail.sendmail.as_ref().is_some_and(|path| path.exists());
    if has_own_mailer || config.relay.hosts.is_empty() {
        return mail::send(
            &Letter { user, copies: &[], subject: &notice.subject, body: &body },
            &config.mail,
        );
    }
    let request =
        RelayRequest::Mail { user: user.to_owned(), subject: notice.subject.clone(), body };
    Helper::this_program()
        .ask_relays(&job.slurm, &job.env.node, &config.relay.hosts, &request)
        .map(drop)
}
