//! Shares a job's figures out among its nodes.

use gpuacct_record::{Details, Node};

use crate::Judged;
use crate::totals::{Sum, Totals};

/// A node that the record names gets its own GPU time, and the others share the rest evenly. The
/// nodes' shares always add up to the job's figures.
pub fn share_among_nodes(
    job: &Judged,
    totals: &Totals,
    mut add: impl FnMut(Option<&str>, &Totals),
) {
    const GPU_SUMS: [Sum; 5] = [Sum::Allocated, Sum::Measured, Sum::Held, Sum::Busy, Sum::Waiting];
    let (mut others, details) = (job.nodes(), &job.run.record.gpuacct);
    if others.is_empty() {
        return add(None, totals);
    }
    let even = totals.scaled(1.0 / others.len() as f64);
    let named: Vec<_> = details.per_node.iter().filter(|node| others.remove(&node.name)).collect();
    let times: Vec<_> = named.iter().map(|node| gpu_time(node, details)).collect();
    let (mut own, mut share) = (vec![even.clone(); named.len()], even);
    for (nth, sum) in GPU_SUMS.into_iter().enumerate() {
        // A node that didn't report has only its allocation. CSCS's record neither names nor counts
        // its nodes.
        let others_reported = named.is_empty() || details.reported > named.len() as u64;
        let has_rest = !others.is_empty() && (nth == 0 || others_reported);
        let (all, of_named) =
            (totals.get(sum), times.iter().filter_map(|time| time[nth]).sum::<f64>());
        let for_named = all.map(|all| if has_rest { all.min(of_named) } else { all });
        let scale = for_named.map(|secs| if of_named > 0.0 { secs / of_named } else { 0.0 });
        for (own, time) in own.iter_mut().zip(&times) {
            own.set(sum, time[nth].zip(scale).map(|(secs, scale)| secs * scale));
        }
        let rest = all.zip(for_named).filter(|_| has_rest).map(|(all, named)| all - named);
        share.set(sum, rest.map(|rest| rest / others.len() as f64));
    }
    let mut rows: Vec<_> = own.iter_mut().map(|node| (1.0, node)).collect();
    rows.extend((!others.is_empty()).then_some((others.len() as f64, &mut share)));
    share_account(totals, &mut rows);
    let cost_of_a_sec = totals.get(Sum::WastedCost).zip(totals.get(Sum::Wasted));
    let cost_of_a_sec = cost_of_a_sec.map(|(cost, secs)| cost / secs.max(1.0));
    for node in own.iter_mut().chain([&mut share]) {
        let cost = node.get(Sum::Wasted).zip(cost_of_a_sec).map(|(secs, cost)| secs * cost);
        node.set(Sum::WastedCost, cost);
    }
    named.iter().zip(&own).for_each(|(node, own)| add(Some(&node.name), own));
    others.iter().for_each(|name| add(Some(name), &share));
}

/// Shares out the other parts, so that each node's add up to its allocation. Each row stands for so
/// many nodes.
fn share_account(totals: &Totals, rows: &mut [(f64, &mut Totals)]) {
    use Sum::{Allocated, Busy, Fault, Idle, Measured, Site, Unmeasured, Waiting, Wasted, Working};
    let less = |row: &Totals, whole, parts: &[Sum]| {
        Some(
            parts
                .iter()
                .fold(row.get(whole)?, |rest, &part| rest - row.get(part).unwrap_or(0.0))
                .max(0.0),
        )
    };
    let mut share = |sum, weight: &dyn Fn(&Totals) -> Option<f64>| {
        let all: f64 = rows.iter().filter_map(|(nodes, row)| Some(nodes * weight(row)?)).sum();
        for (_, row) in rows.iter_mut() {
            let own = weight(row).map(|weight| if all > 0.0 { weight / all } else { 0.0 });
            row.set(sum, totals.get(sum).zip(own).map(|(secs, own)| secs * own));
        }
    };
    share(Working, &|row| less(row, Busy, &[Waiting]));
    share(Site, &|row| row.get(Allocated));
    share(Idle, &|row| less(row, Measured, &[Working, Waiting, Site]));
    let rest = |row: &Totals| less(row, Allocated, &[Working, Waiting, Site, Idle]);
    share(Fault, &rest);
    share(Unmeasured, &rest);
    share(Wasted, &|row| Some(row.get(Idle)? + row.get(Waiting).unwrap_or(0.0)));
}

/// Gives the node's allocated, measured, held, busy and waiting time.
fn gpu_time(node: &Node, details: &Details) -> [Option<f64>; 5] {
    let secs = |ms: u64| ms as f64 / 1000.0;
    let mean = details.allocsecs.zip(details.gpus.filter(|&gpus| gpus > 0));
    let mean = mean.map(|(secs, gpus)| secs as f64 / gpus as f64);
    let whole_job = details.start.zip(details.end).map(|(start, end)| end.abs_diff(start) as f64);
    let secs_each = if details.resized { node.watched_ms.map(secs).or(whole_job) } else { mean };
    let allocated = node.gpus.zip(secs_each).map(|(gpus, secs)| gpus as f64 * secs);
    let known = node.per_gpu.iter().filter(|gpu| gpu.busy_ms.is_some());
    let measured = if node.per_gpu.is_empty() {
        node.busy_ms.and(allocated)
    } else {
        known.filter_map(|gpu| gpu.measured_ms.map(secs).or(secs_each)).reduce(|a, b| a + b)
    };
    let held = node.per_gpu.iter().filter_map(|gpu| gpu.held_ms.map(secs)).reduce(|a, b| a + b);
    let held = held.or(node.held_ms.zip(node.gpus).map(|(ms, gpus)| secs(ms) * gpus as f64));
    let busy = node.busy_ms.map(secs);
    let waiting =
        node.per_gpu.iter().filter_map(|gpu| gpu.waiting_ms().map(secs)).reduce(|a, b| a + b);
    [allocated, measured, held, busy, waiting]
}
