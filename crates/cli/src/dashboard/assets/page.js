// Keeps the page current. The server makes all the HTML; this asks for it again, and puts in what has changed.

const PERIOD_MS = 1000;
const DEADLINE_MS = 10_000;
/** A page that is slow to make is asked for less often, so that this takes a small share of the machine. */
const REST_FACTOR = 4;

/** The ETag of what is shown. */
let shownTag = "";
/** Counts the requests, so that an answer that a later one has overtaken is dropped. */
let latestRequest = 0;
let timer = 0;

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  const [request, began] = [++latestRequest, performance.now()];
  const answer = await ask().catch(() => undefined);
  if (request !== latestRequest) return;

  const shown = document.getElementById("page");
  const next = answer?.html && new DOMParser().parseFromString(answer.html, "text/html").getElementById("page");
  if (shown && next) {
    showAges(next);
    morph(shown, next);
    shownTag = answer.tag;
  }
  showAges(document.body);
  document.getElementById("lost")?.toggleAttribute("hidden", answer !== undefined);
  const pause = Math.min(DEADLINE_MS, Math.max(PERIOD_MS, REST_FACTOR * (performance.now() - began)));
  if (!document.hidden) timer = setTimeout(refresh, pause);
}

/** @returns {Promise<{tag: string, html: string}>} The HTML is empty if nothing has changed. */
async function ask() {
  const headers = { "If-None-Match": shownTag };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(DEADLINE_MS) });
  if (!response.ok && response.status !== 304) throw new Error(`HTTP ${response.status}`);
  return { tag: response.headers.get("ETag") ?? "", html: await response.text() };
}

/**
 * Makes `shown` equal to `next` with few changes, so that focus, scrolling and selected text survive.
 * @param {ChildNode} shown
 * @param {ChildNode} next
 * @returns {void}
 */
function morph(shown, next) {
  if (shown.isEqualNode(next)) return;
  if (!(shown instanceof Element && next instanceof Element) || shown.tagName !== next.tagName) {
    shown.replaceWith(next);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!next.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [old, wanted] = [[...shown.childNodes], [...next.childNodes]];
  old.slice(wanted.length).forEach((child) => child.remove());
  wanted.forEach((child, index) => (old[index] ? morph(old[index], child) : shown.append(child)));
}

/**
 * @param {Element} root
 * @returns {void}
 */
function showAges(root) {
  for (const time of root.querySelectorAll("time")) {
    const text = `${span((Date.now() - Date.parse(time.dateTime)) / 1000)} ago`;
    if (time.textContent !== text) time.textContent = text;
  }
}

/**
 * As `drover status` writes it.
 * @param {number} seconds
 * @returns {string}
 */
function span(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86_400)}d`;
}

/** @returns {Promise<void>} */
function followAddress() {
  const search = document.querySelector("input");
  if (search) search.value = new URLSearchParams(location.search).get("search") ?? "";
  return refresh();
}

// Links work without this, but would lose the place in a long grid.
document.addEventListener("click", async (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  await followAddress();
  document.getElementById("detail")?.focus({ preventScroll: true });
});

document.addEventListener("input", (event) => {
  if (!(event.target instanceof HTMLInputElement)) return;
  const address = new URL(location.href);
  address.searchParams.set("search", event.target.value);
  history.replaceState(null, "", address);
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.getElementById("close")?.click();
});
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("visibilitychange", refresh);
window.addEventListener("popstate", followAddress);
showAges(document.body);
refresh();
