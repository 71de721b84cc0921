// Tables that a script draws. A click on a heading sorts them.

/** @type {Object<string, number>} */
const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, kWh: 1000, min: 60, h: 3600, d: 86400 };

/** Each column is its heading, its cell for an item, and whether that is a number. */
const tableRows = (columns, items) =>
  items.map((item) =>
    html("tr", {}, columns.map(([, cell, isNumber]) => html("td", { class: isNumber ? "number" : null }, cell(item)))));

function table(columns, items) {
  const onclick = ({ target }) => {
    const th = target.closest("th");
    const first = th.matches(".number") ? "descending" : "ascending";
    sortTable(th, th.ariaSort === first ? { ascending: "descending", descending: "ascending" }[first] : first);
  };
  const headings = columns.map(([heading, , isNumber]) => html("th", { class: isNumber ? "number" : null }, items.length > 1 ? html("button", { onclick }, heading) : heading));
  const parts = [html("thead", {}, html("tr", {}, headings)), html("tbody", {}, tableRows(columns, items))];
  return html("div", { class: "scroll", tabindex: 0 }, html("table", {}, parts));
}

/**
 * Reads a figure as a cell shows it, such as `1-02:00:00`, `2 h 5 min` or `1,200 MiB`.
 * @param {string} text
 * @returns {?number}
 */
function amountIn(text) {
  const clock = /^(?:(\d+)-)?(\d+):(\d\d):(\d\d)$/.exec(text);
  if (clock) return [86400, 3600, 60, 1].reduce((sum, secs, nth) => sum + secs * Number(clock[nth + 1] ?? 0), 0);
  const amounts = [...text.replaceAll(",", "").matchAll(/(-?[\d.]+) ?([A-Za-z]*)/g)];
  return amounts.length > 0 ? amounts.reduce((sum, [, number, unit]) => sum + Number(number) * (UNITS[unit] ?? 1), 0) : null;
}

/**
 * The unknown stays last, whichever way the rest runs.
 * @param {HTMLTableCellElement} th
 * @param {string} way
 */
function sortTable(th, way) {
  const [body, sign] = [th.closest("table").tBodies[0], way === "descending" ? -1 : 1];
  const text = (/** @type {HTMLTableRowElement} */ row) => row.cells[th.cellIndex].textContent;
  const isUnknown = (/** @type {HTMLTableRowElement} */ row) => Number(text(row) === "" || row.cells[th.cellIndex].querySelector(".missing") != null);
  const rising = (/** @type {string} */ a, /** @type {string} */ b) => (th.matches(".number") ? amountIn(a) - amountIn(b) : byName(a, b));
  body.append(...[...body.rows].sort((a, b) => isUnknown(a) - isUnknown(b) || sign * rising(text(a), text(b))));
  [...th.parentElement.children].forEach((other) => (other.ariaSort = other === th ? way : null));
}
