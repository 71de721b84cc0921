//! The words by which jobs are found.
//!
//! Each is its field's name, and then its value in hexadecimal. So SQLite's full-text index takes any
//! name as one word, and no name can become a part of a query.

use gpuacct_views::fields::FIELDS;

#[derive(Clone, Copy, PartialEq)]
pub struct Field(pub &'static str);

pub const ACCOUNT: Field = Field("account");
pub const NAME: Field = Field("name");
pub const LABEL: Field = Field("label");
pub const VERDICT: Field = Field("verdict");
pub const USER: Field = Field("user");
pub const STATUS: Field = Field("status");
pub const NODE: Field = Field("node");
pub const PROGRAM: Field = Field("program");
pub const STATE: Field = Field("state");
/// The finding that a job's waste is put down to.
pub const MAIN_FINDING: Field = Field("main_finding");
/// Its values are [`FLAGS`].
pub const HAS: Field = Field("has");
/// The last two are for running jobs: one whose GPUs work too little now, and one that is idle or hung.
pub const FLAGS: [&str; 7] = ["fault", "warning", "mig", "waste", "gpu", "low_use", "standstill"];
/// Its values are the days at whose ends the job was running.
pub const RAN_PAST: Field = Field("ran_past");
/// The id as sacct prints it.
pub const ID: Field = Field("id");
/// The job's raw id, and that of its array or first component, where they differ from [`ID`].
pub const OTHER_ID: Field = Field("other_id");
/// Its values are the bands that hold the job's waste.
pub const WASTE: Field = Field("waste");
/// The bands of a job that fits a MIG instance. Such jobs waste little, so the bands of all jobs
/// would hide them behind very many others.
pub const MIG_WASTE: Field = Field("mig_waste");
pub const EVERY_JOB: &str = "k";
/// The jobs of the home cluster have neither this word nor one for their cluster.
pub const ELSEWHERE: &str = "e";

impl Field {
    /// Visitors can filter by these, in an address or before the colon in a search.
    pub fn filters() -> impl Iterator<Item = Self> {
        FIELDS
            .iter()
            .filter_map(|field| field.name)
            .filter(|name| *name != "cluster")
            .map(Self)
            .chain([MAIN_FINDING, HAS])
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::filters().find(|field| field.0 == name)
    }

    /// Whether its values are gpuacct's or Slurm's own words, and no names that somebody chose.
    pub fn is_a_category(&self) -> bool {
        matches!(self.0, "state" | "verdict" | "finding" | "main_finding" | "status" | "has")
    }

    /// Letter case makes no difference here.
    pub fn word(&self, value: &str) -> String {
        word(self.0, &value.to_lowercase())
    }
}

/// It decides who sees a job, so it keeps the letter case.
pub fn owned_by(user: &str) -> String {
    word("owner", user)
}

/// It decides who sees a job, so it keeps the letter case.
pub fn charged_to(account: &str) -> String {
    word("charged", account)
}

pub fn on_cluster(number: u32) -> String {
    word("on", &number.to_string())
}

fn word(field: &str, value: &str) -> String {
    // The index would split a word at an underscore. No name has a digit, so 0 ends it.
    let mut word = field.replace('_', "") + "0";
    let halves = value.bytes().flat_map(|byte| [byte >> 4, byte & 15]);
    word.extend(halves.filter_map(|half| char::from_digit(half.into(), 16)));
    word
}
