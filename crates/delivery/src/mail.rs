//! Writes a mail, and hands it to the site's mailer.

use std::process::Command;
use std::time::Duration;

use gpuacct_config::{Mail, is_address};
use gpuacct_os::child;
use mail_builder::encoders::base64::base64_encode;
use mail_builder::headers::HeaderType;
use mail_builder::headers::raw::Raw;
use mail_builder::headers::text::Text;
use mail_builder::mime::MimePart;

use crate::Error;

/// This is less than a node waits for a relay that mails for it.
pub const LIMIT: Duration = Duration::from_secs(12);

pub struct Letter<'a> {
    pub user: &'a str,
    pub copies: &'a [String],
    pub subject: &'a str,
    pub body: &'a str,
}

impl Letter<'_> {
    pub fn message(&self, site: &Mail) -> String {
        // A line break would start another header.
        let plain = |text: &str| text.replace(char::is_control, "?");
        let header = |users: &[&str]| {
            let addresses: Vec<_> = users.iter().map(|user| plain(&address(user, site))).collect();
            Raw::new(addresses.join(", "))
        };
        let copies: Vec<_> = self.copies.iter().map(String::as_str).collect();
        // The mailer adds the date and the id when it sends the message.
        let mut message = MimePart::raw(self.body);
        if let Some(sender) = &site.sender {
            message = message.header("From", Raw::new(plain(sender)));
        }
        message = message.header("To", header(&[self.user]));
        if !copies.is_empty() {
            message = message.header("Cc", header(&copies));
        }
        let message = (message.header("Subject", subject(plain(self.subject))))
            .header("Auto-Submitted", Raw::new("auto-generated"))
            .header("MIME-Version", Raw::new("1.0"))
            .header("Content-Type", Raw::new("text/plain; charset=utf-8"))
            .transfer_encoding("8bit");
        let mut bytes = Vec::new();
        message.write_part(&mut bytes).expect("memory takes all bytes");
        // sendmail takes lines with the system's own ends.
        String::from_utf8_lossy(&bytes).replace("\r\n", "\n")
    }
}

/// mail-builder leaves ASCII as it is, even where a reader would take it for an encoded word.
fn subject(text: String) -> HeaderType<'static> {
    if !text.contains("=?") {
        return Text::new(text).into();
    }
    let encoded = base64_encode(text.as_bytes()).unwrap_or_default();
    Raw::new(format!("=?utf-8?B?{}?=", String::from_utf8_lossy(&encoded))).into()
}

fn address(user: &str, site: &Mail) -> String {
    match &site.domain {
        Some(domain) if !user.contains('@') => format!("{user}@{}", domain.trim_start_matches('@')),
        _ => user.to_owned(),
    }
}

/// Success means that the mailer has taken the message.
pub fn send(letter: &Letter, site: &Mail) -> Result<(), Error> {
    let refusal = |why: &'static str| Error::Mail(why);
    let sendmail = site.sendmail.as_ref().ok_or_else(|| refusal("mail.sendmail is not set"))?;
    if !is_address(letter.user) {
        return Err(refusal("the user's name is not an address"));
    }
    // Without -i, a line with one dot would end the message.
    let mut command = Command::new(sendmail);
    Ok(child::run(command.args(["-i", "-t"]), letter.message(site).as_bytes(), LIMIT).map(drop)?)
}
