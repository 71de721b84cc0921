//! `gpuacct digest`

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gpuacct_report::format::ascii;
use gpuacct_review::digest::{self, Digest, Note};

use crate::error::{Error, at, say};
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
    /// The domain of users' addresses, such as example.org
    #[arg(long)]
    domain: Option<String>,
    /// The notes' From: address
    #[arg(long, value_name = "ADDRESS")]
    sender: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options, site: &Site, out: &mut impl Write) -> Result<(), Error> {
    let Options { selection, format, .. } = options;
    let mut digest = Digest::default();
    selection.each(site, Whose::Everyones, |job| digest.add(&job, &site.config.advice))?;
    let mut notes = digest.notes((options.min_hours * 3600.0).ceil() as u64, &selection.period());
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
        say(format_args!("nobody wasted {} GPU-hours {}", options.min_hours, selection.period()));
    }
    let Some(folder) = &options.output else {
        let messages: Vec<_> = notes.iter().map(|note| message(note, options)).collect();
        return Ok(out.write_all(messages.join("\n\n").as_bytes())?);
    };
    fs::create_dir_all(folder).map_err(at(folder))?;
    for note in &notes {
        let path = folder.join(format!("{}.eml", note.user));
        fs::write(&path, message(note, options)).map_err(at(&path))?;
    }
    // The list is printed only after the files are written, so that a closed pipe costs no note.
    Ok(notes.iter().try_for_each(|note| writeln!(out, "{}/{}.eml", folder.display(), note.user))?)
}

/// A dump may hold anything in its User column.
fn is_plain_name(user: &str) -> bool {
    user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
        && !user.starts_with(['.', '-'])
}

fn message(note: &Note, options: &Options) -> String {
    let domain = options.domain.as_ref().filter(|_| !note.user.contains('@'));
    let domain =
        domain.map(|domain| format!("@{}", domain.trim_start_matches('@'))).unwrap_or_default();
    let headers = [
        options.sender.as_ref().map(|sender| format!("From: {sender}")),
        Some(format!("To: {}{domain}", note.user)),
        Some(format!("Subject: {}", note.subject)),
        Some("Auto-Submitted: auto-generated".to_owned()),
    ];
    let headers: String = headers.iter().flatten().map(|line| ascii(line, 900) + "\n").collect();
    format!("{headers}\n{}", note.body)
}
