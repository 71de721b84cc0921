//! The options for a job's size, as its user spelt them.

use gpuacct_record::Request;
use gpuacct_slurm::sbatch::{self, Name, Spelled};

/// No job has more options for its size, and with this limit they always fit into the record.
const MAX_OPTIONS: usize = 24;

/// Notes the options in Slurm's SubmitLine.
///
/// That line has lost its quotes, and ends with the program's own arguments. So a size counts
/// only if slurmctld had the same value.
pub fn add_options(request: &mut Request, submit_line: &str) {
    let words = || submit_line.split_whitespace();
    // A colon parts the options of a heterogeneous job's components.
    let own = match request.component {
        Some(nth) => submit_line.split(" : ").nth(nth as usize).unwrap_or_default(),
        None => submit_line,
    };
    let agrees = |option: &Spelled| match option.name {
        Name::Exclude => request.exclude.is_some(),
        name if name >= Name::Exclusive => true,
        name => option.number().is_some_and(|number| {
            let by_slurm = request.sizes.get(name.as_slurm_keeps_it().long());
            let is_range = name == Name::Nodes && option.value.contains('-');
            // Later releases show a site's default for each GPU in place of the job's memory.
            let is_hidden = matches!(name, Name::Mem | Name::MemPerCpu)
                && by_slurm.is_none()
                && request.sizes.contains_key(Name::MemPerGpu.long());
            by_slurm == Some(&number) || is_range || is_hidden
        }),
    };
    let mut options = sbatch::options(own.split_whitespace());
    options.retain(agrees);
    request.command = Some(texts(&options));
    request.inline |= words().any(|word| word == "--wrap" || word.starts_with("--wrap="));
}

pub fn texts(options: &[Spelled]) -> Vec<String> {
    options.iter().take(MAX_OPTIONS).map(|option| option.text.clone()).collect()
}
