//! A message for `sendmail -t`.

use email_encoding::headers::rfc2047;
use email_encoding::headers::writer::EmailWriter;
use gpuacct_config::Mail;

use crate::format::ascii;

const MAX_HEADER_COLUMNS: usize = 900;
const SUBJECT: &str = "Subject: ";
const UTF8_HEADERS: &str = "\
MIME-Version: 1.0
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: 8bit
";

pub struct Letter<'a> {
    pub user: &'a str,
    pub copies: &'a [String],
    pub subject: &'a str,
    pub body: &'a str,
}

impl Letter<'_> {
    pub fn message(&self, site: &Mail) -> String {
        let plain = |text: &str| ascii(text, MAX_HEADER_COLUMNS);
        let copies: Vec<_> = self.copies.iter().map(|user| plain(&address(user, site))).collect();
        let headers = [
            site.sender.as_ref().map(|sender| format!("From: {}", plain(sender))),
            Some(format!("To: {}", plain(&address(self.user, site)))),
            (!copies.is_empty()).then(|| format!("Cc: {}", copies.join(",\n "))),
            Some(subject(self.subject)),
            Some("Auto-Submitted: auto-generated".to_owned()),
        ];
        let headers: String = headers.into_iter().flatten().map(|header| header + "\n").collect();
        let encoding = if self.body.is_ascii() { "" } else { UTF8_HEADERS };
        format!("{headers}{encoding}\n{}", self.body)
    }
}

fn address(user: &str, site: &Mail) -> String {
    match &site.domain {
        Some(domain) if !user.contains('@') => format!("{user}@{}", domain.trim_start_matches('@')),
        _ => user.to_owned(),
    }
}

/// A dump may hold anything in its User column.
pub fn is_plain_name(user: &str) -> bool {
    user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
        && !user.starts_with(['.', '-'])
}

/// A mail reader would decode whatever follows `=?`, so such text is encoded too.
fn subject(text: &str) -> String {
    let mut header = SUBJECT.to_owned();
    if text.is_ascii() && !text.contains("=?") {
        return header + &ascii(text, MAX_HEADER_COLUMNS);
    }
    rfc2047::encode(text, &mut EmailWriter::new(&mut header, SUBJECT.len(), 0, false))
        .expect("a string takes all text");
    // sendmail takes lines with the system's own ends.
    header.replace("\r\n", "\n")
}
