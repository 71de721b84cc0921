//! The manual's own commands, so that tests run them as they are written.

use crate::layout;

/// The code blocks in `language` under that heading of a Markdown file, in their order.
pub fn blocks(file: &str, heading: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(layout::workspace().join(file)).unwrap();
    let (_, section) = text
        .split_once(&format!("# {heading}\n"))
        .unwrap_or_else(|| panic!("{file} has no {heading}"));
    let mut blocks = Vec::new();
    for (nth, piece) in section.split("```").enumerate() {
        match nth % 2 {
            0 if piece.contains("\n#") => break,
            0 => {}
            _ => blocks.extend(piece.strip_prefix(&format!("{language}\n")).map(str::to_owned)),
        }
    }
    assert!(!blocks.is_empty(), "{file} has no {language} under {heading}");
    blocks
}
