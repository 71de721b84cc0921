// A job's charts over time. They share one stretch of time, which can be zoomed, and one cursor.

const SHORTEST_ZOOM_SECS = 10;
const LEAST_DRAG_PIXELS = 8;

/**
 * @typedef {{from: number, to: number, value: ?number}} Step
 * @typedef {{name: string, kind: string, steps: Step[]}} Line `kind` has its classes.
 * @typedef {{start: number, end: number, zone: {offset: number}, isElapsed?: boolean, faults: any[], stalls: any[],
 *   charts: HTMLElement[], controls: HTMLElement, zoom: (start: number, end: number) => void}} Frame
 */

/**
 * The controls send the event `zoom` up the page, so that the portal can fetch finer readings.
 * @param {{start: number, end: number, zone: {offset: number}, zoom?: {start: number, end: number}, isElapsed?: boolean, faults: any[], stalls: any[]}} job
 * @returns {Frame}
 */
function timeFrame(job) {
  const zoom = (from, to) => {
    const secs = Math.min(Math.max(Math.round(to - from), SHORTEST_ZOOM_SECS), job.end - job.start);
    frame.start = Math.min(Math.max(Math.round((from + to - secs) / 2), job.start), job.end - secs);
    frame.end = frame.start + secs;
    frame.charts.forEach((chart) => chart.firstElementChild.dispatchEvent(new Event("outdated")));
    const detail = secs < job.end - job.start ? { start: frame.start, end: frame.end } : null;
    controls.dispatchEvent(new CustomEvent("zoom", { bubbles: true, detail }));
  };
  /** @type {Array<[string, number, number]>} The new ends, in lengths of the present stretch. */
  const moves = [["Zoom in", 0.25, 0.75], ["Zoom out", -0.5, 1.5], ["Earlier", -0.5, 0.5], ["Later", 0.5, 1.5]];
  const at = (share) => frame.start + share * (frame.end - frame.start);
  const controls = html("div", { class: "controls zoom" },
    moves.map(([name, from, to]) => html("button", { onclick: () => zoom(at(from), at(to)) }, name)),
    html("button", { onclick: () => zoom(job.start, job.end) }, "Show all"),
    html("span", { class: "soft" }, "Or drag across a chart."));
  const { start, end } = job.zoom ?? job;
  const frame = { start, end, zone: job.zone, isElapsed: job.isElapsed, faults: job.faults, stalls: job.stalls, charts: [], controls, zoom };
  return frame;
}

/**
 * @param {Frame} frame
 * @param {string} name
 * @param {(width: number) => number} margin Gives the room at the left.
 * @param {(scale: any, width: number, left: number) => SVGElement} draw
 * @returns {HTMLElement}
 */
