// The charts. In each, an unknown figure is hatched, and a zero is not.

const RAMP = [[201, 98, 10], [240, 170, 80], [190, 205, 210], [92, 164, 212], [10, 95, 158]];
const AXIS_HEIGHT = 20;

/** From orange for idle to blue for busy. */
function useColour(pct) {
  const place = (Math.min(pct, 100) / 100) * (RAMP.length - 1);
  const low = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[low].map((from, channel) => Math.round(from + (RAMP[low + 1][channel] - from) * (place - low)))})`;
}

const swatch = (kind, text) => html("span", {}, html("span", { class: `swatch ${kind}` }), text);
const legend = (...entries) => html("div", { class: "legend" }, entries);
const faultLegend = () => html("span", {}, html("span", { class: "mark" }, "▼"), "fault");
const timeLegend = () => legend(swatch("busy", "working"), swatch("waiting", "waiting"), swatch("idle", "idle"), swatch("unmeasured", "not measured"));

/**
 * @param {string} what What the GPUs do at 100 %.
 * @param {...(HTMLElement | false)} more
 */
function rampLegend(what, ...more) {
  const style = `background: linear-gradient(90deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  return legend(html("span", {}, "0 %", html("span", { class: "swatch ramp", style }), `100 % ${what}`), swatch("unmeasured", "unknown"), more);
}

/** Draws for the width that there is, and again when that changes. */
function responsive(draw) {
  const box = html("div");
  let drawnFor = 0;
  const redraw = () => {
    if (box.clientWidth > 0 && box.clientWidth !== drawnFor) box.replaceChildren(draw((drawnFor = box.clientWidth)));
  };
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(box);
  queueMicrotask(redraw);
  return box;
}

/** The pattern that `.unmeasured` fills with. It must not be inside a view that gets hidden. */
function hatchPattern() {
  const attributes = { id: "hatch", width: 5, height: 5, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  const pattern = svg("pattern", attributes, svg("line", { class: "hatch", x1: 1, x2: 1, y2: 5 }));
  return svg("svg", { width: 0, height: 0, "aria-hidden": true }, svg("defs", {}, pattern));
}

const picture = (width, height, label, ...parts) => svg("svg", { width, height, role: "img", "aria-label": label }, parts);
const tooltip = (text) => svg("title", {}, text);

function meter(pct) {
  if (pct == null) return html("div", { class: "meter unknown" });
  return html("div", { class: "meter" }, html("div", { class: "busy", style: `width: ${pct}%` }));
}

/** Each row is a name, its bar and its figure. */
const ranking = (rows) => html("div", { class: "ranking" }, rows.map((row) => row.map((part) => html("div", {}, part))));

/** Working, waiting, idle and unmeasured GPU-hours of one row of a summary. */
function gpuTimeParts(row) {
  const [busy, waiting, measured] = [row.busy_gpu_hours ?? 0, row.waiting_gpu_hours ?? 0, row.measured_gpu_hours ?? 0];
  const parts = [["busy", busy - waiting], ["waiting", waiting], ["idle", measured - busy], ["unmeasured", (row.allocated_gpu_hours ?? 0) - measured]];
  return parts.filter(([, hours]) => hours > 1e-5);
}

const describeParts = (parts) => parts.map(([kind, value]) => `${digits(value)} ${kind.replace("busy", "working")}`).join(", ");

function gpuTimeRanking(rows, name, word) {
  const most = Math.max(...rows.map((row) => row.allocated_gpu_hours ?? 0));
  const part = ([kind, hours]) => html("div", { class: kind, style: `width: ${(hours / most) * 100}%` });
  const bar = (parts) => html("div", { class: "meter bare", title: `GPU-hours: ${describeParts(parts)}` }, parts.map(part));
  return ranking(rows.map((row) => [row[name], bar(gpuTimeParts(row)), word(row)]));
}

/** A round number that is no less than `value`, and halves evenly. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * power >= value);
}

function valueAxis(top, y, left, right) {
  return [0, top / 2, top].map((value) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, digits(value)),
  ]);
}

/** Maps a span of time to the pixels from `left` to `right`, and labels round times on it. */
function timeScale({ start, end, zone }, left, right) {
  const secs = Math.max(end - start, 1);
  const x = (time) => left + (Math.min(Math.max(time - start, 0), secs) / secs) * (right - left);
  const steps = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800];
  const least = secs / Math.max((right - left) / 85, 2);
  const step = steps.find((secs) => secs >= least) ?? Math.ceil(least / 604800) * 604800;
  const letters = step >= 86400 ? [5, 10] : secs > 86400 ? [5, 16] : step >= 60 ? [11, 16] : [11, 19];
  const ticks = [];
  for (let time = Math.ceil((start + zone.offset) / step) * step - zone.offset; time <= end; time += step) {
    if (x(time) > 24 && x(time) < right - 24) ticks.push([x(time), dateTime(time, zone).slice(...letters)]);
  }
  const labels = (y) => ticks.map(([x, text]) => svg("text", { x, y, "text-anchor": "middle" }, text));
  return { x, ticks, labels };
}

