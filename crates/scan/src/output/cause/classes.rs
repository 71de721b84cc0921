//! The errors that commonly end a job, whose they are, and what to try for each.

use gpuacct_record::Cause;

/// The class of an error that is in none of the others.
pub const OTHER: &str = "other_error";
pub const GPU_MEMORY: &str = "cuda_out_of_memory";
pub const HOST_MEMORY: &str = Cause::HOST_MEMORY;
pub const KILLED: &str = "process_killed";
pub const SEGMENTATION_FAULT: &str = "segmentation_fault";
pub const TIME_LIMIT: &str = Cause::TIME_LIMIT;

/// What a job's own words say of where the trouble lies.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Culprit {
    /// The job would have failed on any node.
    #[strum(serialize = "software")]
    Job,
    /// It is an error of software, though a bad node can bring it about.
    Software,
    Unclear,
    Hardware,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Fatal,
    /// Programs often print it and go on.
    Survivable,
    /// It usually follows from another process's error.
    Consequence,
}

#[derive(Debug)]
pub struct Class {
    pub kind: &'static str,
    pub nature: Nature,
    culprit: Culprit,
    /// An error is of this class if it has any of these, in any letter case. A `*` is any text.
    signs: &'static [&'static str],
    what: &'static str,
    advice: &'static str,
}

macro_rules! classes {
    ($($kind:literal $nature:ident $culprit:ident [$($sign:literal),*] $what:literal $advice:literal;)*) => {
        &[$(Class {
            kind: $kind, nature: Nature::$nature, culprit: Culprit::$culprit,
            signs: &[$($sign),*], what: $what, advice: $advice,
        }),*]
    };
}

/// The first class that fits counts.
const CLASSES: &[Class] = classes! {
    "cuda_out_of_memory" Fatal Job
        ["cuda out of memory", "cuda*error*out of memory", "cuda failure*out of memory", "cudamalloc*out of memory",
         "cumemalloc*out of memory", "cuda_error_out_of_memory", "cudaerrormemoryallocation", "out of memory*device memory",
         "cuda.outofmemoryerror", "cuda.memory.outofmemoryerror", "cuda driver error: out of memory", "gpuassert: out of memory",
         "resource_exhausted*out of memory", "resource exhausted*out of memory", "oom when allocating tensor",
         "failed to cuda calloc", "kokkos*cuda*failed to allocate",
         "hip out of memory", "hip error*out of memory", "hip failure*out of memory", "hipmalloc*out of memory", "hiperroroutofmemory",
         "kokkos*hip*failed to allocate"]
        "A GPU ran out of memory" "Use smaller batches, or GPUs with more memory";
    "kv_cache_too_small" Fatal Job
        ["max seq len*kv cache", "no available memory for the cache blocks", "free memory on device*less than desired"]
        "The GPU has too little memory for the model's cache" "Lower the model's maximum length, or use more GPU memory";
    "gpu_memory_error" Fatal Hardware ["uncorrectable ecc error", "cuda_error_ecc_uncorrectable", "cudaerroreccuncorrectable",
         "hiperroreccnotcorrectable", "hw exception by gpu node*reason :ecc"]
        "A GPU's memory had an error that it could not correct" "Run the job again, and tell the site about the GPU";
    "nvlink_error" Fatal Hardware ["uncorrectable nvlink error", "cuda_error_nvlink_uncorrectable", "cudaerrornvlinkuncorrectable"]
        "An NVLink had an error that it could not correct" "Run the job again, and tell the site about the node";
    "gpu_lost" Fatal Hardware ["gpu is lost", "gpu_is_lost", "gpu has fallen off the bus"]
        "A GPU was lost" "Run the job again, and tell the site about the node";
    "illegal_memory_access" Fatal Software ["illegal memory access", "cuda_error_illegal_address", "cudaerrorillegaladdress",
         "hiperrorillegaladdress", "memory access fault by gpu node", "hsa_status_error_memory_aperture_violation", "hsa_status_error_memory_fault"]
        "A kernel used memory that was not its own" "Run it with {blocking} to find the kernel";
    "device_assert" Fatal Job ["device-side assert triggered", "cuda_error_assert"]
        "An assertion failed on the GPU" "Check labels and indices, with {blocking}";
    "gpu_exception" Fatal Software ["hsa_status_error_exception"]
        "A kernel stopped with an exception, as a failed assertion does" "Check labels and indices, with {blocking}";
    "gpu_out_of_resources" Fatal Software ["aborting with error*hsa_status_error_out_of_resources"]
        "A kernel could not get the memory or queues that it needed" "Leave some of the GPU's memory free, or start fewer processes on it";
    "gpu_hang" Fatal Unclear ["hw exception by gpu node*gpu hang"]
        "A GPU stopped responding" "Run the job again, and tell the site if it recurs";
    "no_such_gpu" Fatal Software ["invalid device ordinal"]
        "The program asked for a GPU that it doesn't have" "Start no more ranks than there are GPUs, and number GPUs from 0";
    "gpu_busy" Fatal Unclear ["busy or unavailable", "cuda_error_device_unavailable"]
        "A GPU was busy or unavailable" "Start one process on each GPU, and tell the site if it recurs";
    "ranks_share_gpu" Fatal Job ["duplicate gpu detected"]
        "Two ranks used the same GPU" "Have each rank pick the GPU of its local rank";
    "no_kernel_image" Fatal Job ["no kernel image is available", "cuda_error_no_binary_for_gpu",
         "hiperrornobinaryforgpu", "hip error: invalid device function"]
        "The program was not built for this GPU" "Install a build for this GPU's architecture";
    "driver_too_old" Survivable Software ["driver version is insufficient", "nvidia driver on your system is too old", "unsupported toolchain"]
        "The driver is too old for the program's {runtime}" "Install a build for an earlier {runtime}";
    "no_cuda_device" Survivable Software ["no cuda-capable device", "no cuda gpus are available", "found no nvidia driver", "cuda_error_no_device",
         "no rocm-capable device", "no hip gpus are available", "hiperrornodevice"]
        "The program found no GPU" "Ask for a GPU, and leave {visible} as Slurm sets it";
    "shared_memory_full" Fatal Software
        ["insufficient shared memory (shm)", "workers are out of shared memory", "unable to allocate shared memory", "file </torch_*no space left"]
        "The data loader ran out of shared memory" "Use fewer workers, or ask for more memory";
    "host_out_of_memory" Fatal Job
        ["oom-kill event", "oom_kill event", "exceeded*memory limit", "defaultcpuallocator: *memory", "arraymemoryerror",
         "^memoryerror", "std::bad_alloc", "task*: out of memory"]
        "A process ran out of main memory" "Ask for more memory";
    "data_loader_killed" Fatal Job ["dataloader worker*killed by signal: killed"]
        "A worker of the data loader was killed" "Use fewer workers, or ask for more memory";
    "quota_exceeded" Fatal Job ["disk quota exceeded"]
        "Your disk quota is full" "Remove files, or write to scratch";
    "no_space" Fatal Unclear ["no space left on device"]
        "A disk is full" "Remove files, or write to another file system";
    "missing_module" Survivable Job ["modulenotfounderror", "no module named"]
        "A Python module is missing" "Activate the right environment, or install the module";
    "missing_library" Survivable Job ["cannot open shared object file"]
        "A shared library is missing" "Load the modules that the program was built with";
    "missing_command" Survivable Job ["command not found", "execve():*no such file"]
        "A command was not found" "Check its spelling, and load its module";
    "missing_file" Survivable Job ["filenotfounderror", "no such file or directory"]
        "A file is missing" "Check its path, and that the nodes can reach it";
    "nan_loss" Survivable Job ["loss is nan", "loss became nan", "nan loss", "found nan in*loss", "nan*detected in loss", "diverged with loss = nan"]
        "The loss became NaN" "Lower the learning rate, and check the data";
    "port_in_use" Survivable Job ["address already in use", "eaddrinuse"]
        "A port was in use" "Derive the port from SLURM_JOB_ID";
    "rendezvous_timeout" Consequence Unclear
        ["rendezvoustimeouterror", "timed out*waiting for clients", "timed out initializing process group", "client socket has timed out"]
        "The ranks did not find each other in time" "Check MASTER_ADDR and the number of ranks";
    "nccl_timeout" Consequence Unclear ["watchdog caught collective operation timeout", "watchdog got stuck"]
        "{collectives} gave up waiting for a rank" "Find the rank that stopped first, with NCCL_DEBUG=INFO";
    "nccl_error" Consequence Unclear
        ["ncclsystemerror", "ncclremoteerror", "nccl*unhandled system error", "nccl*remote process exited",
         "rccl*unhandled system error", "rccl*remote process exited"]
        "{collectives} had a system or network error" "Run it with NCCL_DEBUG=INFO, and tell the site if it recurs";
    "segmentation_fault" Fatal Software ["segmentation fault", "sigsegv"]
        "The program crashed with a segmentation fault" "Run it under a debugger, or with PYTHONFAULTHANDLER=1";
    "process_killed" Fatal Unclear []
        "A rank or process was killed by SIGKILL" "Check whether it ran out of main memory, which is the usual reason";
    "mpi_abort" Consequence Software ["mpi_abort"]
        "A rank called MPI_Abort" "Read what that rank printed before";
    "time_limit" Fatal Job []
        "Slurm ended a step at its time limit" "Save checkpoints, or ask for more time";
};

