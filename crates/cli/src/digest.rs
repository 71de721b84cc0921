//! `gpuacct digest`

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use gpuacct_config::DigestSettings;
use gpuacct_review::digest::{self, Digest, Note};
use gpuacct_slurm::sacctmgr;

use crate::error::{Error, at, say};
use crate::mail::{Envelope, is_plain_name};
use crate::output::Format;
use crate::selection::{Selection, Whose};
use crate::site::Site;

#[derive(Args)]
pub struct Options {
    /// Write each note to USER.eml in this folder, for `sendmail -t` [default: print them all]
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["json", "csv"])]
    output: Option<PathBuf>,
    /// Only for users whose wasteful jobs left at least so many GPU-hours unused
    #[arg(long, value_name = "HOURS", default_value_t = 1.0)]
    min_hours: f64,
    /// Only for users who wasted at least this share of their measured GPU time [default: digest.min_wasted_pct, or else more than is efficient]
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u64).range(..=100))]
    min_wasted_pct: Option<u64>,
    /// Send these users neither notes nor copies
    #[arg(long, value_name = "USERS", value_delimiter = ',')]
    exclude_users: Vec<String>,
    /// Leave out the jobs of these accounts
    #[arg(long, value_name = "ACCOUNTS", value_delimiter = ',')]
    exclude_accounts: Vec<String>,
    /// Leave out the jobs in these partitions
    #[arg(long, value_name = "PARTITIONS", value_delimiter = ',')]
    exclude_partitions: Vec<String>,
    /// Leave out the jobs with these QOS
    #[arg(long, value_name = "QOS", value_delimiter = ',')]
    exclude_qos: Vec<String>,
    /// Copy each note to the coordinators of the account in which its user wasted the most
    #[arg(long)]
    copy_coordinators: bool,
    /// Copy nobody, whatever digest.copy_coordinators says
    #[arg(long, conflicts_with = "copy_coordinators")]
    no_copies: bool,
    #[command(flatten)]
    envelope: Envelope,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

impl Options {
    /// The exclusions are added to the site's, and the other options replace the site's.
    fn laid_over(&self, site: &DigestSettings) -> DigestSettings {
        let both = |sites: &[String], own: &[String]| [sites, own].concat();
        DigestSettings {
            min_wasted_pct: self.min_wasted_pct.or(site.min_wasted_pct),
            exclude_users: both(&site.exclude_users, &self.exclude_users),
            exclude_accounts: both(&site.exclude_accounts, &self.exclude_accounts),
            exclude_partitions: both(&site.exclude_partitions, &self.exclude_partitions),
            exclude_qos: both(&site.exclude_qos, &self.exclude_qos),
            copy_coordinators: self.copy_coordinators || site.copy_coordinators && !self.no_copies,
            ..site.clone()
        }
    }
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { selection, format, min_hours, envelope, .. } = options;
    // A mail can't be taken back, so a mistyped exclusion must not be passed over.
    if !site.has_read("digest") {
        return Err(Error::BadDigestSettings);
    }
    let settings = options.laid_over(&site.config.staff.digest);
    let coordinators = settings.copy_coordinators.then(|| coordinators(site)).transpose()?;
    let advice = &site.config.advice;
    let mut digest = Digest::new(settings, advice, coordinators.clone().unwrap_or_default());
    selection.each(site, Whose::Everyones, |job| digest.add(&job, advice))?;
    if let Some(column) = digest.missing_column().filter(|_| selection.origin.from.is_some()) {
        return Err(Error::ExclusionNeeds(column));
    }
    let mut notes = digest.notes((min_hours * 3600.0).ceil() as u64, &selection.period());
    if let Some(coordinators) = &coordinators {
        warn_of_unlisted_accounts(&notes, coordinators);
    }
    if !format.is_for_people() {
        return Ok(format.print(&digest::table(&notes), "", &site.zone, out)?);
    }
    for note in notes.extract_if(.., |note| !is_plain_name(&note.user)) {
        say(format_args!(
            "no note for {:?}, which is neither an address nor a file's name",
            note.user
        ));
    }
    if notes.is_empty() {
        let (pct, period) = (digest.min_wasted_pct(), selection.period());
        say(format_args!(
            "nobody wasted {min_hours} GPU-hours and {pct} % of their GPU time {period}"
        ));
    }
    let Some(folder) = &options.output else {
        let messages: Vec<_> = notes.iter().map(|note| envelope.message(note)).collect();
        return Ok(out.write_all(messages.join("\n\n").as_bytes())?);
    };
    write_files(&notes, envelope, folder, out)
}

fn coordinators(site: &Site) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let listed = sacctmgr::coordinators(site.slurm("sacctmgr"), site.config.deadlines.listing);
    let mut listed = listed.map_err(Error::Coordinators)?;
    let odd =
        listed.values_mut().flat_map(|users| users.extract_if(.., |user| !is_plain_name(user)));
    for user in odd.collect::<BTreeSet<_>>() {
        say(format_args!("no copy for {user:?}, which is not an address"));
    }
    Ok(listed)
}

/// Under `PrivateData=accounts`, sacctmgr leaves accounts out and doesn't say so.
fn warn_of_unlisted_accounts(notes: &[Note], listed: &BTreeMap<String, Vec<String>>) {
    for Note { user, account, .. } in notes {
        match account {
            Some(account) if listed.contains_key(account) => {}
            Some(account) => say(format_args!(
                "no copy of {user}'s note, since sacctmgr shows you no account {account}"
            )),
            None => say(format_args!("no copy of {user}'s note, since its account is unknown")),
        }
    }
}

fn write_files(
    notes: &[Note],
    envelope: &Envelope,
    folder: &Path,
    out: &mut impl Write,
) -> Result<(), Error> {
    fs::create_dir_all(folder).map_err(at(folder))?;
    for note in notes {
        let path = folder.join(format!("{}.eml", note.user));
        fs::write(&path, envelope.message(note)).map_err(at(&path))?;
    }
    // The list is printed only after the files are written, so that a closed pipe costs no note.
    Ok(notes.iter().try_for_each(|note| writeln!(out, "{}/{}.eml", folder.display(), note.user))?)
}
