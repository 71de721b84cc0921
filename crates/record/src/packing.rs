//! jobstats' wrapping of JSON: `JS1:`, then the base64 of its gzip.

use std::cell::RefCell;
use std::io::{Cursor, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

pub const JS1_PREFIX: &str = "JS1:";
/// A JS1 record that fills the column unpacks to about 1 MiB.
const MAX_UNPACKED_BYTES: usize = 8 << 20;
/// Parsed JSON takes up to a hundred times the room of its text. These allow for 3,000 nodes of 8
/// GPUs each.
const MAX_OBJECTS: usize = 16_384;
const MAX_VALUES: usize = 131_072;

thread_local! {
    /// The decoder is reused, because making one costs as much as unpacking a small record.
    static UNPACKER: RefCell<GzDecoder<Cursor<Vec<u8>>>> = GzDecoder::new(Cursor::default()).into();
}

pub fn pack(json: &str) -> String {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    let gzip = (packer.write_all(json.as_bytes())).and_then(|()| packer.finish());
    STANDARD.encode(gzip.expect("writing to memory can't fail"))
}

pub fn unpack(packed: &str) -> Option<String> {
    String::from_utf8(inflate(packed)?).ok().filter(|json| json.len() <= MAX_UNPACKED_BYTES)
}

/// Stops at one byte past the limit.
pub(crate) fn inflate(packed: &str) -> Option<Vec<u8>> {
    let gzip = STANDARD.decode(packed.trim()).ok()?;
    let mut json = Vec::with_capacity(gzip.len() * 5);
    UNPACKER.with_borrow_mut(|unpacker| {
        unpacker.reset(Cursor::new(gzip));
        unpacker.take(MAX_UNPACKED_BYTES as u64 + 1).read_to_end(&mut json).ok()
    })?;
    Some(json)
}

/// Marks inside strings count too, since a real record has few of those.
pub(crate) fn is_too_large(json: &[u8]) -> bool {
    let count = |marks: &[u8]| json.iter().filter(|byte| marks.contains(byte)).count();
    json.len() > MAX_UNPACKED_BYTES
        || (json.len() > MAX_OBJECTS && (count(b"{[") > MAX_OBJECTS || count(b",") >= MAX_VALUES))
}
