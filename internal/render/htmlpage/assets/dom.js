// @ts-check
// Helpers that create elements and format values.
//
// The scripts of this folder are joined into one module, in the order of scriptOrder in page.go.
// Text from the input reaches the page only through populate, which never parses it as HTML.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * printable replaces the characters that could hide or reorder the text around them. It keeps newlines.
 * @param {string} text
 */
const printable = (text) => text.replace(/(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, "\ufffd");

/**
 * populate sets attributes on an element, appends children to it, and returns it. It skips children that are false, null or empty.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

/**
 * html creates an HTML element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function html(tag, attributes = {}, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

/**
 * svg creates an SVG element.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function svg(tag, attributes = {}, ...children) {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * find returns the element that a selector matches. The page must have one.
 * @param {string} selector
 */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * button creates a button that calls action when it is pressed.
 * @param {string} label
 * @param {() => void} action
 */
function button(label, action) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", action);
  return element;
}

// These are the indexes of an array by resource, and the names that go with them.
const CPU = 0;
const MEMORY = 1;
const RESOURCES = ["CPU", "Memory"];

const MiB = 2 ** 20;
const GiB = 2 ** 30;
const integers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * rounded formats a number to some significant digits, but never rounds its integer part.
 * @param {number} value
 * @param {number} digits
 */
const rounded = (value, digits = 3) =>
  String(Math.abs(value) >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));

/**
 * counted returns a number with its noun, such as "3 nodes".
 * @param {number} count
 * @param {string} noun
 */
const counted = (count, noun) => `${integers.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * percent formats a share, which may be unknown.
 * @param {number | undefined} share
 */
const percent = (share) => (share === undefined ? "–" : `${rounded(100 * share, 2)}%`);

/**
 * amount formats CPU or memory as Kubernetes does, such as "250m" or "1.5Gi".
 * @param {number} resource
 * @param {number} value in millicores or bytes
 */
function amount(resource, value) {
  if (value === 0) return "0";
  if (resource === CPU) return value < 1000 ? `${rounded(value)}m` : rounded(value / 1000);
  return value < GiB ? `${rounded(value / MiB)}Mi` : `${rounded(value / GiB)}Gi`;
}

/**
 * money formats an amount in whole units of a currency.
 * @param {number} value
 * @param {string} currency
 */
function money(value, currency) {
  const digits = integers.format(Math.abs(value));
  const sign = value <= -0.5 ? "−" : "";
  return currency === "USD" ? `${sign}$${digits}` : `${sign}${digits} ${currency}`;
}

const dayFormat = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", month: "short", day: "numeric" });
const timeFormat = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", hour: "2-digit", minute: "2-digit" });

/**
 * dateTime formats a time in UTC.
 * @param {number} at in milliseconds since 1970
 */
const dateTime = (at) => `${dayFormat.format(at)} ${timeFormat.format(at)}`;

/**
 * nameOf returns NAMESPACE/NAME, or only the name of an object with no namespace.
 * @param {Ref} ref
 */
const nameOf = (ref) => (ref.namespace ? `${ref.namespace}/${ref.name}` : ref.name);

/**
 * linkTo returns the URL fragment that opens a workload's row.
 * @param {Ref} ref
 */
const linkTo = (ref) => `#workload=${[ref.namespace ?? "", ref.kind, ref.name].map(encodeURIComponent).join("/")}`;
