//! dcgm-exporter's job mapping: a file named `GPU` or `GPU.INSTANCE`, with one job's id a line.

use std::path::Path;
use std::{fs, io};

use gpuacct_config::Config;
use gpuacct_gpu::Device;
use gpuacct_os::{files, log, paths};
use gpuacct_record::JobId;

use crate::writer::in_background;

pub fn name(device: &Device) -> String {
    match device.instance_id {
        Some(instance) => format!("{}.{instance}", device.index),
        None => device.index.to_string(),
    }
}

/// Adds the job to the files of those `names`, and drops each job that no longer runs here.
pub fn update(config: &Config, job: Option<JobId>, names: Vec<String>) {
    let Some(folder) = config.dcgm_job_map_dir.clone() else { return };
    in_background(move || {
        // The lock is on a file in /run, because any user could take and keep a lock on the folder
        // itself.
        let update = |_: &str| (None, update_in(&folder, job, &names));
        if let Err(error) =
            files::edit(&paths::in_run("job-map"), update).and_then(|updated| updated)
        {
            log::warn(format_args!("can't keep the job map in {}: {error}", folder.display()));
        }
    });
}

fn update_in(folder: &Path, job: Option<JobId>, names: &[String]) -> io::Result<()> {
    files::make_public_folder(folder)?;
    let is_a_gpus = |name: &String| name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let listed =
        files::list(folder).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    for name in listed.filter(is_a_gpus).chain(names.iter().cloned()).collect::<Vec<_>>() {
        let path = folder.join(&name);
        let is_plain = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
        let before = if is_plain { fs::read_to_string(&path)? } else { String::new() };
        let ids = before.lines().filter_map(|line| line.parse().ok().map(JobId));
        let others = ids.filter(|&id| Some(id) != job && paths::job_folder(id).exists());
        let ids = others.chain(job.filter(|_| names.contains(&name)));
        match ids.map(|id| format!("{id}\n")).collect::<String>() {
            after if after == before => {}
            after if after.is_empty() => fs::remove_file(&path)?,
            after => files::replace(&path, after.as_bytes())?,
        }
    }
    Ok(())
}
