//! Man pages and shell completions, from the same definitions as `--help`.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;

use crate::arguments::Arguments;
use crate::error::{Error, at};

pub fn completions(shell: clap_complete::Shell, out: &mut impl Write) -> Result<(), Error> {
    // The generator would offer hidden subcommands too, and panics on a closed pipe.
    let all = Arguments::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("gpuacct").args(all.get_arguments()).subcommands(public);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "gpuacct", &mut script);
    Ok(out.write_all(&script)?)
}

pub fn man_pages(folder: &Path) -> Result<(), Error> {
    clap_mangen::generate_to(Arguments::command(), folder).map_err(at(folder))
}
