// Enhances the dashboard's charts, filters and findings. Every page works without it.

/** The parameters that choose a time, all of which a new range replaces. */
const OF_TIME = ["days", "last", "from", "to", "by", "day", "week", "hour", "minute", "offset"];
const KEYS_HELP = "Arrow keys read it. Shift and an arrow selects a range. Enter opens it.";
const TYPING_PAUSE_MS = 150;

/**
 * Opens this page for the time from one of a chart's periods to another.
 * @param {SVGElement[]} periods In order of time.
 */
function openRange(periods) {
  const url = new URL(location.href);
  for (const name of OF_TIME) url.searchParams.delete(name);
  url.searchParams.set("from", periods[0]?.dataset.from ?? "");
  url.searchParams.set("to", periods.at(-1)?.dataset.to ?? "");
  url.hash = "";
  location.assign(url);
}

/**
 * Gives a chart a readout on hover and focus, and lets a drag or the keyboard select a range.
 * @param {HTMLElement} chart
 */
function enhanceChart(chart) {
  const periods = [.../** @type {NodeListOf<SVGElement>} */ (chart.querySelectorAll(".period"))];
  // The readout takes the place of the browser's own tooltips.
  const texts = periods.map((period) => period.querySelector("title")?.textContent ?? "");
  for (const title of chart.querySelectorAll("title")) title.remove();
  const readout = Object.assign(document.createElement("p"), {
    className: "readout",
    role: "status",
  });
  Object.assign(chart, {
    tabIndex: 0,
    role: "application",
    ariaLabel: `${chart.ariaLabel}. ${KEYS_HELP}`,
  });
  chart.append(readout);

  let current = periods.length - 1;
  /** @type {number | undefined} Where the selection began, if there is one. */
  let anchor;
  const selected = () =>
    periods.slice(Math.min(anchor ?? current, current), Math.max(anchor ?? current, current) + 1);

  /** @param {number} place */
  function moveTo(place) {
    current = Math.max(0, Math.min(periods.length - 1, place));
    const chosen = new Set(selected());
    for (const period of periods) period.classList.toggle("chosen", chosen.has(period));
    readout.textContent = texts[current] ?? "";
    // It stands on the side of the period that has more room.
    const [before, after] = [current, periods.length - 1 - current].map(
      (it) => (100 * (it + 1)) / periods.length,
    );
    const isOnTheLeft = 2 * current >= periods.length;
    readout.style.left = isOnTheLeft ? "" : `calc(${before}% + 8px)`;
    readout.style.right = isOnTheLeft ? `calc(${after}% + 8px)` : "";
  }

  function clear() {
    anchor = undefined;
    readout.textContent = "";
    for (const period of periods) period.classList.remove("chosen");
  }

  /** @param {PointerEvent} event */
  function placeOf(event) {
    const { left, width } = chart.getBoundingClientRect();
    return Math.floor((periods.length * (event.clientX - left)) / width);
  }

  chart.addEventListener("dragstart", (event) => event.preventDefault());
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    moveTo(placeOf(event));
    anchor = current;
  });
  chart.addEventListener("pointermove", (event) => {
    moveTo(placeOf(event));
    // A drag may end outside the chart. A click is left to the period's own link.
    if (event.buttons === 1 && selected().length > 1) chart.setPointerCapture(event.pointerId);
  });
  chart.addEventListener("pointerup", () => {
    if (selected().length > 1) openRange(selected());
    anchor = undefined;
  });
  chart.addEventListener("focus", () => moveTo(current));
  for (const name of ["pointerleave", "pointercancel", "blur"]) chart.addEventListener(name, clear);
  chart.addEventListener("keydown", (event) => {
    const steps = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: periods.length };
    const place = new Map(Object.entries(steps)).get(event.key);
    if (event.key === "Enter") openRange(selected());
    if (event.key === "Escape") clear();
    if (place === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    anchor = event.shiftKey ? (anchor ?? current) : undefined;
    moveTo(place);
  });
}

/**
 * Offers the values that the calls have, as a field is typed in.
 * @param {HTMLInputElement} input
 * @param {string} source The URL that gives them.
 */
function suggestValues(input, source) {
  const list = Object.assign(document.createElement("datalist"), { id: `values-of-${input.name}` });
  input.form?.append(list);
  input.setAttribute("list", list.id);
  input.autocomplete = "off";

  async function refresh() {
    const [url, typed] = [new URL(source, location.href), input.value];
    url.searchParams.set("field", input.name);
    url.searchParams.set("q", typed);
    // The field works without suggestions, so a failure is not shown.
    const response = await fetch(url).catch(() => undefined);
    /** @type {string[]} */
    const values = response?.ok ? await response.json() : [];
    if (typed === input.value) list.replaceChildren(...values.map((it) => new Option("", it)));
  }

  let timer = 0;
  function refreshSoon() {
    clearTimeout(timer);
    timer = setTimeout(() => input === document.activeElement && refresh(), TYPING_PAUSE_MS);
  }
  input.addEventListener("focus", refreshSoon);
  input.addEventListener("input", refreshSoon);
}

/**
 * Closes the form of filters on Escape, or when Tab leaves it, and keeps empty fields out of the URL.
 * @param {HTMLDetailsElement} filter
 * @param {HTMLFormElement} form
 */
function enhanceFilter(filter, form) {
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || !filter.open) return;
    filter.open = false;
    filter.querySelector("summary")?.focus();
  });
  document.addEventListener("keyup", (event) => {
    if (event.key === "Tab" && !filter.contains(document.activeElement)) filter.open = false;
  });
  form.addEventListener("formdata", ({ formData }) => {
    // An empty server means all servers.
    const empty = [...formData].filter(([name, value]) => value === "" && name !== "server");
    for (const [name] of empty) formData.delete(name);
  });
  for (const input of form.querySelectorAll("input")) {
    if ("suggests" in input.dataset) suggestValues(input, form.dataset.suggestions ?? "");
  }
}

/**
 * Puts the findings in place of the link to them. If they cannot be fetched, the link stays.
 * @param {HTMLAnchorElement} link
 */
async function loadFindings(link) {
  const label = link.textContent;
  link.textContent = "Looking for what needs attention…";
  const response = await fetch(link.href).catch(() => undefined);
  const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
  const found = page.querySelector("#findings");
  link.textContent = label;
  if (found) link.closest("#findings")?.replaceChildren(...found.childNodes);
}

const deferred = document.querySelector(".deferred");
if (deferred instanceof HTMLAnchorElement) loadFindings(deferred);
for (const chart of document.querySelectorAll(".chart")) {
  if (chart instanceof HTMLElement) enhanceChart(chart);
}
const filter = document.querySelector(".filter");
const form = filter?.querySelector("form");
if (filter instanceof HTMLDetailsElement && form) enhanceFilter(filter, form);
