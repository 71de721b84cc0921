//! The names of commands, options and variables that mean something for a job's sizes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gpuacct_record::TiedSize;
use regex_lite::{Captures, Regex};

macro_rules! patterns {
    ($($(#[$about:meta])* $name:ident = $($part:literal)+;)*) => {$(
        $(#[$about])*
        pub static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!($($part),+)).expect("it is valid"));
    )*};
}

patterns! {
    /// These commands do the same at any size, whatever numbers they are given.
    HOUSEKEEPING = r"^(echo|printf|cd|pwd|mkdir|cp|mv|rm|rmdir|ln|touch|chmod|ls|cat|head|tail|tee"
        r"|grep|sed|awk|sort|cut|wc|tar|g?(un)?zip|rsync|wget|curl|git|date|hostname|whoami|which"
        r"|uname|df|du|sleep|wait|exit|set|unset|shopt|ulimit|umask|true|false|:|test|\[\[?|printenv"
        r"|module|ml|spack|pip3?|virtualenv|nvcc|deactivate|uv|poetry|pixi|pipenv|conda|(micro)?mamba"
        r"|nvidia-smi|rocm-smi|amd-smi|nproc|lscpu|free|scontrol|squeue|sacct|sinfo)$";
    /// These start the command that follows them, and add no size of their own.
    WRAPPER = r"^(srun|salloc|time|env|nice|nohup|exec|command|timeout|stdbuf)$";
    /// These do so too, once they are followed by the right word.
    SUBCOMMAND_WRAPPER = r"^((uv|poetry|pixi|pipenv|conda|(micro)?mamba) run|(apptainer|singularity) exec|nsys profile)$";
    /// A wrapper's options that take no value.
    FLAG = r"^(-[ulveiCKOQ]|--(exclusive|overlap|exact|unbuffered|label|pty|quiet|verbose|whole"
        r"|kill-on-bad-exit|nv|nvccli|rocm|cleanenv|contain(all)?|no-home|writable(-tmpfs)?|fakeroot"
        r"|no-capture-output|live-stream|frozen|locked|no-sync))$";
    /// Shells, launchers and workflow tools, which start what we can't see.
    LAUNCHER = r"^((ba|da|z|k|t?c|fi)?sh|.*\.(bash|z?sh|t?csh|sbatch|slurm)|eval|mpi(run|exec).*"
        r"|orterun|charmrun|aprun|ibrun|jsrun|ssh|pdsh|torchrun|torchx|accelerate|deepspeed|horovodrun"
        r"|composer|colossalai|fabric|tune|ray|dask.*|spark-submit|parallel|xargs|make|snakemake|nextflow"
        r"|sbatch|apptainer|singularity|shifter|enroot|podman.*|docker|ch-run|uenv)$";
    /// The same, among the modules that `python -m` runs.
    LAUNCHER_MODULE = r"^(torch\.distributed|accelerate|deepspeed|horovod|paddle\.distributed|mpi4py)\b";
    INTERPRETER = r"^#![^\n]*\b(python|perl|Rscript|julia|ruby|node|lua)";
    PINNER = r"^(taskset|numactl|hwloc-bind)$";
    /// Files that are sourced to set up software.
    SET_UP = r"(^|/)(activate|(conda|mamba|modules|lmod|setvars|setup-env)\.sh|\.(bashrc|bash_profile|profile)"
        r"|GMXRC(\.bash)?|amber\.sh|init/(ba)?sh)$|^/etc/(profile|bashrc)";
    /// Command substitutions whose answer is no size.
    PLAIN_SUBSTITUTION = r"(\$\(|`)\s*(date|pwd|hostname|whoami|dirname|basename|mktemp|realpath|readlink"
        r"|which|printf|sed|head|tail|cat|awk|ls|git|(conda|(micro)?mamba) (info|shell\S*))\b[^()`|;&]*(\)|`)";
    SUBSTITUTION = r"\$\([^(]|`";
    SIZE_QUERY = r"(\$\(|`)\s*(nvidia-smi|rocm-smi|amd-smi|nproc|lscpu|free|scontrol|squeue|sacct|sinfo)\b";
    DEVICES = r"VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|\b(cuda|gpu|GPU):(\d|\$)|(map|mask)_gpu";
    /// An option for GPUs has them in its value, as in `--gres=gpu:2`.
    GRES = r"^(--gres=)?gpu(:\w+)*$";
    SLURM_VARIABLE = r"SLURM_[A-Z_]+";
    SIZELESS_VARIABLE = r"^SLURM_(JOB_?ID|JOB_(NAME|USER|UID|ACCOUNT|PARTITION|QOS|START_TIME)|ARRAY_\w+"
        r"|SUBMIT_(DIR|HOST)|CLUSTER_NAME|RESTART_COUNT|TMPDIR|EXPORT_ENV|UNBUFFEREDIO|CONF)$";
    VARIABLE = r"\$(?:\{(\w+)\}|(\w+))";
    SCRIPT_ARGUMENT = r"\$\{?[1-9@*]";
    ASSIGNMENT = r"^[A-Za-z_]\w*=";
    /// A count, or a list of them such as `0,1` or `[0, 1]`.
    NUMBERS = r"^[\[({]?\d{1,4}(([, :x]+|\.\.)\d{1,4})*,?[\])}]?$";
    /// The rest are tried on a name in lower case, with `_` between its words.
    LAYOUT_NAME = r"(^|_)(n|num)?(gpu|device|dev|cuda|node|machine|host|task|rank|proc|process|replica|shard"
        r"|world|parallel(ism)?|mesh|mpi|tmpi|pme|ppn|np|tp|pp|dp|ep)(e?s)?(_?(ids?|idx|index|size|count|num|list|degree|shape|tasks))?$";
    DEVICE_NAME = r"^(cuda_)?(gpu|device|cuda)$|(gpu|device)s?_?(ids?|idx|index|list)$";
    CORES_NAME = r"(^|_)(n|num)?(thread|worker|core|cpu|job|tomp|nt)s?(_(count|num|per_\w+))?$";
    MEMORY_NAME = r"(^|_)(max)?(mem|memory|ram)(_?(limit|[gm]b))?$|^xmx";
    /// A number under such a name is no size, even if it equals one.
    SIZELESS_NAME = r"epoch|seed|batch|step|iter|fold|layer|head|sec|minute|hour|interval|every|freq|level"
        r"|verbos|version|patience|beam|depth|dim|len|class|repeat|run|trial|(^|_)(lr|bs|k)$";
}

