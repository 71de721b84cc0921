//! Hands a mail to the site's mailer.

use std::process::Command;
use std::time::Duration;

use gpuacct_advice::mail::{Letter, is_plain_name};
use gpuacct_config::Mail;
use gpuacct_os::child;
use gpuacct_protocol::Error;

/// This is less than a node waits for a relay that mails for it.
const LIMIT: Duration = Duration::from_secs(12);

/// Success means that the mailer has taken the message.
pub fn send(letter: &Letter, site: &Mail) -> Result<(), Error> {
    let refusal = |why: &str| Error::Task(why.to_owned());
    let sendmail = site.sendmail.as_ref().ok_or_else(|| refusal("mail.sendmail is not set"))?;
    if !is_plain_name(letter.user) {
        return Err(refusal("the user's name is not an address"));
    }
    // Without -i, a line with one dot would end the message.
    let mut command = Command::new(sendmail);
    Ok(child::run(command.args(["-i", "-t"]), letter.message(site).as_bytes(), LIMIT).map(drop)?)
}
