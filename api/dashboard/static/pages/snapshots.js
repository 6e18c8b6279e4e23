import { fill, h } from "../lib/dom.js";
import { followQuery, go } from "../lib/routes.js";
import { card, heading } from "../parts/blocks.js";
import { filterBar, ownerFilter } from "../parts/filters.js";
import { snapshotList } from "../parts/snapshot-list.js";

export function snapshotsPage({ signal }) {
  const list = h("div");
  followQuery(["owner"], signal, (query, signal) => {
    const whenEmpty = query.owner
      ? "Nothing matches."
      : "No snapshots yet. Take one on a session's page.";
    const onRestore = ({ id }) => go("sessions", id);
    fill(list, snapshotList({ query, whenEmpty, onRestore, signal }).nodes);
  });
  return [
    heading("Snapshots", h("span.soft", "Saved states of sessions, to fork or to roll back to")),
    card(["Latest", filterBar(ownerFilter(signal))], list),
  ];
}