pub fn size_of_name(name: &str) -> Option<TiedSize> {
    let names = [
        (&CORES_NAME, TiedSize::Cores),
        (&LAYOUT_NAME, TiedSize::Layout),
        (&MEMORY_NAME, TiedSize::Memory),
    ];
    names.into_iter().find(|(pattern, _)| pattern.is_match(name)).map(|(_, size)| size)
}

/// A variable of Slurm's that isn't known to be harmless counts as one for the layout.
pub fn size_of_variable(name: &str) -> Option<TiedSize> {
    let words = [("CPU", TiedSize::Cores), ("MEM", TiedSize::Memory), ("TIME", TiedSize::Time)];
    let named = words.into_iter().find(|(word, _)| name.contains(word));
    (!SIZELESS_VARIABLE.is_match(name)).then(|| named.map_or(TiedSize::Layout, |(_, size)| size))
}

/// Takes the quotes off, and puts in the variables that are known.
pub fn expand(raw: &str, variables: &BTreeMap<String, String>) -> String {
    let word = shlex::split(raw).map_or_else(|| raw.to_owned(), |parts| parts.join(" "));
    let word = word.strip_prefix("~/").map_or(word.clone(), |rest| format!("$HOME/{rest}"));
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        variables.get(name).cloned().unwrap_or_else(|| found[0].to_owned())
    };
    VARIABLE.replacen(&word, 16, value).into_owned()
}
