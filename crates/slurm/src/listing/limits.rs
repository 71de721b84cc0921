//! The limits of a saved dump. They bound the time and the memory that one row can take.

/// This leaves room for titles above the header.
pub const MAX_LINES_BEFORE_HEADER: usize = 20;
/// `sacct -o ALL` prints about half as many.
pub const MAX_COLUMNS: usize = 256;
pub const MAX_DELIMITER_BYTES: usize = 64;
pub const MAX_ROW_BYTES: usize = 4 << 20;
pub const MAX_LINES_OF_A_ROW: usize = 2000;
pub const MAX_STRAY_DELIMITERS: usize = 2048;
