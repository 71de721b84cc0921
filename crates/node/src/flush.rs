//! `gpuacct flush`: delivers the records that wait in this node's spool.

use std::path::PathBuf;

use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;
use gpuacct_delivery::spool::Spool;
use gpuacct_delivery::{Courier, Error};
use gpuacct_export::{health, job_map};
use gpuacct_protocol::Pending;

use crate::recheck;

/// Tries every entry, and tells `outcome` of each. Returns how many still wait.
pub fn flush(mut outcome: impl FnMut(&PathBuf, Result<Pending, Error>)) -> Result<usize, Error> {
    let site = Site::load_and_complain();
    let config = &site.config;
    // After a crash of the node, this may be the first of gpuacct to run.
    health::refresh(config);
    job_map::update(config, None, Vec::new());
    gpuacct_export::settle();
    let helper = Helper::in_libexec().map_err(gpuacct_os::Error::Io)?;
    gpuacct_failures::tell(&site, &helper);
    if !site.may_write() {
        return if Spool::of_node(config).waiting() > 0 { Err(Error::Held) } else { Ok(0) };
    }
    let mut failures = 0;
    let courier = Courier { config, route: &helper };
    // A timer's unit kills what its command leaves running, so the checks that are due are made here.
    gpuacct_delivery::recheck::run(&courier);
    let left = courier.flush(|path, delivered| {
        failures += u64::from(!matches!(delivered, Ok(_) | Err(Error::InHand)));
        outcome(path, delivered);
    });
    recheck::start(&helper);
    health::update(config, move |health| health.failed_deliveries += failures);
    gpuacct_export::settle();
    Ok(left)
}
