//! `gpuacct faults`

use std::io::Write;

use clap::Args;
use gpuacct_failures::store;
use gpuacct_protocol::failed::FailedGpu;
use gpuacct_protocol::relay::Question;
use gpuacct_record::JobId;
use gpuacct_views::faults::Faults;
use gpuacct_views::suspects::Suspects;

use crate::error::Error;
use crate::selection::Whose;
use crate::site::Site;
use crate::{relay, tables, this_node};

#[derive(Args)]
#[group(id = "faults")]
pub struct Options {
    /// Also the faults that programs caused, the unclear ones, and the errors in jobs' output
    #[arg(long)]
    all: bool,
    /// Rank the nodes on which jobs fail most often, with what a repair ticket needs
    #[arg(long, conflicts_with = "all")]
    suspects: bool,
    #[command(flatten)]
    table: tables::Options,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { all, suspects, table: table @ tables::Options { selection, .. } } = options;
    if *suspects {
        let mut suspects = Suspects::default();
        table.check(suspects.table())?;
        selection.each(site, Whose::Everyones, |job| suspects.add(job))?;
        return table.print(
            suspects.table(),
            &format!("No node is suspect {}.", selection.period()),
            site,
            out,
        );
    }
    let mut faults = Faults::new(*all);
    table.check(faults.table())?;
    let listed = selection.each(site, Whose::Everyones, |job| faults.add(job));
    let (mut failed, note) =
        if selection.is_of_all_jobs_until_now() { failed_now(site) } else { Default::default() };
    failed.retain(|gpu| selection.filter.keeps_node(&gpu.fault.node));
    // The nodes know of these without slurmdbd.
    if failed.is_empty() {
        listed?;
        return print(faults, note, table, site, out);
    }
    let cluster = this_node::find(&site.config).cluster;
    failed.iter().for_each(|gpu| faults.add_failed_now(&cluster, gpu, &site.zone));
    print(faults, note, table, site, out).and(listed)
}

fn print(
    faults: Faults,
    note: Option<String>,
    options: &tables::Options,
    site: &Site,
    out: &mut impl Write,
) -> Result<(), Error> {
    let (mut table, selection) = (faults.table(), &options.selection);
    table.notes.extend(note);
    let if_empty = format!("No such fault was recorded {}.", selection.period());
    options.print(table, &if_empty, site, out)
}

/// Asks the relay on this host. Without one, root gets this node's own.
fn failed_now(site: &Site) -> (Vec<FailedGpu>, Option<String>) {
    // No job has the id 0, so the answer has no figures.
    match relay::ask(&Question { everyones: true, jobs: vec![JobId(0)] }, site) {
        Ok(answer) => (answer.heading.failed_gpus, None),
        Err(error) => {
            let note = match error {
                Error::NoRelay => None,
                Error::RelayElsewhere(hosts) => {
                    Some(format!("To see which GPUs are failed now, run this on {hosts}."))
                }
                error => Some(format!("Which GPUs are failed now is unknown: {error}.")),
            };
            (store::list().unwrap_or_default().gpus, note)
        }
    }
}
