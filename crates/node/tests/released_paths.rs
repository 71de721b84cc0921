//! Programs that were written against version 1 must keep compiling, wherever the code has moved.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use gpuacct_node::collect::tree::Tree;
use gpuacct_node::helper::{self, Helper, Task};
use gpuacct_node::live::{self, SoFar};
use gpuacct_node::message::Message;
use gpuacct_node::spool::{Entry, Pending, Spool};
use gpuacct_node::{Error, delivery, files, imex};
use gpuacct_record::JobId;
use gpuacct_slurm::{child, hostlist, process};

type Slurm<T> = Result<T, gpuacct_slurm::Error>;
type Outcome = fn(&PathBuf, Result<Pending, Error>);

const _: fn(&Spool, &Pending) -> Result<Entry, Error> = Spool::put;
const _: fn(&Entry) -> Result<Pending, Error> = Entry::read;
const _: fn(&mut io::Empty) -> Result<Message, Error> = Message::read;
const _: fn(JobId) -> Result<SoFar, Error> = live::ask;
const _: fn(Outcome) -> Result<usize, Error> = delivery::flush;
const _: fn(&Helper, Task) -> Command = Helper::command;
const _: fn() -> ExitCode = helper::main;
const _: fn(imex::Order) -> Result<(), Error> = imex::run;
const _: fn(&Path, &[u8]) -> io::Result<()> = files::replace;
const _: fn(&mut Command, &[u8], Duration) -> Slurm<Vec<u8>> = child::run;
const _: fn(&str) -> Slurm<Vec<String>> = hostlist::expand;
const _: fn(&str) -> Option<process::JobName> = process::JobName::parse;

#[test]
fn what_has_moved_still_works_and_fails_with_the_same_errors() {
    assert_eq!(Tree { nodes: 9, fan_in: 2 }.parent(4), Some(1));
    assert_eq!(files::socket(JobId(7)), Path::new(files::RUN).join("7.sock"));
    assert!(matches!(Message::read(&mut io::empty()), Err(Error::Message(_))));
    assert!(matches!(hostlist::expand("n["), Err(gpuacct_slurm::Error::HostList(_))));
    let failed = child::run(&mut Command::new("false"), &[], Duration::from_secs(60));
    assert!(matches!(failed, Err(gpuacct_slurm::Error::Failed { .. })));
}
