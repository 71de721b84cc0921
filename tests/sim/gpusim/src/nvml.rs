//! The server's answer to each NVML function, as a list of numbers that the library lays out.

use crate::model::{ProcessSample, Time};
use crate::protocol::{Control, Reply, Unit};
use crate::server::{Board, Server};
use crate::spec::Accounting;

const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const TIMEOUT: u32 = 10;
const GPU_IS_LOST: u32 = 15;

const ENERGY_FIELD: u64 = 83;
/// ECC, NVLink errors, throttling, PCIe replays, NVLink bytes, remapped rows, each link's errors as
/// on Hopper, the recovery action, and the hardware's slowdowns as drivers from 580.82 number them.
const COUNTER_FIELDS: [u64; 21] =
    [3, 4, 38, 45, 52, 59, 74, 75, 76, 77, 94, 138, 139, 142, 143, 161, 162, 163, 230, 270, 271];

type Answer = Result<Vec<u64>, u32>;

impl Server {
    pub(crate) fn nvml(
        &mut self,
        peer: u64,
        function: &str,
        unit: Option<Unit>,
        arguments: &[u64],
    ) -> Reply {
        self.status.calls += 1;
        if !self.status.functions_called.iter().any(|called| called == function) {
            self.status.functions_called.push(function.to_owned());
        }
        let fault = self.faults.get(function).or(self.faults.get("all")).cloned();
        let answer = match fault {
            Some(Control::Hang { .. }) => return Reply::Hang,
            Some(Control::Stick { .. }) => return Reply::Stick,
            Some(Control::Crash { .. }) => return Reply::Crash,
            Some(Control::Fail { code, .. }) => Err(code),
            _ => self.answer(peer, function, unit, arguments),
        };
        match (answer, fault) {
            (Ok(mut values), Some(Control::Sentinel { .. })) => {
                // A process list has a PID before each figure.
                let stride = if function.contains("RunningProcesses") { 2 } else { 1 };
                values
                    .iter_mut()
                    .skip(stride - 1)
                    .step_by(stride)
                    .for_each(|value| *value = u64::MAX);
                Reply::Values(values)
            }
            (Ok(values), _) => Reply::Values(values),
            (Err(code), _) => Reply::Error(code),
        }
    }

    fn answer(
        &mut self,
        peer: u64,
        function: &str,
        unit: Option<Unit>,
        arguments: &[u64],
    ) -> Answer {
        let now = self.now();
        let peer = self.peers.get_mut(&peer).expect("it is connected");
        peer.is_monitor = true;
        let Some(unit) = unit else {
            return match function {
                "nvmlEventSetWait_v2" => {
                    let (gpu, code, instance) = peer.xids.pop_front().ok_or(TIMEOUT)?;
                    Ok(vec![gpu as u64, code, instance.unwrap_or(u32::MAX).into()])
                }
                _ => Ok(arguments.to_vec()),
            };
        };
        let board = &mut self.boards[unit.gpu];
        if board.lost {
            return Err(GPU_IS_LOST);
        }
        peer.holds.insert(unit.gpu);
        match function {
            "nvmlDeviceRegisterEvents" => _ = peer.listens_to.insert(unit.gpu),
            "nvmlDeviceSetAccountingMode" => {
                has_accounting(board)?;
                if peer.uid != 0 || board.gpu.spec.accounting == Accounting::Forbidden {
                    return Err(NO_PERMISSION);
                }
                self.status.settings_changed += 1;
                board.gpu.set_accounting(arguments[0] == 1);
            }
            _ => return read(board, function, unit.instance, arguments, now),
        }
        Ok(Vec::new())
    }
}

fn has_accounting(board: &Board) -> Result<(), u32> {
    let spec = &board.gpu.spec;
    supported(spec.mig.is_empty() && spec.accounting != Accounting::Unsupported)
}

fn supported(is_so: bool) -> Result<(), u32> {
    is_so.then_some(()).ok_or(NOT_SUPPORTED)
}

