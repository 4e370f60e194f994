// @ts-check

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => Child | Child[]} cell
 * @property {(item: T) => string | number} [key] is what it sorts by
 * @property {string} [style] is its cells' class
 */

/**
 * List is a table that can be searched, filtered by namespace and sorted. It makes only the rows that are asked for.
 * @template T
 */
class List {
  /**
   * @param {object} of
   * @param {string} of.noun
   * @param {T[]} of.items
   * @param {Column<T>[]} of.columns
   * @param {(item: T) => string} of.text is what a search looks in
   * @param {(item: T) => string | undefined} [of.namespace]
   * @param {(item: T) => Node | undefined} [of.detail] goes under the item's row
   * @param {number} of.rows is how many are shown at first
   */
  constructor(of) {
    this.of = of;
    this.sorted = of.items;
    this.rows = of.rows;
    /** @type {Map<T, string>} */
    this.texts = new Map();
    this.search = html("input", { type: "search", placeholder: "Search", "aria-label": `Search the ${of.noun}s` });
    const names = [...new Set(of.items.map((item) => of.namespace?.(item) ?? ""))].filter(Boolean).sort();
    this.namespace = html("select", { "aria-label": "Namespace" }, html("option", { value: "" }, "All namespaces"));
    for (const name of names) this.namespace.append(html("option", { value: name }, name));
    this.namespace.hidden = names.length < 2;
    for (const control of [this.search, this.namespace]) control.addEventListener("input", () => this.show(of.rows));

    this.count = html("span", { class: "quiet", role: "status" });
    this.headers = of.columns.map((column, i) =>
      html("th", { scope: "col", class: column.style ?? "" }, column.key ? button(column.title, () => this.sortBy(i)) : column.title));
    this.body = html("tbody");
    this.more = button("Show more", () => this.show(this.rows + 100));
    const table = html("table", { class: "list" }, html("thead", {}, html("tr", {}, ...this.headers)), this.body);
    this.element = html("div", {}, html("div", { class: "controls" }, this.search, this.namespace, this.count), html("div", { class: "scroll" }, table), this.more);
    this.show(of.rows);
  }

  /** @param {number} i */
  sortBy(i) {
    const key = /** @type {(item: T) => string | number} */ (this.of.columns[i].key);
    const was = this.headers[i].getAttribute("aria-sort"), keyed = this.of.items.map((item) => ({ item, key: key(item) }));
    const descending = was ? was === "ascending" : typeof keyed[0]?.key === "number";
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[i].setAttribute("aria-sort", descending ? "descending" : "ascending");
    this.sorted = keyed.sort((a, b) => (Number(a.key > b.key) - Number(a.key < b.key)) * (descending ? -1 : 1)).map(({ item }) => item);
    this.show(this.of.rows);
  }

  matches() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean), namespace = this.namespace.value;
    return this.sorted.filter((item) => {
      if (words.length > 0 && !this.texts.has(item)) this.texts.set(item, this.of.text(item).toLowerCase());
      return (!namespace || this.of.namespace?.(item) === namespace) && words.every((word) => this.texts.get(item)?.includes(word));
    });
  }

  /** @param {number} rows */
  show(rows) {
    const { columns, items, noun, detail } = this.of, matches = this.matches(), body = new DocumentFragment();
    for (const item of matches.slice(0, rows)) {
      body.append(html("tr", {}, ...columns.map((column) => html("td", { class: column.style ?? "" }, ...[column.cell(item)].flat()))));
      const under = detail?.(item);
      if (under) body.append(html("tr", { class: "detail" }, html("td", { colspan: columns.length }, under)));
    }
    this.rows = rows;
    this.body.replaceChildren(body);
    this.more.hidden = matches.length <= rows;
    this.count.textContent = (matches.length < items.length ? `${wholes.format(matches.length)} of ` : "") + counted(items.length, noun) +
      (this.more.hidden ? "" : `; the first ${wholes.format(rows)} are shown`);
  }

  /**
   * reveal shows an item's row, if need be by searching for it.
   * @param {T} item
   */
  reveal(item) {
    const at = this.matches().indexOf(item);
    if (at < 0 || at >= Math.max(this.rows, 200)) {
      this.namespace.value = "";
      this.search.value = this.of.text(item);
    }
    this.show(Math.max(this.rows, this.matches().indexOf(item) + 1));
  }
}
