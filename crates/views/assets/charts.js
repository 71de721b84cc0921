// The charts. In each, an unknown figure is hatched, and a zero is not.

const RAMP = [[201, 98, 10], [240, 170, 80], [190, 205, 210], [92, 164, 212], [10, 95, 158]];
const NO_USE = "#6b2d00";
const AXIS_HEIGHT = 20;

/** From orange for idle to blue for busy. No use at all is dark, so that it stands out from a little. */
function useColour(pct) {
  if (pct === 0) return NO_USE;
  const place = (Math.min(pct, 100) / 100) * (RAMP.length - 1);
  const low = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[low].map((from, channel) => Math.round(from + (RAMP[low + 1][channel] - from) * (place - low)))})`;
}

const swatch = (kind, text) => html("span", {}, html("span", { class: `swatch ${kind}` }), text);
const legend = (...entries) => html("div", { class: "legend" }, entries);
const faultLegend = () => html("span", {}, html("span", { class: "mark" }, "▼"), "fault");

/**
 * @param {string} what What the GPUs do at 100 %.
 * @param {...(HTMLElement | false)} more
 */
function rampLegend(what, ...more) {
  const style = `background: linear-gradient(90deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  const none = html("span", {}, html("span", { class: "swatch", style: `background: ${NO_USE}` }), "0 %");
  return legend(none, html("span", {}, "1 %", html("span", { class: "swatch ramp", style }), `100 % ${what}`), swatch("unmeasured", "unknown"), more);
}

/** Draws for the width that there is, and again when that changes or the box gets the event `outdated`. */
function responsive(draw) {
  const box = html("div");
  let drawnFor = 0;
  const redraw = () => {
    if (box.clientWidth > 0 && box.clientWidth !== drawnFor) box.replaceChildren(draw((drawnFor = box.clientWidth)));
  };
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(box);
  queueMicrotask(redraw);
  box.addEventListener("outdated", () => {
    drawnFor = 0;
    redraw();
  });
  return box;
}

/**
 * Marks one part of a chart, and puts its tooltip in the line under the chart.
 * @param {Element} readable What `withReadout` made.
 * @param {Element} [part]
 */
function readOut(readable, part) {
  if (!part) return;
  readable.querySelector(".chosen")?.classList.remove("chosen");
  part.classList.add("chosen");
  readable.querySelector(".readout").textContent = part.getAttribute("title") ?? part.querySelector("title").textContent;
}

/**
 * Shows a chart's values in a line under it, for the part that is pointed at, touched, or reached with the arrow keys.
 * @param {string} name
 * @param {HTMLElement} chart Its parts have their values as tooltips. One with `data-href` leads there.
 * @param {(part: any) => void} [onChoice]
 * @returns {HTMLElement}
 */
