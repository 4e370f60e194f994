// @ts-check

/** @param {Data} data */
function nodeMap({ nodes, planned }) {
  if (!nodes) return [];
  const panels = [CPU, MEMORY].map((resource) => {
    // A few nodes keep their places, so that each can be followed. Many are easier to read in order of size.
    const follow = nodes.length <= 200;
    /** @param {(node: NodeData) => Fill | undefined} fillOf */
    const inOrder = (fillOf) => nodes.toSorted((a, b) =>
      follow ? Number(a.retired ?? false) - Number(b.retired ?? false) : (fillOf(b)?.requested ?? -1) - (fillOf(a)?.requested ?? -1));
    const fills = nodes.flatMap((node) => [node.today[resource], node.after?.[resource] ?? {}]);
    const highest = fills.reduce((most, one) => Math.max(most, one.requested ?? 0, one.used ?? 0, one.limit ?? 0), 0);
    const top = Math.min(2, Math.max(1.15, 1.05 * highest));
    /** @param {string} when @param {(node: NodeData) => Fill | undefined} fillOf */
    const panel = (when, fillOf) => nodePanel(`${RESOURCES[resource]} ${when}`, inOrder(fillOf), fillOf, top);
    return [panel("today", (node) => node.today[resource]), planned && panel("with the plan", (node) => node.after?.[resource])];
  });
  /** @type {Parameters<typeof legend>[0]} */
  const key = [["requested", "M3 0h14v12h-14z", "Requested"], ["used", "M7 3h6v9h-6z", "Used at its peak"], ["limit", "M3 6h14", "Sum of the limits that are set"]];
  if (nodes.some((node) => node.retired)) key.push(["retired", "M10 0v12", "Retired"]);
  return [
    html("p", {}, "Each bar is a node, and the line is all that it can hold. What is requested and not used is paid for all the same."),
    legend(key), html("div", { class: "pair" }, ...panels.flat()),
  ];
}

/** @param {string} title @param {NodeData[]} nodes @param {(node: NodeData) => Fill | undefined} fillOf @param {number} top */
function nodePanel(title, nodes, fillOf, top) {
  const height = 170, left = 44, kept = nodes.flatMap((node) => fillOf(node) ?? []);
  const peaks = kept.flatMap((one) => one.used ?? []), fullest = peaks.reduce((a, b) => Math.max(a, b), 0);
  return chart({
    title, height, summary: counted(kept.length, "node") + (peaks.length > 0 ? `; the fullest peaks at ${percent(fullest)}` : ""),
    draw(width) {
      const slot = (width - left) / nodes.length, y = scale(0, top, height - 8, 8), stops = nodes.map((_, i) => left + (i + 0.5) * slot);
      const outer = slot < 3 ? slot : Math.min(40, 0.84 * slot), inner = slot < 3 ? slot : 0.45 * outer;
      /** @param {number} x @param {number} wide @param {number | undefined} share */
      const bar = (x, wide, share) => (share ? `M${x - wide / 2} ${y(0)}V${y(Math.min(top, share))}h${wide}V${y(0)}z` : "");
      /** @param {(x: number, one: Fill) => string} shape */
      const each = (shape) => nodes.map((node, i) => shape(stops[i], fillOf(node) ?? {}));
      const gone = stops.filter((_, i) => !fillOf(nodes[i])), sparse = Math.ceil(5 / slot);
      return {
        stops,
        shapes: [
          ...valueAxis([0, 0.5, 1.5, 2].filter((share) => share <= top), y, left, width, percent),
          path("requested", each((x, one) => bar(x, outer, one.requested))),
          path("used", each((x, one) => bar(x, inner, one.used))),
          path("limit", each((x, { limit }) => (limit && limit <= top ? `M${x - outer / 2} ${y(limit)}h${outer}` : ""))),
          path("beyond", each((x, { limit }) => (limit && limit > top ? `M${x - outer / 2} ${y(top)}h${outer}l${-outer / 2} -6z` : ""))),
          path("retired", gone.filter((_, i) => i % sparse === 0).map((x) => `M${x} ${y(0)}V${y(1)}`)),
          path("line", [`M${left} ${y(1)}H${width}`]), label(left - 6, y(1), "100%", "end", "line"),
        ],
        describe(i) {
          const one = fillOf(nodes[i]);
          return `${nodes[i].name}: ` + (one ? `${percent(one.requested)} requested, ${percent(one.used)} used, ${one.limit ? `limits that are set add up to ${percent(one.limit)}` : "no limit known"}.` : `retired, as ${nodes[i].reason}.`);
        },
      };
    },
  });
}

/** @param {Data} data */
function nodeList({ nodes, planned, currency }) {
  if (!nodes) return [];
  /** @param {string} title @param {number} resource @param {keyof Fill} field @param {string} style @returns {Column<NodeData>} */
  const share = (title, resource, field, style = "") => ({
    title, style: `number ${style}`, key: (node) => node.today[resource][field] ?? -1,
    cell: (node) => percent(node.today[resource][field]) + (node.after ? ` → ${percent(node.after[resource][field])}` : ""),
  });
  /** @param {NodeData} node */
  const verdict = (node) => (node.retired ? "Retire" : "Keep");
  /** @type {Column<NodeData>[]} */
  const columns = [
    { title: "Node", style: "name", key: (node) => node.name, cell: (node) => [node.name, html("small", {}, node.pool)] },
    share("CPU requested", CPU, "requested", "wide"), share("CPU peak", CPU, "used", planned ? "wide" : ""),
    share("Memory requested", MEMORY, "requested", "wide"), share("Memory peak", MEMORY, "used", planned ? "wide" : ""),
    { title: "A month", style: "number", key: (node) => node.cost, cell: (node) => money(node.cost, currency) },
  ];
  if (planned) columns.push({ title: "Plan", key: verdict, cell: (node) => [verdict(node), html("small", {}, node.reason)] });
  const list = new List({ noun: "node", items: nodes, columns, rows: 25, text: (node) => [node.name, node.pool, verdict(node), node.reason].join(" ") });
  return [html("details", {}, html("summary", {}, planned ? "Every node, and why it stays or goes" : "Every node"), list.element)];
}

/** @param {Data} data */
function blockerList({ blockers, currency }) {
  if (!blockers) return [];
  /** @param {Blocker} blocker */
  const subject = ({ object, nodes }) => (object ? `${object.kind} ${nameOf(object)}` : nodes.slice(0, 3).join(", "));
  return [new List({
    noun: "blocker", items: blockers, rows: 10, namespace: (b) => b.object?.namespace, text: (b) => [b.rule, subject(b), b.message, ...b.nodes].join(" "),
    columns: [
      { title: "Blocker", style: "name", key: subject, cell: (b) => [subject(b), html("small", {}, b.rule)] },
      { title: "Why", style: "prose long", cell: (b) => [`${b.message}.`, b.fix && html("small", {}, `To lift it, ${b.fix}.`)] },
      { title: "Nodes", style: "number", key: (b) => b.nodes.length, cell: (b) => wholes.format(b.nodes.length) },
      { title: "A month", style: "number wide", key: (b) => b.monthlyCost, cell: (b) => money(b.monthlyCost, currency) },
    ],
  }).element];
}
