//! The meters that a node may have for its power, the best first.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_os::{log, read};
use gpuacct_record::PowerMeter;

use crate::cpu_model::CpuModel;
use crate::power_limits::{MEMORY_WATTS, NODE_WATTS, PACKAGE_WATTS};
use crate::tool;

const CRAY: &str = "sys/cray/pm_counters";
const CRAY_COUNTER: &str = "node";
const IPMITOOL: &str = "usr/bin/ipmitool";

/// Each counter's microjoules, and the value at which it wraps.
pub type Energies = BTreeMap<String, (u64, Option<u64>)>;

/// Lists the node's meters without reading any. One that gives watts may turn out not to answer.
pub fn find(root: &Path, settings: &HostSettings) -> Vec<PowerMeter> {
    let has = |path: &str| root.join(path).exists();
    let meters = [
        (PowerMeter::Cray, has(CRAY)),
        (PowerMeter::Hwmon, !sensors(root).is_empty()),
        (PowerMeter::Ipmi, settings.allows(HostSource::Ipmi) && has("dev/ipmi0") && has(IPMITOOL)),
        (PowerMeter::Rapl, !rapl_zones(root).is_empty()),
    ];
    let there =
        meters.into_iter().filter(|&(_, is_there)| is_there && settings.allows(HostSource::Power));
    there.map(|(meter, _)| meter).collect()
}

/// Such a meter is slow to read. The others count energy, and are quick.
pub fn gives_watts(meter: PowerMeter) -> bool {
    matches!(meter, PowerMeter::Hwmon | PowerMeter::Ipmi)
}

/// A meter that the firmware doesn't feed reads 0 or all ones. Each of Grace's modules is checked
/// by itself, or one that reads 0 would halve the sum.
pub fn watts(root: &Path, meter: PowerMeter) -> Option<f64> {
    let plausible = |watts: f64| {
        if !NODE_WATTS.contains(&watts) {
            log::once("watts", format_args!("a reading of {watts} W from {meter} is left out"));
        }
        NODE_WATTS.contains(&watts).then_some(watts)
    };
    let watts = if meter == PowerMeter::Ipmi {
        dcmi_watts(&tool::ask(&root.join(IPMITOOL), &["dcmi", "power", "reading"], "")?)? as f64
    } else {
        let each = |file: PathBuf| plausible(read::number(&file)? as f64 / 1e6);
        sensors(root).into_iter().map(each).sum::<Option<f64>>()?
    };
    plausible(watts)
}

/// Gives the power that one of the `Energies` may stand for. RAPL's zones for memory are named
/// as parts of their packages, such as `intel-rapl:0:1`.
pub fn watts_of_counter(name: &str) -> RangeInclusive<f64> {
    match name.matches(':').count() {
        0 => NODE_WATTS,
        1 => PACKAGE_WATTS,
        _ => MEMORY_WATTS,
    }
}

pub fn energies(root: &Path, meter: PowerMeter) -> Option<Energies> {
    if meter == PowerMeter::Cray {
        let microjoules = cray_joules(&root.join(CRAY))?.checked_mul(1_000_000)?;
        return Some([(CRAY_COUNTER.to_owned(), (microjoules, None))].into());
    }
    let counter = |zone: PathBuf| {
        let top = read::number(&zone.join("max_energy_range_uj"));
        Some((
            zone.file_name()?.to_str()?.to_owned(),
            (read::number(&zone.join("energy_uj"))?, top),
        ))
    };
    let energies: Energies = rapl_zones(root).into_iter().map(counter).collect::<Option<_>>()?;
    (!energies.is_empty()).then_some(energies)
}

/// A value that is read while the counters are being renewed can't be trusted.
fn cray_joules(folder: &Path) -> Option<u64> {
    let first_number =
        |file: &str| read::text(&folder.join(file))?.split_whitespace().next()?.parse().ok();
    (0..3).find_map(|_| {
        let [before, joules, after] = ["freshness", "energy", "freshness"].map(first_number);
        joules.filter(|_| before == after)
    })
}

pub(crate) fn dcmi_watts(answer: &str) -> Option<u64> {
    let (_, reading) = answer.split_once("Instantaneous power reading:")?;
    reading.split_whitespace().next()?.parse().ok().filter(|_| !answer.contains("deactivated"))
}

/// Grace has several sensors for each module, of which one covers the others. Elsewhere ACPI's
/// first meter is the node's.
fn sensors(root: &Path) -> Vec<PathBuf> {
    let chips = read::entries(&root.join("sys/class/hwmon")).map(|entry| entry.path());
    let mut meters: Vec<_> = chips
        .flat_map(|chip| [chip.join("device"), chip])
        .filter(|folder| folder.join("power1_average").exists())
        .filter(|folder| {
            read::text(&folder.join("name")).is_some_and(|name| name.trim() == "power_meter")
        })
        .map(|folder| (read::text(&folder.join("power1_oem_info")).unwrap_or_default(), folder))
        .collect();
    meters.sort();
    if meters.iter().any(|(label, _)| label.contains(" Power Socket ")) {
        meters.retain(|(label, _)| label.starts_with("Module Power"));
    } else {
        meters.truncate(1);
    }
    meters.into_iter().map(|(_, folder)| folder.join("power1_average")).collect()
}

