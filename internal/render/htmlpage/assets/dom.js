// @ts-check
// The scripts of this folder are joined into one module, in the order that sheet.go gives.
// Text from the input reaches the page only through fill, which never parses it.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @param {string} text */
const printable = (text) => text.replace(/(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, "\ufffd");

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 */
function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {string} label @param {() => void} action */
function button(label, action) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", action);
  return element;
}

const CPU = 0, MEMORY = 1, RESOURCES = ["CPU", "Memory"], MiB = 2 ** 20, GiB = 2 ** 30;
const wholes = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number} value @param {number} digits */
const rounded = (value, digits = 3) => String(Math.abs(value) >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${wholes.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | undefined} share */
const percent = (share) => (share === undefined ? "–" : `${rounded(100 * share, 2)}%`);

/** @param {number} resource @param {number} value in millicores or bytes */
function amount(resource, value) {
  if (value === 0) return "0";
  if (resource === CPU) return value < 1000 ? `${rounded(value)}m` : rounded(value / 1000);
  return value < GiB ? `${rounded(value / MiB)}Mi` : `${rounded(value / GiB)}Gi`;
}

/** @param {number} value @param {string} currency */
function money(value, currency) {
  const digits = wholes.format(Math.abs(value)), sign = value <= -0.5 ? "−" : "";
  return currency === "USD" ? `${sign}$${digits}` : `${sign}${digits} ${currency}`;
}

const days = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", month: "short", day: "numeric" });
const minutes = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", hour: "2-digit", minute: "2-digit" });

/** @param {number} at in milliseconds since 1970 */
const moment = (at) => `${days.format(at)} ${minutes.format(at)}`;

/** @param {Ref} ref */
const nameOf = (ref) => (ref.namespace ? `${ref.namespace}/${ref.name}` : ref.name);

/** @param {Ref} ref */
const linkTo = (ref) => `#workload=${[ref.namespace ?? "", ref.kind, ref.name].map(encodeURIComponent).join("/")}`;
