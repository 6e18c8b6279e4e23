// The small pieces that every page is made of.
import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href } from "../lib/routes.js";

const NAMES_BY_TONE = {
  good: ["succeeded", "allow", "ready", "ok", "on"],
  live: ["running", "busy", "building", "low"],
  warn: ["timeout", "memory_limit", "warn", "medium", "starting", "draining"],
  bad: ["failed", "compile_error", "high", "critical", "failing", "unable_to_store", "off"],
  stop: ["blocked", "stopped", "block"],
};

/** The colour of a status, a level or an action. One that is not known is plain. */
export function toneOf(name) {
  return Object.keys(NAMES_BY_TONE).find((tone) => NAMES_BY_TONE[tone].includes(name)) ?? "plain";
}

export function status(name, label = format.words(name)) {
  return h(`span.status.${toneOf(name)}`, label);
}

export const badge = (name, tone = toneOf(name)) => h(`span.badge.${tone}`, format.words(name));

export function tags(metadata) {
  const entries = Object.entries(metadata ?? {});
  const textOf = (value) => (value && typeof value === "string" ? value : JSON.stringify(value));
  return entries.map(([key, value]) => h("span.tag", h("span.faint", key), " ", textOf(value)));
}

export function ago(time) {
  if (!time) return "–";
  const attributes = { datetime: time, title: format.moment(time) };
  return h("time", attributes, format.age(now() - Date.parse(time)));
}

export const idLink = (section, id) => h("a.mono", { href: href(section, id) }, format.shortId(id));

export function hashLink(sha256) {
  return h("a.mono", { href: href("history", sha256), title: sha256 }, format.shortHash(sha256));
}

export function heading(title, ...extras) {
  return h("div.heading", h("h1", title), extras);
}

/** `title` may be [title, ...what goes beside it]. */
export function card(title, ...contents) {
  const [name, ...extras] = [title].flat();
  return h("section.card", { "aria-label": name }, h("header", h("h2", name), extras), contents);
}

/** Makes a list from {label: value}, and leaves out the labels that have no value. */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

export const empty = (message, ...extras) => h("div.empty", h("p", message), extras);

export function notice(tone, title, ...contents) {
  return h(`div.notice.${tone}`, h("strong", title), " ", contents);
}

export function meter(label, used, limit, describe) {
  const share = limit ? Math.min(1, used / limit) : 0;
  const tone = share >= 1 ? "bad" : share > 0.8 ? "warn" : "accent";
  const amount = [describe(used), limit ? h("span.faint", ` of ${describe(limit)}`) : null];
  const bar = h("div", { style: { width: `${100 * share}%` } });
  return h(
    `div.meter.${tone}`,
    h("span", label),
    h("span", amount),
    limit ? h("div.track", bar) : null,
  );
}

export const field = (label, control) => h("label.field", h("span", label), control);

/** Makes a drop-down list from `options`, which is [[value, label]]. */
export function select(attributes, options, chosen) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}

export function searchBox(placeholder, value, search) {
  const attributes = {
    id: "search",
    type: "search",
    "aria-label": placeholder,
    spellcheck: "false",
  };
  const input = h("input", { ...attributes, placeholder, value, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    search(input.value.trim());
  };
  input.addEventListener("input", () => input.value || search(""));
  return h("form.search", { role: "search", onsubmit }, input);
}
