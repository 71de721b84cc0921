//! `gpuacct replay`

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gpuacct_advice::{Extras, Report, format};
use gpuacct_gpu::Meter;
use gpuacct_gpu::trace::{Measurement, Replay};
use gpuacct_record::Job;
use gpuacct_slurm::listing::saved_run;

use crate::command_ending::CommandEnding;
use crate::error::{Error, at, say};
use crate::selftest;
use crate::site::Site;
use crate::traces::Ending;

/// A trace names neither its command, nor its user or host.
const NAME: &str = "traced";
const NODE: &str = "host";

#[derive(Args)]
pub struct Options {
    /// A file that `run --trace` or `selftest --trace` wrote
    file: PathBuf,
    /// Every GPU and figure, and the account of the GPU time
    #[arg(long)]
    all: bool,
    /// Print the JSON that the traced command gives with --json
    #[arg(long, conflicts_with = "all")]
    json: bool,
}

pub fn run(options: &Options, site: Site, out: &mut impl Write) -> Result<(), Error> {
    let path = &options.file;
    let file = File::open(path).map_err(at(path))?;
    let Replay { measurements, is_full } = Replay::<Ending>::of(file).map_err(at(path))?;
    let mut loads = Vec::new();
    for Measurement { meter, ending } in measurements {
        match (ending, meter) {
            (Ending::Command(ending), meter) => {
                return command(ending, meter.as_ref(), is_full, options, site, out);
            }
            (Ending::Load(load), Some(meter)) if !is_full => loads.push((load, meter)),
            (Ending::Load(_) | Ending::FailedTest, _) => {}
        }
    }
    let [waiting, working] = <[_; 2]>::try_from(loads).map_err(|_| at(path)(Error::HalfATest))?;
    if !options.json {
        // The trace is somebody else's file.
        writeln!(out, "{}\n", format::ascii(&waiting.0.tested.to_string(), 200))?;
    }
    selftest::conclude(waiting, working.1, options.json, out)
}

fn command(
    mut ending: CommandEnding,
    meter: Option<&Meter>,
    is_full: bool,
    options: &Options,
    Site { mut config, zone, .. }: Site,
    out: &mut impl Write,
) -> Result<(), Error> {
    ending.check().map_err(at(&options.file))?;
    if is_full {
        ending.stop_at_last_reading(meter);
        say(
            "the trace stopped at its size limit, so these figures are of the command's start alone",
        );
    }
    ending.thresholds.set_in(&mut config.advice);
    let (name, cluster) = (Some(NAME.to_owned()), "an unnamed host".to_owned());
    let run = ending.run(Job { name, cluster, ..Job::default() }, NODE, meter);
    let report = Report { run: &run, config: &config, zone: &zone };
    let text = match (options.json, options.all) {
        (true, _) => saved_run::to_json(&run),
        (_, true) => report.full_text(),
        _ => report.text(&Extras::default()),
    };
    Ok(out.write_all(text.as_bytes())?)
}
