//! On trial, a job's record goes to the log and to a file on the node, and nowhere else.
//!
//! The file has the form of `sacct -P`, so that the usual commands read it with `--from`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use gpuacct_advice::{Report, TimeZone, findings};
use gpuacct_delivery::{Error, look_up};
use gpuacct_os::{files, log, paths};
use gpuacct_protocol::{Ended, Pending};
use gpuacct_record::{Run, comment};

use super::ending::Ending;
use super::reporting;

const HEADER: &str = "JobID|Cluster|User|Account|Partition|State|Submit|Start|End|Timelimit|NodeList|AllocTRES|AdminComment\n";
/// slurmdbd is given these pauses to finish the job's row.
const PAUSES_MS: [u64; 6] = [0, 100, 300, 1000, 3000, 10_000];

pub fn keep(ending: &Ending, pending: &Pending) {
    let config = &ending.site.config;
    let Ended { job, record, .. } =
        reporting::order(ending, ending.description.clone(), pending, ended(ending, pending));
    let mut run = Run::of_record(job, record);
    let report = Report { run: &run, config, zone: &TimeZone::system() };
    let advice =
        findings(&run, &config.advice).into_iter().map(|finding| format!("{}.", finding.text));
    let gist: Vec<_> = report.verdict_lines().into_iter().chain(advice).collect();
    log::job(run.job.id, format_args!("trial: the report would say: {}", gist.join(" ")));
    let kept = row(&run, &ending.job.env.node_list)
        .and_then(|row| Ok(append(&row, config.spool_max_bytes).map_err(gpuacct_os::Error::Io)?));
    log::or_log(run.job.id, &format!("add the record to {}", paths::TRIAL), kept);
    // A line of the log has room only for the record's totals.
    run.record.shrink_to(0);
    log::job(run.job.id, format_args!("trial: the record would be: {}", run.record.to_json()));
}

fn ended(ending: &Ending, pending: &Pending) -> Option<Ended> {
    let mut tries = PAUSES_MS.into_iter().map(|ms| {
        thread::sleep(Duration::from_millis(ms));
        look_up(&ending.job.slurm, pending)
    });
    tries.find(|found| !matches!(found, Err(Error::NoRow | Error::NotEnded)))?.ok()
}

fn row(Run { job, record, .. }: &Run, node_list: &str) -> Result<String, Error> {
    let details = &record.gpuacct;
    let time = |secs: Option<i64>| secs.map_or("Unknown".to_owned(), |secs| secs.to_string());
    let counts = [
        ("cpu", job.cpus, ""),
        ("gres/gpu", details.gpus.filter(|&gpus| gpus > 0), ""),
        ("mem", details.hostmem_limit.map(|bytes| bytes >> 20), "M"),
        ("node", Some(details.nodes), ""),
    ];
    let tres = counts
        .into_iter()
        .filter_map(|(name, count, unit)| Some(format!("{name}={}{unit}", count?)));
    let fields = [
        job.label(),
        job.cluster.clone(),
        job.user.clone(),
        job.account.clone().unwrap_or_default(),
        job.partition.clone().unwrap_or_default(),
        job.state_name().unwrap_or_default(),
        time(job.submit),
        time(job.start),
        time(job.end),
        job.time_limit.clone().unwrap_or_default(),
        node_list.to_owned(),
        tres.collect::<Vec<_>>().join(","),
        comment::write("", record, None)?.unwrap_or_default(),
    ];
    Ok(fields.map(|field| field.replace(['|', '\n', '\r'], "?")).join("|") + "\n")
}

fn append(row: &str, max_bytes: u64) -> io::Result<()> {
    let path = Path::new(paths::TRIAL);
    path.parent().map(files::make_folder).transpose()?;
    let mut file = File::options().append(true).create(true).mode(0o600).open(path)?;
    file.lock()?;
    match file.metadata()?.len() {
        0 => file.write_all([HEADER, row].concat().as_bytes()),
        bytes if bytes < max_bytes => file.write_all(row.as_bytes()),
        _ => Err(io::Error::other("it has reached `spool.max_mib`")),
    }
}
