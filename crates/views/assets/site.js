// The review of many jobs. `crates/views/src/pages/site.rs` makes its data.

const spaced = (name) => name.replaceAll("_", " ");

/**
 * @param {string[]} keys The fields that the row has before its nodes.
 * @param {Array} row
 * @param {number} number
 */
function jobFromRow(keys, row, number) {
  const { job, labels, program, elapsed_secs, working_pct, wasted_gpu_hours, ...rest } = Object.fromEntries(keys.map((key, nth) => [key, row[nth]]));
  return { ...rest, number, id: job, labels: labels.join(" "), program: program ?? "(unknown)", outcome: row.at(-2), nodes: row.at(-1),
    elapsed: elapsed_secs, working: working_pct, wasted: wasted_gpu_hours };
}

function showSite(site) {
  const jobs = site.jobs.map((row, number) => jobFromRow(site.keys, row, number));
  const above = new Map(Object.entries(site.accountsAbove));
  jobs.forEach((job) => (job.above = above.get(job.account) ?? []));
  const byId = new Map();
  jobs.forEach((job) => byId.set(job.id, byId.get(job.id) ?? []).get(job.id).push(job));
  jobs.forEach((job) => (job.idRepeats = byId.get(job.id).length > 1));
  const list = jobList(jobs, site);
  const review = html("main", { id: "review" }, siteSections(site, jobs), jobs.length > 0 && list.element);
  const detail = html("main", { id: "job", hidden: "" });
  document.body.append(hatchPattern(), review, detail);
  const left = { hash: "#", scrolled: 0 };

  /** @param {HashChangeEvent} [change] */
  const route = async (change) => {
    const [asked, hash] = [address(), location.hash];
    if (!asked.has("job")) {
      const isBack = review.hidden;
      [review.hidden, detail.hidden, document.title] = [false, true, site.title];
      list.follow();
      if (isBack) scrollTo(0, left.scrolled);
      else if (asked.size > 0) requestAnimationFrame(() => list.element.scrollIntoView());
      return;
    }
    if (change && !review.hidden) Object.assign(left, { hash: new URL(change.oldURL).hash || "#", scrolled: scrollY });
    const attempts = (byId.get(asked.get("job")) ?? []).filter((job) => !asked.has("start") || String(job.start) === asked.get("start"));
    const view = async ({ number }) => (await unpack(Math.floor(number / site.viewsInAPack)))[number % site.viewsInAPack];
    const views = await Promise.all(attempts.map(view));
    if (location.hash !== hash) return;
    const missing = views.length === 0 && html("h1", {}, `This review has no job ${asked.get("job")}.`);
    fill(detail, {}, [detail.replaceChildren(), html("a", { href: left.hash }, "← All jobs"), missing, views.map(jobSections)]);
    [review.hidden, detail.hidden, document.title] = [true, false, `Job ${asked.get("job")}`];
    scrollTo(0, 0);
  };
  addEventListener("hashchange", route);
  route();
}