function withReadout(name, chart, onChoice) {
  const line = html("p", { class: "soft readout" });
  const isPart = "[title], :has(> title)";
  const choose = (part) => {
    readOut(readable, part);
    if (part) onChoice?.(part);
  };
  const point = ({ target }) => choose([target.closest(isPart)].find((part) => chart.contains(part)));
  const follow = (part) => part?.dataset.href && location.assign(part.dataset.href);
  const onkeydown = (event) => {
    const all = [...chart.querySelectorAll(isPart)];
    const now = all.findIndex((part) => part.classList.contains("chosen"));
    if (event.key === "Enter" && event.target === readable) follow(all[now]);
    const next = { ArrowRight: now + 1, ArrowLeft: now - 1, Home: 0, End: all.length - 1 }[event.key];
    if (next == null || event.altKey) return;
    event.preventDefault();
    choose(all[next]);
  };
  const readable = html("div", {
    class: "readable", tabindex: 0, role: "group", "aria-label": `${name}. The left and right arrow keys read its values.`,
    // A mouse at rest gets `pointerover` whenever the chart is drawn anew, and would take the choice from the keys.
    onpointermove: point, onpointerdown: point, onkeydown,
    // A finger has no other way to read a value than to touch it.
    onclick: (event) => void (event.pointerType !== "touch" && follow(event.target)),
    // Charts share a cursor, and a screen reader should speak for one of them.
    onfocus: () => line.setAttribute("role", "status"), onblur: () => line.removeAttribute("role"),
  }, chart, line);
  return readable;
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

/** A round number that is no less than `value`, and halves evenly. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * power >= value);
}

function valueAxis(top, y, left, right, unit = "") {
  return [0, top / 2, top].map((value) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, digits(value) + unit),
  ]);
}

/** Maps a span of time to the pixels from `left` to `right`, and labels round times on it. */
function timeScale({ start, end, zone, isElapsed = false }, left, right) {
  const secs = Math.max(end - start, 1);
  const x = (time) => left + (Math.min(Math.max(time - start, 0), secs) / secs) * (right - left);
  const steps = [1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 14400, 21600, 43200, 86400, 172800, 259200, 604800];
  const least = secs / Math.max((right - left) / (secs > 86400 ? 84 : secs < 1200 || isElapsed ? 70 : 56), 2);
  const step = steps.find((secs) => secs >= least) ?? Math.ceil(least / 604800) * 604800;
  const letters = step >= 86400 ? [5, 10] : secs > 86400 ? [5, 16] : step >= 60 ? [11, 16] : [11, 19];
  const margin = 3.2 * (letters[1] - letters[0]);
  let times = [];
  for (let time = Math.ceil((start + zone.offset) / step) * step - zone.offset; time <= end; time += step) {
    if (x(time) > margin && x(time) < right - margin) times.push(time);
  }
  // One label gives no scale, so a narrow axis gets two that are not round.
  const isRound = times.length > 1;
  if (!isRound) times = [0.2, 0.8].map((share) => start + Math.round(secs * share));
  const label = (time) => (isElapsed ? duration(time) : dateTime(time, zone).slice(...(isRound || step < 86400 ? letters : [5, 16])));
  const ticks = times.map((time) => [x(time), label(time)]);
  const labels = (y) => ticks.map(([x, text]) => svg("text", { x, y, "text-anchor": "middle" }, text));
  const timeAt = (pixel) => start + ((pixel - left) / (right - left)) * secs;
  return { x, timeAt, ticks, labels };
}

/** Each column has a label, its parts from the bottom up, and maybe a link and a limit. A part is its class, its value and maybe a colour. */
function columnChart(title, columns, describe, bottom = 170) {
  return withReadout(title, responsive((width) => {
    const [left, top] = [46, 8];
    const total = (column) => column.parts.reduce((sum, [, value]) => sum + value, 0);
    const most = roundUp(Math.max(0, ...columns.map((column) => Math.max(total(column), column.limit ?? 0))));
    const y = (value) => bottom - (value / most) * (bottom - top);
    const pitch = (width - left) / columns.length;
    const barWidth = Math.min(pitch * 0.78, 72);
    const labelEvery = Math.ceil((10 + 7 * Math.max(...columns.map((column) => column.label.length))) / pitch);
    const draw = (column, index) => {
      const middle = left + (index + 0.5) * pitch;
      let below = 0;
      const rects = column.parts.map(([kind, value, fill]) =>
        svg("rect", { class: partClass(kind), fill, x: middle - barWidth / 2, width: barWidth, y: y((below += value)), height: y(0) - y(value) }));
      const label = index % labelEvery === 0 && svg("text", { x: middle, y: bottom + 16, "text-anchor": "middle" }, column.label);
      const whole = svg("rect", { class: "column", "data-name": column.label, "data-href": column.href, x: middle - pitch / 2, width: pitch, y: top, height: bottom - top }, tooltip(describe(column)));
      const limit = column.limit != null && svg("path", { class: "limit", d: `M${middle - pitch / 2} ${y(column.limit)}h${pitch}` });
      return [rects, limit, whole, label];
    };
    return picture(width, bottom + AXIS_HEIGHT, title, valueAxis(most, y, left, width), columns.map(draw));
  }));
}

/** `counts` are for 0-9 %, 10-19 % and so on. */
function spreadChart(title, counts, unit) {
  const column = (count, nth) => ({ label: `${nth * 10}%`, nth, parts: [[null, count, useColour(nth * 10 + 5)]] });
  const describe = ({ nth, parts }) => `${digits(parts[0][1])} ${unit} from ${nth * 10} % to ${nth * 10 + 10} %`;
  return columnChart(title, counts.map(column), describe);
}
