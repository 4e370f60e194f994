// @ts-check
// The charts and the list of nodes, and the list of what keeps nodes from being drained.

/**
 * nodeCharts returns a chart of CPU and one of memory, and a second of each if there is a plan.
 * @param {Data} data
 */
function nodeCharts({ nodes, planned }) {
  if (!nodes) return [];
  const panels = [CPU, MEMORY].map((resource) => {
    // In a small cluster each node has the same place in every chart, so that it can be compared.
    // A large cluster is easier to read with the fullest nodes first.
    const smallCluster = 200;
    const keepOrder = nodes.length <= smallCluster;
    /** @param {(node: NodeData) => NodeLoad | undefined} loadOf */
    const inOrder = (loadOf) =>
      nodes.toSorted((a, b) =>
        keepOrder
          ? placeInChart(a) - placeInChart(b)
          : (loadOf(b)?.requested ?? -1) - (loadOf(a)?.requested ?? -1),
      );
    const loads = nodes.flatMap((node) => [node.today[resource], node.after?.[resource] ?? {}]);
    const highest = loads.reduce((most, load) => Math.max(most, load.requested ?? 0, load.used ?? 0, load.limit ?? 0), 0);
    // The axis has room above the highest bar, and ends between 115% and 200% of allocatable.
    const top = Math.min(2, Math.max(1.15, 1.05 * highest));
    /** @param {string} when @param {(node: NodeData) => NodeLoad | undefined} loadOf */
    const panel = (when, loadOf) => nodeChart(`${RESOURCES[resource]} ${when}`, inOrder(loadOf), loadOf, top, planned && keepOrder);
    return [
      panel("today", (node) => (node.added ? undefined : node.today[resource])),
      planned && panel("with the plan", (node) => node.after?.[resource]),
    ];
  });
  /** @type {Parameters<typeof legend>[0]} */
  const key = [
    ["requested", "M3 0h14v12h-14z", "Requested"],
    ["used", "M7 3h6v9h-6z", "Used at its peak"],
    ["limit", "M3 6h14", "Sum of the limits (a container with no limit adds nothing)"],
  ];
  if (nodes.some((node) => node.retired)) key.push(["retired", "M10 0v12", "Retired"]);
  return [
    html(
      "p",
      {},
      "Each bar is a node. The line at 100% is its allocatable. You pay for what is requested, even when it is not used.",
    ),
    legend(key),
    html("div", { class: "pair" }, ...panels.flat()),
  ];
}

/**
 * placeInChart orders the nodes that stay before those that are retired, and those before the new ones.
 * @param {NodeData} node
 */
function placeInChart(node) {
  if (node.added) return 2;
  return node.retired ? 1 : 0;
}

/**
 * nodeChart draws a bar for each node. A node for which loadOf returns nothing is drawn as retired, unless it is yet to be added.
 * Top is the share of allocatable at the top of the axis.
 * @param {string} title
 * @param {NodeData[]} nodes
 * @param {(node: NodeData) => NodeLoad | undefined} loadOf
 * @param {number} top
 * @param {boolean} grouped is whether the nodes are ordered by placeInChart, so that each group can be named under the bars
 */
function nodeChart(title, nodes, loadOf, top, grouped) {
  const bottom = 162;
  const height = bottom + (grouped ? 24 : 8);
  const left = 44;
  const kept = nodes.flatMap((node) => loadOf(node) ?? []);
  const peaks = kept.flatMap((load) => load.used ?? []);
  const fullest = peaks.reduce((a, b) => Math.max(a, b), 0);
  return chart({
    title,
    height,
    summary: counted(kept.length, "node") + (peaks.length > 0 ? `; the highest use on any node is ${percent(fullest)}` : ""),
    draw(width) {
      const slot = (width - left) / nodes.length;
      const y = scale(0, top, bottom, 8);
      const stops = nodes.map((_, i) => left + (i + 0.5) * slot);
      // The outer bar is the requests, and the inner one the use. Very thin bars have no gap between them.
      const outer = slot < 3 ? slot : Math.min(40, 0.84 * slot);
      const inner = slot < 3 ? slot : 0.45 * outer;
      /** @param {number} x @param {number} barWidth @param {number | undefined} share */
      const bar = (x, barWidth, share) =>
        share ? `M${x - barWidth / 2} ${y(0)}V${y(Math.min(top, share))}h${barWidth}V${y(0)}z` : "";
      /** @param {(x: number, load: NodeLoad) => string} shape */
      const each = (shape) => nodes.map((node, i) => shape(stops[i], loadOf(node) ?? {}));
      const retiredStops = stops.filter((_, i) => !loadOf(nodes[i]) && !nodes[i].added);
      // Only every so many retired nodes get a mark, to keep the marks 5 pixels apart.
      const markEvery = Math.ceil(5 / slot);
      return {
        stops,
        shapes: [
          ...valueAxis(
            [0, 0.5, 1.5, 2].filter((share) => share <= top),
            y,
            left,
            width,
            percent,
          ),
          path(
            "requested",
            each((x, load) => bar(x, outer, load.requested)),
          ),
          path(
            "used",
            each((x, load) => bar(x, inner, load.used)),
          ),
          path(
            "limit",
            each((x, { limit }) => (limit && limit <= top ? `M${x - outer / 2} ${y(limit)}h${outer}` : "")),
          ),
          path(
            "beyond",
            each((x, { limit }) => (limit && limit > top ? `M${x - outer / 2} ${y(top)}h${outer}l${-outer / 2} -6z` : "")),
          ),
          path(
            "retired",
            retiredStops.filter((_, i) => i % markEvery === 0).map((x) => `M${x} ${y(0)}V${y(1)}`),
          ),
          path("line", [`M${left} ${y(1)}H${width}`]),
          label(left - 6, y(1), "100%", "end", "line"),
          ...(grouped ? groupLabels(nodes, stops, slot, bottom + 5) : []),
        ],
        describe(i) {
          const load = loadOf(nodes[i]);
          if (!load && nodes[i].added) return `${nodes[i].name}: the plan adds it.`;
          if (!load) return `${nodes[i].name}: retired, because ${nodes[i].reason}.`;
          const limits = load.limit ? `limits that are set add up to ${percent(load.limit)}` : "no limit known";
          return `${nodes[i].name}: ${percent(load.requested)} requested, ${percent(load.used)} used, ${limits}.`;
        },
      };
    },
  });
}

