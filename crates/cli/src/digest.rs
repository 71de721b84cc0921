//! `gpuacct digest`

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use gpuacct_config::is_address;
use gpuacct_config::{DigestSettings, Mail};
use gpuacct_delivery::mail;
use gpuacct_delivery::mail::Letter;
use gpuacct_slurm::sacctmgr;
use gpuacct_views::Judged;
use gpuacct_views::digest::{self, Digest, Note};

use crate::error::{Error, at, say};
use crate::noted::{self, Noted};
use crate::output::Format;
use crate::selection::{Selection, Whose};
use crate::site::Site;

#[derive(Args)]
pub struct Options {
    /// Write each note to USER.eml in this folder, for `sendmail -t` [default: print them all]
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["json", "csv"])]
    output: Option<PathBuf>,
    /// Send each note with mail.sendmail, and leave out the jobs of earlier notes
    #[arg(long, conflicts_with_all = ["json", "csv", "output"])]
    send: bool,
    /// Remember here which jobs have been in a note that was sent or written [default with --send: /var/lib/gpuacct/digest.json]
    #[arg(long, value_name = "FILE")]
    remember: Option<PathBuf>,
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
    /// The domain of users' addresses, such as example.org [default: mail.domain]
    #[arg(long)]
    domain: Option<String>,
    /// The notes' From: address [default: mail.sender]
    #[arg(long, value_name = "ADDRESS")]
    sender: Option<String>,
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

    fn mail(&self, site: &Mail) -> Mail {
        let (domain, sender) = (self.domain.clone(), self.sender.clone());
        let site = site.clone();
        Mail { domain: domain.or(site.domain), sender: sender.or(site.sender), ..site }
    }
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { selection, format, min_hours, .. } = options;
    let mail = &options.mail(&site.config.mail);
    // A mail can't be taken back, so a mistyped exclusion must not be passed over.
    if !site.has_read("digest") {
        return Err(Error::BadDigestSettings);
    }
    if options.send && (mail.sendmail.is_none() || !site.has_read("mail")) {
        return Err(Error::NoMailer);
    }
    let memory =
        options.remember.as_deref().or(options.send.then_some(Path::new(noted::USUAL_PATH)));
    let mut noted = memory.map(Noted::open).transpose()?;
    let settings = options.laid_over(&site.config.staff.digest);
    let coordinators = settings.copy_coordinators.then(|| coordinators(site)).transpose()?;
    let advice = &site.config.advice;
    let mut digest = Digest::new(settings, advice, coordinators.clone().unwrap_or_default());
    let (mut last_ends, mut had_a_note) = (BTreeMap::<String, i64>::new(), BTreeSet::new());
    let mut lacks_its_end = None;
    selection.each(site, Whose::Everyones, |job| {
        let user = &job.run.job.user;
        match (&noted, job.run.job.end) {
            (None, _) => digest.add(job, advice),
            (Some(_), None) if selection.origin.from.is_some() && seems_over(job) => {
                lacks_its_end.get_or_insert_with(|| job.run.id());
            }
            // It is still running, and will be in a later note.
            (Some(_), None) => {}
            (Some(noted), Some(end)) if noted.covers(user, end) => {
                _ = had_a_note.insert(user.clone())
            }
            (Some(_), Some(end)) => {
                digest.add(job, advice);
                last_ends
                    .entry(user.clone())
                    .and_modify(|last| *last = end.max(*last))
                    .or_insert(end);
            }
        }
    })?;
    if let Some(column) = digest.missing_column().filter(|_| selection.origin.from.is_some()) {
        return Err(Error::ExclusionNeeds(column));
    }
    if let Some(id) = lacks_its_end {
        return Err(Error::RememberingNeedsEnd(id));
    }
    let notes_of = |period: &str| digest.notes((min_hours * 3600.0).ceil() as u64, period);
    let mut notes = notes_of(&selection.period());
    if !had_a_note.is_empty() {
        let both = notes.iter_mut().zip(notes_of("since the last note"));
        both.filter(|(note, _)| had_a_note.contains(&note.user))
            .for_each(|(note, later)| *note = later);
    }
    if let Some(coordinators) = &coordinators {
        warn_of_unlisted_accounts(&notes, coordinators);
    }
    if !format.is_for_people() {
        return Ok(format.print(&digest::table(&notes), "", &site.zone, out)?);
    }
    for note in notes.extract_if(.., |note| !is_address(&note.user)) {
        say(format_args!(
            "no note for {:?}, which is neither an address nor a file's name",
            note.user
        ));
    }
    if notes.is_empty() {
        let (pct, period) = (digest.min_wasted_pct(), selection.period());
        let apart =
            if had_a_note.is_empty() { "" } else { ", apart from the jobs of earlier notes" };
        say(format_args!(
            "nobody wasted {min_hours} GPU-hours and {pct} % of their GPU time {period}{apart}"
        ));
    }
    let mut remember = |note: &Note| match (&mut noted, last_ends.get(&note.user)) {
        (Some(noted), Some(&last_end)) => noted.add(&note.user, last_end),
        _ => Ok(()),
    };
    match &options.output {
        Some(folder) => write_files(&notes, mail, folder, &mut remember, out),
        None if options.send => send(&notes, mail, &mut remember, out),
        None => {
            let messages: Vec<_> = notes.iter().map(|note| letter(note).message(mail)).collect();
            Ok(out.write_all(messages.join("\n\n").as_bytes())?)
        }
    }
}

fn seems_over(job: &Judged) -> bool {
    let goes_on = job.run.job.state.as_ref().is_some_and(|state| !state.has_ended());
    job.run.has_record() && !goes_on
}

type Remember<'a> = &'a mut dyn FnMut(&Note) -> Result<(), Error>;

fn letter(note: &Note) -> Letter<'_> {
    Letter { user: &note.user, copies: &note.copies, subject: &note.subject, body: &note.body }
}

/// A note that the mailer refuses is not remembered, so the next run tries it again.
fn send(
    notes: &[Note],
    mail: &Mail,
    remember: Remember,
    out: &mut impl Write,
) -> Result<(), Error> {
    let mut sent = Vec::new();
    for note in notes {
        match mail::send(&letter(note), mail) {
            Ok(()) => sent.push(remember(note).map(|()| &note.user)?),
            Err(error) => say(format_args!("the note for {} was not sent: {error}", note.user)),
        }
    }
    sent.iter().try_for_each(|user| writeln!(out, "{user}: sent"))?;
    match (notes.len() - sent.len()) as u64 {
        0 => Ok(()),
        failed => Err(Error::SomeFailed(failed, "note")),
    }
}

fn coordinators(site: &Site) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let listed = sacctmgr::coordinators(site.slurm("sacctmgr"), site.config.deadlines.listing);
    let mut listed = listed.map_err(Error::Coordinators)?;
    let odd = listed.values_mut().flat_map(|users| users.extract_if(.., |user| !is_address(user)));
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
    mail: &Mail,
    folder: &Path,
    remember: Remember,
    out: &mut impl Write,
) -> Result<(), Error> {
    fs::create_dir_all(folder).map_err(at(folder))?;
    for note in notes {
        let path = folder.join(format!("{}.eml", note.user));
        fs::write(&path, letter(note).message(mail)).map_err(at(&path))?;
        remember(note)?;
    }
    // The list is printed only after the files are written, so that a closed pipe costs no note.
    Ok(notes.iter().try_for_each(|note| writeln!(out, "{}/{}.eml", folder.display(), note.user))?)
}
