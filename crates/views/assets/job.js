// One job's page. `crates/views/src/pages/job.rs` makes its data.

function showJobs(jobs) {
  document.title = `Job ${jobs[0].id}`;
  document.body.append(hatchPattern(), html("main", {}, jobs.map(jobSections)));
}

const jobSections = (job) => [jobHeader(job), jobFigures(job)];

/**
 * The portal puts its own heading above these, and adds `readings`, `zoom`, `nodeLinks` and `nodeChoice` to the job.
 * @param {any} job
 * @returns {any[]}
 */
function jobFigures(job) {
  const nodes = [...job.nodes].sort((a, b) => byName(a.name, b.name));
  const gpus = nodes.flatMap((node) => node.gpus.map((gpu) => ({ ...gpu, node: node.name })));
  const hasGpus = job.verdict !== "no_gpu";
  const frame = hasGpus && job.start != null && job.end > job.start && timeFrame(job);
  return [
    html("section", { class: `card verdict ${job.tone}` },
      job.verdictLines.map((line) => html("p", {}, line)), job.nextStep && html("p", { class: "next" }, html("strong", {}, "Next: "), job.nextStep)),
    hasGpus && card("Where the GPU time went", "Of all that the job was allocated, and along its course", accountBar(job.parts), frame && [accountChart(job, frame), frame.controls]),
    job.findings.length > 0 && card("What to change", null, html("ol", {}, job.findings.map(finding)), job.plan && planLines(job.plan)),
    job.notes.length > 0 && card("Notes", null, html("ul", {}, job.notes.map((note) => html("li", {}, note)))),
    fold("Charts", "Each GPU's use, memory and power, and the nodes", frame && timeCharts(job, gpus, frame)),
    fold("Figures", "Use of memory and cores, cost and energy",
      job.bars.length > 0 && html("div", { class: "tiles" }, job.bars.map((bar) => tile(bar.name, percent(bar.pct), meter(bar.pct), html("p", { class: "soft" }, bar.of)))),
      hasGpus && partsCard(job.parts), html("div", { class: "row" }, hasGpus && pipesCard(job.totals), costCard(job)), figuresCard(job.totals)),
    fold("Progress and steps", "Iterations, stalls and each srun",
      job.course.length > 0 && card("Progress and stalls", null, html("ul", {}, job.course.map((line) => html("li", {}, line)))),
      job.steps.length > 0 && card("Steps", "The longest, in the order in which they began", stepTable(job.steps))),
    fold("Nodes and GPUs", "A row for each",
      nodes.length > 0 && card("Nodes", keptNote(job, nodes.length, job.nodeCount, "nodes"), nodeTable(nodes, job.nodeLinks ?? {})),
      gpus.length > 0 && card("GPUs", keptNote(job, gpus.length, job.gpuCount, "GPUs"), gpuTable(gpus))),
    fold("Files and software", "What the job read, wrote and loaded",
      job.fileSystems.length > 0 && card("File systems", "A shared one includes other jobs' use of the nodes.", wordsTable(job.fileSystemHeadings, job.fileSystems)),
      job.software.length > 0 && card("Software", null, wordsTable(["What", "Found"], job.software))),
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
    link && [" (", html("a", { href: link, rel: "noreferrer" }, "more"), ")"], command && copyable(command));
}

/**
 * @param {string[]} lines
 * @returns {HTMLElement[]}
 */
function planLines(lines) {
  return lines.map((line) => (line.startsWith("#SBATCH") ? copyable(line) : html("p", {}, line)));
}

function timeCharts(job, gpus, frame) {
  // A job that never opened a GPU has no timeline, and is known to have been idle throughout.
  const use = (series, busy) => (!series && busy === 0 ? [{ from: job.start, to: job.end, value: 0 }] : steps(series, "util_pct", job));
  const rows = gpus.map((gpu) => ({
    name: `${gpu.node} GPU ${gpu.index}`,
    steps: use(gpu.timeline ?? (job.gpuCount === 1 ? job.timeline : null), gpu.busy),
    faults: job.faults.filter((fault) => fault.node === gpu.node && (fault.gpu ?? gpu.index) === gpu.index),
  }));
  const meanUse = use(job.timeline, job.bars[0].pct);
  if (job.gpuCount !== 1 || rows.length === 0) rows.push({ name: "Mean of all", steps: meanUse, faults: job.faults });
  const isLarge = job.spread && gpus.length < job.gpuCount;
  const nodeChoice = (job.nodeChoice ?? []).map(([names, href, isDrawn]) => html("a", { class: "chip", href, "aria-current": isDrawn ? "true" : null }, names));
  return [
    card("Each GPU over time", keptNote(job, gpus.length, job.gpuCount, "GPUs"), heatMap(frame, rows),
      rampLegend("busy", frame.stalls.some((stall) => stall.waiting) && partSwatch("waiting", "waiting"), job.faults.length > 0 && faultLegend()),
      nodeChoice.length > 0 && html("div", { class: "controls" }, "Lines for", nodeChoice)),
    html("div", { class: "row halves" }, seriesCharts(job, frame, meanUse)),
    isLarge && card("All GPUs by use", "How many GPUs were how busy", spreadChart("GPUs by use", job.spread, "GPUs")),
  ];
}

