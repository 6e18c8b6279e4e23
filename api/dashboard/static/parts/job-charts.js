// Throughput, latency and verdicts over a span of time, from /stats.
import { api, now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll, POLL_MS } from "../lib/live.js";
import { sum } from "../lib/statistics.js";
import { REFUSED, UNFINISHED, WENT_WRONG } from "../lib/statuses.js";
import { toneOf } from "./blocks.js";
import { Chart, ranges } from "./chart.js";

const COLUMNS = 60;
const HOUR_MS = 3_600_000;
// A longer span covers more jobs, and changes less.
const LONG_SPAN_POLL_MS = 10_000;

export const OUTCOMES = [
  { name: "succeeded", tone: "good", statuses: ["succeeded"] },
  { name: "blocked", tone: "stop", statuses: REFUSED },
  { name: "other", tone: "bad", statuses: [...WENT_WRONG, "cancelled"] },
];

/** `counts` maps statuses to numbers, and may lack some. */
export const countOf = (counts, statuses) => sum(statuses.map((name) => counts[name] ?? 0));

/** `measure` takes a bucket, or the whole answer, which has the same fields. */
function seriesOf(stats, name, tone, measure) {
  return { name, tone, values: stats.buckets.map(measure), overall: measure(stats) };
}

function throughput(stats) {
  const unfinished = { name: "unfinished", tone: "live", statuses: UNFINISHED };
  const kinds = countOf(stats.by_status, UNFINISHED) ? [...OUTCOMES, unfinished] : OUTCOMES;
  const series = kinds.map(({ name, tone, statuses }) =>
    seriesOf(stats, name, tone, ({ by_status }) => countOf(by_status, statuses)),
  );
  const caption = `${stats.total === 1 ? "job" : "jobs"} in ${format.duration(COLUMNS * stats.bucket_ms)}`;
  return { series, headline: format.number(stats.total), caption };
}

function latency(stats) {
  const series = [
    seriesOf(stats, "median", "accent", ({ p50_ms }) => p50_ms),
    seriesOf(stats, "95th percentile", "plain", ({ p95_ms }) => p95_ms),
  ];
  const headline = format.duration(stats.p50_ms);
  return { series, headline, caption: "median run", describe: format.duration, shape: ranges };
}

function verdicts(stats) {
  const series = ["allow", "warn", "block"].map((action) => {
    const tone = action === "allow" ? "plain" : toneOf(action);
    return seriesOf(stats, action, tone, ({ by_action }) => by_action[action] ?? 0);
  });
  const [allowed, warned, blocked] = series.map(({ overall }) => overall);
  const headline = format.percent((warned + blocked) / (allowed + warned + blocked));
  return { series, headline, caption: "flagged" };
}

/** The columns' edges stay fixed as time passes, so that a job does not move between them. */
function parametersFor(spanMs) {
  const bucket_ms = spanMs / COLUMNS;
  const until = (Math.floor(now() / bucket_ms) + 1) * bucket_ms;
  const text = (time) => new Date(time).toISOString();
  return { since: text(until - spanMs), until: text(until), bucket_ms };
}

export class JobCharts {
  #charts = [
    [new Chart("Throughput"), throughput],
    [new Chart("Latency"), latency],
    [new Chart("Verdicts"), verdicts],
  ];

  node = h(
    "div.charts",
    this.#charts.map(([chart]) => chart.node),
  );

  /** Draws the jobs of `owner`, or all, until `signal` aborts. `onUpdate` gets each answer. */
  follow(spanMs, owner, signal, onUpdate) {
    const isLong = spanMs > HOUR_MS;
    const update = async (signal) => {
      const stats = await api("/stats", { query: { ...parametersFor(spanMs), owner }, signal });
      const labels = stats.buckets.map(({ at }) => (isLong ? format.date : format.timeOfDay)(at));
      const axis = { labels, ends: [format.age(spanMs), "now"] };
      for (const [chart, measure] of this.#charts) chart.draw({ ...axis, ...measure(stats) });
      onUpdate(stats);
    };
    for (const [chart] of this.#charts) chart.clear();
    poll(signal, update, isLong ? LONG_SPAN_POLL_MS : POLL_MS);
  }
}
