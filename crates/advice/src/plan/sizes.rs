//! A request as numbers. It keeps the job's own style of options, such as GPUs for each task.

use std::collections::BTreeMap;

use gpuacct_slurm::sbatch::Name;

use super::adjustment::Obstacle;

pub const GPU_OPTIONS: [Name; 3] = [Name::Gpus, Name::GpusPerNode, Name::GpusPerTask];
pub const MEMORY_OPTIONS: [Name; 3] = [Name::Mem, Name::MemPerCpu, Name::MemPerGpu];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sizes {
    /// Memory is in MiB, and time in minutes.
    pub options: BTreeMap<Name, u64>,
    pub gpu_type: Option<String>,
    /// How many sevenths of a GPU the new type is, if it is a MIG profile.
    pub slices: Option<u64>,
    pub exclusive: bool,
    pub exclude: Option<String>,
}

impl Sizes {
    pub fn get(&self, name: Name) -> Option<u64> {
        self.options.get(&name).copied()
    }

    fn times(&self, name: Name, count: u64) -> Option<u64> {
        Some(self.get(name)?.saturating_mul(count))
    }

    pub fn nodes(&self) -> u64 {
        self.get(Name::Nodes).unwrap_or(1).max(1)
    }

    /// Gives the GPUs of the options that don't depend on the number of tasks.
    fn gpus_by_themselves(&self) -> Option<u64> {
        self.get(Name::Gpus).or(self.times(Name::GpusPerNode, self.nodes()))
    }

    pub fn tasks(&self) -> u64 {
        let gpus = self.gpus_by_themselves();
        (self.get(Name::Ntasks).or(self.times(Name::NtasksPerNode, self.nodes())))
            .or_else(|| self.times(Name::NtasksPerGpu, gpus?))
            .or_else(|| gpus?.checked_div(self.get(Name::GpusPerTask)?))
            .unwrap_or(self.nodes())
            .max(1)
    }

    pub fn gpus(&self) -> u64 {
        (self.gpus_by_themselves().or(self.times(Name::GpusPerTask, self.tasks())))
            .or_else(|| self.tasks().checked_div(self.get(Name::NtasksPerGpu)?))
            .unwrap_or_default()
    }

    pub fn cores(&self) -> u64 {
        (self.times(Name::CpusPerGpu, self.gpus()).or(self.times(Name::CpusPerTask, self.tasks())))
            .unwrap_or_default()
            .max(self.tasks())
    }

    /// Gives the job's memory option, and how many times each node gets its value.
    fn memory_option(&self) -> (Name, u64) {
        let (name, count) = match MEMORY_OPTIONS.into_iter().find(|&name| self.get(name).is_some())
        {
            Some(Name::MemPerCpu) => (Name::MemPerCpu, self.cores()),
            Some(Name::MemPerGpu) => (Name::MemPerGpu, self.gpus()),
            _ => (Name::Mem, self.nodes()),
        };
        (name, (count / self.nodes()).max(1))
    }

    /// Gives each node's memory. `None` is all that the node has.
    pub fn node_mib(&self) -> Option<u64> {
        let (name, count) = self.memory_option();
        self.times(name, count).filter(|&mib| mib > 0)
    }

    /// Asks for at least that much on each node, in a round figure.
    pub fn set_node_mib(&mut self, mib: u64) {
        let (name, count) = self.memory_option();
        let each = mib.div_ceil(count).max(1);
        let step = if each < 10_240 { 10 } else { 1024 };
        self.options.insert(name, each.next_multiple_of(step));
    }

    /// Asks for the most that stays within that much on each node.
    pub fn set_node_mib_at_most(&mut self, mib: u64) {
        let (name, count) = self.memory_option();
        self.options.insert(name, (mib / count).max(1));
    }

    /// Gives the job's option for cores, and how many times the job gets its value.
    fn cores_option(&self) -> (Name, u64) {
        if self.get(Name::CpusPerGpu).is_some() {
            (Name::CpusPerGpu, self.gpus().max(1))
        } else {
            (Name::CpusPerTask, self.tasks())
        }
    }

    pub fn set_cores_at_least(&mut self, cores: u64) {
        let (name, count) = self.cores_option();
        self.options.insert(name, cores.div_ceil(count).max(1));
    }

    pub fn set_cores_at_most(&mut self, cores: u64) {
        let (name, count) = self.cores_option();
        self.options.insert(name, (cores / count).max(1));
    }

    /// Changes every option that the job has for these three, so that they still agree.
    pub fn reshape(&mut self, nodes: u64, tasks: u64, gpus: u64) -> Result<(), Obstacle> {
        if gpus == 0 {
            self.forget_gpus(tasks);
        } else if self.gpus() == 0 {
            self.options.insert(Name::GpusPerNode, 0);
        }
        let shares = [
            (Name::Ntasks, tasks, 1),
            (Name::NtasksPerNode, tasks, nodes),
            (Name::NtasksPerGpu, tasks, gpus),
            (Name::Gpus, gpus, 1),
            (Name::GpusPerNode, gpus, nodes),
            (Name::GpusPerTask, gpus, tasks),
        ];
        for (name, all, parts) in shares {
            let Some(value) = self.options.get_mut(&name) else { continue };
            *value = all
                .checked_div(parts)
                .filter(|each| each * parts == all)
                .ok_or(Obstacle::Uneven)?;
        }
        self.options.insert(Name::Nodes, nodes);
        if self.tasks() != tasks {
            self.options.insert(Name::Ntasks, tasks);
        }
        Ok(())
    }

    /// sbatch refuses cores or memory for each GPU in a job that has none.
    fn forget_gpus(&mut self, tasks: u64) {
        let (cores, node_mib) = (self.cores(), self.node_mib());
        if self.options.remove(&Name::CpusPerGpu).is_some() {
            self.options.insert(Name::CpusPerTask, cores.div_ceil(tasks));
        }
        if self.options.remove(&Name::MemPerGpu).is_some() {
            self.options.insert(Name::Mem, node_mib.unwrap_or_default());
        }
        self.options.retain(|name, _| !GPU_OPTIONS.contains(name) && *name != Name::NtasksPerGpu);
        self.gpu_type = None;
    }

    /// Whether the two differ in nothing but memory, time and excluded nodes.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let shape = |sizes: &Self| {
            (sizes.nodes(), sizes.tasks(), sizes.gpus(), sizes.cores(), sizes.exclusive)
        };
        shape(self) == shape(other) && self.gpu_type == other.gpu_type
    }
}
