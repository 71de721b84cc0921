//! A message as slurmd frames it: the sender's uid and the length, both big-endian u32, then JSON.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// A tally of any size stays under 100 KiB.
pub const MAX_BYTES: u32 = 1 << 20;
const HEADER_BYTES: usize = 8;

/// Frames a message for a local socket. For a forwarded one, slurmd adds the frame.
pub fn of(message: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(message).expect("plain data always serialises");
    [&[0; 4], &(json.len() as u32).to_be_bytes(), json.as_slice()].concat()
}

/// Reads the rest of a frame whose start is in `frame`, and nothing after it. If the reader
/// would block, `frame` keeps what has come so far.
pub(crate) fn read_more<M: DeserializeOwned>(
    from: &mut impl Read,
    frame: &mut Vec<u8>,
) -> Result<M, Refusal> {
    let mut read_to = |length: usize, frame: &mut Vec<u8>| {
        let missing = length.saturating_sub(frame.len());
        if from.take(missing as u64).read_to_end(frame)? < missing {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
        }
        Ok(frame[..length].last_chunk().map_or(0, |&number| u32::from_be_bytes(number)))
    };
    let uid = read_to(HEADER_BYTES / 2, frame)?;
    if uid != 0 {
        return Err(Refusal::NotFromRoot(uid));
    }
    let length = read_to(HEADER_BYTES, frame)?;
    if length > MAX_BYTES {
        return Err(Refusal::TooLong(length));
    }
    read_to(HEADER_BYTES + length as usize, frame)?;
    Ok(serde_json::from_slice(&frame[HEADER_BYTES..])?)
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("uid {0} connected")]
    Stranger(u32),
    #[error("it is from uid {0}, not from root")]
    NotFromRoot(u32),
    #[error("it has {0} bytes, over {MAX_BYTES}")]
    TooLong(u32),
    #[error("it was cut short: {0}")]
    CutShort(#[from] io::Error),
    #[error("{0}")]
    Unreadable(#[from] serde_json::Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Message(refusal.to_string())
    }
}
