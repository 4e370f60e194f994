// @ts-check

/** @param {Data} data */
function curves({ backtest, currency }) {
  const charts = [backtest?.cpu, backtest?.memory].flatMap((margin, resource) => (margin?.curve ? [curve(RESOURCES[resource], margin, margin.curve, currency)] : []));
  if (charts.length === 0) return [];
  return [
    html("p", {}, "Each dot is a margin that was tried on the history: what the requests that depend on it would cost, and how often a node that is packed to the brim would have run short."),
    html("div", { class: "pair" }, ...charts),
  ];
}

/** @param {string} title @param {Margin} margin @param {Trial[]} trials @param {string} currency */
function curve(title, margin, trials, currency) {
  const height = 210, left = 58, chosen = trials.find((t) => t.reach === margin.reach && t.factor === margin.factor) ?? trials[0];
  const costs = trials.map((t) => t.monthlyCost), room = 0.06 * (Math.max(...costs) - costs[0]) || 1, [least, most] = [costs[0] - room, Math.max(...costs) + room];
  // Risks span powers of ten, and the lowest rung of the axis is none at all.
  const risks = [...trials.map((t) => t.overloaded), margin.tolerated].filter(Boolean).map(Math.log10);
  const high = Math.ceil(Math.max(-3, ...risks)), none = Math.floor(Math.min(high - 1, ...risks)) - 1;
  const often = (/** @type {number} */ share) => (share ? `short ${percent(share)} of the time` : "never short");
  return chart({
    title, height, summary: `chosen: ${money(chosen.monthlyCost, currency)} a month, ${often(chosen.overloaded)}`,
    draw(width) {
      const x = scale(least, most, left, width - 8), power = scale(none, high, height - 40, 10);
      const y = (/** @type {number} */ share) => power(share ? Math.log10(share) : none), stops = costs.map(x);
      const rungs = Array.from({ length: high - none + 1 }, (_, i) => (i ? 10 ** (none + i) : 0)), [cx, cy] = [x(chosen.monthlyCost), y(chosen.overloaded)];
      return {
        stops,
        shapes: [
          ...valueAxis(rungs, y, left, width, (share) => (share ? percent(share) : "never")),
          ...ticks(least, most - room, Math.floor(width / 75)).map((cost) => label(x(cost), height - 26, money(cost, currency), "middle")),
          label((left + width) / 2, height - 8, "requests a month", "middle"),
          ...(margin.tolerated ? [path("old-request", [`M${left} ${y(margin.tolerated)}H${width}`]), label(width, y(margin.tolerated) - 9, "the preset's limit", "end")] : []),
          path("mean", trials.map((t, i) => `${i ? "L" : "M"}${stops[i]} ${y(t.overloaded)}`)),
          path("used", trials.map((t, i) => circle(stops[i], y(t.overloaded), 2.5))),
          path("chosen", [circle(cx, cy, 6)]),
          chosen.overloaded ? label(Math.max(left + 44, cx - 6), cy + 16, "chosen", "end", "chosen") : label(cx, cy - 16, "chosen", "middle", "chosen"),
        ],
        describe: (i) => `A reach of ${trials[i].reach} and a factor of ${trials[i].factor}: ${money(costs[i], currency)} a month, ${often(trials[i].overloaded)}.`,
      };
    },
  });
}

/** @param {Data} data */
function timeline({ timeline: played }) {
  if (!played?.events.length) return [];
  const { from, to, dated, omitted } = played, events = played.events.toSorted((a, b) => a.at - b.at);
  const when = (/** @type {number} */ at) => (dated ? moment(at) : `+${rounded(at / 60e3)} min`);
  const where = (/** @type {Happening} */ e) => (e.planned ? "with the plan" : "today");
  const rank = (/** @type {Happening} */ e) => 4 * Number(e.new) + 2 * Number(e.incident) + Number(e.planned);
  const kinds = [...new Set(events.toSorted((a, b) => Number(b.incident) - Number(a.incident)).map((e) => e.kind))];
  const row = 20, left = 92, height = row * kinds.length + 26;

  const strip = (/** @type {boolean} */ planned) => {
    const own = events.filter((e) => e.planned === planned), incidents = own.filter((e) => e.incident);
    return chart({
      title: planned ? "With the plan" : "Today", height, summary: `${counted(incidents.length, "incident")} listed, ${wholes.format(own.filter((e) => e.new).length)} new`,
      draw(width) {
        const x = scale(from, to, left + 6, width - 18), y = (/** @type {string} */ kind) => row * (kinds.indexOf(kind) + 0.5);
        return {
          stops: own.map((e) => x(e.at)),
          shapes: [
            ...kinds.flatMap((kind) => [path("grid", [`M${left} ${y(kind)}H${width}`]), label(left - 6, y(kind), kind, "end")]),
            ...timeAxis(from, to, x, height - 24, dated ? undefined : when),
            path("routine", own.filter((e) => !e.incident).map((e) => `M${x(e.at)} ${y(e.kind) - 4}v8`)),
            path("expected", incidents.filter((e) => !e.new).map((e) => circle(x(e.at), y(e.kind), 3.5))),
            path("kill", incidents.filter((e) => e.new).map((e) => cross(x(e.at), y(e.kind)))),
          ],
          describe: (i) => `${when(own[i].at)} ${own[i].kind} ${own[i].subject}: ${own[i].cause}.`,
        };
      },
    });
  };
  const list = new List({
    noun: "event", items: events.toSorted((a, b) => rank(b) - rank(a)), rows: 10, namespace: (e) => e.namespace,
    text: (e) => [e.kind, e.new ? "new" : "", where(e), e.subject, e.cause].join(" "),
    columns: [
      { title: dated ? "When, UTC" : "When", style: "short", key: (e) => e.at, cell: (e) => [when(e.at), html("small", {}, where(e))] },
      { title: "Event", style: "short", key: (e) => e.kind, cell: (e) => (e.new ? html("span", { class: "alarm" }, `${e.kind}, new`) : e.kind) },
      { title: "What happened", style: "name long", cell: (e) => [e.subject, html("small", {}, `${e.cause}.`)] },
    ],
  });
  const details = html("details", {}, html("summary", {}, "Every event, new incidents first"), list.element);
  details.open = events.some((e) => e.new);
  return [
    html("h3", {}, "Timeline"), legend([["kill", cross(10, 6), "New incident"], ["expected", circle(10, 6, 3.5), "Expected incident"], ["routine", "M10 2v8", "Other event"]]),
    html("div", { class: "pair" }, strip(false), strip(true)),
    omitted > 0 && html("p", { class: "quiet" }, `Only the first 500 events of a kind are kept, so a row may end early. The totals count the other ${wholes.format(omitted)}.`),
    details,
  ];
}
