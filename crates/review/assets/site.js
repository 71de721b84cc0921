// The review of many jobs. `crates/review/src/pages/site.rs` makes its data.

const ROWS_ON_A_PAGE = 25;
const VERDICTS = ["efficient", "wasteful", "hardware_fault", "not_measurable"];
const spaced = (name) => name.replace("_", " ");

const jobFromRow = ([id, name, user, account, labels, start, elapsed, gpus, working, wasted, verdict, nodes], number) =>
  ({ number, id, name, user, account, labels, start, elapsed, gpus, working, wasted, verdict, nodes });

function showSite(site) {
  const jobs = site.jobs.map(jobFromRow);
  const review = html("main", { id: "review" }, siteSections(site, jobs));
  const detail = html("main", { id: "job", hidden: "" });
  document.body.append(hatchPattern(), review, detail);
  let scrolled = 0;
  const route = async () => {
    const job = jobs[/^#job-(\d+)$/.exec(location.hash)?.[1]];
    if (job) {
      const view = (await unpack(Math.floor(job.number / site.viewsInAPack)))[job.number % site.viewsInAPack];
      scrolled = review.hidden ? scrolled : scrollY;
      fill(detail, {}, [detail.replaceChildren(), html("a", { href: "#" }, "← All jobs"), jobSections(view)]);
    }
    [review.hidden, detail.hidden] = [!!job, !job];
    document.title = job ? `Job ${job.id}` : site.title;
    scrollTo(0, job ? 0 : scrolled);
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
  const period = timed.length > 0 && `${dateTime(span.start, site.zone)} to ${dateTime(span.end, site.zone)} ${site.zone.name}`;
  const header = html("header", {}, html("h1", {}, site.title), html("p", { class: "soft" }, period));
  const headline = html("section", { class: "card" }, html("p", {}, site.headline.join(" ")));
  if (jobs.length === 0) return [header, headline];
  const [all] = site.total;
  const wasted = (row) => figure(row.wasted_gpu_hours);
  const top = (title, rows, name) => card(title, "Allocated GPU time, and the GPU-hours wasted", gpuTimeRanking(rows, name, wasted), timeLegend());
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
    html("div", { class: "row" }, top("Top users", site.users, "user"), top("Top accounts", site.accounts, "account")),
    html("div", { class: "row" },
      card("GPU time by program", "In GPU-hours allocated", gpuTimeRanking(site.programs, "program", (row) => figure(row.allocated_gpu_hours)), timeLegend()),
      migCard(site.mig)),
    faultsCard(site),
    timed.length > 0 && site.nodes.length > 0 &&
      card("Jobs on nodes", "Each block is a job. Choose one to open it.", nodeChart(site.nodes, timed, span), rampLegend("working")),
    jobsCard(jobs, site),
  ];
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

function faultsCard({ faults, faultNotes, zone }) {
  const columns = [
    ["Node", (fault) => fault.node],
    ["GPU", (fault) => String(fault.gpu ?? ""), true],
    ["Fault", (fault) => (fault.xid == null ? spaced(fault.kind) : `Xid ${fault.xid}`)],
    ["Harm", (fault) => (fault.blame === "hardware" ? html("span", { class: "badge hardware_fault" }, "failure") : fault.blame)],
    ["Count", (fault) => figure(fault.count), true],
    ["Last", (fault) => dateTime(fault.last, zone)],
    ["Jobs hit", (fault) => fault.jobs.join(", ")],
  ];
  return card("Hardware faults by node", faultNotes.join(" ") || null, faults.length > 0 ? table(columns, faults) : html("p", {}, "None was recorded."));
}

/** For each node in the order of the names, its jobs in lanes where they don't overlap. */
function nodeRows(names, jobsByStart) {
  const rows = names.map((name) => ({ name, lanes: [] }));
  for (const job of jobsByStart) {
    for (const node of job.nodes) {
      const { lanes } = rows[node];
      const free = lanes.find((lane) => lane.at(-1).start + lane.at(-1).elapsed <= job.start);
      if (free) free.push(job);
      else lanes.push([job]);
    }
  }
  return rows.sort((a, b) => byName(a.name, b.name));
}

/** On a canvas, since there can be a hundred thousand blocks. */
function nodeChart(names, jobsByStart, span) {
  const rows = nodeRows(names, jobsByStart);
  const pitch = Math.min(Math.max(640 / rows.length, 0.25), 36);
  const paint = (width) => {
    const left = Math.min(10 + 6.6 * names.reduce((most, name) => Math.max(most, name.length), 0), width / 3);
    const [scale, bottom] = [timeScale(span, left, width), pitch * rows.length];
    const canvas = html("canvas", { role: "img", "aria-label": "Jobs on each node over time", style: `width: ${width}px` });
    [canvas.width, canvas.height] = [width, bottom + AXIS_HEIGHT].map((pixels) => pixels * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const colours = Array.from({ length: 101 }, (_, pct) => useColour(pct));
    const hatch = canvasHatch(pen);
    rows.forEach(({ lanes }, row) => lanes.forEach((jobs, lane) => {
      const height = (pitch > 6 ? pitch - 2 : pitch) / lanes.length;
      for (const job of jobs) {
        pen.fillStyle = job.working == null ? hatch : colours[job.working];
        const [x, length] = [scale.x(job.start), scale.x(job.start + job.elapsed) - scale.x(job.start)];
        pen.fillRect(x, row * pitch + lane * height, length > 4 ? length - 1 : Math.max(length, 1), height > 5 ? height - 1 : height);
      }
    }));
    // These greys read on both backgrounds, so a change of theme needs no redrawing.
    pen.fillStyle = "#8894a040";
    rows.forEach((_, row) => pitch > 6 && pen.fillRect(left, (row + 1) * pitch - 1.5, width, 1));
    Object.assign(pen, { fillStyle: "#76838f", font: "11px system-ui, sans-serif", textAlign: "right" });
    rows.forEach(({ name }, row) => row % Math.ceil(14 / pitch) || pen.fillText(name, left - 8, row * pitch + Math.max(pitch / 2 + 3, 9), left - 8));
    pen.textAlign = "center";
    scale.ticks.forEach(([x, text]) => pen.fillText(text, x, bottom + 15));

    const jobAt = ({ offsetX, offsetY }) => {
      const lanes = rows[Math.floor(offsetY / pitch)]?.lanes ?? [];
      const lane = lanes[Math.floor(((offsetY % pitch) / pitch) * lanes.length)];
      return lane?.find((job) => scale.x(job.start) - 1 <= offsetX && offsetX <= scale.x(job.start + job.elapsed) + 1);
    };
    canvas.onmousemove = (event) => {
      const job = jobAt(event);
      canvas.title = job ? `Job ${job.id} of ${job.user}: ${job.working == null ? "not measured" : `${job.working} % working`}` : "";
      canvas.style.cursor = job ? "pointer" : "";
    };
    canvas.onclick = (event) => jobAt(event) && (location.hash = `job-${jobAt(event).number}`);
    return canvas;
  };
  return responsive(paint);
}

function canvasHatch(pen) {
  const cell = html("canvas", { width: 5, height: 5 });
  const hatcher = Object.assign(cell.getContext("2d"), { strokeStyle: "#8894a0" });
  hatcher.stroke(new Path2D("M0 5L5 0"));
  return pen.createPattern(cell, "repeat");
}

/** Each column is as for `table`, with the job's field to sort by. */
function jobColumns(jobs, zone) {
  /** @type {Array<[string, Function, boolean, string]>} */
  const columns = [
    ["Job", (job) => html("a", { href: `#job-${job.number}` }, job.id), false, "number"],
    ["Name", (job) => html("bdi", {}, job.name), false, "name"],
    ["User", (job) => job.user, false, "user"],
    ["Account", (job) => job.account, false, "account"],
    ["Start", (job) => (job.start == null ? unknown() : dateTime(job.start, zone).slice(0, 16)), false, "start"],
    ["Elapsed", (job) => duration(job.elapsed), true, "elapsed"],
    ["GPUs", (job) => figure(job.gpus), true, "gpus"],
    ["Working", (job) => percent(job.working), true, "working"],
    ["GPU-h wasted", (job) => figure(job.wasted && job.wasted / 3600), true, "wasted"],
    ["Verdict", (job) => html("span", { class: `badge ${job.verdict}` }, spaced(job.verdict)), false, "verdict"],
    ["Labels", (job) => html("bdi", {}, job.labels), false, "labels"],
  ];
  return columns.filter(([, , , key]) => !["name", "account", "labels"].includes(key) || jobs.some((job) => job[key]));
}

function jobsCard(jobs, site) {
  const view = { key: "wasted", falling: true, page: 0, found: jobs };
  const columns = jobColumns(jobs, site.zone);
  const [body, count] = [html("tbody"), html("span", { class: "soft", id: "count" })];
  const search = html("input", { type: "search", placeholder: "Search jobs, users, accounts, labels, nodes", "aria-label": "Search", oninput: sift });
  const options = VERDICTS.map((name) => html("option", { value: name }, spaced(name)));
  const verdict = html("select", { "aria-label": "Verdict", onchange: sift }, html("option", { value: "" }, "any verdict"), options);
  const [back, next] = [-1, 1].map((step) => html("button", { onclick: () => show(view.page + step) }, step < 0 ? "Previous" : "Next"));
  const headings = columns.map(([heading, , isNumber, key]) => {
    const onclick = () => {
      Object.assign(view, { key, falling: view.key === key ? !view.falling : isNumber });
      sift();
    };
    return html("th", { class: isNumber ? "number" : null }, html("button", { onclick }, heading));
  });

  function sift() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (job) => (job.text ??= [job.id, job.name, job.user, job.account, job.labels, ...job.nodes.map((place) => site.nodes[place])].join(" ").toLowerCase());
    view.found = jobs.filter((job) => (!verdict.value || job.verdict === verdict.value) && words.every((word) => text(job).includes(word)));
    const [key, sign] = [view.key, view.falling ? -1 : 1];
    // The unknown stays last, whichever way the rest runs.
    view.found.sort((a, b) => Number(a[key] == null) - Number(b[key] == null) || sign * (Number(a[key] > b[key]) - Number(a[key] < b[key])));
    headings.forEach((th, nth) => (th.ariaSort = columns[nth][3] === key ? (view.falling ? "descending" : "ascending") : null));
    show(0);
  }

  function show(page) {
    const first = (view.page = page) * ROWS_ON_A_PAGE;
    const shown = view.found.slice(first, first + ROWS_ON_A_PAGE);
    body.replaceChildren(...tableRows(columns, shown));
    count.textContent = shown.length > 0 ? `${first + 1} to ${first + shown.length} of ${plural(view.found.length, "job")}` : "No job matches.";
    [back.disabled, next.disabled] = [page === 0, first + shown.length === view.found.length];
  }

  sift();
  return card("Jobs with GPUs", null,
    html("div", { class: "controls" }, search, verdict),
    html("div", { class: "scroll" }, html("table", { id: "jobs" }, html("thead", {}, html("tr", {}, headings)), body)),
    html("div", { class: "controls" }, back, next, count));
}