function unpack(number) {
  const base64 = document.querySelectorAll("script[type='text/plain']")[number].textContent;
  const gzip = new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
  return new Response(gzip.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function siteSections(site, jobs) {
  const timed = jobs.filter((job) => job.start != null && job.elapsed != null).sort((a, b) => a.start - b.start);
  const span = { start: timed[0]?.start, end: timed.reduce((end, job) => Math.max(end, job.start + job.elapsed), 0), zone: site.zone };
  const header = html("header", {}, html("h1", {}, site.title), html("p", { class: "soft" }, site.period));
  const headline = html("section", { class: "card" }, html("p", {}, site.headline.join(" ")), site.remarks.map((line) => html("p", {}, line)));
  const [all] = site.total;
  if (all.jobs === 0) return [header, headline, site.tables.map(tableCard)];
  const wasted = (row) => figure(row.wasted_gpu_hours);
  const link = site.users ? searchLink : (_, name) => html("span", {}, name);
  const top = (title, rows, name) => card(title, "Allocated GPU time, and the GPU-hours wasted", gpuTimeRanking(rows, name, wasted, link), timeLegend());
  return [
    header,
    html("div", { class: "tiles" },
      tile("GPU-hours allocated", figure(all.allocated_gpu_hours)),
      tile("GPU-hours wasted", wasted(all)),
      tile("Busy", percent(all.busy_pct), meter(all.busy_pct)),
      tile("Measured", percent(all.measured_pct), meter(all.measured_pct)),
      all.cost != null && tile("Cost", `${digits(all.cost)} ${site.currency}`)),
    headline,
    html("div", { class: "row" },
      site.by_day.length > 0 && card("Allocated and used, by day", "In GPU-hours", dayChart(site.by_day), timeLegend()),
      card("The spread of efficiency", "Jobs, by the share of their GPU time that did work", spreadChart("Jobs by GPU use", site.by_use.map((row) => row.jobs), "jobs"))),
    html("div", { class: "row" }, site.users != null && top("Top users", site.users, "user"), top("Top accounts", site.accounts, "account")),
    site.tables.map(tableCard),
    html("div", { class: "row" },
      card("GPU time by program", "In GPU-hours allocated", gpuTimeRanking(site.programs, "program", (row) => figure(row.allocated_gpu_hours), link), timeLegend()),
      migCard(site.mig)),
    faultsCard(site),
    timed.length > 0 && site.nodes.length > 0 &&
      card("Jobs on nodes", "Each block is a job. Choose one to open it.", nodeChart(site.nodes, timed, span, jobHash), rampLegend("working")),
  ];
}

/**
 * @param {{title: string, hint: string, columns: [string, boolean][], rows: (string | null)[][], notes: string[]}} worded
 * @returns {HTMLElement}
 */
function tableCard({ title, hint, columns, rows, notes }) {
  const cells = columns.map(([heading, isNumber], nth) => [heading, (row) => row[nth] ?? html("span", { class: "missing", title: "unknown or none" }, "–"), isNumber]);
  return card(title, hint, html("div", { class: "worded" }, table(cells, rows)), notes.map((note) => html("p", {}, note)));
}

function dayChart(days) {
  const byDate = new Map(days.map((row) => [row.name, row]));
  const columns = [];
  for (let day = new Date(days[0].name); day <= new Date(days.at(-1).name); day = new Date(+day + 86400e3)) {
    const date = day.toJSON().slice(0, 10);
    columns.push({ date, label: date.slice(5), parts: gpuTimeParts(byDate.get(date) ?? {}) });
  }
  return columnChart("GPU-hours by day", columns, (column) => `${column.date}: ${describeParts(column.parts)}`);
}

function migCard(rows) {
  const columns = [["Would fit", (row) => row.name], ["Jobs", (row) => figure(row.jobs), true], ["GPU-hours", (row) => figure(row.allocated_gpu_hours), true]];
  return card("MIG candidates", "One-GPU jobs, by the smallest profile that would have held them",
    rows.length > 0 ? table(columns, rows) : html("p", {}, "No job had one whole GPU of a model with MIG."));
}

function faultsCard({ faults, faultsHaveClusters, faultNotes, zone, users }) {
  const jobLink = (id, nth) => [nth > 0 && ", ", html("a", { href: hashOf({ job: id }) }, id)];
  const columns = [
    ["Node", (fault) => (users ? searchLink("node", fault.node) : [faultsHaveClusters && `${fault.cluster}/`, fault.node])],
    ["Node's total", (fault) => figure(fault.node_total), true],
    ["GPU", (fault) => String(fault.gpu ?? ""), true],
    ["Fault", (fault) => (fault.xid == null ? spaced(fault.kind) : `${fault.kind === "nvswitch" ? "SXid" : "Xid"} ${fault.xid}`)],
    ["Harm", (fault) => (fault.blame === "hardware" ? html("span", { class: "badge hardware_fault" }, "failure") : fault.blame)],
    ["Count", (fault) => figure(fault.count), true],
    ["Last", (fault) => dateTime(fault.last, zone)],
    ["Jobs hit", (fault) => html("span", { class: "wrapping" }, users ? fault.jobs.map(jobLink) : figure(fault.job_count))],
  ];
  return card("Hardware faults by node", faultNotes.join(" ") || null, faults.length > 0 ? table(columns, faults) : html("p", {}, "None was recorded."));
}
