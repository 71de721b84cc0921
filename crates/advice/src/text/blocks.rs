//! The report's tables: CSCS's blocks, each GPU, and the cost.

use gpuacct_record::units::{percent, round_secs};
use gpuacct_record::{
    Energy, EnergySource, Gpu, GpuTime, Node, Part, PowerMeter, Record, Run, Source, State, Status,
};
use jiff::tz::TimeZone;

use super::quota::Quota;
use super::table::{MAX_COLUMNS, table};
use crate::columns::Align::{Left, Right};
use crate::format::{self, or_unknown};
use crate::host_detail::{FILE_SYSTEM_HEADINGS, file_system_rows, software_rows};
use crate::worded_totals;

const HEADING_LINES: usize = 2;
const MAX_QUOTA_ROWS: usize = 6;

pub fn title(run: &Run) -> String {
    let job = &run.job;
    let cluster = format::ascii(if job.cluster.is_empty() { "?" } else { &job.cluster }, 30);
    let with_name = |name: &str| {
        if run.is_outside_slurm() {
            return format!("Summary Report for Command \"{name}\" on {cluster}");
        }
        format!("Batch Job Summary Report for Job \"{name}\" ({}) on {cluster}", job.label())
    };
    let room = MAX_COLUMNS.saturating_sub(with_name("").len());
    with_name(&format::name(job.name.as_deref().unwrap_or("?"), room))
}

pub fn times(run: &Run, zone: &TimeZone) -> Vec<String> {
    let job = &run.job;
    let time = |epoch: Option<i64>| or_unknown(epoch.and_then(|secs| format::time(secs, zone)));
    let headings = ["Submit", "Eligible", "Start", "End", "Elapsed", "Timelimit"];
    let row = [
        time(job.submit),
        time(job.eligible),
        time(job.start),
        if run.job.is(State::Running) { "running".to_owned() } else { time(job.end) },
        or_unknown(run.ran_secs().map(format::duration)),
        or_unknown(job.time_limit.clone()),
    ];
    // A command has no place in the queue, and no limit of its own.
    if run.record.gpuacct.command {
        let [.., start, end, elapsed, _] = row;
        return table(
            &[("Start", Left), ("End", Left), ("Elapsed", Left)],
            &[[start, end, elapsed]],
        );
    }
    table(&headings.map(|heading| (heading, Left)), &[row])
}

pub fn owner(run: &Run) -> Vec<String> {
    let Run { job, record, .. } = run;
    let columns = [
        ("Username", Left),
        ("Account", Left),
        ("Partition", Left),
        ("NNodes", Right),
        ("Energy", Left),
    ];
    let row = [
        or_unknown(Some(job.user.clone()).filter(|user| !user.is_empty())),
        job.account.clone().unwrap_or_else(|| "-".to_owned()),
        or_unknown(job.partition.clone()),
        or_unknown((record.gpuacct.nodes > 0).then(|| record.gpuacct.nodes.to_string())),
        or_unknown(record.gpuacct.energy.map(|used| energy(used, has_modules(record)))),
    ];
    if run.is_outside_slurm() {
        let [user, .., energy] = row;
        return table(&[columns[0], columns[4]], &[[user, energy]]);
    }
    table(&columns, &[row])
}

/// A GH200's energy counter covers its whole module, with the CPU.
fn has_modules(record: &Record) -> bool {
    record
        .gpuacct
        .each_gpu()
        .any(|(_, gpu)| gpu.model.as_ref().is_some_and(|model| model.contains("GH200")))
}

