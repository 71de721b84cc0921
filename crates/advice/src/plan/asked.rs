//! What the job asked for, and how its user wrote that.

use gpuacct_record::units::MIB;
use gpuacct_record::{Request, Script, Tie};
use gpuacct_slurm::sbatch::{self, Name, Spelled};

use super::sizes::{MEMORY_OPTIONS, Sizes};
use crate::case::{Case, MAX_FIGURE};

/// More memory than any node has, in MiB.
const MAX_MIB: u64 = 1 << 32;

pub struct Asked {
    pub sizes: Sizes,
    pub in_script: Vec<Spelled>,
    pub on_command: Vec<Spelled>,
    /// New options go on the command line.
    pub inline: bool,
    /// The job may start its tasks with srun or the like, so their number matters to it.
    pub launches: bool,
    /// The options to which the script's own commands give values.
    pub fixed: Vec<Name>,
    /// The lines that could depend on a size. They are unknown if the script wasn't read.
    pub ties: Option<Vec<Tie>>,
    /// The record doesn't have the job's options, so the sizes are those that Slurm gave it.
    pub is_guess: bool,
    pub component: Option<u32>,
}

impl Asked {
    pub fn of(case: &Case) -> Self {
        let request = case.run.record.gpuacct.request.as_ref();
        request.and_then(Self::known).unwrap_or_else(|| Self::guessed(case))
    }

    fn known(request: &Request) -> Option<Self> {
        let typed = Script { launches: true, ..Script::default() };
        let script = request.script.as_ref().or(request.inline.then_some(&typed))?;
        let spelled = |texts: &[String]| {
            texts.iter().flat_map(|text| sbatch::options(text.split(' '))).collect()
        };
        let size = |(name, &size): (&String, &u64)| Some((name.parse().ok()?, size));
        let is_sound = |(name, &size): (&String, &u64)| {
            size < if name.starts_with("mem") { MAX_MIB } else { MAX_FIGURE }
        };
        // The record may be damaged or forged, and these two become part of a line to paste.
        let is_plain = |text: &String| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.,[]".contains(&byte))
        };
        let mut asked = Self {
            sizes: Sizes {
                options: request.sizes.iter().filter_map(size).collect(),
                gpu_type: request.gpu_type.clone(),
                exclude: request.exclude.clone(),
                ..Sizes::default()
            },
            in_script: spelled(&script.options),
            on_command: spelled(request.command.as_ref()?),
            inline: request.inline,
            launches: script.launches,
            fixed: script.fixed.iter().filter_map(|name| name.parse().ok()).collect(),
            ties: script.ties.clone(),
            is_guess: false,
            component: request.component,
        };
        let exclusive = asked.written(Name::Exclusive).any(|option| option.value.is_empty());
        asked.sizes.exclusive = exclusive;
        asked.drop_overridden_defaults();
        // slurmctld shows a number of tasks even where it only follows from other options.
        let mut implied = asked.sizes.clone();
        implied.options.remove(&Name::Ntasks);
        if !asked.has(Name::Ntasks) && implied.tasks() == asked.sizes.tasks() {
            asked.sizes = implied;
        }
        let is_usable = request.sizes.iter().all(is_sound)
            && request.gpu_type.iter().chain(&request.exclude).all(is_plain)
            && request.gpu_type.as_deref() != Some("");
        is_usable.then_some(asked)
    }

    fn guessed(case: &Case) -> Self {
        let sizes = [
            (Name::Nodes, Some(case.nodes)),
            (Name::GpusPerNode, Some(case.gpus / case.nodes).filter(|&gpus| gpus > 0)),
            (Name::Mem, case.memory_limit().map(|bytes| (bytes / MIB / case.nodes).min(MAX_MIB))),
            (Name::Time, case.run.job.time_limit_secs().map(|secs| secs.div_ceil(60))),
        ];
        let is_plain = |name: &String| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        };
        Self {
            sizes: Sizes {
                options: sizes.into_iter().filter_map(|(name, size)| Some((name, size?))).collect(),
                gpu_type: case.run.job.gpu_type.clone().filter(is_plain),
                ..Sizes::default()
            },
            in_script: Vec::new(),
            on_command: Vec::new(),
            inline: false,
            launches: true,
            fixed: Vec::new(),
            ties: None,
            is_guess: true,
            component: None,
        }
    }

    /// slurmctld shows a site's default for each GPU beside the user's own option, or in its place.
    fn drop_overridden_defaults(&mut self) {
        let all = self.in_script.iter().chain(&self.on_command);
        let own = all.rev().find(|option| MEMORY_OPTIONS.contains(&option.name));
        let own = own.and_then(|option| Some((option.name, option.number()?)));
        if let Some((name, mib)) = own.filter(|&(_, mib)| mib < MAX_MIB)
            && self.sizes.get(Name::MemPerGpu).is_some()
        {
            self.sizes.options.entry(name).or_insert(mib);
        }
        for rivals in [
            &[Name::MemPerGpu, Name::MemPerCpu, Name::Mem][..],
            &[Name::CpusPerGpu, Name::CpusPerTask],
        ] {
            let shown = || rivals.iter().copied().filter(|&name| self.sizes.get(name).is_some());
            let counts = shown().find(|&name| self.has(name)).or(shown().next());
            self.sizes.options.retain(|name, _| !rivals.contains(name) || Some(*name) == counts);
        }
    }

    /// Lists the user's spellings of an option. The one that counts comes last.
    pub fn written(&self, name: Name) -> impl Iterator<Item = &Spelled> {
        self.in_script.iter().chain(&self.on_command).filter(move |option| spells(option, name))
    }

    pub fn has(&self, name: Name) -> bool {
        self.written(name).next().is_some()
    }
}

/// Whether the option is a spelling of that size. `--gres` is one only if it names GPUs.
pub fn spells(option: &Spelled, name: Name) -> bool {
    let names_other_gres =
        option.name == Name::Gres && option.number().is_none() && !option.value.is_empty();
    option.name.as_slurm_keeps_it() == name && !names_other_gres
}
