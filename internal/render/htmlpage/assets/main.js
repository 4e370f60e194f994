// @ts-check
// Reads the data that is embedded in the page, and draws each part of the page from it.

/**
 * These mirror the Go types in data.go and data_workloads.go, where their fields are described.
 * @typedef {{kind: string, namespace?: string, name: string}} Ref
 * @typedef {{requested?: number, used?: number, limit?: number}} NodeLoad
 * @typedef {{
 *   name: string, pool: string, cost: number, reason?: string,
 *   today: NodeLoad[], after?: NodeLoad[], retired?: boolean, added?: boolean, moves?: [string, string][],
 * }} NodeData
 * @typedef {{top: number, mean: string, peak: string}} Trace
 * @typedef {{
 *   name: string, type: string, old: number[][], new: number[][], reason?: string,
 *   kills?: number, killed?: Record<number, number>, traces: (Trace | null)[],
 * }} Container
 * @typedef {{today: number, planned: number, new: number, kinds: string[]}} Incidents
 * @typedef {{title: string, hint: string, text: string}} Edit
 * @typedef {Ref & {
 *   class: string, pods: number, team?: string, money?: number, incidents?: Incidents,
 *   containers: Container[], edits?: Edit[], notes?: string[],
 * }} Workload
 * @typedef {{rule: string, severity: string, object: Ref, message: string, fix: string}} Finding
 * @typedef {{
 *   rule: string, object?: Ref, message: string, fix?: string, nodes: string[], monthlyCost: number, monthlySaving?: number,
 * }} Blocker
 * @typedef {{reach: number, factor: number, overloaded: number, monthlyCost: number}} Trial
 * @typedef {{reach: number, factor: number, tolerated: number, curve?: Trial[]}} Margin
 * @typedef {{
 *   at: number, kind: string, namespace: string, subject: string, cause: string, workload?: Ref,
 *   planned: boolean, incident: boolean, new: boolean,
 * }} TimelineEvent
 * @typedef {{
 *   currency: string, planned: boolean, from: number, each: number,
 *   nodes?: NodeData[], workloads?: Workload[], findings?: Finding[], blockers?: Blocker[],
 *   backtest?: {cpu?: Margin, memory?: Margin},
 *   timeline?: {dated: boolean, from: number, to: number, events: TimelineEvent[], omitted: number, subject: string},
 * }} Data
 */

/**
 * readData decodes the JSON in the #data element, which is gzipped and in base64.
 * @returns {Promise<Data>}
 */
function readData() {
  const text = atob(find("#data").textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * storedTheme saves a theme if it is given one, and returns the saved theme. A browser may forbid storage, as for a page in a mail.
 * @param {string} [theme]
 */
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("plimsoll-theme", theme);
    return localStorage.getItem("plimsoll-theme");
  } catch {
    return null;
  }
}

/** enableThemeToggle shows the button that switches between the light and the dark theme, and restores the last choice. */
function enableThemeToggle() {
  const toggle = find("#theme");
  const saved = storedTheme();
  toggle.hidden = false;
  toggle.ariaPressed = String(saved ? saved === "dark" : matchMedia("(prefers-color-scheme: dark)").matches);
  if (saved) document.documentElement.dataset.theme = saved;
  toggle.addEventListener("click", () => {
    toggle.ariaPressed = String(toggle.ariaPressed !== "true");
    document.documentElement.dataset.theme = toggle.ariaPressed === "true" ? "dark" : "light";
    storedTheme(document.documentElement.dataset.theme);
  });
}

/**
 * draw loads each element that has a data-part attribute, shows the sections that have content, and links to them in the header.
 * @param {Data} data
 */
function draw(data) {
  const parts = {
    map: nodeCharts,
    nodes: nodeList,
    curves: marginCharts,
    timeline,
    workloads: workloadList,
    blockers: blockerList,
    findings: findingList,
  };
  for (const [name, make] of Object.entries(parts)) {
    const place = document.querySelector(`[data-part="${name}"]`);
    const children = place ? make(data) : [];
    if (place && children.length > 0) populate(place, {}, children).closest("section")?.removeAttribute("hidden");
  }
  for (const section of document.querySelectorAll("section[data-title]:not([hidden])")) {
    find("nav").append(html("a", { href: `#${section.id}` }, section.getAttribute("data-title")));
  }
  find("#unready").remove();
  document.getElementById(location.hash.slice(1).split("?")[0])?.scrollIntoView();
  dispatchEvent(new Event("drawn"));
}

find("#unready").textContent = "Drawing…";
enableThemeToggle();
readData().then(draw);