fn energy(energy: Energy, of_modules: bool) -> String {
    if let Some(meter) = energy.meter {
        let part = match (energy.split, meter) {
            (false, PowerMeter::Rapl) => "CPUs and GPUs",
            (true, PowerMeter::Rapl) => "GPUs and a share of the CPUs",
            (false, _) => "whole nodes",
            (true, _) => "its share of the nodes",
        };
        return format!("{} ({part}, by {meter})", format::energy(energy.joules));
    }
    let of_modules = of_modules || energy.with_cpus;
    let source = match (energy.source, energy.partial) {
        (EnergySource::Gpus, false) if of_modules => "GPUs with their CPUs",
        (EnergySource::Gpus, true) if of_modules => "some GPUs with their CPUs",
        (EnergySource::Slurm, _) => "from Slurm",
        (EnergySource::Gpus, false) => "GPUs only",
        (EnergySource::Gpus, true) => "some GPUs only",
        (EnergySource::Other, _) => "source unknown to this gpuacct",
    };
    let shared = match energy.gpus_per_sensor {
        _ if energy.shared => ", shared with other jobs".to_owned(),
        Some(gpus) if energy.split => format!(", 1/{gpus} of a sensor each"),
        Some(gpus) => format!(", one sensor for {gpus}"),
        None => String::new(),
    };
    format!("{} ({source}{shared})", format::energy(energy.joules))
}

pub fn totals(record: &Record) -> Vec<String> {
    if record.gpuacct.status == Status::NoGpu {
        return Vec::new();
    }
    let row = [
        record.gpusecs.map(|secs| secs.to_string()),
        record.maxgpusecs.map(|secs| secs.to_string()),
        record.maxmem.map(format::mebibytes),
        record.summem.map(format::mebibytes),
    ];
    let headings = ["gpusecs", "maxgpusecs", "maxmem", "summem"];
    table(&headings.map(|heading| (heading, Right)), &[row.map(or_unknown)])
}

/// Lists every node if they fit into `lines`, or else the least busy ones and the busiest.
pub fn nodes(run: &Run, lines: usize) -> Vec<String> {
    let details = &run.record.gpuacct;
    let mut shown: Vec<&Node> = details.per_node.iter().collect();
    if details.status == Status::NoGpu || shown.is_empty() {
        return Vec::new();
    }
    let room = lines.saturating_sub(HEADING_LINES).max(3);
    let all_shown = shown.len() as u64 >= details.reported && shown.len() <= room;
    if shown.len() >= room && !all_shown {
        shown.drain(room - 2..shown.len() - 1);
    }
    if all_shown {
        shown.sort_by_key(|node| (node.name.len(), &node.name));
    }
    let columns =
        [("Node name", Left), ("Usage", Right), ("Max mem", Right), ("Execution time", Right)];
    let mut block =
        table(&columns, &shown.iter().map(|node| node_row(node, run)).collect::<Vec<_>>());
    if !all_shown {
        let (shown, all) = (shown.len(), details.reported);
        block.push(format!(
            "Shown: {shown} of {all} nodes, the least busy first and the busiest last."
        ));
    }
    block
}

fn node_row(node: &Node, run: &Run) -> [String; 4] {
    // jobstats doesn't know for how long a GPU was open, so its usage is over the whole job.
    let over_job = || percent(node.busy_ms?, run.watched_ms()?.checked_mul(node.gpus?)?);
    let usage = node.usage_pct().or_else(|| over_job().filter(|_| run.source == Source::Jobstats));
    let cell = |text: Option<String>| match node.gpus {
        Some(0) => "no GPU".to_owned(),
        _ => or_unknown(text),
    };
    [
        node.name.clone(),
        cell(usage.map(|pct| format!("{pct} %"))),
        cell(node.peak_bytes.map(format::mebibytes)),
        cell(node.held_ms.map(|ms| format::duration(round_secs(ms)))),
    ]
}

pub fn gpus(run: &Run) -> Vec<String> {
    let details = &run.record.gpuacct;
    let job_ms = run.watched_ms();
    let row = |(node, gpu): (&Node, &Gpu)| {
        let pct = |pct: Option<u64>| or_unknown(pct.map(|pct| format!("{pct} %")));
        [
            node.name.clone(),
            gpu.index.to_string(),
            or_unknown(gpu.model.clone()),
            pct(gpu.busy_pct(job_ms)),
            or_unknown(gpu.peak_bytes.map(format::mebibytes)),
            pct(gpu.pipes.as_ref().and_then(|pipes| pipes.tensor_pct)),
            pct(gpu.throttled_pct(job_ms)),
            or_unknown(gpu.joules.map(format::energy)),
        ]
    };
    let mut rows: Vec<_> = details.each_gpu().map(row).collect();
    rows.sort_by(|a, b| (a[0].len(), &a[0]).cmp(&(b[0].len(), &b[0])));
    let headings = ["Node", "GPU", "Model", "Busy", "Max mem", "Tensor", "Throttled", "Energy"];
    let columns = headings
        .map(|heading| (heading, if matches!(heading, "Node" | "Model") { Left } else { Right }));
    let mut block = match rows.is_empty() {
        true => Vec::new(),
        false if details.vendor().is_nvidia() => table(&columns, &rows),
        false => table(
            &without_tensor(columns),
            &rows.iter().cloned().map(without_tensor).collect::<Vec<_>>(),
        ),
    };
    if details.truncated {
        let (kept, all) = (rows.len(), or_unknown(details.gpus.map(|gpus| gpus.to_string())));
        block.push(format!(
            "The record has room for {kept} of the {all} GPUs. The totals cover all."
        ));
    }
    block
}

