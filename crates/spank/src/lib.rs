//! The SPANK plugin. It is loaded into slurmstepd, sbatch, srun and salloc, so it has no threads,
//! no NVML and no state to speak of. Every hook reports success: gpuacct must never fail a job.
#![allow(unsafe_code, reason = "slurm-spank's trait and exported symbols are unsafe")]

mod job_hooks;
mod outcome;
mod step;
mod terminal;

use std::panic::{AssertUnwindSafe, catch_unwind};

use slurm_spank::{Plugin, SPANK_PLUGIN, SpankHandle};

use self::outcome::Outcome;

SPANK_PLUGIN!(b"gpuacct", include!(concat!(env!("OUT_DIR"), "/slurm_version")), Gpuacct);

#[derive(Default)]
struct Gpuacct {
    step: step::Step,
    terminal: terminal::Terminal,
}

// SAFETY: the plugin starts no thread, and changes the environment only before srun starts one.
unsafe impl Plugin for Gpuacct {
    /// The default would install a logger that the user's `RUST_LOG` controls.
    fn setup(&mut self, _: &mut SpankHandle) -> Outcome {
        Ok(())
    }

    fn init_post_opt(&mut self, spank: &mut SpankHandle) -> Outcome {
        harmless(|| self.terminal.notice(spank).and_then(|()| step::await_watcher(spank)))
    }

    fn exit(&mut self, spank: &mut SpankHandle) -> Outcome {
        harmless(|| self.terminal.end_salloc(spank))
    }

    fn job_prolog(&mut self, spank: &mut SpankHandle) -> Outcome {
        harmless(|| job_hooks::run(spank, "prolog"))
    }

    fn job_epilog(&mut self, spank: &mut SpankHandle) -> Outcome {
        harmless(|| job_hooks::run(spank, "epilog"))
    }

    fn task_init_privileged(&mut self, spank: &mut SpankHandle) -> Outcome {
        harmless(|| self.step.announce_stdout(spank))
    }

    fn task_init(&mut self, _: &mut SpankHandle) -> Outcome {
        harmless(|| self.step.hand_over_stdout())
    }

    fn task_exit(&mut self, spank: &mut SpankHandle) -> Outcome {
        harmless(|| if self.step.task_ended(spank)? { terminal::end_srun(spank) } else { Ok(()) })
    }
}

/// slurm-spank catches a panic too, but then fails every later hook. Errors are dropped, since in
/// a step Slurm's log is the user's stderr.
fn harmless(hook: impl FnOnce() -> Outcome) -> Outcome {
    let _ = catch_unwind(AssertUnwindSafe(hook));
    Ok(())
}
