//! The driver, its modes, and whether Slurm's numbers lead to the right GPUs.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use gpuacct_advice::format::count;
use gpuacct_gpu::numbering::{Allocation, select};
use gpuacct_gpu::{Counter, Device, Driver, vendors};
use gpuacct_node::job::{Gpus, numbering, vendor, when_none_is_named};
use gpuacct_os::child;
use gpuacct_record::Vendor;
use gpuacct_slurm::conf;
use gpuacct_slurm::gres::NodeGres;
use serde::{Deserialize, Serialize};

use super::checks::Checks;
use super::host::{ANSWER_LIMIT, Host};
use crate::error::Error;

/// The kernel gives the first PID namespace this inode.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

#[derive(Serialize, Deserialize)]
struct Probe {
    version: Option<String>,
    has_modes: bool,
    gpus: Vec<Result<Gpu, String>>,
}

#[derive(Serialize, Deserialize)]
struct Gpu {
    device: Device,
    persistence: Option<bool>,
    accounting: Option<bool>,
    /// What a job's record would lack, where the readings come from files that may be missing.
    lacks: Vec<String>,
}

/// Why there is no probe.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
enum Unprobed {
    #[error("{0}")]
    NoDriver(String),
    #[error("the driver doesn't answer")]
    NoAnswer,
    #[error("{0}")]
    Failed(String),
}

/// Runs in a process of its own, since the driver may hang.
pub fn probe(out: &mut impl Write) -> Result<(), Error> {
    let vendor = serde_json::from_reader(std::io::stdin()).map_err(std::io::Error::from)?;
    let probed = ask_driver(vendor).map_err(|error| match error {
        gpuacct_gpu::Error::NoDriver(_) => Unprobed::NoDriver(error.to_string()),
        _ => Unprobed::Failed(error.to_string()),
    });
    Ok(crate::output::json(&probed, out)?)
}

fn ask_driver(vendor: Option<Vendor>) -> Result<Probe, gpuacct_gpu::Error> {
    let library = vendors::support(vendor).open()?;
    let mut driver = library.driver();
    let devices = driver.devices()?;
    let gpu = |device: Result<Device, gpuacct_gpu::Error>| {
        let device = device.map_err(|error| error.to_string())?;
        let accounting = driver.accounting_is_on(&device.uuid).ok();
        let lacks =
            if library.has_modes() { Vec::new() } else { lacks(&mut *driver, &device.uuid) };
        Ok(Gpu { persistence: library.persistence_is_on(device.index), accounting, lacks, device })
    };
    let gpus = devices.into_iter().map(gpu).collect();
    Ok(Probe { version: library.driver_version(), has_modes: library.has_modes(), gpus })
}

fn lacks(driver: &mut dyn Driver, uuid: &str) -> Vec<String> {
    let (sample, counters) = (driver.sample(uuid).unwrap_or_default(), driver.counters(uuid));
    let figures = [
        ("utilisation", sample.util_pct.is_some()),
        ("processes", sample.running.is_some()),
        ("power", sample.power_mw.is_some()),
        ("energy", counters.contains_key(&Counter::EnergyMj)),
        ("error counts", counters.contains_key(&Counter::EccUncorrected)),
    ];
    figures.into_iter().filter(|(_, is_known)| !is_known).map(|(name, _)| name.to_owned()).collect()
}

