//! What gpuacct reads from a job's own output.

use regex_lite::Regex;

use crate::error::Cause;

/// The figures that a progress line can give, by the names of a pattern's groups.
pub const PROGRESS_FIGURES: [&str; 14] = [
    "iteration",
    "total",
    "secs",
    "ms",
    "us",
    "per_sec",
    "tokens_per_sec",
    "samples_per_sec",
    "ns_per_day",
    "tflops",
    "mfu_pct",
    "forward_ms",
    "backward_ms",
    "data_ms",
];
const MAX_PATTERNS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct OutputSettings {
    pub progress: bool,
    pub causes: bool,
    /// The site's own progress lines, as regular expressions with named groups.
    pub patterns: Vec<String>,
}

impl Default for OutputSettings {
    fn default() -> Self {
        Self { progress: true, causes: true, patterns: Vec::new() }
    }
}

pub(crate) fn check_patterns(patterns: Vec<String>) -> Result<Vec<String>, Cause> {
    if patterns.len() > MAX_PATTERNS {
        return Err(Cause::TooManyPatterns(MAX_PATTERNS));
    }
    for pattern in &patterns {
        let regex = Regex::new(pattern)?;
        let names = || regex.capture_names().flatten();
        if names().next().is_none() || names().any(|name| !PROGRESS_FIGURES.contains(&name)) {
            return Err(Cause::BadGroups(PROGRESS_FIGURES.join(", ")));
        }
    }
    Ok(patterns)
}
