// @ts-check

/**
 * @typedef {object} Drawing
 * @property {Element[]} shapes
 * @property {number[]} [stops] are the places, from left to right, at which the cursor can stand
 * @property {(stop: number) => string} [describe]
 */

/**
 * chart is drawn at the width that it gets. A pointer or the arrow keys read its values out.
 * @param {object} of
 * @param {string} of.title
 * @param {string} of.summary
 * @param {number} of.height
 * @param {(width: number) => Drawing} of.draw
 */
function chart({ title, summary, height, draw }) {
  const canvas = html("div", { class: "chart", tabindex: 0, role: "img", "aria-label": `${title}. ${summary}. The arrow keys read its values.` });
  const readout = html("p", { class: "readout", "aria-live": "polite" }), cursor = svg("path", { class: "cursor" });
  /** @type {Drawing} */
  let drawing;
  let drawnAt = 0, at = -1;

  /** @param {number} width */
  const redraw = (width) => {
    if (width === 0 || width === drawnAt) return;
    [drawing, drawnAt] = [draw(width), width];
    canvas.replaceChildren(svg("svg", { viewBox: `0 0 ${width} ${height}` }, ...drawing.shapes, cursor));
    point(-1);
  };
  /** @param {number} stop or -1 for none */
  const point = (stop) => {
    const x = drawing.stops?.[(at = stop)];
    cursor.setAttribute("d", x === undefined ? "" : `M${x} 0V${height}`);
    readout.textContent = x === undefined ? "" : printable(drawing.describe?.(stop) ?? "");
  };
  canvas.addEventListener("pointermove", (event) => {
    const x = event.clientX - canvas.getBoundingClientRect().left, stops = drawing.stops ?? [];
    point(stops.reduce((best, stop, i) => (Math.abs(stop - x) < Math.abs(stops[best] - x) ? i : best), 0));
  });
  canvas.addEventListener("keydown", (event) => {
    const last = (drawing.stops?.length ?? 0) - 1, next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    point(Math.max(0, Math.min(last, next)));
  });
  for (const type of ["pointerleave", "blur"]) canvas.addEventListener(type, () => point(-1));
  redraw(500);
  new ResizeObserver(() => requestAnimationFrame(() => redraw(canvas.clientWidth))).observe(canvas);
  return html("figure", { class: "card" }, html("figcaption", {}, html("b", {}, title), html("span", {}, summary)), canvas, readout);
}

/**
 * scale maps the values from one to another onto the pixels from one to another.
 * @param {number} from @param {number} to @param {number} start @param {number} end
 * @returns {(value: number) => number}
 */
const scale = (from, to, start, end) => (value) => Math.round(100 * (start + ((value - from) / (to - from || 1)) * (end - start))) / 100;

/**
 * ticks returns round multiples of a unit between two values, about so many.
 * @param {number} from @param {number} to @param {number} count @param {number} unit
 */
function ticks(from, to, count, unit = 1) {
  const rough = (to - from) / unit / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10), values = [];
  for (let i = Math.ceil(from / step); i * step <= to && values.length <= count; i++) values.push(i * step);
  return values;
}

/** @param {string} style @param {string[]} commands */
const path = (style, commands) => svg("path", { class: style, d: commands.join("") });

/** @param {number} x @param {number} y is its middle @param {string} text @param {string} anchor @param {string} style */
const label = (x, y, text, anchor = "start", style = "") => svg("text", { x, y: y + 4, "text-anchor": anchor, class: style }, text);

/** @param {number} x @param {number} y @param {number} size */
const cross = (x, y, size = 4) => `M${x - size} ${y - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`;

/** @param {number} x @param {number} y @param {number} radius */
const circle = (x, y, radius) => `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;

/** @param {number[]} values @param {(value: number) => number} y @param {number} left @param {number} right @param {(value: number) => string} format */
const valueAxis = (values, y, left, right, format) =>
  values.flatMap((value) => [path("grid", [`M${left} ${y(value)}H${right}`]), label(left - 6, y(value), format(value), "end")]);

/** @param {number} from @param {number} to @param {(at: number) => number} x @param {number} y @param {(at: number) => string} [format] */
function timeAxis(from, to, x, y, format) {
  const hour = 3600e3, day = 24 * hour, rough = ((to - from) * 64) / Math.max(64, x(to) - x(from)), shapes = [];
  const step = [hour / 12, hour / 4, hour, 3 * hour, 6 * hour, 12 * hour].find((span) => span >= rough) ?? Math.ceil(rough / day) * day;
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) {
    shapes.push(path("grid", [`M${x(at)} ${y}v4`]), label(x(at), y + 12, format?.(at) ?? (at % day ? minutes : days).format(at), "middle"));
  }
  return shapes;
}

/** @param {[style: string, shape: string, meaning: string][]} entries */
const legend = (entries) => html("p", { class: "legend" }, ...entries.map(([style, shape, meaning]) =>
  html("span", {}, svg("svg", { width: 20, height: 12, "aria-hidden": "true" }, path(style, [shape])), meaning)));
