//! `gpuacct selftest`: a known load in a child process, measured by the meter that jobs get.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use gpuacct_gpu::cuda::Load;
use gpuacct_gpu::nvml::Library;
use gpuacct_gpu::{
    Allocation, Clock, Device, Driver, Meter, Now, Selection, Start, Surroundings, select,
};
use gpuacct_record::units::MIB;
use gpuacct_record::{Gpu, Node, Reason};

use crate::error::Error;

/// A kernel this short is safe on a GPU that also drives a display.
const KERNEL_LENGTH: Duration = Duration::from_millis(250);
/// The load idles this long before and after its work, so a meter that counts held time as busy
/// fails.
const IDLE_TIME: Duration = Duration::from_secs(2);
/// A CUDA context takes a few hundred MiB of its own.
const MAX_CONTEXT_BYTES: u64 = 1024 * MIB;
/// The load gets this much extra time to start CUDA and compile its kernel.
const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct Options {
    /// The GPU or MIG instance, by NVML's index or by UUID
    #[arg(long, default_value = "0")]
    gpu: String,
    /// Turn accounting mode on if it is off, and leave it on (needs root)
    #[arg(long)]
    enable_accounting: bool,
    #[command(flatten)]
    load: LoadOptions,
}

#[derive(Args)]
pub struct LoadOptions {
    /// How long to keep the GPU busy
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(3..=3600))]
    seconds: u64,
    /// How much GPU memory to take
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u64).range(1..1 << 24))]
    mib: u64,
}

/// The load is the "job", and any other process on the GPU is another's.
struct Bench {
    clock: Clock,
    load: Option<u32>,
}

impl Surroundings for Bench {
    fn now(&mut self) -> Now {
        self.clock.now()
    }

    fn belongs_to_job(&mut self, pid: u32) -> Option<bool> {
        // In a container the driver's PIDs are the host's, and nothing can be said of them.
        let is_visible = std::path::Path::new(&format!("/proc/{pid}")).exists();
        is_visible.then_some(self.load == Some(pid))
    }

    fn program(&mut self, _: u32) -> Option<String> {
        None
    }

    fn was_shared(&mut self, _: &str) -> bool {
        false
    }
}

pub fn run(options: &Options, out: &mut impl Write) -> Result<(), Error> {
    let library = Library::open()?;
    let driver = &mut library.driver();
    let device = choose(driver, &options.gpu)?;
    let model = device.model.as_deref().unwrap_or("unknown model");
    let version = library.driver_version().unwrap_or_else(|| "unknown".into());
    writeln!(out, "GPU {}: {model}, {}, driver {version}", device.index, device.uuid)?;
    let LoadOptions { seconds, mib } = options.load;
    writeln!(out, "Keeping it busy for {seconds} s with {mib} MiB...\n")?;

    let (node, expected_ms) = measure(options, device, driver)?;
    let gpu = &node.per_gpu[0];
    let busy_error_ms = 1000 + expected_ms / 20;
    let busy_ok = gpu.busy_ms.is_some_and(|ms| ms.abs_diff(expected_ms) <= busy_error_ms);
    let bytes = mib * MIB;
    let memory_ok =
        (gpu.peak_bytes).is_some_and(|peak| (bytes..=bytes + MAX_CONTEXT_BYTES).contains(&peak));
    let secs = |ms: u64| format!("{:.1} s", ms as f64 / 1000.0);
    let mebibytes = |bytes: u64| format!("{} MiB", bytes / MIB);
    let busy_allowed = format!("within {}", secs(busy_error_ms));
    let memory_allowed = format!("up to {} more", mebibytes(MAX_CONTEXT_BYTES));
    writeln!(out, "{:<12}{:>10}{:>10}  {:<22}Result", "", "Expected", "Measured", "Allowed")?;
    for (name, expected, measured, allowed, ok) in [
        ("Busy time", secs(expected_ms), gpu.busy_ms.map(secs), busy_allowed, busy_ok),
        ("Peak memory", mebibytes(bytes), gpu.peak_bytes.map(mebibytes), memory_allowed, memory_ok),
    ] {
        let (measured, result) =
            (measured.unwrap_or("unknown".into()), if ok { "ok" } else { "FAILED" });
        writeln!(out, "{name:<12}{expected:>10}{measured:>10}  {allowed:<22}{result}")?;
    }
    print_sources(&node, gpu, out)?;
    if busy_ok && memory_ok { Ok(()) } else { Err(Error::Mismatch) }
}

