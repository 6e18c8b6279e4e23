// A list whose items have buttons. An item is drawn again only when it changes, so a refresh takes
// away neither the focus nor a message.
import { api } from "../lib/api.js";
import { h, keyedList } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { action } from "./actions.js";
import { empty } from "./blocks.js";

const ITEMS_AT_A_TIME = 50;
// These lists mostly change through this page, which reloads them at once.
const SLOW_POLL_MS = 10_000;

/**
 * Passes the newest items of a list route to `show` at each reload(). Returns {more, reload}, where
 * `more` is a footer that asks for older ones.
 */
export function growingList({ path, query = {}, step = ITEMS_AT_A_TIME, moreLabel, show }) {
  let wanted = step;
  let lastAsked = 0;
  async function reload(signal) {
    const asked = ++lastAsked;
    const all = [];
    let cursor;
    do {
      const limit = Math.min(wanted - all.length, 1000);
      const { items, next } = await api(path, { query: { ...query, limit, cursor }, signal });
      all.push(...items);
      cursor = next;
    } while (cursor && all.length < wanted);
    if (asked < lastAsked) return; // A later answer knows more.
    more.hidden = !cursor;
    show(all);
  }
  const showMore = () => {
    wanted += step;
    return reload();
  };
  const more = h("footer.pager", { hidden: true }, action("button", moreLabel, showMore));
  return { more, reload };
}

/** Returns {nodes, reload}. `describe` makes the contents of an item. */
export function itemList({ path, query, describe, whenEmpty, signal }) {
  const list = h("ul.items", { tabindex: -1 });
  const nothing = h("div", { hidden: true }, empty(whenEmpty));
  const showItems = keyedList(list, {
    keyOf: JSON.stringify,
    create: (item) => h("li", describe(item)),
  });
  const show = (items) => {
    const hadFocus = list.contains(document.activeElement);
    showItems(items);
    if (hadFocus && !list.contains(document.activeElement)) list.focus();
    nothing.hidden = items.length > 0;
  };
  const { more, reload } = growingList({ path, query, moreLabel: "Show more", show });
  poll(signal, (background) => reload(background), SLOW_POLL_MS);
  return { nodes: [list, nothing, more], reload: () => reload(signal) };
}
