// The small pieces that every page is made of.
import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href } from "../lib/routes.js";

const DAY_MS = 86_400_000;

const NAMES_BY_TONE = {
  good: ["succeeded", "allow", "ready", "ok", "on", "up"],
  live: ["running", "busy", "building", "low"],
  warn: ["timeout", "memory_limit", "warn", "medium", "starting", "draining", "rejoining"],
  bad: [
    "failed",
    "compile_error",
    "high",
    "critical",
    "failing",
    "unable_to_store",
    "database_unreachable",
    "off",
    "down",
  ],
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

const textOf = (value) => (typeof value === "string" && value ? value : JSON.stringify(value));

export function tags(metadata) {
  const entries = Object.entries(metadata ?? {});
  return entries.map(([key, value]) => h("span.tag", h("span.faint", key), " ", textOf(value)));
}

const timeAs = (time, text) => h("time", { datetime: time, title: format.moment(time) }, text);

export const date = (time) => timeAs(time, format.date(time));

/** Shows a time of the last day by its age, and an earlier one by its date. */
export function ago(time) {
  if (!time) return "–";
  const ageMs = now() - Date.parse(time);
  return ageMs < DAY_MS ? timeAs(time, format.age(ageMs)) : date(time);
}

/** Leads to what that key has in the list of `section`. `owner` is null where there was no key. */
export function ownerLink(owner, section = "jobs") {
  if (!owner) return h("span.faint", "no key");
  return h("a", { href: href(section, "", { owner }), title: owner }, owner);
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

/** A row of links, one for each of `names`, of which one is chosen. */
export function segments(label, names, chosen, placeOf) {
  const link = (name) =>
    h("a", { href: placeOf(name), "aria-current": name === chosen && "true" }, name);
  return h("nav.segments", { "aria-label": label }, names.map(link));
}
