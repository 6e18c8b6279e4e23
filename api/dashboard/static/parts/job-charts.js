// Throughput, latency and verdicts over a span of time, from the caller's own jobs.
import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { isFinished, RecentJobs } from "../lib/recent-jobs.js";
import { quantile } from "../lib/statistics.js";
import { toneOf } from "./blocks.js";
import { Chart, ranges } from "./chart.js";

const COLUMNS = 60;
const MINUTE_MS = 60_000;

const isRefused = (status) => status === "blocked" || status === "stopped";

export const OUTCOMES = [
  { name: "succeeded", tone: "good", has: (status) => status === "succeeded" },
  { name: "blocked", tone: "stop", has: isRefused },
  { name: "other", tone: "bad", has: (status) => status !== "succeeded" && !isRefused(status) },
];

const recent = new RecentJobs(); // This outlives the page, so a return reads only new jobs.

/** Groups the span's samples into COLUMNS intervals, whose edges stay fixed as time passes. */
function sliceByTime(samples, spanMs) {
  const columnMs = spanMs / COLUMNS;
  const start = (Math.floor(now() / columnMs) + 1) * columnMs - spanMs;
  const columnOf = (time) => Math.min(COLUMNS - 1, Math.floor((time - start) / columnMs));
  const columns = Array.from({ length: COLUMNS }, () => []);
  for (const sample of samples) columns[columnOf(sample.at)]?.push(sample);
  const axis = {
    labels: columns.map((_, index) => format.timeOfDay(start + index * columnMs)),
    ends: [format.age(spanMs), "now"],
    unsure: Math.max(0, columnOf(recent.completeSince) + 1),
  };
  return { columns, axis };
}

function seriesOf(columns, name, tone, measure) {
  return { name, tone, values: columns.map(measure), overall: measure(columns.flat()) };
}

function throughput(columns, spanMs) {
  const series = OUTCOMES.map(({ name, tone, has }) =>
    seriesOf(
      columns,
      name,
      tone,
      (jobs) => jobs.filter((job) => isFinished(job) && has(job.status)).length,
    ),
  );
  const perMinute = (columns.flat().filter(isFinished).length * MINUTE_MS) / spanMs;
  return { series, headline: format.number(perMinute), caption: "jobs a minute" };
}

function latency(columns) {
  const runTimes = (jobs) => jobs.map((job) => job.wallMs).filter((ms) => ms !== null);
  const series = [
    seriesOf(columns, "median", "accent", (jobs) => quantile(runTimes(jobs), 0.5)),
    seriesOf(columns, "95th percentile", "plain", (jobs) => quantile(runTimes(jobs), 0.95)),
  ];
  const headline = format.duration(series[0].overall);
  return { series, headline, caption: "median run", describe: format.duration, shape: ranges };
}

function verdicts(columns) {
  const series = ["allow", "warn", "block"].map((action) => {
    const tone = action === "allow" ? "plain" : toneOf(action);
    return seriesOf(
      columns,
      action,
      tone,
      (jobs) => jobs.filter((job) => job.action === action).length,
    );
  });
  const [allowed, warned, blocked] = series.map(({ overall }) => overall);
  const headline = format.percent((warned + blocked) / (allowed + warned + blocked));
  return { series, headline, caption: "flagged" };
}

/** Calls `onUpdate` with the samples after each poll. */
export function jobCharts(spanMs, signal, onUpdate) {
  const charts = [
    [new Chart("Throughput"), throughput],
    [new Chart("Latency"), latency],
    [new Chart("Verdicts"), verdicts],
  ];
  const caveat = h(
    "p.faint",
    { hidden: true },
    "There were more jobs than this page reads, so the shaded columns count only some of them.",
  );
  const draw = () => {
    const { columns, axis } = sliceByTime(recent.samples, spanMs);
    for (const [chart, measure] of charts) chart.draw({ ...axis, ...measure(columns, spanMs) });
    caveat.hidden = !axis.unsure;
    onUpdate(recent.samples);
  };
  draw();
  poll(signal, () => recent.update(signal).then(draw));
  return [
    h(
      "div.charts",
      charts.map(([chart]) => chart.node),
    ),
    caveat,
  ];
}
