// Jobs as blocks on their nodes.

/**
 * Puts things into as few lanes as keeps them from overlapping.
 * @template T
 * @param {T[]} byStart
 * @param {(thing: T) => number[]} ends Gives its start and its end.
 * @returns {T[][]}
 */
function inLanes(byStart, ends) {
  const lanes = [];
  for (const thing of byStart) {
    const free = lanes.find((lane) => ends(lane.at(-1))[1] <= ends(thing)[0]);
    if (free) free.push(thing);
    else lanes.push([thing]);
  }
  return lanes;
}

/** For each node in the order of the names, its jobs in lanes. */
function nodeRows(names, jobsByStart) {
  const jobsOf = names.map(() => []);
  jobsByStart.forEach((job) => job.nodes.forEach((node) => jobsOf[node].push(job)));
  const row = (name, node) => ({ name, lanes: inLanes(jobsOf[node], (job) => [job.start, job.start + job.elapsed]) });
  return names.map(row).sort((a, b) => byName(a.name, b.name));
}

/** On a canvas, since there can be a hundred thousand blocks. `linkOf` gives a job's address. */
function nodeChart(names, jobsByStart, span, linkOf) {
  const rows = nodeRows(names, jobsByStart);
  const pitch = rows.length === 1 ? 120 : Math.min(Math.max(640 / rows.length, 0.25), 36);
  const line = html("p", { class: "soft readout", role: "status" });
  const describe = (job) => `Job ${job.id} of ${job.user}, from ${dateTime(job.start, span.zone)}: ${job.working == null ? "not measured" : `${job.working} % working`}`;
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
      if (job) line.textContent = describe(job);
      canvas.style.cursor = job ? "pointer" : "";
    };
    canvas.onclick = (event) => jobAt(event) && location.assign(linkOf(jobAt(event)));
    return canvas;
  };
  let chosen = -1;
  const onkeydown = (event) => {
    if (event.key === "Enter" && chosen >= 0) location.assign(linkOf(jobsByStart[chosen]));
    const next = { ArrowRight: chosen + 1, ArrowLeft: chosen - 1, Home: 0, End: jobsByStart.length - 1 }[event.key];
    if (!jobsByStart[next] || event.altKey) return;
    event.preventDefault();
    line.textContent = describe(jobsByStart[(chosen = next)]);
  };
  const label = "Jobs on nodes. The left and right arrow keys go through them, and Enter opens one.";
  return html("div", { class: "readable", tabindex: 0, role: "group", "aria-label": label, onkeydown }, responsive(paint), line);
}

function canvasHatch(pen) {
  const cell = html("canvas", { width: 5, height: 5 });
  const hatcher = Object.assign(cell.getContext("2d"), { strokeStyle: "#8894a0" });
  hatcher.stroke(new Path2D("M0 5L5 0"));
  return pen.createPattern(cell, "repeat");
}
