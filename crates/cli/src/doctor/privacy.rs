//! slurmdbd copies each record into its transaction table, which every user may read.

use gpuacct_slurm::child;

use super::checks::Checks;
use super::host::{ANSWER_LIMIT, Host};

const TOPIC: &str = "privacy";

pub fn check(host: &Host, checks: &mut Checks) {
    let mut sacctmgr = host.slurm.command("sacctmgr");
    let shown = match child::run(sacctmgr.args(["show", "config"]), &[], ANSWER_LIMIT) {
        Ok(shown) => String::from_utf8_lossy(&shown).into_owned(),
        Err(error) => return checks.skip(TOPIC, error.to_string()),
    };
    // slurm.conf's settings come first, and then slurmdbd's.
    let values = |key: &'static str| {
        let settings = shown.lines().filter_map(|line| line.split_once('='));
        settings
            .filter(move |(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim().to_lowercase())
    };
    if values("PrivateData").any(|hidden| hidden.split(',').any(|kind| kind == "jobs")) {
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
    if values("PurgeTXNAfter").any(|age| age == "none") {
        checks.warn(
            TOPIC,
            "slurmdbd keeps a second copy of every record for good, in its transaction table",
            "set PurgeTXNAfter in slurmdbd.conf, to 1month for example",
        );
    }
    checks.pass(TOPIC, "jobs are not private here, and slurmdbd purges its copies of records");
}
