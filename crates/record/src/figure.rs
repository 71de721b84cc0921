//! What a figure's declaration says, and the macro that makes one.

use serde::{Deserialize, Serialize};

/// One number that is measured for each node or for each GPU.
///
/// The merge, the schema, the manual, `show --all`, the page, the CSV and the Prometheus series are
/// all made from this description.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Figure {
    /// Its name for the whole job, in `totals` and in the CSV. By default it is the field's name.
    pub name: &'static str,
    /// Where a node or a GPU has it in the record, such as `host.threads`.
    pub path: &'static str,
    pub scope: Scope,
    /// A few words for people.
    pub label: &'static str,
    pub unit: Unit,
    pub merge: Merge,
    /// The name of a running job's Prometheus series. One that ends in `_total` is a counter.
    pub series: Option<&'static str>,
    /// It is counted for the whole node, so it is the job's own only where no other job was there.
    pub of_whole_node: bool,
    /// It says what a job waits for, or what its node draws. `now` lists these, and a large job
    /// keeps them only for its least busy nodes and in its totals.
    pub explains_waits: bool,
    /// CSV columns are ordered by this. Give a new figure a higher number than the released ones
    /// have, so that their columns keep their places.
    pub batch: u32,
    pub(crate) doc: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Node,
    Gpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    Count,
    Bytes,
    #[strum(to_string = "MiB")]
    Mebibytes,
    Milliseconds,
    #[strum(to_string = "per cent")]
    Percent,
    Hundredths,
    Joules,
}

/// How the values of all nodes or GPUs become the job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Merge {
    Sum,
    Largest,
    Mean,
    /// A rule that only a later version knows.
    #[serde(other)]
    Other,
}

impl Figure {
    pub(crate) const fn plain(name: &'static str, path: &'static str, scope: Scope) -> Self {
        let (unit, merge) = (Unit::Count, Merge::Other);
        let (label, series, of_whole_node) = (name, None, false);
        Self {
            name,
            path,
            scope,
            label,
            unit,
            merge,
            series,
            of_whole_node,
            explains_waits: false,
            batch: 0,
            doc: "",
        }
    }

    /// The comment on its declaration.
    pub fn meaning(&self) -> &'static str {
        self.doc.trim()
    }
}

/// Makes a struct with an optional number for each figure, and `FIGURES`, which describes them.
macro_rules! declare {
    (
        $(#[$attribute:meta])*
        pub struct $group:ident as $key:literal of each $scope:ident {
            $(
                $(#[doc = $doc:literal])+
                $field:ident {
                    label: $label:literal, unit: $unit:ident, merge: $merge:ident, batch: $batch:literal
                    $(, $option:ident: $value:expr)* $(,)?
                }
            )+
        }
        $(and flags { $($(#[$flag_attribute:meta])* $flag:ident,)+ })?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default)]
        pub struct $group {
            $(
                $(#[doc = $doc])+
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<u64>,
            )+
            $($(
                $(#[$flag_attribute])*
                #[serde(skip_serializing_if = "crate::units::is_false")]
                pub $flag: bool,
            )+)?
        }

        impl $group {
            const FIGURES: &[Figure] = &[$(Figure {
                label: $label,
                unit: Unit::$unit,
                merge: Merge::$merge,
                batch: $batch,
                doc: concat!($($doc),+),
                $($option: $value,)*
                ..Figure::plain(stringify!($field), concat!($key, ".", stringify!($field)), Scope::$scope)
            }),+];

            pub(crate) fn known(&self) -> impl Iterator<Item = (&'static Figure, u64)> {
                let figures = Self::FIGURES.iter().zip([$(self.$field),+]);
                figures.filter_map(|(figure, value)| Some((figure, value?)))
            }

            /// Gives each figure the value that `change` makes of its present one.
            #[allow(dead_code, reason = "only some groups need it")]
            pub(crate) fn change(&mut self, mut change: impl FnMut(&Figure, Option<u64>) -> Option<u64>) {
                for (figure, value) in Self::FIGURES.iter().zip([$(&mut self.$field),+]) {
                    *value = change(figure, *value);
                }
            }
        }
    };
}

pub(crate) use declare;
