//! Our declarations against NVIDIA's own header, and our kernels against its assembler.
//!
//! `cargo xtask test --full` fetches those, and names their folder in `NVIDIA_TOOLS`.

use std::fs;
use std::mem::{offset_of, size_of};
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuacct_lab::layout;
use nvml_wrapper_sys::bindings::field_id::*;
use nvml_wrapper_sys::bindings::*;

macro_rules! values {
    ($($name:ident),* $(,)?) => { vec![$((stringify!($name).to_owned(), $name as usize)),*] };
}

macro_rules! layouts {
    ($($type:ident { $($field:ident),* })*) => {
        vec![$(
            (format!("sizeof({})", stringify!($type)), size_of::<$type>()),
            $((format!("offsetof({}, {})", stringify!($type), stringify!($field)), offset_of!($type, $field)),)*
        )*]
    };
}

/// The calls in `raw.rs`, with the types that it gives them.
const SIGNATURES: &str = "
    nvmlReturn_t (*fields)(nvmlDevice_t, int, nvmlFieldValue_t *) = nvmlDeviceGetFieldValues;
    nvmlReturn_t (*instance)(nvmlDevice_t, unsigned *) = nvmlDeviceGetGpuInstanceId;
    nvmlReturn_t (*fabric)(nvmlDevice_t, nvmlGpuFabricInfoV_t *) = nvmlDeviceGetGpuFabricInfoV;
    nvmlReturn_t (*listen)(nvmlDevice_t, unsigned long long, nvmlEventSet_t) = nvmlDeviceRegisterEvents;
    nvmlReturn_t (*next)(nvmlEventSet_t, nvmlEventData_t *, unsigned) = nvmlEventSetWait_v2;
    nvmlReturn_t (*memory)(nvmlDevice_t, nvmlMemory_t *) = nvmlDeviceGetMemoryInfo;
    nvmlReturn_t (*means)(nvmlGpmMetricsGet_t *) = nvmlGpmMetricsGet;
    nvmlReturn_t (*lists[])(nvmlDevice_t, unsigned *, nvmlProcessInfo_t *) = {
        nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3,
        nvmlDeviceGetGraphicsRunningProcesses_v2, nvmlDeviceGetGraphicsRunningProcesses_v3,
        nvmlDeviceGetMPSComputeRunningProcesses_v2, nvmlDeviceGetMPSComputeRunningProcesses_v3,
    };
";

fn tools() -> PathBuf {
    std::env::var_os("NVIDIA_TOOLS").expect("run this through `cargo xtask test --full`").into()
}

fn assert_succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn words_in(folder: &str) -> Vec<String> {
    let files = fs::read_dir(layout::workspace().join(folder)).unwrap();
    let text: String =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect()
}

