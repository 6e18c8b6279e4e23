// The front page: charts, and the newest jobs.
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { go, href } from "../lib/routes.js";
import { card, heading, searchBox, select, status } from "../parts/blocks.js";
import { jobCharts } from "../parts/job-charts.js";
import { jobTable } from "../parts/job-table.js";

const SPAN_MINUTES = { "1m": 1, "5m": 5, "1h": 60, "24h": 1440 };
const DEFAULT_SPAN = "5m";

const STATUS_FILTERS = [
  ["", "Any status"],
  ["queued,running", "Not finished"],
  ["failed,timeout,memory_limit,compile_error,interrupted", "Went wrong"],
  ...[
    "queued",
    "running",
    "succeeded",
    "failed",
    "timeout",
    "memory_limit",
    "compile_error",
    "blocked",
    "stopped",
    "cancelled",
    "interrupted",
  ].map((name) => [name, format.words(name)]),
];

/** The parameters of GET /jobs for words that are each KEY=VALUE, a hash or a session's id. */
function filtersOf(search = "") {
  const terms = search.split(/\s+(?=[^\s=]+=|[0-9a-f]{64}\b)/i).filter(Boolean);
  return Object.fromEntries(
    terms.map((term) => {
      const [, key, value] = term.match(/^([^=]+)=(.*)$/) ?? [];
      if (key) return [`metadata.${key}`, value];
      return [/^[0-9a-f]{64}$/i.test(term) ? "sha256" : "session_id", term];
    }),
  );
}

function spanPicker(query, chosen) {
  const link = (span) =>
    h(
      "a",
      {
        id: `span-${span}`,
        href: href("jobs", "", { ...query, span }),
        "aria-current": span === chosen && "true",
      },
      span,
    );
  return h(
    "nav.segments.end",
    { "aria-label": "Span of the charts" },
    Object.keys(SPAN_MINUTES).map(link),
  );
}

function filterControls(query) {
  const narrow = (change) => go("jobs", "", { ...query, cursor: null, ...change });
  const search = (text) =>
    /^[\w.-]*job_\w+$/.test(text) ? go("jobs", text) : narrow({ search: text });
  const onchange = ({ target }) => narrow({ status: target.value });
  return [
    searchBox("Job, session, hash or key=value", query.search, search),
    select({ id: "status", "aria-label": "Status", onchange }, STATUS_FILTERS, query.status),
  ];
}

function firstSteps(caller) {
  const authorization = caller.owner ? `-H "Authorization: Bearer $KEY" ` : "";
  return [
    "No jobs yet. They appear here as they arrive.",
    h("pre.value", `curl ${authorization}-d '{"code": "print(6 * 7)"}' ${location.origin}/execute`),
    h("a.button", { href: href("playground") }, "Open the playground"),
  ];
}

export function jobsPage({ query, caller, signal }) {
  const span = Object.hasOwn(SPAN_MINUTES, query.span) ? query.span : DEFAULT_SPAN;
  const activity = h("span.activity");
  const showActivity = (jobs) =>
    refresh(
      activity,
      ["running", "queued"].map((name) => {
        const count = jobs.filter((job) => job.status === name).length;
        return status(count ? name : "idle", `${format.number(count)} ${name}`);
      }),
    );
  const filters = { ...filtersOf(query.search), status: query.status, cursor: query.cursor };
  const whenEmpty = Object.values(filters).some(Boolean) ? "No job matches." : firstSteps(caller);
  return [
    heading("Jobs", activity, spanPicker(query, span)),
    jobCharts(SPAN_MINUTES[span] * 60_000, signal, showActivity),
    card(["Latest", filterControls(query)], jobTable({ query: filters, whenEmpty, signal })),
  ];
}
