//! The child that sends the figures of all of a node's GPU jobs to the relays.
//!
//! Each message forks the relay's slurmd, so a node sends one, however many jobs it has.

use std::process::Stdio;
use std::time::Duration;

use gpuacct_delivery::helper;
use gpuacct_delivery::helper::Helper;
use gpuacct_failures::store;
use gpuacct_os::paths;
use gpuacct_protocol::live;
use gpuacct_protocol::message::{MAX_BYTES, SEND_LIMIT};
use gpuacct_protocol::relay::{Readings, ToRelay};
use gpuacct_protocol::running::{self, PackedFigures};
use gpuacct_slurm::Installation;
use gpuacct_slurm::libslurm::LibSlurm;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::state::State;
use crate::task::Task;

#[derive(Serialize, Deserialize)]
pub struct TellTask {
    pub slurm: Installation,
    pub node: String,
    pub relays: Vec<String>,
    pub period: Duration,
}

pub fn send(request: &TellTask) -> Result<(), Error> {
    let mut command = Helper::this_program().command(Task::Tell);
    request.slurm.set_environment(&mut command);
    let limit = SEND_LIMIT * (request.relays.len() as u32 + 1);
    Ok(helper::ask(command.stdout(Stdio::null()), request, limit)?)
}

pub fn tell_relays(TellTask { slurm, node, relays, period }: TellTask) -> Result<(), Error> {
    // A watcher that doesn't answer costs only its own job's figures.
    let figures = live::jobs().into_iter().filter(|&job| State::has_gpu_figures(job));
    let figures = figures.filter_map(|job| running::ask(job).ok());
    let mut room = MAX_BYTES as usize * 3 / 4;
    let fits = |reading: &PackedFigures| {
        room.checked_sub(reading.packed.len()).map(|left| room = left).is_some()
    };
    let jobs = figures.map(PackedFigures::of).filter(fits).collect();
    let json = serde_json::to_vec(&ToRelay::Readings(Readings {
        node,
        period_secs: period.as_secs(),
        jobs,
        failed: store::list(),
    }))?;
    let (library, socket) = (LibSlurm::open(&slurm)?, paths::relay_socket().display().to_string());
    let outcomes: Vec<_> =
        relays.iter().map(|relay| library.forward(relay, &socket, &json)).collect();
    Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
}
