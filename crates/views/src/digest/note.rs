//! What one user is told.

use gpuacct_advice::format::{self, ascii, count};
use gpuacct_config::{DigestSettings, Fillings};

use super::user::User;
use crate::table::{Cell, Field, Table};

pub struct Note {
    pub user: String,
    pub wasted_secs: u64,
    pub subject: String,
    /// All but the site's own words are plain ASCII.
    pub body: String,
    /// The account in which the user wasted the most.
    pub account: Option<String>,
    /// The users who get a copy.
    pub copies: Vec<String>,
    wasted_pct: u64,
}

impl Note {
    /// A user with no wasteful job gets none.
    pub(super) fn new(
        name: &str,
        user: &User,
        copies: Vec<String>,
        period: &str,
        settings: &DigestSettings,
    ) -> Option<Self> {
        let (account, wasted_pct) = (user.worst_account()?, user.wasted_pct()?);
        let account = Some(account).filter(|account| !account.is_empty());
        let account_name = format::or_unknown(account.map(|account| ascii(account, 64)));
        // Slurm may hide the jobs of other accounts from these coordinators.
        let examples = user.examples(account.filter(|_| !copies.is_empty()));
        let paragraphs: Vec<_> =
            examples.iter().map(|example| example.paragraph.as_str()).collect();
        let period = ascii(period, 80);
        let mut summary = summary(user, wasted_pct, &period);
        if !copies.is_empty() {
            summary += &format!("\nThe coordinators of account {account_name} get a copy");
            summary += if user.wastes_in_several_accounts() {
                ", so only its jobs are named."
            } else {
                "."
            };
        }
        let fillings = Fillings {
            user: &ascii(name, 64),
            account: &account_name,
            period: &period,
            hours: &format::hours(user.wasted_secs),
            pct: &wasted_pct.to_string(),
            worst_job: &examples.first()?.id,
            summary: &summary,
            jobs: &paragraphs.join("\n\n"),
        };
        Some(Self {
            user: name.to_owned(),
            wasted_secs: user.wasted_secs,
            subject: settings.subject.fill(&fillings),
            body: settings.text.fill(&fillings),
            account: account.map(str::to_owned),
            copies,
            wasted_pct,
        })
    }
}

fn summary(user: &User, wasted_pct: u64, period: &str) -> String {
    let in_all = (user.wasted_secs > user.wasteful_secs())
        .then(|| format!(" All of them together left {}.", format::hours(user.wasted_secs)));
    format!(
        "{} of your {} {period} left {} GPU-hours unused.{}\n\
         That is {wasted_pct} % of your GPU time, as far as it was measured.",
        user.wasteful_jobs,
        count(user.jobs, "GPU job"),
        format::hours(user.wasteful_secs()),
        in_all.unwrap_or_default(),
    )
}

pub fn table(notes: &[Note]) -> Table {
    const FIELDS: &[Field<Note>] = &[
        ("user", "User", 0, |note| Cell::Text(note.user.clone())),
        ("wasted_gpu_hours", "GPU-h\nwasted", 0, |note| Cell::hours(Some(note.wasted_secs as f64))),
        ("subject", "Subject", 0, |note| Cell::Text(note.subject.clone())),
        ("body", "Body", 0, |note| Cell::Text(note.body.clone())),
        ("wasted_pct", "Wasted", 0, |note| Cell::Percent(note.wasted_pct)),
        ("account", "Account", 0, |note| Cell::text(note.account.as_ref())),
        ("copies", "Copies", 0, |note| Cell::List(note.copies[..].into())),
    ];
    Table::of(FIELDS, notes)
}
