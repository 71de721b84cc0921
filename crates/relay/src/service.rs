//! Starts the relay's parts, and sorts what nodes send.

use std::convert::Infallible;
use std::fs::File;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_config::Site;
use gpuacct_delivery::helper::Helper;
use gpuacct_os::{at, files, log, paths};
use gpuacct_protocol::inbox::Inbox;
use gpuacct_protocol::relay::ToRelay;
use gpuacct_slurm::{Installation, cluster, conf};

use crate::board::Board;
use crate::failures::Failures;
use crate::requests::{Asked, RequestServer};
use crate::rights::Rights;
use crate::{Error, query_server};

const TIDY_EVERY: Duration = Duration::from_secs(30);

/// Returns only if the relay can't start.
pub fn run() -> Result<Infallible, Error> {
    log::panics();
    let config = Site::load_and_complain().config;
    let mut slurm = Installation::find(config.slurm_prefix.as_deref(), None);
    slurm.conf = conf::find_slurm_conf(&slurm.prefix);
    let path = slurm.conf.clone().unwrap_or_else(|| "/etc/slurm/slurm.conf".into());
    let slurm_conf = conf::read_slurm_conf(&path).map_err(at(&path))?;
    let (listed, short) = cluster::names_of_this_host(&slurm_conf);
    let name = listed.unwrap_or(short);
    if !config.relay.hosts.contains(&name) {
        return Err(Error::NotListed(name));
    }
    let _only_one = lock()?;
    let board = Arc::new(Mutex::new(Board::default()));
    let slurm_user = conf::setting(&slurm_conf, "SlurmUser").map(str::to_owned);
    let failures = Arc::new(Failures::load(paths::RELAYED_FAILURES.into()));
    let (helper, failed) = (Helper::in_libexec()?, failures.clone());
    let requests =
        RequestServer { slurm: slurm.clone(), helper, failures: failed.clone() }.open()?;
    let listener = query_server::listen()?;
    let (shown, rights) = (board.clone(), Rights::new(slurm, slurm_user));
    thread::Builder::new()
        .spawn(move || query_server::serve(&listener, &shown, &failed, &rights))?;
    let mut inbox = Inbox::at(paths::relay_socket())?;
    log::warn(format_args!("the relay on {name} is ready"));
    let mut tidied = Instant::now();
    loop {
        inbox.wait(tidied + TIDY_EVERY);
        let messages = inbox.take();
        let mut board = board.lock().unwrap_or_else(PoisonError::into_inner);
        for (message, _) in messages {
            match message {
                ToRelay::Readings(mut readings) => {
                    let failed = readings.failed.take();
                    if let Some(Err(error)) = failed.map(|gpus| failures.put(&readings.node, gpus))
                    {
                        log::once("failures", format_args!("can't save the failed GPUs: {error}"));
                    }
                    board.put(readings, Instant::now());
                }
                ToRelay::Request { request, from, token } => {
                    // A node that gets no reply keeps its record, and tries again.
                    if requests.try_send(Asked { request, from, token }).is_err() {
                        log::once("busy", "the relay has more requests than it can take");
                    }
                }
            }
        }
        if tidied.elapsed() >= TIDY_EVERY {
            tidied = Instant::now();
            board.tidy(tidied);
        }
    }
}

fn lock() -> Result<File, Error> {
    let path = paths::in_run("relay.lock");
    let lock = files::make_folder(paths::RUN.as_ref()).and_then(|()| File::create(&path));
    let lock = lock.map_err(at(&path))?;
    lock.try_lock().map_err(|_| Error::AlreadyRuns)?;
    Ok(lock)
}
