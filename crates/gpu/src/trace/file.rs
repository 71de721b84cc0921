//! Writes and reads a trace's file, within its limits.

use std::io::{self, ErrorKind, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::entry::{Entry, FORMAT_VERSION, Header, line};

/// The most that a trace's readings take before they are compressed.
pub const MAX_KIB: u64 = 64 * 1024;
/// The header and the endings come on top.
const MAX_TEXT_BYTES: u64 = (MAX_KIB + 64) * 1024;
pub const MAX_LINE_BYTES: usize = 4 << 20;

/// Why a file can't be replayed.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("{0}")]
    Io(io::Error),
    #[error("it is no trace; a trace is the gzip file that --trace wrote, not unpacked")]
    NoTrace,
    #[error("the trace is cut short; its writer may have been killed, or its copy is incomplete")]
    Cut,
    #[error("the trace is damaged: {0}")]
    Damaged(String),
    #[error("the trace is damaged in line {0}: {1}")]
    DamagedIn(usize, String),
    #[error("it unpacks to over {} MiB, which no trace does", MAX_KIB / 1024)]
    TooLarge,
    #[error("a later gpuacct wrote this trace, in format {0}; upgrade to read it")]
    LaterFormat(u32),
}

/// A failed write must not disturb what is being measured, so it is told only at the end.
pub struct Writer<W: Write> {
    file: GzEncoder<W>,
    room: u64,
    is_full: bool,
    failure: Option<io::Error>,
}

impl<W: Write> Writer<W> {
    pub fn new(file: W, kib: u64) -> Self {
        let file = GzEncoder::new(file, Compression::default());
        let mut writer =
            Self { file, room: kib.min(MAX_KIB) * 1024, is_full: false, failure: None };
        let by = env!("CARGO_PKG_VERSION").to_owned();
        writer.write(&line(&Header { gpuacct_trace: FORMAT_VERSION, by }));
        writer
    }

    /// Takes a line from a [`Tracer`](super::Tracer).
    pub fn add(&mut self, entry: &[u8]) {
        match self.room.checked_sub(entry.len() as u64) {
            _ if self.is_full => {}
            Some(room) if entry.len() <= MAX_LINE_BYTES => {
                self.room = room;
                self.write(entry);
            }
            _ => {
                self.is_full = true;
                self.write(&line(&Entry::Full));
            }
        }
    }

    /// Ends one measurement.
    pub fn end(&mut self, ending: &impl Serialize) {
        let ending = serde_json::to_value(ending).expect("plain data always serialises");
        self.write(&line(&Entry::End(ending)));
    }

    /// Whether readings were left out for lack of room.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.failure.take().map_or_else(|| self.file.try_finish(), Err)
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.failure.is_none() {
            self.failure = self.file.write_all(bytes).err();
        }
    }
}

/// Gives a trace's text, once its checksum has proved right.
pub fn unpack(input: impl Read) -> Result<Vec<u8>, Flaw> {
    let (mut file, mut text) = (GzDecoder::new(input), Vec::new());
    if let Err(error) = file.by_ref().take(MAX_TEXT_BYTES + 1).read_to_end(&mut text) {
        return Err(match error.kind() {
            _ if error.raw_os_error().is_some() => Flaw::Io(error),
            ErrorKind::UnexpectedEof => Flaw::Cut,
            _ if file.header().is_none() => Flaw::NoTrace,
            _ => Flaw::Damaged(error.to_string()),
        });
    }
    if text.len() as u64 > MAX_TEXT_BYTES {
        return Err(Flaw::TooLarge);
    }
    let first = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    match serde_json::from_slice::<Header>(first).map_err(|_| Flaw::NoTrace)?.gpuacct_trace {
        ..=FORMAT_VERSION => Ok(text),
        later => Err(Flaw::LaterFormat(later)),
    }
}
