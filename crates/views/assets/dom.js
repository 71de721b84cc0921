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
  html("section", { class: "card", "data-key": title }, html("h2", {}, title), hint && html("p", { class: "soft" }, hint), content);

/**
 * A card that shows only its title until it is opened. Without content there is none.
 * @param {string} title
 * @param {string} hint Says what is inside.
 * @param {...any} content
 * @returns {HTMLElement | false}
 */
const fold = (title, hint, ...content) =>
  content.flat(Infinity).some(Boolean) &&
  html("details", { class: "card fold", "data-key": title }, html("summary", {}, html("strong", {}, title), html("span", { class: "soft" }, hint)), html("div", { class: "stack" }, content));

const tile = (name, figure, ...rest) =>
  html("div", { class: "card" }, html("p", { class: "soft" }, name), html("p", { class: "big" }, figure), rest);

const unknown = () => html("span", { class: "missing" }, "unknown");

/** Makes a wording say "unknown" for a figure that is absent. */
const known = (word) => (value) => (value == null ? unknown() : word(value));

const digits = (value) =>
  value.toLocaleString("en", value > 0 && value < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: value < 100 ? 1 : 0 });
/** A tiny figure must read neither as none nor as if it mattered. */
const figure = known((value) => (value > 0 && value < 0.005 ? "<0.01" : digits(value < 1 ? Number(value.toFixed(2)) : value)));
const percent = known((value) => `${value} %`);
const size = known((bytes) => (bytes < 2 ** 30 ? `${Math.ceil(bytes / 2 ** 20)} MiB` : `${digits(bytes / 2 ** 30)} GiB`));
const energy = known((joules) => (joules < 3.6e5 ? `${figure(joules / 3600)} Wh` : `${figure(joules / 3.6e6)} kWh`));
const plural = (count, thing) => `${digits(count)} ${thing}${count === 1 ? "" : "s"}`;

const duration = known((secs) => {
  const clock = new Date((secs % 86400) * 1000).toISOString().slice(11, 19);
  return secs < 86400 ? clock : `${Math.floor(secs / 86400)}-${clock}`;
});

/** Such as `2026-03-14 09:30:00`, in the cluster's zone. */
const dateTime = (secs, zone) => new Date((secs + zone.offset) * 1000).toJSON()?.slice(0, 19).replace("T", " ") ?? "unknown";

const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * A line to paste, with a button that copies it where the browser allows that.
 * @param {string} line
 * @returns {HTMLElement}
 */
function copyable(line) {
  const onclick = ({ target }) => navigator.clipboard.writeText(target.previousElementSibling.textContent).then(() => (target.textContent = "Copied"));
  return html("div", { class: "copyable" }, html("code", {}, line), navigator.clipboard && html("button", { onclick, "aria-label": `Copy ${line.split("\n")[0]}` }, "Copy"));
}
