//! Bars, the timeline and the spread, in plain ASCII.

use gpuacct_record::units::percent;
use gpuacct_record::{Details, GpuTime, Run, Status};
use serde::Serialize;

use super::table::MAX_COLUMNS;
use crate::format::{self, count};

const WIDTH: usize = 48;
/// With fewer GPUs than this, the table of nodes says it all.
const GPUS_FOR_A_SPREAD: u64 = 9;

#[derive(Serialize)]
pub struct Bar {
    pub name: &'static str,
    pub pct: Option<u64>,
    /// What the bar is a share of.
    pub of: String,
}

pub fn bars(run: &Run) -> Vec<Bar> {
    let details = &run.record.gpuacct;
    let share = |part: Option<u64>, all: Option<u64>| Some(percent(part?, all?)?.min(100));
    let memory = |name, peak: Option<u64>, all: Option<u64>| {
        let of = peak.map(|peak| match all {
            Some(all) => format!("{} of {}", format::size(peak), format::size(all)),
            None => format::size(peak),
        });
        Bar {
            name,
            pct: share(peak, all),
            of: of.map(|sizes| format!("peak {sizes}")).unwrap_or_default(),
        }
    };
    let of =
        |number: Option<u64>, thing| number.map(|number| format!("of {}", count(number, thing)));
    let peaks = details.each_gpu().filter_map(|(_, gpu)| Some((gpu.peak_bytes?, gpu.total_bytes)));
    let fullest = peaks.max_by_key(|&(peak, all)| (share(Some(peak), all), peak));
    let only_gpu = run.record.maxmem.filter(|_| details.gpus == Some(1)).map(|peak| (peak, None));
    let (peak, total) = fullest.or(only_gpu).unzip();
    let mut gpu_memory = memory("GPU memory", peak, total.flatten());
    if peak.is_some() && details.gpus != Some(1) {
        // A large job's record has only some of its GPUs.
        gpu_memory.of += if details.truncated { ", fullest kept" } else { ", fullest GPU" };
    }
    let gpu_bars = [
        Bar {
            name: "GPU busy",
            pct: GpuTime::of(run).busy_pct(),
            of: of(details.gpus, "GPU").unwrap_or_default(),
        },
        gpu_memory,
    ];
    let host_bars = [
        Bar {
            name: "CPU busy",
            pct: details.cpu_pct(),
            of: of(run.job.cpus, "core").unwrap_or_default(),
        },
        memory("Main memory", details.hostmem, run.job.mem_bytes.or(details.hostmem_limit)),
    ];
    let gpu_bars = gpu_bars.into_iter().filter(|_| details.status != Status::NoGpu);
    gpu_bars.chain(host_bars.into_iter().filter(|_| !details.command)).collect()
}

pub fn lines(run: &Run) -> Vec<String> {
    let bars = bars(run);
    if bars.iter().all(|bar| bar.pct.is_none()) {
        return Vec::new();
    }
    let details = &run.record.gpuacct;
    let lines = bars.iter().map(bar).chain(timeline(details)).chain(spread(details));
    lines.map(|line| format::ascii(line.trim_end(), MAX_COLUMNS)).collect()
}

fn bar(bar: &Bar) -> String {
    let (picture, figure) = match bar.pct {
        Some(pct) => {
            let filled = (pct as usize * WIDTH).div_ceil(100);
            ("#".repeat(filled) + &".".repeat(WIDTH - filled), format!("{pct:>3} %"))
        }
        None => (" ".repeat(WIDTH), "unknown".to_owned()),
    };
    format!("{:<13}[{picture}] {figure}  {}", bar.name, bar.of)
}

fn timeline(details: &Details) -> Option<String> {
    let series = details.timeline.as_ref().filter(|series| !series.util_pct.is_empty())?;
    let (start, end) = details.start.zip(details.end)?;
    let has_waited = details.waitingsecs > Some(0);
    let mark = |column: usize| {
        let since = end.abs_diff(start) as f64 * (column as f64 + 0.5) / WIDTH as f64;
        let time = start.saturating_add(since as i64);
        match series.util_pct_at(time) {
            Some(pct @ 25..)
                if has_waited
                    && series.at("working_pct", time).is_some_and(|working| working < pct / 2) =>
            {
                'w'
            }
            None => '?',
            Some(0) => '_',
            Some(1..25) => '.',
            Some(25..50) => ':',
            Some(50..75) => '+',
            Some(75..) => '#',
        }
    };
    let picture: String = (0..WIDTH).map(mark).collect();
    let legend = if picture.contains('w') {
        "_ idle  w waiting  . : + # ever busier  ? none"
    } else {
        "_ idle  . <25 %  : <50  + <75  # more  ? none"
    };
    Some(format!("{:<13}[{picture}] {legend}", "GPU timeline"))
}

fn spread(details: &Details) -> Option<String> {
    let spread = details.spread.filter(|_| details.gpus >= Some(GPUS_FOR_A_SPREAD))?;
    let fifth = |(nth, pair): (usize, &[u64])| {
        let top = if nth == 4 { 100 } else { nth * 20 + 19 };
        format!("{} at {}-{top} %", pair[0].saturating_add(pair[1]), nth * 20)
    };
    let fifths: Vec<_> = spread.chunks(2).enumerate().map(fifth).collect();
    Some(format!("{:<13}{}", "GPUs by use", fifths.join(", ")))
}
