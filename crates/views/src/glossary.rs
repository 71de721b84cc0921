//! The manual's glossary, so that pages explain each word as the manual does.

const GLOSSARY: &str = include_str!("../../../docs/glossary.md");

/// Gives a word's meaning as a plain sentence. The word comes from the code.
pub fn meaning(word: &str) -> String {
    let row = |line: &'static str| {
        line.strip_prefix("| ")?.strip_prefix(word)?.strip_prefix(" | ")?.strip_suffix(" |")
    };
    let text =
        GLOSSARY.lines().find_map(row).unwrap_or_else(|| panic!("the glossary lacks {word}"));
    format!("{}.", text.replace(['`', '*'], "").trim_end_matches('.'))
}

/// Gives the word under which the glossary has that part of the account.
pub fn word_for(part: gpuacct_record::Part) -> &'static str {
    use gpuacct_record::Part::*;
    match part {
        Working => "Working",
        Waiting => "Waiting",
        Idle => "Idle",
        Site => "Site time",
        Fault => "Fault time",
        Unmeasured => "Unmeasured",
    }
}
