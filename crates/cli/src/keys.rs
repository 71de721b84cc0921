//! The keys of `--by`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gpuacct_views::groups::By;
use gpuacct_views::top::Top;

use crate::error::Error;

pub fn parser(with_month: bool) -> impl TypedValueParser<Value = By> {
    let names = By::all().map(By::name).filter(|name| with_month || *name != "month");
    PossibleValuesParser::new(names).map(|name| By::of(&name))
}

pub fn check(keys: &[By]) -> Result<(), Error> {
    match keys {
        [] | [_] => Ok(()),
        [first, second] if first.name() != second.name() => Ok(()),
        _ => Err(Error::BadKeys),
    }
}

pub fn need_the_tree(keys: &[By]) -> bool {
    keys.iter().any(|key| key.name() == "account")
}

/// A ranking that has dropped jobs must not be shown.
pub fn check_size(keys: &[By], tops: [&Top; 2]) -> Result<(), Error> {
    match keys {
        _ if !tops.iter().any(|top| top.has_too_many_nodes()) => Ok(()),
        [_] => Err(Error::TooManyNodes),
        _ => Err(Error::TooManyRows),
    }
}
