//! The child that writes a report or a warning, as the user.

use std::fs::File;
use std::io::{self, Write};

use gpuacct_advice::{Extras, FileUsage, Hang, Quota, Report, TimeZone};
use gpuacct_config::{Config, Site};
use gpuacct_os::as_user::{Target, User};
use gpuacct_os::quota;
use gpuacct_protocol::Ended;
use gpuacct_protocol::idle::Sighting;
use gpuacct_record::Run;
use serde::{Deserialize, Serialize};

use super::components::{self, Component};
use super::place::Place;
use crate::Error;

#[derive(Serialize, Deserialize)]
pub struct ReportTask {
    pub user: User,
    /// The report goes to the first of these that takes it.
    pub places: Vec<Place>,
    /// These lines say what was wrong with the user's options.
    pub remarks: Vec<String>,
    pub order: Ended,
    /// The other components of a heterogeneous job, in their order.
    pub components: Vec<Component>,
    pub additions: Additions,
}

/// What only the report in the job's own output has.
#[derive(Serialize, Deserialize)]
pub struct Additions {
    /// This takes the place of the usual one.
    pub next_step: Option<String>,
    pub sightings: Vec<Sighting>,
}

pub fn run(
    ReportTask { user, places, mut remarks, order, components, additions }: ReportTask,
) -> Result<(), Error> {
    // The config is read while this process is still root, since the user may not be allowed to
    // read it.
    let config = Site::load().config;
    let (as_user, zone, mut known_quotas) = (user.assume()?, TimeZone::system(), None);
    let run = Run::of_record(order.job, order.record);
    let whole = components::whole_job(&run, components, &config, &zone);
    let report = Report { run: &run, config: &config, zone: &zone };
    let runs = whole.as_ref().map_or(std::slice::from_ref(&run), |whole| whole.runs());
    let hangs: Vec<_> = runs.iter().filter_map(|run| Hang::of(run, &config.advice)).collect();
    // The job may have had other hangs than the one that the report tells of.
    let is_of_hang = |sighting: &&Sighting| hangs.iter().any(|hang| hang.holds(sighting.time));
    let stacks =
        additions.sightings.iter().rfind(is_of_hang).map_or(&[][..], |sighting| &sighting.lines);
    let mut outcome = Ok(());
    for place in &places {
        outcome = match place.open(&as_user) {
            // The user has named a device or a pipe, and so wants no report.
            Ok(None) if matches!(place, Place::Chosen(Target::OwnFile(_))) => return Ok(()),
            Ok(None) => continue,
            Ok(Some(file)) => {
                let quotas = known_quotas.get_or_insert_with(|| quotas(&config, user.uid));
                let next_step = additions.next_step.as_deref();
                let extras = Extras { quotas, remarks: &remarks, stacks, next_step };
                let text = whole.as_ref().map(|whole| whole.text(&extras));
                append(file, &text.unwrap_or_else(|| report.text(&extras)))
            }
            Err(error) => Err(error),
        };
        match &outcome {
            Ok(()) => break,
            Err(error) => {
                remarks.insert(0, format!("The report could not go to its file: {error}."))
            }
        }
    }
    outcome
}

#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub user: User,
    pub places: Vec<Place>,
    pub text: String,
}

pub fn add_notice(Notice { user, places, text }: Notice) -> Result<(), Error> {
    let as_user = user.assume()?;
    let mut outcome = Err(Error::Refused("its output is not a plain file".to_owned()));
    for place in &places {
        outcome = match place.open(&as_user) {
            Ok(None) => continue,
            Ok(Some(file)) => append(file, &text),
            Err(error) => Err(error),
        };
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn append(mut file: File, report: &str) -> Result<(), Error> {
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
