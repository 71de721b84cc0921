//! A note as a message for `sendmail -t`.

use clap::Args;
use email_encoding::headers::rfc2047;
use email_encoding::headers::writer::EmailWriter;
use gpuacct_report::format::ascii;
use gpuacct_review::digest::Note;

const MAX_HEADER_COLUMNS: usize = 900;
const SUBJECT: &str = "Subject: ";
const UTF8_HEADERS: &str = "\
MIME-Version: 1.0
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: 8bit
";

#[derive(Args)]
pub struct Envelope {
    /// The domain of users' addresses, such as example.org
    #[arg(long)]
    domain: Option<String>,
    /// The notes' From: address
    #[arg(long, value_name = "ADDRESS")]
    sender: Option<String>,
}

impl Envelope {
    pub fn message(&self, note: &Note) -> String {
        let plain = |text: &str| ascii(text, MAX_HEADER_COLUMNS);
        let copies: Vec<_> = note.copies.iter().map(|user| plain(&self.address(user))).collect();
        let headers = [
            self.sender.as_ref().map(|sender| format!("From: {}", plain(sender))),
            Some(format!("To: {}", plain(&self.address(&note.user)))),
            (!copies.is_empty()).then(|| format!("Cc: {}", copies.join(",\n "))),
            Some(subject(&note.subject)),
            Some("Auto-Submitted: auto-generated".to_owned()),
        ];
        let headers: String = headers.into_iter().flatten().map(|header| header + "\n").collect();
        let encoding = if note.body.is_ascii() { "" } else { UTF8_HEADERS };
        format!("{headers}{encoding}\n{}", note.body)
    }

    fn address(&self, user: &str) -> String {
        match &self.domain {
            Some(domain) if !user.contains('@') => {
                format!("{user}@{}", domain.trim_start_matches('@'))
            }
            _ => user.to_owned(),
        }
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
