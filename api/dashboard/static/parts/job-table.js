import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { ago, idLink, status, tags } from "./blocks.js";
import { liveTable } from "./table.js";
import { levelCell } from "./verdict.js";

function remarks({ error, status: state, analysis, metadata }) {
  const cause = state === "blocked" ? analysis?.reason : error?.message;
  const exception = error && error.type !== state && `${error.type}: `;
  return [tags(metadata), error && h("span.soft", { title: cause }, exception, cause)];
}

const usageCell = (name, describe) => (job) => (job.started_at ? describe(job.usage[name]) : "–");

const COLUMNS = [
  { title: "Status", cell: (job) => status(job.status) },
  { title: "Job", cell: (job) => idLink("jobs", job.id) },
  { title: "Language", cell: (job) => job.language, kind: "extra soft" },
  { title: "Risk", cell: (job) => levelCell(job.analysis), kind: "extra" },
  { title: "Notes", cell: remarks, kind: "wide extra" },
  { title: "Time", cell: usageCell("wall_ms", format.duration), kind: "figure" },
  { title: "CPU", cell: usageCell("cpu_ms", format.duration), kind: "figure extra soft" },
  { title: "Memory", cell: usageCell("peak_memory_bytes", format.size), kind: "figure extra soft" },
  { title: "Created", cell: (job) => ago(job.created_at), kind: "figure extra soft" },
];

export function jobTable(options) {
  return liveTable({ path: "/jobs", columns: COLUMNS, ...options });
}
