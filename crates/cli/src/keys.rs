//! The keys of `--by`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpuacct_views::top::{By, GROUPINGS, Top};

use crate::error::Error;

pub fn parser() -> impl TypedValueParser<Value = By> {
    parser_of(|_| true)
}

pub fn parser_without_month() -> impl TypedValueParser<Value = By> {
    parser_of(|by| by != By::Month)
}

fn parser_of(is_offered: fn(By) -> bool) -> impl TypedValueParser<Value = By> {
    let by = |name: String| {
        let known = GROUPINGS.iter().find(|(key, ..)| key.eq_ignore_ascii_case(&name));
        known.map(|&(.., by)| by).ok_or("unknown")
    };
    let offered = GROUPINGS.into_iter().filter(|&(.., by)| is_offered(by));
    PossibleValuesParser::new(offered.map(|(name, ..)| name)).try_map(by)
}

pub fn check(keys: &[By]) -> Result<(), Error> {
    match keys {
        [] | [_] => Ok(()),
        [first, second] if first != second => Ok(()),
        _ => Err(Error::BadKeys),
    }
}

/// A ranking that has dropped jobs must not be shown.
pub fn check_size(keys: &[By], tops: [&Top; 2]) -> Result<(), Error> {
    match keys {
        _ if !tops.iter().any(|top| top.has_too_many_nodes()) => Ok(()),
        [_] => Err(Error::TooManyNodes),
        _ => Err(Error::TooManyRows),
    }
}
