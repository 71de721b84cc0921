//! The site's own words for a note, with placeholders such as `{user}`.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::error::Cause;

const IN_A_LINE: [&str; 6] = ["user", "account", "period", "hours", "pct", "worst_job"];
/// These stand for several lines, which a subject has no room for.
const PARAGRAPHS: [&str; 2] = ["summary", "jobs"];
/// A mail's line holds 998 bytes, and the placeholders need some of them.
const MAX_LINE_BYTES: usize = 700;

/// Braces after a `$` are left alone, so that the text can quote a script.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{|\{(\w+)\}").expect("the regex is valid"));

#[derive(Clone, Debug, PartialEq)]
pub struct Template(pub(crate) String);

/// What each placeholder stands for.
pub struct Fillings<'a> {
    pub user: &'a str,
    pub account: &'a str,
    pub period: &'a str,
    pub hours: &'a str,
    pub pct: &'a str,
    pub worst_job: &'a str,
    pub summary: &'a str,
    pub jobs: &'a str,
}

impl Template {
    pub(crate) fn subject(line: String) -> Result<Self, Cause> {
        if line.contains('\n') { Err(Cause::NotOneLine) } else { Self::checked(line, &IN_A_LINE) }
    }

    pub(crate) fn text(text: String) -> Result<Self, Cause> {
        let text = text.lines().flat_map(|line| [line, "\n"]).collect();
        Self::checked(text, &[IN_A_LINE.as_slice(), &PARAGRAPHS].concat())
    }

    fn checked(text: String, known: &[&str]) -> Result<Self, Cause> {
        let is_bad = |line: &str| {
            line.len() > MAX_LINE_BYTES || line.contains(|c: char| c.is_control() && c != '\t')
        };
        if text.trim().is_empty() || text.split('\n').any(is_bad) {
            return Err(Cause::NotMailText(MAX_LINE_BYTES));
        }
        for name in PLACEHOLDER.captures_iter(&text).filter_map(|found| found.get(1)) {
            if !known.contains(&name.as_str()) {
                return Err(Cause::NoSuchPlaceholder(name.as_str().to_owned(), known.join(", ")));
            }
        }
        Ok(Self(text))
    }

    /// It takes one pass, so that a job named `{user}` keeps its name.
    pub fn fill(&self, fillings: &Fillings) -> String {
        let filling = |found: &Captures| {
            match &found[0] {
                "{user}" => fillings.user,
                "{account}" => fillings.account,
                "{period}" => fillings.period,
                "{hours}" => fillings.hours,
                "{pct}" => fillings.pct,
                "{worst_job}" => fillings.worst_job,
                "{summary}" => fillings.summary,
                "{jobs}" => fillings.jobs,
                other => other,
            }
            .to_owned()
        };
        PLACEHOLDER.replace_all(&self.0, filling).into_owned()
    }
}
