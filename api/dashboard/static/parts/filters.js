// The controls above a list. Each shows one parameter of the address, and changes it.
import { seesOtherOwners } from "../lib/caller.js";
import { h } from "../lib/dom.js";
import { followQuery, narrow } from "../lib/routes.js";
import { select } from "./blocks.js";

const MAX_SUGGESTED_OWNERS = 200;

const suggestedOwners = h("datalist", { id: "owners" });

/** No route lists the keys, so the owner filter suggests the names that the tab has come across. */
export function suggestOwners(names) {
  const known = [...suggestedOwners.options].map(({ value }) => value);
  const added = [...new Set(names)].filter((name) => name && !known.includes(name));
  for (const value of added.slice(0, MAX_SUGGESTED_OWNERS - known.length)) {
    suggestedOwners.append(h("option", { value }));
  }
}

/** What is typed applies at Enter, or when it is cleared or picked from the suggestions. */
function textFilter(name, attributes, signal, apply = (text) => narrow({ [name]: text })) {
  const input = h("input", {
    id: name,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
    oninput: ({ inputType = "insertReplacementText" }) => {
      const isPicked = input.list && inputType === "insertReplacementText";
      if (isPicked || !input.value) apply(input.value);
    },
  });
  followQuery([name], signal, (values) => (input.value = values[name] ?? ""));
  const onsubmit = (event) => {
    event.preventDefault();
    apply(input.value.trim());
  };
  return h(`form.${name}`, { onsubmit }, input);
}

/** `search` gets the text. By default it goes into the address. */
export function searchFilter(placeholder, signal, search) {
  const attributes = { type: "search", placeholder, "aria-label": placeholder };
  return Object.assign(textFilter("search", attributes, signal, search), { role: "search" });
}

export function ownerFilter(signal) {
  const attributes = { placeholder: "Any owner", "aria-label": "Owner", list: suggestedOwners.id };
  const form = textFilter("owner", attributes, signal);
  form.append(suggestedOwners);
  // A link can give any key this filter, and then it must be possible to clear it.
  followQuery(["owner"], signal, ({ owner }) => (form.hidden = !owner && !seesOtherOwners()));
  return form;
}

/** `options` is [[value, label]]. */
export function choiceFilter(name, label, options, signal) {
  const onchange = () => narrow({ [name]: list.value });
  const list = select({ id: name, "aria-label": label, onchange }, options);
  followQuery([name], signal, (values) => (list.value = values[name] ?? ""));
  return list;
}

export const filterBar = (...controls) => h("div.filters", controls);

/** Returns the eight digits of a short id, with or without the rest that a list shows, or else undefined. */
export function shortIdIn(text) {
  return text.match(/^(?:\S*(?:…|\.\.\.|_))?([0-9a-f]{8})$/i)?.[1].toLowerCase();
}

/** Takes an id in any letter case. A replica's name before it stays as it is. */
export const typedId = (text) => text.replace(/(job|ses)_\w+$/i, (id) => id.toLowerCase());
