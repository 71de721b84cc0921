//! `gpuacct-portal`: an optional web server for users, coordinators and staff.
//!
//! The threads in `feed` ask Slurm, and write what they learn into `store` and `portal`. Requests
//! only read that. Each view in `views` makes one `page`, which is shown as HTML, JSON or CSV.
#![forbid(unsafe_code)]

mod answer;
mod cluster;
mod error;
mod export;
mod fact;
mod feed;
mod login;
mod openapi;
mod orders;
mod page;
mod portal;
mod refused;
mod routes;
mod scope;
mod server;
mod site;
mod snoozes;
mod store;
mod throttle;
mod views;
mod visit;

use std::convert::Infallible;
use std::env::var_os;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use gpuacct_os::{files, log};
use nix::unistd::geteuid;

use self::answer::App;
use self::error::Error;
use self::login::Login;
use self::portal::{INDEX, Portal, QUEUE};
use self::server::Address;
use self::site::Site;

/// Indexing makes many small values on one thread and frees them on another, which is slow in glibc.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Serves each job's GPU use to its owner, to coordinators and to staff
#[derive(Parser)]
#[command(
    version,
    after_help = "The log-in is set up under [portal] in the settings. Without one, it prints a link with a token."
)]
struct Arguments {
    /// A host and port such as 127.0.0.1:8080, a port alone, or the path of a Unix socket
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: Address,
    /// The folder for the index and the notes [default: ~/.local/state/gpuacct-portal]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// The site's settings [default: /etc/gpuacct/gpuacct.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read all jobs from sacct again. Notes and fine readings stay
    #[arg(long)]
    rebuild: bool,
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse());
    eprintln!("gpuacct-portal: {error}");
    ExitCode::FAILURE
}

fn run(Arguments { listen, state, config, rebuild }: Arguments) -> Result<Infallible, Error> {
    log::panics();
    let site = Site::load(config)?;
    let folder = state.or_else(usual_folder).ok_or(Error::NoFolder)?;
    let _lock = lock(&folder)?;
    let portal = Arc::new(Portal::open(site, &folder)?);
    let login = Login::of(&portal, &listen)?;
    let (listener, origin) = listen.bind()?;
    if rebuild {
        [INDEX, QUEUE].iter().try_for_each(|name| store::database::remove(&folder.join(name)))?;
    }
    if geteuid().is_root() && !login.is_for_own_user() {
        log::warn(
            "the portal runs as root, so it won't snooze jobs for visitors; give it a user of its own",
        );
    }
    feed::start(&portal)?;
    let app = App::new(portal, login)?;
    println!("{}", app.greeting(&origin));
    server::run(listener, app)
}

fn usual_folder() -> Option<PathBuf> {
    let home = || nix::unistd::User::from_uid(geteuid()).ok()?.map(|user| user.dir);
    let state = var_os("XDG_STATE_HOME").map(PathBuf::from);
    Some(state.or_else(|| Some(home()?.join(".local/state")))?.join("gpuacct-portal"))
}

/// The files may hold all users' jobs, so they are for this user alone, whatever the folder allows.
fn lock(folder: &std::path::Path) -> Result<File, Error> {
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
    files::make_folder(folder).map_err(Error::at(folder))?;
    let lock = File::create(folder.join("lock")).map_err(Error::at(folder))?;
    let taken = |_| Error::at(folder)("another portal uses this folder; name another with --state");
    lock.try_lock().map_err(taken).map(|()| lock)
}
