import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { ago, badge, date, idLink, status, tags } from "./blocks.js";
import { liveTable, ownerColumn, ownerLine, REPLICA_COLUMN } from "./table.js";
import { levelCell } from "./verdict.js";

/** A job with the wrong output has still succeeded, so its status alone would mislead. */
function outcome({ status: state, passed }) {
  const isGraded = state === "succeeded" && passed !== null;
  return [status(state), isGraded && (passed ? badge("passed", "good") : badge("wrong", "bad"))];
}

function remarks({ error, status: state, analysis, metadata }) {
  const cause = state === "blocked" ? analysis?.reason : error?.message;
  const exception = error && error.type !== state && `${error.type}: `;
  return [tags(metadata), error && h("span.soft", { title: cause }, exception, cause)];
}

// A list has zeros for a program that never ran, and for one that is running on another replica.
const usageCell = (name, describe) => (job) =>
  job.usage.wall_ms ? describe(job.usage[name]) : "–";
const runTime = usageCell("wall_ms", format.duration);
const dateAndRunTime = (job) => [date(job.created_at), h("div.faint", runTime(job))];

const COLUMNS = [
  { title: "Status", cell: outcome, kind: "outcome" },
  { title: "Job", cell: ({ id, owner }) => [idLink("jobs", id), ownerLine(owner, "jobs")] },
  ownerColumn("jobs"),
  { title: "Language", cell: (job) => job.language, kind: "extra soft" },
  { title: "Risk", cell: (job) => levelCell(job.analysis), kind: "extra" },
  { title: "Notes", cell: remarks, kind: "wide extra" },
  REPLICA_COLUMN,
  { title: "Time", cell: runTime, kind: "figure extra" },
  { title: "CPU", cell: usageCell("cpu_ms", format.duration), kind: "figure spare soft" },
  { title: "Memory", cell: usageCell("peak_memory_bytes", format.size), kind: "figure spare soft" },
  { title: "Created", cell: (job) => ago(job.created_at), kind: "figure extra soft" },
  { title: "Created", cell: dateAndRunTime, kind: "figure narrow soft" },
];

export function jobTable(options) {
  return liveTable({ path: "/jobs", columns: COLUMNS, ...options });
}
