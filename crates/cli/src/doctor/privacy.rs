//! slurmdbd copies each record into its transaction table, which every user may read.

use gpuacct_slurm::sacctmgr::Settings;

use super::checks::Checks;
use super::host::{ANSWER_LIMIT, Host};

const TOPIC: &str = "privacy";

pub fn check(host: &Host, checks: &mut Checks) {
    let settings = match Settings::ask(host.slurm.command("sacctmgr"), ANSWER_LIMIT) {
        Ok(settings) => settings,
        Err(error) => return checks.skip(TOPIC, error.to_string()),
    };
    if settings.has_private_jobs() {
        let text = "in spite of PrivateData, any user can read every record with `sacctmgr show transaction`";
        if host.config.record_names {
            checks.warn(
                TOPIC,
                text,
                "set record.names = false to keep programs and labels out of records",
            );
        } else {
            checks.warn(TOPIC, format!("{text}, though without programs and labels"), "");
        }
    }
    if settings.values("PurgeTXNAfter").any(|age| age == "none") {
        checks.warn(
            TOPIC,
            "slurmdbd keeps a second copy of every record for good, in its transaction table",
            "set PurgeTXNAfter in slurmdbd.conf, to 1month for example",
        );
    }
    checks.pass(TOPIC, "jobs are not private here, and slurmdbd purges its copies of records");
}
