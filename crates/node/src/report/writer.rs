//! The child that writes a report, as the user.

use std::io::{self, Write};

use gpuacct_record::Run;
use gpuacct_report::{Report, TimeZone};
use serde::{Deserialize, Serialize};

use super::quota;
use crate::Error;
use crate::as_user::{Target, User};
use crate::message::ReportOrder;
use crate::site::Site;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub user: User,
    pub target: Target,
    pub order: ReportOrder,
}

pub fn run(Request { user, target, order }: Request) -> Result<(), Error> {
    // The user may not be allowed to read it.
    let config = Site::load().config;
    let Some(mut file) = user.assume()?.append(&target)? else { return Ok(()) };
    let quotas = quota::read_all(&config.quota_file_systems, user.uid, config.deadlines.quota);
    let run = Run::of_record(order.job, order.booking, order.record);
    let report = Report { run: &run, config: &config, zone: &TimeZone::system() }.text(&quotas);
    // The job's last line may have no end.
    let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
    file.write_all(format!("{gap}{report}").as_bytes())?;
    // A network file system tells of a full disk only now.
    Ok(nix::unistd::close(file).map_err(io::Error::from)?)
}
