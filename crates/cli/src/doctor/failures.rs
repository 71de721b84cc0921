//! Whether failed GPUs and hung jobs can be dealt with as the site has asked.

use std::os::unix::fs::PermissionsExt;

use gpuacct_advice::TimeZone;
use gpuacct_failures::store;
use gpuacct_os::{paths, read};
use gpuacct_stacks::PYTHON_READER;
use gpuacct_views::failed;

use super::checks::Checks;
use super::host::Host;

const YAMA: &str = "/proc/sys/kernel/yama/ptrace_scope";

pub fn check(host: &Host, checks: &mut Checks) {
    failed_gpus(host, checks);
    notifying(host, checks);
    if host.runs_jobs && host.config.stacks {
        stacks(checks);
    }
}

fn failed_gpus(host: &Host, checks: &mut Checks) {
    const TOPIC: &str = "failed GPUs";
    for gpu in store::list().unwrap_or_default().gpus {
        let fix = "reset or replace it, and then run `gpuacct check`";
        checks.warn(TOPIC, failed::line(&gpu, &TimeZone::system()), fix);
    }
    let faults = &host.config.faults;
    if faults.requeue && !faults.drain {
        checks.warn(TOPIC, "`requeue` does nothing without `drain`", "set faults.drain = true");
    }
    if !faults.drain {
        return;
    }
    let secs = host.setting("HealthCheckInterval").and_then(|secs| secs.parse::<u64>().ok());
    if host.setting("HealthCheckProgram").is_none() || secs.unwrap_or(0) == 0 {
        checks.warn(
            TOPIC,
            "without a health check, a GPU that fails between jobs is given to the next one",
            "add the lines of slurm-conf-examples/health-check.conf to slurm.conf",
        );
    }
    checks.pass(
        TOPIC,
        match (faults.dry_run || host.config.trial, faults.requeue) {
            (true, _) => "this is a dry run, which only logs",
            (false, false) => "their nodes are drained",
            (false, true) => "their nodes are drained, and their jobs requeued",
        },
    );
}

fn notifying(host: &Host, checks: &mut Checks) {
    const TOPIC: &str = "notify";
    let config = &host.config;
    if !config.notify.staff.is_empty() && config.mail.sendmail.is_none() {
        checks.warn(TOPIC, "staff get no mail without a mailer", "set `sendmail` under [mail]");
    }
    let is_needed_here = host.runs_jobs && (config.relay.hosts.is_empty() || host.is_relay());
    let mailer = config.mail.sendmail.iter().filter(|_| !config.notify.staff.is_empty());
    for program in mailer.chain(&config.notify.program).filter(|_| is_needed_here) {
        if !program.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0) {
            let text = format!("{} is missing, or can't be run", program.display());
            checks.warn(TOPIC, text, "install it here or on a relay's host");
        }
    }
}

fn stacks(checks: &mut Checks) {
    const TOPIC: &str = "hung jobs";
    const LOSS: &str = "so a hung job's report has only its threads' states";
    if !paths::in_libexec(PYTHON_READER).is_ok_and(|reader| reader.exists()) {
        let text = format!("libexec/gpuacct/{PYTHON_READER} is missing, {LOSS}");
        checks.warn(TOPIC, text, "install the package gpuacct");
    }
    if let Some(scope) = read::number(YAMA.as_ref()).filter(|&scope| scope > 0) {
        checks.warn(
            TOPIC,
            format!("Yama's ptrace_scope is {scope}, which keeps users from reading their own processes, {LOSS}"),
            "if your security rules allow it, set the sysctl kernel.yama.ptrace_scope = 0",
        );
    }
    checks.pass(TOPIC, "their Python stacks can be read");
}
