// Keeps a live page up to date, and says truly whether it does.

const ANSWER_LIMIT_MS = 20000;

const live = {
  main: document.querySelector("main"),
  status: html("span", { role: "status" }),
  button: html("button", { onclick: () => pause(!live.isPaused) }, "Pause"),
  isPaused: false,
  /** The number of the latest request, since an earlier one may be answered later. */
  asked: 0,
  timer: 0,
};

/**
 * @param {string} state Its class.
 * @param {string} text
 */
function say(state, text) {
  const box = document.getElementById("live");
  [box.className, box.hidden] = [state, !live.main.dataset.refreshSecs && state === "following"];
  if (live.status.textContent !== text) live.status.textContent = text;
}

/** @param {boolean} isPaused */
function pause(isPaused) {
  [live.isPaused, live.button.textContent] = [isPaused, isPaused ? "Resume" : "Pause"];
  live.asked++;
  if (isPaused) say("paused", `Paused since ${live.main.dataset.time}`);
  else follow();
}

/**
 * A proxy or the portal answers this header with a refusal, and not with its log-in page.
 * @returns {Promise<{url: string, page: Document} | null>}
 */
async function fetchAgain() {
  try {
    const answer = await fetch(location.href, { headers: { "X-Requested-With": "XMLHttpRequest" }, signal: AbortSignal.timeout(ANSWER_LIMIT_MS) });
    return answer.ok ? { url: answer.url, page: new DOMParser().parseFromString(await answer.text(), "text/html") } : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const asked = ++live.asked;
  const answer = await fetchAgain();
  if (asked !== live.asked) return;
  const fresh = /** @type {HTMLElement} */ (answer?.page.querySelector("main[data-time]"));
  if (!fresh) return say("cut-off", `Not updated since ${live.main.dataset.time}. Load the page again if this stays.`);
  if (new URL(answer.url).pathname !== location.pathname) return location.replace(answer.url);
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  enliven(document.adoptNode(fresh));
  const [{ refreshSecs }, isLeftOld] = [{ ...live.main.dataset }, update(live.main, fresh)];
  // The page may have stopped being live, and what was left old must still follow.
  if (isLeftOld && refreshSecs) live.main.dataset.refreshSecs = refreshSecs;
  // A row that has moved has lost the focus.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  update(document.querySelector("footer"), answer.page.querySelector("footer"));
  document.title = answer.page.title;
  if (live.isPaused) say("paused", `Paused since ${live.main.dataset.time}`);
  else if (isLeftOld) say("paused", "Paused where you have selected");
  else say("following", "Live");
}

function followLater() {
  clearTimeout(live.timer);
  const secs = Number(live.main.dataset.refreshSecs);
  if (secs > 0) live.timer = setTimeout(follow, secs * 1000);
}

async function follow() {
  if (!live.main.dataset.refreshSecs || live.isPaused || document.hidden) return;
  await refresh().catch(() => say("cut-off", `Not updated since ${live.main.dataset.time}. Load the page again.`));
  followLater();
}

document.addEventListener("zoom", (/** @type {CustomEvent} */ { target, detail }) => {
  if (!(/** @type {Element} */ (target).closest("[data-chart=job], [data-chart=jobsOnNode]"))) return;
  const url = new URL(location.href);
  for (const [name, time] of [["zoom_from", detail?.start], ["zoom_to", detail?.end]]) {
    if (time == null) url.searchParams.delete(name);
    else url.searchParams.set(name, time);
  }
  history.replaceState(null, "", url);
  refresh();
});

/** The forms that are on their way. A second click must not send one again. */
const sent = new Set();
document.addEventListener("submit", (event) => {
  if (sent.has(event.target)) event.preventDefault();
  else if (/** @type {HTMLFormElement} */ (event.target).method === "post") sent.add(event.target);
});

// Back may bring a page as it was hours ago.
addEventListener("pageshow", ({ persisted }) => {
  sent.clear();
  if (persisted) follow();
});
document.addEventListener("visibilitychange", follow);
document.body.append(hatchPattern());
document.getElementById("live").append(live.status, live.button);
enliven(live.main);
say("following", "Live");
followLater();