fn read(
    board: &Board,
    function: &str,
    instance: Option<usize>,
    arguments: &[u64],
    now: Time,
) -> Answer {
    let (gpu, spec) = (&board.gpu, &board.gpu.spec);
    let on_unit =
        || gpu.live.values().filter(|context| instance.is_none() || context.instance == instance);
    let processes = |mps: bool| {
        let listed = on_unit().filter(|context| context.mps_client == mps);
        let named = listed
            .filter_map(|context| Some([spec.pids.reported(context.pid)?.into(), context.bytes]));
        named.flatten().collect()
    };
    Ok(match function {
        "nvmlDeviceGetAccountingMode" => {
            has_accounting(board).map(|()| vec![gpu.accounting_is_on().into()])?
        }
        "nvmlDeviceGetAccountingPids" => {
            supported(gpu.accounting_is_on())?;
            gpu.records(now).iter().map(|record| record.pid.into()).collect()
        }
        "nvmlDeviceGetAccountingStats" => {
            supported(gpu.accounting_is_on())?;
            let stats = gpu.stats(arguments[0] as u32, now).ok_or(NOT_FOUND)?;
            vec![
                stats.util_pct,
                stats.util_pct / 2,
                stats.peak_bytes,
                stats.lifetime_ms,
                stats.start_wall_us,
                stats.running.into(),
            ]
        }
        "nvmlDeviceGetUtilizationRates" => {
            supported(spec.mig.is_empty())?;
            vec![gpu.utilization(now), gpu.lately(now, |profile| profile.look().memory_pct)]
        }
        "nvmlDeviceGetProcessUtilization" => {
            supported(spec.mig.is_empty())?;
            let samples = gpu.process_utilization(arguments[0], now);
            if samples.is_empty() {
                return Err(NOT_FOUND);
            }
            let values = |sample: ProcessSample| {
                [sample.pid.into(), sample.wall_us, sample.sm_pct, sample.memory_pct]
            };
            samples.into_iter().flat_map(values).collect()
        }
        "nvmlDeviceGetMemoryInfo" | "nvmlDeviceGetMemoryInfo_v2" => {
            let share = if instance.is_some() { spec.mig.len() as u64 } else { 1 };
            vec![
                (spec.total_mib.ok_or(NOT_SUPPORTED)? / share) << 20,
                on_unit().map(|context| context.bytes).sum(),
            ]
        }
        "nvmlDeviceGetPowerUsage" => {
            supported(instance.is_none())?;
            vec![gpu.milliwatts(now)]
        }
        "nvmlDeviceGetPowerManagementDefaultLimit" => vec![spec.card.sheet().limit_mw],
        "nvmlDeviceGetMaxClockInfo" => vec![spec.card.sheet().top_clock_mhz],
        "nvmlDeviceGetClockInfo" => vec![spec.card.sheet().top_clock_mhz * board.clock_pct / 100],
        "nvmlDeviceGetComputeRunningProcesses_v2" | "nvmlDeviceGetComputeRunningProcesses_v3" => {
            processes(false)
        }
        "nvmlDeviceGetMPSComputeRunningProcesses_v2"
        | "nvmlDeviceGetMPSComputeRunningProcesses_v3" => processes(true),
        "nvmlDeviceGetGraphicsRunningProcesses_v2" | "nvmlDeviceGetGraphicsRunningProcesses_v3" => {
            Vec::new()
        }
        "nvmlDeviceGetFieldValues" => {
            let energy_mj = gpu.millijoules(now);
            let value = |field: &u64| match *field {
                ENERGY_FIELD => energy_mj.saturating_add_signed(board.energy_offset_mj),
                _ if COUNTER_FIELDS.contains(field) => {
                    board.counts.get(field).copied().unwrap_or(0)
                }
                _ => u64::MAX,
            };
            arguments.iter().map(value).collect()
        }
        "nvmlDeviceGetGpuFabricInfoV" => {
            spec.fabric_clique.map_or(vec![0, 0], |clique| vec![3, clique.into()])
        }
        "nvmlDeviceGetPersistenceMode" => vec![spec.persistence.into()],
        "nvmlGpmQueryDeviceSupport" => vec![spec.gpm.into()],
        "nvmlGpmSampleGet" | "nvmlGpmMigSampleGet" => {
            supported(spec.gpm)?;
            [now.us as u64].into_iter().chain(gpu.busy_us(instance, now.us)).collect()
        }
        // The library knows the rest from the hardware's description, and asks only for faults.
        _ => arguments.to_vec(),
    })
}
