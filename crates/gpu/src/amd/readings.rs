//! The [`Driver`] that reads amdgpu's files.
//!
//! It never calls a GPU lost: its files fail in the same ways during a reset, which a program can
//! cause, and when the module is unloaded. Only the kernel's log tells a loss.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuacct_record::Ticket;

use super::files;
use super::processes::Processes;
use super::table::{Table, percent};
use super::topology::{Gpu, Topology};
use crate::driver::{MAX_BYTES, MAX_GPU_WATTS};
use crate::{Counter, Device, Driver, Error, Rating, Sample, answers};

/// Each reading of a table or an error count is a question to the GPU's firmware. So the GPUs of one
/// board share them, within one round of questions.
pub struct Reader<'a> {
    topology: &'a Topology,
    processes: Processes,
    /// A question that is asked again begins the next round.
    asked: BTreeSet<(Question, u32)>,
    tables: BTreeMap<&'a Path, Option<Table>>,
    errors: BTreeMap<&'a Path, Option<[u64; 2]>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    Sample,
    Counters,
}

impl<'a> Reader<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let (asked, tables, errors) = Default::default();
        Self { topology, processes: Processes::new(&topology.sys), asked, tables, errors }
    }

    fn find(&self, uuid: &str) -> Option<&'a Gpu> {
        self.topology.gpus.iter().find(|gpu| gpu.device.uuid == uuid)
    }

    fn ask(&mut self, question: Question, uuid: &str) -> Option<(&'a Gpu, &'a Path)> {
        let gpu = self.find(uuid)?;
        let key = (question, gpu.device.index);
        if self.asked.is_empty() || !self.asked.insert(key) {
            self.asked = [key].into();
            self.tables.clear();
            self.errors.clear();
            self.processes.list_anew();
        }
        Some((gpu, gpu.board.as_deref()?))
    }

    fn table(&mut self, board: &'a Path) -> Option<&Table> {
        let read = || Table::parse(&files::bytes(&board.join("gpu_metrics")).ok()?);
        self.tables.entry(board).or_insert_with(read).as_ref()
    }

    /// Gives the GPU's equal part of what its sensor reads. A die without one reads 0, or nothing.
    fn part_of_sensor(
        &mut self,
        gpu: &'a Gpu,
        read: impl Fn(&mut Self, &'a Path) -> Option<u64>,
    ) -> Option<u64> {
        let values = gpu.sensor_boards.iter().filter_map(|board| read(self, board));
        let [value] = values.filter(|&value| value > 0).collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(value / gpu.device.sensor.as_ref().map_or(1, |sensor| sensor.gpus))
    }

    fn milliwatts(&mut self, board: &'a Path) -> Option<u64> {
        let by_table = self.table(board).and_then(|table| table.watts).map(|watts| watts * 1000);
        by_table.or_else(|| hwmon_milliwatts(board)).filter(|&mw| mw < MAX_GPU_WATTS * 1000)
    }

    /// Whether the board answers, or is only asleep.
    fn is_sound(&mut self, board: &'a Path) -> bool {
        self.table(board).is_some_and(|table| table.busy_pct.is_some())
            || files::text(&board.join("power/runtime_status"))
                .is_some_and(|state| state == "suspended")
    }

    /// The plain files outlast the table's revisions, so they stand in for what it doesn't give.
    fn activity(&mut self, gpu: &Gpu, board: &'a Path) -> [Option<u64>; 2] {
        let table = self.table(board);
        if let Some((partition, dies)) = gpu.partition {
            return [table.and_then(|table| table.partition_busy_pct(partition, dies)), None];
        }
        let of_file = |name| percent(files::number(&board.join(name)));
        [
            table.and_then(|table| table.busy_pct).or_else(|| of_file("gpu_busy_percent")),
            table.and_then(|table| table.memory_busy_pct).or_else(|| of_file("mem_busy_percent")),
        ]
    }
}

