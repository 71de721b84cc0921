//! The errors that commonly end a job, and what to try for each.

use gpuacct_record::Cause;
use serde::{Deserialize, Serialize};

/// How much an error says of why the job ended. The one that says most comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Weight {
    Cause,
    /// Python raised it, but libraries also print those that they catch.
    Exception,
    /// Jobs often print this and go on, so it counts only near the very end.
    Common,
    /// This usually follows from another error.
    Consequence,
}

pub struct Class {
    pub kind: &'static str,
    pub weight: Weight,
    /// A line is of this class if it has any of these, in any letter case.
    signs: &'static [&'static str],
    what: &'static str,
    advice: &'static str,
}

macro_rules! classes {
    ($($kind:literal $weight:ident [$($sign:literal),+] $what:literal $advice:literal;)*) => {
        &[$(Class { kind: $kind, weight: Weight::$weight, signs: &[$($sign),+], what: $what, advice: $advice }),*]
    };
}

/// The first class that fits a line counts.
const CLASSES: &[Class] = classes! {
    "cuda_out_of_memory" Cause
        ["cuda out of memory", "cuda error: out of memory", "cuda_error_out_of_memory", "cudaerrormemoryallocation", "cublas_status_alloc_failed", "resource_exhausted: out of memory", "oom when allocating tensor"]
        "A GPU ran out of memory" "Use smaller batches, or GPUs with more memory";
    "gpu_memory_error" Cause ["uncorrectable ecc error"]
        "A GPU's memory had an error that it could not correct" "Run the job again, and tell the site about the GPU";
    "illegal_memory_access" Cause ["illegal memory access", "cuda_error_illegal_address"]
        "A kernel used memory that was not its own" "Run it with CUDA_LAUNCH_BLOCKING=1 to find the kernel";
    "device_assert" Cause ["device-side assert"]
        "An assertion failed on the GPU" "Check labels and indices, with CUDA_LAUNCH_BLOCKING=1";
    "no_kernel_image" Cause ["no kernel image is available"]
        "The program was not built for this GPU" "Install a build for this GPU's architecture";
    "driver_too_old" Cause ["driver version is insufficient", "nvidia driver on your system is too old", "unsupported toolchain"]
        "The driver is too old for the program's CUDA" "Install a build for an earlier CUDA";
    "no_cuda_device" Common ["no cuda-capable device", "no cuda gpus are available", "found no nvidia driver", "cuda_error_no_device"]
        "The program found no GPU" "Ask for a GPU, and leave CUDA_VISIBLE_DEVICES as Slurm sets it";
    "shared_memory_full" Cause ["insufficient shared memory", "out of shared memory", "unable to allocate shared memory"]
        "The data loader ran out of shared memory" "Use fewer workers, or ask for more memory";
    "host_out_of_memory" Cause ["oom-kill event", "oom_kill event"]
        "A process ran out of main memory" "Ask for more memory";
    "data_loader_killed" Consequence ["dataloader worker (pid"]
        "A worker of the data loader was killed" "Use fewer workers, or ask for more memory";
    "quota_exceeded" Cause ["disk quota exceeded"]
        "Your disk quota is full" "Remove files, or write to scratch";
    "no_space" Cause ["no space left on device"]
        "A disk is full" "Remove files, or write to another file system";
    "missing_module" Exception ["modulenotfounderror", "no module named"]
        "A Python module is missing" "Activate the right environment, or install the module";
    "missing_library" Common ["cannot open shared object file"]
        "A shared library is missing" "Load the modules that the program was built with";
    "missing_command" Common ["command not found", "execve():"]
        "A command was not found" "Check its spelling, and load its module";
    "missing_file" Common ["filenotfounderror", "no such file or directory"]
        "A file is missing" "Check its path, and that the nodes can reach it";
    "nan_loss" Cause ["loss is nan", "loss: nan", "loss=nan", "'loss': nan", "nan loss", "found nan in"]
        "The loss became NaN" "Lower the learning rate, and check the data";
    "port_in_use" Cause ["address already in use"]
        "A port was in use" "Derive the port from SLURM_JOB_ID";
    "rendezvous_timeout" Consequence ["rendezvoustimeouterror", "waiting for clients", "timed out initializing process group", "client socket has timed out"]
        "The ranks did not find each other in time" "Check MASTER_ADDR and the number of ranks";
    "nccl_timeout" Consequence ["watchdog caught collective operation timeout", "watchdog got stuck"]
        "NCCL gave up waiting for a rank" "Find the rank that stopped first, with NCCL_DEBUG=INFO";
    "nccl_error" Consequence ["ncclsystemerror", "ncclremoteerror", "ncclinternalerror", "nccl error"]
        "NCCL had a system or network error" "Run it with NCCL_DEBUG=INFO, and tell the site if it recurs";
    "segmentation_fault" Cause ["segmentation fault", "sigsegv"]
        "The program crashed with a segmentation fault" "Run it under a debugger, or with PYTHONFAULTHANDLER=1";
    "mpi_abort" Consequence ["mpi_abort"]
        "A rank called MPI_Abort" "Read what that rank printed before";
    "time_limit" Consequence ["due to time limit"]
        "Slurm ended a step at its time limit" "Save checkpoints, or ask for more time";
};

pub fn class_of(line: &str) -> Option<&'static Class> {
    let line = line.to_lowercase();
    let class = CLASSES.iter().find(|class| class.signs.iter().any(|sign| line.contains(sign)));
    // TensorFlow marks a warning with a W alone.
    class.filter(|_| !line.contains("warning") && !line.contains(": w "))
}

fn known(cause: &Cause) -> Option<&'static Class> {
    CLASSES.iter().find(|class| class.kind == cause.kind)
}

/// Says what the error was, and where it stands. A class of a later version gets no sentence.
pub fn cause_sentence(cause: &Cause) -> Option<String> {
    let file = if cause.in_error_file { "error file" } else { "output" };
    let place = cause.line.map_or("near the end".to_owned(), |line| format!("on line {line}"));
    Some(format!("{}, as it says {place} of the {file}.", known(cause)?.what))
}

pub fn cause_advice(cause: &Cause) -> Option<&'static str> {
    Some(known(cause)?.advice)
}
