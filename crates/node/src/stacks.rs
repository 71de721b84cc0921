//! Looks at where a job's processes on this node are. A child does that, as the user.

use std::process::Stdio;
use std::time::Duration;

use gpuacct_delivery::helper::{self, Helper};
use gpuacct_slurm::{LocalJob, process};
use gpuacct_stacks::{LOOK_LIMIT, PYTHON_READER, Whereabouts};

use crate::Error;
use crate::task::Task;

const MARGIN: Duration = Duration::from_secs(5);

/// The child's complaints are dropped, since they could quote the user's text.
pub fn look(job: &LocalJob) -> Option<Whereabouts> {
    let mut command = Helper::this_program().command(Task::Stacks);
    let json = helper::answer(command.stdout(Stdio::piped()), job, LOOK_LIMIT + MARGIN);
    serde_json::from_slice(&json.ok()?).ok()
}

pub fn run(job: LocalJob) -> Result<(), Error> {
    std::panic::set_hook(Box::new(|_| {}));
    // Where /proc hides root's processes, the user could not tell which are the job's.
    let own = process::of_owner(&job.env).collect();
    let reader = std::env::current_exe()?.with_file_name(PYTHON_READER);
    job.owner().assume()?.give_up_capabilities()?;
    let seen = Whereabouts::of_node(&job.env.node, &gpuacct_stacks::look(own, &reader));
    Ok(serde_json::to_writer(std::io::stdout(), &seen)?)
}
