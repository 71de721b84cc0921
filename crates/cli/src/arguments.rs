//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::{
    bundle, check, demand, digest, doctor, faults, flush, html, job_mail, mig, now, policy,
    priority, replay, run, runs, selftest, show, snooze, statement, summary, tables, top, why,
};

/// Tells every Slurm job, and the site, what the job did with its GPUs.
#[derive(Parser)]
#[command(name = "gpuacct", version)]
pub struct Arguments {
    /// Take thresholds and rates from this file [default: /etc/gpuacct/gpuacct.toml]
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print a job's report, for each of its attempts; your latest job's unless you name one
    Show(show::Options),
    /// Run a command, and report what it did with its GPUs (needs no Slurm or root)
    Run(run::Options),
    /// List jobs, your own unless you say otherwise
    Jobs(tables::Options),
    /// Rank users, accounts, nodes and more by the GPU-hours that they wasted
    Top(top::Options),
    /// List the GPU jobs that are running, the most wasteful first (on a relay's host)
    Now(now::Options),
    /// Keep a running job from being warned and cancelled while its GPUs are idle
    Snooze(snooze::Options),
    /// Say where a running job's processes are, and which is the odd one out
    Why(why::Options),
    /// Say whether the jobs used their GPUs, and how well
    Summary(summary::Options),
    /// Give each account its month: use, waste, charge and credit by user, and its grant's balance
    Statement(statement::Options),
    /// Say how long jobs waited for GPUs, and how many stood idle in jobs while all were taken
    Demand(demand::Options),
    /// Join jobs into training runs, and say how much of each run's time moved it forward
    Runs(runs::Options),
    /// Say how many GPUs to split into which MIG profiles, and how many that frees
    Mig(mig::Options),
    /// List hardware faults by node and GPU, with the jobs that they hit
    Faults(faults::Options),
    /// Write a web page about one job, or a review of many
    Html(html::Options),
    /// Write a note for each wasteful user, ready for the site's mailer
    Digest(digest::Options),
    /// Say what a policy for idle jobs would have warned, cancelled and saved
    Policy(policy::Options),
    /// Print the sacctmgr commands that move steady wasters to a lower QOS, and back
    Priority(priority::Options),
    /// Write one archive about a job, for a support ticket
    Bundle(bundle::Options),
    /// Check this node's set-up, and say how to mend it (changes nothing)
    Doctor(doctor::Options),
    /// List this node's failed GPUs, and exit with 1 if it has any (a health check)
    Check(check::Options),
    /// Deliver the records that wait in this node's spool (needs root)
    Flush(flush::Options),
    /// Deliver nodes' records, and hold running jobs' figures (a service; needs root)
    Relay,
    /// Run a known load on a GPU, and compare what gpuacct measures with it (needs no Slurm)
    Selftest(selftest::Options),
    /// Work out the figures again from a trace of `run` or `selftest` (needs no GPU)
    Replay(replay::Options),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    SelftestLoad(selftest::LoadOptions),
    #[command(hide = true)]
    RunMeter { order: String },
    #[command(hide = true)]
    RunWitness,
    #[command(hide = true)]
    LivePart { job: u32 },
    #[command(hide = true)]
    WhyPart {
        #[arg(long)]
        all: bool,
        job: u32,
    },
    #[command(hide = true)]
    JobMail(job_mail::Options),
    #[command(hide = true)]
    CheckProbe,
    #[command(hide = true)]
    LastLine { job: u32 },
    #[command(hide = true)]
    DoctorProbe,
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}
