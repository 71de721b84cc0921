//! `#[scenario(MARK, …)]` stands in place of `#[test]`, and says in which runs a scenario takes part.
//!
//! The marks become the last part of the test's name, as in `idle::a_job::SLOW__EACH_RELEASE`, and
//! `cargo xtask test` chooses by that. So a scenario keeps its marks when it is renamed or moved.

use proc_macro::{TokenStream, TokenTree};

const MARKS: [&str; 4] = ["slow", "each_release", "alone", "packages"];

/// | Mark | The scenario |
/// | --- | --- |
/// | `slow` | is left out of the usual run. |
/// | `each_release` | leans on what differs between Slurm's releases, and `--full` runs it on each. |
/// | `alone` | needs the machine to itself, and is left out of the usual run. |
/// | `packages` | needs the packages, and is left out of the usual run. |
#[proc_macro_attribute]
pub fn scenario(marks: TokenStream, mut function: TokenStream) -> TokenStream {
    let marks: Vec<_> = words(marks).collect();
    let is_known = |mark: &String| MARKS.contains(&mark.as_str());
    assert!(!marks.is_empty() && marks.iter().all(is_known), "give one or more of {MARKS:?}");
    let name = words(function.clone()).skip_while(|word| word != "fn").nth(1);
    let (name, marks) = (name.expect("a scenario is a function"), marks.join("__").to_uppercase());
    let test = format!(
        "mod {name} {{ #[test] #[allow(non_snake_case)] fn {marks}() {{ super::{name}() }} }}"
    );
    function.extend(test.parse::<TokenStream>());
    function
}

fn words(tokens: TokenStream) -> impl Iterator<Item = String> {
    let words = tokens.into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
    words.map(|word| word.to_string())
}
