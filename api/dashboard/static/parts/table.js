// Tables. A column is {title, cell(item), kind, isShown(items)}, of which the last two may be left
// out. `kind` holds its classes: "figure" aligns it right, "wide" takes the spare room, "brief" cuts
// long text short and "whole" wraps it. "extra" is left out on a phone, "spare" on a small screen
// too, and "narrow" is shown only on a phone.
import { api } from "../lib/api.js";
import { seesOtherOwners } from "../lib/caller.js";
import { h, keyedList, refresh } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { currentRoute, followQuery, href } from "../lib/routes.js";
import { empty, ownerLink } from "./blocks.js";
import { suggestOwners } from "./filters.js";

/** Its links narrow the list of `section` to one owner. */
export const ownerColumn = (section) => ({
  title: "Owner",
  cell: ({ owner }) => ownerLink(owner, section),
  kind: "extra brief",
  isShown: seesOtherOwners,
});

/** A phone has no room for that column, so there the owner goes beneath a row's id. */
export const ownerLine = (owner, section) =>
  seesOtherOwners() && h("div.narrow.brief.soft", ownerLink(owner, section));

export const REPLICA_COLUMN = {
  title: "Replica",
  cell: ({ node }) => node ?? "–",
  kind: "spare soft brief",
  isShown: (items) => items.some(({ node }) => node),
};

const shownOf = (columns, items) => columns.filter(({ isShown }) => isShown?.(items) ?? true);

function titles(columns) {
  return columns.map(({ title, kind }) => h("th", { class: kind, scope: "col" }, title));
}

function cells(columns, item) {
  return columns.map(({ cell, kind }) => h("td", { class: kind }, cell(item)));
}

export function table(allColumns, items) {
  const columns = shownOf(allColumns, items);
  const rows = items.map((item) => h("tr", cells(columns, item)));
  return h("table", h("thead", h("tr", titles(columns))), h("tbody", rows));
}

function openRow({ target }) {
  if (target.closest("a, button, input") || !getSelection().isCollapsed) return;
  const link = target.closest("tr")?.querySelector("a");
  link?.focus({ preventScroll: true }); // Back then returns to this row.
  link?.click();
}

/** Links to the first and the next page of the list that the address names. */
export function pager(next) {
  const { section, id, query } = currentRoute();
  const link = (label, cursor) =>
    h("a.button", { href: href(section, id, { ...query, cursor }) }, label);
  return [query.cursor && link("Newest", null), next && link("Older", next)];
}

/** Rows that change under the reader's eyes, without moving what is being read. */
class LiveRows {
  #titles = h("tr");
  #body = h("tbody", { onclick: openRow });
  #allColumns;
  #columns = [];
  #keyOf;
  #keys = [];
  #list;

  node = h("table.rows", { hidden: true }, h("thead", this.#titles), this.#body);

  constructor(columns, keyOf) {
    this.#allColumns = columns;
    this.#keyOf = keyOf;
    this.#list = keyedList(this.#body, {
      keyOf,
      create: () => h("tr"),
      update: (row, item) => refresh(row, cells(this.#columns, item)),
    });
  }

  get #isScrolled() {
    return this.node.getBoundingClientRect().top < 0;
  }

  #indexOfRowWith(node) {
    return [...this.#body.rows].findIndex((row) => row.contains(node));
  }

  #indexOfTopRow() {
    const isInView = (row) => row.getBoundingClientRect().bottom > 0;
    return this.#isScrolled ? [...this.#body.rows].findIndex(isInView) : -1;
  }

  /** Tells whether these items would push the row that is focused, selected or read off the end. */
  wouldPushOut(items) {
    const selection = getSelection();
    const index = Math.max(
      this.#indexOfRowWith(document.activeElement),
      selection.isCollapsed ? -1 : this.#indexOfRowWith(selection.anchorNode),
      this.#indexOfTopRow(),
    );
    const staying = new Set(items.map(this.#keyOf));
    return index >= 0 && !this.#keys.slice(index).some((key) => staying.has(key));
  }

  show(items) {
    const anchor = this.#body.rows[this.#indexOfTopRow()];
    const top = anchor?.getBoundingClientRect().top;
    const focused = this.#indexOfRowWith(document.activeElement);

    this.#columns = shownOf(this.#allColumns, items);
    this.#keys = items.map(this.#keyOf);
    refresh(this.#titles, titles(this.#columns));
    this.#list(items);
    this.node.hidden = !items.length;

    if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
    if (focused >= 0 && !this.#body.contains(document.activeElement)) {
      const neighbour = this.#body.rows[Math.min(focused, items.length - 1)];
      neighbour?.querySelector("a, button")?.focus({ preventScroll: true });
    }
  }
}

/**
 * One page of a list route, kept up to date. A click on a row follows its first link.
 *
 *   filters     the parameters of the address that it follows. With "cursor" it has a pager
 *   query       the route's parameters, or an async function of the filters' values that gives them
 *   whenEmpty   what is shown instead of no rows, unless a filter is set
 *   keyOf       tells items apart, if they have no `id`
 */
export function liveTable(options) {
  const { path, filters = [], query = (values) => values, whenEmpty, signal } = options;
  const rows = new LiveRows(options.columns, options.keyOf ?? (({ id }) => id));
  const remark = h("div");
  const footer = h("footer.pager");
  const held = h("div.held", { hidden: true });

  const show = ({ items, next }, ...instead) => {
    held.hidden = true;
    rows.show(items);
    suggestOwners(items.map(({ owner }) => owner));
    refresh(remark, !items.length && empty(...instead));
    refresh(footer, filters.includes("cursor") && pager(next));
  };
  const hold = (page) => {
    const onclick = () => {
      show(page);
      rows.node.querySelector("a")?.focus();
    };
    if (held.hidden) refresh(held, h("button", "Paused to keep your place. Show the latest"));
    Object.assign(held, { hidden: false, onclick });
  };

  followQuery(filters, signal, (values, signal) => {
    const nothing = Object.values(values).some(Boolean) ? "Nothing matches." : whenEmpty;
    let parameters = typeof query === "function" ? null : query;
    show({ items: [] }, "Loading…");
    poll(signal, async (signal) => {
      try {
        parameters ??= await query(values, signal);
        const page = await api(path, { query: parameters, signal });
        if (page.next && rows.wouldPushOut(page.items)) hold(page);
        else show(page, ...[nothing].flat());
      } catch (error) {
        if (error.isTransient !== false) throw error;
        show({ items: [] }, error.message);
        return false;
      }
    });
  });
  return [rows.node, remark, held, footer];
}