/// A package's zone includes its cores, but not its memory. `intel-rapl-mmio` repeats the packages.
fn rapl_zones(root: &Path) -> Vec<PathBuf> {
    let zones = read::entries(&root.join("sys/class/powercap"));
    let zones = zones.filter(|zone| zone.file_name().to_string_lossy().starts_with("intel-rapl:"));
    let mut zones: Vec<_> = zones.map(|zone| zone.path()).collect();
    zones.sort();
    // Older kernels show the one counter of an AMD package once for each die, as `package-0-die-1`.
    let dies_have_counters = || CpuModel::read(root).is_some_and(CpuModel::is_intel);
    let mut packages = BTreeSet::new();
    zones.retain(|zone| {
        let name = read::text(&zone.join("name")).unwrap_or_default();
        match name.split_once("-die-") {
            Some((package, _)) => packages.insert(package.to_owned()) || dies_have_counters(),
            None => name.starts_with("package") || name.trim() == "dram",
        }
    });
    zones
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::Root;

    #[test]
    fn each_meter_is_found_and_counts_every_watt_once() {
        let root = Root::new();
        let best = || find(root.path(), &HostSettings::default()).first().copied();
        assert_eq!(best(), None);

        for (zone, name) in [
            ("intel-rapl:0", "package-0"),
            ("intel-rapl:0:0", "core"),
            ("intel-rapl:0:1", "dram"),
            ("intel-rapl-mmio:0", "package-0"),
        ] {
            root.write(&format!("sys/class/powercap/{zone}/name"), name);
            root.write(&format!("sys/class/powercap/{zone}/energy_uj"), 5);
        }
        let zones = energies(root.path(), best().unwrap()).unwrap();
        assert_eq!(Vec::from_iter(zones.keys()), ["intel-rapl:0", "intel-rapl:0:1"]);

        root.write("dev/ipmi0", "");
        root.program(IPMITOOL, "echo '  Instantaneous power reading:     812 Watts'");
        assert_eq!(watts(root.path(), best().unwrap()), Some(812.0));

        for (nth, label) in ["Module Power Socket 0", "CPU Power Socket 0", "Module Power Socket 1"]
            .iter()
            .enumerate()
        {
            let folder = format!("sys/class/hwmon/hwmon{nth}/device");
            root.write(&format!("{folder}/name"), "power_meter");
            root.write(&format!("{folder}/power1_oem_info"), label);
            root.write(&format!("{folder}/power1_average"), 300_000_000);
        }
        assert_eq!(watts(root.path(), best().unwrap()), Some(600.0));

        root.write(&format!("{CRAY}/freshness"), 4);
        root.write(&format!("{CRAY}/energy"), "71 J 1700000000000000 us");
        assert_eq!(energies(root.path(), best().unwrap()).unwrap()["node"], (71_000_000, None));
    }

    #[test]
    fn a_sensor_that_reads_all_ones_or_nothing_is_unknown_even_beside_a_good_one() {
        let root = Root::new();
        let sensor = |socket: u32, microwatts: u64| {
            let folder = format!("sys/class/hwmon/hwmon{socket}");
            root.write(&format!("{folder}/name"), "power_meter");
            root.write(
                &format!("{folder}/power1_oem_info"),
                format!("Module Power Socket {socket}"),
            );
            root.write(&format!("{folder}/power1_average"), microwatts);
            watts(root.path(), PowerMeter::Hwmon)
        };
        for bad in [4_294_967_295_000, 65_535_000_000, 1_000_000, 0] {
            assert_eq!(sensor(0, bad), None);
        }
        assert_eq!(sensor(0, 14_300_000_000), Some(14_300.0));
        assert_eq!([0, 4_294_967_295_000].map(|bad| sensor(1, bad)), [None; 2]);
    }

    #[test]
    fn ipmi_is_believed_only_while_it_measures_and_gives_a_plausible_figure() {
        let root = Root::new();
        root.program(IPMITOOL, r#"test "$*" = 'dcmi power reading' && cat "$0.answer""#);
        let answer = |now: u32, state: &str| {
            let text = format!(
                "\n    Instantaneous power reading:   {now:8} Watts\n\
                 Average power reading over sample period: 77 Watts\n\
                 Power reading state is:   {state}\n"
            );
            root.write(&format!("{IPMITOOL}.answer"), text);
            watts(root.path(), PowerMeter::Ipmi)
        };
        assert_eq!(answer(5120, "activated"), Some(5120.0));
        assert_eq!(answer(5120, "deactivated"), None);
        assert_eq!([0, 32_767, 65_535].map(|bad| answer(bad, "activated")), [None; 3]);
    }

    #[test]
    fn the_dies_of_an_amd_package_count_once_and_those_of_an_intel_package_each() {
        let root = Root::new();
        for (nth, name) in ["0-die-0", "0-die-1", "1-die-2", "1-die-3"].iter().enumerate() {
            let zone = format!("sys/class/powercap/intel-rapl:{nth}");
            root.write(&format!("{zone}/name"), format!("package-{name}"));
            root.write(&format!("{zone}/energy_uj"), 5);
        }
        let zones = |cpu: &str| {
            root.write("sys/devices/system/cpu/modalias", format!("cpu:type:x86,{cpu}:feature:"));
            Vec::from_iter(energies(root.path(), PowerMeter::Rapl).unwrap().into_keys())
        };
        assert_eq!(zones("ven0002fam001Amod0002"), ["intel-rapl:0", "intel-rapl:2"]);
        assert_eq!(zones("ven0000fam0006mod0055").len(), 4);
    }
}