/// Whether the text, which is in lower case, has the sign. `^` and `$` stand for its start and end.
pub fn has_sign(text: &str, sign: &str) -> bool {
    if let Some(start) = sign.strip_prefix('^') {
        let (first, others) = start.split_once('*').unwrap_or((start, ""));
        return text.strip_prefix(first).is_some_and(|rest| has_sign(rest, others));
    }
    if let Some(end) = sign.strip_suffix('$') {
        return text.ends_with(end);
    }
    sign.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

pub fn has_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| has_sign(text, sign))
}

/// Gives the class that fits one of an error's lines, with that line's place among them.
pub fn class_of(lines: &[&str]) -> Option<(&'static Class, usize)> {
    let place = |class: &Class| lines.iter().position(|line| has_any(line, class.signs));
    CLASSES.iter().find_map(|class| Some((class, place(class)?)))
}

pub fn named(kind: &str) -> Option<&'static Class> {
    CLASSES.iter().find(|class| class.kind == kind)
}

/// Says what the error was, and where it stands. A class of a later version gets no sentence.
/// This and the advice have blanks for the vendor's words.
pub fn cause_sentence(cause: &Cause) -> Option<String> {
    let file = match (cause.script_line, cause.task) {
        (Some(line), Some(task)) => format!("task {task}'s file from script line {line}"),
        (Some(line), None) => format!("srun's file from script line {line}"),
        _ if cause.in_error_file => "the error file".to_owned(),
        _ => "the output".to_owned(),
    };
    let place = cause.line.map_or("near the end".to_owned(), |line| format!("on line {line}"));
    if cause.kind == OTHER {
        return Some(format!("The error is {place} of {file}."));
    }
    Some(format!("{}, as it says {place} of {file}.", named(&cause.kind)?.what))
}

pub fn cause_advice(cause: &Cause) -> Option<&'static str> {
    Some(named(&cause.kind)?.advice)
}

pub fn culprit(cause: &Cause) -> Culprit {
    named(&cause.kind).map_or(Culprit::Unclear, |class| class.culprit)
}
