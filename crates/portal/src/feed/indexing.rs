//! Puts sacct's batches into the index. One thread judges a batch while another writes the last.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpuacct_config::Config;
use gpuacct_os::log;
use gpuacct_record::Job;
use gpuacct_views::node_models::NodeModels;
use gpuacct_views::parallel;
use rusqlite::Connection;

use super::history::{Batch, earliest};
use super::slices::Progress;
use crate::error::Error;
use crate::portal::{Portal, Reach};
use crate::site::now;
use crate::store::entry::Entry;
use crate::store::job_index::{self, Indexer};
use crate::store::stored::{Stored, first_key_at};
use crate::store::{database, retention};

pub struct Entries {
    entries: Vec<Entry>,
    /// They were worked out under these settings.
    config: Arc<Config>,
}

pub fn judge(portal: &Portal, Batch { jobs, progress, asked }: Batch) -> Batch<Entries> {
    let (config, mut entries) = (portal.site.config(), Vec::with_capacity(jobs.len()));
    let (mut models, mut unnamed) = (NodeModels::clone(&portal.models.get()), Vec::new());
    parallel::map_in_order(
        |pass_on| jobs.iter().for_each(pass_on),
        |stored| (stored, Entry::of(stored, &config, &portal.site.zone)),
        |(stored, mut entry)| {
            match entry.models.take() {
                Some(own) => models.add_all(&own),
                None => unnamed.push((entries.len(), stored)),
            }
            entries.push(entry);
        },
    );
    if models != *portal.models.get() {
        portal.models.learn_and_save(Ok::<_, Error>(models));
    }
    let model_of = model_finder(portal);
    for (place, stored, gpu_type) in unnamed
        .into_iter()
        .filter_map(|(place, stored)| Some((place, stored, model_of(&stored.job)?)))
    {
        let job = Job { gpu_type: Some(gpu_type), ..stored.job.clone() };
        entries[place] = Entry::of(&Stored { job, ..stored.clone() }, &config, &portal.site.zone);
    }
    entries.sort_by_key(|entry| entry.key);
    Batch { jobs: Entries { entries, config }, progress, asked }
}

/// Finds the model of a job's nodes, by Slurm's types or else by other jobs' records.
pub fn model_finder(portal: &Portal) -> impl Fn(&Job) -> Option<String> {
    let (mut by_slurm, by_records) = (NodeModels::default(), portal.models.get());
    portal
        .clusters()
        .iter()
        .for_each(|cluster| by_slurm.add_nodes(&cluster.name(), &cluster.nodes.get()));
    move |job| by_slurm.of_job(job).or_else(|| by_records.of_job(job))
}

/// A later batch would vouch for this one's jobs, so it is tried until it is in.
pub fn insist_on(portal: &Portal, index: &mut Connection, batch: &Batch<Entries>) {
    let removed_before = loop {
        match enter(portal, index, batch) {
            Ok(floor) => break floor,
            Err(error) => {
                let cure = if database::is_damage(&error) {
                    "; start the portal with --rebuild"
                } else {
                    ""
                };
                portal.history.learn(Err(format!("can't write the index: {error}{cure}")));
                std::thread::sleep(portal.site.refresh());
            }
        }
    };
    if let Some(Progress { oldest, again, missing_since, .. }) = batch.progress {
        let is_whole = oldest <= earliest(portal) || Some(oldest) <= removed_before;
        let oldest = oldest.max(removed_before.unwrap_or(0));
        let reach =
            Reach { oldest, is_whole, lacking_before: again, missing_since, removed_before };
        portal.history.learn_and_save(Ok::<_, Error>(reach));
    }
}

/// Gives the time before which the index now takes no job.
fn enter(
    portal: &Portal,
    index: &mut Connection,
    batch: &Batch<Entries>,
) -> rusqlite::Result<Option<i64>> {
    let (Entries { entries, config }, transaction) = (&batch.jobs, index.transaction()?);
    let db = &*transaction;
    let (indexer, rules) = (Indexer { db, config, zone: &portal.site.zone }, rules(config, portal));
    let judged_by = job_index::mark::<String>(db, "rules")?;
    let is_outdated = judged_by.as_ref() != Some(&rules);
    if is_outdated {
        if judged_by.is_some() {
            log::warn("the settings or the program have changed, so all jobs are judged anew");
        }
        indexer.judge_anew()?;
        job_index::set_mark(db, "rules", &rules)?;
    }
    let lowest_key = retention::floor(db)?.map_or(0, first_key_at);
    let changed =
        indexer.put(&entries[entries.partition_point(|entry| entry.key < lowest_key)..], now())?;
    // Visitors learn of the removed days with the progress.
    if batch.progress.is_some() {
        retention::trim(&indexer, now())?;
    }
    let floor = retention::floor(db)?;
    job_index::note_asked(db, &batch.asked, now())?;
    batch.progress.iter().try_for_each(|progress| job_index::set_mark(db, "progress", progress))?;
    let mut running = portal.running.change();
    transaction.commit()?;
    entries.iter().for_each(|entry| drop(running.remove(&(entry.raw_id, entry.start))));
    portal.changes.fetch_add(changed as u64 + u64::from(is_outdated), Ordering::Relaxed);
    Ok(floor)
}

/// Names all that an entry depends on besides its job. Another build may have other findings.
fn rules(config: &Config, portal: &Portal) -> String {
    let program =
        std::fs::metadata("/proc/self/exe").map(|file| (file.len(), file.modified().ok()));
    let zone = &portal.site.zone;
    let offsets = [0, 182]
        .map(|days| zone.to_offset(jiff::Timestamp::constant(1_800_000_000 + days * 86_400, 0)));
    format!("{:?}", (&config.advice, &config.rates, zone.iana_name(), offsets, program.ok()))
}
