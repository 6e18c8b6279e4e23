import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { go, narrow } from "../lib/routes.js";
import { ago, card, date, heading, idLink, status, tags } from "../parts/blocks.js";
import { filterBar, ownerFilter, searchFilter, shortIdIn, typedId } from "../parts/filters.js";
import { newSession } from "../parts/new-session.js";
import { liveTable, ownerColumn, ownerLine, REPLICA_COLUMN } from "../parts/table.js";

const remarks = ({ metadata, end_reason }) => [tags(metadata), h("span.soft", end_reason)];
const memoryLimit = ({ limits }) => format.size(limits.memory_mb * format.MEGABYTE);

const COLUMNS = [
  { title: "Status", cell: (session) => status(session.status) },
  {
    title: "Session",
    cell: ({ id, owner }) => [idLink("sessions", id), ownerLine(owner, "sessions")],
  },
  ownerColumn("sessions"),
  { title: "Environment", cell: ({ environment }) => environment ?? "–", kind: "extra soft" },
  { title: "Notes", cell: remarks, kind: "wide extra" },
  REPLICA_COLUMN,
  { title: "Memory limit", cell: memoryLimit, kind: "figure extra soft" },
  { title: "Created", cell: ({ created_at }) => ago(created_at), kind: "figure extra soft" },
  { title: "Last used", cell: ({ last_used_at }) => ago(last_used_at), kind: "figure extra soft" },
  { title: "Created", cell: ({ created_at }) => date(created_at), kind: "figure narrow soft" },
];

const search = (text) =>
  text && !shortIdIn(text) ? go("sessions", typedId(text)) : narrow({ search: text });

export function sessionsPage({ signal }) {
  const list = liveTable({
    path: "/sessions",
    filters: ["search", "owner", "cursor"],
    query: ({ search = "", ...others }) => ({ short_id: shortIdIn(search) ?? search, ...others }),
    columns: COLUMNS,
    whenEmpty: "No sessions yet.",
    signal,
  });
  const filters = filterBar(searchFilter("A session's id", signal, search), ownerFilter(signal));
  const [opener, form] = newSession(signal);
  return [
    heading(
      "Sessions",
      h("span.soft", "Sandboxes whose variables and files last between calls"),
      h("div.end", opener),
    ),
    form,
    card(["Latest", filters], list),
  ];
}
