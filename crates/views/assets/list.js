// The review's list of jobs. Its search, filter, order and page are kept in the address.

const ROWS_ON_A_PAGE = 25;
const ON_A_PHONE = ["id", "user", "wasted", "verdict"];
const USUAL_ORDER = "-wasted";
const SEARCH_FIELD = /^(user|account|program|node):(.+)/;
const LIKE_AN_ID = /^\d+([_+]\d+)?$/;

/**
 * @typedef {{id: string, name: ?string, user: string, account: ?string, labels: string, program: string, start: ?number,
 *   verdict: string, above: string[], nodes: number[], idRepeats?: boolean, words?: Set<string>, text?: string}} Job
 */

/** @returns {URLSearchParams} */
const address = () => new URLSearchParams(location.hash.slice(1));

/**
 * @param {Object<string, string>} parts
 * @returns {string}
 */
const hashOf = (parts) => `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;

/**
 * A job that was requeued has several rows, which its start tells apart.
 * @param {Job} job
 * @returns {string}
 */
const jobHash = (job) => hashOf({ job: job.id, start: job.idRepeats ? String(job.start) : "" });

/**
 * @param {string} field One of those in SEARCH_FIELD.
 * @param {string} name
 * @returns {HTMLElement}
 */
const searchLink = (field, name) => html("a", { href: hashOf({ q: `${field}:${name}` }) }, name);

/**
 * Gives a job all the words that find it exactly, and the text in which a part of a word is looked for.
 * @param {Job} job
 * @param {string[]} nodeNames
 */
function indexJob(job, nodeNames) {
  const fields = [["user", job.user || "(unknown)"], ["account", job.account ?? "(unknown)"], ["program", job.program],
    ...job.above.map((name) => ["account", name]), ...job.program.split("+").map((name) => ["program", name]), ...job.nodes.map((place) => ["node", nodeNames[place]])];
  const names = [job.id, job.id.split(/[_+]/)[0], job.name ?? "", ...job.labels.split(" "), ...fields.map(([, name]) => name)];
  job.text = names.join(" ").toLowerCase();
  job.words = new Set([...names, ...fields.map((field) => field.join(":"))].map((word) => word.toLowerCase()));
}

/**
 * Every word must fit. One that is some job's whole name fits only that name, and of several ids any one will do.
 * @template {Job} T
 * @param {T[]} jobs
 * @param {string} query
 * @param {string[]} nodeNames
 * @returns {T[]}
 */
function searchJobs(jobs, query, nodeNames) {
  const words = query.toLowerCase().split(/[\s,;]+/).filter(Boolean);
  if (words.length === 0) return [...jobs];
  jobs.forEach((job) => job.words ?? indexJob(job, nodeNames));
  const named = jobs.filter((job) => words.length > 1 && job.name?.toLowerCase() === query.trim().toLowerCase());
  if (named.length > 0) return named;
  const numbers = new Set(words.filter((word) => LIKE_AN_ID.test(word)));
  const ids = numbers.size > 1 ? numbers : new Set();
  const tests = words.filter((word) => !ids.has(word)).map((word) =>
    SEARCH_FIELD.test(word) || jobs.some((job) => job.words.has(word)) ? (job) => job.words.has(word) : (job) => job.text.includes(word));
  const isListed = (job) => ids.size === 0 || ids.has(job.id) || ids.has(job.id.split(/[_+]/)[0]);
  return jobs.filter((job) => isListed(job) && tests.every((fits) => fits(job)));
}

/** Each column is as for `table`, with the job's field to sort by. */
function jobColumns(jobs, zone) {
  /** @type {Array<[string, Function, boolean, string]>} */
  const columns = [
    ["Job", (job) => html("a", { href: jobHash(job) }, job.id), false, "id"],
    ["Name", (job) => html("bdi", {}, job.name), false, "name"],
    ["User", (job) => job.user, false, "user"],
    ["Account", (job) => job.account, false, "account"],
    ["Start", (job) => (job.start == null ? unknown() : dateTime(job.start, zone).slice(0, 16)), false, "start"],
    ["Elapsed", (job) => duration(job.elapsed), true, "elapsed"],
    ["GPUs", (job) => figure(job.gpus), true, "gpus"],
    ["Working", (job) => percent(job.working), true, "working"],
    ["GPU-h wasted", (job) => figure(job.wasted), true, "wasted"],
    ["Verdict", (job) => html("span", { class: `badge ${job.outcome[0]}` }, job.outcome[1]), false, "verdict"],
    ["Labels", (job) => html("bdi", {}, job.labels), false, "labels"],
  ];
  return columns.filter(([, , , key]) => !["name", "account", "labels"].includes(key) || jobs.some((job) => job[key]));
}

/**
 * @param {string} order A field's name, with a minus before it for a falling order.
 * @returns {(a: Job, b: Job) => number}
 */
function inOrder(order) {
  const [key, sign] = order.startsWith("-") ? [order.slice(1), -1] : [order, 1];
  const compare = (a, b) => (typeof a === "string" ? byName(a, b) : a - b);
  // The unknown stays last, whichever way the rest runs.
  return (a, b) => Number(a[key] == null) - Number(b[key] == null) || sign * compare(a[key], b[key]) || 0;
}

/**
 * @param {Job[]} jobs
 * @param {{nodes: string[], verdicts: string[], zone: {offset: number}}} site
 * @returns {{element: HTMLElement, follow: () => void}} `follow` makes the list show what the address says.
 */
function jobList(jobs, site) {
  const view = { order: USUAL_ORDER, page: 0, found: jobs };
  const columns = jobColumns(jobs, site.zone);
  const [body, count] = [html("tbody"), html("span", { class: "soft", id: "count", role: "status" })];
  const placeholder = "Search ids, names, users, accounts, programs, labels, nodes";
  const search = html("input", { type: "search", placeholder, "aria-label": "Search", oninput: () => sift(0) });
  const options = site.verdicts.filter((name) => name !== "no_gpu").map((name) => html("option", { value: name }, spaced(name)));
  const verdict = html("select", { "aria-label": "Verdict", onchange: () => sift(0) }, html("option", { value: "" }, "any verdict"), options);
  const [back, next] = [-1, 1].map((step) => html("button", { onclick: () => show(view.page + step) }, step < 0 ? "Previous" : "Next"));
  const headings = columns.map(([heading, , isNumber, key]) => {
    const [first, second] = isNumber ? [`-${key}`, key] : [key, `-${key}`];
    const onclick = () => {
      view.order = view.order === first ? second : first;
      sift(0);
    };
    return html("th", { class: isNumber ? "number" : null }, html("button", { onclick }, heading));
  });
  const markWide = (cells) => [...cells].forEach((cell, nth) => cell.classList.toggle("wide", !ON_A_PHONE.includes(columns[nth][3])));
  markWide(headings);

  /** @param {number} page */
  function sift(page) {
    view.found = searchJobs(jobs, search.value, site.nodes).filter((job) => !verdict.value || job.verdict === verdict.value);
    view.found.sort(inOrder(view.order));
    headings.forEach((th, nth) => (th.ariaSort = { [columns[nth][3]]: "ascending", [`-${columns[nth][3]}`]: "descending" }[view.order] ?? null));
    show(page);
  }

  /** @param {number} page */
  function show(page) {
    view.page = Math.max(Math.min(page, Math.ceil(view.found.length / ROWS_ON_A_PAGE) - 1), 0);
    const first = view.page * ROWS_ON_A_PAGE;
    const shown = view.found.slice(first, first + ROWS_ON_A_PAGE);
    body.replaceChildren(...tableRows(columns, shown));
    [...body.children].forEach((row) => markWide(row.children));
    count.textContent = shown.length > 0 ? `${first + 1} to ${first + shown.length} of ${plural(view.found.length, "job")}` : "No job matches.";
    [back.disabled, next.disabled] = [first === 0, first + shown.length === view.found.length];
    const sort = view.order === USUAL_ORDER ? "" : view.order;
    history.replaceState(null, "", hashOf({ q: search.value, verdict: verdict.value, sort, page: first > 0 ? String(view.page + 1) : "" }));
  }

  function follow() {
    const asked = address();
    search.value = asked.get("q") ?? "";
    verdict.value = site.verdicts.find((name) => name === asked.get("verdict")) ?? "";
    view.order = columns.some(([, , , key]) => [key, `-${key}`].includes(asked.get("sort"))) ? asked.get("sort") : USUAL_ORDER;
    sift((parseInt(asked.get("page")) || 1) - 1);
  }

  const element = card("Jobs with GPUs", null,
    html("div", { class: "controls" }, search, verdict),
    html("div", { class: "scroll" }, html("table", { id: "jobs" }, html("thead", {}, html("tr", {}, headings)), body)),
    html("div", { class: "controls" }, back, next, count));
  return { element, follow };
}
