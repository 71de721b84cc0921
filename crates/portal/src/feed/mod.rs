//! The threads that ask Slurm and the relay for news. They keep their own pace, whoever visits.

mod accounts;
mod history;
mod indexing;
mod last_day;
mod queue;
mod rivals;
mod slices;
mod studies;
mod study;
mod suspensions;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use gpuacct_os::{log, sys};

pub use self::accounts::EVENT_DAYS;
pub use self::studies::{FEWEST_USERS, STUDIED_DAYS, public_dates};
use crate::error::Error;
use crate::portal::{INDEX, Portal, QUEUE, READINGS};
use crate::store::{job_index, readings};

/// Together these hold a slice of the history, so that sacct need not wait for the index.
const LISTED_BATCHES: usize = 4;
const JUDGED_BATCHES: usize = 3;

/// Makes the files, and starts the threads.
pub fn start(portal: &Arc<Portal>) -> Result<(), Error> {
    let mut index = job_index::open(&portal.folder.join(INDEX))?;
    let queue = job_index::open(&portal.folder.join(QUEUE))?;
    let readings = readings::open(&portal.folder.join(READINGS))?;
    let (to_judge, listed) = mpsc::sync_channel(LISTED_BATCHES);
    let (to_write, judged) = mpsc::sync_channel(JUDGED_BATCHES);
    let mut lister = history::Lister::new(portal, to_judge)?;
    let mut studies = studies::Feed::new(portal.readers()?);
    let mut queue = queue::Feed {
        queue,
        readings,
        index: portal.readers()?.index,
        failed_gpus: None,
        asked_ms: 0,
    };
    // Indexing and the studies can take a core for minutes, and visitors should not wait for them.
    spawn(portal, "judge", move |portal| {
        sys::lower_own_priority();
        for news in listed {
            let _ = to_write.send(news.map(|batch| indexing::judge(portal, batch)));
        }
    })?;
    spawn(portal, "index", move |portal| {
        sys::lower_own_priority();
        for news in judged {
            match news {
                Ok(batch) => indexing::insist_on(portal, &mut index, &batch),
                Err(error) => portal.history.learn(Err(error)),
            }
        }
    })?;
    repeat(portal, "sacct", move |portal, _| lister.round(portal))?;
    repeat(portal, "squeue", move |portal, _| queue.round(portal))?;
    repeat(portal, "sacctmgr", accounts::of_slurmdbd)?;
    repeat(portal, "clusters", accounts::of_clusters)?;
    Ok(repeat(portal, "studies", move |portal, _| {
        sys::lower_own_priority();
        studies.round(portal);
    })?)
}

/// Each round is given its number.
fn repeat(
    portal: &Arc<Portal>,
    name: &str,
    mut round: impl FnMut(&Portal, u64) + Send + 'static,
) -> io::Result<()> {
    spawn(portal, name, move |portal| {
        for number in 0.. {
            let started = Instant::now();
            round(portal, number);
            thread::sleep(
                portal.site.refresh().checked_sub(started.elapsed()).unwrap_or(Duration::ZERO),
            );
        }
    })
}

/// Without one of its feeds the portal would show old figures as new, so it ends with it.
fn spawn(
    portal: &Arc<Portal>,
    name: &str,
    work: impl FnOnce(&Portal) + Send + 'static,
) -> io::Result<()> {
    let portal = portal.clone();
    let run = move || {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&portal)));
        log::warn("a feed has stopped, so the portal ends");
        std::process::exit(1);
    };
    thread::Builder::new().name(name.to_owned()).spawn(run).map(drop)
}
