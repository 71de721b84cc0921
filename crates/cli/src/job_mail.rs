//! Slurm's MailProg. It sends Slurm's own mails, and adds the report to those about a job's end.
//!
//! It runs as SlurmUser. The subject has the job's name and the addresses are the user's choice, so
//! neither reaches a shell or a mailer's arguments.

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::Args;
use gpuacct_config::{Mail, Site, is_address};
use gpuacct_delivery::mail::{self, Letter};
use gpuacct_os::{child, log};

use crate::error::Error;
use crate::selection::job_id;

const USUAL_MAILER: &str = "/usr/sbin/sendmail";
const WAIT_SECS: u64 = 90;
/// sacct gets this much longer for the report itself.
const MARGIN_SECS: u64 = 30;
/// When more jobs than this end at once, the rest get their mail without a report.
const MOST_WAITING: usize = 128;
/// Tells the copy of this process that waits from the one that slurmctld has started.
const IS_DETACHED: &str = "GPUACCT_MAIL_IS_DETACHED";

#[derive(Args)]
pub struct Options {
    #[arg(short, allow_hyphen_values = true)]
    subject: std::ffi::OsString,
    /// With commas between them
    #[arg(allow_hyphen_values = true)]
    addresses: String,
}

pub fn run(options: &Options) -> Result<(), Error> {
    let is_of_end = matches!(env::var("SLURM_JOB_MAIL_TYPE").as_deref(), Ok("Ended" | "Failed"));
    let subject = options.subject.to_string_lossy();
    let Some(id) = job(&subject).filter(|_| is_of_end) else { return send(options, "") };
    if env::var_os(IS_DETACHED).is_none() {
        // slurmctld has few threads for mail, waits for the pipes, and kills the process group.
        let mut copy = Command::new(env::current_exe()?);
        copy.args(env::args_os().skip(1)).env(IS_DETACHED, "1").process_group(0);
        let started = copy.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        return started.map(drop).or_else(|_| send(options, ""));
    }
    let report = take_turn().and_then(|_turn| report(&id));
    let body = report.unwrap_or_else(|| format!("For this job's report, run: gpuacct show {id}\n"));
    send(options, &body)
        .inspect_err(|error| log::job(&id, format_args!("can't send Slurm's mail: {error}")))
}

/// The subject's start is Slurm's own. The job's name comes later in it.
fn job(subject: &str) -> Option<String> {
    let var = |name| env::var(name).ok();
    let id = match (var("SLURM_ARRAY_JOB_ID"), var("SLURM_ARRAY_TASK_ID")) {
        (Some(array), Some(task)) if subject.starts_with("Slurm Array Task ") => {
            format!("{array}_{task}")
        }
        (array, _) => array.or(var("SLURM_JOB_ID"))?,
    };
    job_id(&id).ok()
}

/// The kernel gives a socket's name to one process at a time, and takes it back when that ends.
fn take_turn() -> Option<UnixDatagram> {
    let name = |nth| SocketAddr::from_abstract_name(format!("gpuacct-mail-{nth}")).ok();
    (0..MOST_WAITING).find_map(|nth| UnixDatagram::bind_addr(&name(nth)?).ok())
}

/// If the record is late, or the job was requeued, the report has what there is by then.
fn report(id: &str) -> Option<String> {
    let show = |words: &[&str], secs| {
        let mut show = Command::new(env::current_exe().ok()?);
        let text = child::run(show.args(["show", id]).args(words), &[], Duration::from_secs(secs));
        Some(String::from_utf8_lossy(&text.ok()?).into_owned())
    };
    show(&[&format!("--wait={WAIT_SECS}")], WAIT_SECS + MARGIN_SECS)
        .or_else(|| show(&[], MARGIN_SECS))
}

fn send(Options { subject, addresses }: &Options, body: &str) -> Result<(), Error> {
    let site = Site::load().config.mail;
    let site = Mail { sendmail: site.sendmail.clone().or(Some(USUAL_MAILER.into())), ..site };
    let addresses: Vec<_> = addresses
        .split(',')
        .map(str::trim)
        .filter(|address| is_address(address))
        .map(str::to_owned)
        .collect();
    let (user, copies) = addresses.split_first().ok_or(Error::NoAddress)?;
    Ok(mail::send(&Letter { user, copies, subject: &subject.to_string_lossy(), body }, &site)?)
}