pub fn check(host: &Host, checks: &mut Checks) {
    let gres = NodeGres::read(&host.env).map_err(|error| {
        checks.fail(
            "mapping",
            format!("can't read gres.conf: {error}"),
            "make it and its includes readable",
        );
    });
    let Ok(gres) = gres else { return };
    let vendor = vendor(&gres, &[]);
    let probe = match (run_probe(vendor), gres.count()) {
        (Ok(probe), _) => probe,
        (Err(Unprobed::NoDriver(_)), None) => {
            return checks.pass("driver", "this node has neither a driver nor GPUs in Slurm");
        }
        (Err(cause), _) => {
            let fix = vendors::support(vendor).cures().no_driver;
            return checks.fail("driver", format!("{cause}; jobs' GPUs can't be measured"), fix);
        }
    };
    for (index, gpu) in probe.gpus.iter().enumerate() {
        if let Err(cause) = gpu {
            checks.fail(
                "driver",
                format!("GPU {index} doesn't answer: {cause}"),
                "drain the node, and reset it",
            );
        }
    }
    let version = probe.version.as_deref().unwrap_or("of unknown version");
    checks.pass("driver", format!("{version}, with {}", count(probe.gpus.len() as u64, "GPU")));
    if probe.has_modes {
        modes(host, &probe, checks);
    } else {
        readings(&probe, checks);
    }
    pid_namespace(host, checks);
    mapping(host, &gres, vendor, &probe, checks);
}

fn run_probe(vendor: Option<Vendor>) -> Result<Probe, Unprobed> {
    let failed = |error: &dyn std::error::Error| Unprobed::Failed(error.to_string());
    let program = std::env::current_exe().map_err(|error| failed(&error))?;
    let vendor = serde_json::to_vec(&vendor).map_err(|error| failed(&error))?;
    match child::run(Command::new(program).arg("doctor-probe"), &vendor, ANSWER_LIMIT) {
        Ok(output) => serde_json::from_slice(&output).map_err(|error| failed(&error))?,
        Err(gpuacct_os::Error::TimedOut { .. }) => Err(Unprobed::NoAnswer),
        Err(error) => Err(failed(&error)),
    }
}

fn modes(host: &Host, probe: &Probe, checks: &mut Checks) {
    let mut warn = |topic, holds: &dyn Fn(&Gpu) -> bool, text: &str, fix| {
        let found = probe.gpus.iter().flatten().filter(|gpu| holds(gpu));
        let found: Vec<_> = found.map(|gpu| gpu.device.index.to_string()).collect();
        if !found.is_empty() {
            checks.warn(topic, format!("GPU {}: {text}", found.join(", ")), fix);
        }
    };
    let has_mig = |gpu: &Gpu| !gpu.device.instances.is_empty();
    let may_change = host.config.change_accounting_mode;
    let trust = "set advice.trust_samples = true if such jobs should get findings";
    warn(
        "persistence",
        &|gpu| gpu.persistence != Some(true),
        "it is not on, so prologs are slower, and a killed watcher loses its job's figures",
        "systemctl enable --now nvidia-persistenced",
    );
    warn(
        "accounting",
        &|gpu| gpu.accounting == Some(false) && !may_change && !has_mig(gpu),
        "it is off and gpuacct may not turn it on, so jobs are sampled",
        "run `nvidia-smi -am 1` at boot, or set change_accounting_mode = true",
    );
    warn(
        "accounting",
        &|gpu| gpu.accounting.is_none() && !has_mig(gpu),
        "there is no such mode, so jobs are sampled",
        trust,
    );
    warn(
        "mig",
        &has_mig,
        "its instances are sampled, and before Hopper their busy time is unknown",
        trust,
    );
    checks.pass("persistence", "it is on");
    checks.pass("accounting", "it is on, or will be turned on for each job");
    checks.pass("mig", "no GPU is partitioned");
}

fn readings(probe: &Probe, checks: &mut Checks) {
    const TOPIC: &str = "readings";
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for gpu in probe.gpus.iter().flatten().filter(|gpu| !gpu.lacks.is_empty()) {
        lacking.entry(gpu.lacks.join(", ")).or_default().push(gpu.device.index.to_string());
    }
    for (figures, gpus) in lacking {
        checks.warn(
            TOPIC,
            format!("GPU {}: these are unknown now: {figures}", gpus.join(", ")),
            "try again while a job runs, since a sleeping GPU gives none; docs/amd.md lists the models and tables that can be read",
        );
    }
    checks.pass(TOPIC, "all can be read; busy time is sampled, and waiting is unknown");
}

