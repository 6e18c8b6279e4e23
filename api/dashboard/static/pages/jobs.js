// The front page: charts, and the newest jobs.
import { api } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { followQuery, go, href, narrow } from "../lib/routes.js";
import { STATUSES, UNFINISHED, WENT_WRONG } from "../lib/statuses.js";
import { card, heading, segments, status } from "../parts/blocks.js";
import { choiceFilter, filterBar, ownerFilter, searchFilter } from "../parts/filters.js";
import { shortIdIn, suggestOwners, typedId } from "../parts/filters.js";
import { JobCharts } from "../parts/job-charts.js";
import { jobTable } from "../parts/job-table.js";

const SPAN_MINUTES = { "1m": 1, "5m": 5, "1h": 60, "24h": 1440, "7d": 10_080 };
const DEFAULT_SPAN = "5m";
const NOT_PASSED = "not_passed";
const FILTERS = ["search", "owner", "status", "cursor"];

const STATUS_FILTERS = [
  ["", "Any status"],
  [UNFINISHED.join(), "Not finished"],
  [WENT_WRONG.join(), "Went wrong"],
  [NOT_PASSED, "Graded, not passed"],
  ...STATUSES.map((name) => [name, format.words(name)]),
];

/** The dashboard shortens the ids of jobs and sessions, and hashes too, to eight digits. */
async function filterForDigits(digits, term, signal) {
  const first = async (path, query) =>
    (await api(path, { query: { ...query, limit: 1 }, signal })).items[0];
  const byShortId = { short_id: digits };
  if (/job_/i.test(term) || (!/ses_/i.test(term) && (await first("/jobs", byShortId)))) {
    return byShortId;
  }
  const session = await first("/sessions", byShortId);
  if (session) return { session_id: session.id };
  const verdict = await first("/analyses", { sha256: digits });
  return verdict ? { sha256: verdict.sha256 } : byShortId;
}

async function filterFor(term, signal) {
  const [, key, value] = term.match(/^([^=]+)=(.*)$/) ?? [];
  if (key) return { [`metadata.${key}`]: value };
  if (shortIdIn(term)) return filterForDigits(shortIdIn(term), term, signal);
  return /^[0-9a-f]{64}$/i.test(term) ? { sha256: term } : { session_id: typedId(term) };
}

/** Gives the parameters of GET /jobs. A value of KEY=VALUE in the search may have spaces. */
async function parametersOf({ search = "", status: wanted, ...others }, signal) {
  const terms = search.split(/\s+(?=[^\s=]+=|[0-9a-f]{64}\b)/i).filter(Boolean);
  const found = await Promise.all(terms.map((term) => filterFor(term, signal)));
  const outcome = wanted === NOT_PASSED ? { passed: "false" } : { status: wanted };
  return Object.assign(others, outcome, ...found);
}

const spanOf = ({ span }) => (Object.hasOwn(SPAN_MINUTES, span) ? span : DEFAULT_SPAN);

function spanPicker(signal) {
  const picker = h("div.end");
  followQuery(["span", ...FILTERS], signal, (query) => {
    const placeOf = (span) => href("jobs", "", { ...query, span });
    const spans = Object.keys(SPAN_MINUTES);
    refresh(picker, segments("Span of the charts", spans, spanOf(query), placeOf));
  });
  return picker;
}

function filterControls(signal) {
  const search = (text) =>
    /^[\w.-]*job_\w{9,}$/i.test(text) && !shortIdIn(text)
      ? go("jobs", typedId(text))
      : narrow({ search: text });
  return filterBar(
    searchFilter("Job, session, hash or key=value", signal, search),
    ownerFilter(signal),
    choiceFilter("status", "Status", STATUS_FILTERS, signal),
  );
}

function firstSteps(caller) {
  const authorization = caller.owner ? `-H "Authorization: Bearer $KEY" ` : "";
  return [
    "No jobs yet. They appear here as they arrive.",
    h("pre.value", `curl ${authorization}-d '{"code": "print(6 * 7)"}' ${location.origin}/execute`),
    h("a.button", { href: href("playground") }, "Open the playground"),
  ];
}

function activityOf({ unfinished }) {
  return ["running", "queued"].map((name) =>
    status(unfinished[name] ? name : "idle", `${format.number(unfinished[name])} ${name}`),
  );
}

export function jobsPage({ caller, signal }) {
  const list = jobTable({
    filters: FILTERS,
    query: parametersOf,
    whenEmpty: firstSteps(caller),
    signal,
  });
  const whose = h("span.soft");
  const activity = h("span.activity");
  const charts = new JobCharts();
  followQuery(["span", "owner"], signal, (query, signal) => {
    refresh(whose, query.owner && ` of ${query.owner}`);
    refresh(activity);
    charts.follow(SPAN_MINUTES[spanOf(query)] * 60_000, query.owner, signal, (stats) => {
      refresh(activity, activityOf(stats));
      suggestOwners(Object.keys(stats.by_owner));
    });
  });
  return [
    heading(["Jobs", whose], activity, spanPicker(signal)),
    charts.node,
    card(["Latest", filterControls(signal)], list),
  ];
}
