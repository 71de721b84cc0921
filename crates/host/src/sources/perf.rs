//! The CPUs' performance counters, for the job's cgroup and for the node's memory controllers.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gpuacct_config::HostSettings;
use gpuacct_os::{log, read};
use gpuacct_record::units::percent;
use nix::sys::resource::{Resource, getrlimit};
use perf_event::events::{Event, Hardware, Raw, Software};
use perf_event::{Builder, Counter};
use serde::{Deserialize, Serialize};

use crate::binding::cpu_list;
use crate::counters::Counters;
use crate::cpu_model::CpuModel;
use crate::perf_units::{self, UnitEvent};
use crate::source::{Found, Lane, Moment, SampleContext, Source};

const UNITS: &str = "sys/bus/event_source/devices";
/// Intel's memory controllers count cache lines.
const MEMORY_EVENTS: [&str; 2] = ["cas_count_read", "cas_count_write"];
/// Newer ones count for each of a channel's two schedulers.
const SPLIT_EVENTS: [&str; 4] =
    ["cas_count_read_sch0", "cas_count_read_sch1", "cas_count_write_sch0", "cas_count_write_sch1"];
const CACHE_LINE_BYTES: u64 = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Perf {
    /// Instructions, cycles, cache misses and context switches.
    perf_counts: [Counters; 4],
    memory_lines: Option<u64>,
    #[serde(skip)]
    open: Arc<Mutex<Open>>,
}

/// An event has a counter for each CPU, or none at all.
#[derive(Default)]
struct Open {
    cgroup: Option<(u64, [Vec<Counter>; 4])>,
    memory: Vec<Counter>,
}

impl Source for Perf {
    fn sample(&mut self, context: &SampleContext) {
        let Ok(mut open) = self.open.lock() else { return };
        if context.moment == Moment::Start {
            open.memory = open_memory(&context.root).unwrap_or_default();
        } else {
            // A watcher that took over from another has no counters, and the old count is too low.
            self.memory_lines = count(&mut open.memory);
        }
        // The counters outlive their cgroup, so they are read once more before they are replaced.
        if let Some((inode, events)) = &mut open.cgroup {
            for (total, counters) in self.perf_counts.iter_mut().zip(events) {
                count(counters).into_iter().for_each(|count| total.update([(*inode, count)]));
            }
        }
        let Some((inode, folder)) = context.cgroup_folder("") else { return };
        let is_new = open.cgroup.as_ref().is_none_or(|(known, _)| *known != inode);
        if is_new && context.moment == Moment::Running && context.has_cgroup_v2() {
            // New counters start at 0, even for the cgroup that an earlier watcher counted.
            self.perf_counts.iter_mut().for_each(|total| total.update([]));
            open.cgroup = None;
            open.cgroup = Some((inode, open_cgroup(&context.root, &folder).unwrap_or_default()));
        }
    }

    fn report(&self, Found { host, .. }: &mut Found) {
        let [instructions, cycles, misses, switches] =
            self.perf_counts.each_ref().map(Counters::total);
        host.ipc_hundredths =
            instructions.zip(cycles).and_then(|(done, cycles)| percent(done, cycles));
        (host.cache_misses, host.context_switches) = (misses, switches);
        host.memory_traffic_bytes =
            self.memory_lines.map(|lines| lines.saturating_mul(CACHE_LINE_BYTES));
    }

    fn give_up(&mut self) {
        (self.perf_counts, self.memory_lines) = Default::default();
    }

    fn lane(&self, context: &SampleContext) -> Lane {
        if context.settings.perf_counters { Lane::Apart } else { Lane::Skip }
    }

    fn survey(&self, root: &Path, settings: &HostSettings) -> Option<String> {
        settings.perf_counters.then(|| {
            let has_hardware = Builder::new(Hardware::INSTRUCTIONS).build().is_ok();
            let kind = if has_hardware { "hardware" } else { "software only" };
            let has_memory = open_memory(root).is_some_and(|counters| !counters.is_empty());
            format!("perf counters ({kind}{})", if has_memory { ", main memory" } else { "" })
        })
    }
}

fn open_cgroup(root: &Path, folder: &Path) -> Option<[Vec<Counter>; 4]> {
    let list = |file: &Path| cpu_list(&read::text(file)?);
    let cpus = list(&folder.join("cpuset.cpus.effective"))
        .or_else(|| list(&root.join("sys/devices/system/cpu/online")))?;
    // The watcher must keep descriptors for its own work.
    if cpus.len() as u64 * 4 > getrlimit(Resource::RLIMIT_NOFILE).ok()?.0 / 2 {
        log::once("perf", "slurmd's limit on open files is too low for perf counters");
        return None;
    }
    let cgroup = File::open(folder).ok()?;
    let on_each_cpu = |mut event: Builder| {
        let counters = cpus.iter().map(|&cpu| event.one_cpu(cpu).build());
        counters.collect::<Result<_, _>>().unwrap_or_default()
    };
    let mut events = [
        builder(Hardware::INSTRUCTIONS),
        builder(Hardware::CPU_CYCLES),
        builder(Hardware::CACHE_MISSES),
        builder(Software::CONTEXT_SWITCHES),
    ];
    events.iter_mut().for_each(|event| _ = event.observe_cgroup(&cgroup));
    Some(events.map(on_each_cpu))
}

