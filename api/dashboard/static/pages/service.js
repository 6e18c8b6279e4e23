// The protections, the figures and what is installed.
import { api } from "../lib/api.js";
import { fill, h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { card, empty, heading, notice, status } from "../parts/blocks.js";
import { protections, readHealth } from "../parts/health.js";
import { serviceMetrics } from "../parts/metrics.js";
import { table } from "../parts/table.js";

const SLOW_POLL_MS = 10_000;

const LANGUAGE_COLUMNS = [
  { title: "Name", cell: ({ name }) => name },
  { title: "Version", cell: ({ version }) => version, kind: "soft" },
  { title: "Aliases", cell: ({ aliases }) => aliases.join(", "), kind: "wide soft" },
];

const ENVIRONMENT_COLUMNS = [
  { title: "Name", cell: ({ name }) => name },
  { title: "Status", cell: (environment) => status(environment.status) },
  { title: "Packages", cell: ({ packages }) => packages.join(", "), kind: "wide soft" },
];

function limitsCard(caller) {
  const column = (title, group) => ({
    title,
    cell: (name) => format.number(caller[group][name]),
    kind: "figure",
  });
  const columns = [
    { title: "Limit", cell: (name) => name, kind: "wide mono" },
    column("Default", "defaults"),
    column("Ceiling", "ceilings"),
  ];
  const mode = h("span.faint", `analysis: ${caller.analysis}`);
  return card(["Your limits", mode], table(columns, Object.keys(caller.defaults)));
}

function listCard(title, path, columns, signal) {
  const list = h("div");
  poll(
    signal,
    async () => {
      const { items = [] } = await api(path, { query: { limit: 1000 }, signal, alsoAccept: 404 });
      refresh(list, items.length ? table(columns, items) : empty("There are none."));
    },
    SLOW_POLL_MS,
  );
  return card(title, list);
}

export function servicePage({ caller, signal }) {
  const state = h("span.activity");
  const tiles = h("section.tiles", { "aria-label": "Protections" });
  poll(
    signal,
    async () => {
      const health = await readHealth(signal);
      fill(state, status(health.status), h("span.faint", `version ${health.version}`));
      refresh(tiles, protections(health));
    },
    SLOW_POLL_MS,
  );

  const readsMetrics = caller.role === "admin" || caller.role === "metrics";
  return [
    heading("Service", state),
    caller.role === "metrics" && notice("plain", "Metrics key", "It opens this page alone."),
    tiles,
    readsMetrics
      ? serviceMetrics(signal)
      : h("p.faint", "An admin or a metrics key also sees the whole service's figures here."),
    caller.role !== "metrics" &&
      h(
        "div.thirds",
        limitsCard(caller),
        listCard("Languages", "/languages", LANGUAGE_COLUMNS, signal),
        listCard("Environments", "/environments", ENVIRONMENT_COLUMNS, signal),
      ),
  ];
}