/**
 * groupLabels draws a line under the nodes that stay, those to retire and those to add, and names each group that is wide enough.
 * @param {NodeData[]} nodes
 * @param {number[]} stops has the middle of each node's bar
 * @param {number} slot is the width for one node
 * @param {number} y
 */
function groupLabels(nodes, stops, slot, y) {
  const leastWidth = 45;
  return ["to keep", "to retire", "to add"].flatMap((name, place) => {
    const own = stops.filter((_, i) => placeInChart(nodes[i]) === place);
    if (own.length === 0) return [];
    const from = own[0] - slot / 2 + 2;
    const to = own[own.length - 1] + slot / 2 - 2;
    const line = path("routine", [`M${from} ${y}H${to}`]);
    return to - from < leastWidth ? [line] : [line, label((from + to) / 2, y + 11, `${own.length} ${name}`, "middle")];
  });
}

/**
 * nodeList returns the table of every node, folded.
 * @param {Data} data
 */
function nodeList({ nodes, planned, currency }) {
  if (!nodes) return [];
  /**
   * shareColumn returns a column with one share of allocatable, today and after the plan.
   * @param {string} title
   * @param {number} resource
   * @param {keyof NodeLoad} field
   * @param {string} style
   * @returns {Column<NodeData>}
   */
  const shareColumn = (title, resource, field, style = "") => ({
    title,
    style: `number ${style}`,
    key: (node) => node.today[resource][field] ?? -1,
    cell: (node) => percent(node.today[resource][field]) + (node.after ? ` → ${percent(node.after[resource][field])}` : ""),
  });
  /** @param {NodeData} node */
  const verdict = (node) => ["Keep", "Retire", "Add"][placeInChart(node)];
  /** @type {Column<NodeData>[]} */
  const columns = [
    { title: "Node", style: "name", key: (node) => node.name, cell: (node) => [node.name, html("small", {}, node.pool)] },
    shareColumn("CPU requested", CPU, "requested", "wide"),
    shareColumn("CPU peak", CPU, "used", planned ? "wide" : ""),
    shareColumn("Memory requested", MEMORY, "requested", "wide"),
    shareColumn("Memory peak", MEMORY, "used", planned ? "wide" : ""),
    { title: "A month", style: "number", key: (node) => node.cost, cell: (node) => money(node.cost, currency) },
  ];
  if (planned) columns.push({ title: "Plan", key: verdict, cell: (node) => [verdict(node), html("small", {}, node.reason), movesOf(node)] });
  const list = new List({
    noun: "node",
    items: nodes,
    columns,
    rows: 25,
    text: (node) => [node.name, node.pool, verdict(node)].join(" "),
  });
  return [
    html("details", {}, html("summary", {}, planned ? "Every node, and why it stays or goes" : "Every node"), list.element),
  ];
}

/**
 * movesOf returns a folded list of the pods that leave a node, and where they go.
 * @param {NodeData} node
 */
function movesOf({ moves }) {
  if (!moves) return null;
  const items = moves.map(([pod, to]) => html("li", {}, `${pod} → ${to}`));
  return html(
    "details",
    { class: "moves" },
    html("summary", {}, `Where its ${counted(moves.length, "pod")} can go`),
    html("ul", {}, ...items),
    html("small", {}, "This shows that they fit. The scheduler may place them differently."),
  );
}

/**
 * blockerList returns the table of what keeps nodes from being drained.
 * @param {Data} data
 */
function blockerList({ blockers, currency }) {
  if (!blockers) return [];
  /** @param {Blocker} blocker */
  const subject = ({ object, nodes }) => (object ? `${object.kind} ${nameOf(object)}` : nodes.slice(0, 3).join(", "));
  /** @param {Blocker} blocker */
  const remedy = ({ fix, monthlySaving }) =>
    `To fix that, ${fix}.` + (monthlySaving === undefined ? "" : ` That would save ${money(monthlySaving, currency)} a month.`);
  return [
    html("p", {}, "The plan works without these fixes. A fix saves money only if the node's pods also fit on other nodes. To find out, make the fix and plan again."),
    new List({
      noun: "blocker",
      items: blockers,
      rows: 10,
      namespace: (b) => b.object?.namespace,
      text: (b) => [b.rule, subject(b), b.message, ...b.nodes].join(" "),
      columns: [
        { title: "Blocker", style: "name", key: subject, cell: (b) => [subject(b), html("small", {}, b.rule)] },
        {
          title: "Why",
          style: "prose long",
          cell: (b) => [`${b.message}.`, b.fix && html("small", {}, remedy(b))],
        },
        {
          title: "Nodes",
          style: "number",
          key: (b) => b.nodes.length,
          cell: (b) => [integers.format(b.nodes.length), b.nodes.length === 1 && html("small", {}, b.nodes[0])],
        },
        { title: "Their monthly cost", style: "number wide", key: (b) => b.monthlyCost, cell: (b) => money(b.monthlyCost, currency) },
      ],
    }).element,
  ];
}