fn open_memory(root: &Path) -> Option<Vec<Counter>> {
    let open = |(event, cpu): (UnitEvent, usize)| {
        let mut builder = builder(Raw::new(event.config));
        builder.attrs_mut().type_ = event.unit;
        builder.any_pid().one_cpu(cpu).build().ok()
    };
    memory_events(root)?.into_iter().map(open).collect()
}

/// Lists the events to count, each with a CPU of its socket.
fn memory_events(root: &Path) -> Option<Vec<(UnitEvent, usize)>> {
    // On these CPUs, older kernels give the plain names to the first scheduler's half.
    let is_split = CpuModel::read(root).is_some_and(CpuModel::has_two_schedulers_a_memory_channel);
    let mut events = Vec::new();
    for unit in read::entries(&root.join(UNITS)).map(|entry| entry.path()) {
        let has = |event: &&str| unit.join("events").join(event).exists();
        let names: &[_] =
            if is_split || has(&SPLIT_EVENTS[0]) { &SPLIT_EVENTS } else { &MEMORY_EVENTS };
        for name in names.iter().copied().filter(has) {
            let event = perf_units::event(&unit, name)?;
            let cpus = cpu_list(&read::text(&unit.join("cpumask"))?)?;
            events.extend(cpus.into_iter().map(|cpu| (event, cpu)));
        }
    }
    Some(events)
}

/// Memory controllers refuse an event that leaves anything out.
fn builder<'a>(event: impl Event) -> Builder<'a> {
    let mut builder = Builder::new(event);
    builder.include_kernel().include_hv().enabled(true);
    builder
}

fn count(counters: &mut [Counter]) -> Option<u64> {
    let each = counters.iter_mut().map(|counter| {
        let reading = counter.read_count_and_time().ok()?;
        scaled(reading.count, reading.time_enabled, reading.time_running)
    });
    each.reduce(|a, b| a?.checked_add(b?))?
}

/// With more events than counters, the kernel lets each event run for a part of the time.
fn scaled(count: u64, enabled_ns: u64, running_ns: u64) -> Option<u64> {
    let whole = (u128::from(count) * u128::from(enabled_ns)).checked_div(running_ns.into());
    if enabled_ns == 0 { Some(0) } else { whole?.try_into().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::made_up::{Root, found_by};

    #[test]
    fn a_count_is_scaled_up_and_one_that_never_got_a_counter_is_unknown() {
        assert_eq!(
            [scaled(10, 40, 10), scaled(0, 0, 0), scaled(0, 40, 0)],
            [Some(40), Some(0), None]
        );
    }

    #[test]
    fn memory_traffic_is_counted_on_each_socket_and_only_where_the_events_cover_all_of_it() {
        let counters = |model: &str, names: &[&str]| {
            let (root, unit) = (Root::new(), format!("{UNITS}/uncore_imc_0"));
            let cpu = format!("cpu:type:x86,ven0000fam0006mod{model}:feature:,0000");
            root.write("sys/devices/system/cpu/modalias", cpu);
            for (file, text) in [
                ("type", "21"),
                ("cpumask", "0,56"),
                ("format/event", "config:0-7"),
                ("format/umask", "config:8-15,32-55"),
                ("format/edge", "config:18"),
            ] {
                root.write(&format!("{unit}/{file}"), text);
            }
            for name in names {
                root.write(&format!("{unit}/events/{name}"), "event=0x05,umask=0xcf");
                root.write(&format!("{unit}/events/{name}.scale"), "6.103515625e-5");
            }
            let events = memory_events(root.path()).unwrap();
            assert!(events.iter().all(|(event, _)| (event.unit, event.config) == (21, 0xcf05)));
            events.len()
        };
        assert_eq!(counters("008F", &MEMORY_EVENTS), 4);
        assert_eq!(counters("00AD", &SPLIT_EVENTS), 8);
        assert_eq!(counters("00AD", &MEMORY_EVENTS), 0);
    }

    #[test]
    fn memory_traffic_is_unknown_once_its_counters_are_lost() {
        let mut source: Perf = serde_json::from_str(r#"{"memory_lines":5}"#).unwrap();
        assert_eq!(found_by(&source).host.memory_traffic_bytes, Some(320));
        source.sample(&Root::new().at(9));
        assert_eq!(found_by(&source).host.memory_traffic_bytes, None);
    }
}
