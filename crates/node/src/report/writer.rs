//! The child that writes a report, as the user.

use std::io::{self, Write};

use gpuacct_config::Config;
use gpuacct_os::as_user::{Target, User};
use gpuacct_os::quota;
use gpuacct_protocol::Error;
use gpuacct_protocol::message::ReportOrder;
use gpuacct_record::Run;
use gpuacct_report::{FileUsage, Quota, Report, TimeZone};
use serde::{Deserialize, Serialize};

use crate::site::Site;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub user: User,
    pub target: Target,
    pub order: ReportOrder,
}

pub fn run(Request { user, target, order }: Request) -> Result<(), Error> {
    // The config is read while this process is still root, since the user may not be allowed to
    // read it.
    let config = Site::load().config;
    let Some(mut file) = user.assume()?.append(&target)? else { return Ok(()) };
    let quotas = quotas(&config, user.uid);
    let run = Run::of_record(order.job, order.booking, order.record);
    let report = Report { run: &run, config: &config, zone: &TimeZone::system() }.text(&quotas);
    // The job's last line may lack its line break.
    let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
    file.write_all(format!("{gap}{report}").as_bytes())?;
    // A network file system reports a full disk only when the file is closed.
    Ok(nix::unistd::close(file).map_err(io::Error::from)?)
}

fn quotas(config: &Config, uid: u32) -> Vec<Quota> {
    let answers = quota::read_all(&config.quota_file_systems, uid, config.deadlines.quota);
    let quotas = config.quota_file_systems.iter().zip(answers).map(|(path, answer)| {
        let usage = answer.map(|quota::FileUsage { files, limit }| FileUsage { files, limit });
        let usage = usage.map_err(|unknown| unknown.to_string());
        Quota { file_system: path.display().to_string(), usage }
    });
    quotas.collect()
}
