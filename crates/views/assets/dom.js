// Builds elements and words figures. Text only ever becomes text nodes, so users' names are never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    // The portal's content policy forbids a style as an attribute.
    else if (name === "style") element.style.cssText = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const card = (title, hint, ...content) =>
  html("section", { class: "card" }, html("h2", {}, title), hint && html("p", { class: "soft" }, hint), content);

const tile = (name, figure, ...rest) =>
  html("div", { class: "card" }, html("p", { class: "soft" }, name), html("p", { class: "big" }, figure), rest);

const unknown = () => html("span", { class: "missing" }, "unknown");

/** Makes a wording say "unknown" for a figure that is absent. */
const known = (word) => (value) => (value == null ? unknown() : word(value));

const digits = (value) =>
  value.toLocaleString("en", value > 0 && value < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: value < 100 ? 1 : 0 });
const figure = known(digits);
const percent = known((value) => `${value} %`);
const size = known((bytes) => (bytes < 2 ** 30 ? `${Math.ceil(bytes / 2 ** 20)} MiB` : `${digits(bytes / 2 ** 30)} GiB`));
const energy = known((joules) => `${digits(joules / 3.6e6)} kWh`);
const plural = (count, thing) => `${digits(count)} ${thing}${count === 1 ? "" : "s"}`;

const duration = known((secs) => {
  const clock = new Date((secs % 86400) * 1000).toISOString().slice(11, 19);
  return secs < 86400 ? clock : `${Math.floor(secs / 86400)}-${clock}`;
});

/** Such as `2026-03-14 09:30:00`, in the cluster's zone. */
const dateTime = (secs, zone) => new Date((secs + zone.offset) * 1000).toJSON()?.slice(0, 19).replace("T", " ") ?? "unknown";

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Each column is its heading, its cell for an item, and whether that is a number. */
const tableRows = (columns, items) =>
  items.map((item) =>
    html("tr", {}, columns.map(([, cell, isNumber]) => html("td", { class: isNumber ? "number" : null }, cell(item)))));

function table(columns, items) {
  const headings = columns.map(([heading, , isNumber]) => html("th", { class: isNumber ? "number" : null }, heading));
  const parts = [html("thead", {}, html("tr", {}, headings)), html("tbody", {}, tableRows(columns, items))];
  return html("div", { class: "scroll", tabindex: 0 }, html("table", {}, parts));
}

/**
 * A line to paste, with a button that copies it where the browser allows that.
 * @param {string} line
 * @returns {HTMLElement}
 */
function copyable(line) {
  const onclick = ({ target }) => navigator.clipboard.writeText(line).then(() => (target.textContent = "Copied"));
  return html("div", { class: "copyable" }, html("code", {}, line), navigator.clipboard && html("button", { onclick, "aria-label": `Copy ${line}` }, "Copy"));
}
