// Tables. A column is {title, cell(item), kind}, where `kind` holds its classes:
// "figure" aligns it right, "wide" takes the spare room, and "extra" is left out on a phone.
import { api } from "../lib/api.js";
import { h, keyedList, refresh } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { currentRoute, href } from "../lib/routes.js";
import { empty } from "./blocks.js";

function head(columns) {
  const titles = columns.map(({ title, kind }) => h("th", { class: kind, scope: "col" }, title));
  return h("thead", h("tr", titles));
}

function cells(columns, item) {
  return columns.map(({ cell, kind }) => h("td", { class: kind }, cell(item)));
}

export function table(columns, items) {
  return h(
    "table",
    head(columns),
    h(
      "tbody",
      items.map((item) => h("tr", cells(columns, item))),
    ),
  );
}

function openRow({ target }) {
  if (!target.closest("a") && getSelection().isCollapsed) {
    target.closest("tr")?.querySelector("a")?.click();
  }
}

/** Links to the first and the next page of the list that the address names. */
export function pager(next) {
  const { section, id, query } = currentRoute();
  const link = (label, cursor) =>
    h("a.button", { href: href(section, id, { ...query, cursor }) }, label);
  return [query.cursor && link("Newest", null), next && link("Older", next)];
}

/**
 * One page of a list route, kept up to date, with links to the other pages unless `query` has a
 * `limit`. A click on a row follows its first link.
 */
export function liveTable({ path, query, columns, whenEmpty, signal, keyOf = ({ id }) => id }) {
  const body = h("tbody", { onclick: openRow });
  const rows = h("table.rows", { hidden: true }, head(columns), body);
  const nothing = h("div", { hidden: true }, empty(...[whenEmpty].flat()));
  const footer = h("footer.pager");
  const show = keyedList(body, {
    keyOf,
    create: () => h("tr"),
    update: (row, item) => refresh(row, cells(columns, item)),
  });
  poll(signal, async () => {
    const { items, next } = await api(path, { query, signal });
    show(items);
    rows.hidden = !items.length;
    nothing.hidden = !rows.hidden;
    if (!query.limit) refresh(footer, pager(next));
  });
  return [rows, nothing, footer];
}
