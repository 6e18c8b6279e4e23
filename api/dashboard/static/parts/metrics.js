// The figures of /metrics. They are those of one process, since its start. Behind a balancer each
// replica's readings are kept apart, and one replica is shown at a time.
import { now, replicaOf, request } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { poll } from "../lib/live.js";
import { Metrics } from "../lib/prometheus.js";
import { followQuery, href } from "../lib/routes.js";
import { sum } from "../lib/statistics.js";
import { card, facts, meter, segments, status, toneOf } from "./blocks.js";
import { Chart } from "./chart.js";
import { countOf, OUTCOMES } from "./job-charts.js";

const READINGS_SHOWN = 60;
const STALE_MS = 20_000;

const jobsWith = (metrics, statuses) => countOf(metrics.series("jobs_total"), statuses);

/** `readings` are [{at, metrics}], oldest first. A column is the rate between two of them. */
function throughput(readings) {
  const steps = Array.from({ length: READINGS_SHOWN }, (_, index) => {
    const at = readings.length - READINGS_SHOWN + index;
    return { before: readings[at - 1], after: readings[at] };
  });
  const series = OUTCOMES.map(({ name, tone, statuses }) => {
    const values = steps.map(({ before, after }) => {
      if (!before) return undefined;
      const added = jobsWith(after.metrics, statuses) - jobsWith(before.metrics, statuses);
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
        "In the shared queue": metrics.total("shared_queue_jobs") > 0 && count("shared_queue_jobs"),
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

function caption(replica, replicas, ageMs) {
  const placeOf = (name) => href("service", "", { replica: name });
  return [
    h("h2", replica ? `Figures of replica ${replica}` : "Figures"),
    h("span.faint", replica ? "Its own work alone, since it started" : "Since the service started"),
    ageMs > STALE_MS && status("warn", `Last read ${format.age(ageMs)}`),
    replicas.length > 1 && h("div.end", segments("Replica", replicas, replica, placeOf)),
  ];
}

export function serviceMetrics(signal) {
  const charts = ["Throughput", "Latency", "Verdicts"].map((title) => new Chart(title));
  const title = h("div.heading");
  const cards = h("div.thirds");
  const readingsByReplica = new Map();
  let chosen;

  const draw = () => {
    const replicas = [...readingsByReplica.keys()];
    if (!replicas.length) return;
    const replica = replicas.includes(chosen) ? chosen : replicas[0];
    const readings = readingsByReplica.get(replica);
    const { metrics, at } = readings.at(-1);
    const drawings = [throughput(readings), runTimes(metrics), levels(metrics)];
    charts.forEach((chart, index) => chart.draw(drawings[index]));
    refresh(title, caption(replica, replicas.sort(), now() - at));
    refresh(cards, figures(metrics));
  };
  followQuery(["replica"], signal, ({ replica }) => {
    chosen = replica;
    draw();
  });
  poll(signal, async (signal) => {
    const response = await request("/metrics", { signal });
    const reading = { at: now(), metrics: new Metrics(await response.text()) };
    const earlier = readingsByReplica.get(replicaOf(response)) ?? [];
    readingsByReplica.set(replicaOf(response), [...earlier.slice(-READINGS_SHOWN), reading]);
    draw();
  });
  const nodes = charts.map((chart) => chart.node);
  return [title, h("div.charts", nodes), cards];
}
