import { h } from "../lib/dom.js";
import { go } from "../lib/routes.js";
import { card, heading } from "../parts/blocks.js";
import { snapshotList } from "../parts/snapshot-list.js";

export function snapshotsPage({ query, signal }) {
  const { nodes } = snapshotList({
    query: { owner: query.owner },
    whenEmpty: "No snapshots yet. Take one on a session's page.",
    onRestore: ({ id }) => go("sessions", id),
    signal,
  });
  return [
    heading("Snapshots", h("span.soft", "Saved states of sessions, to fork or to roll back to")),
    card("Latest", nodes),
  ];
}
