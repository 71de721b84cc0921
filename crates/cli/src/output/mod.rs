//! One table, and its ways out.

mod format;
mod layout;
mod terminal;

pub use format::{Format, json};
pub use layout::Layout;
pub use terminal::{Terminal, Tone};
