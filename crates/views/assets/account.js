// The account of GPU time, in the same words and colours on every page. `PARTS` comes from the glossary.

/** @typedef {[string, number]} Amount A part's key, and its GPU-hours, GPU-seconds or share. */

/** @type {(key: string) => string} Columns of tables have `site` and `fault` as classes too. */
const partClass = (key) => (key === "site" || key === "fault" ? `${key}-time` : key);

/** @type {(key: string, text: string) => HTMLElement} */
const partSwatch = (key, text) => fill(swatch(partClass(key), text), { title: PARTS.find((part) => part.key === key).meaning }, []);

const timeLegend = () => legend(PARTS.map(({ key }) => partSwatch(key, key)));

/**
 * @param {Object<string, any>} row One row of a table of sums.
 * @returns {Amount[]}
 */
const gpuTimeParts = (row) => PARTS.map(({ key }) => /** @type {Amount} */ ([key, row[`${key}_gpu_hours`]])).filter(([, hours]) => hours > 1e-5);

/** @type {(parts: Amount[]) => string} */
const describeParts = (parts) => parts.map(([key, value]) => `${figure(value)} ${key}`).join(", ");

/** @type {(parts: Amount[], whole: number) => HTMLElement[]} */
const partBlocks = (parts, whole) => parts.map(([key, value]) => html("div", { class: partClass(key), style: `width: ${(value / whole) * 100}%` }));

function gpuTimeRanking(rows, name, word, link) {
  const most = Math.max(...rows.map((row) => row.allocated_gpu_hours ?? 0));
  const bar = (parts) => html("div", { class: "meter bare", title: `GPU-hours: ${describeParts(parts)}` }, partBlocks(parts, most));
  return withReadout(`GPU time by ${name}`, ranking(rows.map((row) => [link(name, row[name]), bar(gpuTimeParts(row)), word(row)])));
}

/**
 * @param {Array<[string, ?number]>} parts Each part's GPU-seconds.
 * @returns {HTMLElement[]}
 */
function accountBar(parts) {
  const present = parts.filter(([, secs]) => secs > 0);
  const whole = present.reduce((sum, [, secs]) => sum + secs, 0);
  const pct = (/** @type {number} */ secs) => (secs < whole / 200 ? "<1" : Math.round((secs / whole) * 100));
  const entries = present.map(([key, secs]) => partSwatch(key, `${pct(secs)} % ${key}`));
  const doubt = parts.some(([key, secs]) => key === "waiting" && secs == null) && present.some(([key]) => key === "working");
  return whole > 0 ? [html("div", { class: "meter account" }, partBlocks(present, whole)), legend(entries, doubt && html("span", {}, "Waiting is unknown, and counts as working."))] : [meter(null)];
}

/**
 * Draws the account over time, with the job's hangs and faults on it and its steps under it.
 * @param {{slices: Array<[number, number, number[]]>, steps: any[]}} job
 * @param {Frame} frame
 * @returns {HTMLElement}
 */
function accountChart(job, frame) {
  const slices = job.slices.map(([from, to, pcts]) => ({ from, to, parts: PARTS.map(({ key }, nth) => /** @type {Amount} */ ([key, pcts[nth]])).filter(([, pct]) => pct > 0) }));
  const timed = job.steps.filter((step) => step.start != null && step.id !== "batch" && step.id !== "extern");
  const blocks = timed.map((step) => ({ ...step, from: step.start, to: step.start + Math.max(step.secs, 1) }));
  const lanes = inLanes(blocks.sort((a, b) => a.from - b.from), (step) => [step.from + 1, step.to]);
  return timeChart(frame, "GPU time", () => 44, (scale, width, left) => {
    const [top, bottom, pitch] = [18, 128, 20];
    const y = (/** @type {number} */ pct) => bottom - (Math.min(pct, 100) / 100) * (bottom - top);
    const isHung = (slice) => frame.stalls.some((stall) => stall.isHang && stall.from <= slice.from && slice.to <= stall.to);
    const column = (slice) => {
      let below = 0;
      const stack = slice.parts.map(([key, pct]) => stepRect(slice, scale, { class: partClass(key), y: y(below + pct), height: y(below) - y((below += pct)) }));
      const words = `${spanText(slice, frame)}: ${isHung(slice) ? "hung, " : ""}${slice.parts.map(([key, pct]) => `${pct} % ${key}`).join(", ")}`;
      return [stack, stepRect(slice, scale, { class: "column", y: top, height: bottom - top }, words)];
    };
    const label = (span, text, at) => scale.x(span.to) - scale.x(span.from) > 6.5 * text.length && svg("text", { class: "on", x: scale.x(span.from) + 3, y: at }, text);
    const hangs = inSight(frame.stalls, frame).filter((stall) => stall.isHang).map((hang) => [stepRect(hang, scale, { class: "stall", y: top - 4, height: 3 }), label(hang, "hung", top - 7)]);
    const step = (block, lane) => {
      const [at, working] = [bottom + 4 + lane * pitch, block.working == null ? "not measured" : `${block.working} % working`];
      return [stepRect(block, scale, { class: "step", y: at, height: pitch - 3 }, `Step ${block.id}, ${spanText(block, frame)}: ${working}`), label(block, `step ${block.id}`, at + 12)];
    };
    const end = bottom + (lanes.length > 0 ? 4 + lanes.length * pitch : 0);
    return picture(width, end + AXIS_HEIGHT, "The job's GPU time along its course", valueAxis(100, y, left, width - 7, " %"),
      lanes.map((lane, nth) => inSight(lane, frame).map((block) => step(block, nth))), inSight(slices, frame).map(column), hangs, faultLines(frame, scale, top, bottom), scale.labels(end + 15));
  });
}
