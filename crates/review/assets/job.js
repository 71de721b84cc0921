// One job's page. `crates/review/src/pages/job.rs` makes its data.

function showJobs(jobs) {
  document.title = `Job ${jobs[0].id}`;
  document.body.append(hatchPattern(), html("main", {}, jobs.map(jobSections)));
}

function jobSections(job) {
  const nodes = [...job.nodes].sort((a, b) => byName(a.name, b.name));
  const gpus = nodes.flatMap((node) => node.gpus.map((gpu) => ({ ...gpu, node: node.name })));
  const hasGpus = job.verdict !== "no_gpu";
  return [
    jobHeader(job),
    html("section", { class: `card verdict ${job.endedBadly && job.verdict === "efficient" ? "not_measurable" : job.verdict}` },
      job.verdictLines.map((line) => html("p", {}, line)), job.nextStep && html("p", {}, `Next: ${job.nextStep}`)),
    job.findings.length > 0 && card("What to change", null, html("ol", {}, job.findings.map(finding)), job.plan && planLines(job.plan)),
    html("div", { class: "tiles" }, job.bars.map((bar) => tile(bar.name, percent(bar.pct), meter(bar.pct), html("p", { class: "soft" }, bar.of)))),
    job.notes.length > 0 && card("Notes", null, html("ul", {}, job.notes.map((note) => html("li", {}, note)))),
    hasGpus && job.start != null && job.end > job.start && timeCharts(job, gpus),
    html("div", { class: "row" }, hasGpus && pipesCard(job.totals), costCard(job)),
    job.course.length > 0 && card("Progress and stalls", null, html("ul", {}, job.course.map((line) => html("li", {}, line)))),
    job.steps.length > 0 && card("Steps", "The longest, in the order in which they began", stepTable(job.steps)),
    nodes.length > 0 && card("Nodes", keptNote(job, nodes.length, job.nodeCount, "nodes"), nodeTable(nodes)),
    gpus.length > 0 && card("GPUs", keptNote(job, gpus.length, job.gpuCount, "GPUs"), gpuTable(gpus)),
    figuresCard(job.totals),
  ];
}

const keptNote = (job, kept, all, things) =>
  job.truncated && kept < all ? `The record has room for ${kept} of the ${all} ${things}, the least busy first. The totals cover all.` : null;

