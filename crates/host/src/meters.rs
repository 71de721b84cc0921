//! The meters that a node may have for its power, the best first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpuacct_config::{HostSettings, HostSource};
use gpuacct_os::read;
use gpuacct_record::PowerMeter;

use crate::tool;

const CRAY: &str = "sys/cray/pm_counters";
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
        (PowerMeter::Rapl, rapl_zones(root).next().is_some()),
    ];
    let there =
        meters.into_iter().filter(|&(_, is_there)| is_there && settings.allows(HostSource::Power));
    there.map(|(meter, _)| meter).collect()
}

/// Such a meter is slow to read. The others count energy, and are quick.
pub fn gives_watts(meter: PowerMeter) -> bool {
    matches!(meter, PowerMeter::Hwmon | PowerMeter::Ipmi)
}

/// A meter that the firmware doesn't feed reads 0, which is unknown.
pub fn watts(root: &Path, meter: PowerMeter) -> Option<f64> {
    let watts = if meter == PowerMeter::Ipmi {
        dcmi_watts(&tool::ask(&root.join(IPMITOOL), &["dcmi", "power", "reading"], "")?)? as f64
    } else {
        let microwatts = sensors(root).into_iter().map(|file| Some(read::number(&file)? as f64));
        microwatts.sum::<Option<f64>>()? / 1e6
    };
    (watts > 0.0).then_some(watts)
}

pub fn energies(root: &Path, meter: PowerMeter) -> Option<Energies> {
    if meter == PowerMeter::Cray {
        let microjoules = cray_joules(&root.join(CRAY))?.checked_mul(1_000_000)?;
        return Some([("node".to_owned(), (microjoules, None))].into());
    }
    let counter = |zone: PathBuf| {
        let top = read::number(&zone.join("max_energy_range_uj"));
        Some((
            zone.file_name()?.to_str()?.to_owned(),
            (read::number(&zone.join("energy_uj"))?, top),
        ))
    };
    rapl_zones(root).map(counter).collect()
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
fn rapl_zones(root: &Path) -> impl Iterator<Item = PathBuf> {
    let zones = read::entries(&root.join("sys/class/powercap"));
    let zones = zones.filter(|zone| zone.file_name().to_string_lossy().starts_with("intel-rapl:"));
    zones.map(|zone| zone.path()).filter(|zone| {
        read::text(&zone.join("name"))
            .is_some_and(|name| name.starts_with("package") || name.trim() == "dram")
    })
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
}