/** The steps of a record's series that fall within the job, with `null` wherever there is no reading. */
function steps(series, key, { start, end }) {
  const at = (index) => series.start + index * series.step_secs;
  const values = series?.[key] ?? [];
  const read = values.map((value, index) => ({ from: Math.max(at(index), start), to: Math.min(at(index + 1), end), value }));
  const within = read.filter((step) => step.to > step.from);
  const before = { from: start, to: within[0]?.from ?? end, value: null };
  const after = { from: within.at(-1)?.to ?? end, to: end, value: null };
  return [before, ...within, after].filter((step) => step.to > step.from);
}

function stepRect(step, scale, zone, unit, attributes) {
  const text = `${dateTime(step.from, zone)}: ${step.value == null ? "unknown" : `${digits(step.value)} ${unit}`}`;
  const [x, width] = [scale.x(step.from), scale.x(step.to) - scale.x(step.from)];
  return svg("rect", { x, width, "shape-rendering": "crispEdges", ...attributes }, tooltip(text));
}

const faultSign = (fault, x, y) => svg("path", { class: "fault", d: `M${x - 6} ${y}h12l-6 10z` }, tooltip(fault.text));

function stepChart(job, title, unit, parts, fixedTop) {
  return responsive((width) => {
    const [left, right, top, bottom] = [40, width - 7, 12, 130];
    const scale = timeScale(job, left, right);
    const most = fixedTop ?? roundUp(Math.max(...parts.map((step) => step.value ?? 0)));
    const y = (value) => bottom - (Math.min(value, most) / most) * (bottom - top);
    const rect = (step) => {
      const [kind, from] = step.value == null ? ["unmeasured", top] : ["area", y(step.value)];
      return stepRect(step, scale, job.zone, unit, { class: kind, y: from, height: bottom - from });
    };
    const segment = (step, index) =>
      step.value == null ? "" : `${parts[index - 1]?.value == null ? "M" : "L"}${scale.x(step.from)} ${y(step.value)}H${scale.x(step.to)}`;
    const faults = job.faults.map((fault) => {
      const x = scale.x(fault.time);
      return [svg("line", { class: "fault", x1: x, x2: x, y1: top, y2: bottom }), faultSign(fault, x, 1)];
    });
    const line = svg("path", { class: "line", d: parts.map(segment).join("") });
    return picture(width, bottom + AXIS_HEIGHT, title, valueAxis(most, y, left, right), parts.map(rect), line, faults, scale.labels(bottom + 16));
  });
}

/** Each row has a name, its steps and its faults. */
function heatMap(job, rows) {
  return responsive((width) => {
    const left = Math.min(8 + 6.6 * Math.max(...rows.map((row) => row.name.length)), width / 3);
    const scale = timeScale(job, left, width - 7);
    const pitch = rows.length > 12 ? 16 : 24;
    const draw = (row, index) => {
      const y = index * pitch;
      const paint = (step) => (step.value == null ? { class: "unmeasured" } : { fill: useColour(step.value) });
      return [
        svg("text", { x: left - 8, y: y + pitch / 2 + 3, "text-anchor": "end" }, row.name),
        row.steps.map((step) => stepRect(step, scale, job.zone, "%", { y, height: pitch - 2, ...paint(step) })),
        row.faults.map((fault) => faultSign(fault, scale.x(fault.time), y + pitch / 2 - 6)),
      ];
    };
    const bottom = rows.length * pitch;
    return picture(width, bottom + AXIS_HEIGHT, "Utilisation of each GPU over time", rows.map(draw), scale.labels(bottom + 14));
  });
}

/** Each column has a label and its parts from the bottom up. A part is its class, its value and maybe a colour. */
function columnChart(title, columns, describe) {
  return responsive((width) => {
    const [left, top, bottom] = [46, 8, 170];
    const total = (column) => column.parts.reduce((sum, [, value]) => sum + value, 0);
    const most = roundUp(Math.max(0, ...columns.map(total)));
    const y = (value) => bottom - (value / most) * (bottom - top);
    const pitch = (width - left) / columns.length;
    const barWidth = Math.min(pitch * 0.78, 72);
    const labelEvery = Math.ceil((10 + 7 * Math.max(...columns.map((column) => column.label.length))) / pitch);
    const draw = (column, index) => {
      const middle = left + (index + 0.5) * pitch;
      let below = 0;
      const rects = column.parts.map(([kind, value, fill]) =>
        svg("rect", { class: kind, fill, x: middle - barWidth / 2, width: barWidth, y: y((below += value)), height: y(0) - y(value) }));
      const label = index % labelEvery === 0 && svg("text", { x: middle, y: bottom + 16, "text-anchor": "middle" }, column.label);
      return svg("g", {}, tooltip(describe(column)), rects, label);
    };
    return picture(width, bottom + AXIS_HEIGHT, title, valueAxis(most, y, left, width), columns.map(draw));
  });
}

/** `counts` are for 0-9 %, 10-19 % and so on. */
function spreadChart(title, counts, unit) {
  const column = (count, nth) => ({ label: `${nth * 10}%`, nth, parts: [[null, count, useColour(nth * 10 + 5)]] });
  const describe = ({ nth, parts }) => `${digits(parts[0][1])} ${unit} from ${nth * 10} % to ${nth * 10 + 10} %`;
  return columnChart(title, counts.map(column), describe);
}
