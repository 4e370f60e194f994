// @ts-check
// The charts of cost against risk, and the timeline of a rehearsal.

/**
 * marginCharts returns a chart for each resource whose margin was chosen by a backtest.
 * @param {Data} data
 */
function marginCharts({ backtest, currency }) {
  const charts = [backtest?.cpu, backtest?.memory].flatMap((margin, resource) =>
    margin?.curve ? [marginChart(RESOURCES[resource], margin, margin.curve, currency)] : [],
  );
  if (charts.length === 0) return [];
  return [
    html(
      "p",
      {},
      "A request comes from a container's use in the cluster's busiest hours, plus a safety margin. " +
        "Each dot is one margin that was tried. To try a margin, your history is replayed " +
        "on imaginary nodes that are as full as the scheduler allows (100% requested). These are not the planned nodes. " +
        "A dot's height is the share of the time that those nodes lacked CPU or memory, so lower is safer. " +
        "The plan takes the cheapest margin that is safe enough. " +
        "For memory it takes a larger margin if that is almost free, because a lack of memory kills pods.",
    ),
    html(
      "p",
      {},
      "These costs are only a part of the bill. They cover the requests that get this margin, which are mostly those of ordinary services.",
    ),
    html("div", { class: "pair" }, ...charts),
  ];
}

/**
 * marginChart plots each margin that was tried: its monthly cost against the share of the time that a node ran short.
 * @param {string} title
 * @param {Margin} margin
 * @param {Trial[]} trials
 * @param {string} currency
 */
function marginChart(title, margin, trials, currency) {
  const height = 210;
  const left = 58;
  const chosen = trials.find((t) => t.reach === margin.reach && t.factor === margin.factor) ?? trials[0];
  const costs = trials.map((t) => t.monthlyCost);
  const padding = 0.06 * (Math.max(...costs) - costs[0]) || 1;
  const least = costs[0] - padding;
  const most = Math.max(...costs) + padding;
  // The axis of risk is logarithmic. High is the exponent at its top. None is the exponent at its bottom, which stands for zero.
  const risks = [...trials.map((t) => t.overloaded), margin.tolerated].filter(Boolean).map(Math.log10);
  const high = Math.ceil(Math.max(-3, ...risks));
  const none = Math.floor(Math.min(high - 1, ...risks)) - 1;
  const describeRisk = (/** @type {number} */ share) =>
    share ? `lacks ${title.replace("Memory", "memory")} ${percent(share)} of the time` : "always has enough";
  return chart({
    title,
    height,
    summary: `chosen: ${money(chosen.monthlyCost, currency)} a month, ${describeRisk(chosen.overloaded)}`,
    draw(width) {
      const x = scale(least, most, left, width - 8);
      const power = scale(none, high, height - 40, 10);
      const y = (/** @type {number} */ share) => power(share ? Math.log10(share) : none);
      const stops = costs.map(x);
      const gridLines = Array.from({ length: high - none + 1 }, (_, i) => (i ? 10 ** (none + i) : 0));
      const cx = x(chosen.monthlyCost);
      const cy = y(chosen.overloaded);
      return {
        stops,
        shapes: [
          ...valueAxis(gridLines, y, left, width, (share) => (share ? percent(share) : "never")),
          ...ticks(least, most - padding, Math.floor(width / 75)).map((cost) =>
            label(x(cost), height - 26, money(cost, currency), "middle"),
          ),
          label((left + width) / 2, height - 8, "monthly cost of these requests", "middle"),
          ...(margin.tolerated
            ? [
                path("old-request", [`M${left} ${y(margin.tolerated)}H${width}`]),
                label(width, y(margin.tolerated) - 9, "most that is allowed", "end"),
              ]
            : []),
          path(
            "mean",
            trials.map((t, i) => `${i ? "L" : "M"}${stops[i]} ${y(t.overloaded)}`),
          ),
          path(
            "used",
            trials.map((t, i) => circle(stops[i], y(t.overloaded), 2.5)),
          ),
          path("chosen", [circle(cx, cy, 6)]),
          chosen.overloaded
            ? label(Math.max(left + 44, cx - 6), cy + 16, "chosen", "end", "chosen")
            : label(cx, cy - 16, "chosen", "middle", "chosen"),
        ],
        describe: (i) =>
          `This margin costs ${money(costs[i], currency)} a month, and a full node ${describeRisk(trials[i].overloaded)}.`,
      };
    },
  });
}

/** EVENT_WORDS has plainer words for the kinds of event whose names a newcomer cannot guess. */
const EVENT_WORDS = new Map([
  ["Stranded", "Long Pending"],
  ["Starved", "Short of CPU"],
  ["Recovered", "Ready again"],
]);

/** EVENT_MEANINGS explains the kinds of event that are easily confused. */
const EVENT_MEANINGS = new Map([
  ["Pending", "Pending means that no node could take a pod at that moment. A short wait is not an incident."],
  ["Stranded", "Long Pending means that a pod had no node for too long, by default 10 minutes."],
  ["NodeDown", "A pod on a node that is down counts as Long Pending too, if nothing replaces it in that time."],
  ["Recovered", "Ready again means that a workload has its replicas back after it had lost some."],
]);

/**
 * timeline returns a chart of a rehearsal's events for today's cluster, one for the planned cluster, and the list of all events.
 * @param {Data} data
 */