/** @type {Array<[string, string, string, string?, number?]>} Key, title, unit, whose mean it is, and the record's units in one of the chart's. */
const SERIES = [
  ["util_pct", "Utilisation", "%", "GPU"], ["mem_mib", "GPU memory", "GiB", "GPU", 1024], ["power_w", "Power", "W", "GPU"],
  ["working_pct", "Working", "%", "GPU"], ["sm_pct", "SMs active", "%", "GPU"], ["tensor_pct", "Tensor cores", "%", "GPU"],
  ["cpu_pct", "CPU", "%", "node"], ["io_stall_pct", "Stalled for I/O", "%", "node"], ["files_mib_s", "Files", "MiB/s", "node"],
  ["net_mib_s", "Network", "MiB/s", "node"], ["node_w", "Node power", "W", "node"], ["iteration_secs", "Iteration time", "s"],
];
const ALWAYS_DRAWN = 3;

/**
 * @param {any} job
 * @param {Frame} frame
 * @param {Step[]} meanUse
 * @returns {HTMLElement[]}
 */
function seriesCharts(job, frame, meanUse) {
  const [series, fine] = [{ ...job.timeline, ...job.timeline?.more }, job.readings?.lines ?? []];
  const nodes = [...new Set(fine.map((line) => line.node))];
  const isKnown = (key) => series[key] || fine.some((line) => line.series === key);
  return SERIES.filter(([key], nth) => nth < ALWAYS_DRAWN || isKnown(key)).map(([key, title, unit, whose, divisor = 1]) => {
    const scaled = (parts) => parts.map((step) => ({ ...step, value: step.value && step.value / divisor }));
    const lines = fine.filter((line) => line.series === key).map(({ node, gpu, values }) => ({
      name: whose ? [node, gpu != null && `GPU ${gpu}`].filter(Boolean).join(" ") : "The job",
      kind: `colour${(gpu ?? nodes.indexOf(node)) % 8} ${gpu != null && nodes.indexOf(node) > 0 ? "dashed" : ""}`,
      steps: joinEqual(scaled(steps({ ...job.readings, values }, "values", job))),
    }));
    const means = key === "util_pct" ? meanUse : scaled(steps(series, key, job));
    const hint = !whose ? "In seconds" : lines.length > 0 ? `In ${unit}. The shaded area is the mean for one ${whose}.` : `In ${unit}, the mean for one ${whose}`;
    const chart = stepChart(frame, { title, unit, means, lines, top: unit === "%" ? 100 : undefined });
    chart.classList.toggle("many", lines.length > 2);
    return card(title, hint, whose && lines.length > 0 && linesLegend(lines), chart);
  });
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
 * A column is set to the right if it is neither the first nor the last.
 * @param {string[]} headings
 * @param {string[][]} rows
 * @returns {HTMLElement}
 */
const wordsTable = (headings, rows) =>
  table(headings.map((heading, place) => [heading, (row) => row[place], place > 0 && place < headings.length - 1]), rows);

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
  return card("Pipes", `How busy each kind of unit inside the GPUs was. ${from}GPUs before Hopper tell little of this.`, rows.length > 0 ? ranking(rows) : html("p", {}, unknown()));
}

/**
 * @param {[string, number | null][]} parts Each part's name and GPU-seconds.
 * @returns {HTMLElement}
 */
function partsCard(parts) {
  const columns = [["Part", ([name]) => name], ["GPU time", ([, secs]) => duration(secs), true],
    ["Meaning", ([name]) => html("span", { class: "wrapping" }, PARTS.find(({ key }) => key === name).meaning)]];
  return card("The parts of the GPU time", "The known parts add up to the allocation.", table(columns, parts));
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

const nodeTable = (nodes, links) => table([
  ["Node", (node) => (typeof links[node.name] === "string" ? html("a", { href: links[node.name] }, node.name) : node.name)],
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
  ...(gpus.some((gpu) => gpu.pipes?.tensor_pct != null) ? [["Tensor", (gpu) => percent(gpu.pipes?.tensor_pct), true]] : []),
  ["Throttled", (gpu) => percent(gpu.throttled), true],
  ["Energy", (gpu) => energy(gpu.joules), true],
], gpus);
