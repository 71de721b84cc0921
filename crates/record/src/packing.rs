//! jobstats' wrapping of JSON: `JS1:`, then the base64 of its gzip.

use std::cell::RefCell;
use std::io::{Cursor, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

pub const JS1_PREFIX: &str = "JS1:";
/// A JS1 record that fills the column unpacks to about 1 MiB.
const MAX_UNPACKED_BYTES: u64 = 8 << 20;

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
    let gzip = STANDARD.decode(packed.trim()).ok()?;
    let mut json = String::with_capacity(gzip.len() * 5);
    UNPACKER.with_borrow_mut(|unpacker| {
        unpacker.reset(Cursor::new(gzip));
        unpacker.take(MAX_UNPACKED_BYTES).read_to_string(&mut json).ok()
    })?;
    Some(json)
}
