//! Turns what a visitor has typed into a search.

use gpuacct_advice::Verdict;
use gpuacct_record::State;
use gpuacct_views::outcome::state_in_words;
use rusqlite::{Connection, Result};

use super::search::{Order, Search};
use super::words::{self, Field};

/// These are the states that a visitor can choose from.
pub const STATES: [State; 10] = {
    use State::*;
    [
        Pending,
        Running,
        Completed,
        Failed,
        Cancelled,
        Timeout,
        OutOfMemory,
        NodeFail,
        Preempted,
        Requeued,
    ]
};
/// A state or a verdict has up to so many words.
const LONGEST_PHRASE: usize = 3;

impl Search {
    /// Every word must fit. A name that some job on those indexes has fits only that name, and of several
    /// ids any one will do.
    pub fn with_typed(mut self, typed: &str, indexes: &[&Connection]) -> Result<Self> {
        let (typed, in_sight) = (typed.trim(), Self::among(self.clauses[0].clone()));
        let is_known = |clause: &Vec<String>| {
            let mut exact = in_sight.clone();
            exact.clauses.push(clause.clone());
            indexes.iter().try_fold(false, |is_found, db| {
                Ok::<_, rusqlite::Error>(is_found || !exact.latest(db, 1)?.is_empty())
            })
        };
        let each: Vec<_> = typed_words(typed).filter(|word| !word.is_empty()).collect();
        let whole_name = vec![words::NAME.word(typed.trim_matches('"'))];
        if (each.len() > 1 || typed.starts_with('"')) && is_known(&whole_name)? {
            self.clauses.push(whole_name);
            return Ok(self);
        }
        let (ids, mut others): (Vec<_>, Vec<_>) =
            each.iter().copied().partition(|word| is_like_an_id(word));
        let (mut by_words, has_other_words) = (self.clone(), !others.is_empty());
        if ids.len() > 1 {
            by_words.clauses.push(ids.into_iter().flat_map(id_words).collect());
        } else {
            others.extend(ids);
        }
        let mut rest = &others[..];
        while let [word, ..] = rest {
            let phrase = (2..=LONGEST_PHRASE.min(rest.len()))
                .rev()
                .find_map(|length| Some((length, category(&rest[..length].join(" "))?)));
            let named = word
                .split_once(':')
                .and_then(|(name, value)| Some((1, vec![Field::named(name)?.word(value)])));
            let (length, mut clause) =
                phrase.or(named).map_or((1, None), |(length, clause)| (length, Some(clause)));
            let names = Field::filters()
                .filter(|field| !field.is_a_category())
                .map(|field| field.word(word));
            let categories =
                ["state", "verdict", "status", "finding"].map(|name| Field(name).word(word));
            for exact in [names.chain(id_words(word)).collect(), categories.into()] {
                if clause.is_none() && is_known(&exact)? {
                    clause = Some(exact);
                }
            }
            match clause {
                Some(clause) => by_words.clauses.push(clause),
                None => by_words.parts.push(word.to_lowercase()),
            }
            rest = &rest[length..];
        }
        // The words may be a part of one name, though one of them is another job's id or name.
        let may_be_one_name = each.len() > 1 && has_other_words && !typed.contains(':');
        let mut is_found = !may_be_one_name;
        for db in indexes {
            is_found = is_found || !by_words.run(db, Order::LATEST)?.keys.is_empty();
        }
        self.parts.push(typed.trim_matches('"').to_lowercase());
        Ok(if is_found { by_words } else { self })
    }
}

/// Finds the state or the verdict that pages show in those words.
fn category(phrase: &str) -> Option<Vec<String>> {
    let (phrase, name) = (phrase.to_lowercase(), phrase.replace(' ', "_"));
    let verdict =
        Verdict::ALL.into_iter().find(|verdict| verdict.name().eq_ignore_ascii_case(&name));
    let state = STATES.into_iter().find(|state| {
        state_in_words(state) == phrase || state.to_string().eq_ignore_ascii_case(&name)
    });
    let state = state.map(|state| words::STATE.word(&state.to_string()));
    verdict.map(|verdict| words::VERDICT.word(verdict.name())).or(state).map(|word| vec![word])
}

fn id_words(id: &str) -> [String; 2] {
    [words::ID.word(id), words::OTHER_ID.word(id)]
}

pub fn typed_words(typed: &str) -> impl Iterator<Item = &str> {
    typed.split(|c: char| c.is_whitespace() || c == ',' || c == ';')
}

fn is_like_an_id(word: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    word.splitn(2, ['_', '+']).all(is_number)
}
