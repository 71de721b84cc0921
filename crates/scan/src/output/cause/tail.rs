//! The last lines of a file, without the marks that launchers and loggers put in front.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::output::text::{
    END_OF_COMMANDS_REPORT, END_OF_REPORT, IN_TITLE_OF_REPORT, is_line_end, text_of,
};

/// These marks say which process wrote the line: srun's, torchrun's, Open MPI's, Ray's and vLLM's,
/// and pdsh's host name.
const WRITER: &str = concat!(
    r"^(?: *\d+: ?|\[(?:rank|default)\d+\]: ?|\[\d+,\d+\]<std\w+>: ?|\([^()]*pid=\d+[^()]*\) ?",
    r"|[a-z][a-z.-]*\d[a-z\d.-]*: )"
);
/// A logger may start each line of a traceback with its level, the time and its own place.
const LOGGER: &str = r"^(?:[DIWEF]\d{4} [\d:.]+ +\d+ \S+\]|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) \d\d-\d\d [\d:.]+ \S+\]) ?";

/// Each line is tried against every sign, and the last look must be quick.
const MAX_LINES: usize = 1500;

pub struct Line {
    /// How many line breaks follow it in the file.
    pub breaks_after: u64,
    /// The marks of the process that wrote it, if it has any.
    pub writer: String,
    /// The logger's mark, in lower case.
    pub logger: String,
    /// The rest of it, in lower case.
    pub text: String,
}

impl Line {
    /// PyTorch marks the lines of a rank's traceback so, and none of its other output.
    pub fn is_of_traceback(&self) -> bool {
        self.writer.contains("[rank")
    }

    pub fn is_indented(&self) -> bool {
        self.text.starts_with('\t') || self.text.starts_with("  ")
    }
}

/// Leaves out what stands before an earlier job's report, and the reports of `gpuacct run`.
pub fn lines(tail: &[u8]) -> Vec<Line> {
    static MARKS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [WRITER, LOGGER].map(|marks| Regex::new(marks).expect("it is valid")));
    let [writer, logger] = &*MARKS;
    let (mut lines, mut is_in_report) = (Vec::new(), false);
    for (breaks_after, whole) in (0..).zip(tail.rsplit(|&byte| byte == b'\n')) {
        for part in whole.rsplit(is_line_end).map(text_of) {
            if part.starts_with(END_OF_REPORT) || lines.len() == MAX_LINES {
                lines.reverse();
                return lines;
            }
            if is_in_report || part.starts_with(END_OF_COMMANDS_REPORT) {
                is_in_report = !part.contains(IN_TITLE_OF_REPORT);
                continue;
            }
            let mut start = 0;
            while let Some(mark) = writer.find(&part[start..]) {
                start += mark.end();
            }
            let (writer, rest) = part.split_at(start);
            let (logger, text) = rest.split_at(logger.find(rest).map_or(0, |mark| mark.end()));
            lines.extend((!text.trim().is_empty()).then(|| Line {
                breaks_after,
                writer: writer.trim().to_owned(),
                logger: logger.to_lowercase(),
                text: text.trim_end().to_lowercase(),
            }));
        }
    }
    lines.reverse();
    lines
}