const facts = (pairs) =>
  html("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));

function jobHeader(job) {
  return html("header", {},
    html("h1", {}, `Job ${job.id}`, job.name && [": ", html("bdi", {}, job.name)]),
    facts([
      ["User", job.user], ["Account", job.account], ["Cluster", job.cluster], ["Partition", job.partition], ["State", job.state],
      ["Start", job.start != null && `${dateTime(job.start, job.zone)} ${job.zone.name}`], ["Elapsed", duration(job.elapsed)],
      ["Time limit", job.limit], ["Labels", job.labels.join(", ")],
    ]));
}

/**
 * @param {{serious: boolean, text: string, fix: ?string, link: ?string, in_plan: boolean, caveat: ?string}} found
 * @returns {HTMLElement}
 */
function finding({ serious, text, fix, link, in_plan: inPlan, caveat }) {
  const command = !inPlan && fix;
  return html("li", {}, serious && html("strong", {}, "Serious: "), text, command ? ":" : ".", caveat && ` ${caveat}.`,
    link && [" (", html("a", { href: link, rel: "noreferrer" }, "more"), ")"], command && html("code", {}, command));
}

/**
 * @param {string[]} lines
 * @returns {HTMLElement[]}
 */
function planLines(lines) {
  return lines.map((line) => html(line.startsWith("#SBATCH") ? "code" : "p", {}, line));
}

function timeCharts(job, gpus) {
  // A job that never opened a GPU has no timeline, and is known to have been idle throughout.
  const use = (series, busy) => (!series && busy === 0 ? [{ from: job.start, to: job.end, value: 0 }] : steps(series, "util_pct", job));
  const rows = gpus.map((gpu) => ({
    name: `${gpu.node} GPU ${gpu.index}`,
    steps: use(gpu.timeline ?? (job.gpuCount === 1 ? job.timeline : null), gpu.busy),
    faults: job.faults.filter((fault) => fault.node === gpu.node && (fault.gpu ?? gpu.index) === gpu.index),
  }));
  const meanUse = use(job.timeline, job.bars[0].pct);
  if (job.gpuCount !== 1 || rows.length === 0) rows.push({ name: "Mean of all", steps: meanUse, faults: job.faults });
  const memory = steps(job.timeline, "mem_mib", job).map((step) => ({ ...step, value: step.value && step.value / 1024 }));
  const chart = (title, unit, parts, top) => card(title, `In ${unit}, the mean for one GPU`, stepChart(job, title, unit, parts, top));
  const isLarge = job.spread && gpus.length < job.gpuCount;
  return [
    card("Each GPU over time", keptNote(job, gpus.length, job.gpuCount, "GPUs"), heatMap(job, rows), rampLegend("busy", job.faults.length > 0 && faultLegend())),
    html("div", { class: "row" }, chart("Utilisation", "%", meanUse, 100), chart("GPU memory", "GiB", memory), chart("Power", "W", steps(job.timeline, "power_w", job))),
    moreCharts(job),
    isLarge && card("All GPUs by use", "How many GPUs were how busy", spreadChart("GPUs by use", job.spread, "GPUs")),
  ];
}

const MORE_SERIES = [["working_pct", "Working"], ["sm_pct", "SMs active"], ["tensor_pct", "Tensor cores"], ["cpu_pct", "CPU"]];

/**
 * @param {{start: number, end: number, timeline: ?{more?: Object<string, Array<?number>>}}} job
 * @returns {HTMLElement | false}
 */
function moreCharts(job) {
  const known = MORE_SERIES.filter(([key]) => job.timeline?.more?.[key]);
  const chart = ([key, title]) => card(title, "In %", stepChart(job, title, "%", steps({ ...job.timeline, ...job.timeline.more }, key, job), 100));
  return known.length > 0 && html("div", { class: "row" }, known.map(chart));
}

/**
 * @param {Array<{id: string, secs: number, working: ?number, peak: ?number}>} jobSteps
 * @returns {HTMLElement}
 */
const stepTable = (jobSteps) => table([
  ["Step", (step) => step.id],
  ["Elapsed", (step) => duration(step.secs), true],
  ["Working", (step) => percent(step.working), true],
  ["GPU memory", (step) => (step.peak == null && step.working === 0 ? "" : size(step.peak)), true],
], jobSteps);

/**
 * @typedef {{label: string, text: string, pct: ?number, basis: string}} Total
 */

/**
 * @param {Total[]} totals
 * @returns {HTMLElement}
 */
function pipesCard(totals) {
  const pipes = totals.filter((total) => total.pct != null);
  const bases = [...new Set(pipes.map((pipe) => pipe.basis))];
  const rows = pipes.map((pipe) => [pipe.label, meter(pipe.pct), pipe.text]);
  const from = bases.length > 0 ? `From: ${bases.join("; ")}. ` : "";
  return card("Pipes", `${from}GPUs before Hopper tell little of this.`, rows.length > 0 ? ranking(rows) : html("p", {}, unknown()));
}

/**
 * @param {Total[]} totals
 * @returns {HTMLElement | false}
 */
function figuresCard(totals) {
  const others = totals.filter((total) => total.pct == null);
  const columns = [["Figure", (total) => total.label], ["For the job", (total) => total.text, true], ["From", (total) => total.basis]];
  return others.length > 0 && card("More figures", "A figure that is unknown is left out.", table(columns, others));
}

function costCard(job) {
  const cells = job.cost.length > 0 ? job.cost : [["Energy used", energy(job.kwh && job.kwh * 3.6e6)]];
  const hint = job.cost.length > 0 ? "At the site's rates" : "None of the site's rates applies";
  return card("Cost", hint, table([["What", ([what]) => what], ["Amount", ([, amount]) => amount, true]], cells));
}

const nodeTable = (nodes) => table([
  ["Node", (node) => node.name],
  ["GPUs", (node) => figure(node.gpuCount), true],
  ["Usage while open", (node) => (node.gpuCount === 0 ? "" : percent(node.usage)), true],
  ["GPU memory", (node) => (node.gpuCount === 0 ? "" : size(node.peak)), true],
  ["CPU", (node) => percent(node.cpu), true],
  ["Main memory", (node) => size(node.memory), true],
  ["Programs", (node) => node.programs.join(", ")],
], nodes);

const gpuTable = (gpus) => table([
  ["Node", (gpu) => gpu.node],
  ["GPU", (gpu) => String(gpu.index), true],
  ["Model", (gpu) => gpu.model ?? unknown()],
  ["Busy", (gpu) => percent(gpu.busy), true],
  ["Waiting", (gpu) => percent(gpu.waiting), true],
  ["Peak memory", (gpu) => size(gpu.peak), true],
  ["Of", (gpu) => size(gpu.total), true],
  ["Tensor", (gpu) => percent(gpu.pipes?.tensor_pct), true],
  ["Throttled", (gpu) => percent(gpu.throttled), true],
  ["Energy", (gpu) => energy(gpu.joules), true],
], gpus);
