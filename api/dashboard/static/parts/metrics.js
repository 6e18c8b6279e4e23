// The whole service's figures, from /metrics. Unlike the charts of jobs, they are exact at any load.
import { apiText, now } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { Metrics } from "../lib/prometheus.js";
import { sum } from "../lib/statistics.js";
import { card, facts, meter, toneOf } from "./blocks.js";
import { Chart } from "./chart.js";
import { OUTCOMES } from "./job-charts.js";

const READINGS_SHOWN = 60;

function jobsWith(metrics, has) {
  const counts = Object.entries(metrics.series("jobs_total"));
  return sum(counts.filter(([status]) => has(status)).map(([, count]) => count));
}

/** `readings` are [{at, metrics}], oldest first. A column is the rate between two of them. */
function throughput(readings) {
  const steps = Array.from({ length: READINGS_SHOWN }, (_, index) => {
    const at = readings.length - READINGS_SHOWN + index;
    return { before: readings[at - 1], after: readings[at] };
  });
  const series = OUTCOMES.map(({ name, tone, has }) => {
    const values = steps.map(({ before, after }) => {
      if (!before) return undefined;
      const added = jobsWith(after.metrics, has) - jobsWith(before.metrics, has);
      return (1000 * Math.max(0, added)) / (after.at - before.at); // A restart resets counters.
    });
    return { name, tone, values, overall: values.at(-1) };
  });
  return {
    series,
    headline: format.number(sum(series.map(({ overall }) => overall))),
    caption: "jobs a second",
    labels: steps.map(({ after }) => after && format.timeOfDay(after.at)),
    ends: ["since this page opened", "now"],
  };
}

function runTimes(metrics) {
  const buckets = metrics.buckets("job_run_seconds");
  const values = buckets.map(({ count }) => count);
  const labels = buckets.map(({ maxMs }) =>
    maxMs === Infinity ? "longer" : `up to ${format.duration(maxMs)}`,
  );
  return {
    series: [{ name: "runs", tone: "accent", values, overall: sum(values) }],
    headline: format.duration(metrics.meanMs("job_run_seconds")),
    caption: "mean run",
    labels,
    ends: [labels.at(0), labels.at(-2)],
  };
}

function levels(metrics) {
  const counts = metrics.series("analysis_levels_total");
  const labels = Object.keys(counts);
  const series = labels.map((name) => {
    const values = labels.map((label) => (label === name ? counts[name] : 0));
    return {
      name,
      tone: name === "critical" ? "stop" : toneOf(name),
      values,
      overall: counts[name],
    };
  });
  const headline = format.number(metrics.total("analysis_levels_total"));
  return { series, headline, caption: "in all", labels, ends: [labels.at(0), labels.at(-1)] };
}

function figures(metrics) {
  const count = (name) => format.number(metrics.total(name));
  const mean = (name) => format.duration(metrics.meanMs(name));
  const starts = metrics.series("starts_total");
  const capacities = metrics.series("budget_capacity_bytes");
  const budgets = Object.entries(metrics.series("budget_used_bytes"));
  return [
    card(
      "Work",
      facts({
        Running: count("jobs_running"),
        "In the queue": count("queue_depth"),
        Ended: count("jobs_total"),
        "Turned away": count("submissions_refused_total"),
        "Mean wait": mean("job_queue_seconds"),
        "Warm starts": format.percent(starts.warm / metrics.total("starts_total")),
      }),
    ),
    card(
      "Analysis",
      facts({
        "Mean time": mean("analysis_duration_seconds"),
        "Verdicts reused": count("analysis_cached_total"),
        "Model requests": count("llm_requests_total"),
        "Model failures": count("llm_failures_total"),
        "Model's mean time": mean("llm_duration_seconds"),
        Tokens: count("llm_tokens_total"),
      }),
    ),
    card(
      "Room",
      budgets.map(([name, used]) =>
        meter(`Budget for ${name}`, used, capacities[name], format.size),
      ),
      meter("Stored jobs", metrics.total("jobs_stored_bytes"), null, format.size),
      meter("Connections", metrics.total("http_connections"), null, format.number),
    ),
  ];
}

export function serviceMetrics(signal) {
  const charts = ["Throughput", "Latency", "Verdicts"].map((title) => new Chart(title));
  const cards = h("div.thirds");
  let readings = [];
  poll(signal, async () => {
    const metrics = new Metrics(await apiText("/metrics", { signal }));
    readings = [...readings.slice(-READINGS_SHOWN), { at: now(), metrics }];
    const drawings = [throughput(readings), runTimes(metrics), levels(metrics)];
    charts.forEach((chart, index) => chart.draw(drawings[index]));
    refresh(cards, figures(metrics));
  });
  return [
    h(
      "div.charts",
      charts.map((chart) => chart.node),
    ),
    cards,
  ];
}