fn choose(driver: &mut dyn Driver, wanted: &str) -> Result<Device, Error> {
    let Selection { devices, .. } = select(&Allocation::WholeNode, &driver.devices()?);
    let is_wanted = |device: &&Device| device.uuid == wanted || device.index.to_string() == wanted;
    let known: Vec<_> =
        devices.iter().map(|device| format!("{} ({})", device.index, device.uuid)).collect();
    devices.iter().find(is_wanted).cloned().ok_or_else(|| {
        if known.is_empty() {
            Error::NoGpu
        } else {
            Error::NoSuchGpu { wanted: wanted.to_owned(), known }
        }
    })
}

/// Returns the node's figures, and the busy time that the load itself counted, in ms.
fn measure(
    options: &Options,
    device: Device,
    driver: &mut dyn Driver,
) -> Result<(Node, u64), Error> {
    let LoadOptions { seconds, mib } = options.load;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["selftest-load", "--seconds", &seconds.to_string(), "--mib", &mib.to_string()]);
    command.env("CUDA_VISIBLE_DEVICES", &device.uuid).stdout(Stdio::piped());
    let bench = &mut Bench { clock: Clock::start(), load: None };
    let start = Start {
        began: bench.now(),
        job_starts_us: i64::MAX,
        may_change_mode: options.enable_accounting,
    };
    let selection = Selection { count: 1, devices: vec![device], shortfall: None };
    let mut meter = Meter::start(selection, &start, driver, bench);
    let mut load = command.spawn()?;
    bench.load = Some(load.id());
    let deadline = Instant::now() + START_LIMIT + Duration::from_secs(seconds);
    let status = loop {
        thread::sleep(meter.pause());
        if Instant::now() > deadline {
            load.kill()?;
        }
        let status = load.try_wait()?;
        meter.read_xids(driver, bench.now());
        meter.read(status.is_some(), driver, bench);
        if let Some(status) = status {
            break status;
        }
    };
    let mut output = String::new();
    load.stdout.take().map(|mut pipe| pipe.read_to_string(&mut output)).transpose()?;
    let expected_ms = output.trim().parse().ok().filter(|_| status.success());
    let expected_ms = expected_ms.ok_or(Error::LoadFailed(status))?;
    Ok((meter.usage("", None).node, expected_ms))
}

fn print_sources(node: &Node, gpu: &Gpu, out: &mut impl Write) -> Result<(), Error> {
    let (pipes, errors) =
        (gpu.pipes.clone().unwrap_or_default(), gpu.errors.clone().unwrap_or_default());
    let method =
        gpu.method.map_or("none".to_owned(), |method| format!("{method:?}").to_lowercase());
    writeln!(out, "\n{:<24}{method}", "Source of busy time")?;
    let memory = if gpu.peak_sampled { "sampling" } else { "accounting" };
    writeln!(out, "{:<24}{}", "Source of peak memory", gpu.peak_bytes.map_or("none", |_| memory))?;
    for (source, has_it) in [
        ("Energy", gpu.joules.is_some()),
        ("Throttling", gpu.throttle_ms.is_some()),
        ("SM and pipes (GPM)", pipes.sm_pct.is_some()),
        ("PCIe traffic", pipes.pcie_mib.is_some()),
        ("NVLink traffic", pipes.nvlink_mib.is_some()),
        ("Xid errors", !node.reasons.contains(&Reason::NoXidListener)),
        ("ECC errors", errors.ecc_uncorrected.is_some()),
        ("Remapped rows", errors.remapped_rows.is_some()),
        ("PCIe replays", errors.pcie_replays.is_some()),
        ("NVLink errors", errors.nvlink.is_some()),
        ("NVLink fabric", gpu.fabric.is_some()),
    ] {
        writeln!(out, "{source:<24}{}", if has_it { "yes" } else { "no" })?;
    }
    for reason in &node.reasons {
        writeln!(out, "Note: {}.", reason.explanation())?;
    }
    if node.reasons.contains(&Reason::AccountingOff) {
        writeln!(out, "To test accounting too, run this as root with --enable-accounting.")?;
    }
    Ok(())
}

/// Prints for how many milliseconds the GPU was busy.
pub fn run_load(options: &LoadOptions, out: &mut impl Write) -> Result<(), Error> {
    let load = Load::open()?;
    load.allocate((options.mib * MIB) as usize)?;
    thread::sleep(IDLE_TIME);
    let mut busy = Duration::ZERO;
    while busy < Duration::from_secs(options.seconds) {
        busy += load.spin(KERNEL_LENGTH)?;
    }
    thread::sleep(IDLE_TIME);
    Ok(writeln!(out, "{}", busy.as_millis())?)
}