fn without_tensor<T>([node, gpu, model, busy, memory, _, throttled, energy]: [T; 8]) -> [T; 7] {
    [node, gpu, model, busy, memory, throttled, energy]
}

/// Lists the six parts of the job's GPU time.
pub fn account(run: &Run) -> Vec<String> {
    let time = GpuTime::of(run);
    let Some(all) = time.allocated.filter(|_| run.may_have_gpus()) else { return Vec::new() };
    let row = |(name, secs): (&str, Option<u64>)| {
        let pct = secs.and_then(|secs| percent(secs, all)).map(|pct| format!("{pct} %"));
        [name.to_owned(), or_unknown(secs.map(|secs| secs.to_string())), or_unknown(pct)]
    };
    let parts = Part::ALL.map(|part| (part.name(), time.part(part)));
    let rows: Vec<_> = parts.into_iter().chain([("allocated", Some(all))]).map(row).collect();
    table(&[("GPU time", Left), ("GPU-seconds", Right), ("Share", Right)], &rows)
}

pub fn figures(run: &Run) -> Vec<String> {
    let totals = worded_totals(run).into_iter();
    let rows: Vec<_> =
        totals.map(|total| [total.label.to_owned(), total.text, total.basis]).collect();
    if rows.is_empty() {
        return Vec::new();
    }
    table(&[("Figure", Left), ("For the job", Right), ("From", Left)], &rows)
}

pub fn file_systems(run: &Run) -> Vec<String> {
    let is_text = |heading| matches!(heading, "File system" | "Whose");
    let columns =
        FILE_SYSTEM_HEADINGS.map(|heading| (heading, if is_text(heading) { Left } else { Right }));
    let rows = file_system_rows(run);
    if rows.is_empty() { Vec::new() } else { table(&columns, &rows) }
}

/// A long list of names goes on in further lines.
pub fn software(run: &Run) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for [label, names] in software_rows(run) {
        lines.push(format!("{label}:"));
        for name in
            names.split_inclusive(", ").map(|name| format::ascii(name.trim_end(), MAX_COLUMNS - 2))
        {
            match lines.last_mut().filter(|line| line.len() + name.len() < MAX_COLUMNS) {
                Some(line) => *line += &format!(" {name}"),
                None => lines.push(format!("  {name}")),
            }
        }
    }
    lines
}

pub fn cost(cells: &[(&str, String)]) -> Vec<String> {
    let columns: Vec<_> = cells.iter().map(|(heading, _)| (*heading, Right)).collect();
    let row: Vec<_> = cells.iter().map(|(_, cell)| cell.clone()).collect();
    if cells.is_empty() { Vec::new() } else { table(&columns, &[row]) }
}

pub fn quotas(quotas: &[Quota]) -> Vec<String> {
    let row = |quota: &Quota| {
        let (files, limit) = match &quota.usage {
            Ok(usage) => {
                let limit = usage.limit.map_or("none".to_owned(), |files| files.to_string());
                (usage.files.to_string(), limit)
            }
            Err(cause) => (or_unknown(None), format!("unknown ({cause})")),
        };
        [quota.file_system.clone(), files, limit]
    };
    let rows: Vec<_> = quotas.iter().take(MAX_QUOTA_ROWS).map(row).collect();
    if rows.is_empty() {
        return Vec::new();
    }
    table(&[("Scratch File System", Left), ("Files", Right), ("Quota", Left)], &rows)
}
