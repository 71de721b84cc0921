//! What a finding would like to change, and why that may not be safe.

/// Adjustments are tried in this order, since each one builds on those before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Adjustment {
    NoIdleNodes,
    NoUnusedGpus,
    /// The work of the used GPUs would fit on this many.
    FewerGpus(u64),
    /// A MIG instance of this type and size would do.
    Slice {
        gpu_type: String,
        slices: u64,
    },
    FewerNodes(u64),
    MoreCores,
    FewerCores(u64),
    MoreMemory,
    LessMemory,
    MoreTime,
    LessTime,
    Avoid(String),
}

impl Adjustment {
    /// Whether it is about the job's GPUs and nodes.
    pub fn is_about_layout(&self) -> bool {
        *self < Self::MoreCores
    }

    /// Whether it takes something from the job. Only a whole run shows that the job can do without.
    pub fn takes_away(&self) -> bool {
        !matches!(self, Self::MoreCores | Self::MoreMemory | Self::MoreTime | Self::Avoid(_))
    }
}

/// Why an adjustment gets words and no line.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The sentence names the line that could depend on the size, and the size to ask for.
    Tied(String),
    AfterTied,
    Requeued,
    EarlierAttempts,
    StrandsGpus,
    EndedEarly,
    NotFinished,
    EndingUnknown,
    HasItsCores,
    CoresForMemory,
    OneTaskOfMany,
    GpuMemory,
    GrantsMore,
    NoRoom,
    NoTime,
    Fixed,
    SetElsewhere,
    TasksOwnGpus,
    TasksOwnNodes,
    NoSliceHere,
    NoSpareNode,
    Uneven,
    Unknown,
}

impl Obstacle {
    pub fn sentence(&self) -> &str {
        match self {
            Self::Tied(sentence) => sentence,
            Self::AfterTied => {
                "Settle the GPUs and nodes first, since the job may then need more of this"
            }
            Self::Requeued => "The job was requeued, and its last attempt gets one plan for all",
            Self::EarlierAttempts => {
                "The job's earlier attempts may have needed this, so keep it unless you know better"
            }
            Self::StrandsGpus => {
                "The job would keep the cores that the node's other GPUs need, so use fewer cores first"
            }
            Self::EndedEarly => {
                "This run ended early, so it doesn't show what the job needs. Read its output first"
            }
            Self::NotFinished => {
                "The job did not run to its end, so check first that it needs no more later on"
            }
            Self::EndingUnknown => {
                "New options depend on how the job ended. `gpuacct show` gives them once Slurm knows"
            }
            Self::HasItsCores => {
                "The job has its fair share of cores already, so make its input cheaper to prepare"
            }
            Self::CoresForMemory => {
                "This partition ties memory to cores, so the job needs them for its memory"
            }
            Self::OneTaskOfMany => {
                "Other tasks may need more. `gpuacct show` with the array's id gives one plan for all"
            }
            Self::GpuMemory => {
                "The data would not fit on fewer GPUs, so find out with a profiler what they wait for"
            }
            Self::GrantsMore => {
                "Slurm gave the job more than it asked for. Give that more work, or try another partition"
            }
            Self::NoRoom => {
                "The partition doesn't allow a request that would mend this. Try another, or a smaller problem"
            }
            Self::NoTime => "The job could then take longer than its time limit allows",
            Self::Fixed => {
                "Other options or the script's own commands depend on this size, so change them together"
            }
            Self::SetElsewhere => {
                "The GPUs were asked for outside the script and the command line, so change them there"
            }
            Self::TasksOwnGpus => {
                "Each task has GPUs of its own, so the program must then start fewer tasks"
            }
            Self::TasksOwnNodes => {
                "Tasks would then share a node, so each must pick a GPU of its own"
            }
            Self::NoSliceHere => {
                "The job's partition has no such slice, so ask the site which one has"
            }
            Self::NoSpareNode => {
                "The partition has too few other nodes for the job to avoid this one"
            }
            Self::Uneven => {
                "The job's tasks and GPUs don't divide evenly, so choose the new sizes yourself"
            }
            Self::Unknown => "The record lacks what is needed to work out the new options",
        }
    }

    /// Whether the finding's own advice can't be followed at all.
    pub fn rules_out_cure(&self) -> bool {
        use Obstacle::{CoresForMemory, EndedEarly, GpuMemory, GrantsMore, HasItsCores, NoRoom};
        matches!(self, EndedEarly | GpuMemory | GrantsMore | NoRoom | HasItsCores | CoresForMemory)
            || *self == Self::EarlierAttempts
    }
}
