//! Asks the relay on this host for running jobs' figures.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gpuacct_protocol::relay::{self, Heading, Question};

const ANSWER_LIMIT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no relay runs on this host")]
    Absent,
    #[error("the relay gave no answer: {0}")]
    Failed(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Self::Absent,
            ErrorKind::WouldBlock => {
                Self::Failed(format!("it was silent for {} s", ANSWER_LIMIT.as_secs()))
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// An answer whose jobs have yet to be read.
pub struct Answer {
    pub heading: Heading,
    rest: BufReader<UnixStream>,
}

pub fn ask(question: &Question) -> Result<Answer, Error> {
    let mut relay = UnixStream::connect(relay::question_socket())?;
    relay.set_read_timeout(Some(ANSWER_LIMIT))?;
    relay.set_write_timeout(Some(ANSWER_LIMIT))?;
    // A relay that refuses hangs up at once, and its reason can still be read.
    let _ = writeln!(relay, "{}", serde_json::to_string(question).map_err(io::Error::from)?);
    let (mut rest, mut line) = (BufReader::new(relay), String::new());
    rest.read_line(&mut line)?;
    let mut heading: Heading = serde_json::from_str(&line).map_err(io::Error::from)?;
    heading.refusal.take().map_or(Ok(Answer { heading, rest }), |why| Err(Error::Failed(why)))
}

impl Answer {
    /// Reads the line of each job.
    pub fn lines(&mut self) -> Result<Vec<String>, Error> {
        let lines = (&mut self.rest).lines().collect::<io::Result<Vec<_>>>()?;
        let is_whole = lines.len() == self.heading.jobs
            && lines.last().is_none_or(|last| last.ends_with("]]"));
        if is_whole { Ok(lines) } else { Err(io::Error::from(ErrorKind::UnexpectedEof).into()) }
    }
}
