//! Turns the bytes of a job's output into lines of text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

const MAX_LINE_BYTES: usize = 1024;
/// The report's last line starts so. What stands before it is an earlier job's.
pub const END_OF_REPORT: &str = "By gpuacct.";
/// The report of a `gpuacct run` ends otherwise, since it stands amid the job's own output.
pub const END_OF_COMMANDS_REPORT: &str = "By gpuacct run.";
pub const IN_TITLE_OF_REPORT: &str = "Summary Report for ";

/// A progress bar ends its lines with a carriage return, and Keras with backspaces.
pub fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r' | b'\x08')
}

/// Gives the start of a line, without its colours.
pub fn text_of(line: &[u8]) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[\d;?]*[A-Za-z]").expect("it is valid"));
    let text = String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]);
    if text.contains('\x1b') { COLOUR.replace_all(&text, "").into_owned().into() } else { text }
}

/// Tells kinds of lines apart without keeping their text.
pub fn hash(letters: impl Iterator<Item = u8>) -> u32 {
    letters.fold(0, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}
