//! Holds back a change that the job's script could depend on, and says in words what to do.

use gpuacct_record::units::MIB;
use gpuacct_record::{Tie, TiedBy, TiedSize};
use gpuacct_slurm::sbatch::Name;

use super::adjustment::Obstacle;
use super::asked::Asked;
use super::sizes::Sizes;
use crate::format::{self, count};

/// More memory or time breaks nothing, so only a cut of these counts.
pub fn check(asked: &Asked, old: &Sizes, new: &Sizes) -> Result<(), Obstacle> {
    let layout = |sizes: &Sizes| {
        (sizes.nodes(), sizes.tasks(), sizes.gpus(), sizes.gpu_type.clone(), sizes.exclusive)
    };
    let has_less_memory =
        new.node_mib().is_some_and(|mib| old.node_mib().is_none_or(|had| mib < had));
    let changes = [
        (TiedSize::Layout, layout(old) != layout(new)),
        (TiedSize::Cores, old.cores() != new.cores() || old.exclusive != new.exclusive),
        (TiedSize::Memory, has_less_memory),
        (TiedSize::Time, new.get(Name::Time) < old.get(Name::Time)),
    ];
    let Some(&(chief, _)) = changes.iter().find(|(_, changes)| *changes) else { return Ok(()) };
    let wanted = wanted(chief, old, new);
    let Some(ties) = &asked.ties else {
        return Err(Obstacle::Tied(format!(
            "The job's script was not read, so check it before you ask for {wanted}"
        )));
    };
    let is_touched = |tie: &&Tie| tie.size == TiedSize::Any || changes.contains(&(tie.size, true));
    let Some(tie) = ties.iter().find(is_touched) else { return Ok(()) };
    let place = match tie.line.filter(|_| !asked.inline) {
        Some(line) => format!("Line {line} of the script"),
        None => "The command".to_owned(),
    };
    let does = match tie.by {
        TiedBy::Devices => "picks devices by number, so change it",
        TiedBy::Count => "spells out a number, so check it",
        TiedBy::Query => "reads the job's size, so check it",
        TiedBy::Background => "runs programs side by side, so check it",
        TiedBy::HandOver => "runs a script or launcher, so check that",
        TiedBy::Unclear => "may depend on the job's size, so check it",
    };
    Err(Obstacle::Tied(format!("{place} {does} before you ask for {wanted}")))
}

fn wanted(size: TiedSize, old: &Sizes, new: &Sizes) -> String {
    match size {
        TiedSize::Cores => count(new.cores(), "core"),
        TiedSize::Memory => {
            let bytes = new.node_mib().unwrap_or_default().saturating_mul(MIB);
            format!("{} on each node", format::size(bytes))
        }
        TiedSize::Time => {
            format::duration(new.get(Name::Time).unwrap_or_default().saturating_mul(60))
        }
        _ if new.slices.is_some() => "a slice".to_owned(),
        _ if new.gpus() == 0 && old.gpus() > 0 => "no GPU".to_owned(),
        _ if new.nodes() != old.nodes() && new.gpus() > 0 => {
            format!("{} on {}", count(new.gpus(), "GPU"), count(new.nodes(), "node"))
        }
        _ if new.nodes() != old.nodes() => count(new.nodes(), "node"),
        _ if new.gpus() != old.gpus() => count(new.gpus(), "GPU"),
        _ if new.exclusive != old.exclusive => "part of a node".to_owned(),
        _ => count(new.tasks(), "task"),
    }
}