/// Gives each of C's expressions with the value that our code takes it to have.
fn declarations() -> Vec<(String, usize)> {
    let constants = values![
        NVML_FI_DEV_ECC_DBE_VOL_TOTAL,
        NVML_FI_DEV_ECC_SBE_VOL_TOTAL,
        NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
        NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
        NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
        NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
        NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS,
        NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL,
        NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
        NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
        NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
        NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
        NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
        NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
        NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
        NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
        NVML_FI_DEV_PCIE_REPLAY_COUNTER,
        NVML_FI_DEV_PERF_POLICY_BOARD_LIMIT,
        NVML_FI_DEV_PERF_POLICY_POWER,
        NVML_FI_DEV_PERF_POLICY_SYNC_BOOST,
        NVML_FI_DEV_PERF_POLICY_THERMAL,
        NVML_FI_DEV_REMAPPED_COR,
        NVML_FI_DEV_REMAPPED_UNC,
        NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION,
        NVML_GPM_METRICS_GET_VERSION,
        NVML_GPU_FABRIC_STATE_COMPLETED,
        NVML_GPU_FABRIC_STATE_IN_PROGRESS,
        NVML_GPU_FABRIC_STATE_NOT_STARTED,
        NVML_NVLINK_MAX_LINKS,
        nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET,
        nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_DRAIN_P2P,
        nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_GPU_RESET,
        nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_NODE_REBOOT,
        nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_NONE,
        nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT,
        nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG,
        nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG,
        nvmlEventTypeXidCriticalError,
    ];
    let layouts = layouts! {
        nvmlFieldValue_t { fieldId, scopeId, valueType, nvmlReturn, value }
        nvmlGpuFabricInfo_v2_t { version, clusterUuid, status, cliqueId, state }
        nvmlEventData_t { device, eventData, gpuInstanceId }
        nvmlAccountingStats_t { gpuUtilization, maxMemoryUsage, time, startTime, isRunning }
        nvmlProcessInfo_t { pid, usedGpuMemory }
        nvmlMemory_v2_t { total, used }
        nvmlMemory_t { total, used }
        nvmlUtilization_t { gpu, memory }
        nvmlPciInfo_t { domain, bus, device }
        nvmlGpmMetric_t { metricId, nvmlReturn, value }
    };
    // The bindings have these two as drivers before 580.82 number them, and the wrapper translates.
    // The simulated driver has the later numbers.
    let moved = [
        ("NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN", 270),
        ("NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN", 271),
    ];
    let metrics = [
        "GRAPHICS_UTIL",
        "SM_UTIL",
        "SM_OCCUPANCY",
        "ANY_TENSOR_UTIL",
        "DRAM_BW_UTIL",
        "FP64_UTIL",
        "FP32_UTIL",
        "FP16_UTIL",
        "PCIE_TX_PER_SEC",
        "PCIE_RX_PER_SEC",
        "NVLINK_TOTAL_RX_PER_SEC",
        "NVLINK_TOTAL_TX_PER_SEC",
        "INTEGER_UTIL",
        "C2C_TOTAL_TX_PER_SEC",
        "C2C_TOTAL_RX_PER_SEC",
    ];
    let metrics = metrics
        .iter()
        .zip(gpusim::profile::GPM_METRICS)
        .map(|(name, id)| (format!("NVML_GPM_METRIC_{name}"), id as usize));
    // The bindings put an enum's name before each of its values.
    let in_c = |(name, value): (String, usize)| {
        (name[name.find("NVML_").unwrap_or(0)..].to_owned(), value)
    };
    let moved = moved.map(|(name, id)| (name.to_owned(), id));
    constants.into_iter().map(in_c).chain(layouts).chain(moved).chain(metrics).collect()
}

#[test]
fn every_constant_that_we_use_is_among_those_that_are_checked() {
    let checked = declarations();
    for word in words_in("crates/gpu/src/nvidia/nvml") {
        let Some(at) = word.find("NVML_") else { continue };
        assert!(checked.iter().any(|(name, _)| *name == word[at..]), "add {word} to this file");
    }
}

#[test]
#[ignore = "needs NVIDIA's header"]
fn the_header_has_our_constants_layouts_and_functions() {
    // The header declares the earlier calls only with this.
    let earlier = "#define NVML_NO_UNVERSIONED_FUNC_DEFS";
    let mut source = format!("{earlier}\n#include <stddef.h>\n#include <nvml.h>\n{SIGNATURES}");
    for (expression, value) in declarations() {
        source +=
            &format!("_Static_assert({expression} == {value}, \"we take it for {value}\");\n");
    }
    // The simulated library has each function that gpuacct calls.
    let words = words_in("tests/sim/nvml/src");
    let functions = words.windows(2).filter(|pair| pair[0] == "fn" && pair[1].starts_with("nvml"));
    let functions: Vec<_> = functions.map(|pair| pair[1].as_str()).collect();
    assert!(functions.contains(&"nvmlInit_v2"));
    source += &format!("void *functions[] = {{{}}};\n", functions.join(", "));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nvml-check.c");
    fs::write(&path, source).unwrap();
    let headers = tools().join("targets/x86_64-linux/include");
    assert_succeeds(
        Command::new("cc")
            .args(["-fsyntax-only", "-Werror=incompatible-pointer-types", "-I"])
            .args([headers, path]),
    );
}

#[test]
#[ignore = "needs NVIDIA's assembler"]
fn the_self_tests_kernels_assemble() {
    for (kernel, gpu) in ["spin", "work"]
        .into_iter()
        .flat_map(|kernel| ["sm_80", "sm_90", "sm_100"].map(|gpu| (kernel, gpu)))
    {
        let mut ptxas = Command::new(tools().join("bin/ptxas"));
        ptxas
            .args(["-arch", gpu, "-o"])
            .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernel.cubin"));
        assert_succeeds(
            ptxas.arg(
                layout::workspace().join(format!("crates/gpu/src/nvidia/kernels/{kernel}.ptx")),
            ),
        );
    }
}
