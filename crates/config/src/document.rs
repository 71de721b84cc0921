//! Walks the TOML document key by key, so that each error has its own line.

use std::path::Path;
use std::{fs, io};

use toml::de::{DeTable, DeValue};

use crate::error::{Cause, Suggestion};
use crate::keys::{self, KEYS, OPEN_TABLES, PATTERNS, RULES, Value};
use crate::{BadKey, Config, Error, FINDINGS, switches};

/// A suggestion must be at least this similar, by Damerau and Levenshtein's measure from 0 to 1.
const LEAST_LIKENESS: f64 = 0.55;

impl Config {
    /// A missing file gives the defaults.
    pub fn load(path: &Path) -> Result<(Self, Vec<BadKey>), Error> {
        match fs::read(path) {
            Ok(bytes) if bytes.contains(&0) => Err(Error::NotText),
            // Invalid bytes are replaced, so that a Latin-1 name in a comment does no harm.
            Ok(bytes) => Self::parse(&String::from_utf8_lossy(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Default::default()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn parse(text: &str) -> Result<(Self, Vec<BadKey>), Error> {
        parse(text)
    }
}

fn parse(text: &str) -> Result<(Config, Vec<BadKey>), Error> {
    let line_at = |offset: usize| text.bytes().take(offset).filter(|&b| b == b'\n').count() + 1;
    let document = DeTable::parse(text).map_err(|error| Error::Syntax {
        line: line_at(error.span().unwrap_or_default().start),
        cause: error.message().to_owned(),
    })?;
    let mut entries = entries(document.get_ref());
    // The site's patterns are read first, because other keys may name them.
    entries.sort_by_key(|(key, ..)| key != PATTERNS);
    let mut config = Config::default();
    let mut ignored = Vec::new();
    let is_about_cancelling = |key: &str| key == "idle.cancel_secs" || key == RULES;
    let cancelling = entries.iter().filter(|(key, ..)| is_about_cancelling(key));
    let cancelling = cancelling.min_by_key(|(_, offset, _)| *offset).cloned();
    for (key, offset, value) in entries {
        if let Err(cause) = set(&mut config, &key, value) {
            ignored.push((key, offset, value, cause));
        }
    }
    let too_soon = cancelling.filter(|_| config.idle.cancels_without_notice());
    ignored.extend(too_soon.map(|(key, offset, value)| (key, offset, value, Cause::NoNotice)));
    // This comes last, so that no good key lets go of what a bad one holds back.
    let bad_key = |(key, offset, value, cause): (String, _, _, Cause)| {
        let cause = match switches::hold_back(&mut config, &key, value) {
            Some(effect) => format!("{effect} until this is mended: {cause}"),
            None => cause.to_string(),
        };
        BadKey { line: line_at(offset), key, cause }
    };
    let mut bad_keys: Vec<_> = ignored.into_iter().map(bad_key).collect();
    bad_keys.sort_by_key(|bad| bad.line);
    Ok((config, bad_keys))
}

/// Lists each dotted key with its place in the text and its value. Each pattern and each rule is
/// an entry of its own.
fn entries<'a, 'text>(document: &'a DeTable<'text>) -> Vec<(String, usize, &'a Value<'text>)> {
    let mut entries = Vec::new();
    let mut tables = vec![(String::new(), document)];
    while let Some((prefix, table)) = tables.pop() {
        for (name, value) in table {
            let key = format!("{prefix}{}", name.get_ref());
            let is_list = key == PATTERNS || key == RULES;
            match value.get_ref() {
                DeValue::Array(items) if is_list => {
                    entries.extend(items.iter().map(|item| (key.clone(), item.span().start, item)));
                }
                DeValue::Table(inner) if !is_list => tables.push((key + ".", inner)),
                _ => entries.push((key, name.span().start, value)),
            }
        }
    }
    entries
}

fn set(config: &mut Config, key: &str, value: &Value) -> Result<(), Cause> {
    if key == PATTERNS {
        return keys::add_pattern(config, value);
    } else if key == RULES {
        return keys::add_rule(config, value);
    }
    if let Some((_, set)) = KEYS.iter().find(|(known, _)| *known == key) {
        set(config, value)?;
        let mut off = config.advice.off.iter().filter(|_| key == "advice.off");
        return off.try_for_each(|name| check_finding(config, name));
    }
    for (table, set) in OPEN_TABLES {
        let Some(rest) = key.strip_prefix(table) else { continue };
        let Some(name) = rest.strip_prefix('.').or(rest.is_empty().then_some("")) else { continue };
        if *table == "advice.links" {
            check_finding(config, name)?;
        }
        return set(config, name, value);
    }
    Err(Cause::NoSuchKey(suggestion(key, keys::keys())))
}

fn check_finding(config: &Config, name: &str) -> Result<(), Cause> {
    let patterns = config.advice.patterns.iter().map(|pattern| pattern.name.as_str());
    let known = FINDINGS.into_iter().chain(patterns);
    if known.clone().any(|finding| finding == name) {
        Ok(())
    } else {
        Err(Cause::NoSuchFinding(name.to_owned(), suggestion(name, known)))
    }
}

/// The last parts are compared too, since a right key often stands under the wrong heading.
fn suggestion<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Suggestion {
    let wrong = wrong.to_lowercase();
    let last = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |key: &str| {
        let whole = strsim::normalized_damerau_levenshtein(&wrong, key);
        let last = strsim::normalized_damerau_levenshtein(&last(&wrong), &last(key));
        // Two keys are not alike just because they stand under the same heading.
        if last < LEAST_LIKENESS / 2.0 { 0.0 } else { whole.max(last) + whole / 100.0 }
    };
    let nearest = known.map(|key| (likeness(key), key)).max_by(|a, b| a.0.total_cmp(&b.0));
    let nearest = nearest.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS);
    Suggestion(nearest.map(|(_, key)| key.to_owned()))
}
