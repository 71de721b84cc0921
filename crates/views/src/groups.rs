//! What jobs can be grouped by, and which groups a job counts in.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::Judged;
use crate::calendar::Unit;
use crate::fields::{FIELDS, JobField};
use crate::judged::{NONE, UNKNOWN};
use crate::node_shares::share_among_nodes;
use crate::table::Column;
use crate::totals::Totals;

/// A key by which jobs are grouped. It is one of their fields, or the month.
#[derive(Clone, Copy)]
pub struct By(Option<&'static JobField>);

/// Jobs without GPUs count too when the question is what ran.
pub const SOFTWARE: [&str; 6] = ["software", "framework", "module", "container", "cuda", "nccl"];

impl By {
    pub fn all() -> impl Iterator<Item = Self> {
        let fields = FIELDS.iter().filter(|field| field.group.is_some());
        fields.map(Some).chain([None]).map(Self)
    }

    /// The name comes from the code, or has been checked.
    pub fn of(name: &str) -> Self {
        Self::all().find(|by| by.name().eq_ignore_ascii_case(name)).expect("it is in the table")
    }

    pub fn name(self) -> &'static str {
        self.0.and_then(|field| field.name).unwrap_or("month")
    }

    pub(crate) fn column(self) -> Column {
        Column {
            key: self.name(),
            heading: self.0.and_then(|field| field.group).unwrap_or("Month"),
            rank: 0,
        }
    }

    /// A job without GPUs has no such thing.
    pub(crate) fn is_of_gpus(self) -> bool {
        matches!(self.name(), "model" | "program")
    }

    pub(crate) fn is_software(self) -> bool {
        SOFTWARE.contains(&self.name())
    }
}

/// Says where a key stands among those that jobs are grouped by.
pub fn place(keys: &[By], name: &str) -> Option<usize> {
    keys.iter().position(|key| key.name() == name)
}

pub fn month_name(first_day: Date) -> String {
    first_day.strftime("%Y-%m").to_string()
}

pub fn month_named(name: &str) -> Option<Date> {
    format!("{name}-01").parse().ok()
}

/// Passes on each group that the job counts in, with a name for each key, and its share of
/// `whole` there.
pub fn share_out(
    job: &Judged,
    whole: &Totals,
    keys: &[By],
    zone: &TimeZone,
    mut add: impl FnMut(Vec<String>, &Totals),
) {
    let mut add_node = |node: Option<&str>, totals: &Totals| {
        // The months' shares leave out what is cut off.
        let mut groups =
            vec![(Vec::new(), if place(keys, "month").is_some() { 1.0 } else { job.share() })];
        for &key in keys {
            let names = shares(job, key, node, zone);
            let longer = |(group, share): &(Vec<String>, f64)| {
                let with = |(name, part): &(String, f64)| {
                    (group.iter().chain([name]).cloned().collect(), share * part)
                };
                names.iter().map(with).collect::<Vec<_>>()
            };
            groups = groups.iter().flat_map(longer).collect();
        }
        groups.into_iter().for_each(|(group, share)| add(group, &totals.scaled(share)));
    };
    if place(keys, "node").is_some() {
        share_among_nodes(job, whole, add_node)
    } else {
        add_node(None, whole)
    }
}

/// Lists the job's names for one key, each with the share of the job that it gets.
fn shares(job: &Judged, key: By, node: Option<&str>, zone: &TimeZone) -> Vec<(String, f64)> {
    let whole = |name| (name, 1.0);
    match key.0 {
        _ if key.name() == "node" => vec![whole(node.unwrap_or(UNKNOWN).to_owned())],
        Some(field) => names(job, field).into_iter().map(whole).collect(),
        None => match job.shares_by(Unit::Month, zone) {
            Some(months) => {
                months.into_iter().map(|(day, share)| (month_name(day), share)).collect()
            }
            None => vec![whole(UNKNOWN.to_owned())],
        },
    }
}

/// Names the groups that a job is in for that field. It counts whole under each of its labels,
/// modules and nodes, and under each account above its own. Other lists are joined, so that no job counts twice.
pub fn names(job: &Judged, field: &JobField) -> Vec<String> {
    let names = field.plain_cell(job).names();
    match field.name {
        Some("label") if names.is_empty() => vec![NONE.to_owned()],
        _ if names.is_empty() => vec![UNKNOWN.to_owned()],
        Some("label" | "module" | "node") => names,
        Some("account") => [names.as_slice(), &job.run.job.accounts_above].concat(),
        _ => vec![names.join("+")],
    }
}
