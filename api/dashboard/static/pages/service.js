// The protections, the figures, the caller's limits and the languages.
import { api } from "../lib/api.js";
import { whenCallerChanges } from "../lib/caller.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { followHealth } from "../lib/health.js";
import { poll } from "../lib/live.js";
import { card, facts, heading, notice, status } from "../parts/blocks.js";
import { protectionTiles, troubleOf } from "../parts/health.js";
import { serviceMetrics } from "../parts/metrics.js";
import { table } from "../parts/table.js";

const LANGUAGES_POLL_MS = 10_000;

const LANGUAGE_COLUMNS = [
  { title: "Name", cell: ({ name }) => name },
  { title: "Version", cell: ({ version }) => version, kind: "soft brief" },
  { title: "Aliases", cell: ({ aliases }) => aliases.join(", "), kind: "wide soft" },
];

const limitText = (limit) => (limit === null ? "no limit" : format.number(limit));

function limitsCard(caller) {
  const column = (title, group) => ({
    title,
    cell: (name) => format.number(caller[group][name]),
    kind: "figure",
  });
  const columns = [
    { title: "Limit", cell: (name) => name, kind: "whole mono" },
    column("Run", "defaults"),
    column("Session", "session_defaults"),
    column("Ceiling", "ceilings"),
  ];
  return card("Your limits", table(columns, Object.keys(caller.defaults)));
}

function keyCard({ owner, role, max_running, max_rate, network }) {
  return card(
    "Your access",
    facts({
      Key: owner ?? "none is needed",
      Role: role,
      "Unfinished jobs": limitText(max_running),
      "Requests a second": limitText(max_rate),
      "Allowed hosts": network.allow.join(", ") || "none",
      Packages: network.packages ? "can be installed" : "cannot be installed",
    }),
  );
}

function callerCards(caller, signal) {
  const [limits, key, languages] = [h("div"), h("div"), h("div")];
  const draw = () => {
    refresh(limits, caller.defaults && limitsCard(caller));
    refresh(key, caller.defaults && keyCard(caller));
  };
  whenCallerChanges(signal, draw);
  draw();
  const readLanguages = async (signal) => {
    const { items } = await api("/languages", { query: { limit: 1000 }, signal });
    refresh(languages, card("Languages", table(LANGUAGE_COLUMNS, items)));
  };
  poll(signal, readLanguages, LANGUAGES_POLL_MS);
  return h("div.thirds.ragged", limits, key, languages);
}

function stateOf(health) {
  const versions = [...new Set(health.replicas.map(({ version }) => version))].sort();
  return [
    troubleOf(health) ?? status("ok"),
    versions.length > 0 && h("span.faint", `version ${versions.join(" and ")}`),
  ];
}

export function servicePage({ caller, signal }) {
  const state = h("span.activity");
  const tiles = h("section.tiles", { "aria-label": "Protections" });
  followHealth(signal, (health) => {
    refresh(state, stateOf(health));
    refresh(tiles, protectionTiles(health));
  });
  return [
    heading("Service", state),
    caller.role === "metrics" && notice("plain", "Metrics key", "It opens this page alone."),
    tiles,
    caller.role === "user"
      ? h("p.faint", "An admin or a metrics key also sees the service's own figures here.")
      : serviceMetrics(signal),
    caller.role !== "metrics" && callerCards(caller, signal),
  ];
}
