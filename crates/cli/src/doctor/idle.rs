//! Whether the policy for idle jobs can do what the site has asked for.

use gpuacct_advice::format::duration;
use gpuacct_slurm::conf;

use super::checks::Checks;
use super::host::Host;

const TOPIC: &str = "idle jobs";

pub fn check(host: &Host, checks: &mut Checks) {
    let (config, terms) = (&host.config, host.config.idle.all_terms());
    let Some(soonest) = terms.iter().map(|terms| terms.warn_secs).min() else { return };
    for name in config.idle.partitions() {
        let mut known = host.slurm_conf.iter().filter_map(|line| line.get("PartitionName"));
        if !known.any(|known| known.eq_ignore_ascii_case(name)) {
            checks.fail(
                TOPIC,
                format!("[idle] names the partition {name:?}, and slurm.conf doesn't"),
                "correct the name",
            );
        }
    }
    let cancels =
        terms.iter().filter(|terms| !terms.dry_run).filter_map(|terms| terms.cancel_secs).min();
    if cancels.is_some() && !conf::uses_cgroups(&host.slurm_conf) {
        checks.warn(TOPIC, "without cgroups, a job that loads data can't be told from an idle one, so jobs are only warned", "use Slurm's cgroup plugins");
    }
    let has_no_way = host.runs_jobs && (config.relay.hosts.is_empty() || host.is_relay());
    if let Some(path) = config.mail.sendmail.as_ref().filter(|path| has_no_way && !path.exists()) {
        checks.warn(
            TOPIC,
            format!("{} is missing, so no warning is mailed", path.display()),
            "install a mailer here or on a relay's host",
        );
    }
    let action = match cancels {
        _ if config.trial || terms.iter().all(|terms| terms.dry_run) => {
            "this is a dry run, which only records".to_owned()
        }
        Some(secs) => format!(
            "they are warned after {} and cancelled after {} at the soonest",
            duration(soonest),
            duration(secs)
        ),
        None => format!(
            "they are warned after {} at the soonest, and never cancelled",
            duration(soonest)
        ),
    };
    checks.pass(TOPIC, action);
}
