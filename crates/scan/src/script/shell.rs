//! Splits a shell script into its simple commands, as far as it is simple.

use std::sync::LazyLock;

use regex_lite::Regex;

/// The groups are what to skip, a redirection, an operator and a word. `()` defines a function.
const TOKEN: &str = concat!(
    r"^(?s:([ \t\r]+|\\\r?\n|#[^\n]*)",
    r"|(\d*(?:>>|>&|<&|>\||[<>])|&>>?)",
    r"|(&&|\|\||\|&|\( *\)|[;|&()\n])",
    r#"|((?:[$=]\((?:[^()]|\([^()]*\))*\)|"(?:\$\([^()]*\)|[^"\\]|\\.)*"|'[^']*'|`[^`]*`|\\[^\r\n]|[^\s;|&()<>"'`\\])+))"#,
);
const KEYWORDS: [&str; 12] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!"];

#[derive(Debug, Default, PartialEq)]
pub struct Command<'a> {
    pub line: u32,
    /// They still have their quotes. The files of redirections are not among them.
    pub words: Vec<&'a str>,
    /// Its output goes into a pipe or a file.
    pub is_captured: bool,
    /// It ends in `&`.
    pub is_in_background: bool,
    /// Its one word is the name of a new function, whose body is left out.
    pub is_definition: bool,
    /// It stands in a loop, in parentheses or in braces.
    pub is_nested: bool,
}

/// Gives the commands up to the first thing that is not simple, such as a here-document or an open
/// quote. If there is one, it also gives that line's number.
pub fn commands(script: &str) -> (Vec<Command<'_>>, Option<u32>) {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(TOKEN).expect("it is valid"));
    let (mut all, mut command) = (Vec::new(), Command::default());
    let (mut rest, mut line, mut awaits_file) = (script, 1, false);
    // In a function's body, this counts the braces that are open.
    let mut braces = None::<u32>;
    let mut depth = 0_u32;
    while !rest.is_empty() {
        let Some(token) = PATTERN.captures(rest).filter(|_| !rest.starts_with("<<")) else {
            return (all, Some(line));
        };
        let text = token.get(0).map_or("", |whole| whole.as_str());
        if token.get(2).is_some() {
            awaits_file = true;
            command.is_captured |= !text.starts_with(['<', '2']) && !text.ends_with('&');
        } else if token.get(3).is_some() {
            command.is_captured |= matches!(text, "|" | "|&");
            (command.is_in_background, awaits_file) = (text == "&", false);
            command.line = if command.words.is_empty() { line } else { command.line };
            command.is_definition = text.len() > 1 && text.starts_with('(');
            command.is_nested = depth > 0;
            depth = deeper(depth, text);
            let (ended, is_in_body) = (std::mem::take(&mut command), braces.is_some());
            braces = braces.or(ended.is_definition.then_some(0));
            let counts = !ended.words.is_empty() || ended.is_in_background;
            all.extend((counts && !is_in_body).then_some(ended));
        } else if token.get(4).is_some() && !std::mem::take(&mut awaits_file) {
            if command.words.is_empty() {
                (command.line, depth) = (line, deeper(depth, text));
                braces = match (braces, text) {
                    (Some(open), "{") => Some(open + 1),
                    (Some(0), _) => return (all, Some(line)),
                    (Some(open), "}") => Some(open - 1).filter(|&open| open > 0),
                    _ => braces,
                };
            }
            if !(command.words.is_empty() && KEYWORDS.contains(&text)) {
                command.words.push(text);
            }
        }
        line += text.matches('\n').count() as u32;
        rest = &rest[text.len()..];
    }
    all.extend((!command.words.is_empty()).then_some(command));
    (all, braces.map(|_| line))
}

/// Follows the loops and groups that a command's first word, or an operator, opens and closes.
fn deeper(depth: u32, token: &str) -> u32 {
    match token {
        "while" | "until" | "for" | "select" | "(" | "{" => depth + 1,
        "done" | ")" | "}" => depth.saturating_sub(1),
        _ => depth,
    }
}
