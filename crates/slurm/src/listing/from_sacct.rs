//! Lists jobs by running sacct.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::process::{ChildStdout, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use gpuacct_os::child;
use gpuacct_record::{Job, State};

use super::columns::Columns;
use super::listed::{BUFFER_BYTES, Sink, is_step, lossy};
use super::query::Query;
use crate::{Error, sacct};

/// What the commands ask sacct for. A dump needs JobID and AdminComment, and uses the rest.
pub const FIELDS: &str = "JobID,JobIDRaw,Cluster,User,Account,Partition,QOS,State,Submit,Eligible,\
    Start,End,ElapsedRaw,Timelimit,NNodes,NodeList,AllocCPUS,AllocTRES,ReqTRES,JobName,AdminComment";

/// Runs `sacct` as the caller, who sees what Slurm lets them see.
/// It gives up once sacct has printed nothing for as long as `patience`.
pub fn list(
    mut sacct: Command,
    query: &Query,
    patience: Option<Duration>,
    each: Sink,
) -> Result<(), Error> {
    let delimiter = sacct::unguessable_delimiter();
    sacct.args(["--duplicates", "--allocations", "--noheader", "--noconvert", "--parsable"]);
    sacct.args(["--delimiter", &delimiter, "--format", FIELDS]).args(query.arguments());
    sacct.env("SLURM_TIME_FORMAT", "%s");
    // Without TZ, glibc looks at this file anew for every time that sacct prints.
    if std::env::var_os("TZ").is_none() {
        sacct.env("TZ", ":/etc/localtime");
    }
    sacct.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let cannot_run = |source| Error::Run { program: "sacct".to_owned(), source };
    let mut child = sacct.spawn().map_err(cannot_run)?;
    let (output, mut errors) =
        child.stdout.take().zip(child.stderr.take()).expect("both were piped");
    let complaints = thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = errors.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let output = BufReader::with_capacity(BUFFER_BYTES, Impatient { output, patience });
    let each = &mut |mut row: Job| {
        if query.earlier_sizes {
            start_at_the_resize(&mut row);
        }
        if query.wants_state(row.state.as_ref())
            && (query.earlier_sizes || !row.is(State::Resizing))
        {
            // Slurm leaves a count of 0 out of its list.
            each(Job { billing: row.billing.or(row.gpus.and(Some(0))), ..row });
        }
    };
    let read = read_rows(output, &delimiter, each).map_err(|error| match (error, patience) {
        (Error::Io(error), Some(limit)) if error.kind() == ErrorKind::TimedOut => {
            Error::TimedOut { program: "sacct".to_owned(), limit }
        }
        (error, _) => error,
    });
    if read.is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(cannot_run)?;
    read?;
    let complaints = complaints.join().unwrap_or_default();
    // For an unknown user or cluster, sacct may complain and still exit with 0.
    let complaint = complaints.lines().rfind(|line| line.contains("error:") || !status.success());
    match complaint.map(|line| line.trim_start_matches("sacct: ").trim_start_matches("error: ")) {
        None if status.success() => Ok(()),
        message => Err(Error::Failed {
            program: "sacct".to_owned(),
            message: message.map_or(status.to_string(), str::to_owned),
        }),
    }
}

/// Slurm 22.05 gives each size of a job the first one's start. Its time of submission is the resize.
fn start_at_the_resize(row: &mut Job) {
    if let Some((start, resize)) =
        row.start.zip(row.submit).filter(|(start, submit)| start < submit)
    {
        row.start = Some(resize);
        row.elapsed_secs = row.elapsed_secs.map(|secs| secs.saturating_sub(resize.abs_diff(start)));
    }
}

struct Impatient {
    output: ChildStdout,
    patience: Option<Duration>,
}

impl Read for Impatient {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if let Some(patience) = self.patience {
            child::wait_for_input(self.output.as_fd(), Instant::now() + patience)?;
        }
        self.output.read(into)
    }
}

/// Every field ends in the delimiter, so a row is whole once it has them all, newlines or not.
fn read_rows(mut input: impl BufRead, delimiter: &str, each: Sink) -> Result<(), Error> {
    let columns = Columns::new(FIELDS.split(','), jiff::tz::TimeZone::UTC);
    let unexpected = |what| Error::Output { program: "sacct", what };
    let (mut bytes, row_end) = (Vec::new(), format!("{delimiter}\n"));
    while input.read_until(b'\n', &mut bytes)? > 0 {
        if !bytes.ends_with(row_end.as_bytes()) {
            continue;
        }
        let text = lossy(&bytes);
        let fields: Vec<_> = text.split(delimiter).collect();
        if fields.len() > columns.len() {
            let row = columns.row(&fields).map_err(|flaw| unexpected(flaw.to_string()))?;
            if !is_step(&row) {
                each(row);
            }
            bytes.clear();
        }
    }
    if bytes.is_empty() { Ok(()) } else { Err(unexpected("a row that is cut short".to_owned())) }
}
