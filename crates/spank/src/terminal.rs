//! Notices an srun or salloc that made its own allocation and runs on a terminal, and ends it with
//! one line.

use std::env;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use slurm_spank::{Context, SpankHandle, slurm_spank_log};

use crate::outcome::Outcome;
use crate::{job_hooks, step};

/// srun passes a variable with this prefix on to its step, whatever `--export` says.
const WANTS_LINE: &str = "SLURM_GPUACCT_LINE";
/// Slurm gives this to the job's prologs, with `SPANK_` in front.
const SHOWS_MESSAGES: &str = "GPUACCT_TERMINAL";
const JOB_ID: &str = "SLURM_JOB_ID";
const MAX_LINE_BYTES: u64 = 200;

#[derive(Default)]
pub struct Terminal {
    is_salloc_on_one: bool,
}

impl Terminal {
    /// Runs in srun, salloc and sbatch, once they have read their options.
    pub fn notice(&mut self, spank: &SpankHandle) -> Outcome {
        let joins_a_job = env::var_os(JOB_ID).is_some()
            || env::args_os().any(|word| word.as_encoded_bytes().starts_with(b"--jobid"));
        let wants_line = io::stderr().is_terminal() && !joins_a_job;
        match spank.context()? {
            // SAFETY: srun has started no thread yet.
            Context::Local if wants_line => unsafe { env::set_var(WANTS_LINE, "1") },
            // SAFETY: as above.
            Context::Local => unsafe { env::remove_var(WANTS_LINE) },
            Context::Allocator => self.is_salloc_on_one = wants_line,
            _ => return Ok(()),
        }
        if wants_line && !env::args_os().any(|word| hides_messages(word.as_encoded_bytes())) {
            spank.job_control_setenv(SHOWS_MESSAGES, "1", true)?;
        }
        Ok(())
    }

    /// salloc has no step that could ask the watcher, so the command looks the job up. By now salloc
    /// has put the job's id into its own environment, which sbatch never does.
    pub fn end_salloc(&self, spank: &SpankHandle) -> Outcome {
        let Some(job) = env::var_os(JOB_ID).filter(|_| self.is_salloc_on_one) else {
            return Ok(());
        };
        let program = Path::new(&job_hooks::folder(spank)?).join("../../bin/gpuacct");
        Command::new(program)
            .arg("last-line")
            .arg(job)
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .stderr(Stdio::null())
            .status()?;
        Ok(())
    }
}

/// Whether the word could be `-Q` among other letters, or a start of `--quiet` or `--no-shell`. It
/// may be one of the program's own, but a doubt only spares the job.
fn hides_messages(word: &[u8]) -> bool {
    match word {
        [b'-', b'-', name @ ..] => {
            name.len() > 1 && (b"quiet".starts_with(name) || b"no-shell".starts_with(name))
        }
        [b'-', letters @ ..] => letters.contains(&b'Q'),
        _ => false,
    }
}

/// Runs on a node when the step's last task there has ended. Only the first node of the job's first
/// step speaks, and Slurm carries the line to srun.
pub fn end_srun(spank: &SpankHandle) -> Outcome {
    if spank.job_stepid()? != 0
        || spank.job_nodeid()? != 0
        || spank.getenv_os(WANTS_LINE)?.is_none()
    {
        return Ok(());
    }
    let mut line = String::new();
    step::ask(spank.job_id()?, "line")?.take(MAX_LINE_BYTES).read_to_string(&mut line)?;
    if !line.is_empty() {
        slurm_spank_log(&line);
    }
    Ok(())
}
