//! Chooses jobs by their fields.

use std::collections::BTreeSet;

use gpuacct_config::Advice;

use crate::Judged;
use crate::fields::JobField;
use crate::table::Cell;

pub enum Test {
    /// One of the field's names is among these.
    AnyOf(BTreeSet<String>),
    /// It has that name, or `NAME=` and any value.
    Has(String),
    /// Its text has this in it, in any letter case.
    Contains(String),
    AtLeast(f64),
    AtMost(u64),
}

/// A job must pass every test. An unknown field passes none.
#[derive(Default)]
pub struct Filter(Vec<(&'static JobField, Test)>);

impl Filter {
    pub fn add(&mut self, field: &str, tests: impl IntoIterator<Item = Test>) {
        self.0.extend(tests.into_iter().map(|test| (JobField::of(field), test)));
    }

    pub fn keeps(&self, job: &Judged, advice: &Advice) -> bool {
        self.0.iter().all(|(field, test)| match (test, field.cell(job, advice)) {
            (Test::AtLeast(least), Cell::Figure(value)) => value >= *least,
            (Test::AtMost(most), Cell::Percent(value)) => value <= *most,
            (Test::AtLeast(_) | Test::AtMost(_), _) => false,
            (Test::AnyOf(wanted), cell) => cell.names().iter().any(|name| wanted.contains(name)),
            (Test::Has(wanted), cell) => cell
                .names()
                .iter()
                .any(|name| name == wanted || name.split('=').next() == Some(wanted)),
            (Test::Contains(part), cell) => {
                cell.names().iter().any(|name| name.to_lowercase().contains(&part.to_lowercase()))
            }
        })
    }
}
