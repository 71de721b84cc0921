// Draws the portal's charts with the scripts of `gpuacct html`, and keeps live pages up to date.

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";

/** @type {Object<string, (figures: any) => any>} For each `data-chart`, what draws its `data-figures`. */
const CHARTS = {
  job: jobFigures,

  gpuTime({ rows, links }) {
    const columns = rows.map((row, nth) => ({
      date: row.day ?? row.month, label: row.day?.slice(5) ?? row.month, parts: gpuTimeParts(row), href: links[nth], limit: row.capacity_gpu_hours, working: row.working_pct,
    }));
    const describe = ({ date, parts, limit, working }) =>
      [`${date}: ${describeParts(parts) || "no GPU time"}`, working != null && `${working} % working`, limit != null && `capacity ${digits(limit)}`].filter(Boolean).join("; ");
    const key = timeLegend();
    if (columns.some((column) => column.limit != null)) key.append(html("span", {}, "— capacity"));
    return [columnChart("GPU-hours over time", columns, describe), key];
  },

  jobsOnNode({ rows, links, zone, subject }) {
    const block = (row, nth) => ({ id: row.job, user: row.user, start: row.start, elapsed: row.elapsed_secs, working: row.working_pct, nodes: [0], href: links[nth] });
    const jobs = rows.map(block).filter((job) => job.start != null && job.elapsed != null).sort((a, b) => a.start - b.start);
    const span = { start: jobs[0]?.start, end: Math.max(...jobs.map((job) => job.start + job.elapsed)), zone };
    return jobs.length > 0 && [nodeChart([subject], jobs, span, (job) => job.href), rampLegend("working")];
  },

  pair(jobs) {
    const timed = jobs.filter((job) => job.timeline && job.end > job.start);
    if (timed.length === 0) return html("p", {}, "Neither job has a timeline.");
    const fromStart = (job) => steps(job.timeline, "util_pct", job).map((step) => ({ ...step, from: step.from - job.start, to: step.to - job.start }));
    const lines = timed.map((job, nth) => ({ name: `Job ${job.id}`, kind: `colour${nth}`, steps: fromStart(job) }));
    const end = Math.max(...timed.map((job) => job.end - job.start));
    const frame = timeFrame({ start: 0, end, zone: { offset: 0 }, isElapsed: true, faults: [], stalls: [] });
    return [linesLegend(lines), stepChart(frame, { title: "Utilisation of both jobs", unit: "%", means: [], lines, top: 100 }), frame.controls];
  },
};

/** @param {HTMLElement} main */
function enliven(main) {
  main.querySelectorAll("li > code").forEach((code) => code.replaceWith(copyable(code.textContent)));
  for (const box of /** @type {NodeListOf<HTMLElement>} */ (main.querySelectorAll("[data-chart]"))) {
    const figures = JSON.parse(box.dataset.figures);
    delete box.dataset.figures;
    fill(box, {}, [CHARTS[box.dataset.chart](figures)]);
  }
}

/**
 * Whether a new page would take something from under the visitor's hands.
 * @param {HTMLElement} main
 * @returns {boolean}
 */
function isInUse(main) {
  const fields = /** @type {HTMLInputElement[]} */ ([...main.querySelectorAll("input, textarea")]);
  const isChosen = (/** @type {HTMLOptionElement} */ option) => option.selected && !option.defaultSelected && option.index > 0;
  return fields.some((field) => field.value !== field.defaultValue) || [...main.querySelectorAll("option")].some(isChosen)
    || main.querySelector(":is(input, select, textarea):focus, .band") != null || !getSelection().isCollapsed;
}

/** Fetches the page again, and keeps the visitor's place in it. */
async function refresh() {
  const asked = location.href;
  const answer = await fetch(asked, { redirect: "error" }).catch(() => null);
  const text = answer?.ok && (await answer.text().catch(() => null));
  const [old, fresh] = [document.querySelector("main"), text && new DOMParser().parseFromString(text, "text/html").querySelector("main")];
  if (!fresh && !old.querySelector("#cut-off")) {
    const warning = `This page has not been able to follow since ${new Date().toLocaleTimeString()}. Load it again.`;
    old.querySelector("h1").after(html("p", { id: "cut-off", class: "card stale", role: "alert" }, warning));
  }
  if (!fresh || asked !== location.href || isInUse(old)) return;
  const focus = [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  old.querySelectorAll("details").forEach(({ open }, nth) => fresh.querySelectorAll("details")[nth]?.toggleAttribute("open", open));
  // The charts have no height until they are drawn, and the page must not jump meanwhile.
  document.body.style.minHeight = `${document.body.offsetHeight}px`;
  document.querySelector("footer").replaceWith(fresh.nextElementSibling);
  old.replaceWith(fresh);
  enliven(fresh);
  /** @type {HTMLElement} */ (fresh.querySelectorAll(FOCUSABLE)[focus])?.focus({ preventScroll: true });
  requestAnimationFrame(() => (document.body.style.minHeight = ""));
}

function followNews() {
  const secs = Number(document.querySelector("main").dataset.refreshSecs);
  if (secs > 0) setTimeout(() => (document.hidden ? followNews() : refresh().finally(followNews)), secs * 1000);
}

document.addEventListener("zoom", (/** @type {CustomEvent} */ { target, detail }) => {
  if (!(/** @type {Element} */ (target).closest("[data-chart=job]"))) return;
  const url = new URL(location.href);
  for (const [name, time] of [["zoom_from", detail?.start], ["zoom_to", detail?.end]]) {
    if (time == null) url.searchParams.delete(name);
    else url.searchParams.set(name, time);
  }
  history.replaceState(null, "", url);
  refresh();
});
document.body.append(hatchPattern());
enliven(document.querySelector("main"));
followNews();
