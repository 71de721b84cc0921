//! Turns one adjustment into new sizes, from what the job used.

use gpuacct_record::units::MIB;
use gpuacct_slurm::hostlist;
use gpuacct_slurm::sbatch::Name;

use super::adjustment::{Adjustment, Obstacle};
use super::asked::Asked;
use super::sizes::Sizes;
use crate::case::{Case, mib_to_hold, minutes_to_hold};

/// Fewer GPUs must hold the job's data within this share of their memory.
const FULLEST_GPU_PCT: u64 = 90;

type Outcome = Result<(), Obstacle>;

pub struct Granter<'a> {
    pub case: &'a Case<'a>,
    pub asked: &'a Asked,
}

impl Granter<'_> {
    /// The planner settles what else must change with it, and checks the result.
    pub fn grant(&self, adjustment: &Adjustment, sizes: &mut Sizes) -> Outcome {
        match adjustment {
            Adjustment::NoIdleNodes => self.drop_idle_nodes(sizes),
            Adjustment::NoUnusedGpus => self.drop_unused_gpus(sizes),
            Adjustment::FewerGpus(gpus) => self.share_gpus(*gpus, sizes),
            Adjustment::Slice { gpu_type, slices } => self.take_slice(gpu_type, *slices, sizes),
            Adjustment::FewerNodes(nodes) => self.pack(*nodes, sizes),
            Adjustment::MoreCores => self.add_cores(sizes),
            Adjustment::FewerCores(cores) => self.drop_cores(*cores, sizes),
            Adjustment::MoreMemory => self.add_memory(sizes),
            Adjustment::LessMemory => self.drop_memory(sizes),
            Adjustment::MoreTime => self.add_time(sizes),
            Adjustment::LessTime => self.drop_time(sizes),
            Adjustment::Avoid(node) => self.avoid(node, sizes),
        }
    }

    /// Counts the nodes that worked. It is unknown if the record lacks some node's figures.
    pub fn working_nodes(&self) -> Option<u64> {
        let nodes = &self.case.run.record.gpuacct.per_node;
        // Where Slurm uses cgroups, a node without one has had no step.
        let has_cpu_times =
            nodes.iter().any(|node| node.host.as_ref().is_some_and(|host| host.cpu_ms.is_some()));
        let is_known =
            nodes.len() as u64 == self.case.nodes && (has_cpu_times || !self.asked.launches);
        let working = nodes.iter().filter(|node| self.case.worked_on(node));
        is_known.then(|| working.count().max(1) as u64)
    }

    /// Gives how many times as much of the job's work each node gets with these sizes.
    pub fn crowding(&self, sizes: &Sizes) -> u64 {
        self.working_nodes().unwrap_or(self.case.nodes).div_ceil(sizes.nodes())
    }

    /// Gives the longest that the job should take with these sizes. Work that was spread over more
    /// GPUs is taken to run one piece after the other, and so is half of the cores' work.
    pub fn longest_secs(&self, sizes: &Sizes) -> u64 {
        let case = self.case;
        let slower = |work: u64, had: u64, has: u64| {
            (work / has.clamp(1, had.max(1))).saturating_sub(work / had.max(1))
        };
        let busy = case.time.busy.unwrap_or_default();
        let by_gpus = match sizes.slices {
            Some(slices) => busy.saturating_mul(7_u64.saturating_sub(slices)) / slices.max(1),
            None if sizes.gpus() < self.asked.sizes.gpus() => {
                slower(busy, case.used_gpus(), sizes.gpus())
            }
            None => 0,
        };
        let has_fewer_cores = sizes.cores() < self.asked.sizes.cores()
            || sizes.exclusive != self.asked.sizes.exclusive;
        let cpu = case.run.record.gpuacct.cpusecs.zip(case.cores()).filter(|_| has_fewer_cores);
        // The cores of idle nodes did none of the work.
        let by_cores = cpu.map_or(0, |(secs, cores)| {
            let working = cores * self.working_nodes().unwrap_or(case.nodes) / case.nodes;
            slower(secs, working, sizes.cores()) / 2
        });
        case.elapsed_secs.saturating_add(by_gpus.max(by_cores))
    }

    /// Gives the same share of the nodes' cores as the job has of their GPUs.
    pub fn fair_cores(&self, sizes: &Sizes) -> Option<u64> {
        let (cpus, gpus) = self.case.limits().and_then(|limits| limits.cpus.zip(limits.gpus))?;
        cpus.saturating_mul(sizes.gpus()).checked_div(gpus)
    }

    /// Gives up whole nodes, which must come before any cut of GPUs or cores.
    fn stop_hoarding(&self, sizes: &mut Sizes) -> Outcome {
        let has_more_gpus = self.case.gpus > self.asked.sizes.gpus() && !self.asked.sizes.exclusive;
        if has_more_gpus || self.case.limits().is_some_and(|limits| limits.whole_nodes) {
            return Err(Obstacle::GrantsMore);
        }
        if std::mem::take(&mut sizes.exclusive) && self.case.used_gpus() > sizes.gpus() {
            sizes.reshape(sizes.nodes(), sizes.tasks(), self.case.gpus)?;
        }
        Ok(())
    }

    fn drop_idle_nodes(&self, sizes: &mut Sizes) -> Outcome {
        let nodes = self.working_nodes().ok_or(Obstacle::Unknown)?.min(sizes.nodes());
        let keep =
            |all: u64| all.is_multiple_of(sizes.nodes()).then(|| all / sizes.nodes() * nodes);
        let (tasks, gpus) = keep(sizes.tasks()).zip(keep(sizes.gpus())).ok_or(Obstacle::Uneven)?;
        sizes.reshape(nodes, tasks, gpus)
    }

    fn drop_unused_gpus(&self, sizes: &mut Sizes) -> Outcome {
        let (case, used) = (self.case, self.case.used_gpus());
        let details = &case.run.record.gpuacct;
        self.stop_hoarding(sizes)?;
        if used == 0 {
            return sizes.reshape(sizes.nodes(), sizes.tasks(), 0);
        }
        let used_on_each = details
            .per_node
            .iter()
            .map(|node| node.per_gpu.iter().filter(|gpu| gpu.used == Some(true)).count() as u64);
        let most = if case.nodes == 1 {
            Some(used)
        } else {
            used_on_each.max().filter(|_| !details.truncated)
        };
        let most = most.filter(|&most| most > 0).ok_or(Obstacle::Unknown)?;
        if self.working_nodes().is_some_and(|nodes| nodes < sizes.nodes()) {
            self.drop_idle_nodes(sizes)?;
        }
        let gpus = most * sizes.nodes();
        let is_tied = sizes.get(Name::NtasksPerGpu).is_some()
            || (sizes.get(Name::GpusPerTask).is_some() && !gpus.is_multiple_of(sizes.tasks()));
        match (is_tied, self.asked.launches) {
            (false, _) => sizes.reshape(sizes.nodes(), sizes.tasks(), gpus),
            (true, true) => Err(Obstacle::TasksOwnGpus),
            (true, false) => {
                let tasks = gpus * sizes.get(Name::NtasksPerGpu).unwrap_or(1);
                sizes.reshape(sizes.nodes(), tasks, gpus)
            }
        }
    }

    fn share_gpus(&self, wanted: u64, sizes: &mut Sizes) -> Outcome {
        let record = &self.case.run.record;
        let smallest = record.gpuacct.each_gpu().filter_map(|(_, gpu)| gpu.total_bytes).min();
        let room = smallest.map(|bytes| bytes / 100 * FULLEST_GPU_PCT).filter(|&bytes| bytes > 0);
        let (data, room) = record.summem.zip(room).ok_or(Obstacle::Unknown)?;
        let least = wanted.max(data.div_ceil(room));
        if least >= self.case.used_gpus() {
            return Err(Obstacle::GpuMemory);
        }
        self.stop_hoarding(sizes)?;
        let (had_nodes, had_tasks, had_gpus) = (sizes.nodes(), sizes.tasks(), sizes.gpus().max(1));
        let nodes = least.div_ceil((had_gpus / had_nodes).max(1)).min(had_nodes);
        let gpus = least.next_multiple_of(nodes);
        let tasks = match had_tasks {
            _ if gpus >= self.case.used_gpus().min(had_gpus) => return Err(Obstacle::Uneven),
            tasks if tasks.is_multiple_of(had_gpus) => tasks / had_gpus * gpus,
            tasks if tasks.is_multiple_of(had_nodes) => tasks / had_nodes * nodes,
            _ => return Err(Obstacle::Uneven),
        };
        sizes.reshape(nodes, tasks, gpus)
    }

    fn take_slice(&self, gpu_type: &str, slices: u64, sizes: &mut Sizes) -> Outcome {
        if self.case.limits().is_some_and(|limits| !limits.mig.contains(gpu_type)) {
            return Err(Obstacle::NoSliceHere);
        }
        self.stop_hoarding(sizes)?;
        (sizes.gpu_type, sizes.slices) = (Some(gpu_type.to_owned()), Some(slices));
        Ok(())
    }

    /// Tasks can move together only if each has, or already picks, GPUs of its own.
    fn pack(&self, nodes: u64, sizes: &mut Sizes) -> Outcome {
        let (tasks, gpus) = (sizes.tasks(), sizes.gpus());
        let is_bound = sizes.get(Name::GpusPerTask).or(sizes.get(Name::NtasksPerGpu)).is_some();
        if !(is_bound || tasks == gpus && tasks > sizes.nodes()) {
            return Err(if self.asked.is_guess {
                Obstacle::Unknown
            } else {
                Obstacle::TasksOwnNodes
            });
        }
        if !tasks.is_multiple_of(nodes) {
            return Err(Obstacle::Uneven);
        }
        sizes.reshape(nodes, tasks, gpus)
    }

    /// Half as many again still leaves them busy enough, so that the next report doesn't take them
    /// back.
    fn add_cores(&self, sizes: &mut Sizes) -> Outcome {
        let had = self.case.cores().ok_or(Obstacle::Unknown)? * sizes.nodes() / self.case.nodes;
        let fair = self.fair_cores(sizes).ok_or(Obstacle::Unknown)?;
        let most = fair.min(self.case.advice.cores_per_gpu * sizes.gpus());
        if had >= most {
            return Err(Obstacle::HasItsCores);
        }
        sizes.set_cores_at_most((had * 3 / 2).max(had + sizes.tasks().min(had)).min(most));
        if sizes.cores() > had { Ok(()) } else { Err(Obstacle::NoRoom) }
    }

    fn drop_cores(&self, cores: u64, sizes: &mut Sizes) -> Outcome {
        let was_exclusive = sizes.exclusive;
        self.stop_hoarding(sizes)?;
        if !self.asked.launches && sizes.gpus() == 0 {
            sizes.reshape(sizes.nodes(), sizes.nodes(), 0)?;
        }
        sizes.set_cores_at_least(cores);
        match sizes.cores() {
            new if new < self.asked.sizes.cores() || was_exclusive => Ok(()),
            _ if self.asked.is_guess => Err(Obstacle::Unknown),
            _ if self.case.cores() > Some(self.asked.sizes.cores()) => Err(Obstacle::GrantsMore),
            _ => Err(Obstacle::Fixed),
        }
    }

    fn add_memory(&self, sizes: &mut Sizes) -> Outcome {
        let most = self.case.limits().and_then(|limits| limits.mem_mib).ok_or(Obstacle::Unknown)?;
        let had = sizes.node_mib().ok_or(Obstacle::NoRoom)?;
        let had = had.max(self.case.memory_limit().unwrap_or_default() / MIB / self.case.nodes);
        sizes.set_node_mib((had.saturating_mul(3) / 2).min(most));
        if sizes.node_mib() > Some(most) {
            sizes.set_node_mib_at_most(most);
        }
        if sizes.node_mib() > Some(had) { Ok(()) } else { Err(Obstacle::NoRoom) }
    }

    fn drop_memory(&self, sizes: &mut Sizes) -> Outcome {
        // Unless the options say how tasks lie on the nodes, one node may get most of them next time.
        let is_loose = sizes.get(Name::Mem).is_some()
            && sizes.get(Name::NtasksPerNode).is_none()
            && (sizes.get(Name::Ntasks).or(sizes.get(Name::Gpus)).is_some())
            && !(sizes.tasks() == sizes.nodes() && self.asked.has(Name::Nodes));
        let peak = if is_loose {
            self.case.run.record.gpuacct.hostmem
        } else {
            self.case.fullest_node().map(|bytes| bytes.saturating_mul(self.crowding(sizes)))
        };
        let had = sizes.node_mib();
        sizes.set_node_mib(mib_to_hold(peak.ok_or(Obstacle::Unknown)?));
        match had {
            Some(had) if sizes.node_mib() >= Some(had) && is_loose => Err(Obstacle::Uneven),
            Some(had) if sizes.node_mib() >= Some(had) => Err(Obstacle::GrantsMore),
            _ => Ok(()),
        }
    }

    fn add_time(&self, sizes: &mut Sizes) -> Outcome {
        let (had, limits) =
            sizes.get(Name::Time).zip(self.case.limits()).ok_or(Obstacle::Unknown)?;
        let minutes = (had * 3).div_ceil(2).min(limits.minutes.unwrap_or(u64::MAX));
        sizes.options.insert(Name::Time, minutes);
        if minutes > had { Ok(()) } else { Err(Obstacle::NoRoom) }
    }

    fn drop_time(&self, sizes: &mut Sizes) -> Outcome {
        let minutes = minutes_to_hold(self.longest_secs(sizes));
        let had = sizes.options.insert(Name::Time, minutes).ok_or(Obstacle::Unknown)?;
        if minutes < had { Ok(()) } else { Err(Obstacle::NoTime) }
    }

    fn avoid(&self, node: &str, sizes: &mut Sizes) -> Outcome {
        let is_plain =
            node.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let limits =
            self.case.limits().filter(|_| is_plain && sizes.exclude.as_deref() != Some(""));
        let list = sizes.exclude.as_ref().map_or(node.to_owned(), |list| format!("{list},{node}"));
        let excluded = hostlist::expand(&list).map_err(|_| Obstacle::Unknown)?.len();
        if limits.ok_or(Obstacle::Unknown)?.nodes < sizes.nodes() + excluded as u64 {
            return Err(Obstacle::NoSpareNode);
        }
        sizes.exclude = Some(list);
        Ok(())
    }
}
