//! A plan as the user sees it: these options out, and these in.

use std::collections::BTreeSet;

use gpuacct_slurm::sbatch::{self, Name, Spelled};
use serde::Serialize;

use super::asked::{Asked, spells};
use super::sizes::{GPU_OPTIONS, Sizes};
use crate::format;

/// Several options share a line up to this length, so that the report stays short.
const MAX_LINE_BYTES: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Plan {
    pub script: Changes,
    pub command: Changes,
    /// This is false if the record doesn't have the job's options. The user must then find those
    /// that the new ones replace.
    pub exact: bool,
    /// The component of a heterogeneous job whose options these are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Changes {
    /// These options are spelt as the user spelt them.
    pub remove: Vec<String>,
    pub add: Vec<String>,
}

impl Plan {
    /// Gives `None` if nothing changes.
    pub(super) fn between(asked: &Asked, new: &Sizes) -> Option<Self> {
        let old = &asked.sizes;
        let has_new_type = |name: Name| GPU_OPTIONS.contains(&name) && new.gpu_type != old.gpu_type;
        // Slurm could otherwise put a job with a new shape on another number of nodes.
        let pins_nodes =
            new.nodes() > 1 && !new.has_shape_of(old) && !asked.has(Name::Nodes) && !asked.is_guess;
        let names: BTreeSet<_> = old.options.keys().chain(new.options.keys()).copied().collect();
        let mut plan =
            Self { exact: !asked.is_guess, component: asked.component, ..Self::default() };
        for name in names {
            if old.get(name) != new.get(name)
                || has_new_type(name)
                || (name == Name::Nodes && pins_nodes)
            {
                plan.replace(asked, name, spell(asked, name, new));
            }
        }
        if old.exclusive != new.exclusive {
            plan.replace(asked, Name::Exclusive, None);
        }
        if old.exclude != new.exclude {
            plan.replace(
                asked,
                Name::Exclude,
                new.exclude.as_ref().map(|list| format!("--exclude={list}")),
            );
        }
        (new != old).then_some(plan)
    }

    /// The new option goes where the old one was. The command line overrides the script.
    fn replace(&mut self, asked: &Asked, name: Name, new: Option<String>) {
        let texts = |options: &[Spelled]| {
            let spellings = options.iter().filter(|option| spells(option, name));
            spellings.map(|option| option.text.clone()).collect::<Vec<_>>()
        };
        let on_command = texts(&asked.on_command);
        let place = if asked.inline || !on_command.is_empty() {
            &mut self.command
        } else {
            &mut self.script
        };
        place.add.extend(new);
        self.command.remove.extend(on_command);
        self.script.remove.extend(texts(&asked.in_script));
    }

    /// Gives all the new options as one line of a script.
    pub(crate) fn as_directive(&self) -> Option<String> {
        let options = [self.script.add.as_slice(), &self.command.add].concat();
        (!options.is_empty()).then(|| format!("#SBATCH {}", options.join(" ")))
    }

    /// A line to paste isn't indented, since sbatch ignores an indented option.
    pub fn lines(&self) -> Vec<String> {
        let Self { script, command, .. } = self;
        let put_in = if self.exact {
            "Put this into the script:"
        } else {
            "Put this into the script, in place of its other options for the same things:"
        };
        let heading =
            self.component.map(|nth| format!("For component {nth}, among its own options:"));
        let mut lines: Vec<_> = heading
            .into_iter()
            .chain(packed("Take this out of the script:", &script.remove))
            .collect();
        lines.extend((!script.add.is_empty()).then(|| put_in.to_owned()));
        lines.extend(packed("#SBATCH", &script.add));
        lines.extend(packed("Take this off the command line:", &command.remove));
        lines.extend(packed("Put this on the command line:", &command.add));
        lines
    }
}

fn packed(start: &str, options: &[String]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for option in options {
        match lines.last_mut().filter(|line| line.len() + option.len() < MAX_LINE_BYTES) {
            Some(line) => *line += &format!(" {option}"),
            None => lines.push(format!("{start} {option}")),
        }
    }
    lines
}

/// Gives `None` for an option that only goes.
fn spell(asked: &Asked, name: Name, sizes: &Sizes) -> Option<String> {
    let typed = |count: u64| {
        sizes.gpu_type.as_ref().map_or(count.to_string(), |kind| format!("{kind}:{count}"))
    };
    let is_gres = asked.written(name).last().is_none_or(|option| option.name == Name::Gres);
    if name == Name::GpusPerNode && is_gres {
        let mut all = asked.in_script.iter().chain(&asked.on_command);
        let gres = all.rfind(|option| option.name == Name::Gres);
        let others = gres.into_iter().flat_map(|option| sbatch::other_gres(&option.value));
        let gpus = sizes.get(name).map(|count| format!("gpu:{}", typed(count)));
        let list: Vec<_> = gpus.into_iter().chain(others.map(str::to_owned)).collect();
        return Some(format!(
            "--gres={}",
            if list.is_empty() { "none".to_owned() } else { list.join(",") }
        ));
    }
    let value = match (name, sizes.get(name)?) {
        (Name::Time, minutes) => format::duration(minutes.saturating_mul(60)),
        (Name::Mem | Name::MemPerCpu | Name::MemPerGpu, mib) if mib.is_multiple_of(1024) => {
            format!("{}G", mib / 1024)
        }
        (Name::Mem | Name::MemPerCpu | Name::MemPerGpu, mib) => format!("{mib}M"),
        (_, count) if GPU_OPTIONS.contains(&name) => typed(count),
        (_, count) => count.to_string(),
    };
    Some(format!("--{}={value}", name.long()))
}
