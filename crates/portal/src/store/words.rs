//! The words by which jobs are found.
//!
//! Each is one letter or digit for its field, and then its value in hexadecimal. So SQLite's full-text index
//! takes any name as one word, and no name can become a part of a query.

use gpuacct_views::top::By;

pub struct Field {
    /// Its name in an address, and before the colon in a search.
    pub name: &'static str,
    letter: char,
    /// How `gpuacct top` groups by it, where that gives its values.
    pub by: Option<By>,
}

const fn field(name: &'static str, letter: char, by: Option<By>) -> Field {
    Field { name, letter, by }
}

pub const NODE: Field = field("node", 'n', None);
pub const NAME: Field = field("name", 'm', None);
pub const PROGRAM: Field = field("program", 'g', Some(By::Program));
pub const GPU_TYPE: Field = field("gpu_type", 'o', None);
pub const STATE: Field = field("state", 's', None);
pub const VERDICT: Field = field("verdict", 'v', None);
pub const FINDING: Field = field("finding", 'f', None);
/// The finding that a job's waste is put down to.
pub const MAIN_FINDING: Field = field("main_finding", 'h', None);
/// Its values are [`FLAGS`].
pub const HAS: Field = field("has", 'x', None);
pub const FLAGS: [&str; 4] = ["fault", "warning", "mig", "waste"];

/// Visitors can filter by these.
pub const FIELDS: [Field; 20] = [
    field("user", 'u', Some(By::User)),
    field("account", 'a', Some(By::Account)),
    field("partition", 'p', Some(By::Partition)),
    field("qos", 'q', Some(By::Qos)),
    field("label", 'l', Some(By::Label)),
    field("software", 'w', Some(By::Software)),
    field("framework", 'r', Some(By::Framework)),
    field("module", 'd', Some(By::Module)),
    field("container", 'c', Some(By::Container)),
    field("cuda", 'b', Some(By::Cuda)),
    field("nccl", 'e', Some(By::Nccl)),
    NODE,
    NAME,
    PROGRAM,
    GPU_TYPE,
    STATE,
    VERDICT,
    FINDING,
    MAIN_FINDING,
    HAS,
];

/// The id as sacct prints it.
pub const ID: Field = field("id", 'i', None);
/// The job's raw id, and that of its array or first component, where they differ from [`ID`].
pub const OTHER_ID: Field = field("id", 'j', None);
/// Its values are the bands that hold the job's waste.
pub const WASTE: Field = field("waste", 't', None);
/// The same for a job that fits a MIG instance. Such jobs waste little, so the bands of all jobs
/// would hide them behind very many others.
pub const MIG_WASTE: Field = field("waste", '0', None);
pub const EVERY_JOB: &str = "k";

impl Field {
    pub fn named(name: &str) -> Option<&'static Self> {
        const ALL: &[Field] = &FIELDS;
        ALL.iter().find(|field| field.name == name)
    }

    /// Letter case makes no difference here.
    pub fn word(&self, value: &str) -> String {
        word(self.letter, &value.to_lowercase())
    }
}

/// This and the next decide who sees a job, so they keep the letter case.
pub fn owned_by(user: &str) -> String {
    word('z', user)
}

pub fn charged_to(account: &str) -> String {
    word('y', account)
}

fn word(letter: char, value: &str) -> String {
    let mut word = String::with_capacity(1 + 2 * value.len());
    word.push(letter);
    let halves = value.bytes().flat_map(|byte| [byte >> 4, byte & 15]);
    word.extend(halves.filter_map(|half| char::from_digit(half.into(), 16)));
    word
}