function timeline({ timeline: rehearsed, workloads }) {
  if (!rehearsed?.events.length) return [];
  const { from, to, dated, omitted, subject } = rehearsed;
  const events = rehearsed.events.map((e) => ({ ...e, kind: EVENT_WORDS.get(e.kind) ?? e.kind })).sort((a, b) => a.at - b.at);
  const when = (/** @type {number} */ at) => (dated ? dateTime(at) : `+${rounded(at / 60e3)} min`);
  const where = (/** @type {TimelineEvent} */ e) => (e.planned ? `with ${subject}` : "today");
  /** rank orders the list: new incidents first, then other incidents, and within each the planned cluster's events first. */
  const rank = (/** @type {TimelineEvent} */ e) => 4 * Number(e.new) + 2 * Number(e.incident) + Number(e.planned);
  const kinds = [...new Set(events.toSorted((a, b) => Number(b.incident) - Number(a.incident)).map((e) => e.kind))];
  const row = 20;
  const left = 92;
  const height = row * kinds.length + 26;

  /** eventChart draws the events of today's cluster or of the planned one, with a row for each kind. */
  const eventChart = (/** @type {boolean} */ planned) => {
    const own = events.filter((e) => e.planned === planned);
    const incidents = own.filter((e) => e.incident);
    return chart({
      title: planned ? `With ${subject}` : "Today",
      height,
      summary: `${counted(incidents.length, "incident")} listed, ${integers.format(own.filter((e) => e.new).length)} new`,
      draw(width) {
        const x = scale(from, to, left + 6, width - 18);
        const y = (/** @type {string} */ kind) => row * (kinds.indexOf(kind) + 0.5);
        return {
          stops: own.map((e) => x(e.at)),
          shapes: [
            ...kinds.flatMap((kind) => [path("grid", [`M${left} ${y(kind)}H${width}`]), label(left - 6, y(kind), kind, "end")]),
            ...timeAxis(from, to, x, height - 24, dated ? undefined : when),
            path(
              "routine",
              own.filter((e) => !e.incident).map((e) => `M${x(e.at)} ${y(e.kind) - 4}v8`),
            ),
            path(
              "expected",
              incidents.filter((e) => !e.new).map((e) => circle(x(e.at), y(e.kind), 3.5)),
            ),
            path(
              "kill",
              incidents.filter((e) => e.new).map((e) => cross(x(e.at), y(e.kind))),
            ),
          ],
          describe: (i) => `${when(own[i].at)} ${own[i].kind} ${own[i].subject}: ${own[i].cause}.`,
        };
      },
    });
  };
  const linked = new Set(workloads?.map(linkTo));
  /** @param {TimelineEvent} e */
  const subjectOf = (e) =>
    e.workload && linked.has(linkTo(e.workload)) ? html("a", { href: linkTo(e.workload) }, e.subject) : e.subject;
  const list = new List({
    noun: "event",
    items: events.toSorted((a, b) => rank(b) - rank(a)),
    rows: 10,
    namespace: (e) => e.namespace,
    text: (e) => [e.kind, e.new ? "new" : "", where(e), e.subject, e.cause].join(" "),
    columns: [
      {
        title: dated ? "When, UTC" : "When",
        style: "short",
        key: (e) => e.at,
        cell: (e) => [when(e.at), html("small", {}, where(e))],
      },
      {
        title: "Event",
        style: "short",
        key: (e) => e.kind,
        cell: (e) => (e.new ? html("span", { class: "alarm" }, `${e.kind}, new`) : e.kind),
      },
      { title: "What happened", style: "name long", cell: (e) => [subjectOf(e), html("small", {}, `${e.cause}.`)] },
    ],
  });
  const details = html("details", {}, html("summary", {}, "Every event, new incidents first"), list.element);
  details.open = events.some((e) => e.new);
  const meanings = [...EVENT_MEANINGS].filter(([kind]) => rehearsed.events.some((e) => e.kind === kind)).map(([, meaning]) => meaning);
  return [
    ...incidentList(workloads ?? [], subject),
    html("h3", {}, "Timeline"),
    meanings.length > 0 && html("p", {}, meanings.join(" ")),
    legend([
      ["kill", cross(10, 6), "New incident"],
      ["expected", circle(10, 6, 3.5), "Incident that is not new"],
      ["routine", "M10 2v8", "Other event"],
    ]),
    html("div", { class: "pair" }, eventChart(false), eventChart(true)),
    omitted > 0 &&
      html(
        "p",
        { class: "quiet" },
        `Only the first 500 events of a kind are kept, so a row may end early. ` +
          `The totals include the ${integers.format(omitted)} that are left out.`,
      ),
    details,
  ];
}

/**
 * incidentList returns the table of the workloads that have incidents in a rehearsal, with the most new ones first.
 * @param {Workload[]} workloads
 * @param {string} subject is what was rehearsed, such as "the plan"
 */
function incidentList(workloads, subject) {
  const items = workloads
    .flatMap((w) => (w.incidents ? [{ w, ...w.incidents }] : []))
    .sort((a, b) => b.new - a.new || b.planned - a.planned || b.today - a.today);
  if (items.length === 0) return [];
  /**
   * @param {string} title
   * @param {"today" | "planned" | "new"} field
   * @returns {Column<(typeof items)[0]>}
   */
  const count = (title, field) => ({ title, style: "number", key: (item) => item[field], cell: (item) => integers.format(item[field]) });
  const list = new List({
    noun: "workload",
    items,
    rows: 10,
    text: ({ w }) => nameOf(w),
    columns: [
      {
        title: "Workload",
        style: "name",
        key: ({ w }) => nameOf(w),
        cell: ({ w, kinds }) => [html("a", { href: linkTo(w) }, nameOf(w)), html("small", {}, kinds.join("; "))],
      },
      count("Today", "today"),
      count(`With ${subject}`, "planned"),
      count("New", "new"),
    ],
  });
  return [html("h3", {}, "Incidents by workload"), list.element];
}