fn pid_namespace(host: &Host, checks: &mut Checks) {
    const TOPIC: &str = "pid namespace";
    let process = host.slurmd.as_ref().map_or("self".to_owned(), |slurmd| slurmd.pid.to_string());
    match std::fs::metadata(format!("/proc/{process}/ns/pid")).map(|namespace| namespace.ino()) {
        Ok(HOST_PID_NAMESPACE) => checks.pass(TOPIC, "slurmd is in the host's"),
        Ok(_) => checks.warn(
            TOPIC,
            "slurmd is in one of its own, where the driver may hide processes, and jobs are then sampled",
            "run slurmd on the host, or its container with --pid=host",
        ),
        Err(_) => checks.skip(TOPIC, "only root can see slurmd's"),
    }
}

/// Asks for each of Slurm's positions in turn, as a one-GPU job would.
fn mapping(
    host: &Host,
    gres: &NodeGres,
    vendor: Option<Vendor>,
    probe: &Probe,
    checks: &mut Checks,
) {
    const TOPIC: &str = "mapping";
    let fix = vendors::support(vendor).cures().no_mapping;
    match when_none_is_named(gres, true) {
        Gpus::Untold => {
            return checks.fail(
                TOPIC,
                "Slurm counts GPUs here without saying which are a job's",
                fix,
            );
        }
        Gpus::Allocated(_) => {
            let text =
                "Slurm doesn't manage this node's GPUs, so each job is charged with all of them";
            return checks.warn(TOPIC, text, "give the node Gres=gpu:N in slurm.conf");
        }
        Gpus::None => {}
    }
    let device = |gpu: &Result<Gpu, String>| match gpu {
        Ok(gpu) => Ok(gpu.device.clone()),
        Err(cause) => Err(gpuacct_gpu::Error::Failed(cause.clone())),
    };
    let inventory: Vec<_> = probe.gpus.iter().map(device).collect();
    if inventory.iter().any(Result::is_err) {
        return checks.skip(TOPIC, "it can't be checked while a GPU doesn't answer");
    }
    let units = select(&Allocation::WholeNode, &inventory);
    let listed = gres.count().unwrap_or(units.count) as u32;
    // Slurm names MIG instances to the prolog by UUID, which leaves nothing to get wrong.
    let has_uuids = gres.autodetect.as_deref() == Some("nvml");
    let instances = units.devices.iter().filter(|device| has_uuids && device.is_mig()).count();
    let numbering = numbering(gres, vendor);
    let found = |position| {
        let job = Allocation::Listed {
            positions: vec![position],
            uuids: Vec::new(),
            numbering: numbering.clone(),
        };
        select(&job, &inventory).devices.pop()
    };
    let found: Vec<_> = (0..listed).map(found).collect();
    let lost: Vec<_> = (0..)
        .zip(&found)
        .filter(|(_, gpu)| gpu.is_none())
        .map(|(at, _): (u32, _)| at.to_string())
        .collect();
    if lost.len() > instances {
        checks.fail(
            TOPIC,
            format!("Slurm's GPU {} can't be told among the driver's", lost.join(", ")),
            fix,
        );
    }
    let mut numbers =
        (0..).zip(&found).filter_map(|(at, gpu)| Some((at, gpu.as_ref()?.program_number?)));
    if numbers.any(|(at, number)| at != number) && !conf::constrains_devices(&host.env) {
        checks.warn(
            TOPIC,
            "programs number these GPUs in another order than Slurm, so jobs run on GPUs that are not theirs, and go unmeasured",
            "set ConstrainDevices=yes in cgroup.conf",
        );
    }
    let indices: Vec<_> = found
        .iter()
        .map(|place| place.as_ref().map_or("MIG".to_owned(), |gpu| gpu.index.to_string()))
        .collect();
    checks.pass(
        TOPIC,
        format!("Slurm's GPUs, in its order, are the driver's {}", indices.join(", ")),
    );
}
