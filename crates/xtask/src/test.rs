//! `cargo xtask test`

use anyhow::Result;
use clap::Args;
use gpuacct_lab::layout::{self, RELEASE_VARIABLE, RELEASES, USUAL_RELEASE};

use crate::shell::{self, announce};
use crate::{conda, package, prepare, released};

/// Scenarios mostly wait, so more of them than cores can run at once.
const SCENARIOS_AT_ONCE: &str = "12";
/// The modules whose scenarios lean on what differs between Slurm's releases.
const RELEASE_DEPENDENT: [&str; 26] = [
    "portal::",
    "relay::a_node_that_cannot",
    "now::",
    "priority::steady",
    "idle::with_cgroups_an_idle_job",
    "idle::with_cgroups_a_job_",
    "idle::with_cgroups_a_snooze",
    "with_cgroups_time_in_suspension",
    "with_cgroups_no_other_task",
    "with_cgroups_a_heterogeneous_job_is_judged",
    "live::",
    "commands::arrays",
    "doctor::a_sound",
    "packages::the_readme",
    "installing::",
    "job_kinds::",
    "delivery::",
    "allocation::",
    "overwritten::",
    "plans::each_style",
    "terminal::",
    "steps::",
    "staff::jobs_are",
    "releases::",
    "messages_that_are_forged",
    "a_shrunk_job",
];
/// The usual run leaves out these modules, which mostly wait for faults or for other programs.
const SLOW: [&str; 23] = [
    "allocation::",
    "commands::arrays",
    "doctor::",
    "driver_faults::",
    "hostile_users::",
    "idle_refusals::",
    "installing::",
    "job_kinds::",
    "lab::",
    "manual::",
    "node_faults::",
    "nvlink::",
    "overwritten::",
    "packages::",
    "peers::",
    "plans::",
    "portal_login::",
    "portal_pages::",
    "priority::",
    "prometheus::",
    "real_sampling::",
    "releases::",
    "selftest::",
];
/// These need the machine to themselves.
const HEAVY: &str = "heavy::";
/// These compile gpuacct, which would starve the others.
const FROM_SOURCE: &str = "from_source::";
/// These need the packages, which take minutes to build. A filter that starts so has them built.
const PACKAGES: &str = "packages";
/// This is in the name of each scenario that can't run without Slurm's cgroup plugins.
const NEEDS_CGROUP_V1: &str = "with_cgroups";

const OAUTH2_PROXY: &str = "oauth2-proxy=7.15.1";
const NVIDIA_TOOLS: [&str; 2] = ["cuda-nvml-dev=13.2", "cuda-nvcc-tools=13.2"];

#[derive(Args)]
pub struct Options {
    /// Run only the scenarios whose names contain one of these
    filters: Vec<String>,
    /// Also run the other Slurm releases, the packages, the heavy scenarios and the source installs
    #[arg(long, conflicts_with_all = ["filters", "slurm"])]
    full: bool,
    /// Run the scenarios on this Slurm release alone
    #[arg(long, value_parser = RELEASES)]
    slurm: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let tools = [("qemu-system-x86_64", "qemu-system-x86"), ("mke2fs", "e2fsprogs")];
    prepare::lab("test", &RELEASES, &[&tools[..], &prepare::BROWSER].concat())?;
    released::build()?;
    prepare::web_tools()?;
    conda::provide(&layout::oauth2_proxy(), &[OAUTH2_PROXY.to_owned()], "a proxy")?;
    let all_of_one_release = options.filters.is_empty() && options.slurm.is_some();
    let names_packages = options.filters.iter().any(|filter| filter.starts_with(PACKAGES));
    if options.full || all_of_one_release || names_packages {
        package::build(&[package::X86_64])?;
    }
    if !options.filters.is_empty() || options.slurm.is_some() {
        let filters: Vec<_> = options.filters.iter().map(String::as_str).collect();
        return scenarios(
            options.slurm.as_deref().unwrap_or(USUAL_RELEASE),
            &filters,
            SCENARIOS_AT_ONCE,
        );
    }
    announce("Tests that need no Slurm");
    let mut cargo = shell::cargo();
    cargo.args(["test", "--locked", "--workspace", "--exclude", "gpuacct-lab"]);
    if options.full {
        let folder = layout::target().join("nvidia");
        conda::provide(&folder, &NVIDIA_TOOLS.map(str::to_owned), "NVIDIA's header and assembler")?;
        cargo.env("NVIDIA_TOOLS", folder).args(["--", "--include-ignored"]);
    }
    shell::run(&mut cargo)?;
    let mut skipped = vec!["--skip", HEAVY, "--skip", FROM_SOURCE];
    if !options.full {
        skipped.extend(SLOW.into_iter().flat_map(|module| ["--skip", module]));
        return scenarios(USUAL_RELEASE, &skipped, SCENARIOS_AT_ONCE);
    }
    scenarios(USUAL_RELEASE, &skipped, SCENARIOS_AT_ONCE)?;
    for release in RELEASES.into_iter().filter(|&release| release != USUAL_RELEASE) {
        scenarios(release, &RELEASE_DEPENDENT, SCENARIOS_AT_ONCE)?;
    }
    scenarios(USUAL_RELEASE, &[HEAVY, FROM_SOURCE], "1")
}

fn scenarios(release: &str, filters: &[&str], at_once: &str) -> Result<()> {
    announce(&format!("Scenarios on Slurm {release}: {}", filters.join(" ")));
    let mut cargo = shell::cargo();
    cargo.env(RELEASE_VARIABLE, release);
    // With the whole workspace, the dependencies have the features that they were just built with.
    cargo.args(["test", "--locked", "--workspace", "--test", "scenarios"]);
    cargo.args(["--", "--test-threads", at_once]).args(filters);
    if !layout::host_has_cgroup_v1() {
        announce(&format!(
            "This host has no cgroup v1: SKIPPING the scenarios named *{NEEDS_CGROUP_V1}*"
        ));
        cargo.args(["--skip", NEEDS_CGROUP_V1]);
    }
    shell::run(&mut cargo)
}
