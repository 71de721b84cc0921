//! A connection to the node's simulated driver.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;

use crate::protocol::{Reply, Request, SOCKET, Unit};
use crate::spec::GpuSpec;

pub struct Client {
    stream: BufReader<UnixStream>,
    pub gpus: Vec<GpuSpec>,
    /// A program keeps its GPU's devices open while it has a context.
    devices: Vec<File>,
}

impl Client {
    pub fn connect() -> io::Result<Self> {
        let stream = BufReader::new(UnixStream::connect(SOCKET)?);
        let mut client = Self { stream, gpus: Vec::new(), devices: Vec::new() };
        if let Reply::Hardware(gpus) = client.ask(&Request::Hardware)? {
            client.gpus = gpus;
        }
        Ok(client)
    }

    pub fn ask(&mut self, request: &Request) -> io::Result<Reply> {
        let mut line = serde_json::to_string(request)? + "\n";
        self.stream.get_mut().write_all(line.as_bytes())?;
        line.clear();
        self.stream.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Opens a context, which lasts as long as the connection.
    pub fn attach(&mut self, unit: Unit, mps_client: bool) -> io::Result<Reply> {
        // The lab's device files have no driver behind them, so only their paths can be held.
        let gpu = &self.gpus[unit.gpu];
        let paths = match gpu.amd {
            // ROCm opens every GPU, whichever it is told to use.
            Some(_) => self.gpus.iter().map(device_path).chain(["/dev/kfd".to_owned()]).collect(),
            None => vec![device_path(gpu)],
        };
        let hold =
            |path| File::options().read(true).custom_flags(nix::libc::O_PATH).open(path).ok();
        self.devices = paths.into_iter().filter_map(hold).collect();
        self.ask(&Request::Attach { unit, mps_client })
    }

    /// The GPUs that the process's device cgroup lets it open, by their index on the node.
    pub fn visible(&self) -> Vec<usize> {
        let is_denied = |gpu: &GpuSpec| {
            File::open(device_path(gpu))
                .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        (0..self.gpus.len()).filter(|&index| !is_denied(&self.gpus[index])).collect()
    }

    /// The device that CUDA or ROCm would give that number, going by its variable.
    pub fn cuda_device(&self, ordinal: usize) -> Option<Unit> {
        let is_amd = self.gpus.iter().any(|gpu| gpu.amd.is_some());
        let listed =
            std::env::var(if is_amd { "ROCR_VISIBLE_DEVICES" } else { "CUDA_VISIBLE_DEVICES" })
                .map(|list| list.split(',').nth(ordinal).map(str::to_owned));
        let name = listed.unwrap_or(Some(ordinal.to_string()))?;
        if let Ok(number) = name.parse::<usize>() {
            return Some(Unit { gpu: *self.visible().get(number)?, instance: None });
        }
        self.gpus.iter().enumerate().find_map(|(gpu, spec)| {
            let instance = spec.mig.iter().position(|uuid| *uuid == name);
            (spec.uuid == name || instance.is_some()).then_some(Unit { gpu, instance })
        })
    }
}

fn device_path(gpu: &GpuSpec) -> String {
    format!("/dev/{}{}", if gpu.amd.is_some() { "dri/renderD" } else { "nvidia" }, gpu.minor)
}
