//! slurmdbd copies each record into its transaction table, which every user may read.

use gpuacct_slurm::privacy;
use gpuacct_slurm::sacctmgr::Settings;

use super::checks::{Checks, Level};
use super::host::{ANSWER_LIMIT, Host};

const TOPIC: &str = "privacy";
const NAMES: &str = "programs, software, labels and mount points";

pub fn check(host: &Host, checks: &mut Checks) {
    let settings = match Settings::ask(host.slurm.command("sacctmgr"), ANSWER_LIMIT) {
        Ok(settings) => settings,
        Err(error) => return checks.skip(TOPIC, error.to_string()),
    };
    check_names(host, checks);
    if settings.values("PurgeTXNAfter").any(|age| age == "none") {
        checks.warn(
            TOPIC,
            "slurmdbd keeps a second copy of every record for good, in its transaction table",
            "set PurgeTXNAfter in slurmdbd.conf, to 1month for example",
        );
    }
    checks.pass(TOPIC, "jobs are not private here, and slurmdbd purges its copies of records");
}

fn check_names(host: &Host, checks: &mut Checks) {
    if !nix::unistd::geteuid().is_root() {
        return checks.skip(TOPIC, "only root can find out whether jobs are private");
    }
    match (privacy::are_jobs_public(&host.slurm, ANSWER_LIMIT), host.config.record_names) {
        (Ok(Some(true)), _) => {}
        (Ok(Some(false)), Some(true)) => checks.warn(
            TOPIC,
            format!("in spite of PrivateData, any user can read each job's {NAMES} with `sacctmgr show transaction`"),
            "remove record.names = true to keep those out of records",
        ),
        (Ok(Some(false)), _) => checks.add(
            Level::Ok,
            TOPIC,
            format!("jobs are private here, so records have no {NAMES}; any user can read their figures and nodes with `sacctmgr show transaction`"),
            "",
        ),
        (Ok(None), _) => checks.skip(TOPIC, "no recent job can show whether jobs are private"),
        (Err(error), None) => checks.warn(
            TOPIC,
            format!("it can't be told whether jobs are private, so records have no {NAMES}: {error}"),
            "let the user nobody run sacct, or set record.names",
        ),
        (Err(error), Some(_)) => {
            checks.skip(TOPIC, format!("it can't be told whether jobs are private: {error}"))
        }
    }
}
