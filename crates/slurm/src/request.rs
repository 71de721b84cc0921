//! A job's sizes, from the fields that scontrol shows.

use gpuacct_record::Request;

use crate::sbatch::{self, Name};

const MAX_TEXT_BYTES: usize = 64;

/// `field` gives the value after a key such as `NumNodes=`.
pub fn of_fields<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Request {
    let count = |key| field(key)?.split([':', '-']).next()?.parse().ok().filter(|&n: &u64| n > 0);
    let gpus = |key| sbatch::gpus_in(field(key)?);
    let number_for_gpus = |key| gpus(key).map(|(_, number)| number);
    let memory = |key| sbatch::mebibytes(field(key)?);
    let sizes = [
        (Name::Nodes, count("NumNodes=")),
        (Name::Ntasks, count("NumTasks=")),
        (Name::NtasksPerNode, count("NtasksPerN:B:S:C=")),
        (Name::NtasksPerGpu, count("NtasksPerTRES=")),
        (Name::Gpus, number_for_gpus("TresPerJob=")),
        (Name::GpusPerNode, number_for_gpus("TresPerNode=")),
        (Name::GpusPerTask, number_for_gpus("TresPerTask=")),
        (Name::CpusPerTask, count("CPUs/Task=")),
        (Name::CpusPerGpu, number_for_gpus("CpusPerTres=")),
        (Name::Mem, memory("MinMemoryNode=")),
        (Name::MemPerCpu, memory("MinMemoryCPU=")),
        (Name::MemPerGpu, number_for_gpus("MemPerTres=")),
        (Name::Time, field("TimeLimit=").and_then(sbatch::minutes)),
    ];
    let known = |(name, size): (Name, Option<u64>)| Some((name.long().to_owned(), size?));
    let gpu_type =
        ["TresPerJob=", "TresPerNode=", "TresPerTask="].into_iter().find_map(|key| gpus(key)?.0);
    // An empty text stands for one that is too long to keep.
    let bounded =
        |text: &str| if text.len() <= MAX_TEXT_BYTES { text.to_owned() } else { String::new() };
    Request {
        sizes: sizes.into_iter().filter_map(known).collect(),
        gpu_type: gpu_type.map(bounded),
        exclude: field("ExcNodeList=").filter(|list| *list != "(null)").map(bounded),
        inline: field("BatchFlag=") == Some("0"),
        ..Request::default()
    }
}
