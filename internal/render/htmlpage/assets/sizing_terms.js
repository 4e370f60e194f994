// @ts-check
// The explanation of sizing classes and margins, which stands above the list of workloads.

/** SIZING_CLASSES says which workloads get each sizing class, and how that class is sized by default. */
const SIZING_CLASSES = {
  service: "an ordinary application. It requests its busy-time use plus a safety margin.",
  "memory-heavy":
    "a JVM, a database or a cache, of any size. It requests 30% more memory than its peak. Its CPU is sized like a service's.",
  gateway: "a proxy, known by its image or name. It requests 50% more CPU than its high use, and 20% more memory than its peak.",
  batch: "a Job or CronJob. It requests its P90 CPU use, and 30% more memory than its peak.",
  critical:
    "a workload with the label plimsoll.dev/class: critical. It requests 50% more CPU and 30% more memory than its peaks, with limits equal to that.",
};

/**
 * describeMargin says what a margin makes a service request.
 * @param {Margin} margin
 */
function describeMargin({ reach, factor }) {
  const levels = ["busy-time use", "high use", "peak use"];
  const level = Math.floor(reach);
  const parts = [levels[level]];
  if (reach > level) parts.push(`${Math.round(100 * (reach - level))}% of the difference between that and ${levels[level + 1]}`);
  if (factor > 1) parts.push(`${Math.round(100 * (factor - 1))}% on top`);
  return parts.join(", plus ");
}

/**
 * sizingTerms explains the words in the reasons for sizes, and the sizing classes that some workloads have.
 * @param {Data} data
 */
function sizingTerms({ workloads = [], backtest }) {
  const classes = Object.entries(SIZING_CLASSES).filter(([name]) => workloads.some((w) => w.class === name));
  const margins = [backtest?.cpu, backtest?.memory].flatMap((margin, resource) =>
    margin ? [`${RESOURCES[resource]}: ${describeMargin(margin)}.`] : [],
  );
  return html(
    "div",
    { class: "quiet" },
    html(
      "p",
      {},
      "Busy-time use is a container's mean use in the 5% of the history in which the whole cluster uses most. High use is the larger of its P99 and its " +
        "highest hourly mean. For memory, both are those of the replica that uses most. New sizes are rounded up. " +
        "By default, the sizing classes work like this:",
    ),
    html("ul", {}, ...classes.map(([name, text]) => html("li", {}, html("b", {}, name), ` is ${text}`))),
    margins.length > 0 && html("p", {}, `The plan uses these safety margins for a service. ${margins.join(" ")}`),
  );
}
