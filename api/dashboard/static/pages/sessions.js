import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { ago, card, heading, idLink, status, tags } from "../parts/blocks.js";
import { newSession } from "../parts/new-session.js";
import { liveTable } from "../parts/table.js";

const remarks = ({ metadata, end_reason }) => [tags(metadata), h("span.soft", end_reason)];
const memoryLimit = ({ limits }) => format.size(limits.memory_mb * format.MEGABYTE);

const COLUMNS = [
  { title: "Status", cell: (session) => status(session.status) },
  { title: "Session", cell: ({ id }) => idLink("sessions", id) },
  { title: "Environment", cell: ({ environment }) => environment ?? "–", kind: "extra soft" },
  { title: "Notes", cell: remarks, kind: "wide extra" },
  { title: "Memory limit", cell: memoryLimit, kind: "figure extra soft" },
  { title: "Created", cell: ({ created_at }) => ago(created_at), kind: "figure extra soft" },
  { title: "Last used", cell: ({ last_used_at }) => ago(last_used_at), kind: "figure soft" },
];

export function sessionsPage({ query, caller, signal }) {
  const list = { path: "/sessions", query: { cursor: query.cursor }, columns: COLUMNS, signal };
  const [opener, form] = newSession(caller);
  return [
    heading(
      "Sessions",
      h("span.soft", "Sandboxes whose variables and files last between calls"),
      h("div.end", opener),
    ),
    form,
    card("Latest", liveTable({ ...list, whenEmpty: "No sessions yet." })),
  ];
}
