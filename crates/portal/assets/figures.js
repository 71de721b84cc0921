// Draws the portal's charts with the scripts of `gpuacct html`.

/** @type {Object<string, (figures: any) => any>} For each `data-chart`, what draws its `data-figures`. */
const CHARTS = {
  job: jobFigures,

  gpuTime({ rows, links }) {
    const columns = rows.map((row, nth) => ({
      date: row.day ?? row.month, label: row.day?.slice(5) ?? row.month, parts: gpuTimeParts(row), href: links[nth], limit: row.capacity_gpu_hours, working: row.working_pct,
    }));
    const describe = ({ date, parts, limit, working }) =>
      [`${date}: ${describeParts(parts) || "no GPU time"}`, working != null && `${working} % working`, limit != null && `capacity ${figure(limit)}`].filter(Boolean).join("; ");
    return [columnChart("GPU-hours over time", columns.sort((a, b) => byName(a.date, b.date)), describe), capacityLegend(columns)];
  },

  lastDay({ rows, zone }) {
    const partitions = new Map();
    for (const row of rows.toSorted((a, b) => a.hour - b.hour)) {
      const name = [rows.some((other) => other.cluster !== row.cluster) && row.cluster, row.partition].filter(Boolean).join("/");
      const parts = gpuTimeParts(row).map(([key, hours]) => [key, hours / (row.length_secs / 3600)]);
      partitions.set(name, [...(partitions.get(name) ?? []), { label: dateTime(row.hour, zone).slice(11, 16), parts, limit: row.gpus }]);
    }
    const describe = ({ label, parts }) => `From ${label}, in GPUs: ${describeParts(parts) || "none in a job"}`;
    const chart = ([name, columns]) => html("div", { "data-key": name }, html("h3", {}, html("bdi", {}, name)), columnChart(`GPUs of ${name} by hour`, columns, describe, 110));
    return [html("div", { class: "row halves" }, [...partitions].sort(([a], [b]) => byName(a, b)).map(chart)), capacityLegend([...partitions.values()].flat())];
  },

  jobsOnNode({ rows, links, zone, start, end, faults, outages }) {
    const block = (row, nth) => ({ ...row, from: row.start, to: row.start + Math.max(row.elapsed_secs, 1), href: links[nth] });
    const jobs = rows.map(block).filter((job) => job.start != null && job.elapsed_secs != null).sort((a, b) => a.from - b.from);
    const lanes = inLanes(jobs, (job) => [job.from + 1, job.to]).map((steps, nth) => ({ name: nth === 0 ? "Jobs" : "", steps, faults: [] }));
    const frame = timeFrame({ start, end, zone, faults, stalls: [], zoom: zoomInAddress(start, end) });
    const paint = (span) => span.job == null
      ? [{ class: "outage" }, `${spanText(span, frame)}: ${span.text}`]
      : [{ ...usePaint(span.working_pct), "data-href": span.href, "data-name": span.href }, `Job ${span.job} of ${span.user}, ${spanText(span, frame)}: ${span.working_pct == null ? "not measured" : `${span.working_pct} % working`}`];
    const chart = rowChart(frame, ["The node over time", "Its jobs, faults and times out of service"], [...lanes, { name: "Node", steps: outages, faults }], paint);
    return [chart, rampLegend("working", swatch("outage", "down or drained"), faultLegend()), frame.controls];
  },

  pair(jobs) {
    const timed = jobs.filter((job) => job.slices.length > 0);
    if (timed.length === 0) return html("p", {}, "Neither job has run.");
    const end = Math.max(...timed.map((job) => job.slices.at(-1)[1]));
    const frame = timeFrame({ start: 0, end, zone: { offset: 0 }, isElapsed: true, faults: [], stalls: [] });
    return [timed.map((job) => [html("h3", {}, `Job ${job.id}`), accountChart({ ...job, steps: [] }, frame)]), timeLegend(), frame.controls];
  },
};

/**
 * @param {Array<{limit: ?number}>} columns
 * @returns {HTMLElement}
 */
const capacityLegend = (columns) => fill(timeLegend(), {}, [columns.some((column) => column.limit != null) && html("span", {}, "— capacity")]);

/**
 * @param {number} start
 * @param {number} end
 * @returns {{start: number, end: number}}
 */
function zoomInAddress(start, end) {
  const [from, to] = ["zoom_from", "zoom_to"].map((name) => Number(new URLSearchParams(location.search).get(name)));
  return start <= from && from < to && to <= end ? { start: from, end: to } : { start, end };
}

/** @param {HTMLElement} main */
function enliven(main) {
  main.querySelectorAll("code.to-copy").forEach((code) => code.replaceWith(copyable(code.textContent)));
  for (const box of /** @type {NodeListOf<HTMLElement>} */ (main.querySelectorAll("[data-chart]"))) {
    fill(box, {}, [CHARTS[box.dataset.chart](JSON.parse(box.dataset.figures))]);
  }
}
