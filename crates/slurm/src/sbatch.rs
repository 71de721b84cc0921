//! The options of sbatch, salloc and srun that set a job's size, as users spell them.

use strum::IntoEnumIterator;

/// A longer value, or one with other characters, is kept only as the option's name.
const MAX_VALUE_BYTES: usize = 64;

/// Each option is known by its long name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Name {
    Nodes,
    Ntasks,
    NtasksPerNode,
    NtasksPerGpu,
    Gres,
    Gpus,
    GpusPerNode,
    GpusPerTask,
    CpusPerTask,
    CpusPerGpu,
    Mem,
    MemPerCpu,
    MemPerGpu,
    Time,
    Exclusive,
    Exclude,
    // No plan changes the rest, but each rules some changes out.
    Nodelist,
    Nodefile,
    Segment,
    GpusPerSocket,
    NtasksPerSocket,
    TresPerTask,
    Mincpus,
    TimeMin,
    Signal,
}

/// One option as the user wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct Spelled {
    pub name: Name,
    pub value: String,
    /// The whole of it, such as `-N 2`.
    pub text: String,
}

impl Name {
    pub fn long(self) -> &'static str {
        self.into()
    }

    /// Slurm keeps the GPUs of `--gres` as it keeps those of `--gpus-per-node`.
    pub fn as_slurm_keeps_it(self) -> Self {
        if self == Self::Gres { Self::GpusPerNode } else { self }
    }

    /// sbatch takes any start of a long name that fits one option alone.
    fn of_long(name: &str) -> Option<Self> {
        let mut longer = Self::iter().filter(|option| option.long().starts_with(name));
        let only = longer.next().filter(|_| longer.next().is_none() && name.len() > 3);
        match name {
            "tasks-per-node" => Some(Self::NtasksPerNode),
            "ntasks-per-tres" => Some(Self::NtasksPerGpu),
            _ => name.parse().ok().or(only),
        }
    }

    /// Whether it counts nodes, tasks or GPUs.
    pub fn is_about_layout(self) -> bool {
        self < Self::CpusPerTask
    }

    fn of_letter(letter: &str) -> Option<Self> {
        Some(match letter {
            "N" => Self::Nodes,
            "n" => Self::Ntasks,
            "G" => Self::Gpus,
            "c" => Self::CpusPerTask,
            "t" => Self::Time,
            "x" => Self::Exclude,
            "w" => Self::Nodelist,
            "F" => Self::Nodefile,
            _ => return None,
        })
    }
}

impl Spelled {
    /// Gives the value as a count, or in MiB or minutes.
    pub fn number(&self) -> Option<u64> {
        match self.name {
            Name::Gres => gpus_in(&self.value).map(|(_, count)| count),
            Name::Gpus | Name::GpusPerNode | Name::GpusPerTask => {
                self.value.rsplit(':').next()?.parse().ok()
            }
            Name::Mem | Name::MemPerCpu | Name::MemPerGpu => mebibytes(&self.value),
            Name::Time => minutes(&self.value),
            Name::Nodes => self.value.split('-').next()?.parse().ok(),
            _ => self.value.parse().ok(),
        }
    }
}

/// Picks the options that set a job's size from among any words.
pub fn options<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<Spelled> {
    let (mut words, mut found) = (words.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let Some((name, flag, attached)) = split(word) else { continue };
        let takes_next = attached.is_none() && name != Name::Exclusive;
        let next = words.next_if(|next| takes_next && !next.starts_with('-'));
        let value = attached.or(next).unwrap_or_default();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.,:[]/$".contains(&byte);
        let is_kept =
            name <= Name::Exclude && value.len() <= MAX_VALUE_BYTES && value.bytes().all(is_plain);
        let (value, text) = match next {
            _ if !is_kept => ("", flag.to_owned()),
            Some(next) => (value, format!("{word} {next}")),
            None => (value, word.to_owned()),
        };
        found.push(Spelled { name, value: value.to_owned(), text });
    }
    found
}

/// Gives the option's name, its flag as it is spelt, and a value that is attached to it.
fn split(word: &str) -> Option<(Name, &str, Option<&str>)> {
    if word.starts_with("--") {
        let (flag, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        return Some((Name::of_long(&flag[2..])?, flag, value));
    }
    let (flag, value) = word.split_at_checked(2)?;
    let name = Name::of_letter(flag.strip_prefix('-')?)?;
    Some((name, flag, Some(value).filter(|value| !value.is_empty())))
}

/// Reads the type and count of the GPUs in a list such as `gpu:h100:2,tmp:1G`, as users and each
/// release of scontrol write it. A list with several kinds of GPU gives `None`.
pub fn gpus_in(list: &str) -> Option<(Option<&str>, u64)> {
    let mut entries = list.split(',').filter_map(after_gpu);
    let entry = entries.next().filter(|_| entries.next().is_none())?;
    let (kind, last) = entry.rsplit_once([':', '=']).unwrap_or(("", entry));
    let (kind, count) = last.parse().map_or((entry, 1), |count| (kind, count));
    Some((Some(kind).filter(|kind| !kind.is_empty()), count))
}

/// Lists the entries of a `--gres` that are not GPUs.
pub fn other_gres(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|entry| after_gpu(entry).is_none() && !matches!(*entry, "" | "none"))
}

fn after_gpu(entry: &str) -> Option<&str> {
    let entry = entry.strip_prefix("gres/").or(entry.strip_prefix("gres:")).unwrap_or(entry);
    let rest = entry.strip_prefix("gpu")?;
    rest.strip_prefix([':', '=']).or(rest.is_empty().then_some(rest))
}

/// Reads a size such as `200`, `16G` or `1.50T`.
pub fn mebibytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit.to_ascii_uppercase().trim_end_matches('B') {
        "K" => 1.0 / 1024.0,
        "" | "M" => 1.0,
        "G" => 1024.0,
        "T" => 1024.0 * 1024.0,
        _ => return None,
    };
    Some((number.parse::<f64>().ok().filter(|size| *size >= 0.0)? * factor).ceil() as u64)
}

/// Reads a time limit in any of the forms that sbatch takes. Seconds are rounded up.
pub fn minutes(text: &str) -> Option<u64> {
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let (days, clock) = text.split_once('-').map_or((None, text), |(a, b)| (Some(a), b));
    let parts: Vec<u64> = clock.split(':').map(number).collect::<Option<_>>()?;
    let units: &[u64] = match (days, parts.len()) {
        (None, 1 | 2) => &[60, 1],
        (_, 1..=3) => &[3600, 60, 1],
        _ => return None,
    };
    let secs: u64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
    Some(number(days.unwrap_or("0"))? * 1440 + secs.div_ceil(60))
}