impl Driver for Reader<'_> {
    fn devices(&mut self) -> Result<Vec<Result<Device, Error>>, Error> {
        Ok(self.topology.gpus.iter().map(|gpu| Ok(gpu.device.clone())).collect())
    }

    fn sample(&mut self, uuid: &str) -> Result<Sample, Error> {
        let Some((gpu, board)) = self.ask(Question::Sample, uuid) else {
            return Ok(Sample::default());
        };
        let [util_pct, mem_busy_pct] = self.activity(gpu, board);
        // This is the whole GPU's, so it says nothing of a partition.
        let used_bytes =
            gpu.partition.is_none().then(|| files::number(&board.join("mem_info_vram_used")));
        let used_bytes = used_bytes.flatten().filter(|&bytes| bytes < MAX_BYTES);
        let power_mw = self.part_of_sensor(gpu, Self::milliwatts);
        let mut running =
            gpu.id.and_then(|id| self.processes.on(id, used_bytes, util_pct == Some(0)));
        // A broken GPU has no process either, and the job must not seem to have left it unused.
        running
            .take_if(|running| running.is_empty() && util_pct.is_none() && !self.is_sound(board));
        Ok(Sample { util_pct, mem_busy_pct, used_bytes, power_mw, running })
    }

    fn counters(&mut self, uuid: &str) -> BTreeMap<Counter, u64> {
        let Some((gpu, board)) = self.ask(Question::Counters, uuid) else { return BTreeMap::new() };
        let energy = self.part_of_sensor(gpu, |reader, board| reader.table(board)?.millijoules);
        let errors = *self.errors.entry(board).or_insert_with(|| error_counts(board));
        let errors = [Counter::EccCorrected, Counter::EccUncorrected]
            .into_iter()
            .zip(errors.into_iter().flatten());
        errors.chain(energy.map(|mj| (Counter::EnergyMj, mj))).collect()
    }

    /// It gives no power limit, because nobody has published what a waiting AMD GPU draws.
    fn rating(&mut self, uuid: &str) -> Rating {
        let Some(gpu) = self.find(uuid) else { return Rating::default() };
        let of_board = |name| files::text(&gpu.board.as_ref()?.join(name));
        let ticket = Ticket {
            serial: of_board("serial_number"),
            pci: Some(gpu.address.clone()),
            driver: Some(self.topology.driver_version()),
            vbios: of_board("vbios_version"),
            ..Ticket::default()
        };
        Rating { ticket, resets_unasked: true, ..Rating::default() }
    }

    fn on_other_gpus(&mut self, uuids: &[&str]) -> Vec<u32> {
        let ids: Option<BTreeSet<_>> = uuids.iter().map(|uuid| self.find(uuid)?.id).collect();
        let ids = ids.filter(|ids| ids.len() < self.topology.gpus.len());
        ids.map(|ids| self.processes.with_queues_beyond(&ids)).unwrap_or_default()
    }

    fn own_answers(&mut self) -> Vec<String> {
        answers::take()
    }
}

/// MI200 has the first of these files, and MI300 the second. Both are in microwatts.
fn hwmon_milliwatts(board: &Path) -> Option<u64> {
    let folder = board.join("hwmon").join(files::names(&board.join("hwmon")).ok()?.first()?);
    let mut readings = ["power1_average", "power1_input"].into_iter();
    Some(readings.find_map(|name| files::number(&folder.join(name)))? / 1000)
}

/// Adds up the corrected and the uncorrected errors of all the GPU's blocks. If one block didn't
/// answer, the sum would seem to fall, and then to rise by errors that are not new.
fn error_counts(board: &Path) -> Option<[u64; 2]> {
    let folder = board.join("ras");
    // Newer kernels give an MI300 the second kind of name in place of the first.
    let is_block = |name: &String| name.ends_with("_err_count") || name.starts_with("aca_");
    let blocks = files::names(&folder).ok()?.into_iter().filter(is_block);
    let counts = blocks.map(|name| {
        let text = files::text(&folder.join(name))?;
        let count = |key| files::keyed(&text, key).filter(|&count| count < u32::MAX.into());
        Some([count("ce:")?, count("ue:")?])
    });
    counts.reduce(|sum, more| sum.zip(more).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]))?
}
