// Makes the page in sight like a newer one, and changes only what differs. So the focus, what is typed, what is open
// and where things are scrolled to all stay.

/** Their handlers belong to one drawing, so they are replaced whole. */
const DRAWN = ".readable, .zoom";
const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";

/** @type {(node: Node) => string} */
const identity = (node) => (node instanceof Element ? `${node.tagName} ${node.id || node.getAttribute("data-key") || node.getAttribute("name") || ""} ${node.matches(DRAWN)}` : node.nodeName);

/**
 * @param {Node} node
 * @returns {boolean}
 */
function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {boolean} Whether something was left old, because the visitor has selected it or is dragging over it.
 */
function update(old, fresh) {
  if (old.hasAttribute("data-chart") && old.getAttribute("data-figures") === fresh.getAttribute("data-figures")) return false;
  if (old.hasAttribute("data-chart") && (old.querySelector(".band") || [...old.querySelectorAll(DRAWN)].some(isSelected))) return true;
  const sorted = /** @type {HTMLTableCellElement} */ (old.matches("table") && old.querySelector("th[aria-sort]:has(button)"));
  if (sorted) sortTable(fresh.querySelectorAll("th")[sorted.cellIndex], sorted.ariaSort);
  const isLeftOld = updateChildren(old, fresh);
  // A chart's figures tell the next update that there is nothing to do, so they wait until all is drawn.
  if (!(isLeftOld && old.hasAttribute("data-chart"))) updateAttributes(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (fresh));
  return isLeftOld;
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function updateAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value == null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {boolean} As for `update`.
 */
function updateChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  old.childNodes.forEach((node) => unpaired.set(identity(node), unpaired.get(identity(node)) ?? []).get(identity(node)).push(node));
  const pairs = [...fresh.childNodes].map((node) => [unpaired.get(identity(node))?.shift(), node]);
  const gone = [...unpaired.values()].flat();
  let isLeftOld = gone.some(isSelected);
  gone.filter((node) => !isSelected(node)).forEach((node) => node.remove());
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    while (gone.includes(next)) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else if (kept && isSelected(kept)) isLeftOld = true;
    else old.insertBefore(kept ?? node, next);
    if (kept) isLeftOld = updateNode(kept, node) || isLeftOld;
  }
  return isLeftOld;
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 * @returns {boolean} As for `update`.
 */
function updateNode(old, fresh) {
  if (old instanceof HTMLElement && old.matches(DRAWN)) return (replaceDrawing(old, /** @type {HTMLElement} */ (fresh)), false);
  if (old instanceof Element) return update(old, /** @type {Element} */ (fresh));
  if (old.nodeValue === fresh.nodeValue) return false;
  if (!isSelected(old)) old.nodeValue = fresh.nodeValue;
  return old.nodeValue !== fresh.nodeValue;
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function replaceDrawing(old, fresh) {
  const focus = [old, ...old.querySelectorAll(FOCUSABLE)].indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const chosen = /** @type {SVGElement} */ (old.querySelector(".chosen"));
  // It has no height until it is drawn, and the page must not jump meanwhile.
  fresh.style.minHeight = `${old.offsetHeight}px`;
  old.replaceWith(fresh);
  /** @type {HTMLElement} */ ([fresh, ...fresh.querySelectorAll(FOCUSABLE)][focus])?.focus({ preventScroll: true });
  queueMicrotask(() => {
    fresh.style.minHeight = "";
    if (chosen) readOut(fresh, sameAs(chosen, fresh));
  });
}

/**
 * Finds the part of a new chart that has the name or the time of a part of the old one.
 * @param {SVGElement} chosen
 * @param {HTMLElement} chart
 * @returns {Element | undefined}
 */
function sameAs(chosen, chart) {
  const parts = /** @type {SVGElement[]} */ ([...chart.querySelectorAll(":has(> title)")]);
  const { name, from } = chosen.dataset;
  if (name) return parts.find((part) => part.dataset.name === name);
  if (!from) return parts.find((part) => part.textContent === chosen.textContent);
  const inRow = parts.filter((part) => part.getAttribute("y") === chosen.getAttribute("y"));
  // A job's steps widen as it goes on, so the time that was first chosen is handed on.
  const time = chosen.dataset.chosenTime ?? from;
  const part = inRow.find(({ dataset }) => Number(time) < Number(dataset.to));
  if (part) part.dataset.chosenTime = time;
  return part;
}