function timeChart(frame, name, margin, draw) {
  let scale, dragged;
  const box = responsive((width) => draw((scale = timeScale(frame, margin(width), width - 7)), width, margin(width)));
  const shareCursor = (part) => {
    const time = (Math.max(Number(part.dataset.from), frame.start) + Math.min(Number(part.dataset.to), frame.end)) / 2;
    for (const other of frame.charts.filter((other) => other !== chart)) {
      const parts = /** @type {SVGElement[]} */ ([...other.querySelectorAll("[data-from]")]);
      readOut(other, parts.findLast(({ dataset }) => Number(dataset.from) <= time && time < Number(dataset.to)));
    }
  };
  const chart = withReadout(name, box, shareCursor);
  const pixel = (event) => event.clientX - box.getBoundingClientRect().left;
  const band = html("div", { class: "band" });
  const stop = () => {
    dragged = null;
    band.remove();
  };
  fill(box, {
    class: "zoomable",
    onpointerdown: (event) => (dragged = event.button === 0 ? pixel(event) : null),
    onpointermove: (event) => {
      if (dragged == null) return;
      band.style.cssText = `left: ${Math.min(dragged, pixel(event))}px; width: ${Math.abs(dragged - pixel(event))}px`;
      if (!band.isConnected) box.append(band);
    },
    onpointerup: (event) => {
      const ends = [dragged ?? pixel(event), pixel(event)].sort((a, b) => a - b);
      stop();
      if (ends[1] - ends[0] >= LEAST_DRAG_PIXELS) frame.zoom(scale.timeAt(ends[0]), scale.timeAt(ends[1]));
    },
    onpointerleave: stop,
    onpointercancel: stop,
  }, []);
  frame.charts.push(chart);
  return chart;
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

/**
 * One reading may fill several steps, and must not be labelled as if it took one.
 * @param {Step[]} parts
 * @returns {Step[]}
 */
const joinEqual = (parts) =>
  parts.reduce((kept, step) => {
    if (kept.length > 0 && kept.at(-1).value === step.value) kept.at(-1).to = step.to;
    else kept.push({ ...step });
    return kept;
  }, []);

/**
 * @template {{from: number, to: number}} T
 * @param {T[]} parts
 * @param {Frame} frame
 * @returns {T[]}
 */
const inSight = (parts, { start, end }) => parts.filter((part) => part.to > start && part.from < end);

/**
 * @param {{from: number, to: number}} span
 * @param {Frame} frame
 * @returns {string}
 */
function spanText({ from, to }, { zone, isElapsed }) {
  if (isElapsed) return `${duration(from)} to ${duration(to)}`;
  const [first, last] = [from, to].map((time) => dateTime(time, zone));
  return `${first} to ${first.slice(0, 10) === last.slice(0, 10) ? last.slice(11) : last}`;
}

/**
 * @param {Step} step
 * @param {Frame} frame
 * @param {string} unit
 * @returns {string}
 */
const stepText = (step, frame, unit) => spanText(step, frame) + (step.value == null ? ": unknown" : `, mean: ${digits(step.value)} ${unit}`);

function stepRect(step, scale, attributes, text) {
  const [x, width] = [scale.x(step.from), scale.x(step.to) - scale.x(step.from)];
  const times = text && { "data-from": step.from, "data-to": step.to };
  return svg("rect", { x, width, "shape-rendering": "crispEdges", ...times, ...attributes }, text && tooltip(text));
}

const faultSign = (fault, x, y) => svg("path", { class: "fault", d: `M${x - 6} ${y}h12l-6 10z` }, tooltip(fault.text));

/**
 * The epilog may find a fault just after the job's end.
 * @param {Array<{time: number}>} faults
 * @param {Frame} frame
 */
const faultsInSight = (faults, { start, end }) => faults.filter((fault) => fault.time >= start && fault.time <= end + SHORTEST_ZOOM_SECS);

/** @type {(frame: Frame, scale: any, top: number, bottom: number) => SVGElement[][]} */
const faultLines = (frame, scale, top, bottom) =>
  faultsInSight(frame.faults, frame).map((fault) => {
    const x = scale.x(fault.time);
    return [svg("line", { class: "fault", x1: x, x2: x, y1: top, y2: bottom }), faultSign(fault, x, top - 11)];
  });

/**
 * Cuts the time wherever a line changes. Where no line has a value, the record's mean stands in.
 * @param {Step[]} means
 * @param {Line[]} lines
 * @param {Frame} frame
 * @param {string} unit
 * @returns {Array<{from: number, to: number, text: string, isKnown: boolean}>}
 */
function columnsOf(means, lines, frame, unit) {
  const valueAt = (parts, time) => parts.find((step) => step.from <= time && time < step.to);
  const lineAt = (time) => lines.filter((line) => valueAt(line.steps, time)?.value != null);
  const ends = (parts) => parts.flatMap((step) => [step.from, step.to]);
  const cuts = [...ends(means).filter((time) => lineAt(time).length === 0), ...lines.flatMap((line) => ends(line.steps))];
  const times = [...new Set(cuts)].sort((a, b) => a - b);
  return inSight(times.slice(1).map((to, nth) => {
    const span = { from: times[nth], to };
    const values = lineAt(span.from).map((line) => `${line.name}: ${digits(valueAt(line.steps, span.from).value)}`);
    const mean = valueAt(means, span.from) ?? { ...span, value: null };
    const text = values.length > 0 ? `${spanText(span, frame)}, in ${unit}. ${values.join(", ")}` : stepText(mean, frame, unit);
    return { ...span, text, isKnown: values.length > 0 || mean.value != null };
  }), frame);
}

/**
 * @param {Frame} frame
 * @param {{title: string, unit: string, means: Step[], lines: Line[], top?: number}} chart `means` are the record's.
 * @returns {HTMLElement}
 */
function stepChart(frame, { title, unit, means, lines, top: fixedTop }) {
  return timeChart(frame, title, () => 40, (scale, width, left) => {
    const [top, bottom, parts] = [12, 130, inSight(means, frame)];
    const values = [parts, ...lines.map((line) => inSight(line.steps, frame))].flat().map((step) => step.value ?? 0);
    const most = fixedTop ?? roundUp(Math.max(0, ...values));
    const y = (value) => bottom - (Math.min(value, most) / most) * (bottom - top);
    const areas = parts.filter((step) => step.value != null).map((step) => stepRect(step, scale, { class: "area", y: y(step.value), height: bottom - y(step.value) }));
    const path = (kind, all) => {
      const segment = (step, index) =>
        step.value == null ? "" : `${all[index - 1]?.value == null ? "M" : "L"}${scale.x(step.from)} ${y(step.value)}H${scale.x(step.to)}`;
      return svg("path", { class: `line ${kind}`, d: all.map(segment).join("") });
    };
    const paths = lines.length > 0 ? lines.map((line) => path(line.kind, inSight(line.steps, frame))) : path("mean", parts);
    // A step at 0 has no height, so what is pointed at is its whole column.
    const whole = { y: top, height: bottom - top };
    const columns = columnsOf(means, lines, frame, unit).map((column) =>
      [!column.isKnown && stepRect(column, scale, { class: "unmeasured", ...whole }), stepRect(column, scale, { class: "column", ...whole }, column.text)]);
    const stalls = inSight(frame.stalls, frame).map((stall) => stepRect(stall, scale, { class: "stall", y: bottom + 1, height: 4 }));
    const faults = faultLines(frame, scale, top, bottom);
    return picture(width, bottom + AXIS_HEIGHT, title, valueAxis(most, y, left, width - 7), areas, paths, columns, stalls, faults, scale.labels(bottom + 17));
  });
}

/**
 * @param {Line[]} lines
 * @returns {HTMLElement}
 */
const linesLegend = (lines) =>
  legend(lines.map((line) => html("span", {}, svg("svg", { width: 20, height: 8, "aria-hidden": true }, svg("path", { class: `line ${line.kind}`, d: "M0 4h16" })), line.name)));

/**
 * Draws rows of blocks. `paint` gives a block's attributes and its tooltip.
 * @param {Frame} frame
 * @param {string[]} names What the chart is called when it is focused, and as a picture.
 * @param {Array<{name: string, steps: any[], faults: any[]}>} rows
 * @param {(step: any, row: {name: string}) => any[]} paint
 * @returns {HTMLElement}
 */
function rowChart(frame, [name, label], rows, paint) {
  const margin = (width) => Math.min(14 + 6.6 * Math.max(...rows.map((row) => row.name.length)), width / 3);
  return timeChart(frame, name, margin, (scale, width, left) => {
    const pitch = rows.length > 12 ? 16 : 24;
    const draw = (row, index) => {
      const y = index * pitch;
      const block = (step) => {
        const [attributes, text] = paint(step, row);
        return stepRect(step, scale, { y, height: pitch - 2, ...attributes }, text);
      };
      return [
        svg("text", { x: left - 8, y: y + pitch / 2 + 3, "text-anchor": "end" }, row.name),
        inSight(row.steps, frame).map(block),
        faultsInSight(row.faults, frame).map((fault) => faultSign(fault, scale.x(fault.time), y + pitch / 2 - 6)),
      ];
    };
    const bottom = rows.length * pitch;
    return picture(width, bottom + AXIS_HEIGHT, label, rows.map(draw), scale.labels(bottom + 14));
  });
}

/** @type {(value: ?number) => Object} */
const usePaint = (value) => (value == null ? { class: "unmeasured" } : { fill: useColour(value) });

/**
 * A GPU that waits looks fully used, so its steps are cut where the job only waited, and marked.
 * @param {Step[]} parts
 * @param {Frame} frame
 * @returns {Array<Step & {waits: boolean}>}
 */
function withWaiting(parts, frame) {
  const stalls = frame.stalls.filter((stall) => stall.waiting);
  return parts.flatMap((step) => {
    const within = stalls.flatMap((stall) => [stall.from, stall.to]).filter((time) => step.from < time && time < step.to);
    const cuts = [...new Set([step.from, ...within, step.to])].sort((a, b) => a - b);
    return cuts.slice(1).map((to, nth) => ({ ...step, from: cuts[nth], to, waits: step.value > 0 && stalls.some((stall) => stall.from < to && to <= stall.to) }));
  });
}

/** Each row has a name, its steps and its faults. */
const heatMap = (frame, rows) =>
  rowChart(frame, ["Each GPU over time", "Utilisation of each GPU over time"], rows.map((row) => ({ ...row, steps: withWaiting(row.steps, frame) })), (step, row) =>
    [step.waits ? { class: "waiting" } : usePaint(step.value), `${row.name}, ${stepText(step, frame, "%")}${step.waits ? ", while the job only waited" : ""}`]);
