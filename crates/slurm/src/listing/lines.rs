//! Turns a dump's bytes into numbered lines, none of which is longer than a row may be.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::limits::MAX_ROW_BYTES;
use super::listed::{BUFFER_BYTES, lossy};
use super::problem::Flaw;
use crate::Error;

pub struct Line {
    pub number: usize,
    pub text: String,
}

pub struct Lines<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    bytes: Vec<u8>,
    number: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self { input: BufReader::with_capacity(BUFFER_BYTES, text), bytes: Vec::new(), number: 0 }
    }

    pub fn read(&mut self) -> Result<Option<Line>, Error> {
        self.bytes.clear();
        self.number += 1;
        let most = (MAX_ROW_BYTES + "\r\n".len()) as u64;
        if self.input.by_ref().take(most).read_until(b'\n', &mut self.bytes)? == 0 {
            return Ok(None);
        }
        let bytes = self.bytes.strip_suffix(b"\n").unwrap_or(&self.bytes);
        if bytes.strip_suffix(b"\r").unwrap_or(bytes).len() > MAX_ROW_BYTES {
            return Err(Flaw::TooLong.in_line(self.number).into());
        }
        let text = lossy(bytes).trim_end_matches('\r').to_owned();
        Ok(Some(Line { number: self.number, text }))
    }
}
