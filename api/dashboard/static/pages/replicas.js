// The replicas that make up the service, from /nodes.
import { api } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { sum } from "../lib/statistics.js";
import { ago, card, heading, status } from "../parts/blocks.js";
import { table } from "../parts/table.js";

const STATES = ["up", "draining", "down"];

/** What a replica ran before it went down is not running now. */
const count = (name) => (replica) =>
  replica.status === "down" ? "–" : format.number(replica[name]);

const COLUMNS = [
  { title: "Status", cell: (replica) => status(replica.status) },
  { title: "Name", cell: ({ name }) => h("span", { title: name }, name), kind: "wide mono" },
  { title: "Running", cell: count("running"), kind: "figure" },
  { title: "Sessions", cell: count("sessions"), kind: "figure" },
  { title: "Seen", cell: ({ seen_at }) => ago(seen_at), kind: "figure soft" },
];

function states(replicas) {
  return STATES.map((state) => {
    const { length } = replicas.filter((replica) => replica.status === state);
    return length > 0 && status(state, `${length} ${state}`);
  });
}

function load(replicas) {
  const total = (name) => sum(replicas.map((replica) => replica[name]));
  const jobs = format.plural(total("running"), "running job");
  return h("span.faint", `${jobs}, ${format.plural(total("sessions"), "live session")}`);
}

export function replicasPage({ signal }) {
  const activity = h("span.activity");
  const list = h("div");
  poll(signal, async (signal) => {
    const { items } = await api("/nodes", { query: { limit: 1000 }, signal });
    refresh(activity, states(items));
    refresh(list, card(["All replicas", load(items)], table(COLUMNS, items)));
  });
  return [heading("Replicas", activity), list];
}
