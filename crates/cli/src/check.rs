//! `gpuacct check`. A health check drains by its exit status, so that is 1 only for a failed GPU.

use std::cell::Cell;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use clap::Args;
use gpuacct_advice::TimeZone;
use gpuacct_advice::format::name;
use gpuacct_config::Site;
use gpuacct_failures::memory::Survey;
use gpuacct_failures::{News, update};
use gpuacct_gpu::{Condition, vendors};
use gpuacct_os::{child, clock, files, paths};
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_slurm::cgroup;
use gpuacct_views::failed;

use crate::error::{Error, say};
use crate::output::Format;
use crate::this_node;

/// Without persistence mode, each GPU takes a second or so to open.
const DRIVER_LIMIT: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Options {
    /// Also drain this node, if the settings under [faults] allow that
    #[arg(long)]
    drain: bool,
    /// Forget that this GPU has failed. Give its index, its PCI address or `all`
    #[arg(long, value_name = "GPU", conflicts_with = "drain")]
    clear: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<(), Error> {
    let is_root = nix::unistd::geteuid().is_root();
    if !is_root && (options.drain || options.clear.is_some()) {
        return Err(Error::ClearingNeedsRoot);
    }
    let (site, news) = (Site::load(), News { survey: survey(), ..News::default() });
    let (node, faults) = (this_node::find(&site.config), options.drain.then(|| site.faults()));
    let is_named = |gpu: &FailedGpu| {
        let names = [
            Some("all".to_owned()),
            gpu.fault.gpu.map(|index| index.to_string()),
            gpu.ticket.pci.clone(),
        ];
        options.clear.as_ref().is_some_and(|word| names.contains(&Some(word.to_lowercase())))
    };
    let failed = if is_root {
        let was_found = Cell::new(false);
        let outcome = update(&node, &news, faults.as_ref(), |gpu| {
            was_found.set(was_found.get() || is_named(gpu));
            is_named(gpu)
        });
        let unknown = options
            .clear
            .clone()
            .filter(|word| !was_found.get() && !word.eq_ignore_ascii_case("all"));
        if let Some(word) = unknown {
            say(format_args!(
                "no failed GPU here is called {word}; give its index, its PCI address or `all`"
            ));
        }
        if let Err(error) = gpuacct_node::announce::start_if_due(&site) {
            say(format_args!("can't tell staff or the relays: {error}"));
        }
        outcome.failed
    } else {
        say(
            "only root sees the failures that this node remembers; this is what the driver says now",
        );
        gpuacct_failures::by_survey_alone(&node, news.survey.as_ref())
    };
    if failed.iter().any(is_named) {
        say("a GPU can't be cleared while its driver refuses it or asks for a reset");
    }
    let zone = &TimeZone::system();
    // A reader that has gone must not make a sound node look ill.
    let _ = if options.format.is_for_people() {
        failed
            .iter()
            .try_for_each(|gpu| Ok(writeln!(out, "{}", name(&failed::line(gpu, zone), 400))?))
    } else {
        options.format.print(&failed::table(&failed), "", zone, out)
    };
    if failed.is_empty() { Ok(()) } else { Err(Error::SomeFailed(failed.len() as u64, "GPU")) }
}

/// A driver that is missing or doesn't answer names no GPU, so none is blamed for that.
fn survey() -> Option<Survey> {
    let ask = || -> Result<_, Box<dyn std::error::Error>> {
        if cgroup::of_process(std::process::id()).is_some() {
            return Err("inside a job, the driver may show only that job's GPUs".into());
        }
        let mut probe = Command::new(std::env::current_exe()?);
        let json = child::run(probe.arg("check-probe"), &[], DRIVER_LIMIT)?;
        match serde_json::from_slice(&json)? {
            Err(gpuacct_gpu::Error::NoDriver(_)) if !vendors::of_this_host().has_driver() => {
                Ok(None)
            }
            answer => Ok(Some(answer?)),
        }
    };
    ask().inspect_err(|error| say(format_args!("the driver was not heard: {error}"))).ok()?
}

/// Runs in a process of its own, since the driver may hang.
pub fn probe(out: &mut impl Write) -> Result<(), Error> {
    // A probe that is stuck in the driver keeps the later ones out, which can still be killed.
    let _only_one = files::lock(&paths::in_run("probe.lock"));
    let uptime_ms = clock::uptime().as_millis() as u64;
    let survey = vendors::of_this_host().open().and_then(|library| {
        let mut driver = library.driver();
        let gpus =
            driver.devices().map(|inventory| Condition::of_all(&inventory, &mut *driver, true));
        drop(driver);
        library.close();
        Ok(Survey { gpus: gpus?, uptime_ms })
    });
    Ok(crate::output::json(&survey, out)?)
}
