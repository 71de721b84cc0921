//! When a piece of output was written, and what work it stands for.

/// When the lines of one look were written, in epoch seconds, and by how many nodes.
#[derive(Clone, Copy)]
pub struct Writing {
    pub job_start: i64,
    pub after: i64,
    /// They were not yet in the file at this time, though the job may have held them in a buffer.
    pub looked: i64,
    pub by: i64,
    pub nodes: u32,
}

/// When a line was written, in epoch seconds.
#[derive(Clone, Copy)]
pub enum Written {
    At(i64),
    NoLaterThan(i64),
}

/// What a line tells of the work since the line before.
#[derive(Clone, Copy)]
pub struct Advance {
    pub written: Written,
    /// How long that work usually takes.
    pub usual_secs: Option<f64>,
}
