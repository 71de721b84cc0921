//! A trace has all that a meter was told, so that its figures can be worked out again anywhere.
//!
//! It is gzipped lines of JSON. Each call of the meter is one [`Entry`](entry::Entry), whose answers
//! are found by their questions and not by their order. So a later meter that asks otherwise can
//! still read it. Nothing in it is a user's text: programs and steps are left out.

mod entry;
mod file;
mod plausible;
mod replay;
mod tracer;

pub use self::file::{Flaw, MAX_KIB, Writer};
pub use self::replay::{Measurement, Replay};
pub use self::tracer::Tracer;
